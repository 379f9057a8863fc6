//! `gpupool color`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use gpupool_workloads::color;
use serde::Serialize;

use super::output::OutputFile;
use super::rows::HeaderArguments;
use super::{Exit, Session};
use crate::layout::table;
use crate::{Color, Colored, Error, ErrorKind, Graph, GraphFile, Outcome, Replicas, Result};

#[derive(Args)]
#[command(
    after_help = "With no --time-limit or --steps it stops after 30 s, or after 10 min if --colors is \
    given. Repeat the command to go on.\n-o writes `vertex color` lines, with colors from 1. For several graphs it names a folder."
)]
pub struct Arguments {
    /// DIMACS .col or .col.b, Matrix Market, or a list of edges; any may be gzipped
    #[arg(required = true, value_name = "GRAPH")]
    graphs: Vec<PathBuf>,
    /// Stop at K colors, and exit 1 if they are not reached
    #[arg(long, value_name = "K")]
    colors: Option<u32>,
    /// Pairs of chains for each graph, or `auto` to fill the devices [default: auto; 8 with --steps]
    #[arg(long, value_name = "N")]
    replicas: Option<Replicas>,
    /// Stop after N steps of each chain. The same seed then gives the same coloring on any pool
    #[arg(long, value_parser = super::values::count, value_name = "N")]
    steps: Option<u64>,
    /// The longest time between a replica's exchanges [default: 100]
    #[arg(long, value_name = "MS")]
    sync_interval_ms: Option<u64>,
    /// Keep the colors in this file of `vertex color` lines
    #[arg(long, value_name = "FILE")]
    fixed: Option<PathBuf>,
    #[command(flatten)]
    header: HeaderArguments,
}

#[derive(Serialize)]
struct Entry {
    file: String,
    #[serde(flatten)]
    colored: Option<Colored>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

/// The file for each graph's coloring, once all are known to be safe to write.
fn outputs(arguments: &Arguments, session: &Session) -> Result<Vec<Option<OutputFile>>> {
    let inputs: Vec<&Path> =
        arguments.graphs.iter().chain(&arguments.fixed).map(|path| &**path).collect();
    if session.is_output_stdout() {
        return match arguments.graphs.len() > 1 || session.settings.json {
            true => Err(Error::input("-o - prints the coloring of one graph, without --json")),
            false => Ok(vec![None]),
        };
    }
    let is_folder = |path: &&PathBuf| {
        arguments.graphs.len() > 1 || path.is_dir() || path.to_string_lossy().ends_with('/')
    };
    let Some(folder) = session.settings.output.as_ref().filter(is_folder) else {
        return arguments.graphs.iter().map(|_| session.output_file(&inputs)).collect();
    };
    std::fs::create_dir_all(folder).map_err(|why| match why.kind() {
        std::io::ErrorKind::AlreadyExists => {
            Error::input("for several graphs, -o names a folder").in_file(folder)
        }
        _ => Error::io(folder, why),
    })?;
    let mut taken = HashSet::new();
    let file = |graph: &PathBuf| {
        let path =
            folder.join(graph.file_name().unwrap_or_default()).with_added_extension("coloring");
        if !taken.insert(path.clone()) {
            return Err(
                Error::input("two graphs have this name, and would share an output").in_file(graph)
            );
        }
        // Only a file that is already there can be an input.
        session
            .output_at(&path, super::output::TEXT, if path.exists() { &inputs } else { &[] })
            .map(Some)
    };
    arguments.graphs.iter().map(file).collect()
}

pub fn run(arguments: Arguments, session: &Session) -> Result<Exit> {
    let (profile, observer) = (&session.profile, session.observer());
    let sync_interval =
        arguments.sync_interval_ms.map(Duration::from_millis).or(profile.sync_interval);
    let request = Color {
        colors: arguments.colors,
        replicas: arguments.replicas.or(profile.replicas).unwrap_or_default().0,
        steps: arguments.steps,
        seed: session.seed(),
        sync_interval: sync_interval.unwrap_or(Color::default().sync_interval),
    };
    request.check()?;
    let (files, pool) = (outputs(&arguments, session)?, session.pool()?);
    let read = |path| {
        let mut graph =
            Graph::read(path, GraphFile { header: arguments.header.given() }, &observer)?;
        arguments.fixed.iter().try_for_each(|fixed| graph.fix_from(fixed)).map(|()| graph)
    };
    let graphs: Vec<Result<Graph>> = arguments.graphs.iter().map(read).collect();
    let mut exits: Vec<Exit> =
        graphs.iter().filter_map(|it| it.as_ref().err()).map(|why| session.fail(why)).collect();

    let sound: Vec<&Graph> = graphs.iter().flatten().collect();
    let (colored, run, receipt) =
        color::run(pool.runtime(), &sound, &request, &session.options()?)?;
    let (mut colored, mut entries) = (colored.into_iter(), Vec::new());
    for ((path, graph), file) in arguments.graphs.iter().zip(&graphs).zip(files) {
        let (name, colored) =
            (path.display().to_string(), graph.iter().find_map(|_| colored.next()));
        if let (Ok(graph), Some(colored)) = (graph, &colored) {
            let written =
                file.map_or(Ok(()), |file| file.write(&graph.format_coloring(&colored.coloring)));
            exits
                .extend(written.err().map(|why| session.fail(&Error::new(ErrorKind::System, why))));
            if let Some(goal) = request.colors.filter(|&goal| colored.colors > goal) {
                let why = if colored.lower_bound > goal {
                    "cannot be enough"
                } else {
                    "were not reached"
                };
                observer.notice(format!("{name}: {goal} colors {why}"));
                exits.push(Exit::No);
            }
        }
        entries.push(Entry {
            file: name,
            colored,
            error: graph.as_ref().err().map(Error::to_string),
        });
    }
    let exit = exits.into_iter().fold(Exit::Done, Exit::or_worse);
    if sound.is_empty() {
        return session.print_only(&Outcome { result: entries, run }, "").map(|()| exit);
    }
    let text = match &entries[0].colored {
        Some(only) if session.is_output_stdout() => sound[0].format_coloring(&only.coloring),
        _ => table(
            ["colors", "at least", "vertices", "edges", "graph"],
            entries.iter().filter_map(row),
        ),
    };
    // A checkpoint outlives a coloring that could not be written.
    let (receipt, _kept) =
        if exit == Exit::Failed { (Default::default(), Some(receipt)) } else { (receipt, None) };
    match session.deliver(&Outcome { result: entries, run }, &text, None, receipt, exit)? {
        Exit::TimeLimit => Ok(exit),
        other => Ok(other),
    }
}

fn row(Entry { file, colored, .. }: &Entry) -> Option<[String; 5]> {
    let Colored { colors, lower_bound, optimal, vertices, edges, .. } = colored.as_ref()?;
    let colors = format!("{colors}{}", if *optimal { " (optimal)" } else { "" });
    Some([
        colors,
        lower_bound.to_string(),
        vertices.to_string(),
        edges.to_string(),
        file.replace(char::is_control, "?"),
    ])
}

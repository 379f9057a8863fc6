//! `gpupool hash`.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use gpupool_runtime::buffer::Buffer;
use serde::Serialize;

use super::batch::{Hex, options, to_array_file};
use super::output::OutputFile;
use super::{Exit, Session};
use crate::{Algorithm, Columns, Error, Hash, Messages, Options, Outcome, Result, Run, Table};

/// Files up to this size are hashed together, in batches up to that size.
const SMALL_BYTES: usize = 1 << 20;
const BATCH_BYTES: usize = 128 << 20;

#[derive(Args)]
#[command(
    after_help = "With -o FILE.npy, one input's digests are written as an array, and the job can be resumed."
)]
pub struct Arguments {
    /// blake3 or shake256
    algorithm: Algorithm,
    /// Each is one row, unless an option says otherwise; - is standard input, except for --rows
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Bytes in a digest
    #[arg(long, value_parser = super::values::size, default_value_t = 32, value_name = "BYTES")]
    length: usize,
    /// Hash each line, without its ending
    #[arg(long, group = "form")]
    lines: bool,
    /// Hash the bytes that each line spells in hexadecimal
    #[arg(long, group = "form")]
    hex_lines: bool,
    /// Hash each row of a .npy file of uint8
    #[arg(long, group = "form")]
    rows: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Found {
    Digest(String),
    Digests(Hex),
    Error(String),
}

#[derive(Serialize)]
struct Entry {
    file: String,
    #[serde(flatten)]
    found: Found,
}

impl Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.found {
            // As b3sum and sha256sum have it, a line whose name is escaped starts with a backslash.
            Found::Digest(digest) => {
                let name =
                    self.file.replace('\\', "\\\\").replace('\n', "\\n").replace('\r', "\\r");
                writeln!(f, "{}{digest}  {name}", if name == self.file { "" } else { "\\" })
            }
            Found::Digests(digests) => digests.fmt(f),
            Found::Error(_) => Ok(()),
        }
    }
}

impl Arguments {
    fn is_by_row(&self) -> bool {
        self.lines || self.hex_lines || self.rows
    }

    fn rows_of(&self, path: &Path, session: &Session) -> Result<Messages> {
        match (self.lines, self.hex_lines, self.rows) {
            (true, ..) => Messages::lines(path),
            (_, true, _) => Messages::hex_lines(path),
            (.., true) => {
                Messages::rows(Table::open(path, &Columns::default(), &session.observer())?)
            }
            _ => Buffer::of_file(path).map(Messages::whole),
        }
    }

    /// Takes some small files from the front of `paths`, or else one file.
    fn next_batch(&self, paths: &mut &[&Path], session: &Session) -> Result<Messages> {
        match (!self.is_by_row()).then(|| small_files(paths)).transpose()? {
            Some((1.., messages)) => Ok(messages),
            _ => self.rows_of(paths.split_off_first().expect("one is left"), session),
        }
    }
}

/// Takes small files from the front of `paths`, until they fill a batch.
fn small_files(paths: &mut &[&Path]) -> Result<(usize, Messages)> {
    let (mut data, mut ends) = (Vec::new(), Vec::new());
    let is_small = |path: &Path| {
        path != "-"
            && path.metadata().is_ok_and(|it| it.is_file() && it.len() <= SMALL_BYTES as u64)
    };
    while let Some(Ok(bytes)) =
        paths.first().filter(|path| data.len() < BATCH_BYTES && is_small(path)).map(std::fs::read)
    {
        data.extend(bytes);
        ends.push(data.len());
        paths.split_off_first();
    }
    Ok((ends.len(), Messages::joined(data, ends)?))
}

/// What is found of each of `paths` until the run ends, how it ran, and the worst file's status.
fn hash_in_batches(
    hash: Hash,
    mut paths: &[&Path],
    arguments: &Arguments,
    session: &Session,
) -> Result<(Vec<Found>, Run, Exit)> {
    let (pool, mut limits) = (session.pool()?, None);
    let (mut found, mut total, mut exit) = (Vec::new(), None::<Run>, Exit::Done);
    loop {
        let (messages, is_read) = match arguments.next_batch(&mut paths, session) {
            Ok(messages) => (messages, true),
            Err(error) => {
                exit = exit.or_worse(session.fail(&error));
                found.push(Found::Error(error.to_string()));
                (Messages::copied([[]; 0]), false)
            }
        };
        // Signals are caught only from here on, so that Ctrl-C ends a wait for standard input.
        let whole = limits.take().map_or_else(|| options(session), Ok)?;
        let spent = Duration::from_secs_f64(total.as_ref().map_or(0.0, |run| run.seconds));
        let time_limit = whole.time_limit.map(|limit| limit.saturating_sub(spent));
        let options = Options { time_limit, ..limits.insert(whole).clone() };
        let (array, run) = hash.of(messages)?.run(pool.runtime(), None, &options)?;
        match array.filter(|_| is_read).map(|array| Hex { array, points: false }) {
            Some(digests) if arguments.is_by_row() => found.push(Found::Digests(digests)),
            Some(digests) => found.extend(digests.rows().map(const_hex::encode).map(Found::Digest)),
            None => {}
        }
        let run = total.into_iter().fold(run, |run, earlier| earlier.then(run));
        if paths.is_empty() || !run.complete {
            return Ok((found, run, exit));
        }
        total = Some(run);
    }
}

pub fn run(arguments: Arguments, session: &Session) -> Result<Exit> {
    let hash = Hash { algorithm: arguments.algorithm, length: arguments.length };
    hash.check()?;
    let inputs: Vec<&Path> = arguments.files.iter().map(|path| &**path).collect();
    let batch = || match inputs[..] {
        [path] => hash.of(arguments.rows_of(path, session)?),
        _ => Err(Error::input("a .npy output takes the digests of just one input")),
    };
    if let Some(exit) = to_array_file(session, &inputs, batch) {
        return exit;
    }
    let file = session.output_file(&inputs)?;
    let (found, run, exit) = hash_in_batches(hash, &inputs, &arguments, session)?;
    let found = found.into_iter().chain(std::iter::repeat_with(|| {
        Found::Error("the run ended before it was hashed".into())
    }));
    let entry = |(path, found): (&PathBuf, _)| Entry { file: path.display().to_string(), found };
    let outcome =
        Outcome { result: arguments.files.iter().zip(found).map(entry).collect::<Vec<_>>(), run };
    // Digests after a gap would be taken for another file's lines.
    let is_placed =
        |entry: &&Entry| !(arguments.is_by_row() && matches!(entry.found, Found::Error(_)));
    let text = fmt::from_fn(|f| {
        outcome.result.iter().take_while(is_placed).try_for_each(|entry| entry.fmt(f))
    });
    let file = file.filter(|_| exit == Exit::Done).map(OutputFile::alone);
    Ok(session.deliver(&outcome, text, file, Default::default(), exit)?.or_worse(exit))
}

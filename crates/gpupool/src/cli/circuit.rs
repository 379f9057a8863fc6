//! `gpupool circuit`.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use clap::{ArgGroup, Args};
use gpupool_runtime::buffer::Buffer;
use gpupool_runtime::folders;
use gpupool_workloads::circuit;

use super::output::OutputFile;
use super::ranking::ranking;
use super::values;
use super::{Exit, Session};
use crate::circuit::{Cases, Curve, Shake, Verdict};
use crate::{Candidate, Check, Ending, Error, ErrorKind, Outcome, Result, Simulate};

const LONGEST_NAME: u64 = 1 << 16;

#[derive(Args)]
#[command(group(ArgGroup::new("check")))]
pub struct Arguments {
    /// .kmx, .kmb or ops.bin files
    #[arg(required_unless_present = "files_from", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Run the files that are named in LIST (- for stdin) as they come, and print JSON Lines
    #[arg(long, value_name = "LIST", conflicts_with_all = ["files", "save_shots"])]
    files_from: Option<PathBuf>,
    /// Shots of each circuit, such as 5000 or 2^20 [default: 1024, or one for each case]
    #[arg(long, value_parser = values::count, value_name = "N")]
    shots: Option<u64>,
    /// Check against lines such as `3 5 -> 8 5`
    #[arg(long, group = "check", value_name = "FILE")]
    cases: Option<PathBuf>,
    /// Check against arithmetic, such as "r0 = r0 + r1" or "r2 = r2 + r0 * r1 mod 251"
    #[arg(long, group = "check", value_name = "STATEMENT")]
    expect: Vec<String>,
    /// Check that (r0, r1) += (r2, r3) on a curve: secp256k1, or p=251,a=0,b=7
    #[arg(long, group = "check", value_name = "CURVE")]
    point_add: Option<Curve>,
    /// Make the ecdsa.fail challenge's evaluation, exactly
    #[arg(long, group = "check", conflicts_with = "shake")]
    official: bool,
    /// Take inputs and measurements from SHAKE256 of this file's bytes, as zkp_ecc does
    #[arg(long, value_name = "FILE")]
    shake: Option<PathBuf>,
    /// Write each shot's inputs and outputs to this file
    #[arg(long, value_name = "FILE")]
    save_shots: Option<PathBuf>,
}

impl Arguments {
    fn request(&self, seed: u64) -> Result<Simulate> {
        let check = match (&self.cases, &self.point_add) {
            (Some(path), _) => Check::Cases(Cases::read(path)?),
            (_, Some(curve)) => Check::PointAdd(curve.clone()),
            _ if self.official => Check::Official,
            _ if self.expect.is_empty() => Check::None,
            _ => Check::Expect(self.expect.join("; ").parse()?),
        };
        let hash = |path| Buffer::of_file(path).map(|file| Shake::of(file.host_bytes()));
        Ok(Simulate {
            shots: self.shots,
            seed,
            check,
            shake: self.shake.as_deref().map(hash).transpose()?,
            save_shots: self.save_shots.clone(),
        })
    }
}

pub fn run(arguments: Arguments, session: &Session) -> Result<Exit> {
    let request = arguments.request(session.seed())?;
    let Arguments { files, files_from, cases, shake, save_shots, .. } = &arguments;
    let mut in_use: Vec<&Path> =
        files.iter().chain(files_from).chain(cases).chain(shake).map(|it| &**it).collect();
    if let Some(path) = save_shots {
        session.check_output(path, &["txt"])?;
        OutputFile::new(
            path,
            &[&in_use[..], session.settings.checkpoint.as_deref().as_slice()].concat(),
        )?;
        in_use.push(path);
    }
    let file = session.output_file(&in_use)?;
    if let Some(list) = files_from {
        return stream(list, &request, file, session);
    }
    let candidates: Vec<Candidate> = files.iter().map(Candidate::from).collect();
    let (result, run, receipt) =
        circuit::run(session.pool()?.runtime(), &candidates, &request, &session.options()?)?;
    let worst =
        result.iter().map(|verdict| report(verdict, session)).fold(Exit::Done, Exit::or_worse);
    let text = ranking(&result);
    session
        .deliver(&Outcome { result, run }, &text, file, receipt, Exit::Done)
        .map(|exit| Exit::or_worse(exit, worst))
}

fn stream(
    list: &Path,
    request: &Simulate,
    file: Option<OutputFile>,
    session: &Session,
) -> Result<Exit> {
    if list.is_dir() {
        return Err(Error::input("the list is a folder").in_file(list));
    }
    let names = folders::open_input(list).map_err(|why| Error::io(list, why))?;
    let (failed, failure) = mpsc::channel();
    let mut names = BufReader::new(names);
    let mut next_line = move || {
        let mut line = Vec::new();
        match names.by_ref().take(LONGEST_NAME).read_until(b'\n', &mut line)? as u64 {
            0 => Ok(None),
            LONGEST_NAME => {
                Err(Error::input("a line is over 64 KiB long, and so is no file's name"))
            }
            _ => Ok(Some(line)),
        }
    };
    let lines = std::iter::from_fn(move || next_line().map_err(|why| failed.send(why)).ok()?);
    let name = |line: Vec<u8>| {
        String::from_utf8_lossy(&line).trim_start_matches('\u{feff}').trim().to_owned()
    };
    let paths = lines.map(name).filter(|name| !name.is_empty()).map(PathBuf::from);
    let pool = session.pool()?;
    let mut verdicts = pool.simulate_iter(paths, request, &session.options()?)?;
    let (mut worst, mut kept, mut is_empty) = (Exit::Done, String::new(), true);
    let printed = verdicts.try_for_each(|verdict| {
        let verdict = verdict?;
        is_empty = false;
        let line = serde_json::to_string(&verdict).expect("results are plain data") + "\n";
        worst = Exit::or_worse(worst, report(&verdict, session));
        kept.extend(file.as_ref().map(|_| &*line));
        session.print_line(line)
    });
    // No checkpoint holds these verdicts, so they are written however the stream has ended.
    file.filter(|_| !is_empty).map_or(Ok(()), |file| file.write(&kept)).and(printed)?;
    if let Ok(why) = failure.try_recv() {
        return Err(why.in_file(list));
    }
    Ok(match verdicts.ending() {
        Some(Ending::Interrupted) => session.interruption(),
        Some(Ending::TimeLimit) => Exit::or_worse(worst, Exit::TimeLimit),
        // So that a generator that has crashed does not pass.
        _ if is_empty => return Err(Error::input("the list names no files").in_file(list)),
        _ => worst,
    })
}

/// Says what is wrong with a candidate that is broken, and gives any candidate's exit status.
fn report(verdict: &Verdict, session: &Session) -> Exit {
    match verdict {
        Verdict::Scored(card) if card.failures.any > 0 => Exit::No,
        Verdict::Broken { error, .. } if error.kind() != ErrorKind::Interrupted => {
            session.fail(error)
        }
        _ => Exit::Done,
    }
}

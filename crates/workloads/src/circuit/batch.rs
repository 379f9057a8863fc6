//! Loads candidates, and runs as many as fit in memory as one job.

use std::ops::Range;
use std::panic::resume_unwind;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use gpupool_runtime::buffer::{Buffer, Place};
use gpupool_runtime::checkpoint::Checkpoint;
use gpupool_runtime::rows::{RowFile, RowsPlan, Source, Target};
use gpupool_runtime::{Error, ErrorKind, Options, Pool, Receipt, Result, Run};

use super::candidate::{Candidate, Circuit};
use super::findings::{Findings, line_bytes};
use super::job::{CircuitJob, Entrant, Questions};
use super::plan::{CircuitPlan, effort};
use super::request::{Conditions, Simulate};
use super::verdict::{Scorecard, Verdict};

/// A job takes no more circuits once it has this much of them. It is fixed, so that a command
/// makes the same jobs when it is repeated on another host.
pub const BATCH_BYTES: usize = 1 << 31;

/// The longest wait between two questions whether the caller is interrupted.
pub const PATIENCE: Duration = Duration::from_millis(20);

/// A candidate's name, and what came of reading it.
pub type Loaded = (String, Result<Circuit>);

pub fn bytes((_, circuit): &Loaded) -> usize {
    circuit.as_ref().map_or(0, |circuit| circuit.compiled().program.bytes())
}

/// Simulates `candidates`, and returns their verdicts in the same order.
pub fn run(
    pool: &Pool,
    candidates: &[Candidate],
    request: &Simulate,
    options: &Options,
) -> Result<(Vec<Verdict>, Run, Receipt)> {
    let mut session = Session::new(request, options)?;
    if request.save_shots.is_some() && candidates.len() != 1 {
        return Err(Error::input("shots can be saved for only one circuit at a time"));
    }
    // A named checkpoint holds one job.
    let budget =
        if matches!(options.checkpoint, Checkpoint::File(_)) { usize::MAX } else { BATCH_BYTES };
    let inputs = Vec::from_iter(candidates.iter().filter_map(Candidate::path));
    let save = request.save_shots.as_deref().map(|path| (path, &*inputs));
    let (mut verdicts, mut ahead, mut whole) = (Vec::new(), Vec::new(), None::<(Run, Receipt)>);
    loop {
        let unread = &candidates[verdicts.len() + ahead.len()..];
        let held = ahead.iter().map(bytes).sum();
        ahead.extend(load(
            unread,
            budget.saturating_sub(held),
            session.conditions.is_official(),
            options,
        )?);
        let sums = ahead.iter().scan(0, |sum, it| Some(std::mem::replace(sum, *sum + bytes(it))));
        let count = sums.take_while(|&before| before < budget).count();
        let (more, run, receipt) = session.run(pool, ahead.drain(..count).collect(), save)?;
        verdicts.extend(more);
        let (run, receipt) = match whole.take() {
            Some((earlier, receipts)) => (earlier.then(run), receipts.and(receipt)),
            None => (run, receipt),
        };
        if !run.complete {
            let unrun = candidates[verdicts.len()..].iter().map(Candidate::name);
            verdicts.extend(unrun.map(Verdict::not_run));
            // Dropping the receipts keeps the checkpoints of the jobs that are complete.
            return Ok((verdicts, run, Receipt::default()));
        } else if verdicts.len() == candidates.len() {
            return Ok((verdicts, run, receipt));
        }
        whole = Some((run, receipt));
    }
}

/// Reads the first of `candidates` on all cores, until they take more than `budget` bytes.
fn load(
    candidates: &[Candidate],
    budget: usize,
    official: bool,
    options: &Options,
) -> Result<Vec<Loaded>> {
    let (held, next) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let (stopped, all) = (Arc::new(AtomicBool::new(false)), candidates.to_vec());
    let stop = stopped.clone();
    let load_next = Arc::new(move || {
        let index = (held.load(Relaxed) < budget && !stop.load(Relaxed))
            .then(|| next.fetch_add(1, Relaxed))?;
        let candidate = all.get(index)?;
        let loaded = (candidate.name(), candidate.load(official, &|| stop.load(Relaxed)));
        held.fetch_add(bytes(&loaded), Relaxed);
        Some((index, loaded))
    });
    let unread = candidates.iter().filter(|it| !matches!(it, Candidate::Circuit(_))).count();
    let (sender, results) = crossbeam_channel::unbounded();
    let start_reader = |_| {
        let (load_next, sender) = (load_next.clone(), sender.clone());
        let read = move || std::iter::from_fn(&*load_next).for_each(|it| _ = sender.send(it));
        std::thread::Builder::new().name("gpupool-reader".into()).spawn(read)
    };
    let readers: std::io::Result<Vec<_>> =
        (0..unread.min(gpupool_runtime::Cpu::available_threads())).map(start_reader).collect();
    drop(sender);
    let readers = readers.map_err(|error| Error::new(ErrorKind::System, error))?;
    let (mut loaded, mut next_look) = (Vec::new(), Instant::now() + PATIENCE);
    loop {
        match results.recv_deadline(next_look) {
            Ok(one) => loaded.push(one),
            Err(why) if why.is_disconnected() => break,
            // A reader may be waiting on a pipe, so it is left to end by itself.
            Err(_) if options.is_interrupted() => {
                stopped.store(true, Relaxed);
                return Err(Error::interrupted());
            }
            Err(_) => next_look = Instant::now() + PATIENCE,
        }
    }
    readers.into_iter().try_for_each(JoinHandle::join).unwrap_or_else(|why| resume_unwind(why));
    loaded.extend(std::iter::from_fn(&*load_next));
    loaded.sort_by_key(|(index, _)| *index);
    Ok(loaded.into_iter().map(|(_, loaded)| loaded).collect())
}

/// Jobs under the same conditions, which share a time limit.
pub struct Session {
    pub conditions: Arc<Conditions>,
    pub options: Options,
    questions: Questions,
    started: Instant,
}

/// Shots are rows without any input.
struct NoInput;

impl Source for NoInput {
    fn row_bytes(&self) -> usize {
        0
    }

    fn place(&self) -> Option<Place> {
        None
    }

    fn read(&mut self, _rows: Range<u64>) -> Result<Buffer> {
        Ok(Buffer::from_vec(Vec::<u8>::new()))
    }
}

impl Session {
    pub fn new(request: &Simulate, options: &Options) -> Result<Self> {
        let (conditions, questions) = (request.conditions()?.into(), Questions::default());
        Ok(Self { conditions, options: options.clone(), questions, started: Instant::now() })
    }

    pub fn time_left(&self) -> Option<Duration> {
        self.options.time_limit.map(|limit| limit.saturating_sub(self.started.elapsed()))
    }

    /// Runs `batch` as one job. `save` is a file for the shots, and those that it must not be.
    pub fn run(
        &mut self,
        pool: &Pool,
        batch: Vec<Loaded>,
        save: Option<(&Path, &[&Path])>,
    ) -> Result<(Vec<Verdict>, Run, Receipt)> {
        let conditions = self.conditions.clone();
        let (mut entrants, mut verdicts) = (Vec::<(usize, Entrant)>::new(), Vec::new());
        for (index, (file, circuit)) in batch.into_iter().enumerate() {
            match circuit
                .and_then(|it| self.questions.enter(it, &conditions).map_err(|why| why.at(&file)))
            {
                Ok(entrant) => entrants.push((index, entrant)),
                Err(error) => verdicts.push((index, Verdict::Broken { file, error })),
            }
        }
        entrants
            .sort_by(|(_, a), (_, b)| effort(b, &conditions).total_cmp(&effort(a, &conditions)));
        let (indices, entrants): (Vec<usize>, Vec<Entrant>) = entrants.into_iter().unzip();
        let job = CircuitJob { conditions: conditions.clone(), entrants: entrants.into() };

        let line = job.entrants.first().map(|first| line_bytes(&first.question.registers));
        let open = |((path, inputs), line): ((&Path, &[&Path]), usize)| {
            let bytes = conditions.shots.checked_mul(line as u64).filter(|bytes| bytes >> 62 == 0);
            let bytes = bytes.ok_or_else(|| Error::input("so many shots do not fit in a file"))?;
            RowFile::open(path, Vec::new(), bytes, inputs)
        };
        let (mut file, mut no_input) = (save.zip(line).map(open).transpose()?, NoInput);
        let saved = file.as_mut().map(|file| RowsPlan {
            has_rivals: false,
            job: Arc::new(job.clone()),
            source: &mut no_input,
            rows: 0..conditions.shots,
            target: Target::File(file),
            output_bytes: line.unwrap_or(0),
            speed: None,
            devices: &|_| true,
            identity: None,
            bad_row: None,
        });
        let mut plan =
            CircuitPlan { findings: vec![Findings::default(); indices.len()], job, saved };
        let checkpoint =
            if indices.is_empty() { Checkpoint::Off } else { self.options.checkpoint.clone() };
        let options = Options { time_limit: self.time_left(), checkpoint, ..self.options.clone() };
        let (run, receipt) = pool.run(&mut plan, &options)?;

        let CircuitPlan { job, findings, .. } = plan;
        match file {
            Some(file) if run.complete => file.commit()?,
            Some(file) if run.saved_to.is_none() => file.abandon(),
            _ => {}
        }
        let judge = |(it, findings): (&Entrant, Findings)| match findings.shots {
            0 => Verdict::not_run(it.circuit.name().into()),
            _ => Verdict::Scored(Scorecard::new(&it.circuit, &conditions, findings)),
        };
        verdicts.extend(indices.into_iter().zip(job.entrants.iter().zip(findings).map(judge)));
        verdicts.sort_by_key(|(index, _)| *index);
        Ok((verdicts.into_iter().map(|(_, verdict)| verdict).collect(), run, receipt))
    }
}

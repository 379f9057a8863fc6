//! Simulates candidates as they arrive, while whatever makes them goes on.
//!
//! Those that have arrived when the pool falls idle make the next job. So the first result comes at
//! once, and a quick generator gets jobs that are large enough to fill a GPU.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use gpupool_runtime::checkpoint::Checkpoint;
use gpupool_runtime::{Ending, Error, Options, Pool, Result};
use parking_lot::{Condvar, Mutex};

use super::batch::{BATCH_BYTES, Loaded, PATIENCE, Session, bytes};
use super::candidate::Candidate;
use super::request::Simulate;
use super::verdict::Verdict;

/// The most candidates that wait for their turn.
const MOST_WAITING: usize = 4096;

/// A job takes candidates up to so many shots, which fill a GPU several times. More would only hold
/// back their verdicts.
const JOB_SHOTS: u64 = 1 << 22;

/// The memory of the circuits that wait, or nothing once nobody waits for them.
#[derive(Default)]
struct Backlog {
    bytes: Mutex<Option<usize>>,
    shrunk: Condvar,
    /// Whether the candidates ended with a panic.
    broke_off: AtomicBool,
}

/// Takes candidates for its [`Verdicts`], which end once it is dropped.
pub struct Inbox {
    sender: Sender<Loaded>,
    backlog: Arc<Backlog>,
    official: bool,
}

impl Inbox {
    /// Reads a candidate, after waiting while too many others wait. Returns false once no more
    /// verdicts are wanted.
    pub fn push(&self, candidate: &Candidate) -> bool {
        let Backlog { bytes: waiting, shrunk, .. } = &*self.backlog;
        shrunk.wait_while(&mut waiting.lock(), |held| {
            held.is_some_and(|held| held >= BATCH_BYTES / 2)
        });
        let loaded =
            (candidate.name(), candidate.load(self.official, &|| waiting.lock().is_none()));
        if let Some(held) = &mut *waiting.lock() {
            *held += bytes(&loaded);
        }
        self.sender.send(loaded).is_ok()
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        self.backlog.broke_off.store(std::thread::panicking(), Relaxed);
    }
}

/// The verdicts of the candidates that its [`Inbox`] takes, in their order.
pub struct Verdicts {
    pool: Arc<Pool>,
    session: Session,
    arrivals: Receiver<Loaded>,
    backlog: Arc<Backlog>,
    ready: VecDeque<Verdict>,
    ending: Option<Ending>,
}

/// The two ends of a stream of candidates.
pub fn stream(pool: Arc<Pool>, request: &Simulate, options: &Options) -> Result<(Inbox, Verdicts)> {
    if request.save_shots.is_some() || matches!(options.checkpoint, Checkpoint::File(_)) {
        return Err(Error::input(
            "a stream of circuits can neither save shots nor name a checkpoint",
        ));
    }
    let (session, (sender, arrivals)) =
        (Session::new(request, options)?, crossbeam_channel::bounded(MOST_WAITING));
    let backlog = Arc::new(Backlog { bytes: Mutex::new(Some(0)), ..Backlog::default() });
    let inbox =
        Inbox { sender, backlog: backlog.clone(), official: session.conditions.is_official() };
    Ok((inbox, Verdicts { pool, session, arrivals, backlog, ready: VecDeque::new(), ending: None }))
}

impl Verdicts {
    /// Why the verdicts have ended, once they have. A job that is cut short gives none.
    pub fn ending(&self) -> Option<Ending> {
        self.ending
    }

    /// Replaces the interrupt of the options that it was made with.
    pub fn interrupt_as(&mut self, options: &Options) {
        self.session.options.interrupt.clone_from(&options.interrupt);
    }

    fn wait_for_first(&self) -> Result<Loaded, Ending> {
        loop {
            match self.arrivals.recv_timeout(PATIENCE) {
                Err(why) if why.is_disconnected() => return Err(Ending::Complete),
                _ if self.session.options.is_interrupted() => return Err(Ending::Interrupted),
                _ if self.session.time_left() == Some(Duration::ZERO) => {
                    return Err(Ending::TimeLimit);
                }
                Ok(first) => return Ok(first),
                Err(_) => {}
            }
        }
    }

    fn run_arrivals(&mut self) -> Result<()> {
        let first = match self.wait_for_first() {
            Ok(first) => first,
            Err(Ending::Complete) if self.backlog.broke_off.load(Relaxed) => {
                return Err(Error::input("the thread that makes the candidates has panicked"));
            }
            Err(ending) => {
                self.ending = Some(ending);
                return Ok(());
            }
        };
        let room = (JOB_SHOTS / self.session.conditions.shots).saturating_sub(1) as usize;
        let others = self.arrivals.try_iter().take(self.arrivals.len().min(room));
        let batch: Vec<_> = [first].into_iter().chain(others).collect();
        if let Some(held) = &mut *self.backlog.bytes.lock() {
            *held -= batch.iter().map(bytes).sum::<usize>();
        }
        self.backlog.shrunk.notify_all();
        let (verdicts, run, receipt) = self.session.run(&self.pool, batch, None)?;
        receipt.delivered();
        if run.complete {
            self.ready.extend(verdicts);
        } else {
            self.ending = Some(run.ending);
        }
        Ok(())
    }
}

impl Iterator for Verdicts {
    /// An error is the pool's or the feeding thread's, and ends the verdicts.
    type Item = Result<Verdict>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ready.is_empty()
            && self.ending.is_none()
            && let Err(error) = self.run_arrivals()
        {
            self.ending = Some(Ending::Interrupted);
            return Some(Err(error));
        }
        self.ready.pop_front().map(Ok)
    }
}

impl Drop for Verdicts {
    fn drop(&mut self) {
        *self.backlog.bytes.lock() = None;
        self.backlog.shrunk.notify_all();
    }
}

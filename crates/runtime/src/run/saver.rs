//! When a run's progress is saved, and what becomes of the checkpoint at the end.

use std::path::PathBuf;

use super::{Options, Receipt, Share};
use crate::checkpoint::{Checkpoint, Claim, Saved, SavedShare, Writer};
use crate::scheduler::{Scheduler, count};
use crate::{Error, Observer, Plan, Result};

/// The most work that a crash can lose.
const INTERVAL_SECONDS: f64 = 1.0;

/// A named checkpoint is first written this early. The gaps then double up to the interval.
const FIRST_SECONDS: f64 = 0.02;

pub(super) struct Saver {
    claim: Claim,
    /// What earlier runs left.
    pub earlier: Saved,
    writer: Option<Writer>,
    next: f64,
    observer: Observer,
}

impl Saver {
    /// Claims the plan's checkpoint, if it is to have one, and restores the plan from it.
    pub fn open(
        plan: &mut dyn Plan,
        options: &Options,
        observer: &Observer,
    ) -> Result<Option<Self>> {
        let identity = (options.checkpoint != Checkpoint::Off).then(|| plan.identity()).flatten();
        let Some(identity) = identity else {
            return match options.checkpoint {
                Checkpoint::File(_) => {
                    Err(Error::input("only a job with a name can have a checkpoint"))
                }
                _ => Ok(None),
            };
        };
        let Some((claim, saved)) =
            Claim::open(&options.checkpoint, &identity, options.fresh, observer)?
        else {
            return Ok(None);
        };
        let mut earlier = Saved {
            fingerprint: identity.fingerprint,
            units: plan.work().units,
            ..Saved::default()
        };
        if let Some(saved) = saved {
            match plan.restore(&saved.state) {
                Ok(()) => {
                    let finished: u128 = saved.finished.iter().map(count).sum();
                    let percent = 100.0 * finished as f64 / count(&saved.units).max(1) as f64;
                    observer.notice(format!(
                        "resuming from {}, {percent:.1}% done",
                        claim.path.display()
                    ));
                    earlier = saved;
                }
                Err(why) if claim.named => return Err(why.at(claim.path.display())),
                Err(why) => observer.notice(format!("starting again: {why}")),
            }
        }
        earlier.title = identity.title;
        let next = if claim.named { FIRST_SECONDS } else { INTERVAL_SECONDS };
        Ok(Some(Self { claim, earlier, writer: None, next, observer: observer.clone() }))
    }

    pub fn is_due(&self, now: f64) -> bool {
        now >= self.next && self.writer.as_ref().is_none_or(Writer::has_room)
    }

    pub fn save(
        &mut self,
        plan: &dyn Plan,
        scheduler: &Scheduler,
        shares: &[Share],
        now: f64,
    ) -> Result<()> {
        let mut saved = Saved {
            finished: scheduler.ledger().cloned().collect(),
            seconds: self.earlier.seconds + now,
            state: plan.save(),
            ..self.earlier.clone()
        };
        for Share { id, name, units, busy_seconds } in
            shares.iter().filter(|share| share.units > 0).cloned()
        {
            match saved.shares.iter_mut().find(|old| old.id == id && old.name == name) {
                Some(old) => {
                    (old.units, old.busy_seconds) =
                        (old.units + units, old.busy_seconds + busy_seconds)
                }
                None => saved.shares.push(SavedShare { id, name, units, busy_seconds }),
            }
        }
        let writer = match self.writer.take() {
            Some(writer) => writer,
            None => Writer::start(self.claim.path.clone(), self.observer.clone())?,
        };
        self.writer.insert(writer).write(saved, plan.barrier());
        self.next = now + now.min(INTERVAL_SECONDS);
        Ok(())
    }

    /// Saves for the last time. Returns the file if the job can be resumed from it.
    pub fn close(
        mut self,
        plan: &dyn Plan,
        scheduler: &Scheduler,
        shares: &[Share],
        now: f64,
    ) -> (Option<PathBuf>, Receipt) {
        let complete = scheduler.is_complete();
        // A short job is quicker to repeat than to save, and one with no progress has none to lose.
        let needless = !self.claim.named
            && self.writer.is_none()
            && (complete || scheduler.ledger().next().is_none());
        let saved = !needless && {
            let written = self.save(plan, scheduler, shares, now);
            let written = written.and_then(|()| self.writer.take().map_or(Ok(()), Writer::finish));
            let report = |error: &Error| {
                self.observer.notice(format!("the latest progress is not saved: {error}"))
            };
            written.inspect_err(report).is_ok()
        };
        let path = (saved && !complete).then(|| self.claim.path.clone());
        (path, Receipt((complete && !self.claim.named).then_some(self.claim)))
    }
}

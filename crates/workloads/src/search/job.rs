//! A search on one device: launches of a sieve, under a bar that falls as keys are found.

use std::ops::Range;
use std::sync::Arc;

use gpupool_runtime::{Cancel, Chunk, Description, Error, Job, Processor, Result, Runner, wire};
use serde::{Deserialize, Serialize};

use super::leaders::{Entry, Goal, Leaders};
use super::problem::Spec;
use super::sieve::{ALIGNMENT, Crowding, Sieve, longest_launch};

/// A launch this short cannot overflow a sieve.
const SHORTEST_LAUNCH: u128 = 1 << 13;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SearchJob {
    pub spec: Spec,
    pub goal: Goal,
    pub keys: Range<u128>,
}

pub(super) fn rebuild(bytes: &[u8]) -> Result<Arc<dyn Job>> {
    let job: SearchJob = wire::decode(bytes)?;
    job.spec.objective().validate()?;
    super::check_top(job.goal.top)?;
    Ok(Arc::new(job))
}

impl Job for SearchJob {
    fn prepare(&self, processor: &Processor) -> Result<Box<dyn Runner>> {
        let mut sieve = self.spec.objective().sieve(processor)?;
        self.ask_known_question(&mut *sieve)?;
        let longest = longest_launch(processor).next_multiple_of(sieve.granule());
        Ok(Box::new(SearchRunner { sieve, goal: self.goal, span: None, longest }))
    }

    fn description(&self) -> Option<Description> {
        Some(Description { workload: super::WORKLOAD.name.into(), bytes: wire::encode(self) })
    }
}

impl SearchJob {
    /// Has the device find the best of a few of the job's own keys, with no slack in the limit.
    fn ask_known_question(&self, sieve: &mut dyn Sieve) -> Result<()> {
        let keys = self.keys.start.max(self.keys.end.saturating_sub(64))..self.keys.end;
        let entry =
            |key| Entry { energy: self.spec.objective().reference(key as u64), key: key as u64 };
        let Some(best) = keys.clone().map(entry).min() else { return Ok(()) };
        let mut leaders = Leaders::new(Goal { top: 1, target: None }, None);
        sieve.sift(keys, best.energy, &mut leaders)?;
        if leaders.bar() == Some(best) {
            return Ok(());
        }
        Err(Error::device("it gave a wrong answer to a test question"))
    }
}

struct SearchRunner {
    sieve: Box<dyn Sieve>,
    goal: Goal,
    /// Keys for the next launch. It shrinks while too many pass the sieve.
    span: Option<u128>,
    longest: u128,
}

impl Runner for SearchRunner {
    fn granule(&self) -> u128 {
        self.sieve.granule()
    }

    fn run(&mut self, chunk: &Chunk, cancel: &Cancel) -> Result<Vec<u8>> {
        let mut leaders = Leaders::new(self.goal, wire::decode(&chunk.brief)?);
        let first = if leaders.bar().is_some() { self.sieve.granule() } else { 0 };
        let span = self.span.get_or_insert(first.max(SHORTEST_LAUNCH));
        let Range { mut start, mut end } = chunk.units;
        while start < end {
            cancel.check()?;
            let stop = start + *span;
            let stop = end.min(if *span >= ALIGNMENT { stop - stop % ALIGNMENT } else { stop });
            let limit = leaders.limit(start as u64);
            match self.sieve.sift(start..stop, limit, &mut leaders)? {
                // What did fit has lowered the bar, so the next try passes fewer.
                Crowding::Overflowed => *span = ((stop - start) / 16).max(SHORTEST_LAUNCH),
                Crowding::Crowded => (start, *span) = (stop, self.longest.min(*span * 2)),
                Crowding::Sparse => (start, *span) = (stop, self.longest.min(*span * 16)),
            }
            end = end.min(leaders.cutoff().unwrap_or(end));
        }
        Ok(wire::encode(&leaders.findings))
    }
}

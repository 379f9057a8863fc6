//! A search on one device: launches of a sieve, under a bar that falls as keys are found.

use std::ops::Range;
use std::sync::Arc;

use gpupool_runtime::{
    Cancel, Chunk, Description, Error, Job, Kind, Processor, Result, Runner, wire,
};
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
    job.spec.objective().map_or(Ok(()), |objective| objective.validate())?;
    super::check_top(job.goal.top)?;
    if job.keys.end > 1 << u64::BITS {
        return Err(Error::input("the search's keys have more than 64 bits"));
    }
    Ok(Arc::new(job))
}

impl Job for SearchJob {
    fn name(&self) -> &'static str {
        "search"
    }

    fn prepare(&self, processor: &Processor) -> Result<Box<dyn Runner>> {
        let mut sieve = self.spec.sieve(processor)?;
        self.ask_known_question(&mut *sieve)?;
        let longest =
            longest_launch(processor).next_multiple_of(sieve.granule()).min(sieve.longest());
        let scouted = self.spec.objective().is_some();
        Ok(Box::new(SearchRunner { sieve, goal: self.goal, span: None, longest, scouted }))
    }

    fn runs_on(&self, kind: Kind) -> bool {
        !matches!((&self.spec, kind), (Spec::Kernel(_), Kind::Cpu) | (Spec::Closure(_), Kind::Cuda))
    }

    fn is_foreign(&self) -> bool {
        matches!(self.spec, Spec::Kernel(_))
    }

    fn description(&self) -> Option<Description> {
        let travels = !matches!(self.spec, Spec::Closure(_));
        travels.then(|| Description {
            workload: super::WORKLOAD.name.into(),
            bytes: wire::encode(self),
        })
    }
}

impl SearchJob {
    /// Has the device find the best of a few of the job's own keys, with no slack in the limit.
    fn ask_known_question(&self, sieve: &mut dyn Sieve) -> Result<()> {
        let Some(objective) = self.spec.objective() else { return Ok(()) };
        let keys = self.keys.start.max(self.keys.end.saturating_sub(64))..self.keys.end;
        let entry = |key| Entry { energy: objective.reference(key as u64), key: key as u64 };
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
    /// Whether the host has looked for a bar beforehand.
    scouted: bool,
}

impl SearchRunner {
    /// Sifts short stretches of ever narrower ranges around the best of `keys`. If the score keeps
    /// improving as the key rises, this finds the bar that lets the rest be sifted at full speed.
    fn zoom(&mut self, mut keys: Range<u128>, leaders: &mut Leaders) -> Result<()> {
        const PROBES: u128 = 8;
        let stretch = (self.goal.top as u128).max(256);
        loop {
            let stride = (keys.end - keys.start).div_ceil(PROBES).max(stretch);
            let mut best = None;
            for end in (0..PROBES)
                .map(|probe| keys.end.saturating_sub(probe * stride))
                .filter(|&end| end > keys.start)
            {
                let mut own = Leaders::new(self.goal, None);
                self.sieve.sift(
                    keys.start.max(end.saturating_sub(stretch))..end,
                    i128::MAX,
                    &mut own,
                )?;
                own.findings.iter().for_each(|entry| leaders.offer(entry));
                best = best.into_iter().chain(own.findings.entries.first().copied()).min();
            }
            let Some(middle) = best.filter(|_| stride > stretch).map(|best| u128::from(best.key))
            else {
                return Ok(());
            };
            keys = keys.start.max(middle.saturating_sub(stride))..keys.end.min(middle + stride);
        }
    }
}

impl Runner for SearchRunner {
    fn granule(&self) -> u128 {
        self.sieve.granule()
    }

    fn run(&mut self, chunk: &Chunk, cancel: &Cancel) -> Result<Vec<u8>> {
        let mut leaders = Leaders::new(self.goal, wire::decode(&chunk.brief)?);
        let first = if leaders.bar().is_some() { self.sieve.granule() } else { 0 };
        let mut span = self.span.unwrap_or(first.max(SHORTEST_LAUNCH));
        let (Range { mut start, mut end }, mut zoomed) = (chunk.units.clone(), self.scouted);
        while start < end {
            cancel.check()?;
            let stop = start + span;
            let stop = end.min(if span >= ALIGNMENT && self.scouted {
                stop - stop % ALIGNMENT
            } else {
                stop
            });
            let limit = leaders.limit(start as u64);
            match self.sieve.sift(start..stop, limit, &mut leaders)? {
                Crowding::Overflowed if !zoomed && leaders.cutoff().is_none() => {
                    self.zoom(start..end, &mut leaders)?;
                    zoomed = true;
                }
                // What did fit has lowered the bar, so the next try passes fewer.
                Crowding::Overflowed => span = ((stop - start) / 16).max(SHORTEST_LAUNCH),
                Crowding::Crowded => (start, span) = (stop, self.longest.min(span * 2)),
                Crowding::Sparse => (start, span) = (stop, self.longest.min(span * 16)),
            }
            end = end.min(leaders.cutoff().unwrap_or(end));
        }
        self.span = Some(span);
        Ok(wire::encode(&leaders.findings))
    }
}

#[test]
fn a_worker_refuses_keys_past_64_bits() {
    let (spec, goal) = (Spec::Labs(super::Labs::new(64).unwrap()), Goal { top: 1, target: None });
    let job = |end| SearchJob { spec: spec.clone(), goal, keys: 0..end };
    let is_taken = |end| rebuild(&wire::encode(&job(end))).is_ok();
    assert_eq!([1 << 64, (1 << 64) + 1].map(is_taken), [true, false]);
}

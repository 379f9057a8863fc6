//! A search as its caller runs it: hands out the bar, and checks and merges what comes back.

use std::ops::Range;
use std::sync::Arc;

use gpupool_runtime::scheduler::{Cost, Work};
use gpupool_runtime::{
    Chunk, DeviceInfo, Error, Estimate, Identity, Job, Kind, Plan, Pool, Result, wire,
};

use super::job::SearchJob;
use super::leaders::{Entry, Findings, Goal, Leaders};
use super::problem::{Problem, Spec, Statement};
use super::sieve::ALIGNMENT;
use super::{Best, Found, Search, WORKLOAD, scout::scout};

/// A search that is ready to run. [`run`](super::run) makes one and runs it.
pub struct SearchPlan {
    statement: Statement,
    job: Arc<SearchJob>,
    /// What the devices have found. A complete search's result comes from here alone.
    leaders: Leaders,
    /// That, and what the scout found.
    known: Leaders,
}

impl SearchPlan {
    /// Checks the request, and scouts for a bar.
    pub fn new(pool: &Pool, problem: &dyn Problem, search: &Search) -> Result<Self> {
        let statement = problem.statement(&|| pool.infos())?;
        super::check_top(search.top)?;
        let all = statement.spare_bits.map(|spare| 0..1 << (statement.bits - spare));
        let keys = search
            .range
            .clone()
            .or(all)
            .ok_or_else(|| Error::input("a score of your own needs a range of keys"))?;
        if keys.is_empty() {
            return Err(Error::input(format!(
                "the range {}..{} has no keys",
                keys.start, keys.end
            )));
        }
        if keys.end > 1 << statement.bits {
            let bits = statement.bits;
            return Err(Error::input(format!(
                "the range ends at {}, but {bits} variables make only 2^{bits} keys",
                keys.end
            )));
        }
        let goal = Goal {
            top: search.top,
            target: search.stop_at.as_ref().map(|score| statement.target(score)),
        };
        let known = statement
            .spec
            .objective()
            .map_or(Leaders::new(goal, None), |known| scout(known, &keys, goal));
        let job = Arc::new(SearchJob { spec: statement.spec.clone(), goal, keys });
        Ok(Self { statement, job, leaders: Leaders::new(goal, None), known })
    }

    /// The result, or the best so far if the search is not `complete`.
    pub fn found(&self, complete: bool) -> Result<Found> {
        let findings = if complete { &self.leaders.findings } else { &self.known.findings };
        let entries: Vec<_> = match findings.hit {
            Some(hit) if complete => vec![hit],
            _ => findings.entries.iter().copied().collect(),
        };
        let best = entries.into_iter().map(|Entry { energy, key }| {
            let score =
                self.statement.score(energy).map_err(|why| why.at(format!("key {key:#x}")))?;
            Ok(Best { key, score, solution: self.statement.solution(key) })
        });
        Ok(Found {
            best: best.collect::<Result<_>>()?,
            spins: self.statement.clear == Some(-1),
            variables: self.statement.variables.clone(),
            reached: self.job.goal.target.map(|_| findings.hit.is_some()),
        })
    }

    fn merge(&mut self, findings: &[u8], keys: &Range<u128>) -> Result<()> {
        let findings: Findings = wire::decode(findings)?;
        let objective = self.job.spec.objective();
        let wrong = |entry: &Entry| {
            !keys.contains(&entry.key.into())
                || objective.is_some_and(|objective| objective.reference(entry.key) != entry.energy)
        };
        if let Some(entry) = findings.iter().find(wrong) {
            return Err(Error::device(format!("the score of key {:#x} is wrong", entry.key)));
        }
        for entry in findings.iter() {
            self.leaders.offer(entry);
            self.known.offer(entry);
        }
        Ok(())
    }
}

impl Plan for SearchPlan {
    fn job(&self) -> Arc<dyn Job> {
        self.job.clone()
    }

    fn work(&self) -> Work {
        // A user's score may be so slow that even this many keys are too many.
        let alignment = if self.job.spec.objective().is_some() { ALIGNMENT } else { 1 };
        Work { alignment, ..Work::new(self.job.keys.clone()) }
    }

    fn estimate(&self, device: &DeviceInfo) -> Option<Estimate> {
        let (name, rate) = self.job.spec.objective()?.speed(device.kind);
        let cost = Cost::with_rate(rate * f64::from(device.processors));
        let cost = if device.kind == Kind::Cuda {
            Cost { setup: 0.3, overhead: 1e-4, ..cost }
        } else {
            cost
        };
        Some(Estimate { key: format!("search/{name}"), cost })
    }

    fn chunk(&mut self, units: Range<u128>, _device: &DeviceInfo) -> Result<Chunk> {
        Ok(Chunk { units, brief: wire::encode(&self.known.bar()), ..Chunk::default() })
    }

    fn admit(&mut self, units: Range<u128>, partial: &[u8]) -> Result<()> {
        self.merge(partial, &units)
    }

    fn cutoff(&self) -> Option<u128> {
        self.known.cutoff()
    }

    fn score(&self) -> Option<f64> {
        Some(self.statement.score(self.known.findings.entries.first()?.energy).ok()?.to_f64())
    }

    fn headline(&self) -> Option<String> {
        let key = self.known.findings.entries.first()?.key;
        Some(format!("best {} at {key:#x}", self.score()?))
    }

    fn title(&self) -> Option<String> {
        Some(self.statement.title.clone()).filter(|title| !title.is_empty())
    }

    fn identity(&self) -> Option<Identity> {
        let (title, SearchJob { spec, goal, keys }) = (&self.statement.title, &*self.job);
        let workload = (WORKLOAD.name, WORKLOAD.version);
        Some(match spec {
            Spec::Kernel(kernel) => Identity::new(
                title,
                &(workload, "kernel", kernel.fingerprint, kernel.order, goal, keys),
            ),
            Spec::Closure(closure) => Identity::new(
                title,
                &(workload, "closure", closure.name.as_ref()?, closure.order, goal, keys),
            ),
            _ => Identity::new(title, &(workload, &self.job)),
        })
    }

    fn save(&self) -> Vec<u8> {
        wire::encode(&self.leaders.findings)
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        self.merge(saved, &self.job.keys.clone())
    }
}

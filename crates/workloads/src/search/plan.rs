//! A search as its caller runs it: hands out the bar, and checks and merges what comes back.

use std::ops::Range;
use std::sync::Arc;

use gpupool_runtime::scheduler::{Cost, Work};
use gpupool_runtime::{
    Chunk, DeviceInfo, Error, Estimate, Identity, Job, Kind, Plan, Result, wire,
};

use super::job::SearchJob;
use super::leaders::{Findings, Goal, Leaders};
use super::problem::{Problem, Statement};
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
    pub fn new(problem: &dyn Problem, search: &Search) -> Result<Self> {
        let statement = problem.statement();
        super::check_top(search.top)?;
        let keys = search.range.clone().unwrap_or(0..1 << (statement.bits - statement.spare_bits));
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
        let known = scout(statement.spec.objective(), &keys, goal);
        let job = Arc::new(SearchJob { spec: statement.spec.clone(), goal, keys });
        Ok(Self { statement, job, leaders: Leaders::new(goal, None), known })
    }

    /// The result, or the best so far if the search is not `complete`.
    pub fn found(&self, complete: bool) -> Found {
        let findings = if complete { &self.leaders.findings } else { &self.known.findings };
        let entries: Vec<_> = match findings.hit {
            Some(hit) if complete => vec![hit],
            _ => findings.entries.iter().copied().collect(),
        };
        let best = entries.into_iter().map(|entry| Best {
            key: entry.key,
            score: self.statement.score(entry.energy),
            solution: self.statement.solution(entry.key),
        });
        Found {
            best: best.collect(),
            spins: self.statement.clear < 0,
            variables: self.statement.variables.clone(),
            reached: self.job.goal.target.map(|_| findings.hit.is_some()),
        }
    }

    fn merge(&mut self, findings: &[u8], keys: &Range<u128>) -> Result<()> {
        let findings: Findings = wire::decode(findings)?;
        let objective = self.job.spec.objective();
        let wrong = |entry: &super::leaders::Entry| {
            !keys.contains(&entry.key.into()) || objective.reference(entry.key) != entry.energy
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
        Work { alignment: ALIGNMENT, ..Work::new(self.job.keys.clone()) }
    }

    fn estimate(&self, device: &DeviceInfo) -> Option<Estimate> {
        let (name, rate) = self.job.spec.objective().speed(device.kind);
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

    fn headline(&self) -> Option<String> {
        let best = self.known.findings.entries.first()?;
        Some(format!("best {} at {:#x}", self.statement.score(best.energy).to_f64(), best.key))
    }

    fn identity(&self) -> Option<Identity> {
        Some(Identity::new(&self.statement.title, &(WORKLOAD.name, WORKLOAD.version, &self.job)))
    }

    fn save(&self) -> Vec<u8> {
        wire::encode(&self.leaders.findings)
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        self.merge(saved, &self.job.keys.clone())
    }
}

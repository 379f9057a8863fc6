//! A search whose score is a Rust closure.

use std::ops::Range;
use std::sync::Arc;

use gpupool_runtime::{Cpu, DeviceInfo, Processor, Result};
use rayon::prelude::*;

use super::{Direction, Order, Value};
use crate::search::leaders::{Entry, Leaders};
use crate::search::problem::{Problem, Spec, Statement};
use crate::search::sieve::{Crowding, Sieve};

type Scan = dyn Fn(Range<u128>, &mut Leaders) + Send + Sync;

/// A search with a Rust function as its score, on the pool's local CPU devices. It needs a range.
#[derive(Clone)]
pub struct Closure {
    scan: Arc<Scan>,
    pub(in crate::search) order: Order,
    pub(in crate::search) name: Option<String>,
}

impl Closure {
    /// `score` must give the same answer each time. A NaN never wins.
    pub fn new<V: Value>(
        direction: Direction,
        score: impl Fn(u64) -> V + Send + Sync + 'static,
    ) -> Self {
        let scan = move |keys: Range<u128>, leaders: &mut Leaders| {
            let (order, mut limit) =
                (Order(V::NUMBER, direction), leaders.limit(keys.start as u64));
            for key in keys.start as u64..=(keys.end - 1) as u64 {
                if let Some(energy) =
                    order.energy(bytemuck::cast(score(key))).filter(|&energy| energy <= limit)
                {
                    leaders.offer(Entry { energy, key });
                    if leaders.cutoff().is_some() {
                        return;
                    }
                    limit = leaders.limit(key.saturating_add(1));
                }
            }
        };
        Self { scan: Arc::new(scan), order: Order(V::NUMBER, direction), name: None }
    }

    /// Turns on checkpoints. Change the name whenever the scores would change.
    #[must_use]
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    pub(in crate::search) fn sieve(&self, processor: &Processor) -> Result<Box<dyn Sieve>> {
        let cpu = processor.cpu()?;
        Ok(Box::new(ClosureSieve { scan: self.scan.clone(), cpu: cpu.clone() }))
    }
}

impl Problem for Closure {
    fn statement(&self, _devices: &dyn Fn() -> Vec<DeviceInfo>) -> Result<Statement> {
        Ok(self.order.statement(self.name.clone().unwrap_or_default(), Spec::Closure(self.clone())))
    }
}

struct ClosureSieve {
    scan: Arc<Scan>,
    cpu: Cpu,
}

impl Sieve for ClosureSieve {
    fn granule(&self) -> u128 {
        self.cpu.threads() as u128
    }

    fn sift(&mut self, keys: Range<u128>, _limit: i128, leaders: &mut Leaders) -> Result<Crowding> {
        let scan = |piece| {
            let mut own = leaders.with_same_bar();
            (self.scan)(piece, &mut own);
            own.findings
        };
        let found: Vec<_> =
            self.cpu.install(|| crate::reduce::pieces(&self.cpu, keys).map(scan).collect())?;
        found.iter().flat_map(|findings| findings.iter()).for_each(|entry| leaders.offer(entry));
        Ok(Crowding::Sparse)
    }
}

//! What a search needs to know of a problem.

use std::sync::Arc;

use gpupool_runtime::{Kind, Processor, Result};
use serde::{Deserialize, Serialize};

use super::Score;
use super::labs::Labs;
use super::quadratic::Model;
use super::sieve::Sieve;

/// Something to search: a [`Qubo`](super::Qubo), a [`MaxCut`](super::MaxCut) or a [`Labs`].
pub trait Problem {
    #[doc(hidden)]
    fn statement(&self) -> Statement;
}

/// A problem as its user sees it.
#[derive(Clone)]
pub struct Statement {
    pub(super) title: String,
    pub(super) spec: Spec,
    /// Bits in a key.
    pub(super) bits: u32,
    /// The top bits that symmetry lets a search leave clear.
    pub(super) spare_bits: u32,
    /// What an energy of 1 scores, apart from its sign.
    pub(super) unit: Score,
    pub(super) maximize: bool,
    /// What a clear bit stands for. A set bit is 1.
    pub(super) clear: i8,
    pub(super) variables: Option<Vec<i64>>,
}

impl Statement {
    pub(super) fn score(&self, energy: i128) -> Score {
        Score(Score::from(if self.maximize { -energy } else { energy }).0 * &self.unit.0)
    }

    /// The highest energy that reaches `score`.
    pub(super) fn target(&self, score: &Score) -> i128 {
        if self.maximize { Score(-&score.0) } else { score.clone() }.floor_in(&self.unit)
    }

    pub(super) fn solution(&self, key: u64) -> Vec<i8> {
        (0..self.bits).map(|bit| if key >> bit & 1 == 1 { 1 } else { self.clear }).collect()
    }
}

/// A problem as devices see it. Checkpoints' fingerprints hash it, so add variants at the end.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Spec {
    Labs(Labs),
    Quadratic(Arc<Model>),
}

impl Spec {
    pub fn objective(&self) -> &dyn Objective {
        match self {
            Self::Labs(labs) => labs,
            Self::Quadratic(model) => &**model,
        }
    }
}

/// A function of keys, to be minimised.
pub(super) trait Objective: Send + Sync {
    /// Fails if a description from another host breaks a rule that the constructors keep.
    fn validate(&self) -> Result<()>;

    /// A key's energy, straight from the definition. This judges every faster way.
    fn reference(&self, key: u64) -> i128;

    /// The energies of the keys that differ from `key` in one bit, by that bit.
    fn neighbors(&self, key: u64) -> Vec<i128>;

    fn sieve(&self, processor: &Processor) -> Result<Box<dyn Sieve>>;

    /// A name for the cost model, and a guess at keys per second for each thread or multiprocessor.
    fn speed(&self, kind: Kind) -> (&'static str, f64);
}

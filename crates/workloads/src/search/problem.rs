//! What a search needs to know of a problem.

use std::sync::Arc;

use gpupool_runtime::{DeviceInfo, Error, Kind, Processor, Result};
use serde::{Deserialize, Serialize};

use super::Score;
use super::custom::{Closure, INFINITE, KernelSpec, float_rank, ranked_float};
use super::labs::Labs;
use super::quadratic::Model;
use super::sieve::Sieve;

/// Something to search: a [`Qubo`](super::Qubo), a [`MaxCut`](super::MaxCut), a [`Labs`], or a
/// score of your own in a [`KernelSearch`](super::KernelSearch) or a [`Closure`].
pub trait Problem {
    #[doc(hidden)]
    fn statement(&self, devices: &dyn Fn() -> Vec<DeviceInfo>) -> Result<Statement>;
}

/// A problem as its user sees it.
#[derive(Clone)]
pub struct Statement {
    pub(super) title: String,
    pub(super) spec: Spec,
    /// Bits in a key.
    pub(super) bits: u32,
    /// The top bits that symmetry lets a search leave clear. With none, it must be given a range.
    pub(super) spare_bits: Option<u32>,
    pub(super) scale: Scale,
    pub(super) maximize: bool,
    /// What a clear bit stands for. A set bit is 1. With none, a key is just a number.
    pub(super) clear: Option<i8>,
    pub(super) variables: Option<Vec<i64>>,
}

/// What an energy scores, apart from its sign.
#[derive(Clone)]
pub(super) enum Scale {
    /// It counts these.
    Unit(Score),
    /// It is a float's rank.
    Float,
}

impl Statement {
    /// It fails only for a float that is infinite.
    pub(super) fn score(&self, energy: i128) -> Result<Score> {
        let signed = if self.maximize { -energy } else { energy };
        match &self.scale {
            Scale::Unit(unit) => Ok(Score(Score::from(signed).0 * &unit.0)),
            Scale::Float if signed.abs() == INFINITE => Err(Error::input(format!(
                "its score is {}, which no other can beat",
                ranked_float(signed)
            ))),
            // The shortest decimal that is this float.
            Scale::Float => format!("{:e}", ranked_float(signed)).parse(),
        }
    }

    /// The highest energy that reaches `score`.
    pub(super) fn target(&self, score: &Score) -> i128 {
        let lowest = if self.maximize { Score(-&score.0) } else { score.clone() };
        match &self.scale {
            Scale::Unit(unit) => lowest.floor_in(unit),
            Scale::Float => float_rank(lowest.to_f64()),
        }
    }

    pub(super) fn solution(&self, key: u64) -> Vec<i8> {
        let values =
            |clear| (0..self.bits).map(|bit| if key >> bit & 1 == 1 { 1 } else { clear }).collect();
        self.clear.map_or(Vec::new(), values)
    }
}

/// A problem as devices see it. Checkpoints' fingerprints hash it, so add variants at the end.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Spec {
    Labs(Labs),
    Quadratic(Arc<Model>),
    Kernel(KernelSpec),
    #[serde(skip)]
    Closure(Closure),
}

impl Spec {
    /// The function, if it is one that the host knows.
    pub fn objective(&self) -> Option<&dyn Objective> {
        match self {
            Self::Labs(labs) => Some(labs),
            Self::Quadratic(model) => Some(&**model),
            Self::Kernel(_) | Self::Closure(_) => None,
        }
    }

    pub fn sieve(&self, processor: &Processor) -> Result<Box<dyn Sieve>> {
        match self {
            Self::Labs(labs) => labs.sieve(processor),
            Self::Quadratic(model) => model.sieve(processor),
            Self::Kernel(kernel) => kernel.sieve(processor),
            Self::Closure(closure) => closure.sieve(processor),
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

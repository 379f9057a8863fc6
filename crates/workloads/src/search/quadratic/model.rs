//! A quadratic problem in whole numbers, and its exact energies.

use std::sync::{Arc, OnceLock};

use gpupool_kernels::search::{TILE, TILE_BITS};
use gpupool_runtime::{Error, Kind, Processor, Result};
use serde::{Deserialize, Serialize};

use super::Vartype;
use super::sieve::QuadraticSieve;
use crate::bits::set_bits;
use crate::search::problem::Objective;
use crate::search::sieve::Sieve;

pub(super) const MAX_VARIABLES: usize = 64;

/// Bits in the sum of the weights' absolute values. Rewriting spins as bits makes it 9 times larger.
pub(super) const MAX_TOTAL_BITS: u32 = 122;

/// What a weight multiplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Form {
    Binary,
    Spin,
    /// -1 if the two bits differ, so that the heaviest cut has the lowest energy.
    Cut,
}

impl From<Vartype> for Form {
    fn from(vartype: Vartype) -> Self {
        if vartype == Vartype::Spin { Self::Spin } else { Self::Binary }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Model {
    form: Form,
    variables: usize,
    /// Row by row, with zeros above the diagonal.
    weights: Vec<i128>,
    /// The sieve's first precision. Only the self-test starts above the lowest.
    pub(in crate::search) precision: u8,
    #[serde(skip)]
    binary: OnceLock<Arc<Binary>>,
}

impl Model {
    pub(super) fn new(form: Form, variables: usize, weights: Vec<i128>) -> Self {
        Self { form, variables, weights, precision: 0, binary: OnceLock::new() }
    }

    fn terms(&self) -> impl Iterator<Item = (usize, usize, i128)> {
        let n = self.variables;
        (0..n).flat_map(move |i| (0..=i).map(move |j| (i, j, self.weights[i * n + j])))
    }

    fn binary(&self) -> &Arc<Binary> {
        self.binary.get_or_init(|| {
            let mut binary = Binary { offset: 0, weights: vec![[0; MAX_VARIABLES]; MAX_VARIABLES] };
            for (i, j, w) in self.terms() {
                let (constant, linear, product) = match (self.form, i == j) {
                    (Form::Binary, _) => (0, 0, w),
                    (Form::Spin, true) => (-w, 0, 2 * w),
                    (Form::Spin, false) => (w, -2 * w, 4 * w),
                    (Form::Cut, true) => (0, 0, 0),
                    (Form::Cut, false) => (0, -w, 2 * w),
                };
                binary.offset += constant;
                binary.weights[i][i] += linear;
                binary.weights[j][j] += linear;
                binary.weights[i][j] += product;
                binary.weights[j][i] = binary.weights[i][j];
            }
            Arc::new(binary)
        })
    }
}

impl Objective for Model {
    fn validate(&self) -> Result<()> {
        let total =
            self.weights.iter().fold(0u128, |total, w| total.saturating_add(w.unsigned_abs()));
        let square = self.variables <= MAX_VARIABLES && self.weights.len() == self.variables.pow(2);
        if square && total >> MAX_TOTAL_BITS == 0 {
            Ok(())
        } else {
            Err(Error::input("the weights are malformed"))
        }
    }

    fn reference(&self, key: u64) -> i128 {
        let bit = |i: usize| key >> i & 1 == 1;
        let term = |(i, j, w): (usize, usize, i128)| match self.form {
            Form::Binary => {
                if bit(i) && bit(j) {
                    w
                } else {
                    0
                }
            }
            Form::Spin if i == j => {
                if bit(i) {
                    w
                } else {
                    -w
                }
            }
            Form::Spin => {
                if bit(i) == bit(j) {
                    w
                } else {
                    -w
                }
            }
            Form::Cut => {
                if bit(i) == bit(j) {
                    0
                } else {
                    -w
                }
            }
        };
        self.terms().map(term).sum()
    }

    fn neighbors(&self, key: u64) -> Vec<i128> {
        let binary = self.binary();
        let energy = binary.energy(key);
        let flipped = |bit: usize| {
            let gain = binary.coupling(bit, key | 1 << bit);
            if key >> bit & 1 == 1 { energy - gain } else { energy + gain }
        };
        (0..self.variables).map(flipped).collect()
    }

    fn sieve(&self, processor: &Processor) -> Result<Box<dyn Sieve>> {
        Ok(Box::new(QuadraticSieve::new(self.binary().clone(), processor, self.precision)?))
    }

    fn speed(&self, kind: Kind) -> (&'static str, f64) {
        ("qubo", if kind == Kind::Cuda { 1e11 } else { 3e10 })
    }
}

/// The same energies, in terms of 64 bits that are 0 or 1.
pub(super) struct Binary {
    pub offset: i128,
    /// Symmetric, with the linear terms on the diagonal. Each pair counts once.
    pub weights: Vec<[i128; MAX_VARIABLES]>,
}

impl Binary {
    fn coupling(&self, bit: usize, key: u64) -> i128 {
        let row = &self.weights[bit];
        set_bits(key).map(|other| row[other]).sum()
    }

    pub fn energy(&self, key: u64) -> i128 {
        self.offset + set_bits(key).map(|bit| self.coupling(bit, key >> bit << bit)).sum::<i128>()
    }

    /// What each key of a tile adds through its low bits alone.
    pub fn within_tile(&self) -> Vec<i128> {
        (0..TILE as u64).map(|key| self.energy(key) - self.offset).collect()
    }

    /// Writes out the energies of a tile's keys.
    pub fn score_tile(&self, tile: u64, within_tile: &[i128], energies: &mut [i128; TILE]) {
        let first = tile << TILE_BITS;
        energies[0] = self.energy(first);
        for bit in 0..TILE_BITS {
            let field = self.coupling(bit, first);
            let (clear, set) = energies.split_at_mut(1 << bit);
            set.iter_mut().zip(clear).for_each(|(set, clear)| *set = *clear + field);
        }
        energies.iter_mut().zip(within_tile).for_each(|(energy, own)| *energy += own);
    }
}

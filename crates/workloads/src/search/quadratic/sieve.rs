//! Sifts in the narrowest integers that tell the good keys from the rest.
//!
//! Sixteen bits do for most problems. Where huge terms cancel, as in number partitioning, they let
//! through many tiles that hold nothing, and the sieve moves on to 32 bits, then 64. Each step
//! halves the speed, so it is tried in reverse now and then.

use std::ffi::CStr;
use std::ops::Range;
use std::sync::Arc;

use gpupool_kernels::search::cpu::CpuLane;
use gpupool_kernels::search::lanes::Registers;
use gpupool_kernels::search::qubo::GROUP_BITS;
use gpupool_kernels::search::{BLOCK_THREADS, TILE_BITS};
use gpupool_runtime::{Processor, Result};

use super::model::Binary;
use super::rounded::{Bound, round};
use crate::search::leaders::Leaders;
use crate::search::sieve::{
    ALIGNMENT, Crowding, GpuSieve, Sieve, Survivors, longest_launch, sift_in_parallel, tiles_of,
};

const HIGHEST_PRECISION: u8 = 2;

/// Needless tiles, beyond the tolerated rate, after which the precision rises.
const MAX_DEBT: f64 = 900.0;

/// How much longer a stay at a raised precision gets each time the lower one soon fails again.
const BACKOFF: u128 = 4;

/// One precision's kernel.
struct Filter {
    sift: Box<dyn Fn(Range<u64>, i64) -> Result<Survivors> + Send>,
    bound: Bound,
    granule: u128,
    /// The share of tiles whose exact scoring takes about half as long as sifting them all.
    tolerance: f64,
}

impl Filter {
    fn new(binary: &Binary, processor: &Processor, precision: u8) -> Result<Self> {
        match precision {
            0 => Self::in_lanes::<i16>(binary, processor, c"qubo_16"),
            1 => Self::in_lanes::<i32>(binary, processor, c"qubo_32"),
            _ => Self::in_lanes::<i64>(binary, processor, c"qubo_64"),
        }
    }

    fn in_lanes<L: CpuLane>(binary: &Binary, processor: &Processor, kernel: &CStr) -> Result<Self> {
        let (mut tables, bound) = round::<L>(binary);
        match processor.clone() {
            Processor::Cpu(cpu) => Ok(Self {
                bound,
                granule: cpu.threads() as u128 * ALIGNMENT,
                tolerance: 1e-3 / cpu.threads() as f64,
                sift: Box::new(move |tiles, threshold| {
                    sift_in_parallel(&cpu, tiles, |tiles, keep| {
                        L::sift(&tables, tiles, threshold, keep)
                    })
                }),
            }),
            Processor::Gpu(gpu) => {
                tables.tile.iter_mut().chain(&mut tables.columns).for_each(Registers::prepare);
                // SAFETY: `Filter::new` pairs each kernel with the lanes of its tables.
                let sieve = unsafe {
                    GpuSieve::new(&gpu, kernel, bytemuck::bytes_of(&*tables), size_of::<L>())?
                };
                Ok(Self {
                    bound,
                    granule: u128::from(sieve.wave * u64::from(BLOCK_THREADS))
                        << (GROUP_BITS + TILE_BITS),
                    tolerance: 5e-4 / f64::from(gpu.multiprocessors()),
                    sift: Box::new(move |tiles, threshold| {
                        let groups =
                            tiles.end.div_ceil(1 << GROUP_BITS) - (tiles.start >> GROUP_BITS);
                        sieve.sift(groups.div_ceil(BLOCK_THREADS.into()), tiles, threshold, 0)
                    }),
                })
            }
        }
    }
}

pub(super) struct QuadraticSieve {
    binary: Arc<Binary>,
    within_tile: Vec<i128>,
    processor: Processor,
    precision: u8,
    filter: Filter,
    debt: f64,
    /// Keys to sift at a raised precision, and those sifted since the last change.
    stay: u128,
    since: u128,
}

impl QuadraticSieve {
    pub fn new(binary: Arc<Binary>, processor: &Processor, precision: u8) -> Result<Self> {
        let (filter, within_tile) =
            (Filter::new(&binary, processor, precision)?, binary.within_tile());
        let (processor, stay) = (processor.clone(), longest_launch(processor));
        Ok(Self { binary, within_tile, processor, precision, filter, debt: 0.0, stay, since: 0 })
    }

    fn set_precision(&mut self, precision: u8) -> Result<()> {
        tracing::debug!(bits = 16 << precision, "changing the sieve's precision");
        self.filter = Filter::new(&self.binary, &self.processor, precision)?;
        (self.precision, self.debt, self.since) = (precision, 0.0, 0);
        Ok(())
    }
}

impl Sieve for QuadraticSieve {
    fn granule(&self) -> u128 {
        self.filter.granule
    }

    fn sift(&mut self, keys: Range<u128>, limit: i128, leaders: &mut Leaders) -> Result<Crowding> {
        let tiles = tiles_of(&keys);
        let mut survivors = (self.filter.sift)(tiles.clone(), self.filter.bound.threshold(limit))?;
        let score =
            |tile, energies: &mut _| self.binary.score_tile(tile, &self.within_tile, energies);
        let needless = survivors.offer(&keys, limit, leaders, score);

        let sifted = if survivors.overflowed { 0 } else { tiles.end - tiles.start };
        self.debt = (self.debt + needless as f64 - self.filter.tolerance * sifted as f64).max(0.0);
        self.since += u128::from(sifted) << TILE_BITS;
        let lasted = self.since > self.stay;
        if self.debt > MAX_DEBT && !self.filter.bound.exact && self.precision < HIGHEST_PRECISION {
            self.stay = if lasted { longest_launch(&self.processor) } else { self.stay * BACKOFF };
            self.set_precision(self.precision + 1)?;
        } else if lasted && self.precision > 0 {
            self.set_precision(self.precision - 1)?;
        }
        Ok(survivors.crowding())
    }
}

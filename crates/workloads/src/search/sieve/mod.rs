//! Finding the few keys that are under a limit, on one device.

mod cpu;
mod gpu;

use std::ops::Range;

pub(super) use cpu::sift_in_parallel;
pub(super) use gpu::GpuSieve;
use gpupool_kernels::search::{MAX_SURVIVORS, TILE_BITS};
use gpupool_runtime::{Processor, Result};

use super::leaders::{Entry, Leaders};

/// Chunks and launches end at multiples of this many keys, so that no GPU thread is split.
pub(super) const ALIGNMENT: u128 = 1 << 19;

/// One problem's kernel, set up on one device.
pub(super) trait Sieve: Send {
    /// The keys that fill the device once.
    fn granule(&self) -> u128;

    /// The most keys that one launch can take.
    fn longest(&self) -> u128 {
        u64::MAX.into()
    }

    /// Offers `leaders` every one of `keys` whose energy is at most `limit`, unless too many are.
    fn sift(&mut self, keys: Range<u128>, limit: i128, leaders: &mut Leaders) -> Result<Crowding>;
}

/// How near a sieve came to passing more than it can report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Crowding {
    Sparse,
    Crowded,
    /// Some keys were left out.
    Overflowed,
}

impl Crowding {
    pub fn of(passed: usize, capacity: usize) -> Self {
        match passed {
            _ if passed > capacity => Self::Overflowed,
            _ if passed > capacity / 32 => Self::Crowded,
            _ => Self::Sparse,
        }
    }
}

/// The tiles that passed a kernel.
#[derive(Default)]
pub(super) struct Survivors {
    pub tiles: Vec<u64>,
    pub overflowed: bool,
}

impl Survivors {
    /// Offers `leaders` those of `keys` that lie in the tiles, whose energies `score` writes out.
    /// Returns how many tiles had no key within `limit`.
    pub fn offer(
        &mut self,
        keys: &Range<u128>,
        limit: i128,
        leaders: &mut Leaders,
        mut score: impl FnMut(u64, &mut [i128; 1 << TILE_BITS]),
    ) -> usize {
        self.tiles.sort_unstable();
        if self.overflowed {
            // All will be sifted again, and a sample lowers the bar nearly as far.
            self.tiles = self.tiles.iter().copied().step_by(16).collect();
        }
        let (mut energies, mut needless) = ([0; 1 << TILE_BITS], 0);
        for &tile in &self.tiles {
            if leaders.findings.hit.is_some_and(|hit| hit.key >> TILE_BITS < tile) {
                break;
            }
            score(tile, &mut energies);
            needless += usize::from(energies.iter().all(|&energy| energy > limit));
            let mut limit = leaders.limit(tile << TILE_BITS);
            for (index, &energy) in energies.iter().enumerate() {
                let key = tile << TILE_BITS | index as u64;
                if energy <= limit && keys.contains(&key.into()) {
                    leaders.offer(Entry { energy, key });
                    limit = leaders.limit(key);
                }
            }
        }
        needless
    }

    pub fn crowding(&self) -> Crowding {
        if self.overflowed {
            Crowding::Overflowed
        } else {
            Crowding::of(self.tiles.len(), MAX_SURVIVORS)
        }
    }
}

/// The tiles that hold `keys`.
pub(super) fn tiles_of(keys: &Range<u128>) -> Range<u64> {
    (keys.start >> TILE_BITS) as u64..keys.end.div_ceil(1 << TILE_BITS) as u64
}

/// The keys that a device gets through in some tens of milliseconds.
pub(super) fn longest_launch(processor: &Processor) -> u128 {
    match processor {
        Processor::Cpu(cpu) => (cpu.threads() as u128) << 29,
        Processor::Gpu(gpu) => u128::from(gpu.multiprocessors()) << 34,
    }
}

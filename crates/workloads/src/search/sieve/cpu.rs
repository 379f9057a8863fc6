//! Spreads a sieve over a CPU device's threads.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use gpupool_kernels::search::MAX_SURVIVORS;
use gpupool_runtime::{Cpu, Result};
use rayon::prelude::*;

use super::Survivors;

/// Tiles that a thread takes at a time: tens of microseconds, and whole groups.
const PIECE: u64 = 1 << 11;

/// Calls `sift(piece, keep)` on pieces of `tiles`, until too many have been kept.
pub fn sift_in_parallel(
    cpu: &Cpu,
    tiles: Range<u64>,
    sift: impl Fn(Range<u64>, &mut dyn FnMut(u64)) + Sync,
) -> Result<Survivors> {
    let kept = AtomicUsize::new(0);
    let sift_piece = |piece: u64| {
        let mut survivors = Vec::new();
        if kept.load(Relaxed) <= MAX_SURVIVORS {
            let piece = tiles.start.max(piece * PIECE)..tiles.end.min((piece + 1) * PIECE);
            sift(piece, &mut |tile| survivors.push(tile));
        }
        if !survivors.is_empty() {
            kept.fetch_add(survivors.len(), Relaxed);
        }
        survivors
    };
    let pieces = tiles.start / PIECE..tiles.end.div_ceil(PIECE);
    let tiles: Vec<u64> = if cpu.threads() == 1 || pieces.end - pieces.start == 1 {
        pieces.flat_map(sift_piece).collect()
    } else {
        cpu.install(|| pieces.into_par_iter().flat_map_iter(sift_piece).collect())?
    };
    Ok(Survivors { overflowed: tiles.len() > MAX_SURVIVORS, tiles })
}

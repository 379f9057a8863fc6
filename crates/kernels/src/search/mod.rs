//! Sieves for exhaustive search.
//!
//! Keys come in tiles of 1,024: 32 rows of 32 columns. A sieve works out, for every key of a
//! tile, its energy minus a threshold, and ORs the results together. One sign bit then says
//! whether any key is under the threshold. Such tiles are rare, and the host scores them exactly.

#[cfg(not(target_arch = "nvptx64"))]
pub mod cpu;
#[cfg(all(target_arch = "nvptx64", feature = "search"))]
mod gpu;
pub mod labs;
pub mod lanes;
pub mod qubo;
mod tile;

/// The compiled GPU kernels.
#[cfg(not(target_arch = "nvptx64"))]
pub const PTX: &str = include_str!("../../ptx/search.ptx");

/// A key's low bits that number it within its tile.
pub const TILE_BITS: usize = 10;

/// Keys in a tile.
pub const TILE: usize = 1 << TILE_BITS;

/// Threads in a GPU block.
pub const BLOCK_THREADS: u32 = 128;

/// The most tiles that one launch can report. The count goes higher when some were left out.
pub const MAX_SURVIVORS: usize = 1 << 14;

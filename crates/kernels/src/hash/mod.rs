//! BLAKE3's compression and Keccak's permutation, on one GPU thread's words or a CPU's vectors of
//! them. Either way each lane hashes a row of its own.

pub mod blake3;
#[cfg(not(target_arch = "nvptx64"))]
pub mod cpu;
#[cfg(all(target_arch = "nvptx64", feature = "hash"))]
mod gpu;
pub mod keccak;

use core::ops::{Add, BitAnd, BitXor, Not};

use bytemuck::{Pod, Zeroable};

/// The compiled GPU kernels.
#[cfg(not(target_arch = "nvptx64"))]
pub const PTX: &str = include_str!("../../ptx/hash.ptx");

/// Threads in a GPU block.
pub const BLOCK_THREADS: u32 = 128;

/// The most bytes that one GPU thread takes in, or gives out.
pub const LONGEST_ROW: usize = 1 << 16;

/// A word in each lane.
pub trait Word: Copy + BitXor<Output = Self> + BitAnd<Output = Self> + Not<Output = Self> {
    /// One lane.
    type Lane;
    /// `lane` in every lane.
    fn filled(self, lane: Self::Lane) -> Self;
    /// Rotated left by `bits`, which is known at compile time and not 0.
    fn rotated(self, bits: u32) -> Self;
}

/// A [`Word`] of 32 bits, whose sums wrap.
pub trait Word32: Word<Lane = u32> + Add<Output = Self> {}
impl<W: Word<Lane = u32> + Add<Output = W>> Word32 for W {}

/// A GPU launch. All but the counts are addresses on the card.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Launch {
    /// The rows.
    pub rows: u64,
    /// Their bytes, less the first offset in `spans` if there are any.
    pub data: u64,
    /// Where each row starts and ends in `data`; or 0 if they follow one another.
    pub spans: u64,
    /// Without spans, the bytes in a row.
    pub width: u64,
    /// The digests.
    pub output: u64,
    /// The bytes in each.
    pub length: u64,
    /// If not 0, the rows are BLAKE3 subtrees, so many to an input, and give their chaining values.
    pub period: u64,
    /// The first row's number among those.
    pub first: u64,
}

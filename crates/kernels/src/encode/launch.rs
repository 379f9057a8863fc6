//! The parameters of the GPU kernels, which the host fills in.

use bytemuck::{Pod, Zeroable};

use super::Scheme;

/// Threads in every kernel's block.
pub const THREADS: u32 = 256;

/// The low bits of an index that one block of the product and Walsh kernels covers.
pub const TILE_BITS: u32 = 12;

/// The most bits that a Walsh pass after the first transforms. The rest keep its accesses whole.
pub const PASS_BITS: u32 = 8;

/// The values that a thread holds of a row that is too short for a whole block.
pub const SHORT_HELD: usize = 16;

/// Some rows, and their addresses on the card.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Rows {
    pub scheme: Scheme,
    /// The first row's number in the job.
    pub first: u64,
    pub count: u64,
    pub input: u64,
    pub output: u64,
    pub scratch: u64,
    pub alarm: u64,
}

/// One pass of the Walsh kernel over the states.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Pass {
    /// The rows. Their tables are in the scratch.
    pub rows: Rows,
    /// The lowest bit of the index that it transforms.
    pub start: u32,
    /// How many bits it transforms.
    pub bits: u32,
    /// Whether it starts from the diagonal, and not from memory.
    pub first: u32,
    /// Whether it ends by applying the diagonal.
    pub diagonal: u32,
}

/// What one launch of the amplitude kernel does.
pub mod stage {
    /// Everything, for rows of one segment.
    pub const WHOLE: u32 = 0;
    /// Saves each segment's norm.
    pub const MEASURE: u32 = 1;
    /// Saves each row's norm.
    pub const COMBINE: u32 = 2;
    /// Writes the states.
    pub const DIVIDE: u32 = 3;
    /// Everything: even blocks measure, and odd ones write the states some segments behind.
    pub const INTERLEAVED: u32 = 4;
}

/// One launch of the amplitude kernel.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Normalize {
    /// The rows. Each has scratch for its segments' norms and its own, all bits set at first.
    pub rows: Rows,
    /// One of [`stage`].
    pub stage: u32,
    /// A row's real numbers, rounded up to a power of two.
    pub span: u32,
    /// The threads that share a segment: a power of two, up to a block.
    pub group: u32,
    /// The base-2 logarithm of a row's segments.
    pub segment_bits: u32,
    /// How many segments the writing is behind the measuring: at least a row's.
    pub lag: u32,
    /// Fills the struct.
    pub unused: u32,
}

/// A copy of an array with any strides into dense floats.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Gather {
    /// The address of the first row's first element.
    pub input: u64,
    pub output: u64,
    /// Real numbers in all.
    pub count: u64,
    /// Real numbers in a row.
    pub width: u64,
    /// Bytes from row to row, and from element to element.
    pub strides: [i64; 2],
    /// The input's [`Element`](crate::element::Element).
    pub element: u32,
    /// Whether the output is `f64`, and not `f32`.
    pub double: u32,
}

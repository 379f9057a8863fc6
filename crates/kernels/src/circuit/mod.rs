//! A bit-sliced simulator of reversible circuits.
//!
//! A word holds one boolean of 32 shots. A tile is as many words as a CPU vector has, or a GPU warp
//! has room for. Its *planes* are what goes in and comes out, a row of words for each place of each
//! register. Its *state* is the slots on which a compiled circuit works.
//!
//! A tile is first posed its question, which fills the planes of inputs and perhaps those that are
//! expected. Then the circuit runs, and its outputs are judged.

#[cfg(not(target_arch = "nvptx64"))]
pub mod cpu;
pub mod formula;
#[cfg(target_arch = "nvptx64")]
mod gpu;
pub mod interpret;
pub mod planes;
pub mod points;
pub mod pose;
pub mod task;

/// The compiled GPU kernels.
#[cfg(not(target_arch = "nvptx64"))]
pub const PTX: &str = include_str!("../../ptx/circuit.ptx");

/// The most steps in a page.
pub const PAGE_STEPS: usize = 256;

/// Threads in a GPU block that simulates. One warp runs the steps, and the others serve it.
pub const BLOCK_THREADS: u32 = 256;

/// Steps that a GPU runs between two looks at the end of the page.
pub const STRIDE: u32 = 16;

/// The shared memory in which a block holds one page's steps, with room to read ahead and their count.
pub const PAGE_BYTES: u32 = 16 * (PAGE_STEPS as u32 + 8);

/// The shared memory that a block needs besides the state: this page and the next.
pub const STAGING_BYTES: u32 = 2 * PAGE_BYTES;

//! Arithmetic on arrays of field elements, and the rows of a rank-1 constraint system.
//!
//! An expression arrives as a short [`program`], which every thread interprets for its rows, so
//! intermediate values stay in registers. Decoding costs a GPU nothing that shows: a product keeps
//! its multipliers busy for twice as long as its instructions take to issue.

pub mod constraint;
#[cfg(not(target_arch = "nvptx64"))]
pub mod cpu;
#[cfg(all(target_arch = "nvptx64", feature = "field"))]
mod gpu;
pub mod machine;
pub mod program;

/// The compiled GPU kernels.
#[cfg(not(target_arch = "nvptx64"))]
pub const PTX: &str = include_str!("../../ptx/field.ptx");

/// Threads in a GPU block.
pub const BLOCK_THREADS: u32 = 128;

/// Bytes in an element.
pub const ELEMENT_BYTES: usize = 32;

//! Multiples of points of secp256k1. The time depends on the scalars, so they must be public.

mod coordinates;
#[cfg(not(target_arch = "nvptx64"))]
pub mod cpu;
#[cfg(target_arch = "nvptx64")]
mod gpu;
mod jacobian;
mod multiply;
pub mod product;
mod sec1;
mod split;

pub use coordinates::Secp256k1;
pub use jacobian::Affine;
pub use sec1::{big_endian, compress};
pub use split::{ORDER, reduce};

/// The compiled GPU kernels.
#[cfg(not(target_arch = "nvptx64"))]
pub const PTX: &str = include_str!("../../ptx/scalar.ptx");

/// Threads in a GPU block.
pub const BLOCK_THREADS: u32 = 128;

/// Bytes in a compressed point. Infinity is all zeros.
pub const POINT_BYTES: usize = 33;

/// A row's scratch on a GPU: x and y, z, and a running product of z.
pub const SCRATCH_BYTES: usize = 128;

/// By a byte's value and then its place in a scalar, that multiple of the generator.
pub type Table = [[Affine; 32]; 256];

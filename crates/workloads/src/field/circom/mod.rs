//! circom's files: constraint systems, witnesses and signal names.

mod container;
mod r1cs;
mod sym;
pub(super) mod wtns;

pub use r1cs::R1cs;

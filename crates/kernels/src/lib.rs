//! Every inner loop of gpupool, built both for the host and, by rustc, to PTX.
//!
//! Each workload has a folder. Its `gpu.rs` holds the kernel entry points and its `cpu.rs` the
//! vectorised ones; the logic that both call is in the other files.
#![cfg_attr(target_arch = "nvptx64", no_std)]
#![cfg_attr(target_arch = "nvptx64", feature(abi_ptx, asm_experimental_arch, stdarch_nvptx))]

/// PTX that joins the register `all` across a warp.
macro_rules! shuffles {
    ($operation:literal) => {
        shuffles!($operation: 1 2 4 8 16)
    };
    ($operation:literal: $($distance:literal)*) => {
        concat!($("shfl.sync.bfly.b32 other, all, ", $distance, ", 31, -1; ", $operation, ".u32 all, all, other;"),*)
    };
}

/// `ptx` for compute capability 8.0 and later, where a warp's reduction is one instruction.
#[cfg(not(target_arch = "nvptx64"))]
pub fn for_sm_80(ptx: &str) -> String {
    ptx.replacen(".target sm_61", ".target sm_80", 1)
        .replace(shuffles!("min"), "redux.sync.min.u32 all, all, -1;")
        .replace(shuffles!("add"), "redux.sync.add.u32 all, all, -1;")
}

#[cfg(target_arch = "nvptx64")]
#[allow(dead_code, reason = "each module uses some")]
mod intrinsics;

/// A `for` loop that is always unrolled, so that its index is a constant and the arrays that it
/// indexes stay in registers.
macro_rules! unrolled {
    ($index:ident in $start:literal..$end:literal $body:block) => {
        seq_macro::seq!(INDEX in $start..$end {{
            let $index: usize = INDEX;
            $body
        }})
    };
}

pub mod carry;
#[cfg(any(not(target_arch = "nvptx64"), feature = "circuit"))]
pub mod circuit;
pub mod color;
pub mod curve;
pub mod element;
pub mod encode;
pub mod field;
pub mod hash;
pub mod modular;
pub mod real;
#[cfg(any(not(target_arch = "nvptx64"), feature = "scalar"))]
pub mod scalar;
pub mod search;
#[cfg(any(not(target_arch = "nvptx64"), feature = "sort"))]
pub mod sort;
pub mod threefry;
pub mod wide;

//! Every inner loop of gpupool, built both for the host and, by rustc, to PTX.
//!
//! Each workload has a folder. Its `gpu.rs` holds the kernel entry points and its `cpu.rs` the
//! vectorised ones; the logic that both call is in the other files.
#![cfg_attr(target_arch = "nvptx64", no_std)]
#![cfg_attr(target_arch = "nvptx64", feature(abi_ptx, asm_experimental_arch, stdarch_nvptx))]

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
pub mod modular;
pub mod real;
pub mod search;
pub mod threefry;
pub mod wide;

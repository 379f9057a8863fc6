//! The sort's GPU entry points.
//!
//! The host promises that the addresses in a kernel's parameters hold what their fields say.

mod census;
mod pass;

use core::arch::asm;

use super::launch::{Census, Pass, thread_keys};
use crate::intrinsics::Global;

/// The array that starts `offset` bytes after one of the addresses in the parameters.
#[inline(always)]
fn array<T: bytemuck::Pod>(address: u64, offset: usize) -> Global<T> {
    // SAFETY: the host's promise, and each kernel keeps to its count of keys.
    unsafe { Global::at(address + offset as u64) }
}

macro_rules! entries {
    ($($bits:ty, $float:literal: $census:ident $sort:ident $argsort:ident;)*) => {$(
        /// An entry point.
        #[unsafe(no_mangle)]
        pub extern "ptx-kernel" fn $census(census: Census) {
            limit_registers();
            census::count::<$bits, $float>(&census)
        }
        entries!($sort, $bits, $float, false);
        entries!($argsort, $bits, $float, true);
    )*};
    ($name:ident, $bits:ty, $float:literal, $indexed:literal) => {
        /// An entry point.
        #[unsafe(no_mangle)]
        pub extern "ptx-kernel" fn $name(pass: Pass) {
            limit_registers();
            pass::sweep::<$bits, $float, $indexed, { thread_keys(size_of::<$bits>(), $indexed) }>(&pass)
        }
    };
}

entries! {
    u32, false: census_i32 sort_i32 argsort_i32;
    u32, true: census_f32 sort_f32 argsort_f32;
    u64, false: census_i64 sort_i64 argsort_i64;
    u64, true: census_f64 sort_f64 argsort_f64;
}

/// Lets a multiprocessor hold 1024 threads.
#[inline(always)]
fn limit_registers() {
    // SAFETY: it is a comment.
    unsafe { asm!("// directive .maxnreg 64", options(nomem, nostack)) }
}

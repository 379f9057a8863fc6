//! The encodings' GPU entry points.
//!
//! The host promises that the addresses in a kernel's parameters hold what its rows need.

mod amplitude;
mod product;
mod walsh;

use bytemuck::Contiguous;

use super::launch::{Gather, Normalize, Pass, Rows};
use crate::element::Element;
use crate::intrinsics::{Global, global_thread};

impl Rows {
    /// A row of input.
    #[inline(always)]
    fn row(&self, row: u64) -> &[u8] {
        let bytes = self.scheme.row_bytes();
        // SAFETY: the host's promise.
        unsafe {
            core::slice::from_raw_parts((self.input + row * bytes as u64) as *const u8, bytes)
        }
    }

    #[inline(always)]
    fn refuse(&self, row: u64) {
        // SAFETY: the host's promise.
        unsafe { crate::intrinsics::raise_alarm(self.alarm, self.first + row) }
    }
}

/// An array at one of the addresses in the parameters.
#[inline(always)]
fn array<T: bytemuck::Pod>(address: u64) -> Global<T> {
    // SAFETY: the host's promise, and each kernel keeps to the indices of its own rows.
    unsafe { Global::at(address) }
}

macro_rules! entries {
    ($($name:ident($parameters:ty) = $body:expr;)*) => {$(
        /// An entry point.
        #[unsafe(no_mangle)]
        pub extern "ptx-kernel" fn $name(parameters: $parameters) {
            $body(&parameters)
        }
    )*};
}

entries! {
    factors_32(Rows) = product::factors::<f32>;
    factors_64(Rows) = product::factors::<f64>;
    mark_32(Rows) = product::mark::<f32>;
    mark_64(Rows) = product::mark::<f64>;
    expand_32(Rows) = product::expand::<f32>;
    expand_64(Rows) = product::expand::<f64>;
    tabulate_32(Rows) = walsh::tabulate::<f32>;
    tabulate_64(Rows) = walsh::tabulate::<f64>;
    pass_32(Pass) = walsh::pass::<f32>;
    pass_64(Pass) = walsh::pass::<f64>;
    normalize_32_to_32(Normalize) = amplitude::normalize::<f32, f32>;
    normalize_32_to_64(Normalize) = amplitude::normalize::<f32, f64>;
    normalize_64_to_32(Normalize) = amplitude::normalize::<f64, f32>;
    normalize_64_to_64(Normalize) = amplitude::normalize::<f64, f64>;
    gather(Gather) = gather_one;
}

#[inline(always)]
fn gather_one(copy: &Gather) {
    let index = global_thread();
    let Some(element) = Element::from_integer(copy.element as u8).filter(|_| index < copy.count)
    else {
        return;
    };
    let (part, parts) = element.parts();
    let (row, column) = ((index / copy.width) as i64, (index % copy.width) as usize);
    let offset = row * copy.strides[0] + (column / parts) as i64 * copy.strides[1];
    let address = copy.input.wrapping_add_signed(offset) + (column % parts * part.size()) as u64;
    // SAFETY: the host has checked that the strides stay within the array.
    let value =
        part.real(unsafe { core::slice::from_raw_parts(address as *const u8, part.size()) });
    if copy.double == 1 {
        array(copy.output).set(index, value);
    } else {
        array(copy.output).set(index, value as f32);
    }
}

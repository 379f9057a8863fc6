//! A safe wrapper over the CUDA driver, which is loaded on first use.
//!
//! Every call makes its own context current and then restores the caller's, so any thread may
//! use any of these types.

mod card;
mod gpu;
mod kernel;
mod lease;
mod memory;
mod pinned;
mod sensors;
mod slice;
mod stream;
mod transfer;

use std::ffi::CStr;
use std::mem::MaybeUninit;

pub(crate) use card::may_have_cards;
pub use card::{Card, cards};
use cudarc::driver::sys::{self, CUresult};
pub use gpu::Gpu;
pub use kernel::{Grid, Kernel, Module};
pub use lease::Lease;
pub use memory::Memory;
pub(crate) use pinned::Pinned;
pub use stream::Stream;
pub(crate) use transfer::COPIERS;

use crate::{Error, ErrorKind, Result};

/// Turns the driver's status into a result.
fn check(status: CUresult) -> Result<()> {
    let kind = match status {
        CUresult::CUDA_SUCCESS => return Ok(()),
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => ErrorKind::OutOfMemory,
        _ => ErrorKind::Device,
    };
    let mut text = std::ptr::null();
    // SAFETY: the driver sets `text` to a static C string, or to null.
    let text = unsafe {
        sys::cuGetErrorString(status, &mut text);
        if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
    };
    let advice = match status {
        CUresult::CUDA_ERROR_LAUNCH_TIMEOUT => {
            "; a GPU that drives a display limits each kernel to a few seconds, so use another"
        }
        _ => "",
    };
    Err(Error::new(
        kind,
        format!("{} (CUDA error {}){advice}", text.to_string_lossy(), status as u32),
    ))
}

/// Makes a driver call that answers through a pointer.
///
/// # Safety
/// `call` must write a `T` whenever it succeeds.
unsafe fn answer<T>(call: impl FnOnce(*mut T) -> CUresult) -> Result<T> {
    let mut value = MaybeUninit::zeroed();
    check(call(value.as_mut_ptr()))?;
    // SAFETY: the call succeeded.
    Ok(unsafe { value.assume_init() })
}

/// One of the driver's opaque pointers.
#[derive(Debug)]
struct Handle<T>(*mut T);

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}
impl<T> Copy for Handle<T> {}

// SAFETY: the driver API is thread-safe, and nothing else looks behind the pointer.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

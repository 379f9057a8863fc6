//! A queue of work on a device.

use bytemuck::Pod;
use cudarc::driver::sys;

use super::gpu::Context;
use super::{Card, Gpu, Handle, Memory, answer, check};
use crate::Result;

/// A stream that never waits for the default one. Dropping it waits for its work.
pub struct Stream {
    pub(super) context: Context,
    handle: Handle<sys::CUstream_st>,
}

impl Gpu {
    /// A new stream, whose kernels run on this device's multiprocessors.
    pub fn stream(&self) -> Result<Stream> {
        Stream::new(self.context()?, self.slice.map(|slice| slice.green))
    }
}

impl Card {
    /// Waits for the work on another library's stream. 0 and 1 are the default stream.
    ///
    /// # Safety
    /// `stream` must be a live stream of this card.
    pub unsafe fn wait_for(&self, stream: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        self.context()?.with(|| check(unsafe { sys::cuStreamSynchronize(stream as sys::CUstream) }))
    }
}

impl Stream {
    pub(super) fn new(context: Context, green: Option<Handle<sys::CUgreenCtx_st>>) -> Result<Self> {
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the contexts are alive, and each call writes its answer.
        let handle = context.with(|| unsafe {
            answer(|to| match green {
                Some(green) => sys::cuGreenCtxStreamCreate(to, green.0, flags, 0),
                None => sys::cuStreamCreate(to, flags),
            })
        })?;
        Ok(Self { context, handle: Handle(handle) })
    }

    pub(super) fn raw(&self) -> sys::CUstream {
        self.handle.0
    }

    /// Makes a driver call with this stream.
    pub(super) fn call(&self, call: impl FnOnce(sys::CUstream) -> sys::CUresult) -> Result<()> {
        self.context.with(|| check(call(self.raw())))
    }

    /// Waits for all that is queued.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is alive.
        self.call(|stream| unsafe { sys::cuStreamSynchronize(stream) })
    }

    /// Queues the setting of `bytes` bytes at `address` to `value`.
    ///
    /// # Safety
    /// They must stay allocated, and unused by others, until the stream is waited for.
    pub unsafe fn fill(&self, address: u64, value: u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        self.call(|stream| unsafe { sys::cuMemsetD8Async(address, value, bytes, stream) })
    }

    /// Queues a copy between two addresses on cards. The driver uses a direct link where peer
    /// access is on, and otherwise goes through the host.
    pub(super) unsafe fn copy_between(
        &self,
        from: (&Card, u64),
        to: (&Card, u64),
        bytes: usize,
    ) -> Result<()> {
        let (source, destination) = (from.0.primary_context()?, to.0.primary_context()?);
        // SAFETY: the caller keeps both ranges allocated until the stream is waited for.
        self.call(|stream| unsafe {
            if from.0 == to.0 {
                sys::cuMemcpyDtoDAsync_v2(to.1, from.1, bytes, stream)
            } else {
                sys::cuMemcpyPeerAsync(to.1, destination.0, from.1, source.0, bytes, stream)
            }
        })
    }

    /// Copies `values` to `memory`, from byte `offset`, and waits.
    pub fn write<T: Pod>(&self, memory: &Memory, offset: usize, values: &[T]) -> Result<()> {
        let (to, bytes) = (memory.address_of(offset, size_of_val(values)), size_of_val(values));
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: both ranges are in bounds, and outlive the copy.
        self.call(|stream| unsafe {
            sys::cuMemcpyHtoDAsync_v2(to, values.as_ptr().cast(), bytes, stream)
        })?;
        self.synchronize()
    }

    /// Waits for all that is queued, then fills `values` from byte `offset` of `memory`.
    pub fn read<T: Pod>(&self, memory: &Memory, offset: usize, values: &mut [T]) -> Result<()> {
        // A copy to pageable memory that waits behind a kernel would hold up other threads' calls.
        self.synchronize()?;
        let (from, bytes) = (memory.address_of(offset, size_of_val(values)), size_of_val(values));
        // SAFETY: both ranges are in bounds, and outlive the copy. Any bits make a `Pod`.
        self.call(|stream| unsafe {
            sys::cuMemcpyDtoHAsync_v2(values.as_mut_ptr().cast(), from, bytes, stream)
        })?;
        self.synchronize()
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let _ = self.synchronize();
        // SAFETY: nothing uses the stream after this.
        let _ = self.call(|stream| unsafe { sys::cuStreamDestroy_v2(stream) });
    }
}

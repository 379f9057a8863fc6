//! Host memory that a GPU can reach, and the events that say when it has finished with it.

use cudarc::driver::sys;

use super::gpu::Context;
use super::{Gpu, Handle, Stream, answer, check};
use crate::Result;

/// Page-locked memory, which has the same address for the host and for kernels.
pub struct Pinned {
    context: Context,
    start: Handle<std::ffi::c_void>,
    /// Marks the end of the last copy that uses the memory.
    event: Handle<sys::CUevent_st>,
    is_busy: bool,
}

impl Pinned {
    pub(crate) fn new(gpu: &Gpu, len: usize) -> Result<Self> {
        let context = gpu.context()?;
        // Not write-combined, which the host would read slowly.
        let flags = sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP;
        // SAFETY: each call writes its answer, and the zeros lie within the allocation.
        context.with(|| unsafe {
            let start = answer(|to| sys::cuMemHostAlloc(to, len, flags))?;
            start.write_bytes(0, len);
            let event = answer(|to| {
                sys::cuEventCreate(to, sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32)
            })?;
            Ok(Self { context, start: Handle(start), event: Handle(event), is_busy: false })
        })
    }

    pub(crate) fn address(&self) -> u64 {
        self.start.0 as u64
    }

    /// The first byte, once the work before the last [`Pinned::busy_until`] is done.
    pub(crate) fn ready(&mut self) -> Result<*mut u8> {
        if self.is_busy {
            // SAFETY: the event is alive.
            self.context.with(|| check(unsafe { sys::cuEventSynchronize(self.event.0) }))?;
            self.is_busy = false;
        }
        Ok(self.start.0.cast())
    }

    /// Notes that the work now queued on `stream`, of the same device, uses the memory.
    pub(crate) fn busy_until(&mut self, stream: &Stream) -> Result<()> {
        self.is_busy = true;
        // SAFETY: the event and the stream are alive.
        stream.call(|stream| unsafe { sys::cuEventRecord(self.event.0, stream) })
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: nothing uses either after this, and freeing waits for the device.
        let _ = self.context.with(|| unsafe {
            check(sys::cuEventDestroy_v2(self.event.0)).and(check(sys::cuMemFreeHost(self.start.0)))
        });
    }
}

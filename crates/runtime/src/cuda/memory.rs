//! Device memory, from a pool in each card's primary context.

use cudarc::driver::sys;

use super::{Card, Handle, Stream, answer, check};
use crate::Result;

/// The pool keeps up to this fraction of the card for the next call, and leaves the rest to others.
const KEPT_FRACTION: u64 = 8;

/// A card's memory pool, and the stream on which all its memory is taken and given back.
pub(super) struct MemoryPool {
    handle: Handle<sys::CUmemPoolHandle_st>,
    stream: Stream,
}

/// Memory on a card, which all its slices can use. No work may be using it when it is dropped.
pub struct Memory {
    card: &'static Card,
    address: u64,
    len: usize,
}

impl Card {
    /// Allocates `len` bytes, whose contents are unspecified.
    pub fn allocate(&'static self, len: usize) -> Result<Memory> {
        let bytes = len.max(1);
        let pool = self.pool()?;
        // SAFETY: the pool and its stream are alive, and each call writes its answer.
        let address = self.context()?.with(|| unsafe {
            answer(|to| match pool {
                Some(pool) => {
                    sys::cuMemAllocFromPoolAsync(to, bytes, pool.handle.0, pool.stream.raw())
                }
                None => sys::cuMemAlloc_v2(to, bytes),
            })
        })?;
        let memory = Memory { card: self, address, len };
        // Other streams may use the memory only once this one has reached the allocation.
        pool.map_or(Ok(()), |pool| pool.stream.synchronize())?;
        Ok(memory)
    }

    /// The pool, or none where the driver has no pools, as under some virtual GPUs.
    fn pool(&self) -> Result<Option<&MemoryPool>> {
        if let Some(pool) = self.memory_pool.get() {
            return Ok(pool.as_ref());
        }
        let supported = sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED;
        let pool = (self.attribute(supported)? != 0).then(|| self.create_pool()).transpose()?;
        Ok(self.memory_pool.get_or_init(|| pool).as_ref())
    }

    fn create_pool(&self) -> Result<MemoryPool> {
        let context = self.context()?;
        // SAFETY: zeros are the properties' defaults, and the threshold is the u64 that is expected.
        let handle = context.with(|| unsafe {
            let mut properties: sys::CUmemPoolProps = std::mem::zeroed();
            properties.allocType = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
            properties.location.type_ = sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
            properties.location.id = self.device;
            let pool = answer(|to| sys::cuMemPoolCreate(to, &properties))?;
            let mut kept = self.memory_bytes / KEPT_FRACTION;
            let threshold = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
            check(sys::cuMemPoolSetAttribute(pool, threshold, (&raw mut kept).cast()))?;
            Ok(Handle(pool))
        })?;
        Ok(MemoryPool { handle, stream: Stream::new(context, None)? })
    }
}

impl Memory {
    /// The address of the first byte, for a kernel.
    pub fn address(&self) -> u64 {
        self.address
    }

    pub(super) fn address_of(&self, offset: usize, bytes: usize) -> u64 {
        assert!(offset <= self.len && bytes <= self.len - offset, "a copy lies outside its memory");
        self.address + offset as u64
    }

    fn free(&self) -> Result<()> {
        match self.card.pool()? {
            Some(pool) => {
                // SAFETY: the memory came from this pool, and no work is using it.
                pool.stream.call(|stream| unsafe { sys::cuMemFreeAsync(self.address, stream) })?;
                // The pool sheds what is over its threshold only when a stream is waited for.
                pool.stream.synchronize()
            }
            // SAFETY: the memory came from `cuMemAlloc`, and no work is using it.
            None => self.card.context()?.with(|| check(unsafe { sys::cuMemFree_v2(self.address) })),
        }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // This fails only when the context is broken, and its memory gone anyway.
        let _ = self.free();
    }
}

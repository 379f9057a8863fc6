//! Bulk copies to and from a card, through a ring of pinned slots.
//!
//! The driver copies pageable memory on one thread, at a fraction of the bus's speed. Here several
//! threads fill or empty one slot together, while the bus carries the others. With a slot for each
//! thread, the bus would be idle until all had finished.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::LazyLock;

use cudarc::driver::sys;
use parking_lot::{Mutex, MutexGuard};

use super::{Gpu, Pinned, Stream};
use crate::buffer::{Buffer, Output, Place};
use crate::device::Order;
use crate::eager::briefly;
use crate::{Cpu, Result};

const SLOT_BYTES: usize = 2 << 20;

/// A segment that is smaller than this does not pay for its driver calls.
const SMALLEST_SEGMENT: usize = 1 << 19;

/// What one thread copies at a time.
const BLOCK_BYTES: usize = 1 << 17;

/// So many slots keep the bus busy.
const SLOTS_IN_FLIGHT: usize = 6;

/// More than this would not stay in a core's cache anyway.
const LARGEST_CACHED: usize = 1 << 20;

/// More threads than this only compete for the memory's bandwidth.
const MAX_THREADS: usize = 16;

pub(crate) static COPIERS: LazyLock<Cpu> =
    LazyLock::new(|| Cpu::new(Cpu::available_threads().min(MAX_THREADS)));

/// A device's idle slots, the longest idle first.
#[derive(Default)]
pub(super) struct Ring(Mutex<VecDeque<Pinned>>);

/// A copy that is cut into segments, which pass through a slot each, and those into blocks.
struct Transfer<'a> {
    gpu: &'a Gpu,
    len: usize,
    segment_bytes: usize,
    block_bytes: usize,
    segments: Vec<Mutex<Segment>>,
}

#[derive(Default)]
struct Segment {
    slot: Option<Pinned>,
    /// Bytes that have been copied on the host.
    copied: usize,
}

impl<'a> Transfer<'a> {
    fn new(gpu: &'a Gpu, host: &Buffer) -> Self {
        let len = host.len();
        let segment_bytes = (len / 8).next_power_of_two().clamp(SMALLEST_SEGMENT, SLOT_BYTES);
        // Each read of a file or of another host has a cost of its own.
        let block_bytes = if host.as_host().is_some() { BLOCK_BYTES } else { segment_bytes };
        let segments = (0..len.div_ceil(segment_bytes)).map(|_| Mutex::default()).collect();
        Self { gpu, len, segment_bytes, block_bytes, segments }
    }

    fn span(&self, index: usize, bytes: usize) -> Range<usize> {
        index * bytes..self.len.min((index + 1) * bytes)
    }

    /// Segment `index`, which gets a slot and is shown to `start` if it has not begun.
    fn open(&self, index: usize, start: impl Step) -> Result<MutexGuard<'_, Segment>> {
        let segment = &self.segments[index];
        let mut segment = briefly(|| segment.try_lock()).unwrap_or_else(|| segment.lock());
        if segment.slot.is_none() && segment.copied == 0 {
            let mut ring = self.gpu.resources.ring.0.lock();
            // The bus may not have finished with the slots that came back last.
            let has_enough = ring.len() >= self.segments.len().min(SLOTS_IN_FLIGHT);
            let idle = ring.pop_front_if(|_| has_enough);
            drop(ring);
            let slot = idle.map_or_else(|| Pinned::new(self.gpu, SLOT_BYTES), Ok)?;
            start(segment.slot.insert(slot), self.span(index, self.segment_bytes))?;
        }
        Ok(segment)
    }

    /// Calls `copy(offset, bytes)` for each block of each slot, after `start` and before `finish` for
    /// that slot. Segments are started so far `ahead`.
    fn run(
        &self,
        (ahead, start): (usize, impl Step),
        copy: impl Fn(usize, &mut [u8]) -> Result<()> + Sync,
        finish: impl Step,
    ) -> Result<()> {
        let count = self.segments.len();
        (0..ahead.min(count)).try_for_each(|index| self.open(index, &start).map(drop))?;
        let blocks = self.len.div_ceil(self.block_bytes);
        COPIERS.share((blocks, Order::Ascending), self.len.div_ceil(2 * BLOCK_BYTES), |block| {
            let block = self.span(block, self.block_bytes);
            let (index, offset) =
                (block.start / self.segment_bytes, block.start % self.segment_bytes);
            if offset == 0 && index + ahead < count {
                drop(self.open(index + ahead, &start)?);
            }
            let slot = self.open(index, &start)?.slot.as_mut().expect("it is open").ready()?;
            // SAFETY: blocks do not overlap, and the slot stays until all of them are copied.
            copy(block.start, unsafe {
                std::slice::from_raw_parts_mut(slot.add(offset), block.len())
            })?;

            let (mut segment, span) =
                (self.open(index, &start)?, self.span(index, self.segment_bytes));
            segment.copied += block.len();
            if segment.copied == span.len() {
                finish(segment.slot.as_mut().expect("it is open"), span)?;
                self.gpu.resources.ring.0.lock().extend(segment.slot.take());
            }
            Ok(())
        })
    }
}

impl Drop for Transfer<'_> {
    /// An error may have left slots here, and freeing one would wait for the whole card.
    fn drop(&mut self) {
        let held = self.segments.iter_mut().filter_map(|segment| segment.get_mut().slot.take());
        self.gpu.resources.ring.0.lock().extend(held);
    }
}

/// What is done with a slot, for a range of the whole copy.
trait Step: Fn(&mut Pinned, Range<usize>) -> Result<()> + Sync {}
impl<T: Fn(&mut Pinned, Range<usize>) -> Result<()> + Sync> Step for T {}

fn nothing(_: &mut Pinned, _: Range<usize>) -> Result<()> {
    Ok(())
}

impl Gpu {
    /// Queues a copy of `from` to the address `to` on this card.
    ///
    /// # Safety
    /// `to` must have room. Until `stream`, of this device, is waited for, nothing else may use
    /// that room, and a `from` that is on a card must stay allocated.
    pub unsafe fn upload(&self, stream: &Stream, from: &Buffer, to: u64) -> Result<()> {
        if let Some((Place::Cuda(card), address)) = from.location() {
            // SAFETY: the caller's promise.
            return unsafe { stream.copy_between((card, address), (self.card(), to), from.len()) };
        }
        let fill = |offset: usize, bytes: &mut [u8]| match from.as_host() {
            Some(host) if host.len() > LARGEST_CACHED => {
                copy_past_the_cache(&host[offset..][..bytes.len()], bytes);
                Ok(())
            }
            _ => from.read(offset, bytes),
        };
        let send = |slot: &mut Pinned, segment: Range<usize>| {
            let (to, address) = (to + segment.start as u64, slot.address() as *const _);
            // SAFETY: the caller's promise, and the slot is not touched again before its event.
            stream.call(|stream| unsafe {
                sys::cuMemcpyHtoDAsync_v2(to, address, segment.len(), stream)
            })?;
            slot.busy_until(stream)
        };
        Transfer::new(self, from).run((0, nothing), fill, send)
    }

    /// Copies from the address `from` on this card to `to`, after the work queued on `stream`.
    ///
    /// # Safety
    /// `from` must have as many bytes as `to`. Both must stay allocated, and unused by others, until
    /// `stream`, of this device, is waited for.
    pub unsafe fn download(&self, stream: &Stream, from: u64, to: &Output) -> Result<()> {
        let len = to.buffer().len();
        if let Some((Place::Cuda(card), address)) = to.buffer().location() {
            // SAFETY: the caller's promise.
            return unsafe { stream.copy_between((self.card(), from), (card, address), len) };
        }
        let fetch = |slot: &mut Pinned, segment: Range<usize>| {
            let (from, address) = (from + segment.start as u64, slot.ready()?.cast());
            // SAFETY: the caller's promise, and the slot is not touched again before its event.
            stream.call(|stream| unsafe {
                sys::cuMemcpyDtoHAsync_v2(address, from, segment.len(), stream)
            })?;
            slot.busy_until(stream)
        };
        let empty = |offset: usize, bytes: &mut [u8]| {
            // SAFETY: blocks do not overlap.
            let mut part = unsafe { to.part(offset..offset + bytes.len()) };
            match part.as_host() {
                Some(host) if len > LARGEST_CACHED => copy_past_the_cache(bytes, host),
                _ => part.write(0, bytes)?,
            }
            Ok(())
        };
        Transfer::new(self, to.buffer()).run((SLOTS_IN_FLIGHT, fetch), empty, nothing)
    }
}

/// Copies without first reading the target into the cache, which saves a third of the memory
/// traffic. `memcpy` does that only for blocks far larger than a slot.
fn copy_past_the_cache(from: &[u8], to: &mut [u8]) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: any bits make a vector, every x86-64 has these instructions, and the fence ends them.
    unsafe {
        use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};
        let (head, vectors, tail) = to.align_to_mut::<__m128i>();
        head.copy_from_slice(&from[..head.len()]);
        tail.copy_from_slice(&from[from.len() - tail.len()..]);
        for (vector, bytes) in vectors.iter_mut().zip(from[head.len()..].as_chunks::<16>().0) {
            _mm_stream_si128(vector, _mm_loadu_si128(bytes.as_ptr().cast()));
        }
        _mm_sfence();
    }
    #[cfg(not(target_arch = "x86_64"))]
    to.copy_from_slice(from);
}

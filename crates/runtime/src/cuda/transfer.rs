//! Bulk copies to and from a card, through a ring of pinned slots.
//!
//! The driver copies pageable memory on one thread, at a fraction of the bus's speed. Here each of
//! several threads fills a slot, queues its copy, and goes on to the next.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::LazyLock;

use cudarc::driver::sys;
use parking_lot::Mutex;
use rayon::prelude::*;

use super::{Gpu, Pinned, Stream};
use crate::buffer::{Buffer, Output, Place};
use crate::{Cpu, Result};

const SLOT_BYTES: usize = 2 << 20;

/// A segment that is smaller than this does not pay for its driver calls.
const SMALLEST_SEGMENT: usize = 1 << 17;

/// More threads than this only compete for the memory's bandwidth.
const MAX_THREADS: usize = 16;

pub(crate) static COPIERS: LazyLock<Cpu> =
    LazyLock::new(|| Cpu::new(Cpu::available_threads().min(MAX_THREADS)));

/// A device's idle slots, the longest idle first. It grows to two for each thread.
#[derive(Default)]
pub(super) struct Ring(Mutex<(VecDeque<Pinned>, usize)>);

impl Gpu {
    /// Calls `copy(slot, segment)` for segments that cover `len` bytes.
    fn in_segments(
        &self,
        len: usize,
        copy: impl Fn(&mut Pinned, Range<usize>) -> Result<()> + Sync,
    ) -> Result<()> {
        let size =
            (len / COPIERS.threads()).clamp(SMALLEST_SEGMENT, SLOT_BYTES).next_power_of_two();
        let segments = len.div_ceil(size);
        let ring = &self.resources.ring.0;
        let copy_segment = |index: usize| {
            let idle = {
                let (idle, made) = &mut *ring.lock();
                let grow = idle.is_empty() || *made < segments.min(2 * COPIERS.threads());
                *made += usize::from(grow);
                if grow { None } else { idle.pop_front() }
            };
            let mut slot = idle.map_or_else(|| Pinned::new(self, SLOT_BYTES), Ok)?;
            let copied = copy(&mut slot, index * size..len.min((index + 1) * size));
            ring.lock().0.push_back(slot);
            copied
        };
        match segments {
            0..=2 => (0..segments).try_for_each(copy_segment),
            _ => COPIERS.install(|| (0..segments).into_par_iter().try_for_each(copy_segment))?,
        }
    }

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
        self.in_segments(from.len(), |slot, segment| {
            from.read(segment.start, &mut slot.bytes()?[..segment.len()])?;
            let (to, address) = (to + segment.start as u64, slot.address() as *const _);
            // SAFETY: the caller's promise, and the slot is not touched again before its event.
            stream.call(|stream| unsafe {
                sys::cuMemcpyHtoDAsync_v2(to, address, segment.len(), stream)
            })?;
            slot.busy_until(stream)
        })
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
        self.in_segments(len, |slot, segment| {
            let (from, address) = (from + segment.start as u64, slot.bytes()?.as_mut_ptr().cast());
            // SAFETY: the caller's promise, and the slot is not touched again before its event.
            stream.call(|stream| unsafe {
                sys::cuMemcpyDtoHAsync_v2(address, from, segment.len(), stream)
            })?;
            slot.busy_until(stream)?;
            let bytes = &slot.bytes()?[..segment.len()];
            // SAFETY: segments do not overlap.
            unsafe { to.part(segment) }.write(0, bytes)
        })
    }
}

//! Sorts a chunk on a GPU: a census of the digits, and then a pass for each that varies.

use std::ffi::CStr;

use bytemuck::Zeroable;
use gpupool_kernels::sort::PTX;
use gpupool_kernels::sort::launch::{
    CENSUS_KEYS, CENSUS_THREADS, Census, DIGITS, Ledger, Pass, pass_bytes, thread_keys,
};
use gpupool_runtime::buffer::{Buffer, Place};
use gpupool_runtime::cuda::{Gpu, Grid, Kernel, Memory, Stream};
use gpupool_runtime::{Cancel, Chunk, Result, Runner};

use super::job::{Batch, SortJob};
use crate::Element;

/// The sizes of a pass's block. The larger its tile, the longer the runs that it writes.
const BLOCK_THREADS: [u32; 3] = [1024, 512, 256];

/// How far ahead of its own keys a block prefetches, for each multiprocessor.
const AHEAD_BYTES: u32 = 32 << 10;

pub(super) struct GpuRunner {
    job: SortJob,
    gpu: Gpu,
    census: Kernel,
    pass: Kernel,
    /// The most shared memory that a block may have.
    shared_bytes: u32,
}

/// Where things are in a chunk's working memory. The ledger is at its start.
struct Layout {
    chain: usize,
    keys: [usize; 2],
    indices: [usize; 2],
    labels: usize,
    output: usize,
    len: usize,
}

/// The card's memory that each key of a chunk can need.
pub(super) fn bytes_per_key(job: SortJob) -> usize {
    2 * job.element.size() + if job.indexed { 16 } else { 0 } + 1
}

fn names(element: Element) -> [&'static CStr; 3] {
    match element {
        Element::F32 => [c"census_f32", c"sort_f32", c"argsort_f32"],
        Element::F64 => [c"census_f64", c"sort_f64", c"argsort_f64"],
        Element::I32 | Element::U32 => [c"census_i32", c"sort_i32", c"argsort_i32"],
        _ => [c"census_i64", c"sort_i64", c"argsort_i64"],
    }
}

impl GpuRunner {
    pub fn new(job: SortJob, gpu: &Gpu) -> Result<Self> {
        let ([census, sort, argsort], shared_bytes) =
            (names(job.element), gpu.card().shared_bytes()?);
        let load = |name| {
            let kernel = gpu.kernel(PTX, name)?;
            kernel.allow_shared(shared_bytes).map(|()| kernel)
        };
        let (census, pass) = (load(census)?, load(if job.indexed { argsort } else { sort })?);
        Ok(Self { job, gpu: gpu.clone(), census, pass, shared_bytes })
    }

    fn address(&self, buffer: &Buffer) -> Option<u64> {
        buffer.address_at(Place::Cuda(self.gpu.card()))
    }

    fn signed(&self) -> u32 {
        (!matches!(self.job.element, Element::U32 | Element::U64)).into()
    }

    /// The largest blocks that fit, and leave no multiprocessor without one.
    fn pass_grid(&self, count: usize) -> Grid {
        let (size, indexed) = (self.job.element.size(), self.job.indexed);
        let [grids @ .., smallest] = BLOCK_THREADS.map(|threads| {
            let tiles = count.div_ceil(threads as usize * thread_keys(size, indexed));
            Grid::new(tiles as u64, threads, pass_bytes(size, indexed, threads))
        });
        let suits = |grid: &Grid| {
            grid.shared_bytes <= self.shared_bytes
                && grid.blocks >= self.gpu.multiprocessors().into()
        };
        // Bare 32-bit keys make long runs anyway, and gain more from two blocks that take turns.
        grids.into_iter().skip((size == 4 && !indexed).into()).find(suits).unwrap_or(smallest)
    }

    /// Whether the passes can use the output as one of their two arrays of keys.
    fn works_in_output(&self, batch: &Batch) -> bool {
        !self.job.indexed
            && self.address(batch.keys).and(self.address(batch.output.buffer())).is_some()
    }

    fn layout(&self, batch: &Batch) -> Layout {
        let mut len = size_of::<Ledger>();
        let mut take = |is_needed: bool, bytes: usize| {
            let start = len.next_multiple_of(256);
            len = start + if is_needed { bytes } else { 0 };
            start
        };
        let (indexed, output) = (self.job.indexed, batch.output.buffer());
        Layout {
            chain: take(
                true,
                (self.pass_grid(batch.count).blocks as usize + 1) * DIGITS as usize * 8,
            ),
            keys: [true, !self.works_in_output(batch)]
                .map(|is_needed| take(is_needed, batch.keys.len())),
            indices: [(); 2].map(|()| take(indexed, 4 * batch.count)),
            labels: take(batch.labels.is_some(), 8 * batch.count),
            output: take(indexed && self.address(output).is_none(), output.len()),
            len,
        }
    }

    /// Counts the digits of the keys at `keys`, and returns the bytes that need a pass.
    ///
    /// # Safety
    /// The keys must be there, and the ledger clear, once `stream` has done what is queued.
    unsafe fn take_census(
        &self,
        stream: &Stream,
        memory: &Memory,
        keys: u64,
        count: u32,
    ) -> Result<Vec<u32>> {
        let (size, multiprocessors) = (self.job.element.size() as u32, self.gpu.multiprocessors());
        let (tiles, copy_bytes) =
            (count.div_ceil(CENSUS_THREADS * CENSUS_KEYS as u32), 4 * DIGITS * size);
        // Clearing and adding up the copies pays only over several tiles.
        let copies =
            1 << (self.shared_bytes / copy_bytes).min(tiles / multiprocessors).clamp(1, 32).ilog2();
        let census = Census {
            keys,
            ledger: memory.address(),
            count,
            signed: self.signed(),
            copies,
            unused: 0,
        };
        let grid =
            Grid::new(tiles.min(multiprocessors).into(), CENSUS_THREADS, copies * copy_bytes);
        // SAFETY: the caller's promise, and the read below waits.
        unsafe { self.census.launch(stream, grid, [census])? };
        let mut counts = Ledger::zeroed().counts;
        stream.read(memory, std::mem::offset_of!(Ledger, counts), &mut counts[..size as usize])?;
        let varying: Vec<_> =
            (0..size).filter(|&byte| !counts[byte as usize].contains(&count)).collect();
        // Even keys that are all equal need one pass, to reach the output.
        Ok(if varying.is_empty() { vec![0] } else { varying })
    }

    /// # Safety
    /// `memory` must have the room of `layout`, and outlive the work that this queues on `stream`.
    unsafe fn queue(
        &self,
        stream: &Stream,
        memory: &Memory,
        layout: &Layout,
        batch: &Batch,
    ) -> Result<()> {
        let (at, count, indexed) =
            (|offset| memory.address() + offset as u64, batch.count as u32, self.job.indexed);
        let bring = |buffer: &Buffer, offset| match self.address(buffer) {
            Some(address) => Ok(address),
            // SAFETY: the layout has room for it there.
            None => unsafe { self.gpu.upload(stream, buffer, at(offset)) }.map(|()| at(offset)),
        };
        // SAFETY: the ledger and the chain come before the keys.
        unsafe { stream.fill(memory.address(), 0, layout.keys[0])? };
        let keys = bring(batch.keys, layout.keys[1])?;
        let labels = batch.labels.map_or(Ok(0), |labels| bring(labels, layout.labels))?;
        // SAFETY: both were just queued.
        let bytes = unsafe { self.take_census(stream, memory, keys, count)? };

        let output = self.address(batch.output.buffer());
        let mut arrays = layout.keys.map(at);
        if let Some(output) = output.filter(|_| self.works_in_output(batch)) {
            arrays[1] = output;
            arrays.rotate_left(bytes.len() % 2);
        }
        let mut pass = Pass {
            keys_out: keys,
            labels,
            ledger: memory.address(),
            chain: at(layout.chain),
            count,
            signed: self.signed(),
            ahead: self.gpu.multiprocessors() * AHEAD_BYTES / self.job.element.size() as u32,
            ..Pass::zeroed()
        };
        for (turn, &byte) in bytes.iter().enumerate() {
            let (keys_out, indices_out) = match (turn + 1 == bytes.len(), indexed) {
                (false, _) => (arrays[turn % 2], at(layout.indices[turn % 2])),
                (true, false) => (output.unwrap_or(arrays[turn % 2]), 0),
                (true, true) => (0, output.unwrap_or(at(layout.output))),
            };
            pass = Pass {
                keys: pass.keys_out,
                indices: pass.indices_out,
                keys_out,
                indices_out,
                byte,
                ..pass
            };
            // SAFETY: each array has room for all keys, and no pass writes one that it reads.
            unsafe { self.pass.launch(stream, self.pass_grid(batch.count), [pass])? };
        }
        if output.is_some() {
            return Ok(());
        }
        // SAFETY: the last pass writes the output there.
        unsafe {
            self.gpu.download(
                stream,
                if indexed { pass.indices_out } else { pass.keys_out },
                batch.output,
            )
        }
    }
}

impl Runner for GpuRunner {
    fn run(&mut self, chunk: &Chunk, cancel: &Cancel) -> Result<Vec<u8>> {
        cancel.check()?;
        let batch = self.job.unpack(chunk)?;
        let (layout, stream) = (self.layout(&batch), self.gpu.lease(|| self.gpu.stream())?);
        let memory = self.gpu.card().allocate(layout.len)?;
        // SAFETY: the stream is waited for, also after an error.
        let queued = unsafe { self.queue(&stream, &memory, &layout, &batch) };
        queued.and(stream.synchronize()).map(|()| Vec::new())
    }
}

//! The job that devices run, and how they find a chunk's rows.

use std::ops::Range;

use gpupool_runtime::buffer::{Buffer, Output};
use gpupool_runtime::rows::RowBytes;
use gpupool_runtime::{Chunk, Description, Error, ErrorKind, Job, Processor, Result, Runner, wire};
use serde::{Deserialize, Serialize};

use super::cpu::CpuRunner;
use super::gpu::GpuRunner;
use super::{Hash, WORKLOAD};

/// A chunk's input is its rows; or, if they have no one `width`, their spans and then their data.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct HashJob {
    pub hash: Hash,
    pub width: Option<usize>,
}

impl HashJob {
    pub fn checked(self) -> Result<Self> {
        self.hash.check().map(|()| self)
    }

    pub fn bytes(&self) -> RowBytes {
        RowBytes { input: self.width.unwrap_or(16), output: self.hash.length }
    }

    pub fn runner(&self, processor: &Processor) -> Result<Box<dyn Runner>> {
        Ok(match processor {
            Processor::Cpu(cpu) => Box::new(CpuRunner { cpu: cpu.clone(), job: *self }),
            Processor::Gpu(gpu) => Box::new(GpuRunner::new(gpu, *self)?),
        })
    }
}

impl Job for HashJob {
    fn name(&self) -> &'static str {
        "hash"
    }

    fn prepare(&self, processor: &Processor) -> Result<Box<dyn Runner>> {
        processor.once(WORKLOAD.name, || super::trials::ask_known_question(processor))?;
        self.runner(processor)
    }

    fn description(&self) -> Option<Description> {
        Some(Description { workload: WORKLOAD.name.into(), bytes: wire::encode(self) })
    }
}

/// The start and the end of each row.
pub(super) fn spans(bytes: &[u8]) -> impl Iterator<Item = [u64; 2]> {
    bytes.as_chunks::<16>().0.iter().map(|span| bytemuck::cast(*span))
}

/// A chunk of rows that differ in length, once it is known to be sound.
pub(super) struct Ragged<'a> {
    /// On the host.
    spans: Buffer,
    pub data: &'a Buffer,
    /// The offset at which the data starts.
    pub base: u64,
    output: &'a Output,
    length: usize,
}

impl<'a> Ragged<'a> {
    pub fn new(chunk: &'a Chunk, length: usize) -> Result<Self> {
        let malformed = || Error::new(ErrorKind::Fault, "a chunk's rows do not match their data");
        let ([spans, data], [output]) = (&chunk.inputs[..], &chunk.outputs[..]) else {
            return Err(malformed());
        };
        let mut ragged = Self { spans: spans.to_host()?, data, base: 0, output, length };
        let first = ragged.spans().next();
        ragged.base = first.map_or(0, |[start, _]| start);
        let end = ragged.spans().try_fold(ragged.base, |last, [start, end]| {
            (last <= start && start <= end).then_some(end)
        });
        let fits = end.is_some_and(|end| end - ragged.base <= data.len() as u64);
        (fits && ragged.rows().checked_mul(length) == Some(output.buffer().len()))
            .then_some(ragged)
            .ok_or_else(malformed)
    }

    pub fn rows(&self) -> usize {
        self.spans.len() / 16
    }

    pub fn spans(&self) -> impl Iterator<Item = [u64; 2]> {
        spans(self.spans.host_bytes())
    }

    pub fn slice(&self, [start, end]: [u64; 2]) -> Buffer {
        self.data.slice((start - self.base) as usize..(end - self.base) as usize)
    }

    /// A chunk whose rows are the spans of `rows`.
    ///
    /// # Safety
    /// Parts that run at the same time must not overlap.
    pub unsafe fn part(&self, rows: Range<usize>) -> Chunk {
        // SAFETY: the caller's promise.
        let output = unsafe { self.output.part(rows.start * self.length..rows.end * self.length) };
        let inputs = vec![self.spans.slice(16 * rows.start..16 * rows.end)];
        Chunk { units: 0..rows.len() as u128, inputs, outputs: vec![output], ..Chunk::default() }
    }
}

//! A sort as devices see it, and its runner on a CPU.

use std::sync::Arc;

use bytemuck::Contiguous;
use gpupool_kernels::sort::cpu;
use gpupool_runtime::buffer::{Buffer, Output, Place};
use gpupool_runtime::{
    Cancel, Chunk, Cpu, Description, Error, ErrorKind, Job, Processor, Result, Runner, wire,
};

use super::gpu::GpuRunner;
use super::{Sort, WORKLOAD, trials};
use crate::Element::{self, F32, F64, I32, I64, U32, U64};

/// The types of key.
pub(super) const ELEMENTS: [Element; 6] = [U32, I32, F32, U64, I64, F64];

/// The most keys in a chunk, since the kernels count them in 32 bits.
pub(super) const MOST_KEYS: usize = 1 << 31;

#[derive(Clone, Copy)]
pub(super) struct SortJob {
    pub element: Element,
    /// Whether it writes indices.
    pub indexed: bool,
}

/// A chunk's buffers, once they are known to agree.
pub(super) struct Batch<'a> {
    pub count: usize,
    pub keys: &'a Buffer,
    /// What to write for each key in place of its index in the chunk.
    pub labels: Option<&'a Buffer>,
    pub output: &'a Output,
}

pub(super) fn rebuild(bytes: &[u8]) -> Result<Arc<dyn Job>> {
    let (element, indexed) = wire::decode(bytes)?;
    let element =
        Element::from_integer(element).ok_or_else(|| Error::input("the sort is malformed"))?;
    Ok(Arc::new(SortJob::new(element, if indexed { Sort::Indices } else { Sort::Keys })?))
}

impl SortJob {
    pub fn new(element: Element, sort: Sort) -> Result<Self> {
        if !ELEMENTS.contains(&element) {
            return Err(Error::input(format!(
                "the keys are {}, and only 32- and 64-bit integers and floats can be sorted: convert them",
                element.name()
            )));
        }
        Ok(Self { element, indexed: sort == Sort::Indices })
    }

    pub fn output(self) -> Element {
        if self.indexed { I64 } else { self.element }
    }

    /// A chunk may come from another host.
    pub fn unpack(self, chunk: &Chunk) -> Result<Batch<'_>> {
        let malformed = || Error::new(ErrorKind::Fault, "a chunk's buffers do not match its keys");
        let (keys, labels, output) = match (&chunk.inputs[..], &chunk.outputs[..]) {
            ([keys], [output]) => (keys, None, output),
            ([keys, labels], [output]) if self.indexed => (keys, Some(labels), output),
            _ => return Err(malformed()),
        };
        let count = keys.len() / self.element.size();
        let holds =
            |buffer: &Buffer, element: Element| count > 0 && buffer.len() == count * element.size();
        if !(holds(keys, self.element)
            && holds(output.buffer(), self.output())
            && labels.is_none_or(|labels| holds(labels, I64)))
        {
            return Err(malformed());
        }
        if count > MOST_KEYS {
            return Err(Error::new(ErrorKind::OutOfMemory, "a chunk has too many keys"));
        }
        Ok(Batch { count, keys, labels, output })
    }

    pub fn runner(self, processor: &Processor) -> Result<Box<dyn Runner>> {
        Ok(match processor {
            Processor::Cpu(cpu) => Box::new(CpuRunner { job: self, cpu: cpu.clone() }),
            Processor::Gpu(gpu) => Box::new(GpuRunner::new(self, gpu)?),
        })
    }
}

impl Job for SortJob {
    fn name(&self) -> &'static str {
        "sort"
    }

    fn prepare(&self, processor: &Processor) -> Result<Box<dyn Runner>> {
        processor.once(WORKLOAD.name, || trials::ask_known_question(processor))?;
        self.runner(processor)
    }

    fn description(&self) -> Option<Description> {
        let bytes = wire::encode(&(self.element as u8, self.indexed));
        Some(Description { workload: WORKLOAD.name.into(), bytes })
    }
}

struct CpuRunner {
    job: SortJob,
    cpu: Cpu,
}

impl Runner for CpuRunner {
    fn run(&mut self, chunk: &Chunk, cancel: &Cancel) -> Result<Vec<u8>> {
        let (SortJob { element, indexed }, batch) = (self.job, self.job.unpack(chunk)?);
        let (keys, labels) =
            (batch.keys.to_host()?, batch.labels.map(Buffer::to_host).transpose()?);
        let len = batch.output.buffer().len();
        // SAFETY: it is the only part.
        let mut output = unsafe { batch.output.part(0..len) };
        let mut staged =
            output.as_host().is_none().then(|| Output::allocate(Place::Host, len)).transpose()?;
        let mut room = indexed.then(|| Output::allocate(Place::Host, keys.len())).transpose()?;

        let (to, stop) =
            (staged.as_mut().unwrap_or(&mut output).host_bytes(), &|| cancel.check().is_err());
        let mut sort = || match &mut room {
            None => cpu::sort(element, keys.host_bytes(), to, stop),
            Some(room) => {
                let labels =
                    labels.as_ref().map(|labels| bytemuck::cast_slice(labels.host_bytes()));
                cpu::argsort(
                    element,
                    keys.host_bytes(),
                    labels,
                    room.host_bytes(),
                    bytemuck::cast_slice_mut(to),
                    stop,
                )
            }
        };
        if batch.count <= cpu::UNSHARED_KEYS {
            sort()
        } else {
            self.cpu.install(sort)?
        }
        cancel.check()?;
        staged
            .map_or(Ok(()), |staged| output.write(0, staged.buffer().host_bytes()))
            .map(|()| Vec::new())
    }
}

//! The job that devices run. A chunk's inputs are its scalars, and then its points if it has any.

use gpupool_kernels::field::cpu::Multiplier;
use gpupool_kernels::scalar::cpu::{TABLE, multiply_generator, multiply_points};
use gpupool_kernels::scalar::{
    BLOCK_THREADS, POINT_BYTES, PTX, SCRATCH_BYTES, Table, big_endian, compress,
};
use gpupool_runtime::buffer::{Buffer, Place};
use gpupool_runtime::cuda::{Gpu, Grid, Kernel, Lease, Memory};
use gpupool_runtime::rows::{Piece, RowBytes, on_cpu, on_gpu};
use gpupool_runtime::{
    Cancel, Chunk, Cpu, Description, Error, ErrorKind, Job, Processor, Result, Runner, wire,
};
use serde::{Deserialize, Serialize};

use super::WORKLOAD;

const BYTES: RowBytes = RowBytes { input: 32, output: POINT_BYTES };

/// The points that share an inversion on a CPU.
const CPU_SHARE: usize = 512;

/// The most points that share an inversion on a GPU.
const MOST_SHARE: u64 = 64;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct ScalarJob {
    /// Bytes in a point, unless it is the generator.
    pub width: Option<usize>,
}

impl ScalarJob {
    pub fn checked(self) -> Result<Self> {
        match self.width {
            None | Some(33 | 65) => Ok(self),
            Some(width) => {
                Err(Error::input(format!("a point is a row of 33 or 65 bytes, not {width}")))
            }
        }
    }

    /// A guess at the seconds that a row takes a CPU thread, and a GPU's multiprocessor.
    pub fn seconds(&self) -> [f64; 2] {
        if self.width.is_some() { [1e-5, 3e-6] } else { [2e-6, 5e-7] }
    }

    pub fn runner(&self, processor: &Processor) -> Result<Box<dyn Runner>> {
        let gpu = match processor {
            Processor::Cpu(cpu) => return Ok(Box::new(CpuRunner { cpu: cpu.clone(), job: *self })),
            Processor::Gpu(gpu) => gpu,
        };
        let multiply = gpu.kernel(
            PTX,
            if self.width.is_some() { c"scalar_points" } else { c"scalar_generator" },
        )?;
        let (compress, table) =
            (gpu.kernel(PTX, c"scalar_compress")?, gpu.lease(|| CardTable::new(gpu))?);
        Ok(Box::new(GpuRunner { gpu: gpu.clone(), job: *self, multiply, compress, table }))
    }

    /// The chunk of the scalars alone, and the points.
    fn open(&self, chunk: &Chunk) -> Result<(Chunk, Buffer)> {
        let (points, output) = match (self.width, &chunk.inputs[..], &chunk.outputs[..]) {
            (None, [_], [output]) => (Buffer::from_vec(Vec::<u8>::new()), output),
            (Some(width), [scalars, points], [output])
                if scalars.len() / 32 * width == points.len() =>
            {
                (points.clone(), output)
            }
            _ => {
                return Err(Error::new(
                    ErrorKind::Fault,
                    "a chunk's points do not match its scalars",
                ));
            }
        };
        // SAFETY: only this chunk is run.
        let outputs = vec![unsafe { output.part(0..output.buffer().len()) }];
        Ok((
            Chunk {
                units: chunk.units.clone(),
                inputs: chunk.inputs[..1].into(),
                outputs,
                ..Chunk::default()
            },
            points,
        ))
    }
}

impl Job for ScalarJob {
    fn name(&self) -> &'static str {
        "scalar-mul"
    }

    fn prepare(&self, processor: &Processor) -> Result<Box<dyn Runner>> {
        processor.once(WORKLOAD.name, || super::trials::ask_known_question(processor))?;
        self.runner(processor)
    }

    fn description(&self) -> Option<Description> {
        Some(Description { workload: WORKLOAD.name.into(), bytes: wire::encode(self) })
    }
}

struct CpuRunner {
    cpu: Cpu,
    job: ScalarJob,
}

impl Runner for CpuRunner {
    fn run(&mut self, chunk: &Chunk, cancel: &Cancel) -> Result<Vec<u8>> {
        let (chunk, points) = self.job.open(chunk)?;
        let points = points.to_host()?;
        let points = points.host_bytes();
        let multiplier = Multiplier::best();
        let compute = |first: u64, scalars: &[u8], output: &mut [u8]| {
            let first = (first - chunk.units.start as u64) as usize;
            let shares =
                scalars.chunks(32 * CPU_SHARE).zip(output.chunks_mut(POINT_BYTES * CPU_SHARE));
            let mut shares =
                shares.zip((0..).step_by(CPU_SHARE)).take_while(|_| cancel.check().is_ok());
            shares.find_map(|((scalars, output), start)| {
                let scalars: Vec<_> = scalars
                    .as_chunks::<32>()
                    .0
                    .iter()
                    .map(|bytes| big_endian(|index| bytes[index]))
                    .collect();
                let products = match self.job.width {
                    None => multiply_generator(multiplier, &scalars),
                    Some(width) => {
                        let forms = &points[(first + start) * width..][..scalars.len() * width];
                        match multiply_points(multiplier, &scalars, forms) {
                            Ok(products) => products,
                            Err(row) => return Some(start + row),
                        }
                    }
                };
                for (product, form) in products.into_iter().zip(output.as_chunks_mut().0) {
                    *form = product.map_or([0; POINT_BYTES], compress);
                }
                None
            })
        };
        // Fewer rows are not worth waking a thread.
        let fewest = if self.job.width.is_some() { 16 } else { 64 };
        on_cpu(&self.cpu, &chunk, BYTES, fewest * (BYTES.input + BYTES.output), cancel, compute)
    }
}

/// The generator's multiples, on a card.
struct CardTable(Memory);

impl CardTable {
    fn new(gpu: &Gpu) -> Result<Self> {
        let memory = gpu.card().allocate(size_of::<Table>())?;
        gpu.lease(|| gpu.stream())?.write(&memory, 0, bytemuck::bytes_of(&**TABLE))?;
        Ok(Self(memory))
    }
}

struct GpuRunner {
    gpu: Gpu,
    job: ScalarJob,
    multiply: Kernel,
    compress: Kernel,
    table: Lease<CardTable>,
}

impl Runner for GpuRunner {
    fn granule(&self) -> u128 {
        (2 * BLOCK_THREADS * self.gpu.multiprocessors()).into()
    }

    fn run(&mut self, chunk: &Chunk, cancel: &Cancel) -> Result<Vec<u8>> {
        let ((chunk, points), width) = (self.job.open(chunk)?, self.job.width.unwrap_or(0) as u64);
        let here = Place::Cuda(self.gpu.card());
        let points = if points.is_empty() || points.address_at(here).is_some() {
            points
        } else {
            points.copy_to(here)?
        };
        let grid =
            |threads: u64| Grid::new(threads.div_ceil(BLOCK_THREADS.into()), BLOCK_THREADS, 0);
        let launch = |&Piece { stream, first, rows, input, output, scratch, alarm, .. }: &Piece| {
            let points =
                points.address_at(here).unwrap_or(0) + (first - chunk.units.start as u64) * width;
            let (table, share) =
                (self.table.0.address(), rows.div_ceil(2 * self.granule() as u64).min(MOST_SHARE));
            // SAFETY: these are the piece's rows and their points, and its stream is waited for.
            unsafe {
                self.multiply.launch(
                    stream,
                    grid(rows),
                    [table, rows, scratch, input, points, width, first, alarm],
                )?;
                self.compress.launch(
                    stream,
                    grid(rows.div_ceil(share)),
                    [rows, scratch, output, share],
                )
            }
        };
        on_gpu(&self.gpu, &chunk, BYTES, SCRATCH_BYTES, cancel, launch)
    }
}

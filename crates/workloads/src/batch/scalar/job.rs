//! The job that devices run. A chunk's inputs are its scalars, and then its points if it has any.

use bytemuck::Zeroable;
use gpupool_kernels::scalar::{
    BLOCK_THREADS, Constants, POINT_BYTES, PTX, SCRATCH_BYTES, big_endian, compress, reduce,
};
use gpupool_runtime::buffer::{Buffer, Place};
use gpupool_runtime::cuda::{Gpu, Grid, Kernel, Lease, Memory};
use gpupool_runtime::rows::{Piece, RowBytes, on_cpu, on_gpu};
use gpupool_runtime::{
    Cancel, Chunk, Cpu, Description, Error, ErrorKind, Job, Processor, Result, Runner, wire,
};
use secp256k1::{PublicKey, Scalar, SecretKey};
use serde::{Deserialize, Serialize};

use super::{GENERATOR, WORKLOAD};

const BYTES: RowBytes = RowBytes { input: 32, output: POINT_BYTES };

/// The multiples of the generator that share their inversions on a CPU: at least and at most.
const SHARED: [usize; 2] = [16, 2048];

/// A chunk of fewer rows is not worth the table of the generator's multiples.
const TABLE_ROWS: usize = 64;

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
        if self.width.is_some() { [3e-5, 6e-6] } else { [5e-6, 1e-6] }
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
        let (compress, constants) =
            (gpu.kernel(PTX, c"scalar_compress")?, gpu.lease(|| Tables::new(gpu))?);
        Ok(Box::new(GpuRunner { gpu: gpu.clone(), job: *self, multiply, compress, constants }))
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

/// One product by libsecp256k1, unless the point is not on the curve. With no point, it is the generator.
pub(super) fn plain(scalar: &[u8], point: Option<&[u8]>) -> Option<[u8; POINT_BYTES]> {
    let mut scalar = reduce(big_endian(|index| scalar[index])).to_le_bytes();
    scalar.reverse();
    let is_zero = |bytes: &[u8]| bytes.iter().all(|&byte| byte == 0);
    let product = match point {
        None => SecretKey::from_secret_bytes(scalar).ok().map(|key| key.public_key()),
        Some(point) if is_zero(point) => None,
        Some(point) => {
            let form = match point {
                [2 | 3, ..] if is_zero(&point[POINT_BYTES..]) => &point[..POINT_BYTES],
                [4, ..] => point,
                _ => return None,
            };
            // The library refuses only a product of infinity.
            PublicKey::from_slice(form).ok()?.mul_tweak(&Scalar::from_be_bytes(scalar).ok()?).ok()
        }
    };
    Some(product.map_or([0; POINT_BYTES], |point| point.serialize()))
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
        let rows = (chunk.units.end - chunk.units.start) as usize;
        let compute = |first: u64, scalars: &[u8], output: &mut [u8]| {
            let (scalars, output) =
                (scalars.as_chunks::<32>().0, output.as_chunks_mut::<POINT_BYTES>().0);
            if self.job.width.is_none() && rows >= TABLE_ROWS && scalars.len() >= SHARED[0] {
                let share = scalars.len().div_ceil(scalars.len().div_ceil(SHARED[1]));
                for (scalars, output) in scalars.chunks(share).zip(output.chunks_mut(share)) {
                    let scalars: Vec<_> =
                        scalars.iter().map(|bytes| big_endian(|index| bytes[index])).collect();
                    for (point, form) in GENERATOR.multiply(&scalars).into_iter().zip(output) {
                        *form = point
                            .map_or([0; POINT_BYTES], |point| compress(GENERATOR.field(), point));
                    }
                }
                return None;
            }
            let rows =
                scalars.iter().zip(output).zip((first - chunk.units.start as u64) as usize..);
            rows.take_while(|_| cancel.check().is_ok()).position(|((scalar, form), row)| {
                let point = self.job.width.map(|width| &points[row * width..][..width]);
                plain(scalar, point).map(|product| *form = product).is_none()
            })
        };
        // Each thread should have a whole share of the generator's multiples, if there are enough.
        let fewest = if self.job.width.is_some() {
            4
        } else {
            rows.div_ceil(self.cpu.threads()).clamp(8, SHARED[1])
        };
        on_cpu(&self.cpu, &chunk, BYTES, fewest * (BYTES.input + BYTES.output), cancel, compute)
    }
}

/// The [`Constants`], on a card.
struct Tables(Memory);

impl Tables {
    fn new(gpu: &Gpu) -> Result<Self> {
        let mut constants: Box<Constants> = bytemuck::zeroed_box();
        constants.modulus = *GENERATOR.field();
        for (to, from) in constants.multiples.iter_mut().zip(GENERATOR.table()) {
            *to = from.map(|point| point.unwrap_or(Zeroable::zeroed()));
        }
        let memory = gpu.card().allocate(size_of::<Constants>())?;
        gpu.lease(|| gpu.stream())?.write(&memory, 0, bytemuck::bytes_of(&*constants))?;
        Ok(Self(memory))
    }
}

struct GpuRunner {
    gpu: Gpu,
    job: ScalarJob,
    multiply: Kernel,
    compress: Kernel,
    constants: Lease<Tables>,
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
            let (constants, share) =
                (self.constants.0.address(), rows.div_ceil(self.granule() as u64).min(MOST_SHARE));
            // SAFETY: these are the piece's rows and their points, and its stream is waited for.
            unsafe {
                self.multiply.launch(
                    stream,
                    grid(rows),
                    [constants, rows, scratch, input, points, width, first, alarm],
                )?;
                self.compress.launch(
                    stream,
                    grid(rows.div_ceil(share)),
                    [constants, rows, scratch, output, share],
                )
            }
        };
        on_gpu(&self.gpu, &chunk, BYTES, SCRATCH_BYTES, cancel, launch)
    }
}

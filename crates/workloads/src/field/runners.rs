//! Launches an expression's stages on a CPU or a GPU.

use std::cell::RefCell;
use std::sync::Mutex;

use gpupool_kernels::field::cpu::{self, Multiplier};
use gpupool_kernels::field::program::{Operation, Pass, Rows};
use gpupool_kernels::field::{BLOCK_THREADS, ELEMENT_BYTES, PTX};
use gpupool_kernels::modular::U256;
use gpupool_runtime::cuda::{Gpu, Grid, Kernel, Memory};
use gpupool_runtime::rows::{Piece, on_cpu_with_inputs, on_gpu_with_inputs};
use gpupool_runtime::{Cancel, Chunk, Cpu, Result, Runner, wire};

use super::job::{FieldJob, Tally};
use super::passes::{Addresses, Launch};
use super::program::Step;

/// The most elements in a CPU thread's scratch columns.
const SCRATCH_ELEMENTS: usize = 1 << 17;

/// Work that takes no longer than this is not worth another thread.
const WAKING_SECONDS: f64 = 4e-5;

/// On the CPU, fewer rows than this do not make up for the one true inversion of each lane.
const INVERSION_ROWS: usize = 1 << 13;

/// The same for each thread of a GPU, and the blocks on a multiprocessor that keep it busy.
const INVERSION_THREAD_ROWS: u64 = 128;
const INVERSION_BLOCKS: u64 = 4;

/// The most blocks of a fold on a multiprocessor. The host joins their totals.
const FOLD_BLOCKS: u32 = 8;

/// A chunk's tally, which several threads add to.
struct Totals<'a>(&'a FieldJob, Mutex<Tally>);

impl<'a> Totals<'a> {
    fn new(job: &'a FieldJob) -> Self {
        Self(job, Mutex::new(job.empty_tally()))
    }

    fn add(&self, totals: &[U256]) {
        let mut tally = self.1.lock().expect("a panic ends the chunk");
        for total in totals {
            self.0.merge(&mut tally, Tally { alarm: None, total: total.limbs() });
        }
    }

    fn encode(self, alarm: Option<u64>) -> Vec<u8> {
        wire::encode(&Tally { alarm, ..self.1.into_inner().expect("a panic ends the chunk") })
    }
}

pub(super) struct CpuRunner {
    pub job: FieldJob,
    pub cpu: Cpu,
}

impl CpuRunner {
    /// Runs all stages for some rows, and returns their lowest alarm.
    ///
    /// # Safety
    /// `addresses` must be those of the rows, with room for the scratch columns.
    unsafe fn block(&self, rows: Rows, addresses: &Addresses, totals: &Totals) -> u64 {
        let mut alarm = u64::MAX;
        for stage in &self.job.stages.stages {
            let launch = stage.launch(rows, addresses);
            let (launch, folds) = match &launch {
                Launch::Pass(pass) => (cpu::Launch::Pass(pass), pass.fold != Operation::COPY),
                Launch::Inversion(inversion) => (cpu::Launch::Inversion(inversion), false),
            };
            // SAFETY: the caller's promise.
            let outcome = unsafe { Multiplier::best().run(launch) };
            alarm = alarm.min(outcome.alarm);
            if folds {
                totals.add(&[outcome.total]);
            }
        }
        alarm
    }
}

impl Runner for CpuRunner {
    fn run(&mut self, chunk: &Chunk, cancel: &Cancel) -> Result<Vec<u8>> {
        thread_local!(static SCRATCH: RefCell<Vec<U256>> = const { RefCell::new(Vec::new()) });
        let (job, totals) = (&self.job, Totals::new(&self.job));
        let columns = job.stages.scratch_columns;
        let block_rows = SCRATCH_ELEMENTS / columns.max(1);
        let compute = |first: u64, inputs: &[&[u8]], output: &mut [u8]| {
            let count = inputs.first().map_or(output.len(), |input| input.len()) / ELEMENT_BYTES;
            let mut scratch = SCRATCH.take();
            scratch.resize(scratch.len().max(columns * count.min(block_rows)), U256::ZERO);
            let run_block = |start: usize| {
                let offset = (start * ELEMENT_BYTES) as u64;
                let inputs: Vec<_> = inputs.iter().map(|it| it.as_ptr() as u64 + offset).collect();
                let (output, scratch) = (output.as_mut_ptr() as u64, scratch.as_mut_ptr() as u64);
                let addresses = Addresses { inputs: &inputs, output: output + offset, scratch };
                let (first, count) = (first + start as u64, block_rows.min(count - start) as u64);
                let rows = Rows { modulus: job.prime.0, first, count, alarm: 0 };
                // SAFETY: the slices have these rows, and a fold writes no output.
                unsafe { self.block(rows, &addresses, &totals) }
            };
            let alarm = (0..count).step_by(block_rows).map(run_block).min();
            SCRATCH.set(scratch);
            alarm.filter(|&alarm| alarm != u64::MAX)
        };
        let smallest_piece = match job.program.steps.iter().any(Step::is_inversion) {
            true => INVERSION_ROWS * 2 * ELEMENT_BYTES,
            false => (job.row_bytes() * WAKING_SECONDS / job.cpu_seconds()) as usize,
        };
        let alarm =
            on_cpu_with_inputs(&self.cpu, chunk, job.shape(), smallest_piece, cancel, compute)?;
        Ok(totals.encode(alarm))
    }
}

pub(super) struct GpuRunner {
    job: FieldJob,
    gpu: Gpu,
    pass: Kernel,
    invert: Kernel,
}

/// Room for the totals of a fold's blocks.
struct BlockTotals(Memory);

impl GpuRunner {
    pub fn new(job: FieldJob, gpu: &Gpu) -> Result<Self> {
        let (pass, invert) = (gpu.kernel(PTX, c"field_pass")?, gpu.kernel(PTX, c"field_invert")?);
        Ok(Self { job, gpu: gpu.clone(), pass, invert })
    }

    fn queue(&self, piece: &Piece, totals: &Totals) -> Result<()> {
        let Piece { stream, first, rows: count, output, scratch, alarm, .. } = *piece;
        let rows = Rows { modulus: self.job.prime.0, first, count, alarm };
        let addresses = Addresses { inputs: &piece.inputs, output, scratch };
        let blocks = count.div_ceil(BLOCK_THREADS.into());
        for stage in &self.job.stages.stages {
            let shared_bytes = stage.slots * BLOCK_THREADS * ELEMENT_BYTES as u32;
            let grid = Grid::new(blocks, BLOCK_THREADS, shared_bytes);
            match stage.launch(rows, &addresses) {
                Launch::Inversion(inversion) => {
                    let units = u64::from(self.gpu.multiprocessors());
                    let each =
                        (blocks / (units * INVERSION_THREAD_ROWS)).clamp(1, INVERSION_BLOCKS);
                    let grid = Grid { blocks: blocks.min(units * each), ..grid };
                    // SAFETY: the piece has these rows, and its stream orders the stages.
                    unsafe { self.invert.launch(stream, grid, [inversion])? }
                }
                // SAFETY: as above.
                Launch::Pass(pass) if pass.fold == Operation::COPY => unsafe {
                    self.pass.launch(stream, grid, [pass])?
                },
                Launch::Pass(pass) => totals.add(&self.fold(piece, grid, pass)?),
            }
        }
        Ok(())
    }

    /// Runs a pass that folds, and returns its blocks' totals.
    fn fold(&self, piece: &Piece, grid: Grid, pass: Pass) -> Result<Vec<U256>> {
        let units = self.gpu.multiprocessors();
        let bytes = (units * FOLD_BLOCKS) as usize * ELEMENT_BYTES;
        let room = self.gpu.lease(|| self.gpu.card().allocate(bytes).map(BlockTotals))?;
        // All blocks run at once, so that none is left to finish alone.
        let each = self.pass.occupancy(grid.threads, grid.shared_bytes)?.min(FOLD_BLOCKS);
        let grid = Grid { blocks: grid.blocks.min((units * each).into()), ..grid };
        let mut totals = vec![U256::ZERO; grid.blocks as usize];
        // SAFETY: the piece has these rows, and the read waits for the kernel.
        unsafe {
            self.pass.launch(piece.stream, grid, [Pass { totals: room.0.address(), ..pass }])?
        };
        piece.stream.read(&room.0, 0, &mut totals).map(|()| totals)
    }
}

impl Runner for GpuRunner {
    fn run(&mut self, chunk: &Chunk, cancel: &Cancel) -> Result<Vec<u8>> {
        let (job, totals) = (&self.job, Totals::new(&self.job));
        let scratch_bytes = job.stages.scratch_columns * ELEMENT_BYTES;
        let queue = |piece: &Piece| self.queue(piece, &totals);
        let alarm =
            on_gpu_with_inputs(&self.gpu, chunk, job.shape(), scratch_bytes, cancel, queue)?;
        Ok(totals.encode(alarm))
    }
}

//! Launches the encodings' kernels.

use std::ffi::CStr;

use bytemuck::Pod;
use gpupool_kernels::encode::amplitude::SEGMENT;
use gpupool_kernels::encode::launch::{
    Normalize, PASS_BITS, Pass, Rows, SHORT_HELD, THREADS, TILE_BITS, stage,
};
use gpupool_kernels::encode::{PTX, walsh};
use gpupool_runtime::cuda::{Gpu, Grid, Kernel};
use gpupool_runtime::rows::{Piece, on_gpu};
use gpupool_runtime::{Cancel, Chunk, Result, Runner};

use super::job::{EncodeJob, Family};
use crate::Element;

/// A value for each warp of a block.
const REDUCE_BYTES: u32 = 8 * THREADS / 32;

pub(super) struct GpuRunner {
    job: EncodeJob,
    gpu: Gpu,
    /// Works out each row's factors or table, in the scratch.
    prepare: Kernel,
    /// Writes the states.
    write: Kernel,
}

impl GpuRunner {
    pub fn new(job: EncodeJob, gpu: &Gpu) -> Result<Self> {
        let from_double = job.scheme.element().parts().0 == Element::F64;
        let [prepare, write]: [&CStr; 2] = match (job.family(), job.is_double()) {
            (Family::Basis, false) => [c"mark_32"; 2],
            (Family::Basis, true) => [c"mark_64"; 2],
            (Family::Product, false) => [c"factors_32", c"expand_32"],
            (Family::Product, true) => [c"factors_64", c"expand_64"],
            (Family::Walsh, false) => [c"tabulate_32", c"pass_32"],
            (Family::Walsh, true) => [c"tabulate_64", c"pass_64"],
            (Family::Amplitude, false) if from_double => [c"normalize_64_to_32"; 2],
            (Family::Amplitude, false) => [c"normalize_32_to_32"; 2],
            (Family::Amplitude, true) if from_double => [c"normalize_64_to_64"; 2],
            (Family::Amplitude, true) => [c"normalize_32_to_64"; 2],
        };
        Ok(Self {
            job,
            gpu: gpu.clone(),
            prepare: gpu.kernel(PTX, prepare)?,
            write: gpu.kernel(PTX, write)?,
        })
    }

    /// Bytes in each part of an amplitude, and in an angle.
    fn real_bytes(&self) -> u32 {
        self.job.element().size() as u32 / 2
    }

    /// A row's real numbers rounded up to a power of two, and its segments.
    fn span(&self) -> (u32, u32) {
        let span = (self.job.scheme.width * self.job.scheme.element().parts().1 as u32)
            .next_power_of_two();
        (span, span.div_ceil(SEGMENT as u32))
    }

    fn scratch_bytes(&self) -> usize {
        let qubits = self.job.scheme.qubits;
        (match self.job.family() {
            Family::Product => qubits * 4 * self.real_bytes(),
            Family::Walsh => walsh::table_len(qubits) * self.real_bytes(),
            Family::Amplitude if self.span().1 > 1 => (self.span().1 + 1) * 8,
            Family::Amplitude | Family::Basis => 0,
        }) as usize
    }

    fn launch(&self, piece: &Piece) -> Result<()> {
        let Piece { first, rows: count, input, output, scratch, alarm, .. } = *piece;
        let rows = Rows { scheme: self.job.scheme, first, count, input, output, scratch, alarm };
        let qubits = rows.scheme.qubits;
        let threads =
            |each: u32| Grid::new((count * u64::from(each)).div_ceil(THREADS.into()), THREADS, 0);
        let tiles = |shared_bytes| {
            Grid::new((count << qubits).div_ceil(1 << TILE_BITS), THREADS, shared_bytes)
        };
        match self.job.family() {
            Family::Amplitude => self.normalize(piece, rows),
            Family::Basis => {
                self.clear(piece).and_then(|()| queue(&self.write, piece, threads(1), rows))
            }
            Family::Product => {
                queue(&self.prepare, piece, threads(qubits), rows)?;
                queue(&self.write, piece, tiles(0), rows)
            }
            Family::Walsh => {
                queue(&self.prepare, piece, threads(walsh::table_len(qubits)), rows)?;
                passes(rows).try_for_each(|pass| {
                    queue(&self.write, piece, tiles(self.real_bytes() << TILE_BITS), pass)
                })
            }
        }
    }

    fn clear(&self, piece: &Piece) -> Result<()> {
        // SAFETY: this is the piece's output.
        unsafe {
            piece.stream.fill(piece.output, 0, piece.rows as usize * self.job.row_bytes().output)
        }
    }

    fn normalize(&self, piece: &Piece, rows: Rows) -> Result<()> {
        let (span, segments) = self.span();
        // Four threads keep even a short row's accesses to whole sectors.
        let group = (span / SHORT_HELD as u32).max(span.min(4)).min(THREADS);
        // Far enough that a row's norm is ready when it is needed, and no further.
        let lag = segments + self.gpu.multiprocessors() / 4;
        let launch = |stage| Normalize {
            rows,
            stage,
            span,
            group,
            segment_bits: segments.ilog2(),
            lag,
            unused: 0,
        };
        let tasks = (rows.count * u64::from(segments)).div_ceil((THREADS / group).into());
        let grid = Grid::new(tasks, THREADS, REDUCE_BYTES);
        let count = rows.count as usize;
        if (span as usize) < rows.scheme.element().parts().1 << rows.scheme.qubits {
            self.clear(piece)?;
        }
        if segments == 1 {
            return queue(&self.write, piece, grid, launch(stage::WHOLE));
        }
        if segments <= THREADS {
            // SAFETY: this is the piece's scratch.
            unsafe { piece.stream.fill(rows.scratch, 0xff, count * self.scratch_bytes())? };
            let blocks = 2 * (tasks + u64::from(lag));
            return queue(&self.write, piece, Grid { blocks, ..grid }, launch(stage::INTERLEAVED));
        }
        queue(&self.write, piece, grid, launch(stage::MEASURE))?;
        queue(&self.write, piece, Grid { blocks: rows.count, ..grid }, launch(stage::COMBINE))?;
        queue(&self.write, piece, grid, launch(stage::DIVIDE))
    }
}

fn queue(kernel: &Kernel, piece: &Piece, grid: Grid, parameters: impl Pod) -> Result<()> {
    // SAFETY: `GpuRunner` gives each kernel its own type of parameters, with the piece's addresses.
    unsafe { kernel.launch(piece.stream, grid, [parameters]) }
}

/// The passes of the Walsh kernel that make the states.
fn passes(rows: Rows) -> impl Iterator<Item = Pass> {
    let ((transforms, repeats), qubits) = (walsh::layers(&rows.scheme), rows.scheme.qubits);
    let (low, high) = (qubits.min(TILE_BITS), qubits.saturating_sub(TILE_BITS));
    let later = high.div_ceil(PASS_BITS);
    // The high bits are shared out evenly, which keeps each pass's accesses as long as can be.
    let end = move |pass: u32| if pass == 0 { low } else { low + high * pass / later };
    let each =
        (0..transforms).flat_map(move |transform| (0..=later).map(move |pass| (transform, pass)));
    let transforming = each.map(move |(transform, pass)| {
        let start = pass.checked_sub(1).map_or(0, end);
        let (first, diagonal) = (transform == 0 && pass == 0, repeats && pass == later);
        Pass {
            rows,
            start,
            bits: end(pass) - start,
            first: first.into(),
            diagonal: diagonal.into(),
        }
    });
    transforming.chain((transforms == 0).then_some(Pass {
        rows,
        start: 0,
        bits: 0,
        first: 1,
        diagonal: 1,
    }))
}

impl Runner for GpuRunner {
    fn run(&mut self, chunk: &Chunk, cancel: &Cancel) -> Result<Vec<u8>> {
        on_gpu(&self.gpu, chunk, self.job.row_bytes(), self.scratch_bytes(), cancel, |piece| {
            self.launch(piece)
        })
    }
}

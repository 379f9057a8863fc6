//! Hashes rows on a GPU, a thread to each.
//!
//! A long BLAKE3 row is cut into subtrees, whose chaining values the host joins. A long sponge cannot
//! be cut, and the host is far quicker at it than one GPU thread.

use blake3::hazmat::{self, ChainingValue, HasherExt, Mode};
use gpupool_kernels::hash::{BLOCK_THREADS, LONGEST_ROW, Launch, PTX};
use gpupool_runtime::buffer::{Buffer, Output, Place};
use gpupool_runtime::cuda::{Gpu, Grid, Kernel};
use gpupool_runtime::rows::{Piece, RowBytes, on_gpu};
use gpupool_runtime::{Cancel, Chunk, Error, ErrorKind, Result, Runner, wire};

use super::job::{HashJob, Ragged};
use super::{Algorithm, cpu};

/// Bytes in a subtree.
const LEAF: usize = 8 << 10;

/// The most data of short rows that is on the card at once.
const WINDOW: u64 = 256 << 20;

pub(super) struct GpuRunner {
    gpu: Gpu,
    kernel: Kernel,
    job: HashJob,
}

impl GpuRunner {
    pub fn new(gpu: &Gpu, job: HashJob) -> Result<Self> {
        let name =
            if job.hash.algorithm == Algorithm::Blake3 { c"hash_blake3" } else { c"hash_shake256" };
        Ok(Self { gpu: gpu.clone(), kernel: gpu.kernel(PTX, name)?, job })
    }

    /// Runs the kernel on `chunk`. `adjust` may change a launch for rows that follow one another.
    fn launch(
        &self,
        chunk: &Chunk,
        bytes: RowBytes,
        cancel: &Cancel,
        adjust: impl Fn(Launch) -> Launch + Sync,
    ) -> Result<()> {
        let launch = |&Piece { stream, rows, first, input: data, output, .. }: &Piece| {
            let (width, length) = (bytes.input as u64, bytes.output as u64);
            let launch =
                adjust(Launch { rows, data, spans: 0, width, output, length, period: 0, first });
            let grid = Grid::new(rows.div_ceil(BLOCK_THREADS.into()), BLOCK_THREADS, 0);
            // SAFETY: these are the piece's rows, none is too long, and its stream is waited for.
            unsafe { self.kernel.launch(stream, grid, [launch]) }
        };
        on_gpu(&self.gpu, chunk, bytes, 0, cancel, launch).map(drop)
    }

    fn is_long(&self, bytes: u64) -> bool {
        bytes.max(self.job.hash.length as u64) > LONGEST_ROW as u64
    }

    /// Hashes the `rows` in `data`, which are long. There are several only if they are whole subtrees.
    fn long(&self, data: &Buffer, rows: usize, mut output: Output, cancel: &Cancel) -> Result<()> {
        let (hash, width) = (self.job.hash, data.len() / rows);
        let mut digests = vec![0; rows * hash.length];
        if hash.algorithm == Algorithm::Shake256 || width <= LONGEST_ROW {
            let data = data.to_host()?;
            cpu::plain(hash.algorithm, (data.host_bytes(), &mut digests), None, cancel);
            return cancel.check().and_then(|()| output.write(0, &digests));
        }
        let (period, leaves) = (width / LEAF, data.len() / LEAF);
        let (inputs, outputs) =
            (vec![data.slice(0..leaves * LEAF)], vec![Output::allocate(Place::Host, 32 * leaves)?]);
        let chunk = Chunk { units: 0..leaves as u128, inputs, outputs, ..Chunk::default() };
        self.launch(&chunk, RowBytes { input: LEAF, output: 32 }, cancel, |launch| Launch {
            period: period as u64,
            ..launch
        })?;
        let (values, tail) =
            (chunk.outputs[0].buffer(), data.slice(leaves * LEAF..data.len()).to_host()?);
        let values = values.host_bytes().as_chunks().0.chunks(period);
        for (values, digest) in values.zip(digests.chunks_mut(hash.length)) {
            let mut level: Vec<ChainingValue> = values.into();
            if let Some(tail) = tail.as_host().filter(|tail| !tail.is_empty()) {
                level.push(
                    blake3::Hasher::new()
                        .set_input_offset((period * LEAF) as u64)
                        .update(tail)
                        .finalize_non_root(),
                );
            }
            while level.len() > 2 {
                let join = |pair: &[ChainingValue]| {
                    pair.get(1).map_or(pair[0], |right| {
                        hazmat::merge_subtrees_non_root(&pair[0], right, Mode::Hash)
                    })
                };
                level = level.chunks(2).map(join).collect();
            }
            hazmat::merge_subtrees_root_xof(&level[0], &level[1], Mode::Hash).fill(digest);
        }
        output.write(0, &digests)
    }

    fn long_rows(&self, chunk: &Chunk, width: usize, cancel: &Cancel) -> Result<()> {
        let (rows, length) = ((chunk.units.end - chunk.units.start) as usize, self.job.hash.length);
        let fits = |buffer: &Buffer, row: usize| rows.checked_mul(row) == Some(buffer.len());
        let (data, output) = match (&chunk.inputs[..], &chunk.outputs[..]) {
            ([data], [output]) if fits(data, width) && fits(output.buffer(), length) => {
                (data, output)
            }
            _ => {
                return Err(Error::new(
                    ErrorKind::Fault,
                    "a chunk's buffers do not match its rows",
                ));
            }
        };
        let together = self.job.hash.algorithm == Algorithm::Blake3
            && width > LONGEST_ROW
            && width.is_multiple_of(LEAF);
        let step = if together { rows.max(1) } else { 1 };
        (0..rows).step_by(step).try_for_each(|row| {
            // SAFETY: the parts run one after another.
            let output = unsafe { output.part(row * length..(row + step) * length) };
            self.long(&data.slice(row * width..(row + step) * width), step, output, cancel)
        })
    }

    /// Runs each long row alone, and the short ones between in windows.
    fn ragged(&self, ragged: &Ragged, cancel: &Cancel) -> Result<()> {
        let (mut spans, mut first) = (ragged.spans().peekable(), 0);
        while let Some([start, mut end]) = spans.next() {
            let (is_long, mut last) = (self.is_long(end - start), first + 1);
            while let Some([_, next]) = spans
                .next_if(|[from, to]| !is_long && !self.is_long(to - from) && to - start <= WINDOW)
            {
                (end, last) = (next, last + 1);
            }
            // SAFETY: the parts run one after another.
            let (mut part, data) =
                (unsafe { ragged.part(first..last) }, ragged.slice([start, end]));
            if is_long {
                self.long(&data, 1, part.outputs.remove(0), cancel)?;
            } else {
                let here = Place::Cuda(self.gpu.card());
                let data = if data.address_at(here).is_some() { data } else { data.copy_to(here)? };
                let address =
                    data.address_at(here).expect("it was just put there").wrapping_sub(start);
                self.launch(&part, self.job.bytes(), cancel, |launch| Launch {
                    spans: launch.data,
                    data: address,
                    ..launch
                })?;
            }
            first = last;
        }
        Ok(())
    }
}

impl Runner for GpuRunner {
    fn run(&mut self, chunk: &Chunk, cancel: &Cancel) -> Result<Vec<u8>> {
        match self.job.width {
            Some(width) if self.is_long(width as u64) => self.long_rows(chunk, width, cancel),
            Some(_) => self.launch(chunk, self.job.bytes(), cancel, |launch| launch),
            None => self.ragged(&Ragged::new(chunk, self.job.hash.length)?, cancel),
        }
        .map(|()| wire::encode(&None::<u64>))
    }
}

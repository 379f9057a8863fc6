//! Brings a chunk's rows to a CPU device's threads.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{RowBytes, unpack};
use crate::buffer::{Buffer, Output, Place};
use crate::device::Order;
use crate::{Cancel, Chunk, Cpu, Result, wire};

/// Light work on less than this is over before another thread could wake.
pub const LIGHT_PIECE: usize = 1 << 16;
const LARGEST_PIECE: usize = 1 << 20;

/// Calls `compute(first_row, input, output)` on pieces of `chunk`, and returns the partial result.
///
/// `compute` returns the index in its piece of the first bad row, if any. Both slices are aligned as
/// the rows allow. It may run on the calling thread, so it needs [`Cpu::install`] to use rayon.
pub fn on_cpu(
    cpu: &Cpu,
    chunk: &Chunk,
    bytes: RowBytes,
    smallest_piece: usize,
    cancel: &Cancel,
    compute: impl Fn(u64, &[u8], &mut [u8]) -> Option<usize> + Sync,
) -> Result<Vec<u8>> {
    let compute = |first, inputs: &[&[u8]], output: &mut [u8]| {
        compute(first, inputs[0], output).map(|bad| first + bad as u64)
    };
    on_cpu_with_inputs(cpu, chunk, (1, bytes), smallest_piece, cancel, compute)
        .map(|first_bad| wire::encode(&first_bad))
}

/// As [`on_cpu`], for a chunk with a number of `inputs`. `compute` may return an alarm, which is any
/// number that rises with the row. The lowest is returned.
pub fn on_cpu_with_inputs(
    cpu: &Cpu,
    chunk: &Chunk,
    (inputs, bytes): (usize, RowBytes),
    smallest_piece: usize,
    cancel: &Cancel,
    compute: impl Fn(u64, &[&[u8]], &mut [u8]) -> Option<u64> + Sync,
) -> Result<Option<u64>> {
    let (rows, inputs, output) = unpack(chunk, inputs, bytes)?;
    let row_bytes = inputs.len() * bytes.input + bytes.output;
    let (row_bytes, total) = (row_bytes.max(1), rows * row_bytes);
    let piece_rows =
        (total / (8 * cpu.threads())).clamp(smallest_piece, LARGEST_PIECE).div_ceil(row_bytes);

    let run_piece = |index: usize| -> Result<Option<u64>> {
        cancel.check()?;
        let (start, end) = (index * piece_rows, rows.min((index + 1) * piece_rows));
        let stage = |input: &Buffer| input.slice(start * bytes.input..end * bytes.input).to_host();
        let staged = inputs.iter().map(stage).collect::<Result<Vec<_>>>()?;
        let input = &staged.iter().filter_map(Buffer::as_host).collect::<Vec<_>>();
        // SAFETY: pieces do not overlap.
        let mut output = unsafe { output.part(start * bytes.output..end * bytes.output) };
        let first = chunk.units.start as u64 + start as u64;
        if let Some(output) = output.as_host() {
            Ok(compute(first, input, output))
        } else {
            let mut staged = Output::allocate(Place::Host, output.buffer().len())?;
            let staged = staged.host_bytes();
            let bad = compute(first, input, staged);
            output.write(0, staged).map(|()| bad)
        }
    };

    let first_bad = AtomicU64::new(u64::MAX);
    cpu.share((rows.div_ceil(piece_rows), Order::ByThread), cpu.threads(), |index| {
        run_piece(index).map(|bad| _ = first_bad.fetch_min(bad.unwrap_or(u64::MAX), Relaxed))
    })?;
    let first_bad = Some(first_bad.into_inner()).filter(|&bad| bad != u64::MAX);
    // `compute` may have given up half way.
    cancel.check().map(|()| first_bad)
}

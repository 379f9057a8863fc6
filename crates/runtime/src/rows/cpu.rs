//! Brings a chunk's rows to a CPU device's threads.

use rayon::prelude::*;

use super::{RowBytes, unpack};
use crate::buffer::{Output, Place};
use crate::{Cancel, Chunk, Cpu, Result, wire};

/// Light work on less than this is over before another thread could wake.
pub const LIGHT_PIECE: usize = 1 << 16;
const LARGEST_PIECE: usize = 1 << 20;

/// Calls `compute(first_row, input, output)` on pieces of `chunk`, and returns the partial result.
///
/// `compute` returns the index in its piece of the first bad row, if any. Both slices are aligned as
/// the rows allow. A piece of more than `smallest_piece` bytes may use rayon.
pub fn on_cpu(
    cpu: &Cpu,
    chunk: &Chunk,
    bytes: RowBytes,
    smallest_piece: usize,
    cancel: &Cancel,
    compute: impl Fn(u64, &[u8], &mut [u8]) -> Option<usize> + Sync,
) -> Result<Vec<u8>> {
    let (rows, input, output) = unpack(chunk, bytes)?;
    let (row_bytes, total) =
        ((bytes.input + bytes.output).max(1), input.len() + output.buffer().len());
    let piece_rows =
        (total / (4 * cpu.threads())).clamp(smallest_piece, LARGEST_PIECE).div_ceil(row_bytes);

    let run_piece = |index: usize| -> Result<Option<u64>> {
        cancel.check()?;
        let (start, end) = (index * piece_rows, rows.min((index + 1) * piece_rows));
        let mut input = input.slice(start * bytes.input..end * bytes.input);
        if input.as_host().is_none() {
            let staged = Output::allocate(Place::Host, input.len())?;
            let copy = staged.buffer().clone();
            staged.fill_from(&input)?;
            input = copy;
        }
        let input = input.as_host().expect("it is on the host by now");
        // SAFETY: pieces do not overlap.
        let mut output = unsafe { output.part(start * bytes.output..end * bytes.output) };
        let first = chunk.units.start as u64 + start as u64;
        let bad = if let Some(output) = output.as_host() {
            compute(first, input, output)
        } else {
            let mut staged = Output::allocate(Place::Host, output.buffer().len())?;
            let staged = staged.as_host().expect("it is on the host");
            let bad = compute(first, input, staged);
            output.write(0, staged)?;
            bad
        };
        Ok(bad.map(|bad| first + bad as u64))
    };

    let first_bad = match rows.div_ceil(piece_rows) {
        1 if total <= smallest_piece => run_piece(0)?,
        pieces => {
            let earlier = |a: Option<u64>, b| Ok(a.or(b));
            cpu.install(|| {
                (0..pieces).into_par_iter().map(run_piece).try_reduce(|| None, earlier)
            })??
        }
    };
    // `compute` may have given up half way.
    cancel.check().map(|()| wire::encode(&first_bad))
}

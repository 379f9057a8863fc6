//! The Rows shape: each unit is a row of input, whose output goes to its place in an array.
//!
//! A workload supplies the arithmetic, through [`on_cpu`] and [`on_gpu`], which bring it the rows
//! in pieces. A [`RowsPlan`] connects it to a [`Source`] and a [`Target`].

mod cpu;
mod file;
mod gpu;
mod plan;

use std::ops::Range;

pub use cpu::{LIGHT_PIECE, on_cpu, on_cpu_with_inputs};
pub use file::RowFile;
pub use gpu::{Piece, on_gpu, on_gpu_with_inputs};
pub use plan::{RowsPlan, Speed, Target};

use crate::buffer::{Buffer, Output, Place};
use crate::scheduler::count;
use crate::{Chunk, Error, ErrorKind, Result};

/// Rows of one size.
pub trait Source: Send {
    /// Bytes in a row.
    fn row_bytes(&self) -> usize;

    /// Where the rows are, if they are all in memory as they are.
    fn place(&self) -> Option<Place>;

    /// The most rows that should be read at once.
    fn largest_read(&self) -> u64 {
        u64::MAX
    }

    /// Some rows. Ranges mostly follow one another, but may go back.
    fn read(&mut self, rows: Range<u64>) -> Result<Buffer>;

    /// Some rows of each input, for a job that has several. [`Source::row_bytes`] counts them all.
    fn read_inputs(&mut self, rows: Range<u64>) -> Result<Vec<Buffer>> {
        Ok(vec![self.read(rows)?])
    }
}

/// Bytes in a row of input and of output.
#[derive(Clone, Copy, Debug)]
pub struct RowBytes {
    /// Of each input.
    pub input: usize,
    /// Of output.
    pub output: usize,
}

/// A chunk's rows, inputs and output, once they are known to agree. A chunk may come from another host.
fn unpack(chunk: &Chunk, inputs: usize, bytes: RowBytes) -> Result<(usize, &[Buffer], &Output)> {
    let holds = |buffer: &Buffer, row: usize| {
        count(&chunk.units).checked_mul(row as u128) == Some(buffer.len() as u128)
    };
    let inputs_agree =
        chunk.inputs.len() == inputs && chunk.inputs.iter().all(|input| holds(input, bytes.input));
    match &chunk.outputs[..] {
        [output] if inputs_agree && holds(output.buffer(), bytes.output) => {
            Ok((count(&chunk.units) as usize, &chunk.inputs, output))
        }
        _ => Err(Error::new(ErrorKind::Fault, "a chunk's buffers do not match its rows")),
    }
}

//! Brings a chunk's rows to a GPU, in pieces whose copies and kernels overlap.

use rayon::prelude::*;

use super::{RowBytes, unpack};
use crate::buffer::{Buffer, Output, Place};
use crate::cuda::{COPIERS, Gpu, Memory, Pinned, Stream};
use crate::{Cancel, Chunk, Result, wire};

/// The device memory for one piece, unless a single row needs more.
const PIECE_BYTES: usize = 256 << 20;

/// A lane keeps this much for the next job. It is also the least worth overlapping.
const KEPT_BYTES: usize = 32 << 20;

/// Some rows, on the card. The addresses are valid for the work that is queued on `stream`.
pub struct Piece<'a> {
    /// Where to queue the kernels.
    pub stream: &'a Stream,
    /// The first row's number in the job.
    pub first: u64,
    /// The number of rows.
    pub rows: u64,
    /// The rows of input.
    pub input: u64,
    /// The rows of each input, where there are several.
    pub inputs: Vec<u64>,
    /// The rows of output.
    pub output: u64,
    /// Working room, aligned to 256 bytes.
    pub scratch: u64,
    /// Where a kernel reports a bad row: the lowest row so far, then the address of a flag to set.
    pub alarm: u64,
}

/// Pieces alternate between two lanes, so that one is copied while the other is computed.
struct Lane {
    stream: Stream,
    memory: Option<Memory>,
}

struct Workspace {
    lanes: [Lane; 2],
    alarm: Memory,
    /// Spares the usual job a copy to learn that there was no alarm.
    flag: Pinned,
}

impl Workspace {
    fn new(gpu: &Gpu) -> Result<Self> {
        let lane = || gpu.stream().map(|stream| Lane { stream, memory: None });
        let mut workspace = Self {
            lanes: [lane()?, lane()?],
            alarm: gpu.card().allocate(16)?,
            flag: Pinned::new(gpu, 8)?,
        };
        workspace.reset_alarm()?;
        Ok(workspace)
    }

    fn reset_alarm(&mut self) -> Result<()> {
        // SAFETY: the flag is allocated, and no kernel is running that could write it.
        unsafe { self.flag.ready()?.cast::<u32>().write_volatile(0) };
        self.lanes[0].stream.write(&self.alarm, 0, &[u64::MAX, self.flag.address()])
    }

    /// Waits for the first `lanes`, and returns the first bad row.
    fn finish(&mut self, lanes: usize) -> Result<Option<u64>> {
        for lane in &mut self.lanes[..lanes] {
            lane.stream.synchronize()?;
            lane.memory.take_if(|memory| memory.len() > KEPT_BYTES + 1024);
        }
        // SAFETY: the flag is allocated, and the kernels that could write it have finished.
        if unsafe { (self.flag.address() as *const u32).read_volatile() } == 0 {
            return Ok(None);
        }
        let mut row = [0];
        self.lanes[0].stream.read(&self.alarm, 0, &mut row)?;
        self.reset_alarm().map(|()| Some(row[0]))
    }
}

/// Calls `launch` to queue the kernels for pieces of `chunk`, and returns the partial result.
/// Each row has `scratch_bytes` of working room.
pub fn on_gpu(
    gpu: &Gpu,
    chunk: &Chunk,
    bytes: RowBytes,
    scratch_bytes: usize,
    cancel: &Cancel,
    launch: impl Fn(&Piece) -> Result<()> + Sync,
) -> Result<Vec<u8>> {
    on_gpu_with_inputs(gpu, chunk, (1, bytes), scratch_bytes, cancel, launch)
        .map(|first_bad| wire::encode(&first_bad))
}

/// As [`on_gpu`], for a chunk with a number of `inputs`. It returns the lowest alarm, which is any
/// number that rises with the row.
pub fn on_gpu_with_inputs(
    gpu: &Gpu,
    chunk: &Chunk,
    (inputs, bytes): (usize, RowBytes),
    scratch_bytes: usize,
    cancel: &Cancel,
    launch: impl Fn(&Piece) -> Result<()> + Sync,
) -> Result<Option<u64>> {
    let (rows, inputs, output) = unpack(chunk, inputs, bytes)?;
    let here = Place::Cuda(gpu.card());
    let staged =
        |buffer: &Buffer, row_bytes| if buffer.address_at(here).is_some() { 0 } else { row_bytes };
    let staged_inputs = inputs.iter().map(|input| staged(input, bytes.input)).sum();
    let room = [staged_inputs, staged(output.buffer(), bytes.output), scratch_bytes];
    let row_room = room.iter().sum::<usize>().max(1);
    // Copying threads wait for each other after each piece, so there are only enough to overlap.
    let overlapping = room[0] > 0 && room[1] > 0;
    let piece_bytes = if overlapping {
        (rows * row_room / 8).clamp(KEPT_BYTES, PIECE_BYTES)
    } else {
        PIECE_BYTES
    };
    let piece_rows = (piece_bytes / row_room).clamp(1, rows.max(1));
    let [input_room, output_room, scratch_room] =
        room.map(|bytes| (bytes * piece_rows).next_multiple_of(256));
    let pieces = rows.div_ceil(piece_rows);

    let mut workspace = gpu.lease(|| Workspace::new(gpu))?;
    let lanes = pieces.min(2);
    let needed = input_room + output_room + scratch_room;
    for lane in &mut workspace.lanes[..lanes] {
        if lane.memory.as_ref().is_none_or(|memory| memory.len() < needed) {
            lane.memory = None;
            lane.memory = Some(gpu.card().allocate(needed)?);
        }
    }

    let (alarm, both) = (workspace.alarm.address(), &workspace.lanes);
    let piece = |index: usize| -> (Piece, Vec<Buffer>, Output) {
        let (start, end) = (index * piece_rows, rows.min((index + 1) * piece_rows));
        let Lane { stream, memory } = &both[index % 2];
        let base = memory.as_ref().expect("it was just allocated").address();
        let slice = |input: &Buffer| input.slice(start * bytes.input..end * bytes.input);
        let (inputs, mut free): (Vec<_>, _) = (inputs.iter().map(slice).collect(), base);
        let place = |input: &Buffer| {
            let address = input.address_at(here).unwrap_or(free);
            free += (staged(input, bytes.input) * piece_rows) as u64;
            address
        };
        let addresses: Vec<u64> = inputs.iter().map(place).collect();
        // SAFETY: pieces do not overlap.
        let output = unsafe { output.part(start * bytes.output..end * bytes.output) };
        let piece = Piece {
            stream,
            first: chunk.units.start as u64 + start as u64,
            rows: (end - start) as u64,
            input: addresses.first().copied().unwrap_or(base),
            inputs: addresses,
            output: output.buffer().address_at(here).unwrap_or(base + input_room as u64),
            scratch: base + (input_room + output_room) as u64,
            alarm,
        };
        (piece, inputs, output)
    };
    let is_pipelined = pieces > 1 && output_room > 0;
    let start = |index| {
        let (piece, inputs, _) = piece(index);
        cancel.check()?;
        let upload = |(input, &address): (&Buffer, &u64)| match staged(input, bytes.input) {
            0 => Ok(()),
            // SAFETY: the lane has room, its stream orders all that uses it, and `finish` waits.
            _ => unsafe { gpu.upload(piece.stream, input, address) },
        };
        if is_pipelined {
            inputs.par_iter().zip(&piece.inputs).try_for_each(upload)?;
        } else {
            inputs.iter().zip(&piece.inputs).try_for_each(upload)?;
        }
        launch(&piece)
    };
    let deliver = |index| {
        let (piece, _, output) = piece(index);
        if output_room > 0 {
            // SAFETY: as above.
            unsafe { gpu.download(piece.stream, piece.output, &output)? };
        }
        Ok(())
    };
    let run = || {
        for index in 0..pieces {
            if index > 0 && is_pipelined {
                let (started, delivered) = rayon::join(|| start(index), || deliver(index - 1));
                started.and(delivered)?;
            } else {
                start(index)?;
            }
        }
        pieces.checked_sub(1).map_or(Ok(()), deliver)
    };
    // The copying threads would fall asleep between pieces if another thread led them.
    let ran = if is_pipelined { COPIERS.install(run).flatten() } else { run() };
    let first_bad = workspace.finish(lanes);
    ran.and(first_bad)
}

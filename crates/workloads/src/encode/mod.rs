//! Quantum state encoding: each row of numbers becomes a state vector.

mod bad_row;
mod cpu;
mod gpu;
mod job;
mod loader;
mod reference;
mod request;
mod trials;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use gpupool_runtime::buffer::{Buffer, Output, Place};
use gpupool_runtime::checkpoint::Checkpoint;
use gpupool_runtime::rows::{RowFile, RowsPlan, Source, Target};
use gpupool_runtime::{
    DeviceInfo, Error, ErrorKind, Identity, Kind, Options, Pool, Receipt, Result, Run,
};
use job::{EncodeJob, Family};
pub use loader::{Batch, Batches, Batching, Loader};
pub use request::{Encode, Encoding, Entanglement, Precision, Rotation};
use serde::Serialize;

use crate::table::{Array, Columns, Table, content_hash};
use crate::{Workload, npy};

pub(crate) const WORKLOAD: Workload = Workload {
    name: "encode",
    version: 1,
    rebuild: job::rebuild,
    selftest: trials::selftest,
    bench: trials::bench,
};

/// A state of at least this size is mostly pages that `basis` never has to touch.
const SPARSE_BYTES: usize = 1 << 15;

/// Where states go.
#[derive(Clone, Copy, Default)]
pub enum Destination {
    /// One array: where the input is if that is a card, else on the pool's first GPU, else on the host.
    #[default]
    Default,
    /// One array, here.
    At(Place),
    /// An array on each of the pool's local GPUs, with rows in proportion to its multiprocessors.
    Shards,
}

/// Some rows' states, and which rows they are.
pub type Shard = (Range<u64>, Array);

/// What `gpupool encode` wrote.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Encoded {
    /// The number of states.
    pub rows: u64,
    /// The qubits of each.
    pub qubits: u32,
}

/// A request that has been checked against its table.
struct Encoder<'a> {
    pool: &'a Pool,
    job: EncodeJob,
}

impl<'a> Encoder<'a> {
    fn new(pool: &'a Pool, table: &mut Table, request: &Encode) -> Result<Self> {
        pool.check_process()?;
        Ok(Self { pool, job: EncodeJob { scheme: request.scheme(table)?, blank: false } })
    }

    /// Kinds of device round differently. So under `auto` one kind computes, chosen by where the
    /// data is: GPUs if the input or the output is on one, and CPUs if all is on the host.
    fn kind(&self, input: Option<Place>, output: Option<Place>) -> Option<Kind> {
        let on_card = [input, output].iter().any(|place| matches!(place, Some(Place::Cuda(_))));
        self.pool.is_auto().then_some(if on_card { Kind::Cuda } else { Kind::Cpu })
    }

    /// Runs `rows` of `table`. Returns the first bad row too.
    fn run(
        &self,
        table: &mut Table,
        target: Target,
        devices: &dyn Fn(&DeviceInfo) -> bool,
        identity: Option<Identity>,
        options: &Options,
    ) -> Result<(Run, Receipt, Option<u64>)> {
        let (job, speed, output_bytes) =
            (Arc::new(self.job), &self.job.speed(), self.job.row_bytes().output);
        let rows = 0..table.rows();
        let mut plan = RowsPlan {
            job,
            source: table,
            rows,
            target,
            output_bytes,
            speed,
            devices,
            identity,
            bad_row: None,
        };
        let (run, receipt) = self.pool.run(&mut plan, options)?;
        Ok((run, receipt, plan.bad_row))
    }

    /// Fills `output`, on the device called `only` or on any. Returns the first bad row.
    fn fill(
        &self,
        table: &mut Table,
        output: Output,
        only: Option<&str>,
        options: &Options,
    ) -> Result<Option<u64>> {
        let kind = self.kind(table.place(), output.buffer().location().map(|(place, _)| place));
        let devices = |device: &DeviceInfo| match only {
            Some(id) => device.id == id,
            None => kind.is_none_or(|kind| kind == device.kind),
        };
        let (run, _, bad_row) = self.run(table, Target::Memory(output), &devices, None, options)?;
        if run.complete { Ok(bad_row) } else { Err(Error::interrupted()) }
    }

    fn bytes(&self, rows: u64) -> Result<usize> {
        (rows as usize)
            .checked_mul(self.job.row_bytes().output)
            .ok_or_else(|| Error::input("there are too many rows"))
    }

    /// New states for all of `table`, and the first bad row.
    fn make(
        &self,
        table: &mut Table,
        place: Place,
        only: Option<&str>,
        options: &Options,
    ) -> Result<(Array, Option<u64>)> {
        let bytes = self.bytes(table.rows())?;
        let basis = self.job.family() == Family::Basis;
        let blank = basis && place == Place::Host && self.job.row_bytes().output >= SPARSE_BYTES;
        let buffer = if blank { Buffer::zeros(bytes) } else { Buffer::allocate(place, bytes) };
        let buffer = buffer.map_err(|why| match why.kind() {
            ErrorKind::OutOfMemory => Error::new(ErrorKind::OutOfMemory, format!(
                "the states need {:.1} GiB, which {place} does not have free: spread them over the GPUs with gather=False, \
                 put them in host memory with device=\"cpu\", or take them in batches from a loader",
                bytes as f64 / f64::from(1 << 30)
            )),
            _ => why.at(place),
        })?;
        // SAFETY: the buffer is new, and is handed on only once it is written.
        let output = unsafe { Output::new(buffer.clone()) };
        let bad_row = Self { job: EncodeJob { blank, ..self.job }, ..*self }
            .fill(table, output, only, options)?;
        Ok((
            Array {
                buffer,
                element: self.job.output(),
                shape: [table.rows() as usize, 1 << self.job.scheme.qubits],
            },
            bad_row,
        ))
    }

    /// The states of `table`, or else the number of its first bad row.
    fn encode(
        &self,
        table: &mut Table,
        destination: Destination,
        options: &Options,
    ) -> Result<Result<Vec<Shard>, u64>> {
        let gpus = self.pool.local_gpus();
        let first_gpu = gpus.first().map_or(Place::Host, |(_, gpu)| Place::Cuda(gpu.card()));
        let place = match (destination, table.place()) {
            (Destination::Shards, _) if gpus.len() > 1 => None,
            (Destination::Shards, _) => Some(first_gpu),
            (Destination::At(place), _) | (_, Some(place @ Place::Cuda(_))) => Some(place),
            _ => Some(first_gpu),
        };
        if let Some(place) = place {
            let (array, bad_row) = self.make(table, place, None, options)?;
            return Ok(bad_row.map_or_else(|| Ok(vec![(0..table.rows(), array)]), Err));
        }

        let total: u64 = gpus.iter().map(|(_, gpu)| u64::from(gpu.multiprocessors())).sum();
        let (mut parts, mut before, mut start) = (Vec::new(), 0, 0);
        for (id, gpu) in &gpus {
            before += u64::from(gpu.multiprocessors());
            let end = (table.rows() * before).div_ceil(total);
            if end > start || parts.is_empty() {
                parts.push((start..end, table.part(start..end)?, Place::Cuda(gpu.card()), id));
            }
            start = end;
        }
        let make = |(rows, mut part, place, id): (Range<u64>, Table, Place, &String)| {
            let (array, bad_row) = self.make(&mut part, place, Some(id), options)?;
            Ok(bad_row.map_or_else(|| Ok((rows.clone(), array)), |row| Err(rows.start + row)))
        };
        let shards: Result<Vec<_>> = std::thread::scope(|scope| {
            let first = parts.remove(0);
            let others: Vec<_> = parts.into_iter().map(|part| scope.spawn(|| make(part))).collect();
            let others =
                others.into_iter().map(|thread| thread.join().expect("devices' panics are caught"));
            [make(first)].into_iter().chain(others).collect()
        });
        Ok(shards?.into_iter().collect())
    }
}

/// Encodes every row of `table`, into memory. Only [`Destination::Shards`] gives more than one shard.
pub fn to_memory(
    pool: &Pool,
    table: &mut Table,
    request: &Encode,
    destination: Destination,
    options: &Options,
) -> Result<Vec<Shard>> {
    let encoder = Encoder::new(pool, table, request)?;
    encoder
        .encode(table, destination, options)?
        .map_err(|row| bad_row::explain(&encoder.job.scheme, table, row))
}

/// Encodes every row of `table` into `out`, which has the states' shape and type.
///
/// # Safety
/// `out` must be writable, and nobody else may use it until this returns.
pub unsafe fn into_array(
    pool: &Pool,
    table: &mut Table,
    request: &Encode,
    out: &Array,
    options: &Options,
) -> Result<()> {
    let encoder = Encoder::new(pool, table, request)?;
    let (element, shape) = (encoder.job.output(), [table.rows() as usize, 1 << request.qubits]);
    let refuse = |cause: String| Err(Error::input(cause).at("out"));
    if (out.element, out.shape) != (element, shape) {
        return refuse(format!(
            "it is {} {:?}, and the states are {} {shape:?}",
            out.element.name(),
            out.shape,
            element.name()
        ));
    }
    let (place, address) = out.location();
    if place != Place::Host && !address.is_multiple_of(16) {
        return refuse("it must start at a multiple of 16 bytes".into());
    }
    if table.overlaps(&out.buffer) {
        return refuse("it shares memory with the input".into());
    }
    // SAFETY: the caller's promise.
    let bad_row = encoder.fill(table, unsafe { Output::new(out.buffer.clone()) }, None, options)?;
    bad_row.map_or(Ok(()), |row| Err(bad_row::explain(&encoder.job.scheme, table, row)))
}

/// A job that encodes a file into a `.npy` file, which appears only when whole.
pub struct FileJob<'a> {
    encoder: Encoder<'a>,
    table: Table,
    file: RowFile,
    identity: Option<Identity>,
}

impl<'a> FileJob<'a> {
    /// Checks the request, and reads the input once for its fingerprint.
    pub fn new(
        pool: &'a Pool,
        (input, columns): (&Path, &Columns),
        request: &Encode,
        output: &Path,
        checkpoint: &Checkpoint,
    ) -> Result<Self> {
        let mut table = Table::open(input, columns, pool.observer())?;
        let encoder = Encoder::new(pool, &mut table, request)?;
        let identity = || {
            let title = format!("encode {} -o {}", input.display(), output.display());
            let scheme = bytemuck::bytes_of(&encoder.job.scheme);
            let content = (
                WORKLOAD.name,
                WORKLOAD.version,
                scheme,
                content_hash(input)?,
                columns,
                output.file_name().map(|name| name.as_encoded_bytes()),
            );
            Ok::<_, Error>(Identity::new(title, &content))
        };
        let identity = (*checkpoint != Checkpoint::Off).then(identity).transpose()?;
        let header = npy::header(encoder.job.output(), [table.rows(), 1 << request.qubits]);
        let named = if let Checkpoint::File(path) = checkpoint { path } else { input };
        let file =
            RowFile::open(output, header, encoder.bytes(table.rows())? as u64, &[input, named])?;
        Ok(Self { encoder, table, file, identity })
    }

    /// Runs it, or resumes it.
    pub fn run(self, options: &Options) -> Result<(Encoded, Run, Receipt)> {
        let Self { encoder, mut table, mut file, identity } = self;
        let kind = encoder.kind(None, None);
        let devices = |device: &DeviceInfo| kind.is_none_or(|kind| kind == device.kind);
        let (run, receipt, bad_row) =
            encoder.run(&mut table, Target::File(&mut file), &devices, identity, options)?;
        match bad_row {
            _ if !run.complete => {}
            None => file.commit()?,
            Some(row) => {
                file.discard();
                receipt.delivered();
                return Err(bad_row::explain(&encoder.job.scheme, &mut table, row));
            }
        }
        Ok((Encoded { rows: table.rows(), qubits: encoder.job.scheme.qubits }, run, receipt))
    }
}

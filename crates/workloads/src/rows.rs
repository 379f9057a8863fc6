//! What all Rows workloads share: where their output goes, and how it gets there.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use gpupool_runtime::buffer::{Buffer, Output, Place};
use gpupool_runtime::checkpoint::Checkpoint;
use gpupool_runtime::rows::{RowFile, RowsPlan, Source, Speed, Target};
use gpupool_runtime::{
    DeviceInfo, Error, ErrorKind, Identity, Job, Kind, Options, Pool, Receipt, Result, Run,
    folders, shards, wire,
};

pub use crate::table::Side;
use crate::table::{Array, Columns, Table, content_hash};
use crate::{Element, npy};

/// Where rows of output go.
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

/// Some rows' output, and which rows they are.
pub type Shard = (Range<u64>, Array);

/// A request that has been checked against its table.
pub trait RowJob: Send + Sync {
    /// What the devices run. `blank` says that outputs in this process's memory hold zeros.
    fn job(&self, blank: bool) -> Arc<dyn Job>;

    /// The type of the output, and the elements in a row of it.
    fn output(&self) -> (Element, usize);

    /// A guess at its speed. Without one, chunks start small.
    fn speed(&self, _blank: bool) -> Option<Speed> {
        None
    }

    /// See [`Plan::has_rivals`](gpupool_runtime::Plan::has_rivals).
    fn has_rivals(&self) -> bool {
        false
    }

    /// Its second input, if it has one.
    fn side(&self) -> Option<&Side> {
        None
    }

    /// Whether it writes so little that memory which starts as zeros saves work.
    fn is_sparse(&self) -> bool {
        false
    }

    /// Whether kinds of device round differently.
    fn rounds_by_kind(&self) -> bool {
        false
    }

    /// Says what is wrong with a row that a kernel refused.
    fn explain(&self, table: &mut Table, row: u64) -> Error;

    /// For a checkpoint: the command's name, and all but the input that can change the result.
    fn identity(&self) -> Option<(String, Vec<u8>)>;
}

/// What a user asks of a Rows workload, and the ways to run it.
pub trait RowRequest {
    /// The request once it is checked.
    type Job: RowJob + 'static;

    /// Checks the request against its table.
    fn check(&self, pool: &Pool, table: &mut Table) -> Result<Self::Job>;

    /// Runs every row of `table`, into memory. Only [`Destination::Shards`] gives more than one shard.
    fn to_memory(
        &self,
        pool: &Pool,
        table: &mut Table,
        destination: Destination,
        options: &Options,
    ) -> Result<Vec<Shard>> {
        Rows { pool, job: &self.check(pool, table)?, options }.in_memory(table, destination)
    }

    /// Runs every row of `table` into `out`, which has the output's shape and type.
    ///
    /// # Safety
    /// `out` must be writable, and nobody else may use it until this returns.
    unsafe fn to_array(
        &self,
        pool: &Pool,
        table: &mut Table,
        out: &Array,
        options: &Options,
    ) -> Result<()> {
        let job = &self.check(pool, table)?;
        // SAFETY: the caller's promise.
        unsafe { Rows { pool, job, options }.in_array(table, out) }
    }

    /// The job that runs one file into another.
    fn file_job<'a>(
        &self,
        pool: &'a Pool,
        files: Files,
        checkpoint: &Checkpoint,
    ) -> Result<FileJob<'a>> {
        FileJob::new(pool, files, checkpoint, |table| self.check(pool, table))
    }
}

/// A table whose rows are numbered from `first`.
struct Numbered<'a> {
    table: &'a mut Table,
    first: u64,
}

impl Source for Numbered<'_> {
    fn row_bytes(&self) -> usize {
        self.table.row_bytes()
    }

    fn place(&self) -> Option<Place> {
        self.table.place()
    }

    fn largest_read(&self) -> u64 {
        self.table.largest_read()
    }

    fn read(&mut self, rows: Range<u64>) -> Result<Buffer> {
        self.table.read(rows.start - self.first..rows.end - self.first)
    }
}

/// Runs one job on one pool.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    pub pool: &'a Pool,
    pub job: &'a dyn RowJob,
    pub options: &'a Options,
}

/// Some rows, and the id of the one device that is to compute them, if there is one.
type Part<'a> = (Numbered<'a>, Option<&'a str>);

impl Rows<'_> {
    fn bytes(&self, rows: u64) -> Result<usize> {
        let (element, width) = self.job.output();
        let bytes =
            (rows as usize).checked_mul(width).and_then(|count| count.checked_mul(element.size()));
        bytes.ok_or_else(|| Error::input("there are too many rows"))
    }

    /// Returns the first bad row too.
    fn run(
        &self,
        (mut source, only): Part,
        target: Target,
        blank: bool,
        identity: Option<Identity>,
    ) -> Result<(Run, Receipt, Option<u64>)> {
        // Under `auto` one kind computes, chosen by where the data is and never by timing.
        let output = match &target {
            Target::Memory(output) | Target::Borrowed(output) => output.buffer().location(),
            Target::File(_) => None,
        };
        let on_card = [source.place(), output.map(|(place, _)| place)]
            .iter()
            .any(|place| matches!(place, Some(Place::Cuda(_))));
        let kind = (self.pool.is_auto() && self.job.rounds_by_kind()).then_some(if on_card {
            Kind::Cuda
        } else {
            Kind::Cpu
        });
        let devices = &|device: &DeviceInfo| {
            only.map_or(kind.is_none_or(|kind| kind == device.kind), |id| device.id == id)
        };

        let (job, speed, output_bytes) =
            (self.job.job(blank), self.job.speed(blank), self.bytes(1)?);
        let (rows, mut sided) = (source.first..source.first + source.table.rows(), None);
        let source: &mut dyn Source = match self.job.side() {
            Some(side) => sided.insert(side.beside(source.table)),
            None => &mut source,
        };
        let mut plan = RowsPlan {
            has_rivals: self.job.has_rivals(),
            job,
            source,
            rows,
            target,
            output_bytes,
            speed,
            devices,
            identity,
            bad_row: None,
        };
        let (run, receipt) = self.pool.run(&mut plan, self.options)?;
        Ok((run, receipt, plan.bad_row))
    }

    /// Returns the first bad row.
    fn fill(&self, part: Part, target: Target, blank: bool) -> Result<Option<u64>> {
        let (run, _, bad_row) = self.run(part, target, blank, None)?;
        if run.complete { Ok(bad_row) } else { Err(Error::interrupted()) }
    }

    fn is_blank(&self, place: Place) -> bool {
        place == Place::Host && self.job.is_sparse()
    }

    fn allocate(&self, rows: u64, place: Place) -> Result<Array> {
        let (bytes, (element, width)) = (self.bytes(rows)?, self.job.output());
        let buffer = if self.is_blank(place) {
            Buffer::zeros(bytes)
        } else {
            Buffer::allocate(place, bytes)
        };
        let buffer = buffer.map_err(|why| match why.kind() {
            ErrorKind::OutOfMemory => Error::new(ErrorKind::OutOfMemory, format!(
                "the output needs {:.1} GiB, which {place} does not have free; it can be spread over the GPUs \
                 (gather=False), put in host memory (device=\"cpu\"), or taken in batches (the loader)",
                bytes as f64 / f64::from(1 << 30)
            )),
            _ => why.at(place),
        })?;
        Ok(Array { buffer, element, shape: [rows as usize, width] })
    }

    /// Fills a new `array` from `part`, or else returns its first bad row.
    fn make(&self, part: Part, array: Array) -> Result<Result<Shard, u64>> {
        let rows = part.0.first..part.0.first + part.0.table.rows();
        // SAFETY: the array is handed on only once it is written.
        let target = Target::Memory(unsafe { Output::new(array.buffer.clone()) });
        Ok(self
            .fill(part, target, self.is_blank(array.location().0))?
            .map_or(Ok((rows, array)), Err))
    }

    /// The output of `table`, or else the number of its first bad row.
    pub fn try_in_memory(
        &self,
        table: &mut Table,
        destination: Destination,
    ) -> Result<Result<Vec<Shard>, u64>> {
        let gpus = self.pool.local_gpus();
        let first_gpu = gpus.first().map_or(Place::Host, |(_, gpu)| Place::Cuda(gpu.card()));
        let place = match (destination, table.place()) {
            (Destination::Shards, _)
                if gpus.len() > 1 && self.job.job(false).runs_on(Kind::Cuda) =>
            {
                None
            }
            (Destination::Shards, _) => Some(first_gpu),
            (Destination::At(place), _) | (_, Some(place @ Place::Cuda(_))) => Some(place),
            _ => Some(first_gpu),
        };
        if let Some(place) = place {
            let array = self.allocate(table.rows(), place)?;
            return Ok(self
                .make((Numbered { table, first: 0 }, None), array)?
                .map(|shard| vec![shard]));
        }

        let weights: Vec<_> = gpus.iter().map(|(_, gpu)| gpu.multiprocessors()).collect();
        let mut parts = Vec::new();
        for ((id, gpu), rows) in gpus.iter().zip(shards::split(table.rows(), &weights)) {
            if !rows.is_empty() || parts.is_empty() {
                let array = self.allocate(rows.end - rows.start, Place::Cuda(gpu.card()))?;
                parts.push((rows, array, &**id));
            }
        }
        if table.place().is_none() {
            // The shards read their rows at the same time.
            table.allow_any_order()?;
        }
        let open =
            |(rows, array, id): (Range<u64>, _, _)| Ok((rows.start, table.part(rows)?, array, id));
        let parts = parts.into_iter().map(open).collect::<Result<Vec<_>>>()?;
        let make = |(first, mut table, array, id)| {
            self.make((Numbered { table: &mut table, first }, Some(id)), array)
        };
        let shards: Result<Vec<_>> = shards::side_by_side(parts, make).into_iter().collect();
        Ok(shards?.into_iter().collect())
    }

    /// The output of `table` at `place`, unless the run ends early, and how it ran.
    pub fn with_run(&self, table: &mut Table, place: Place) -> Result<(Option<Array>, Run)> {
        let array = self.allocate(table.rows(), place)?;
        // SAFETY: the array is handed on only once it is written.
        let target = Target::Memory(unsafe { Output::new(array.buffer.clone()) });
        match self.run((Numbered { table, first: 0 }, None), target, self.is_blank(place), None)? {
            (run, _, Some(row)) if run.complete => Err(self.job.explain(table, row)),
            (run, ..) => Ok((run.complete.then_some(array), run)),
        }
    }

    /// The output of `table`. Only [`Destination::Shards`] gives more than one shard.
    pub fn in_memory(&self, table: &mut Table, destination: Destination) -> Result<Vec<Shard>> {
        self.try_in_memory(table, destination)?.map_err(|row| self.job.explain(table, row))
    }

    /// Writes the output of `table` to `out`, which has its shape and type.
    ///
    /// # Safety
    /// `out` must be writable, and nobody else may use it until this returns.
    pub unsafe fn in_array(&self, table: &mut Table, out: &Array) -> Result<()> {
        let (element, width) = self.job.output();
        let (shape, (place, address)) = ([table.rows() as usize, width], out.location());
        let refuse = |cause: String| Err(Error::input(cause).at("out"));
        if (out.element, out.shape) != (element, shape) {
            return refuse(format!(
                "it is {} {:?}, and the output is {} {shape:?}",
                out.element.name(),
                out.shape,
                element.name()
            ));
        }
        let alignment = 1 << self.bytes(1)?.trailing_zeros().min(4);
        if place != Place::Host && !address.is_multiple_of(alignment) {
            return refuse(format!("it must start at a multiple of {alignment} bytes"));
        }
        if table.overlaps(&out.buffer) {
            return refuse("it shares memory with the input".into());
        }
        // SAFETY: the caller's promise.
        let bad_row = self.fill(
            (Numbered { table, first: 0 }, None),
            Target::Borrowed(unsafe { Output::new(out.buffer.clone()) }),
            false,
        )?;
        bad_row.map_or(Ok(()), |row| Err(self.job.explain(table, row)))
    }
}

/// The files of a job that turns one into another.
#[derive(Clone, Copy)]
pub struct Files<'a> {
    /// A `.npy`, Parquet, Arrow or CSV file.
    pub input: &'a Path,
    /// Which of its columns to read.
    pub columns: &'a Columns,
    /// A `.npy` file, which appears only when whole.
    pub output: &'a Path,
}

/// A job from a file to a file, checked and ready to run.
pub struct FileJob<'a> {
    pool: &'a Pool,
    job: Box<dyn RowJob>,
    table: Table,
    file: RowFile,
    identity: Option<Identity>,
}

impl<'a> FileJob<'a> {
    /// Has `check` make the job for the input, which is also read once for its fingerprint.
    pub(crate) fn new<J: RowJob + 'static>(
        pool: &'a Pool,
        Files { input, columns, output }: Files,
        checkpoint: &Checkpoint,
        check: impl FnOnce(&mut Table) -> Result<J>,
    ) -> Result<Self> {
        let mut table = Table::open(input, columns, pool.observer())?;
        let job = Box::new(check(&mut table)?);
        let content =
            |name: Option<&[u8]>| Ok(wire::encode(&(content_hash(input)?, columns, name)));
        Self::of(pool, (table, job), (input, &[], output), checkpoint, content)
    }

    /// The same for a table that is open, and came from `input` and `others`. `content` gives what
    /// tells its rows, and the output of a default checkpoint, from any other.
    pub(crate) fn of(
        pool: &'a Pool,
        (table, job): (Table, Box<dyn RowJob>),
        (input, others, output): (&Path, &[&Path], &Path),
        checkpoint: &Checkpoint,
        content: impl FnOnce(Option<&[u8]>) -> Result<Vec<u8>>,
    ) -> Result<Self> {
        let identity =
            job.identity().filter(|_| *checkpoint != Checkpoint::Off).map(|(command, request)| {
                // Two outputs of one input must not share a default checkpoint.
                let path = (*checkpoint == Checkpoint::Auto)
                    .then(|| folders::resolve(output))
                    .transpose()?;
                let name = path.as_ref().map(|path| path.as_os_str().as_encoded_bytes());
                let content = [request, content(name)?].concat();
                Result::<_>::Ok(Identity::from_bytes(
                    format!("{command} {} -o {}", input.display(), output.display()),
                    &content,
                ))
            });
        let (identity, (element, width)) = (identity.transpose()?, job.output());
        let bytes = Rows { pool, job: &*job, options: &Options::default() }.bytes(table.rows())?;
        let named = if let Checkpoint::File(path) = checkpoint { path } else { input };
        let file = RowFile::open(
            output,
            npy::header(element, [table.rows(), width as u64]),
            bytes as u64,
            &[&[input, named], others].concat(),
        )?;
        Ok(Self { pool, job, table, file, identity })
    }

    /// Runs it, or resumes it. Returns the number of rows too.
    pub fn run(self, options: &Options) -> Result<(u64, Run, Receipt)> {
        let Self { pool, job, mut table, mut file, identity } = self;
        let part = (Numbered { table: &mut table, first: 0 }, None);
        let (run, receipt, bad_row) = Rows { pool, job: &*job, options }.run(
            part,
            Target::File(&mut file),
            false,
            identity,
        )?;
        match bad_row {
            _ if !run.complete => {}
            None => file.commit()?,
            Some(row) => {
                file.discard();
                receipt.delivered();
                return Err(job.explain(&mut table, row));
            }
        }
        Ok((table.rows(), run, receipt))
    }
}

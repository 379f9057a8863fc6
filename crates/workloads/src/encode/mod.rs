//! Quantum state encoding: each row of numbers becomes a state vector.

mod bad_row;
mod cpu;
mod gpu;
mod job;
mod loader;
mod reference;
mod request;
mod trials;

use gpupool_runtime::checkpoint::Checkpoint;
use gpupool_runtime::{Options, Pool, Result};
use job::EncodeJob;
pub use loader::{Batch, Batches, Batching, Loader};
pub use request::{Encode, Encoding, Entanglement, Precision, Rotation};

use crate::Workload;
use crate::rows::{Destination, FileJob, Files, Rows, Shard};
use crate::table::{Array, Table};

pub(crate) const WORKLOAD: Workload = Workload {
    name: "encode",
    version: 1,
    rebuild: job::rebuild,
    selftest: trials::selftest,
    bench: trials::bench,
};

impl Encode {
    fn check(&self, pool: &Pool, table: &mut Table) -> Result<EncodeJob> {
        pool.check_process()?;
        Ok(EncodeJob { scheme: self.scheme(table)?, blank: false })
    }

    /// Encodes every row of `table`, into memory. Only [`Destination::Shards`] gives more than one shard.
    pub fn to_memory(
        &self,
        pool: &Pool,
        table: &mut Table,
        destination: Destination,
        options: &Options,
    ) -> Result<Vec<Shard>> {
        Rows { pool, job: &self.check(pool, table)?, options }.in_memory(table, destination)
    }

    /// Encodes every row of `table` into `out`, which has the states' shape and type.
    ///
    /// # Safety
    /// `out` must be writable, and nobody else may use it until this returns.
    pub unsafe fn to_array(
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

    /// The job that encodes one file into another.
    pub fn file_job<'a>(
        &self,
        pool: &'a Pool,
        files: Files,
        checkpoint: &Checkpoint,
    ) -> Result<FileJob<'a>> {
        FileJob::new(pool, files, checkpoint, |table| self.check(pool, table))
    }
}

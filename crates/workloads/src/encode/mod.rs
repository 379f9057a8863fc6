//! Quantum state encoding: each row of numbers becomes a state vector.

mod bad_row;
mod cpu;
mod gpu;
mod job;
mod loader;
mod reference;
mod request;
mod trials;

use gpupool_runtime::{Pool, Result};
use job::EncodeJob;
pub use loader::{Batch, Batches, Batching, Loader};
pub use request::{Encode, Encoding, Entanglement, Precision, Rotation};

use crate::Workload;
use crate::rows::RowRequest;
use crate::table::Table;

pub(crate) const WORKLOAD: Workload = Workload {
    name: "encode",
    version: 1,
    rebuild: job::rebuild,
    selftest: trials::selftest,
    bench: trials::bench,
};

impl RowRequest for Encode {
    type Job = EncodeJob;

    fn check(&self, pool: &Pool, table: &mut Table) -> Result<EncodeJob> {
        pool.check_process()?;
        Ok(EncodeJob { scheme: self.scheme(table)?, blank: false })
    }
}

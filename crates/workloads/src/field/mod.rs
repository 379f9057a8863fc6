//! Exact arithmetic on arrays of elements of a prime field, and the check of circom witnesses.
//!
//! Operators build a graph (`array`), which becomes a straight-line `program` when a result is asked
//! for (`lower`). Each device cuts that into `passes` for its interpreter.

mod array;
mod check;
mod circom;
mod evaluate;
mod files;
mod formula;
mod job;
mod lower;
mod number;
mod operators;
mod passes;
mod plan;
mod prime;
mod program;
mod runners;
mod trials;
mod values;

use std::sync::Arc;

pub use array::{AtZero, Field, FieldArray};
pub use check::{Witness, WitnessCheck};
pub use circom::R1cs;
pub use files::{ByteOrder, Evaluated, Evaluation, Reading};
pub use gpupool_kernels::modular::U256;
use gpupool_runtime::{Description, Job, Result, wire};
pub use number::decimal;
pub(crate) use number::narrow;
pub use operators::Operand;
pub use prime::Prime;
use serde::{Deserialize, Serialize};
pub use values::Values;

use crate::Workload;

pub(crate) const WORKLOAD: Workload = Workload {
    name: "field",
    version: 1,
    rebuild,
    selftest: trials::selftest,
    bench: trials::bench,
};

/// Either kind of job, as it travels.
#[derive(Serialize, Deserialize)]
enum Request {
    Arithmetic(Prime, Arc<program::Program>),
    Check(Prime),
}

impl Request {
    fn describe(&self) -> Description {
        Description { workload: WORKLOAD.name.into(), bytes: wire::encode(self) }
    }
}

fn rebuild(bytes: &[u8]) -> Result<Arc<dyn Job>> {
    Ok(match wire::decode(bytes)? {
        Request::Arithmetic(prime, program) => Arc::new(job::FieldJob::new(prime, program)?),
        Request::Check(prime) => Arc::new(check::CheckJob(prime)),
    })
}

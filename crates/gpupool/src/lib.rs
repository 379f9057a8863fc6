//! Runs one data-parallel job on all your GPUs and CPUs, with the same answer on any pool, and
//! resumes it after a crash.
//!
//! ```
//! use gpupool::{Labs, Options, Pool, Search};
//!
//! let pool = Pool::new("auto")?;
//! let outcome = pool.search(&Labs::new(27)?, &Search::default(), &Options::default())?;
//! assert_eq!(outcome.result.best[0].score.to_string(), "37");
//! # Ok::<(), gpupool::Error>(())
//! ```
//!
//! For a job of your own, implement [`Reduce`]. One that also runs on GPUs implements
//! [`runtime::Job`] and [`runtime::Plan`], as the built-in workloads do.

mod batch;
pub mod circuit;
#[doc(hidden)]
pub mod cli;
mod color;
mod diagnostics;
mod encode;
mod field;
mod layout;
mod map;
mod pool;
mod profile;
mod report;
mod sort;
pub mod watch;
mod workers;

pub use circuit::{Candidate, Check, Circuit, Simulate};
pub use diagnostics::{BenchRow, SelftestRow};
pub use encode::Encoded;
pub use gpupool_kernels::real::Complex;
pub use gpupool_mesh::{Key, Settings as WorkerSettings, Worker};
pub use gpupool_runtime as runtime;
pub use gpupool_runtime::buffer::Place;
pub use gpupool_runtime::checkpoint::Checkpoint;
pub use gpupool_runtime::telemetry::Telemetry;
pub use gpupool_runtime::{
    DeviceInfo, Ending, Error, ErrorKind, Event, JobEvent, Kind, Observer, Options, Progress,
    Result, Run, Share,
};
pub use gpupool_workloads::Element;
pub use gpupool_workloads::batch::{Algorithm, Hash, Messages, Products};
pub use gpupool_workloads::color::{Color, Colored, Graph, GraphFile, Label};
pub use gpupool_workloads::encode::{
    Batch, Batches, Batching, Encode, Encoding, Entanglement, Loader, Precision, Rotation,
};
pub use gpupool_workloads::field::{
    AtZero, ByteOrder, Field, FieldArray, Operand, Prime, R1cs, Reading, U256, Values, Witness,
    WitnessCheck, decimal,
};
#[doc(hidden)]
pub use gpupool_workloads::kernel::look_in_python_path;
pub use gpupool_workloads::kernel::{Build, Entry, Kernel};
pub use gpupool_workloads::map::Map;
pub use gpupool_workloads::reduce::Reduce;
pub use gpupool_workloads::rows::{Destination, Files, Shard};
pub use gpupool_workloads::search::{
    Best, Closure, Direction, Found, KernelSearch, Labs, MaxCut, Problem, Qubo, QuboFormat, Score,
    Search, Value, Vartype,
};
pub use gpupool_workloads::sort::{FileSort, Sort};
pub use gpupool_workloads::table::{Array, Columns, Labels, Scalar, Table, View, read_labels};
pub use map::Mapped;
pub use pool::{Outcome, Pool};
pub use profile::{Profile, Replicas};
pub use report::{Report, Reported};
pub use sort::Sorted;
pub use workers::{KeySource, sandbox, serve};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct RustPage;

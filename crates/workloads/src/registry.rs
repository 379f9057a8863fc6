//! The list of built-in workloads.

use std::sync::Arc;

use gpupool_runtime::{Description, Error, Job, Pool, Result};

/// Every built-in workload.
pub const WORKLOADS: &[Workload] = &[
    crate::search::WORKLOAD,
    crate::encode::WORKLOAD,
    crate::map::WORKLOAD,
    crate::circuit::WORKLOAD,
    crate::field::WORKLOAD,
    crate::color::WORKLOAD,
    crate::sort::WORKLOAD,
    crate::batch::hash::WORKLOAD,
    crate::batch::scalar::WORKLOAD,
];

/// What the worker, `selftest` and `bench` need to know of a workload.
pub struct Workload {
    /// The name in its jobs' descriptions.
    pub name: &'static str,
    /// Rises whenever its answers could change.
    pub version: u32,
    /// Turns a description's bytes back into a job.
    pub rebuild: fn(&[u8]) -> Result<Arc<dyn Job>>,
    /// Runs each kernel against known answers and the reference.
    pub selftest: fn(&Pool) -> Vec<Check>,
    /// Times each kernel.
    pub bench: fn(&Pool) -> Result<Vec<Measurement>>,
}

/// One case of a self-test.
pub struct Check {
    /// What was tried.
    pub case: String,
    /// How it went.
    pub outcome: Result<()>,
}

/// One case of a benchmark.
pub struct Measurement {
    /// What was timed.
    pub case: String,
    /// How fast it went.
    pub rate: f64,
    /// What the rate counts.
    pub unit: &'static str,
}

/// The job that `description` came from.
pub fn rebuild(description: &Description) -> Result<Arc<dyn Job>> {
    let workload = WORKLOADS.iter().find(|workload| workload.name == description.workload);
    let unknown = || Error::input(format!("there is no workload {:?}", description.workload));
    (workload.ok_or_else(unknown)?.rebuild)(&description.bytes)
}

//! The workloads that a host has.

use std::collections::HashMap;
use std::sync::Arc;

use gpupool_runtime::{Description, Job, Result};

/// The workloads that a host has. Only jobs of these can travel.
#[derive(Clone)]
pub struct Registry {
    /// Each workload's version, by name. Hosts share a job only if theirs are equal.
    pub versions: HashMap<String, u32>,
    /// Turns a description, which came from another host, back into its job.
    pub rebuild: fn(&Description) -> Result<Arc<dyn Job>>,
}

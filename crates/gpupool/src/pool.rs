//! The pool, with a method for each workload.

use std::ops::Range;
use std::sync::Arc;

use gpupool_runtime::{self as runtime, DeviceList};
use gpupool_workloads::{reduce, search};
use serde::Serialize;

use crate::workers::{KeySource, Workers};
use crate::{DeviceInfo, Found, Observer, Options, Problem, Reduce, Result, Run, Search};

/// Devices that run jobs together. Threads may share a pool.
pub struct Pool {
    runtime: Arc<runtime::Pool>,
    pub(crate) workers: Workers,
}

/// What a job returns.
#[derive(Clone, Debug, Serialize)]
pub struct Outcome<T> {
    /// The answer, which is the same on any pool; or the best so far, if the run is not complete.
    pub result: T,
    /// How it ran.
    pub run: Run,
}

impl Pool {
    /// A pool of `devices`, such as `auto` or `cuda:0-3,cpu@2`. Notices go to stderr.
    pub fn new(devices: &str) -> Result<Self> {
        Self::with_observer(devices, Observer::default())
    }

    /// A pool whose notices and progress go to `observer`.
    pub fn with_observer(devices: &str, observer: Observer) -> Result<Self> {
        Self::with_key(devices, KeySource::Default, observer)
    }

    /// A pool that reaches its `tcp://` devices with `key`.
    pub fn with_key(devices: &str, key: KeySource, observer: Observer) -> Result<Self> {
        Self::dormant(devices, key, observer).inspect(|pool| pool.runtime.wake())
    }

    /// The same for one command, which may be over before the NVIDIA driver could start.
    pub(crate) fn dormant(devices: &str, key: KeySource, observer: Observer) -> Result<Self> {
        let list: DeviceList = devices.parse()?;
        let runtime = Arc::new(runtime::Pool::dormant(&list, observer)?);
        let pool = Self { runtime, workers: Workers::new(key) };
        pool.connect(&list).map(|_| pool)
    }

    /// The pool's devices.
    pub fn devices(&self) -> Vec<DeviceInfo> {
        self.runtime.infos()
    }

    /// How the job that ended last without an error ran, for the calls that return only an array.
    pub fn last_run(&self) -> Option<Run> {
        self.runtime.last_run()
    }

    /// The pool underneath, which runs any [`runtime::Plan`].
    pub fn runtime(&self) -> &Arc<runtime::Pool> {
        &self.runtime
    }

    /// Evaluates every key of a problem, and returns the best.
    pub fn search(
        &self,
        problem: &dyn Problem,
        search: &Search,
        options: &Options,
    ) -> Result<Outcome<Found>> {
        let (result, run, receipt) = search::run(&self.runtime, problem, search, options)?;
        receipt.delivered();
        Ok(Outcome { result, run })
    }

    /// Runs a job of your own over `units`, on the pool's local CPU devices.
    ///
    /// ```
    #[doc = include_str!("../examples/own_job.rs")]
    /// ```
    pub fn reduce<R: Reduce>(
        &self,
        job: R,
        units: Range<u128>,
        options: &Options,
    ) -> Result<Outcome<R::Output>> {
        let (result, run) = reduce::run(&self.runtime, job, units, options)?;
        Ok(Outcome { result, run })
    }
}

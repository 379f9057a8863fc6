//! A number of the CPU's threads, as a device.

use std::sync::{Arc, LazyLock, OnceLock};

use rayon::{ThreadPool, ThreadPoolBuilder};
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

use crate::{DeviceInfo, Error, Kind, Result};

/// The host's CPU name and memory size.
static HOST: LazyLock<(String, u64)> = LazyLock::new(|| {
    let wanted = RefreshKind::nothing()
        .with_cpu(CpuRefreshKind::nothing())
        .with_memory(MemoryRefreshKind::nothing().with_ram());
    let Ok(system) = System::new_with_specifics(wanted) else { return ("CPU".into(), 0) };
    let brand = system.cpus().first().map(|cpu| cpu.brand().trim()).filter(|name| !name.is_empty());
    (brand.unwrap_or("CPU").into(), system.total_memory())
});

/// Threads for a runner, started on first use.
#[derive(Clone)]
pub struct Cpu {
    threads: usize,
    pool: Arc<OnceLock<Result<ThreadPool>>>,
    pub(super) passed: Arc<super::Passed>,
}

impl Cpu {
    /// A device of this many threads.
    pub fn new(threads: usize) -> Self {
        Self { threads: threads.max(1), pool: Arc::default(), passed: Arc::default() }
    }

    /// The threads that this process may run at once.
    pub fn available_threads() -> usize {
        std::thread::available_parallelism().map_or(1, usize::from)
    }

    /// The number of threads.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Calls `work`, whose rayon iterators use this device's threads.
    pub fn install<T: Send>(&self, work: impl FnOnce() -> T + Send) -> Result<T> {
        Ok(self.pool()?.install(work))
    }

    pub(super) fn pool(&self) -> Result<&ThreadPool> {
        let pool = self.pool.get_or_init(|| {
            let builder = ThreadPoolBuilder::new().thread_name(|n| format!("gpupool-cpu-{n}"));
            builder.num_threads(self.threads).build().map_err(Error::device)
        });
        pool.as_ref().map_err(Error::clone)
    }

    pub(super) fn info(&self, id: String) -> DeviceInfo {
        DeviceInfo {
            id,
            name: HOST.0.clone(),
            kind: Kind::Cpu,
            uuid: None,
            pci_bus_id: None,
            memory_bytes: HOST.1,
            compute_capability: None,
            processors: self.threads as u32,
            host: None,
        }
    }
}

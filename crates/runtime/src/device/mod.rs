//! The one trait behind which GPUs, CPUs and remote devices stand.

mod cpu;
mod list;
mod local;
mod sandbox;
mod team;

use std::sync::Arc;
use std::time::Duration;

pub use cpu::Cpu;
pub use list::{DeviceList, Worker};
pub use local::LocalDevice;
pub(crate) use local::contain;
pub use sandbox::Sandbox;
use serde::{Deserialize, Serialize};
pub(crate) use team::Order;

use crate::buffer::{Buffer, Place};
use crate::cuda::Gpu;
use crate::{Chunk, Error, Job, Vitals};

/// Something that runs chunks. No method may block: the answers come as [`Report`]s.
pub trait Device: Send + Sync {
    /// What it is.
    fn info(&self) -> &DeviceInfo;

    /// Starts to prepare `job`, then reports [`Report::Ready`] or [`Report::Lost`].
    fn open(&self, job: Arc<dyn Job>, reporter: Reporter) -> Box<dyn Session>;

    /// Whether the costly first set-up, such as a CUDA context, is already paid for.
    fn is_warm(&self) -> bool {
        true
    }

    /// The round trip to it, as measured without any job.
    fn latency(&self) -> Duration {
        Duration::ZERO
    }

    /// Whether it has failed so that only a new process can use it again. This call may block.
    fn is_broken(&self) -> bool {
        false
    }

    /// What its sensors say, if it has any. This call may block.
    fn vitals(&self) -> Option<Vitals> {
        None
    }

    /// Memory where its chunks reach it best, which outlives any job. This call may block.
    ///
    /// A remote device's memory stays on its host, and only its own chunks can read or write it.
    fn allocate(&self, len: usize) -> crate::Result<Buffer> {
        match self.processor() {
            Some(Processor::Gpu(gpu)) => Buffer::allocate(Place::Cuda(gpu.card()), len),
            _ => Buffer::allocate(Place::Host, len),
        }
    }

    /// The hardware, if it is in this process.
    fn processor(&self) -> Option<&Processor> {
        None
    }
}

/// One job on one device. Dropping it cancels the chunks that are left, without waiting.
pub trait Session: Send {
    /// Queues a chunk. Chunks run, and are reported, in order. After a device error the rest are cancelled.
    fn submit(&mut self, id: u64, chunk: Chunk);
}

/// Takes a session's reports, from any thread.
pub type Reporter = Arc<dyn Fn(Report) + Send + Sync>;

/// What a session tells the job.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// It takes chunks.
    Ready {
        /// See [`Runner::granule`](crate::Runner::granule).
        granule: u128,
    },
    /// A chunk is done.
    Finished {
        /// The chunk's id.
        id: u64,
        /// What the runner returned.
        partial: Vec<u8>,
        /// How long the runner took.
        busy: Duration,
    },
    /// A chunk's runner returned an error.
    Failed {
        /// The chunk's id.
        id: u64,
        /// The error.
        error: Error,
    },
    /// It is gone, with all its chunks, through no fault of theirs.
    Lost(Error),
    /// The same, but it may come back. A session that has been ready is over, and it takes a new one
    /// to wait for the device. One that has not keeps trying.
    Away(Error),
}

/// The hardware of a device in this process.
#[derive(Clone)]
pub enum Processor {
    /// Some of the CPU's threads.
    Cpu(Cpu),
    /// A GPU, or a slice of one.
    Gpu(Gpu),
}

impl Processor {
    /// The threads, for a job that runs nowhere else.
    pub fn cpu(&self) -> crate::Result<&Cpu> {
        let Self::Cpu(cpu) = self else {
            return Err(Error::device("Rust code runs only on the CPU"));
        };
        Ok(cpu)
    }

    /// The GPU, for a job that runs nowhere else.
    pub fn gpu(&self) -> crate::Result<&Gpu> {
        let Self::Gpu(gpu) = self else { return Err(Error::device("a CUDA kernel needs a GPU")) };
        Ok(gpu)
    }

    /// Runs `check`, unless one of this `name` has already passed on this device.
    pub fn once(
        &self,
        name: &'static str,
        check: impl FnOnce() -> crate::Result<()>,
    ) -> crate::Result<()> {
        let passed = match self {
            Self::Cpu(cpu) => &cpu.passed,
            Self::Gpu(gpu) => gpu.passed(),
        };
        if !passed.lock().contains(&name) {
            check().map_err(|why| why.at("while it was being tested"))?;
            passed.lock().push(name);
        }
        Ok(())
    }
}

/// The names of the checks that a device has passed.
pub(crate) type Passed = parking_lot::Mutex<Vec<&'static str>>;

/// The kinds of hardware.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// A CPU.
    Cpu,
    /// An NVIDIA GPU.
    Cuda,
}

/// What a device is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceInfo {
    /// Unique in its pool, such as `cuda:0` or `cpu@2`.
    pub id: String,
    /// The product's name.
    pub name: String,
    /// The kind of hardware.
    pub kind: Kind,
    /// A GPU's UUID, as `nvidia-smi -L` prints it.
    pub uuid: Option<String>,
    /// A GPU's place on the bus.
    pub pci_bus_id: Option<String>,
    /// All of the card's or the host's memory.
    pub memory_bytes: u64,
    /// A GPU's architecture, such as `9.0`.
    pub compute_capability: Option<String>,
    /// A GPU's multiprocessors, or a CPU's threads.
    pub processors: u32,
    /// The worker's address, if the device is on another host.
    pub host: Option<String>,
}

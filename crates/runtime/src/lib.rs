//! Runs one job on many devices, and knows nothing of any workload.
//!
//! A workload writes a [`Job`], which is all that devices see, and a [`Plan`], which stays with
//! the caller and merges results. [`Pool::run`] cuts the plan's units into chunks, hands them to
//! its [`Device`]s as the [`scheduler`] decides, and saves progress in a [`checkpoint`].

pub mod buffer;
pub mod checkpoint;
mod cost_book;
pub mod cuda;
pub mod device;
mod eager;
mod error;
mod event;
pub mod folders;
mod job;
mod plan;
mod pool;
pub mod replicas;
pub mod rows;
mod run;
pub mod scheduler;
pub mod shards;
pub mod telemetry;
pub mod wire;

pub use device::{Cpu, Device, DeviceInfo, DeviceList, Kind, Processor};
pub use error::{Error, ErrorKind, Result};
pub use event::{
    DeviceProgress, DeviceState, Event, Finished, JobEvent, Observer, Progress, Vitals,
};
pub use job::{Cancel, Chunk, Description, Job, Runner};
pub use plan::{Estimate, Identity, Plan};
pub use pool::Pool;
pub use run::{Ending, Options, Receipt, Run, Share};

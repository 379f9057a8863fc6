//! Keys as parts of their range, which can be sorted apart.

use std::ops::Range;

use gpupool_kernels::sort::cpu;
use gpupool_runtime::buffer::{Buffer, Output, Place};
use gpupool_runtime::rows::Source;
use gpupool_runtime::{Cpu, DeviceInfo, Error, Kind, Options, Pool, Processor, Result};

use super::gpu::bytes_per_key;
use super::job::{MOST_KEYS, SortJob};

/// The keys in a part, unless that would make too many. A chunk is any run of parts, so they need
/// only be small enough to share out evenly, and to fit in any device. Checkpoints count them.
const PART_KEYS: usize = 1 << 16;
const MOST_PARTS: usize = 1 << 10;

/// Fewer keys than this are not worth sharing.
const SHARED_KEYS: usize = 1 << 20;

/// Every card that is supported has more memory.
const SMALLEST_CARD_BYTES: u64 = 1 << 30;

pub(super) struct Parts {
    pub job: SortJob,
    keys: Buffer,
    /// For an argsort of keys that were moved, where each came from.
    labels: Option<Buffer>,
    /// Where each part starts, and the end. No part is empty.
    pub bounds: Vec<usize>,
}

/// Whether `keys` are too many for one chunk, or are to be shared by devices that the user named.
///
/// Splitting takes longer than one GPU's whole sort does, so `auto` never chooses it for speed.
pub(super) fn should_split(pool: &Pool, job: SortJob, keys: &Buffer) -> bool {
    let count = keys.len() / job.element.size();
    let needed = (count * bytes_per_key(job)) as u64;
    if count < SHARED_KEYS || pool.is_auto() && needed < SMALLEST_CARD_BYTES {
        return false;
    }
    let devices = pool.infos();
    let is_short = |device: &DeviceInfo| device.kind == Kind::Cuda && device.memory_bytes < needed;
    let is_shared = !pool.is_auto() && devices.len() > 1 && keys.as_host().is_some();
    is_shared || count > MOST_KEYS || devices.iter().any(is_short)
}

/// The pool's largest local CPU device, or else all of this host's threads.
fn threads(pool: &Pool) -> Cpu {
    let cpus =
        pool.devices_at_hand().into_iter().filter_map(|device| match device.processor()? {
            Processor::Cpu(cpu) => Some(cpu.clone()),
            Processor::Gpu(_) => None,
        });
    cpus.max_by_key(Cpu::threads).unwrap_or_else(|| Cpu::new(Cpu::available_threads()))
}

impl Parts {
    /// All `keys` as one part, where they are.
    pub fn whole(job: SortJob, keys: &Buffer) -> Self {
        let mut bounds = vec![0, keys.len() / job.element.size()];
        bounds.dedup();
        Self { job, keys: keys.clone(), labels: None, bounds }
    }

    /// Copies `keys` to their parts, in host memory from `allocate`.
    pub fn split(
        pool: &Pool,
        job: SortJob,
        keys: &Buffer,
        options: &Options,
        allocate: impl Fn(usize) -> Result<Output>,
    ) -> Result<Self> {
        let count = keys.len() / job.element.size();
        if count <= PART_KEYS {
            return Ok(Self::whole(job, keys));
        }
        let (keys, mut moved) = (keys.to_host()?, allocate(keys.len())?);
        let mut labels = job.indexed.then(|| allocate(8 * count)).transpose()?;
        let split = |stop: cpu::Stop| {
            let labels =
                labels.as_mut().map(|labels| bytemuck::cast_slice_mut(labels.host_bytes()));
            let (parts, to) = (count.div_ceil(PART_KEYS).min(MOST_PARTS), moved.host_bytes());
            threads(pool).install(|| {
                cpu::split(
                    job.element,
                    keys.host_bytes(),
                    parts,
                    to,
                    labels.unwrap_or_default(),
                    stop,
                )
            })
        };
        let (bounds, false) = crate::stopping::watched(&|| options.is_interrupted(), split) else {
            return Err(Error::interrupted());
        };
        let mut bounds = bounds?;
        bounds.dedup();
        let (keys, labels) = (moved.buffer().clone(), labels.map(|labels| labels.buffer().clone()));
        Ok(Self { job, keys, labels, bounds })
    }
}

impl Source for Parts {
    fn row_bytes(&self) -> usize {
        self.job.element.size() + if self.labels.is_some() { 8 } else { 0 }
    }

    fn place(&self) -> Option<Place> {
        self.keys.location().map(|(place, _)| place)
    }

    fn read(&mut self, rows: Range<u64>) -> Result<Buffer> {
        let size = self.job.element.size();
        Ok(self.keys.slice(rows.start as usize * size..rows.end as usize * size))
    }

    fn read_inputs(&mut self, rows: Range<u64>) -> Result<Vec<Buffer>> {
        let labels = self
            .labels
            .as_ref()
            .map(|labels| labels.slice(rows.start as usize * 8..rows.end as usize * 8));
        Ok([self.read(rows)?].into_iter().chain(labels).collect())
    }
}

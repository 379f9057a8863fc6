//! A sort's plan: that of a Rows job, but with a part of the key range for a unit.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use gpupool_kernels::sort::cpu::UNSHARED_KEYS;
use gpupool_runtime::buffer::Place;
use gpupool_runtime::checkpoint::Barrier;
use gpupool_runtime::rows::{RowsPlan, Source, Speed, Target};
use gpupool_runtime::scheduler::{Cost, Work};
use gpupool_runtime::{
    Chunk, DeviceInfo, Estimate, Identity, Job, Kind, Options, Plan, Pool, Receipt, Result, Run,
};

use super::job::SortJob;
use super::parts::Parts;

/// A CPU has sorted this many keys before a GPU could start, so no other device is asked.
const FEW_KEYS: usize = 1 << 12;

/// How many times as quick as a Rows job's guess the newest cards' bus is.
const FAST_BUS: f64 = 2.5;

struct SortPlan<'a> {
    job: SortJob,
    bounds: Vec<usize>,
    rows: RowsPlan<'a>,
}

/// Sorts `parts` into `target`. The run counts its time from when the splitting `started`.
pub(super) fn run(
    pool: &Pool,
    mut parts: Parts,
    target: Target,
    identity: Option<Identity>,
    options: &Options,
    started: Instant,
) -> Result<(Run, Receipt)> {
    let (job, bounds) = (parts.job, std::mem::take(&mut parts.bounds));
    let count = bounds[bounds.len() - 1];
    let is_local_cpu = |device: &DeviceInfo| device.kind == Kind::Cpu && device.host.is_none();
    let stays = count <= FEW_KEYS
        && parts.place() == Some(Place::Host)
        && pool.devices_at_hand().iter().any(|device| is_local_cpu(device.info()));
    // Caches make a key's cost depend on the length, so each power of two is learned apart.
    let class = if bounds.len() > 2 { 0 } else { count.next_power_of_two() };
    let key = format!("sort/{}/{}/{class}", job.element.name(), job.indexed);
    let rows = RowsPlan {
        has_rivals: false,
        job: Arc::new(job),
        source: &mut parts,
        rows: 0..count as u64,
        // The plan's borrows must all be equally short.
        target: match target {
            Target::File(file) => Target::File(file),
            Target::Memory(output) | Target::Borrowed(output) => Target::Memory(output),
        },
        output_bytes: job.output().size(),
        // This leaves the time of the copies, to which `estimate` adds that of the sorting.
        speed: Some(Speed { key, gpu: f64::INFINITY, cpu: f64::INFINITY }),
        devices: &|device| !stays || is_local_cpu(device),
        identity,
        bad_row: None,
    };
    let options = Options { started: options.started.or(Some(started)), ..options.clone() };
    pool.run(&mut SortPlan { job, bounds, rows }, &options)
}

impl SortPlan<'_> {
    fn rows_of(&self, units: &Range<u128>) -> Range<u128> {
        self.bounds[units.start as usize] as u128..self.bounds[units.end as usize] as u128
    }
}

impl Plan for SortPlan<'_> {
    fn job(&self) -> Arc<dyn Job> {
        self.rows.job()
    }

    fn work(&self) -> Work {
        let parts = self.bounds.len() - 1;
        let keys = (self.bounds[parts] / parts.max(1)).max(1);
        Work {
            unit_weight: keys as f64,
            largest_chunk: (self.rows.work().largest_chunk / keys as u128).max(1),
            repeatable: false,
            ..Work::new(0..parts as u128)
        }
    }

    fn may_use(&self, device: &DeviceInfo) -> bool {
        self.rows.may_use(device)
    }

    /// A device that is never chosen is never measured, so these guesses err on the quick side.
    fn estimate(&self, device: &DeviceInfo) -> Option<Estimate> {
        let (SortJob { element, indexed }, count) = (self.job, self.rows.rows.end as usize);
        let Estimate { key, cost: copies } = self.rows.estimate(device)?;
        let (size, processors) = (element.size() as f64, f64::from(device.processors));
        let item = size + if indexed { 4.0 } else { 0.0 };
        let (setup, overhead, seconds) = match device.kind {
            Kind::Cuda => (0.3, 3e-5 + 1e-5 * size, size * item / (7e9 * processors)),
            Kind::Cpu if count <= UNSHARED_KEYS => (0.0, 1e-6, 3e-9 + 2.5e-10 * item),
            Kind::Cpu => (0.0, 5e-5, (8e-9 + 5e-10 * item) / processors),
        };
        let is_local_gpu = device.kind == Kind::Cuda && device.host.is_none();
        let rate = copies.rate * if is_local_gpu { FAST_BUS } else { 1.0 };
        let copying = self.rows.work().unit_weight / rate;
        Some(Estimate {
            key,
            cost: Cost { setup, overhead, ..Cost::with_rate(1.0 / (seconds + copying)) },
        })
    }

    fn chunk(&mut self, units: Range<u128>, device: &DeviceInfo) -> Result<Chunk> {
        let chunk = self.rows.chunk(self.rows_of(&units), device)?;
        Ok(Chunk { units, ..chunk })
    }

    fn admit(&mut self, units: Range<u128>, _partial: &[u8]) -> Result<()> {
        self.rows.admit_rows(&self.rows_of(&units));
        Ok(())
    }

    fn can_recall(&self) -> bool {
        self.rows.can_recall()
    }

    fn identity(&self) -> Option<Identity> {
        self.rows.identity()
    }

    fn save(&self) -> Vec<u8> {
        self.rows.save()
    }

    fn barrier(&self) -> Option<Barrier> {
        self.rows.barrier()
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        self.rows.restore(saved)
    }
}

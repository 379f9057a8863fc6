//! Arrays that stay on a pool's devices between jobs.
//!
//! An array is cut into shards, each in the memory of one device. Work on it is one job for each
//! shard, which only that device may run, and all of these run side by side.

use std::ops::Range;
use std::sync::Arc;

use crate::buffer::{Buffer, Place};
use crate::{Device, DeviceInfo, Error, ErrorKind, Kind, Pool, Result};

/// Some rows of an array, and the id of the device that works on them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    /// The rows.
    pub rows: Range<u64>,
    /// The device.
    pub device: String,
}

/// A part, and its memory.
#[derive(Clone, Debug)]
pub struct Shard {
    /// Which rows it has, and where.
    pub part: Part,
    /// The rows' bytes.
    pub buffer: Buffer,
}

/// The rows that are too few to be worth a device of each kind.
#[derive(Clone, Copy, Debug)]
pub struct Thresholds {
    /// A shorter array stays with a local CPU, if the pool has one.
    pub leaving_cpu: u64,
    /// A CPU device joins others only for this many rows each.
    pub cpu_shard: u64,
    /// The same for a GPU.
    pub gpu_shard: u64,
}

/// `rows` cut in proportion to `weights`, in order. A range may be empty.
pub fn split(rows: u64, weights: &[u32]) -> Vec<Range<u64>> {
    let total = weights.iter().copied().map(u128::from).sum::<u128>().max(1);
    let (mut before, mut end) = (0, 0);
    let next = |&weight: &u32| {
        before += u128::from(weight);
        let start = std::mem::replace(&mut end, (u128::from(rows) * before).div_ceil(total) as u64);
        start..end
    };
    weights.iter().map(next).collect()
}

/// The shards of a new array, with unspecified contents. A device that fails to give one, such as a
/// worker's that is gone, is left out with a notice.
pub fn allocate(
    pool: &Pool,
    rows: u64,
    row_bytes: usize,
    thresholds: Thresholds,
) -> Result<Vec<Shard>> {
    let devices =
        if rows < thresholds.leaving_cpu { pool.devices_at_hand() } else { pool.devices() };
    let mut devices: Vec<_> = devices.iter().map(|device| device.info().clone()).collect();
    loop {
        let parts = layout(devices.clone(), rows, thresholds)?;
        let allocate = |part: Part| part.allocate(pool, row_bytes).map_err(|why| (part, why));
        let (part, why) = match parts.into_iter().map(allocate).collect() {
            Ok(shards) => return Ok(shards),
            Err(failure) => failure,
        };
        devices.retain(|device| device.id != part.device);
        if why.kind() != ErrorKind::Device || devices.is_empty() {
            return Err(why);
        }
        pool.observer().notice(format!("an array leaves out {why}"));
    }
}

/// Where an array of `rows` goes. It depends on no timing, so arrays of one length lie alike.
///
/// GPUs take all of it if there are any, since a shard on a CPU would hold up every operation.
fn layout(mut devices: Vec<DeviceInfo>, rows: u64, thresholds: Thresholds) -> Result<Vec<Part>> {
    // Local devices first, and then the larger ones.
    devices.sort_by_key(|device| (device.host.is_some(), u32::MAX - device.processors));
    let has = |kind, local: bool| {
        devices.iter().any(|device| device.kind == kind && (!local || device.host.is_none()))
    };
    let stays = rows < thresholds.leaving_cpu && has(Kind::Cpu, true);
    let (kind, least) = match has(Kind::Cuda, false) && !stays {
        true => (Kind::Cuda, thresholds.gpu_shard),
        false => (Kind::Cpu, thresholds.cpu_shard),
    };
    devices.retain(|device| device.kind == kind);
    devices.truncate((rows / least.max(1)).max(1).try_into().unwrap_or(usize::MAX));
    if devices.is_empty() {
        return Err(Error::device("the pool has no devices"));
    }
    let weights: Vec<_> = devices.iter().map(|device| device.processors).collect();
    let parts = split(rows, &weights).into_iter().zip(devices);
    let parts = parts.filter(|(part, _)| !part.is_empty() || rows == 0);
    Ok(parts.map(|(rows, device)| Part { rows, device: device.id }).collect())
}

impl Part {
    /// The number of rows.
    pub fn count(&self) -> u64 {
        self.rows.end - self.rows.start
    }

    /// A shard with unspecified contents. If its device is full it gets this host's memory, from
    /// which its rows then travel for each job.
    pub fn allocate(&self, pool: &Pool, row_bytes: usize) -> Result<Shard> {
        let len = (self.count() as usize).saturating_mul(row_bytes);
        let buffer = match self.find(pool)?.allocate(len) {
            Err(why) if why.kind() == ErrorKind::OutOfMemory => {
                let buffer = Buffer::allocate(Place::Host, len)?;
                let why = why.at(&self.device);
                pool.observer().notice(format!("a shard stays in this host's memory: {why}"));
                buffer
            }
            allocated => allocated.map_err(|why| why.at(&self.device))?,
        };
        Ok(Shard { part: self.clone(), buffer })
    }

    fn find(&self, pool: &Pool) -> Result<Arc<dyn Device>> {
        let found =
            pool.devices_at_hand().into_iter().find(|device| device.info().id == self.device);
        found.ok_or_else(|| self.lost("it has left the pool"))
    }

    fn lost(&self, why: &str) -> Error {
        let Range { start, end } = self.rows;
        Error::device(format!("rows {start}..{end} of the array are lost: {why}")).at(&self.device)
    }
}

impl Shard {
    /// Fails if its only copy is known to be out of reach.
    pub fn check(&self, pool: &Pool) -> Result<()> {
        if self.buffer.is_lost() {
            return Err(self.part.lost("the connection to its worker broke"));
        }
        self.part.find(pool).map(drop)
    }
}

/// Calls `run` for all `parts` at once, the first on the caller's own thread.
pub fn side_by_side<P: Send, T: Send>(parts: Vec<P>, run: impl Fn(P) -> T + Sync) -> Vec<T> {
    let (mut parts, run) = (parts.into_iter(), &run);
    let Some(first) = parts.next() else { return Vec::new() };
    std::thread::scope(|scope| {
        let others: Vec<_> = parts.map(|part| scope.spawn(move || run(part))).collect();
        let others = others.into_iter().map(|thread| thread.join());
        let others = others.map(|ran| ran.unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        [run(first)].into_iter().chain(others).collect()
    })
}

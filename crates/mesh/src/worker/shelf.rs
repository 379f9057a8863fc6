//! The shards that clients keep on this worker between jobs.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use gpupool_runtime::buffer::Buffer;
use gpupool_runtime::{Error, ErrorKind, Kind, Result};
use parking_lot::Mutex;
use tokio::task::block_in_place;

use super::Host;
use crate::protocol::{Allocate, Allocated, Held, allocated::Outcome, holding::Request, violation};

/// The most shards of one client.
const MOST_SHARDS: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Shelf {
    shards: Mutex<HashMap<u64, Buffer>>,
    numbered: AtomicU64,
}

impl Shelf {
    pub fn len(&self) -> usize {
        self.shards.lock().len()
    }

    /// Puts the buffers that `held` names in their places among the others.
    pub fn fill_in<T>(
        &self,
        buffers: &mut Vec<T>,
        held: &[Held],
        wrap: impl Fn(Buffer) -> T,
    ) -> Result<()> {
        for &Held { position, shard, offset, size } in held {
            let found = self.shards.lock().get(&shard).cloned();
            let shard = found.ok_or_else(|| Error::device("the worker has no such shard"))?;
            let end = offset.checked_add(size).filter(|&end| end <= shard.len() as u64);
            let end = end.filter(|_| position as usize <= buffers.len());
            let end =
                end.ok_or_else(|| violation("a buffer lies outside its shard or its list"))?;
            buffers.insert(position as usize, wrap(shard.slice(offset as usize..end as usize)));
        }
        Ok(())
    }
}

/// One `Hold` call. Dropping it frees its shards.
pub(super) struct Tenant {
    host: Arc<Host>,
    shards: HashSet<u64>,
}

impl Tenant {
    pub fn new(host: Arc<Host>) -> Self {
        Self { host, shards: HashSet::new() }
    }

    /// Carries out a request, and returns its answer if it has one.
    pub fn serve(&mut self, request: Request) -> Option<Allocated> {
        // A GPU's driver may take milliseconds over either.
        let outcome = block_in_place(|| match request {
            Request::Allocate(wanted) => Some(self.allocate(&wanted)),
            Request::Release(shard) => {
                self.release(shard);
                None
            }
        })?;
        let refusal = |error: Error| Outcome::Error(error.into());
        Some(Allocated { outcome: Some(outcome.map_or_else(refusal, Outcome::Shard)) })
    }

    fn allocate(&mut self, Allocate { device, size }: &Allocate) -> Result<u64> {
        if self.shards.len() >= MOST_SHARDS {
            let why = format!("a worker keeps at most {MOST_SHARDS} shards for a client");
            return Err(Error::new(ErrorKind::OutOfMemory, why));
        }
        let buffer = match self.host.device(device)? {
            device if device.info().kind == Kind::Cpu => self.host.memory.hold(*size)?,
            device => device.allocate(*size as usize)?,
        };
        let number = self.host.shelf.numbered.fetch_add(1, Relaxed);
        self.host.shelf.shards.lock().insert(number, buffer);
        self.shards.insert(number);
        Ok(number)
    }

    fn release(&mut self, shard: u64) {
        if self.shards.remove(&shard) {
            // Freed only once the lock is released.
            let _freed = self.host.shelf.shards.lock().remove(&shard);
        }
    }
}

impl Drop for Tenant {
    fn drop(&mut self) {
        self.shards.clone().into_iter().for_each(|shard| self.release(shard));
    }
}

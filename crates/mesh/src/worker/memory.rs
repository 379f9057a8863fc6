//! The host memory that a worker gives to clients' data: a budget, and a cache within it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use gpupool_runtime::buffer::{Buffer, Output, Place};
use gpupool_runtime::{Error, ErrorKind, Result};
use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

/// The least that a buffer is charged, so that the budget bounds their number too.
const SMALLEST_CHARGE: u64 = 1 << 10;

pub(super) type Digest = [u8; 32];

pub(super) struct Memory {
    limit: u64,
    used: Arc<AtomicU64>,
    cache: Mutex<Cache>,
}

struct Cache {
    kept: LruCache<Digest, Buffer>,
    bytes: u64,
    /// Contents that are on their way, for which every other session waits.
    coming: HashMap<Digest, Weak<OnceCell<Buffer>>>,
}

/// Goes back to the budget when the last user of its buffer lets go.
struct Charge(u64, Arc<AtomicU64>);

impl Drop for Charge {
    fn drop(&mut self) {
        self.1.fetch_sub(self.0, Relaxed);
    }
}

impl Cache {
    fn evict(&mut self) -> bool {
        self.kept.pop_lru().map(|(_, buffer)| self.bytes -= buffer.len() as u64).is_some()
    }
}

impl Memory {
    pub fn new(limit: Option<u64>) -> Self {
        let cache = Cache { kept: LruCache::unbounded(), bytes: 0, coming: HashMap::new() };
        let limit = limit.unwrap_or_else(|| installed() / 2);
        Self { limit, used: Arc::default(), cache: Mutex::new(cache) }
    }

    /// Room for `size` bytes, for which the cache gives way.
    pub fn allocate(&self, size: u64) -> Result<Output> {
        let cost = size.max(SMALLEST_CHARGE);
        let fits = |used: u64| used.checked_add(cost).filter(|&total| total <= self.limit);
        while self.used.fetch_update(Relaxed, Relaxed, fits).is_err() {
            if cost > self.limit || !self.cache.lock().evict() {
                let limit = self.limit;
                let why = format!("no room for {size} bytes in the worker's --memory of {limit}");
                return Err(Error::new(ErrorKind::OutOfMemory, why));
            }
        }
        let (charge, len) = (Charge(cost, self.used.clone()), size as usize);
        // Few sizes mean that freed blocks fit again, which saves their page faults.
        let block = Buffer::allocate(
            Place::Host,
            len.next_multiple_of(len.next_power_of_two().div_ceil(4)),
        )?;
        let address = block.address_at(Place::Host).expect("it is on the host");
        // SAFETY: the block is new, at least this long, and kept alive as the owner.
        Ok(unsafe {
            Output::new(Buffer::borrow(Place::Host, address, len, Arc::new((block, charge))))
        })
    }

    /// The contents that hash to `digest`. Only if nobody has them or is getting them does `fetch` run.
    pub async fn cached(
        &self,
        digest: Digest,
        fetch: impl Future<Output = Result<Buffer>>,
    ) -> Result<Buffer> {
        let coming = {
            let mut cache = self.cache.lock();
            if let Some(buffer) = cache.kept.get(&digest) {
                return Ok(buffer.clone());
            }
            cache.coming.retain(|_, cell| cell.strong_count() > 0);
            let cell = cache.coming.get(&digest).and_then(Weak::upgrade).unwrap_or_default();
            cache.coming.insert(digest, Arc::downgrade(&cell));
            cell
        };
        let fetch_and_keep = || async {
            let buffer = fetch.await?;
            let hashed = tokio::task::spawn_blocking(|| buffer.reused()).await;
            let buffer = hashed.map_err(Error::device)??;
            if buffer.digest() != Some(&digest) {
                return Err(Error::input("an input changed while the job was reading it"));
            }
            self.keep(digest, &buffer);
            Ok(buffer)
        };
        coming.get_or_try_init(fetch_and_keep).await.cloned()
    }

    fn keep(&self, digest: Digest, buffer: &Buffer) {
        let (mut cache, size, room) = (self.cache.lock(), buffer.len() as u64, self.limit / 4);
        if size <= room && cache.kept.put(digest, buffer.clone()).is_none() {
            cache.bytes += size;
            while cache.bytes > room && cache.evict() {}
        }
    }
}

/// The memory of the host, or of the container if that is less.
fn installed() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory)
}

//! The host memory that a worker gives to clients' data: a budget, and a cache within it.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use gpupool_runtime::buffer::{Buffer, Output, Place, Ram};
use gpupool_runtime::{Error, ErrorKind, Result};
use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::{Notify, OnceCell};

/// The least that a buffer is charged, so that the budget bounds their number too.
const SMALLEST_CHARGE: u64 = 1 << 10;

pub(super) type Digest = [u8; 32];

pub(super) struct Memory {
    limit: u64,
    usage: Arc<Usage>,
    cache: Mutex<Cache>,
    /// Each reservation that is waiting holds a clone.
    waiters: Arc<()>,
    /// Serves them in order. A chunk that overtook an earlier one of its session would hold room
    /// that it cannot give back before that one has run.
    turn: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Usage {
    bytes: AtomicU64,
    /// Those of them that are in shards, for which it is no use to wait.
    held: AtomicU64,
    /// Some are free again, or can be freed.
    eased: Notify,
}

/// A buffer that is wanted: its size, and its hash if the cache may have it.
pub(super) type Want = (u64, Option<Digest>);

/// What a [`Want`] gets.
pub(super) enum Grant {
    Cached(Buffer),
    Room(Charge),
}

struct Cache {
    kept: LruCache<Digest, Buffer>,
    bytes: u64,
    /// Contents that are on their way, for which every other session waits.
    coming: HashMap<Digest, Weak<OnceCell<Buffer>>>,
}

/// Goes back to the budget when the last user of its buffer lets go.
pub(super) struct Charge {
    size: u64,
    is_held: bool,
    usage: Arc<Usage>,
}

fn cost(size: u64) -> u64 {
    size.max(SMALLEST_CHARGE)
}

impl Charge {
    /// The buffer that it pays for.
    pub fn allocate(self) -> Result<Output> {
        let len = self.size as usize;
        // Few sizes mean that freed blocks fit again, which saves their page faults.
        let block = Buffer::allocate(
            Place::Host,
            len.next_multiple_of(len.next_power_of_two().div_ceil(4)),
        )?;
        let address = block.address_at(Place::Host).expect("it is on the host");
        // SAFETY: the block is new, at least this long, and kept alive as the owner.
        Ok(unsafe {
            Output::new(Buffer::borrow(Place::Host, address, len, Arc::new((block, self))))
        })
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        if self.is_held {
            self.usage.held.fetch_sub(cost(self.size), Relaxed);
        }
        self.usage.bytes.fetch_sub(cost(self.size), Relaxed);
        self.usage.eased.notify_one();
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
        let limit = limit.unwrap_or_else(|| Ram::read().map_or(u64::MAX, |ram| ram.installed) / 2);
        let (usage, waiters, turn) = Default::default();
        Self { limit, usage, cache: Mutex::new(cache), waiters, turn }
    }

    /// Grants all of `wants` at once, so that nobody waits for room while holding some. It fails
    /// only if they could never fit. Its first poll takes its place in the line.
    pub async fn reserve(&self, wants: Vec<Want>) -> Result<Vec<Grant>> {
        let total = wants.iter().fold(0u64, |total, &(size, _)| total.saturating_add(cost(size)));
        let could_fit = || match total > self.limit.saturating_sub(self.usage.held.load(Relaxed)) {
            true => Err(self.no_room(total)),
            false => Ok(()),
        };
        could_fit()?;
        if Arc::strong_count(&self.waiters) == 1
            && let Some(grants) = self.grant(&wants)
        {
            return Ok(grants);
        }
        let _waiting = self.waiters.clone();
        // Otherwise tokio may have a busy task yield before it has joined the line.
        let _turn = tokio::task::unconstrained(self.turn.lock()).await;
        loop {
            could_fit()?;
            match self.grant(&wants) {
                Some(grants) => return Ok(grants),
                None => self.usage.eased.notified().await,
            }
        }
    }

    /// Room for a shard, at once or not at all. Shards get at most half, so that chunks still run.
    pub fn hold(&self, size: u64) -> Result<Buffer> {
        let fits = |held: u64| held.checked_add(cost(size)).filter(|&held| held <= self.limit / 2);
        self.usage.held.try_update(Relaxed, Relaxed, fits).map_err(|_| self.no_room(size))?;
        let Some(Grant::Room(mut charge)) =
            self.grant(&[(size, None)]).and_then(|mut all| all.pop())
        else {
            self.usage.held.fetch_sub(cost(size), Relaxed);
            return Err(self.no_room(size));
        };
        charge.is_held = true;
        // Whoever is waiting may now never fit.
        self.usage.eased.notify_one();
        Ok(charge.allocate()?.buffer().clone())
    }

    fn no_room(&self, size: u64) -> Error {
        let why = format!("no room for {size} bytes in the worker's --memory of {}", self.limit);
        Error::new(ErrorKind::OutOfMemory, why)
    }

    /// All of `wants`, if there is room once the cache has given way.
    fn grant(&self, wants: &[Want]) -> Option<Vec<Grant>> {
        let mut cache = self.cache.lock();
        let look_up = |(size, digest): &Want| {
            cache.kept.get(digest.as_ref()?).filter(|kept| kept.len() as u64 == *size).cloned()
        };
        let found: Vec<_> = wants.iter().map(look_up).collect();
        let missing = wants.iter().zip(&found).filter(|(_, found)| found.is_none());
        let total: u64 = missing.map(|(&(size, _), _)| cost(size)).sum();
        let fits = |used: u64| used.checked_add(total).filter(|&used| used <= self.limit);
        // What was found is now the newest, and evicting it would free nothing.
        let hits = wants.iter().zip(&found).filter(|(_, found)| found.is_some());
        let in_use = hits.map(|((_, digest), _)| digest).collect::<HashSet<_>>().len();
        while self.usage.bytes.try_update(Relaxed, Relaxed, fits).is_err() {
            if cache.kept.len() <= in_use || !cache.evict() {
                return None;
            }
        }
        let room = |size| Grant::Room(Charge { size, is_held: false, usage: self.usage.clone() });
        let grants = wants.iter().zip(found);
        Some(
            grants
                .map(|(&(size, _), found)| found.map_or_else(|| room(size), Grant::Cached))
                .collect(),
        )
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
            self.usage.eased.notify_one();
        }
    }
}

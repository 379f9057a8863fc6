//! A table's states in batches, made ahead of their use.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError};
use gpupool_runtime::{Cancel, Error, ErrorKind, Options, Pool, Result};

use super::job::EncodeJob;
use super::{Encode, bad_row};
use crate::rows::{Destination, RowRequest, Rows, Shard};
use crate::table::Table;

/// How a loader cuts and orders rows.
#[derive(Clone, Copy)]
pub struct Batching {
    /// Rows in a batch.
    pub size: u64,
    /// With a seed, each epoch has the rows in a new order.
    pub shuffle: Option<u64>,
    /// Whether to leave out a last batch that is short.
    pub drop_last: bool,
    /// Batches that are made before they are asked for; at least 1.
    pub prefetch: usize,
    /// Where the states go.
    pub destination: Destination,
}

impl Batching {
    /// Batches of `size` rows, in order, two ahead.
    pub fn new(size: u64) -> Self {
        Self {
            size,
            shuffle: None,
            drop_last: false,
            prefetch: 2,
            destination: Destination::Default,
        }
    }
}

/// Some rows' states.
pub struct Batch {
    /// The rows' numbers in the table, for looking up their labels.
    pub rows: Vec<u64>,
    /// The states. Ranges count within the batch.
    pub shards: Vec<Shard>,
}

/// Encodes a table batch by batch, for any number of epochs.
#[derive(Clone)]
pub struct Loader {
    pool: Arc<Pool>,
    job: EncodeJob,
    table: Arc<Mutex<Table>>,
    rows: u64,
    batching: Batching,
}

impl Loader {
    /// Checks the request. No row is read yet.
    pub fn new(
        pool: Arc<Pool>,
        mut table: Table,
        request: &Encode,
        batching: Batching,
    ) -> Result<Self> {
        if batching.size == 0 || !(1..=1024).contains(&batching.prefetch) {
            return Err(Error::input(
                "the batch size must be at least 1, and prefetch from 1 to 1024",
            ));
        }
        let job = request.check(&pool, &mut table)?;
        Ok(Self { pool, job, rows: table.rows(), table: Arc::new(Mutex::new(table)), batching })
    }

    /// The table's rows.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// Batches in an epoch.
    pub fn batches(&self) -> u64 {
        if self.batching.drop_last {
            self.rows / self.batching.size
        } else {
            self.rows.div_ceil(self.batching.size)
        }
    }

    /// All batches of an epoch.
    pub fn epoch(&self, epoch: u64) -> Result<Batches> {
        self.share_of_epoch(epoch, 0, 1)
    }

    /// Every `workers`-th batch of an epoch, from batch `worker` on.
    pub fn share_of_epoch(&self, epoch: u64, worker: u64, workers: usize) -> Result<Batches> {
        self.pool.check_process()?;
        // The thread holds one more while it waits to hand it over.
        let (ready, batches) = crossbeam_channel::bounded(self.batching.prefetch - 1);
        let (loader, cancel) = (self.clone(), Cancel::default());
        let cancelled = cancel.clone();
        let options = Options {
            interrupt: Some(Arc::new(move || cancelled.check().is_err())),
            ..Options::unsaved()
        };
        let make_all = move || {
            let order = loader.order(epoch);
            for index in (worker..loader.batches()).step_by(workers.max(1)) {
                let batch = loader.batch(order.as_deref(), index, &options);
                let failed = batch.is_err();
                if ready.send(Some(batch)).is_err() || failed {
                    break;
                }
            }
            let _ = ready.send(None);
        };
        let thread = std::thread::Builder::new().name("gpupool-loader".into()).spawn(make_all);
        thread.map_err(|error| Error::new(ErrorKind::System, error))?;
        Ok(Batches { batches: Some(batches), cancel })
    }

    fn order(&self, epoch: u64) -> Option<Vec<u64>> {
        let seed =
            blake3::hash(bytemuck::bytes_of(&[self.batching.shuffle?.to_le(), epoch.to_le()]));
        let mut order: Vec<u64> = (0..self.rows).collect();
        fastrand::Rng::with_seed(bytemuck::pod_read_unaligned(&seed.as_bytes()[..8]))
            .shuffle(&mut order);
        Some(order)
    }

    fn batch(&self, order: Option<&[u64]>, index: u64, options: &Options) -> Result<Batch> {
        let places = index * self.batching.size
            ..self.rows.min((index + 1).saturating_mul(self.batching.size));
        let table = || self.table.lock().unwrap_or_else(PoisonError::into_inner);
        let (rows, mut part) = match order {
            None => (places.clone().collect::<Vec<_>>(), table().part(places)?),
            Some(order) => {
                let (rows, mut table) =
                    (&order[places.start as usize..places.end as usize], table());
                table.allow_any_order()?;
                (rows.into(), table.pick(rows)?)
            }
        };
        match (Rows { pool: &self.pool, job: &self.job, options })
            .try_in_memory(&mut part, self.batching.destination)?
        {
            Ok(shards) => Ok(Batch { rows, shards }),
            Err(bad) => Err(bad_row::explain(&self.job.scheme, &mut table(), rows[bad as usize])),
        }
    }
}

/// One epoch's batches, in order. Dropping it stops the work ahead.
pub struct Batches {
    batches: Option<Receiver<Option<Result<Batch>>>>,
    cancel: Cancel,
}

impl Batches {
    /// The next batch. It asks `options` whether to give up waiting.
    pub fn next_or_interrupt(&mut self, options: &Options) -> Option<Result<Batch>> {
        loop {
            match self.batches.as_ref()?.recv_timeout(Duration::from_millis(20)) {
                Ok(Some(batch)) => return Some(batch),
                Ok(None) => self.batches = None,
                Err(RecvTimeoutError::Timeout) if options.is_interrupted() => {
                    return Some(Err(Error::interrupted()));
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    self.batches = None;
                    return Some(Err(Error::new(ErrorKind::Fault, "the loader's thread panicked")));
                }
            }
        }
    }
}

impl Iterator for Batches {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_or_interrupt(&Options::default())
    }
}

impl Drop for Batches {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}

//! BLAKE3 and SHAKE256 of many rows.

mod cpu;
mod gpu;
mod job;
mod messages;
mod trials;

use std::sync::Arc;

use gpupool_runtime::rows::Speed;
use gpupool_runtime::{Error, Result, wire};
use job::HashJob;
pub use messages::Messages;
use serde::{Deserialize, Serialize};

use super::{ByteJob, Prepared};
use crate::Workload;
use crate::text::choices;

pub(crate) const WORKLOAD: Workload = Workload {
    name: "hash",
    version: 1,
    rebuild: |bytes| Ok(Arc::new(wire::decode::<HashJob>(bytes)?.checked()?)),
    selftest: trials::selftest,
    bench: trials::bench,
};

/// A hash function with output of any length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Algorithm {
    /// BLAKE3, with no key.
    Blake3,
    /// SHAKE256 of FIPS 202.
    Shake256,
}

choices!(Algorithm, "a hash here" { Blake3 = "blake3", Shake256 = "shake256" });

/// What to make of each row.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Hash {
    /// The function.
    pub algorithm: Algorithm,
    /// Bytes in a digest, from 1 to 2^30.
    pub length: usize,
}

impl Hash {
    /// Digests of 32 bytes.
    pub fn new(algorithm: Algorithm) -> Self {
        Self { algorithm, length: 32 }
    }

    /// Fails if the length is out of range.
    pub fn check(&self) -> Result<()> {
        match self.length {
            1..=0x4000_0000 => Ok(()),
            length => Err(Error::input(format!("a digest has 1 to 2^30 bytes, not {length}"))),
        }
    }

    /// The batch that hashes `messages`.
    pub fn of(self, Messages { table, side }: Messages) -> Result<Prepared> {
        let job = HashJob { hash: self, width: side.is_none().then(|| table.width()) }.checked()?;
        let mean = side.as_ref().map_or(table.width(), |side| side.mean_bytes(table.rows()));
        let (bytes, [cpu, gpu]) = ((job.bytes().input + self.length) as f64, self.seconds(mean));
        let bytes = bytes + if side.is_some() { mean as f64 } else { 0.0 };
        let key = format!(
            "hash/{:?}/{}/{}/{}",
            self.algorithm,
            side.is_some(),
            (mean + 32).ilog2(),
            self.length.ilog2()
        );
        Ok(Prepared {
            table,
            job: ByteJob {
                job: Arc::new(job),
                title: "hash",
                version: WORKLOAD.version,
                side,
                output_bytes: self.length,
                speed: Speed { key, gpu: bytes / gpu, cpu: bytes / cpu },
                explain: Box::new(|row| {
                    Error::input("it cannot be hashed").at(format!("row {row}"))
                }),
            },
        })
    }

    /// A guess at the seconds that a row of `bytes` takes a CPU thread, and a GPU's multiprocessor.
    fn seconds(&self, bytes: usize) -> [f64; 2] {
        let (block, [cpu, gpu]) = match self.algorithm {
            Algorithm::Blake3 => (64, [2e-8, 8e-9]),
            Algorithm::Shake256 => (136, [7e-8, 4e-8]),
        };
        let blocks = ((bytes + self.length) / block).max(1) as f64;
        // A GPU leaves a long sponge to its host.
        let is_serial =
            self.algorithm == Algorithm::Shake256 && bytes > gpupool_kernels::hash::LONGEST_ROW;
        [cpu * blocks, if is_serial { 1e3 * gpu } else { gpu } * blocks]
    }
}

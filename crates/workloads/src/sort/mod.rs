//! A stable sort of 32- and 64-bit numbers, in NumPy's order.
//!
//! A device sorts whatever keys a chunk brings it. Keys that several devices are to share, or that
//! one cannot hold, are first split on this host into parts of the key range.

mod file;
mod gpu;
mod job;
mod parts;
mod plan;
mod trials;

use std::time::Instant;

pub use file::FileSort;
use gpupool_runtime::buffer::{Buffer, Output, Place};
use gpupool_runtime::rows::Target;
use gpupool_runtime::{Error, ErrorKind, Options, Pool, Result, Run};
use job::SortJob;
use parts::Parts;

use crate::Workload;
use crate::table::Array;

pub(crate) const WORKLOAD: Workload = Workload {
    name: "sort",
    version: 1,
    rebuild: job::rebuild,
    selftest: trials::selftest,
    bench: trials::bench,
};

/// What a sort returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    /// The keys, in order.
    Keys,
    /// The index of each of those in the input, as an `i64`.
    Indices,
}

/// The number of keys in an array of this `shape`.
fn length(shape: &[u64]) -> Result<usize> {
    if shape.iter().filter(|&&length| length != 1).count() > 1 {
        return Err(Error::input(format!(
            "the array's shape is {shape:?}, and only one row or column can be sorted: flatten it"
        )));
    }
    Ok(shape.iter().product::<u64>() as usize)
}

impl Sort {
    /// Sorts one row or column into a new column, at `place` or else where the keys are.
    pub fn to_memory(
        self,
        pool: &Pool,
        keys: &Array,
        place: Option<Place>,
        options: &Options,
    ) -> Result<(Array, Run)> {
        pool.check_process()?;
        let job = SortJob::new(keys.element, self)?;
        let (count, place) =
            (length(&keys.shape.map(|n| n as u64))?, place.unwrap_or(keys.location().0));
        let buffer =
            Buffer::allocate(place, count * job.output().size()).map_err(|why| why.at(place))?;
        let attempt = |is_split| {
            let started = Instant::now();
            let parts = match is_split {
                true => Parts::split(pool, job, &keys.buffer, options, |len| {
                    Output::allocate(Place::Host, len)
                })?,
                false => Parts::whole(job, &keys.buffer),
            };
            // SAFETY: the array is handed on only once it is written.
            let target = Target::Memory(unsafe { Output::new(buffer.clone()) });
            plan::run(pool, parts, target, None, options, started)
        };
        let (run, _) = whole_or_split(parts::should_split(pool, job, &keys.buffer), attempt)?;
        if !run.complete {
            return Err(Error::interrupted());
        }
        Ok((Array { buffer, element: job.output(), shape: [count, 1] }, run))
    }
}

/// Makes an `attempt`, which is told whether to split the keys. If they did not fit whole, it makes another.
fn whole_or_split<T>(is_split: bool, mut attempt: impl FnMut(bool) -> Result<T>) -> Result<T> {
    match attempt(is_split) {
        Err(why) if why.kind() == ErrorKind::OutOfMemory && !is_split => attempt(true),
        ran => ran,
    }
}

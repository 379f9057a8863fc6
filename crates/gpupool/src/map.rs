//! The pool's methods for mapping rows with a function of your own.

use gpupool_workloads::rows::RowRequest;
use serde::Serialize;

use crate::{Array, Destination, Files, Map, Options, Outcome, Place, Pool, Result, Shard, Table};

/// What [`Pool::map_file`] wrote.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Mapped {
    /// The number of rows.
    pub rows: u64,
}

impl Pool {
    /// One row of output for each row of `input`, as one array at `place`. See [`Pool::encode`].
    ///
    /// ```
    /// use gpupool::{Array, Map, Place, Pool};
    ///
    /// let sum = Map::closure(1, |row: &[i32], out: &mut [i32], _index| out[0] = row.iter().sum());
    /// let sums = Pool::new("cpu")?.map(&sum, Array::from_vec(vec![1, 2, 3, 4], 2)?, Some(Place::Host))?;
    /// assert_eq!(sums.as_slice(), Some(&[3, 7][..]));
    /// # Ok::<(), gpupool::Error>(())
    /// ```
    pub fn map(&self, map: &Map, input: impl Into<Table>, place: Option<Place>) -> Result<Array> {
        let destination = place.map_or(Destination::Default, Destination::At);
        Ok(self.map_to(map, input, destination, &Options::default())?.remove(0).1)
    }

    /// The same, to any destination, and with options that can interrupt it.
    pub fn map_to(
        &self,
        map: &Map,
        input: impl Into<Table>,
        destination: Destination,
        options: &Options,
    ) -> Result<Vec<Shard>> {
        map.to_memory(self.runtime(), &mut input.into(), destination, options)
    }

    /// The same, into an array that has the output's shape and type.
    ///
    /// # Safety
    /// `out` must be writable, and nobody else may use it until this returns.
    pub unsafe fn map_into(
        &self,
        map: &Map,
        input: impl Into<Table>,
        out: &Array,
        options: &Options,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { map.to_array(self.runtime(), &mut input.into(), out, options) }
    }

    /// Maps a file of any size into a `.npy` file, which appears only when whole. It resumes.
    pub fn map_file(&self, map: &Map, files: Files, options: &Options) -> Result<Outcome<Mapped>> {
        let (rows, run, receipt) =
            map.file_job(self.runtime(), files, &options.checkpoint)?.run(options)?;
        receipt.delivered();
        Ok(Outcome { result: Mapped { rows }, run })
    }
}

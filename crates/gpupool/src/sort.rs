//! The pool's methods for sorting.

use serde::Serialize;

use crate::{Array, FileSort, Options, Outcome, Place, Pool, Result, Sort};

/// What [`Pool::sort_file`] wrote.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Sorted {
    /// The number of keys.
    pub elements: u64,
}

impl Pool {
    /// One row or column of 32- or 64-bit numbers, as a new column in rising order where `keys` is.
    ///
    /// Equal keys keep their order. Both zeros are equal, and all NaNs are equal and come last.
    ///
    /// ```
    /// use gpupool::{Array, Pool};
    ///
    /// let (pool, keys) = (Pool::new("auto")?, Array::from_vec(vec![3, -1, 3, 2], 1)?);
    /// assert_eq!(pool.sort(&keys)?.as_slice(), Some(&[-1, 2, 3, 3][..]));
    /// assert_eq!(pool.argsort(&keys)?.as_slice(), Some(&[1i64, 3, 0, 2][..]));
    /// # Ok::<(), gpupool::Error>(())
    /// ```
    pub fn sort(&self, keys: &Array) -> Result<Array> {
        Ok(self.sort_to(Sort::Keys, keys, None, &Options::unsaved())?.result)
    }

    /// The index in `keys` of each key that [`Pool::sort`] would return, as an `i64`.
    pub fn argsort(&self, keys: &Array) -> Result<Array> {
        Ok(self.sort_to(Sort::Indices, keys, None, &Options::unsaved())?.result)
    }

    /// Either of those, to any `place`, and with options that can interrupt it.
    pub fn sort_to(
        &self,
        sort: Sort,
        keys: &Array,
        place: Option<Place>,
        options: &Options,
    ) -> Result<Outcome<Array>> {
        let (result, run) = sort.to_memory(self.runtime(), keys, place, options)?;
        Ok(Outcome { result, run })
    }

    /// Sorts a `.npy` file of any size into another. It resumes.
    pub fn sort_file(&self, files: FileSort, options: &Options) -> Result<Outcome<Sorted>> {
        let (elements, run, receipt) = files.run(self.runtime(), options)?;
        receipt.delivered();
        Ok(Outcome { result: Sorted { elements }, run })
    }
}

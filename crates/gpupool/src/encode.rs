//! The pool's methods for quantum state encoding.

use gpupool_workloads::rows::RowRequest;
use serde::Serialize;

use crate::{
    Array, Batching, Destination, Encode, Files, Loader, Options, Outcome, Place, Pool, Result,
    Shard, Table,
};

/// What [`Pool::encode_file`] wrote.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Encoded {
    /// The number of states.
    pub rows: u64,
    /// The qubits of each.
    pub qubits: u32,
}

impl Pool {
    /// One state for each row of `input`, as one array at `place`.
    ///
    /// With no place, the states stay on the input's card, or else go to the pool's first GPU, or
    /// else to the host.
    ///
    /// ```
    /// use gpupool::{Array, Complex, Encode, Encoding, Place, Pool};
    ///
    /// let rows = Array::from_vec(vec![3.0, 4.0], 2)?;
    /// let request = Encode::new(1, Encoding::Amplitude);
    /// let states = Pool::new("cpu")?.encode(rows, &request, Some(Place::Host))?;
    /// assert_eq!(states.as_slice::<Complex<f32>>().unwrap()[1].re, 0.8);
    /// # Ok::<(), gpupool::Error>(())
    /// ```
    pub fn encode(
        &self,
        input: impl Into<Table>,
        request: &Encode,
        place: Option<Place>,
    ) -> Result<Array> {
        let destination = place.map_or(Destination::Default, Destination::At);
        Ok(self.encode_to(input, request, destination, &Options::default())?.remove(0).1)
    }

    /// The same, to any destination, and with options that can interrupt it.
    pub fn encode_to(
        &self,
        input: impl Into<Table>,
        request: &Encode,
        destination: Destination,
        options: &Options,
    ) -> Result<Vec<Shard>> {
        request.to_memory(self.runtime(), &mut input.into(), destination, options)
    }

    /// The same, into an array that has the states' shape and type.
    ///
    /// # Safety
    /// `out` must be writable, and nobody else may use it until this returns.
    pub unsafe fn encode_into(
        &self,
        input: impl Into<Table>,
        request: &Encode,
        out: &Array,
        options: &Options,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { request.to_array(self.runtime(), &mut input.into(), out, options) }
    }

    /// Encodes a file of any size into a `.npy` file, which appears only when whole. It resumes.
    pub fn encode_file(
        &self,
        files: Files,
        request: &Encode,
        options: &Options,
    ) -> Result<Outcome<Encoded>> {
        let (rows, run, receipt) =
            request.file_job(self.runtime(), files, &options.checkpoint)?.run(options)?;
        receipt.delivered();
        Ok(Outcome { result: Encoded { rows, qubits: request.qubits }, run })
    }

    /// Encodes `input` in batches, ahead of their use.
    pub fn loader(
        &self,
        input: impl Into<Table>,
        request: &Encode,
        batching: Batching,
    ) -> Result<Loader> {
        Loader::new(self.runtime().clone(), input.into(), request, batching)
    }
}

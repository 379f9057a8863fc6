//! The pool's methods for batches of hashes and of scalar multiplications.

use gpupool_workloads::batch::Prepared;

use crate::{Array, Error, Hash, Messages, Options, Place, Pool, Products, Result};

impl Pool {
    /// A row of `u8` with each message's digest, at `place` or else where the messages are.
    ///
    /// ```
    /// use gpupool::{Algorithm, Hash, Messages, Options, Pool};
    ///
    /// let messages = Messages::copied(["", "abc"]);
    /// let digests = Pool::new("cpu")?.hash(Hash::new(Algorithm::Shake256), messages, None, &Options::default())?;
    /// assert_eq!(digests.as_slice::<u8>().unwrap()[..2], [0x46, 0xb9]);
    /// # Ok::<(), gpupool::Error>(())
    /// ```
    pub fn hash(
        &self,
        hash: Hash,
        messages: Messages,
        place: Option<Place>,
        options: &Options,
    ) -> Result<Array> {
        self.batch(hash.of(messages)?, place, options)
    }

    /// A compressed point of 33 bytes for each scalar, with all zeros for infinity.
    ///
    /// It is for public values: its time depends on the scalars.
    pub fn scalar_mul(
        &self,
        products: Products,
        place: Option<Place>,
        options: &Options,
    ) -> Result<Array> {
        self.batch(products.prepare()?, place, options)
    }

    fn batch(&self, batch: Prepared, place: Option<Place>, options: &Options) -> Result<Array> {
        batch.run(self.runtime(), place, options)?.0.ok_or_else(Error::interrupted)
    }
}

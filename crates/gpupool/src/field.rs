//! The pool's methods for prime fields.

use crate::{Field, Options, Outcome, Pool, Result, Witness, WitnessCheck};

impl Pool {
    /// The field `bn254`, `bn254-fq`, `bls12-381` or `secp256k1`, or that of any odd prime below
    /// 2^256, in decimal or `0x` form. Its arrays live on this pool's devices.
    ///
    /// ```
    /// use gpupool::{Options, Pool, U256};
    ///
    /// let (field, options) = (Pool::new("cpu")?.field("251")?, &Options::default());
    /// let a = field.array(vec![U256::from(3), U256::from(200)], options)?;
    /// assert_eq!((&a * &a + 1).to_vec(options)?, [10.into(), 92.into()]);
    /// assert_eq!((&a / &a).sum(options)?, 2.into());
    /// # Ok::<(), gpupool::Error>(())
    /// ```
    pub fn field(&self, prime: &str) -> Result<Field> {
        Ok(Field::new(self.runtime().clone(), prime.parse()?))
    }

    /// Finds every row of its circuit that `witness` violates.
    ///
    /// ```no_run
    /// use gpupool::{Options, Pool, R1cs};
    ///
    /// let circuit = R1cs::read("circuit.r1cs")?.with_names("circuit.sym")?;
    /// let witness = circuit.read_witness("witness.wtns")?;
    /// for row in Pool::new("auto")?.check_witness(witness, &Options::default())?.result.violated_rows {
    ///     println!("row {row}: {:?}", circuit.signals_in(row));
    /// }
    /// # Ok::<(), gpupool::Error>(())
    /// ```
    pub fn check_witness(
        &self,
        witness: Witness,
        options: &Options,
    ) -> Result<Outcome<WitnessCheck>> {
        let (result, run) = witness.check(self.runtime(), options)?;
        Ok(Outcome { result, run })
    }
}

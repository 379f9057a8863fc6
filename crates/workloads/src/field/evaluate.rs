//! Computes an expression: into shards, into one array, or into a total.

use std::sync::Arc;

use gpupool_kernels::field::ELEMENT_BYTES;
use gpupool_kernels::field::program::CAUSE_BITS;
use gpupool_kernels::modular::{Montgomery, U256};
use gpupool_runtime::buffer::{Buffer, Output, Place};
use gpupool_runtime::checkpoint::Checkpoint;
use gpupool_runtime::rows::Target;
use gpupool_runtime::shards::{self, Part, Shard};
use gpupool_runtime::{Error, Options, Result};

use super::array::Kind;
use super::job::{FieldJob, Tally};
use super::lower::{Goal, Lowered, lower};
use super::plan::{Columns, Errand, bytes_of};
use super::program::Fold;
use super::values::at_index;
use super::{Field, FieldArray, Operand};
use crate::Element;
use crate::table::Array;

/// An expression that is ready to run.
pub(super) struct Compiled<'a> {
    array: &'a FieldArray,
    pub job: FieldJob,
    leaves: Vec<&'a Kind>,
    unscale: Montgomery,
}

impl FieldArray {
    /// Computes the elements now, and keeps them on the devices.
    pub fn evaluate(&self, options: &Options) -> Result<Self> {
        if let Kind::Resident(_) = self.node.kind {
            return Ok(self.clone());
        }
        let (compiled, setting) = (self.compile(Goal::Montgomery)?, &self.field.0);
        let allocate = |part: &Part| part.allocate(&setting.pool, ELEMENT_BYTES);
        let shards = match compiled.parts() {
            Some(parts) => parts.iter().map(allocate).collect(),
            None => shards::allocate(&setting.pool, self.len(), ELEMENT_BYTES, setting.thresholds),
        }?;
        let parts: Vec<_> = shards.iter().map(|shard| shard.part.clone()).collect();
        // SAFETY: the shards are new, and are handed on only once they are written.
        let outputs = shards.iter().map(|shard| unsafe { Output::new(shard.buffer.clone()) });
        compiled.run_parts(&parts, outputs.collect(), options)?;
        Ok(self.field.leaf(self.len, Kind::Resident(shards)))
    }

    /// The plain values as an `[n, 4]` array of 64-bit limbs, low first, at `place`.
    pub fn limbs(&self, place: Place, options: &Options) -> Result<Array> {
        let buffer = self.gather(Goal::Plain, place, options)?;
        Ok(Array { buffer, element: Element::U64, shape: [self.len() as usize, 4] })
    }

    /// The plain values.
    pub fn to_vec(&self, options: &Options) -> Result<Vec<U256>> {
        let buffer = self.gather(Goal::Plain, Place::Host, options)?;
        Ok(bytemuck::pod_collect_to_vec(buffer.host_bytes()))
    }

    /// The sum of the elements.
    pub fn sum(&self, options: &Options) -> Result<U256> {
        self.fold(Fold::Sum, options)
    }

    /// The product of the elements.
    pub fn product(&self, options: &Options) -> Result<U256> {
        self.fold(Fold::Product, options)
    }

    /// The sum of each element times its partner in `other`.
    pub fn dot(&self, other: impl Operand, options: &Options) -> Result<U256> {
        (self * other).sum(options)
    }

    fn fold(&self, fold: Fold, options: &Options) -> Result<U256> {
        let compiled = self.compile(Goal::Fold(fold))?;
        let tally = compiled.run_into(Output::allocate(Place::Host, 0)?, options)?;
        Ok(compiled.total(tally))
    }

    pub(super) fn gather(&self, goal: Goal, place: Place, options: &Options) -> Result<Buffer> {
        let compiled = self.compile(goal)?;
        let output = Output::allocate(place, self.len() as usize * ELEMENT_BYTES)?;
        let buffer = output.buffer().clone();
        compiled.run_into(output, options).map(|_| buffer)
    }

    pub(super) fn compile(&self, goal: Goal) -> Result<Compiled<'_>> {
        let (pool, prime) = (&self.field.0.pool, &self.field.0.prime);
        pool.check_process()?;
        let Lowered { program, inputs: leaves, unscale } = lower(&self.node, &prime.0, goal)?;
        if leaves.is_empty() {
            return Err(Error::input("the expression has no array in it"));
        }
        let compiled = Compiled {
            array: self,
            job: FieldJob::new(*prime, Arc::new(program))?,
            leaves,
            unscale,
        };
        compiled.resident().flatten().try_for_each(|shard| shard.check(pool))?;
        Ok(compiled)
    }
}

impl<'a> Compiled<'a> {
    fn field(&self) -> &Field {
        &self.array.field
    }

    fn resident(&self) -> impl Iterator<Item = &'a Vec<Shard>> {
        self.leaves.iter().filter_map(|leaf| match leaf {
            Kind::Resident(shards) => Some(shards),
            _ => None,
        })
    }

    /// How its first array on the devices lies there.
    pub fn parts(&self) -> Option<Vec<Part>> {
        Some(self.resident().next()?.iter().map(|shard| shard.part.clone()).collect())
    }

    /// All rows of an expression that has no array on the devices.
    pub fn columns(&self) -> Columns {
        let view = |leaf: &&Kind| match leaf {
            Kind::View(values) => values.buffer.clone(),
            _ => unreachable!("there are only views"),
        };
        Columns { rows: 0..self.array.len(), buffers: self.leaves.iter().map(view).collect() }
    }

    /// An input's buffer for each of `parts`.
    fn cut(&self, leaf: &Kind, parts: &[Part], options: &Options) -> Result<Vec<Buffer>> {
        let whole = match leaf {
            Kind::Resident(shards) if shards.iter().map(|shard| &shard.part).eq(parts) => {
                return Ok(shards.iter().map(|shard| shard.buffer.clone()).collect());
            }
            // It was made when the pool had other devices.
            Kind::Resident(shards) => {
                let stray = self.field().leaf(self.array.len, Kind::Resident(shards.clone()));
                stray.gather(Goal::Montgomery, Place::Host, options)?
            }
            Kind::View(values) => values.buffer.clone(),
            _ => unreachable!("only arrays are inputs"),
        };
        Ok(parts.iter().map(|part| whole.slice(bytes_of(&part.rows, 0))).collect())
    }

    /// Runs each part on its own device.
    fn run_parts(&self, parts: &[Part], outputs: Vec<Output>, options: &Options) -> Result<Tally> {
        let inputs = self.leaves.iter().map(|leaf| self.cut(leaf, parts, options));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let errands = parts.iter().zip(outputs).enumerate().map(|(index, (part, output))| {
            let buffers = inputs.iter().map(|input| input[index].clone()).collect();
            (Columns { rows: part.rows.clone(), buffers }, output, Some(&*part.device))
        });
        self.run_all(errands.collect(), options)
    }

    /// Runs all rows into one output: where their shards are, or else wherever is quickest.
    fn run_into(&self, output: Output, options: &Options) -> Result<Tally> {
        let Some(parts) = self.parts() else {
            return self.run_all(vec![(self.columns(), output, None)], options);
        };
        let folds = self.job.program.fold.is_some();
        let bytes = |part: &Part| if folds { 0..0 } else { bytes_of(&part.rows, 0) };
        // SAFETY: the parts do not overlap.
        let outputs = parts.iter().map(|part| unsafe { output.part(bytes(part)) });
        self.run_parts(&parts, outputs.collect(), options)
    }

    fn run_all(
        &self,
        errands: Vec<(Columns, Output, Option<&str>)>,
        options: &Options,
    ) -> Result<Tally> {
        // Memory does not outlive the process, and part of a result is of no use.
        let options = Options { checkpoint: Checkpoint::Off, time_limit: None, ..options.clone() };
        let run = |(columns, output, device)| {
            let errand = Errand::new(columns, Target::Memory(output), device);
            let (tally, run, _) = errand.run(&self.field().0.pool, &self.job, &options)?;
            if run.complete { Ok(tally) } else { Err(Error::interrupted()) }
        };
        let mut merged = self.job.empty_tally();
        for tally in shards::side_by_side(errands, run) {
            self.job.merge(&mut merged, tally?);
        }
        self.heed(merged).map(|()| merged)
    }

    /// Turns an alarm into its error.
    pub fn heed(&self, tally: Tally) -> Result<()> {
        let Some(alarm) = tally.alarm else { return Ok(()) };
        let (index, cause) = (alarm >> CAUSE_BITS, alarm as usize % (1 << CAUSE_BITS));
        Err(match self.leaves.get(cause) {
            Some(Kind::View(values)) => values.locate(index, self.job.prime.refusal()),
            _ => {
                let why = "zero has no inverse; --allow-zero or allow_zero=True gives 0 for it";
                at_index(index, Error::input(why))
            }
        })
    }

    /// The plain total of a fold.
    pub fn total(&self, tally: Tally) -> U256 {
        self.job.prime.0.mul(self.unscale, U256::from_limbs(tally.total))
    }
}

//! The check of a witness against a circuit. A unit is a row, and a partial result its violated rows.

mod job;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use gpupool_kernels::field::ELEMENT_BYTES;
use gpupool_kernels::field::cpu::InMemory;
use gpupool_kernels::modular::U256;
use gpupool_runtime::buffer::Buffer;
use gpupool_runtime::checkpoint::Checkpoint;
use gpupool_runtime::scheduler::{Cost, Work};
use gpupool_runtime::{
    Chunk, DeviceInfo, Ending, Error, Estimate, Job, Kind, Options, Plan, Pool, Result, Run, wire,
};
pub(super) use job::CheckJob;

use super::{R1cs, Reading, Values, decimal};

/// Values that suit a circuit: one for each wire, each below the prime, and the first 1.
pub struct Witness<'a> {
    circuit: &'a R1cs,
    values: Buffer,
}

/// What a check found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WitnessCheck {
    /// The circuit's rows.
    pub constraints: u64,
    /// Those that do not hold, from 0, in order. If the run is not complete there may be more.
    pub violated_rows: Vec<u64>,
}

impl R1cs {
    /// The witness in a `.wtns` file, or in any other file of values.
    pub fn read_witness(&self, path: impl AsRef<Path>) -> Result<Witness<'_>> {
        self.witness(Values::read(path, &self.prime, Reading::default())?)
    }

    /// Fails unless `values` could be a witness of this circuit.
    pub fn witness(&self, values: impl Into<Values>) -> Result<Witness<'_>> {
        let values = values.into();
        if values.count() != u64::from(self.wires) {
            let why = format!(
                "it has {} values, and the circuit has {} wires",
                values.count(),
                self.wires
            );
            return Err(values.name.iter().fold(Error::input(why), Error::at));
        }
        let buffer = values.buffer.to_host()?;
        let elements = buffer.host_bytes().as_chunks::<ELEMENT_BYTES>().0;
        let first = U256::from_le_bytes(elements[0]);
        if first != U256::ONE {
            let why = format!("a witness starts with 1, and this one with {}", decimal(first));
            return Err(values.locate(0, Error::input(why)));
        }
        match elements.iter().position(|&bytes| !self.prime.0.holds(U256::from_le_bytes(bytes))) {
            Some(index) => {
                let why = format!("the value is not below the prime of {}", self.prime);
                Err(values.locate(index as u64, Error::input(why)))
            }
            None => Ok(Witness { circuit: self, values: buffer }),
        }
    }

    /// Checks each file in turn, as one run. A broken file has an error in place of a verdict.
    /// If the run is not complete, the list stops before the first file that was not finished.
    pub fn check_files(
        &self,
        pool: &Pool,
        files: &[PathBuf],
        options: &Options,
    ) -> Result<(Vec<Result<WitnessCheck>>, Run)> {
        let (started, mut verdicts) = (Instant::now(), Vec::new());
        let nothing = Witness { circuit: self, values: Buffer::zeros(0)? };
        let (_, mut whole) = nothing.check_rows(pool, 0, options)?;
        for file in files {
            let time_limit =
                options.time_limit.map(|limit| limit.saturating_sub(started.elapsed()));
            if options.is_interrupted() {
                whole.ending = Ending::Interrupted;
            } else if time_limit.is_some_and(|left| left.is_zero()) {
                whole.ending = Ending::TimeLimit;
            } else {
                match self.read_witness(file) {
                    Err(error) => verdicts.push(Err(error)),
                    Ok(witness) => {
                        let (verdict, run) =
                            witness.check(pool, &Options { time_limit, ..options.clone() })?;
                        verdicts.extend(run.complete.then_some(Ok(verdict)));
                        whole = whole.then(run);
                    }
                }
            }
            if whole.ending != Ending::Complete {
                break;
            }
        }
        (whole.complete, whole.seconds) =
            (whole.ending == Ending::Complete, started.elapsed().as_secs_f64());
        Ok((verdicts, whole))
    }
}

impl Witness<'_> {
    /// Finds every row that it violates. A check is over too soon to need a checkpoint.
    pub fn check(self, pool: &Pool, options: &Options) -> Result<(WitnessCheck, Run)> {
        let rows = self.circuit.constraints();
        self.check_rows(pool, rows, options)
    }

    fn check_rows(
        mut self,
        pool: &Pool,
        rows: u64,
        options: &Options,
    ) -> Result<(WitnessCheck, Run)> {
        if let Checkpoint::File(_) = options.checkpoint {
            return Err(Error::input("a witness check keeps no checkpoint"));
        }
        if pool.devices_at_hand().iter().any(|device| device.info().host.is_some()) {
            self.values = self.values.reused()?;
        }
        let mut plan = CheckPlan { witness: self, rows, violated: Vec::new() };
        let (run, _) = pool.run(&mut plan, options)?;
        plan.violated.sort_unstable();
        Ok((WitnessCheck { constraints: rows, violated_rows: plan.violated }, run))
    }

    fn chunk(&self, units: Range<u128>) -> Chunk {
        let (circuit, start, end) = (self.circuit, units.start as usize, units.end as usize);
        let [first, last] = [start, end].map(|row| 4 * circuit.starts()[row] as usize);
        let (starts, rows) =
            (circuit.starts.slice(8 * start..8 * end), circuit.rows.slice(first..last));
        Chunk { units, inputs: vec![starts, rows, self.values.clone()], ..Chunk::default() }
    }
}

struct CheckPlan<'a> {
    witness: Witness<'a>,
    rows: u64,
    violated: Vec<u64>,
}

impl Plan for CheckPlan<'_> {
    fn job(&self) -> Arc<dyn Job> {
        Arc::new(CheckJob(self.witness.circuit.prime))
    }

    /// A row weighs its bytes. Work that is not repeated may run on the caller's thread.
    fn work(&self) -> Work {
        let unit_weight =
            (self.witness.circuit.rows.len() as f64 / self.rows.max(1) as f64).max(1.0);
        Work { unit_weight, repeatable: false, ..Work::new(0..self.rows.into()) }
    }

    fn estimate(&self, device: &DeviceInfo) -> Option<Estimate> {
        let cost = match (device.kind, &device.host) {
            (_, Some(_)) => Cost::with_rate(1e8),
            (Kind::Cuda, None) => Cost { setup: 0.3, overhead: 2e-4, ..Cost::with_rate(1e10) },
            (Kind::Cpu, None) => Cost::with_rate(2e9 * f64::from(device.processors)),
        };
        Some(Estimate { key: "field/check".into(), cost })
    }

    fn chunk(&mut self, units: Range<u128>, _: &DeviceInfo) -> Result<Chunk> {
        Ok(self.witness.chunk(units))
    }

    fn can_recall(&self) -> bool {
        true
    }

    fn admit(&mut self, units: Range<u128>, partial: &[u8]) -> Result<()> {
        let (violated, Witness { circuit, values }): (Vec<u64>, _) =
            (wire::decode(partial)?, &self.witness);
        let [rows, witness] = [&circuit.rows, values].map(|it| it.host_bytes());
        let holds = |&row: &u64| {
            InMemory { rows, witness }.holds(&circuit.prime.0, circuit.starts()[row as usize])
        };
        if violated.iter().any(|&row| !units.contains(&row.into()))
            || violated.first().is_some_and(holds)
        {
            return Err(Error::device("it calls a row violated that is not"));
        }
        self.violated.extend(violated);
        Ok(())
    }
}

//! What a caller learns of each candidate.

use gpupool_runtime::{Error, ErrorKind, wire};
use num_bigint::BigUint;
use serde::{Serialize, Serializer};

use super::candidate::Circuit;
use super::check::Check;
use super::findings::{Findings, Shot};
use super::request::Conditions;

/// The result for one candidate.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Verdict {
    /// It ran.
    Scored(Scorecard),
    /// It could not be read, does not suit the check, or had no shot before the run was stopped.
    Broken {
        /// The candidate's name.
        file: String,
        /// Why, with the name.
        #[serde(serialize_with = "wire::as_string")]
        error: Error,
    },
}

/// A circuit's costs and failures.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Scorecard {
    /// The candidate's name.
    pub file: String,
    /// The ops of its file.
    pub ops: u64,
    /// The highest number of a qubit in its file, plus one.
    pub qubits: u64,
    /// The shots that have run.
    pub shots: u64,
    /// Whether those are all that were asked for. If not, having no failures is not a pass.
    pub complete: bool,
    /// Active Toffoli gates per shot.
    pub toffoli: f64,
    /// Active Clifford gates and measurements per shot.
    pub clifford: f64,
    /// Active Toffoli gates in all shots.
    #[serde(serialize_with = "wire::as_string")]
    pub toffoli_total: u128,
    /// Active Clifford gates and measurements in all shots.
    #[serde(serialize_with = "wire::as_string")]
    pub clifford_total: u128,
    /// `toffoli`, rounded, times `qubits`. Lower is better.
    pub score: u64,
    /// How many shots failed.
    pub failures: Failures,
    /// The share of shots that failed in any way.
    pub failure_rate: f64,
    /// Wilson's 95% confidence interval for that.
    pub failure_interval: [f64; 2],
    /// The first shots that failed, at most five.
    pub first_failures: Vec<Failure>,
    /// Only in the official evaluation, which reports these.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_batches: Option<FailedBatches>,
}

/// Counts of shots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Failures {
    /// Those with a wrong output, if outputs were checked.
    pub value: Option<u64>,
    /// Those that end with a phase.
    pub phase: u64,
    /// Those that leave a qubit outside the registers true.
    pub ancilla: u64,
    /// Those with any of these.
    pub any: u64,
}

/// Counts of batches of 64 shots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct FailedBatches {
    /// Those in which a shot ends with a phase.
    pub phase: u64,
    /// Those in which a shot leaves an ancilla dirty.
    pub ancilla: u64,
}

/// A shot that failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Failure {
    /// Its number, from 0.
    pub shot: u64,
    /// Each register's value before.
    #[serde(serialize_with = "as_strings")]
    pub inputs: Vec<BigUint>,
    /// Each register's value after.
    #[serde(serialize_with = "as_strings")]
    pub outputs: Vec<BigUint>,
    /// What those should be. One that is not checked is as it came out.
    #[serde(serialize_with = "as_strings")]
    pub expected: Vec<BigUint>,
    /// Whether an output is wrong.
    pub value: bool,
    /// Whether it ends with a phase.
    pub phase: bool,
    /// Whether an ancilla is dirty.
    pub ancilla: bool,
    /// The inputs and what is expected, as a line of a file of cases.
    pub case: String,
}

fn as_strings<S: Serializer>(values: &[BigUint], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(values.iter().map(BigUint::to_string))
}

impl From<Shot> for Failure {
    fn from(Shot { number, inputs, outputs, mut expected, phase, dirty, wrong }: Shot) -> Self {
        expected.extend(outputs.iter().skip(expected.len()).cloned());
        let [inputs, outputs, expected]: [Vec<_>; 3] = [inputs, outputs, expected]
            .map(|values| values.into_iter().map(BigUint::new).collect());
        let words =
            |values: &[BigUint]| Vec::from_iter(values.iter().map(BigUint::to_string)).join(" ");
        let case = format!("{} -> {}", words(&inputs), words(&expected));
        Self { shot: number, inputs, outputs, expected, value: wrong, phase, ancilla: dirty, case }
    }
}

impl Scorecard {
    pub(super) fn new(circuit: &Circuit, conditions: &Conditions, findings: Findings) -> Self {
        let Findings { shots, value, phase, ancilla, any, batches, .. } = findings;
        let (program, check) = (&circuit.compiled().program, &conditions.check);
        let toffoli_total = findings.toffoli + u128::from(shots) * u128::from(program.toffoli);
        let clifford_total = findings.clifford + u128::from(shots) * u128::from(program.clifford);
        let mean = |total: u128| total as f64 / shots as f64;
        Self {
            file: circuit.name().into(),
            ops: circuit.ops(),
            qubits: circuit.qubits(),
            shots,
            // A stream is never split, and the official one may drop a case.
            complete: shots == conditions.shots || conditions.is_streamed(),
            toffoli: mean(toffoli_total),
            clifford: mean(clifford_total),
            toffoli_total,
            clifford_total,
            score: mean(toffoli_total).round() as u64 * circuit.qubits(),
            failures: Failures {
                value: (!matches!(check, Check::None)).then_some(value),
                phase,
                ancilla,
                any,
            },
            failure_rate: mean(any.into()),
            failure_interval: wilson(any, shots),
            first_failures: findings.first.into_iter().map(Failure::from).collect(),
            failed_batches: matches!(check, Check::Official)
                .then_some(FailedBatches { phase: batches[0], ancilla: batches[1] }),
        }
    }
}

fn wilson(failures: u64, shots: u64) -> [f64; 2] {
    const Z: f64 = 1.959_963_984_540_054;
    let (hits, n) = (failures as f64, shots as f64);
    let (middle, spread) = (hits + Z * Z / 2.0, Z * (hits * (n - hits) / n + Z * Z / 4.0).sqrt());
    // Rounding would keep the ends from being exact.
    let low = if failures == 0 { 0.0 } else { (middle - spread) / (n + Z * Z) };
    [low, if failures == shots { 1.0 } else { (middle + spread) / (n + Z * Z) }]
}

impl Verdict {
    pub(super) fn not_run(file: String) -> Self {
        let error = Error::new(ErrorKind::Interrupted, "the run ended before its turn").at(&file);
        Self::Broken { file, error }
    }

    /// The scorecard, or why there is none.
    pub fn scorecard(&self) -> Result<&Scorecard, Error> {
        match self {
            Self::Scored(scorecard) => Ok(scorecard),
            Self::Broken { error, .. } => Err(error.clone()),
        }
    }

    /// Sorts the best first: those that passed by score, then those that were cut short, those
    /// that failed, and those that have no scorecard.
    pub fn rank(&self) -> impl Ord + use<> {
        match self {
            Self::Scored(card) if card.failures.any > 0 => (2, card.score, card.ops),
            Self::Scored(card) => (u8::from(!card.complete), card.score, card.ops),
            Self::Broken { .. } => (3, 0, 0),
        }
    }
}

#[test]
fn the_interval_is_wilsons() {
    let close =
        |found: [f64; 2], known: [f64; 2]| (0..2).all(|i| (found[i] - known[i]).abs() < 5e-5);
    // Newcombe's examples (1998).
    assert!(close(wilson(81, 263), [0.2553, 0.3662]) && close(wilson(0, 20), [0.0, 0.1611]));
    assert_eq!([wilson(0, 7)[0], wilson(7, 7)[1]], [0.0, 1.0]);
}

//! The simulator's cases for `gpupool selftest` and `gpupool bench`, and its question to a new device.

use std::time::Instant;

use gpupool_runtime::{Cancel, Error, Options, Pool, Processor, Result};

use super::compile::PHASE_BITS;
use super::engine::Engine;
use super::generate::random_ops;
use super::job::Questions;
use super::{
    Check, Circuit, Curve, Generated, Inversion, Op, Scorecard, Simulate, Uncompute, reference,
};
use crate::Measurement;

/// Fails unless `card` is what the reference makes of the same shots of `ops`, with no check.
pub fn compare_with_reference(ops: &[Op], seed: u64, card: &Scorecard) -> Result<()> {
    let (mut totals, mut first) = ([0; 5], Vec::new());
    for shot in 0..card.shots {
        let inputs = reference::inputs(ops, seed, shot);
        let ending = reference::run(ops, &inputs, seed, shot);
        let phase = !matches!(ending.phase as i128 >> (128 - PHASE_BITS), 0 | -1);
        let counts = [
            ending.toffoli,
            ending.clifford,
            phase.into(),
            ending.dirty.into(),
            (phase | ending.dirty).into(),
        ];
        totals.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
        first.extend((phase | ending.dirty).then_some((shot, inputs, ending.outputs)));
    }
    first.truncate(super::findings::FIRST_FAILURES);
    let Scorecard { toffoli_total, clifford_total, failures, first_failures, .. } = card;
    let found = [
        *toffoli_total as u64,
        *clifford_total as u64,
        failures.phase,
        failures.ancilla,
        failures.any,
    ];
    let shots = first_failures.iter().map(|it| (it.shot, it.inputs.clone(), it.outputs.clone()));
    if found == totals && shots.eq(first) {
        return Ok(());
    }
    Err(Error::device(format!(
        "its shots differ from the reference's: totals {found:?} and {totals:?}"
    )))
}

pub(super) fn ask_known_question(processor: &Processor) -> Result<()> {
    let (ops, request) =
        (random_ops(60, 6, 1), Simulate { shots: Some(40), ..Simulate::default() });
    let conditions = request.conditions()?;
    let entrant = Questions::default().enter(Circuit::from_ops("", ops.clone())?, &conditions)?;
    let findings =
        Engine::new(processor)?.run(&[entrant.order(0, 0..40)], &Cancel::default())?.remove(0);
    compare_with_reference(&ops, 0, &Scorecard::new(&entrant.circuit, &conditions, findings))
}

fn score(pool: &Pool, circuit: &Circuit, check: &Check, shots: u64) -> Result<Scorecard> {
    let request = Simulate { shots: Some(shots), check: check.clone(), ..Simulate::default() };
    super::run(pool, &[circuit.clone().into()], &request, &Options::unsaved())?.0[0]
        .scorecard()
        .cloned()
}

fn small_curve() -> Result<Curve> {
    "p=251,a=0,b=7".parse()
}

/// It must pass its check, and fail in every shot with one more gate.
fn passes(pool: &Pool, generated: Result<Generated>) -> Result<()> {
    let generated = generated?;
    let spoilt = Circuit::from_ops("", generated.ops().chain([Op::new(super::Gate::X, &[0])]))?;
    let [right, wrong] =
        [generated.circuit("")?, spoilt].map(|it| score(pool, &it, generated.check(), 1500));
    match (right?.failures.any, wrong?.failures.value) {
        (0, Some(1500)) => Ok(()),
        found => Err(Error::device(format!(
            "a right and a wrong circuit failed {found:?} of 1500 shots"
        ))),
    }
}

pub(super) fn selftest(pool: &Pool) -> Vec<crate::Check> {
    let random = |count, qubits, shots| {
        let ops = random_ops(count, qubits, 2);
        compare_with_reference(
            &ops,
            0,
            &score(pool, &Circuit::from_ops("", ops.clone())?, &Check::None, shots)?,
        )
    };
    let adder = |curve: Result<Curve>, inversion| {
        Generated::point_adder(&curve?, inversion, Uncompute::Measured)
    };
    let cases = [
        ("every gate", random(1500, 12, 1100)),
        ("a state too large for shared memory", random(3000, 40_000, 6)),
        ("wrapping arithmetic", passes(pool, Generated::mix(3))),
        (
            "modular arithmetic, bit by bit",
            passes(pool, Generated::multiplier("251", Uncompute::Unitary)),
        ),
        (
            "modular arithmetic, shot by shot",
            passes(pool, Generated::multiplier("2^33+17", Uncompute::Measured)),
        ),
        ("points of a small curve", passes(pool, adder(small_curve(), Inversion::Lookup))),
        (
            "points of a large curve",
            passes(pool, adder("p=65539,a=1,b=3".parse(), Inversion::Fermat)),
        ),
    ];
    cases
        .into_iter()
        .map(|(case, outcome)| crate::Check { case: format!("circuit, {case}"), outcome })
        .collect()
}

pub(super) fn bench(pool: &Pool) -> Result<Vec<Measurement>> {
    let point_adder =
        Generated::point_adder(&small_curve()?, Inversion::Fermat, Uncompute::Unitary)?;
    let cases = [
        ("mix, 9 M ops", Generated::mix(Generated::MIX_ROUNDS)?),
        ("point adder, p = 251", point_adder),
        ("multiplier, 256 bits", Generated::multiplier("2^255-19", Uncompute::Measured)?),
        ("adder, 64 bits", Generated::adder(64, Uncompute::Measured)?),
    ];
    let measure = |(case, generated): (&str, Generated)| {
        let (circuit, mut shots) = (generated.circuit(case)?, 1024);
        // More and more shots, until neither set-up nor a half-empty wave counts for much.
        score(pool, &circuit, generated.check(), shots)?;
        loop {
            let started = Instant::now();
            score(pool, &circuit, generated.check(), shots)?;
            let seconds = started.elapsed().as_secs_f64();
            if seconds > 0.6 {
                let rate = circuit.ops() as f64 * shots as f64 / seconds;
                return Ok(Measurement {
                    case: format!("circuit {case}"),
                    rate,
                    unit: "op-shots/s",
                });
            }
            shots *= (1.0 / seconds).clamp(2.0, 32.0) as u64;
        }
    };
    cases.into_iter().map(measure).collect()
}

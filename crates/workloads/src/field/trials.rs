//! The cases of `gpupool selftest` and `gpupool bench`, and the questions for a device's first job.
//!
//! Big integers judge them all.

use std::sync::Arc;

use gpupool_kernels::modular::U256;
use gpupool_runtime::buffer::{Buffer, Output, Place};
use gpupool_runtime::{Cancel, Chunk, Error, Observer, Options, Pool, Processor, Result};
use num_bigint::BigUint;

use super::lower::Goal;
use super::number::{big, narrow};
use super::{AtZero, Field, FieldArray, Prime, R1cs, Witness};
use crate::{Check, Measurement};

/// The largest prime below 2^256.
const LARGEST: &str = "0xffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff43";

/// Seeded elements. Every fourth is made of the words that give long carries, or lies at an end.
fn sample(prime: &Prime, count: usize, seed: u64) -> Vec<U256> {
    let (mut random, modulus) = (fastrand::Rng::with_seed(seed), &prime.0);
    let element = |_| match random.u8(..16) {
        0 => random.u64(..2).into(),
        1 => modulus.neg(random.u64(1..3).into()),
        2 | 3 => {
            modulus.reduce(U256::from_limbs([(); 4].map(|()| 0u64.wrapping_sub(random.u64(..2)))))
        }
        _ => modulus.reduce(U256::from_limbs([(); 4].map(|()| random.u64(..)))),
    };
    (0..count).map(element).collect()
}

/// An expression with every kind of step.
fn mixture(a: &FieldArray, b: &FieldArray) -> FieldArray {
    (a * b - a).pow(5) + b.divide(a + 2, AtZero::Zero)
}

fn mixture_by_reference(prime: &Prime, a: &[U256], b: &[U256]) -> Vec<U256> {
    let p = big(prime.value());
    let element = |(&a, &b)| {
        let (a, b) = (big(a), big(b));
        let inverse = (&a + 2u8).modinv(&p).unwrap_or_default();
        narrow(&(((&a * &b + &p - a).pow(5) + b * inverse) % &p))
    };
    a.iter().zip(b).map(element).collect()
}

fn compare<T: PartialEq>(what: &str, found: &[T], expected: &[T]) -> Result<()> {
    let wrong = (0..found.len().max(expected.len())).find(|&i| found.get(i) != expected.get(i));
    wrong.map_or(Ok(()), |index| Err(Error::device(format!("{what} is wrong at index {index}"))))
}

/// A field of its own, with the same devices as `pool`.
fn field_on(devices: Option<&Pool>, name: &str) -> Result<Field> {
    let devices = devices.map(Pool::devices).unwrap_or_default();
    Ok(Field::new(Arc::new(Pool::without_cache(devices, Observer::quiet())), name.parse()?))
}

/// Has the device compute enough rows to fill the widest vectors, and one more.
pub(super) fn ask_known_question(processor: &Processor) -> Result<()> {
    const ROWS: usize = 17;
    let field = field_on(None, "secp256k1")?;
    let [a, b] = [1, 2].map(|seed| sample(field.prime(), ROWS, seed));
    let expression = mixture(&field.view(a.clone()), &field.view(b.clone()));
    let compiled = expression.compile(Goal::Plain)?;
    let output = Output::allocate(Place::Host, size_of_val(&*a))?;
    let (found, inputs) = (output.buffer().clone(), compiled.columns().buffers);
    let chunk = Chunk { units: 0..ROWS as u128, inputs, outputs: vec![output], brief: Vec::new() };
    compiled.job.runner(processor)?.run(&chunk, &Cancel::default())?;
    let found = bytemuck::cast_slice(found.host_bytes());
    compare("an expression", found, &mixture_by_reference(field.prime(), &a, &b))
}

/// A circuit whose row `i` says `(c w[i] - w[i + 1]) (w[i + 1] + 1) = w[n + i]`, and a witness that
/// violates the rows that are `broken`.
fn circuit(prime: Prime, rows: usize, broken: &[u64]) -> (R1cs, Vec<U256>) {
    let (p, factors) = (big(prime.value()), sample(&prime, rows, 3));
    let mut witness = [vec![U256::ONE], sample(&prime, rows, 4)].concat();
    let (mut bytes, mut starts) = (Vec::new(), vec![0]);
    for (row, &factor) in factors.iter().enumerate() {
        let (a, b) = (big(witness[row]), big(witness[row + 1]));
        let error = BigUint::from(broken.contains(&(row as u64)));
        witness.push(narrow(&(((big(factor) * a + &p - &b) * (b + 1u8) + error) % &p)));
        let (one, minus_one) = (U256::ONE, narrow(&(&p - 1u8)));
        let result = [(witness.len() - 1, one)];
        for terms in
            [&[(row, factor), (row + 1, minus_one)][..], &[(row + 1, one), (0, one)], &result]
        {
            bytes.extend((terms.len() as u32).to_le_bytes());
            for &(wire, coefficient) in terms {
                bytes.extend(
                    (wire as u32).to_le_bytes().into_iter().chain(coefficient.to_le_bytes()),
                );
            }
        }
        starts.push(bytes.len() as u64 / 4);
    }
    let (rows, starts) = (Buffer::from_vec(bytes), Buffer::from_vec(starts));
    (R1cs { prime, wires: witness.len() as u32, rows, starts, names: None }, witness)
}

/// Has `check` find the violated rows of a small circuit.
pub(super) fn ask_about_known_circuit(
    check: impl FnOnce(Witness) -> Result<Vec<u64>>,
) -> Result<()> {
    let (circuit, witness) = circuit("secp256k1".parse()?, 8, &[2, 7]);
    compare("the list of violated rows", &check(circuit.witness(witness)?)?, &[2, 7])
}

fn test_arithmetic(field: &Field, count: usize) -> Result<()> {
    let (prime, options) = (field.prime(), &Options::unsaved());
    let (p, [a, b]) = (big(prime.value()), [1, 2].map(|seed| sample(prime, count, seed)));
    let expected = mixture_by_reference(prime, &a, &b);
    let resident = mixture(&field.array(a.clone(), options)?, &field.array(b.clone(), options)?);
    compare("an expression", &resident.evaluate(options)?.to_vec(options)?, &expected)?;
    let viewed = mixture(&field.view(a), &field.view(b));
    compare("an expression of views", &viewed.to_vec(options)?, &expected)?;

    let sum = expected.iter().map(|&value| big(value)).sum::<BigUint>() % &p;
    compare("a sum", &[viewed.sum(options)?], &[narrow(&sum)])?;
    let factors: Vec<_> = expected.into_iter().filter(|value| !value.is_zero()).collect();
    let product = factors.iter().fold(BigUint::from(1u8), |product, &it| product * big(it) % &p);
    compare("a product", &[field.view(factors).product(options)?], &[narrow(&product)])
}

fn test_check(pool: &Pool, prime: Prime) -> Result<()> {
    let broken = [0, 127, 128, 1024, 1299];
    let (circuit, witness) = circuit(prime, 1300, &broken);
    let (verdict, _) = circuit.witness(witness)?.check(pool, &Options::unsaved())?;
    compare("the list of violated rows", &verdict.violated_rows, &broken)
}

pub(super) fn selftest(pool: &Pool) -> Vec<Check> {
    let fields = ["bn254", "bn254-fq", "bls12-381", "secp256k1", LARGEST, "251"];
    let test = |name: &str| {
        let outcome = field_on(Some(pool), name).and_then(|field| {
            // On each side of a CPU's vectors and a GPU's blocks.
            [1, 15, 17, 127, 129, 300].into_iter().try_for_each(|n| test_arithmetic(&field, n))?;
            test_check(pool, *field.prime())
        });
        Check {
            case: format!("field {}", if name == LARGEST { "2^256 - 189" } else { name }),
            outcome,
        }
    };
    fields.into_iter().map(test).collect()
}

/// The rate of `count` things for each call of `work`, at its median.
fn rate<T>(count: usize, work: impl FnMut() -> Result<T>) -> Result<f64> {
    crate::timing::median_seconds(15, work).map(|seconds| count as f64 / seconds)
}

pub(super) fn bench(pool: &Pool) -> Result<Vec<Measurement>> {
    const CHAIN: usize = 100;
    let (field, options) = (field_on(Some(pool), "bn254")?, &Options::unsaved());
    let bits =
        if pool.infos().iter().all(|it| it.kind == gpupool_runtime::Kind::Cuda) { 24 } else { 20 };
    let count = 1 << bits;
    let host = [1, 2].map(|seed| field.view(sample(field.prime(), count, seed)));
    let (a, b) = (&host[0].evaluate(options)?, &host[1].evaluate(options)?);
    let (c, d) = (&(a + b).evaluate(options)?, &(a * b).evaluate(options)?);

    let mut measurements = Vec::new();
    let mut note = |case: &str, unit, rate| {
        measurements.push(Measurement { case: format!("field {case}, 2^{bits}"), rate, unit });
    };
    let chain = (0..CHAIN).fold(a.clone(), |product, _| product * b);
    note("chain of products", "products/s", rate(count * CHAIN, || chain.evaluate(options))?);
    for (case, expression) in [
        ("a + b", a + b),
        ("a * b", a * b),
        ("(a*b - c)*d + a*a", (a * b - c) * d + a * a),
        ("inverse", a.inverse(AtZero::Zero)),
    ] {
        note(case, "elements/s", rate(count, || expression.evaluate(options))?);
    }
    note("dot product", "elements/s", rate(count, || a.dot(b, options))?);
    let sum = &host[0] + &host[1];
    note(
        "a + b from the host and back",
        "elements/s",
        rate(count, || sum.limbs(Place::Host, options))?,
    );
    Ok(measurements)
}

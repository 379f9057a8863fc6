//! Field multiplication on one thread beside arkworks: `cargo bench --bench field`.
//!
//! The loops are timed with each instruction set that this CPU has, and whole calls with the best.

use std::hint::black_box;
use std::time::Instant;

use ark_bn254::Fr;
use ark_ff::{Field, PrimeField};
use bytemuck::Zeroable;
use gpupool::{AtZero, Options, Pool, U256};
use gpupool_kernels::field::cpu::{Launch, Multiplier};
use gpupool_kernels::field::program::{Instruction, Location, Operation, Pass, Rows};
use gpupool_kernels::modular::Modulus;

/// The median nanoseconds for each of `count` elements.
fn nanoseconds<T>(count: usize, mut work: impl FnMut() -> T) -> f64 {
    let time = |_| {
        let started = Instant::now();
        black_box(work());
        started.elapsed().as_secs_f64() * 1e9 / count as f64
    };
    let mut times: Vec<_> = (0..((1 << 23) / count).max(9)).map(time).collect();
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn report(case: &str, ours: f64, theirs: f64) {
    println!("{case:42} {ours:6.2} ns, arkworks {theirs:6.2} ns: {:.2} times", theirs / ours);
}

/// `a * b` by the kernel alone, on arkworks' own Montgomery form.
fn multiply(multiplier: Multiplier, [a, b]: [&[[u64; 4]]; 2], out: &mut [[u64; 4]]) {
    let modulus = Modulus::new(U256::from_limbs(Fr::MODULUS.0)).expect("it is odd");
    let rows = Rows { modulus, count: out.len() as u64, ..Rows::zeroed() };
    let mut pass = Pass { rows, length: 1, ..Pass::zeroed() };
    pass.arrays[..3].copy_from_slice(&[
        out.as_mut_ptr() as u64,
        a.as_ptr() as u64,
        b.as_ptr() as u64,
    ]);
    let [keep, left, right] = [0, 1, 2].map(|array| Location::ARRAY.at(array));
    pass.instructions[0] = Instruction { operation: Operation::MULTIPLY, left, right, keep };
    // SAFETY: the three arrays have the same length.
    unsafe { multiplier.run(Launch::Pass(&pass)) };
}

fn main() -> gpupool::Result<()> {
    let (field, options) = (Pool::new("cpu@1")?.field("bn254")?, &Options::unsaved());
    for bits in [12, 16, 22] {
        let count = 1 << bits;
        let random = |_| Fr::from(fastrand::u128(1..)).square().square();
        let [x, y] = [(); 2].map(|()| (0..count).map(random).collect::<Vec<_>>());
        let mut z = x.clone();
        let theirs = nanoseconds(count, || {
            z.iter_mut().zip(&x).zip(&y).for_each(|((z, x), y)| *z = x * y);
            black_box(&mut z);
        });

        let [a, b, expected] =
            [&x, &y, &z].map(|it| it.iter().map(|it| it.0.0).collect::<Vec<_>>());
        for multiplier in Multiplier::available() {
            let mut out = vec![[0; 4]; count];
            let ours = nanoseconds(count, || multiply(multiplier, [&a, &b], &mut out));
            assert!(out == expected);
            report(&format!("a * b, 2^{bits}, {multiplier:?}"), ours, theirs);
        }

        let plain = |it: &[Fr]| {
            it.iter().map(|it| U256::from_limbs(it.into_bigint().0)).collect::<Vec<_>>()
        };
        let (a, b) = (field.array(plain(&x), options)?, field.array(plain(&y), options)?);
        assert!((&a * &b).to_vec(options)? == plain(&z));
        let ours = nanoseconds(count, || (&a * &b).evaluate(options));
        report(&format!("a * b, 2^{bits}, the whole call"), ours, theirs);

        let theirs = nanoseconds(count, || {
            z.copy_from_slice(&x);
            ark_ff::batch_inversion(&mut z);
        });
        assert!(a.inverse(AtZero::Error).to_vec(options)? == plain(&z));
        let ours = nanoseconds(count, || a.inverse(AtZero::Error).evaluate(options));
        report(&format!("1 / a, 2^{bits}, the whole call"), ours, theirs);
    }
    Ok(())
}

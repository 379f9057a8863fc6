//! Each of the CPU's instruction sets against the arithmetic of single elements.

use bytemuck::{Zeroable, cast};
use gpupool_kernels::field::cpu::{Launch, Multiplier};
use gpupool_kernels::field::program::{
    CAUSE_BITS, Instruction, Inversion, Location, Operation, Pass, Rows, ZERO_DIVISOR,
};
use gpupool_kernels::modular::{Modulus, Montgomery, U256};

const COUNT: usize = 1007;

/// Each multiplier, with primes of a few sizes, and seeded values of which many carry far.
fn for_each_case(test: impl Fn(Multiplier, Rows, [Vec<U256>; 2])) {
    let (mut random, max) = (fastrand::Rng::with_seed(5), u64::MAX);
    for prime in [[251, 0, 0, 0], [max - 18, max, max, max >> 1], [max - 188, max, max, max]] {
        let modulus = Modulus::new(U256::from_limbs(prime)).unwrap();
        let rows = Rows { modulus, first: 1000, count: COUNT as u64, alarm: 0 };
        let mut limb = || [0, max, (1 << 52) - 1, random.u64(..)][random.usize(..4)];
        let mut value = |_| modulus.reduce(U256::from_limbs([(); 4].map(|()| limb())));
        let inputs = [(); 2].map(|()| (0..COUNT).map(&mut value).collect());
        Multiplier::available().for_each(|multiplier| test(multiplier, rows, inputs.clone()));
    }
}

#[test]
fn a_pass_screens_computes_and_folds() {
    for_each_case(|multiplier, rows, [mut a, b]| {
        let (m, mut out) = (rows.modulus, vec![U256::ZERO; COUNT]);
        (a[77], a[78], a[COUNT - 1]) = (m.value(), U256::MAX, m.value());
        let (previous, total, slot) = (Location::PREVIOUS, Location::SLOT, Location::SLOT.at(1));
        let [to, from_a, from_b] = [0, 1, 2].map(|array| Location::ARRAY.at(array));
        let instructions = [
            (Operation::SCREEN, from_a, previous.at(9), slot),
            (Operation::MULTIPLY, previous, from_b, previous),
            (Operation::SUBTRACT, previous, slot, previous),
            (Operation::ADD, Location::CONSTANT, previous, to),
            (Operation::ADD, previous, total, total),
        ];
        let mut pass = Pass { rows, length: 5, fold: Operation::ADD, ..Pass::zeroed() };
        for (place, (operation, left, right, keep)) in
            pass.instructions.iter_mut().zip(instructions)
        {
            *place = Instruction { operation, left, right, keep };
        }
        pass.arrays[..3].copy_from_slice(&[
            out.as_mut_ptr() as u64,
            a.as_ptr() as u64,
            b.as_ptr() as u64,
        ]);
        pass.constants[0] = m.neg(U256::ONE);
        // SAFETY: all arrays have the rows.
        let outcome = unsafe { multiplier.run(Launch::Pass(&pass)) };

        let screened = a.iter().map(|&a| if m.holds(a) { a } else { U256::ZERO });
        let expected = screened.zip(b).map(|(a, b)| m.sub(m.sub(m.mul(cast(a), b), a), U256::ONE));
        assert_eq!(out, expected.collect::<Vec<_>>(), "{multiplier:?}");
        assert_eq!(outcome.total, out.iter().fold(U256::ZERO, |sum, &value| m.add(sum, value)));
        assert_eq!(outcome.alarm, 1077 << CAUSE_BITS | 9);
    });
}

#[test]
fn an_inversion_passes_over_zeros_and_reports_the_first() {
    for_each_case(|multiplier, rows, [mut a, _]| {
        let mut out = vec![Montgomery::ZERO; COUNT];
        a[500] = U256::ZERO;
        let (from, to) = (a.as_ptr() as u64, out.as_mut_ptr() as u64);
        // SAFETY: both arrays have the rows.
        let outcome = unsafe {
            multiplier.run(Launch::Inversion(&Inversion { rows, from, to, refuses_zero: 1 }))
        };
        let expected: Vec<_> = a.iter().map(|&a| rows.modulus.inverse(cast(a))).collect();
        assert_eq!(out, expected, "{multiplier:?}");
        let first = rows.first + a.iter().position(|value| value.is_zero()).unwrap() as u64;
        assert_eq!(outcome.alarm, first << CAUSE_BITS | u64::from(ZERO_DIVISOR));
    });
}

#[test]
fn either_factor_may_be_above_the_modulus() {
    for_each_case(|multiplier, rows, [small, others]| {
        let large = others.iter().map(|&value| U256::MAX.overflowing_sub(value).0);
        let large: Vec<_> = large
            .zip(0..)
            .map(|(value, row)| {
                let [a, b, c, d] = value.limbs();
                U256::from_limbs([a, b, c, d >> (row % 2)])
            })
            .collect();
        let product = |(&a, &b)| rows.modulus.mul(cast(a), b);
        let expected: Vec<U256> = small.iter().zip(&large).map(product).collect();
        for order in [[0, 1, 2], [0, 2, 1]] {
            let (mut out, mut pass) =
                (vec![U256::ZERO; COUNT], Pass { rows, length: 1, ..Pass::zeroed() });
            let arrays = [out.as_mut_ptr() as u64, small.as_ptr() as u64, large.as_ptr() as u64];
            pass.arrays[..3].copy_from_slice(&arrays);
            let [keep, left, right] = order.map(|array| Location::ARRAY.at(array));
            pass.instructions[0] =
                Instruction { operation: Operation::MULTIPLY, left, right, keep };
            // SAFETY: all arrays have the rows.
            unsafe { multiplier.run(Launch::Pass(&pass)) };
            assert_eq!(out, expected, "{multiplier:?}");
        }
    });
}

#[test]
fn a_product_takes_in_the_rows_of_scratch_columns() {
    for_each_case(|multiplier, rows, [a, _]| {
        let m = rows.modulus;
        let a: Vec<_> = a.into_iter().map(|a| if a.is_zero() { U256::ONE } else { a }).collect();
        let mut columns = vec![U256::ZERO; 2 * COUNT];
        let scratch = columns.as_mut_ptr() as u64;
        let mut pass =
            Pass { rows, scratch, length: 2, fold: Operation::MULTIPLY, ..Pass::zeroed() };
        let (column, total) = (Location::SCRATCH.at(1), Location::SLOT);
        let (left, right) = (Location::ARRAY, Location::PREVIOUS);
        pass.arrays[0] = a.as_ptr() as u64;
        pass.instructions[..2].copy_from_slice(&[
            Instruction { operation: Operation::COPY, left, right, keep: column },
            Instruction { operation: Operation::MULTIPLY, left: column, right: total, keep: total },
        ]);
        // SAFETY: the array and both columns have the rows.
        let outcome = unsafe { multiplier.run(Launch::Pass(&pass)) };
        let expected = a.iter().fold(cast(m.one()), |total, &value| m.mul(cast(value), total));
        assert_eq!((outcome.total, &columns[COUNT..]), (expected, &a[..]), "{multiplier:?}");
    });
}

//! The field of secp256k1, whose prime is so near 2^256 that a product needs no Montgomery form.

use bytemuck::cast;

use crate::carry::Native;
use crate::curve::{Field, SECP256K1_PRIME};
use crate::modular::U256;
use crate::wide;

/// Arithmetic on `W` rows at once. A mask has a bit for each, the first lowest.
pub trait Coordinates<const W: usize> {
    /// An element of each row.
    type Value: Copy;
    /// The mask of every row.
    const ALL: u32 = (1 << W) - 1;

    /// Values below the prime.
    fn load(&self, values: &[U256; W]) -> Self::Value;
    /// The values, below the prime.
    fn store(&self, a: Self::Value) -> [U256; W];
    /// `value` in every row.
    fn splat(&self, value: U256) -> Self::Value;
    /// `a + b`
    fn add(&self, a: Self::Value, b: Self::Value) -> Self::Value;
    /// `a - b`
    fn sub(&self, a: Self::Value, b: Self::Value) -> Self::Value;
    /// `a * b`. It is inlined if `HOT`, which is quicker but makes the code long.
    fn mul<const HOT: bool>(&self, a: Self::Value, b: Self::Value) -> Self::Value;
    /// `a * a`, likewise.
    fn square<const HOT: bool>(&self, a: Self::Value) -> Self::Value;
    /// The mask of the rows that are 0.
    fn zeros(&self, a: Self::Value) -> u32;
    /// `a` in the rows of `mask`, and `b` in the others.
    fn select(&self, mask: u32, a: Self::Value, b: Self::Value) -> Self::Value;
    /// Each row's own entry of `table`.
    fn look_up(&self, table: &[Self::Value], indices: &[usize; W]) -> Self::Value;
}

/// The mask of the rows that pass `test`.
#[inline(always)]
pub(super) fn mask<T, const W: usize>(rows: &[T; W], test: impl Fn(&T) -> bool) -> u32 {
    rows.iter().enumerate().fold(0, |mask, (index, row)| mask | u32::from(test(row)) << index)
}

/// One row in the machine's plain registers. An element is always below the prime.
#[derive(Clone, Copy, Debug)]
pub struct Secp256k1;

impl Coordinates<1> for Secp256k1 {
    type Value = U256;

    #[inline(always)]
    fn load(&self, values: &[U256; 1]) -> U256 {
        values[0]
    }
    #[inline(always)]
    fn store(&self, a: U256) -> [U256; 1] {
        [a]
    }
    #[inline(always)]
    fn splat(&self, value: U256) -> U256 {
        value
    }
    #[inline(always)]
    fn add(&self, a: U256, b: U256) -> U256 {
        cast(wide::add_mod::<Native>(cast(a), cast(b), cast(SECP256K1_PRIME)))
    }
    #[inline(always)]
    fn sub(&self, a: U256, b: U256) -> U256 {
        cast(wide::sub_mod::<Native>(cast(a), cast(b), cast(SECP256K1_PRIME)))
    }
    #[inline(always)]
    fn mul<const HOT: bool>(&self, a: U256, b: U256) -> U256 {
        match HOT {
            true => cast(super::product::product::<Native>(cast(a), cast(b))),
            false => self.product(a, b),
        }
    }
    #[inline(always)]
    fn square<const HOT: bool>(&self, a: U256) -> U256 {
        match HOT {
            true => cast(super::product::square::<Native>(cast(a))),
            false => self.product(a, a),
        }
    }
    #[inline(always)]
    fn zeros(&self, a: U256) -> u32 {
        a.is_zero().into()
    }
    #[inline(always)]
    fn select(&self, mask: u32, a: U256, b: U256) -> U256 {
        if mask & 1 == 1 { a } else { b }
    }
    #[inline(always)]
    fn look_up(&self, table: &[U256], indices: &[usize; 1]) -> U256 {
        table[indices[0]]
    }
}

impl Field for Secp256k1 {
    type Element = U256;

    #[inline(always)]
    fn prime(&self) -> U256 {
        SECP256K1_PRIME
    }
    #[inline(always)]
    fn element(&self, value: U256) -> U256 {
        value
    }
    #[inline(always)]
    fn value(&self, element: U256) -> U256 {
        element
    }
    #[inline(always)]
    fn sum(&self, a: U256, b: U256) -> U256 {
        self.add(a, b)
    }
    #[inline(always)]
    fn difference(&self, a: U256, b: U256) -> U256 {
        self.sub(a, b)
    }
    #[inline(never)]
    fn product(&self, a: U256, b: U256) -> U256 {
        self.mul::<true>(a, b)
    }
    #[inline(always)]
    fn inverse(&self, a: U256) -> U256 {
        raise(self, a, &INVERSE)
    }
}

/// Each step of a chain squares the last power so often, and multiplies it by an earlier one.
type Step = (u8, u8);

/// These make the exponents that are runs of 2, 3, 6, 9, 11, 22, 44, 88, 176, 220 and 223 ones, and
/// then the first 246 bits of the prime.
const RUNS: [Step; 12] = [
    (1, 0),
    (1, 0),
    (3, 2),
    (3, 2),
    (2, 1),
    (11, 5),
    (22, 6),
    (44, 7),
    (88, 8),
    (44, 7),
    (3, 2),
    (23, 6),
];

/// From there to p - 2.
const INVERSE: [Step; 3] = [(5, 0), (3, 1), (2, 0)];

/// A square root of `a`, if it has one: the power (p + 1) / 4.
#[inline(always)]
pub(super) fn square_root<F: Coordinates<W>, const W: usize>(field: &F, a: F::Value) -> F::Value {
    field.square::<false>(field.square::<false>(raise(field, a, &[(6, 1)])))
}

#[inline(always)]
fn raise<F: Coordinates<W>, const W: usize>(field: &F, a: F::Value, ending: &[Step]) -> F::Value {
    let mut powers = [a; 1 + RUNS.len() + INVERSE.len()];
    let steps = RUNS.len() + ending.len();
    for step in 0..core::hint::black_box(steps) {
        let (squarings, factor) = *RUNS.get(step).unwrap_or_else(|| &ending[step - RUNS.len()]);
        let mut power = powers[step];
        for _ in 0..squarings {
            power = field.square::<true>(power);
        }
        powers[step + 1] = field.mul::<false>(power, powers[usize::from(factor)]);
    }
    powers[steps]
}

//! Scalars times points, as runs of sums that every row takes in step.

use core::hint::black_box;

use super::coordinates::{Coordinates, Secp256k1, mask};
use super::jacobian::{Affine, Arithmetic, Jacobian, Multiples};
use super::split::{self, reduce};
use super::{Table, sec1};
use crate::modular::U256;

/// Each scalar times the generator. A sum never meets itself, since it is less than the next addend.
#[inline(always)]
pub(super) fn times_generator<F: Coordinates<W>, const W: usize>(
    field: &F,
    table: &Table,
    scalars: &[U256; W],
) -> Jacobian<F::Value> {
    let (curve, mut rest) = (Arithmetic::<_, W, true>(field), [[0; 4]; W]);
    for (rest, &scalar) in rest.iter_mut().zip(scalars) {
        *rest = reduce(scalar).limbs();
    }
    let mut sum = curve.infinity();
    for place in 0..black_box(32) {
        let (wanted, mut xs, mut ys) =
            (mask(&rest, |rest| rest[0] as u8 != 0), [U256::ZERO; W], [U256::ZERO; W]);
        for (row, rest) in rest.iter_mut().enumerate() {
            let [a, b, c, d] = *rest;
            [xs[row], ys[row]] = table[usize::from(a as u8)][place % 32];
            *rest = [a >> 8 | b << 56, b >> 8 | c << 56, c >> 8 | d << 56, d >> 8];
        }
        sum = curve.add(sum, [field.load(&xs), field.load(&ys)], wanted);
    }
    sum
}

/// Each scalar times the point in its [form](sec1::parse), and the mask of the forms that are refused.
#[inline(always)]
pub(super) fn times_forms<F: Coordinates<W>, const W: usize>(
    field: &F,
    scalars: &[U256; W],
    forms: &[&[u8]; W],
) -> (Jacobian<F::Value>, u32) {
    let sec1::Parsed { points, infinite, off_the_curve } = sec1::parse(field, forms);
    (times(field, scalars, points, F::ALL & !(infinite | off_the_curve)), off_the_curve)
}

/// Each scalar times its point in the rows of `wanted`, by signed digits of four bits in both halves of
/// the scalar. The other rows get infinity.
///
/// A sum never meets itself. The halves are too short to stand for one multiple in two ways, and a digit
/// that is not 0 is never the multiple of 16 that it is added to.
#[inline(always)]
fn times<F: Coordinates<W>, const W: usize>(
    field: &F,
    scalars: &[U256; W],
    points: Affine<F::Value>,
    wanted: u32,
) -> Jacobian<F::Value> {
    let (curve, zero) = (Arithmetic::<_, W, true>(field), field.splat(U256::ZERO));
    let mut table = Multiples { x: [zero; 8], y: [zero; 8], beta_x: [zero; 8] };
    let z =
        Arithmetic::<_, W, false>(field).multiples(points, field.splat(split::BETA), &mut table);
    let (mut these, mut others) = ([Half::default(); W], [Half::default(); W]);
    for (row, &scalar) in scalars.iter().enumerate() {
        let [first, second] = split::split(reduce(scalar));
        (these[row], others[row]) = (Half::new(first), Half::new(second));
    }
    let mut sum = curve.infinity();
    for turn in 0..black_box(66) {
        for _ in 0..black_box(if turn > 0 && turn % 2 == 0 { 4 } else { 0 }) {
            sum = curve.double(sum);
        }
        let mut indices = [0; W];
        for (index, half) in indices.iter_mut().zip(&these) {
            *index = (half.first.unsigned_abs() as usize).saturating_sub(1);
        }
        let x = field.look_up(if turn % 2 == 0 { &table.x } else { &table.beta_x }, &indices);
        let y = field.look_up(&table.y, &indices);
        let y =
            field.select(mask(&these, |it| (it.first < 0) == it.negative), y, field.sub(zero, y));
        sum = curve.add(sum, [x, y], wanted & mask(&these, |half| half.first != 0));
        these.iter_mut().for_each(Half::advance);
        (these, others) = (others, these);
    }
    Jacobian { z: field.mul::<false>(sum.z, z), ..sum }
}

/// Half of a scalar, as digits from -8 to 7 under a carry.
#[derive(Clone, Copy, Default)]
struct Half {
    first: i32,
    /// The later digits, with 8 added to each.
    rest: u128,
    negative: bool,
}

impl Half {
    #[inline(always)]
    fn new((size, negative): (u128, bool)) -> Self {
        let (rest, carry) = size.overflowing_add(u128::MAX / 15 * 8);
        Self { first: carry.into(), rest, negative }
    }

    #[inline(always)]
    fn advance(&mut self) {
        (self.first, self.rest) = ((self.rest >> 124) as i32 - 8, self.rest << 4);
    }
}

/// The point with these coordinates over a z that has this inverse, or nothing if that is 0.
#[inline(always)]
pub(super) fn to_affine(point: Affine, inverse: U256) -> Option<Affine> {
    (!inverse.is_zero()).then(|| Arithmetic::<_, 1, false>(&Secp256k1).scale(point, inverse))
}

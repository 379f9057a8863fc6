//! Points and scalars as bytes, in the forms of SEC1.

use super::POINT_BYTES;
use super::coordinates::{Coordinates, mask, square_root};
use super::jacobian::Affine;
use crate::curve::SECP256K1_PRIME;
use crate::modular::U256;

/// The number whose bytes, highest first, are `byte(0)` to `byte(31)`.
#[inline(always)]
pub fn big_endian(byte: impl Fn(usize) -> u8) -> U256 {
    U256::from_le_bytes(core::array::from_fn(
        #[inline(always)]
        |index| byte(31 - index),
    ))
}

/// A point's compressed form.
#[inline(always)]
pub fn compress([x, y]: Affine) -> [u8; POINT_BYTES] {
    let (x, tag) = (x.to_le_bytes(), 2 + u8::from(y.bit(0)));
    core::array::from_fn(
        #[inline(always)]
        |index| if index == 0 { tag } else { x[32 - index] },
    )
}

/// The points that some forms stand for, and two masks of rows that hold none.
pub(super) struct Parsed<V> {
    pub points: Affine<V>,
    pub infinite: u32,
    pub off_the_curve: u32,
}

/// Reads forms of 33 or 65 bytes, of which a shorter one is padded with zeros.
#[inline(always)]
pub(super) fn parse<F: Coordinates<W>, const W: usize>(
    field: &F,
    forms: &[&[u8]; W],
) -> Parsed<F::Value> {
    let (mut xs, mut ys, mut infinite, mut formed) = ([U256::ZERO; W], [U256::ZERO; W], 0, 0);
    for (row, &form) in forms.iter().enumerate() {
        let (x, long) = (big_endian(|index| form[1 + index]), form.len() == 65);
        let y = if long { big_endian(|index| form[33 + index]) } else { U256::ZERO };
        infinite |= u32::from(form[0] == 0 && x.is_zero() && y.is_zero()) << row;
        let fits = matches!(form[0], 2 | 3) && y.is_zero() || form[0] == 4 && long;
        if fits && x < SECP256K1_PRIME && y < SECP256K1_PRIME {
            (xs[row], ys[row], formed) = (x, y, formed | 1 << row);
        }
    }
    let (x, mut y) = (field.load(&xs), field.load(&ys));
    let right = field.add(field.mul::<false>(field.square::<false>(x), x), field.splat(7.into()));
    let compressed = formed & mask(forms, |form| form[0] != 4);
    if compressed != 0 {
        let root = square_root(field, right);
        let flipped =
            mask(&field.store(root), |root| root.bit(0)) ^ mask(forms, |form| form[0] == 3);
        let root = field.select(flipped, field.sub(field.splat(U256::ZERO), root), root);
        y = field.select(compressed, root, y);
    }
    let on_the_curve = formed & field.zeros(field.sub(field.square::<false>(y), right));
    Parsed { points: [x, y], infinite, off_the_curve: F::ALL & !(on_the_curve | infinite) }
}

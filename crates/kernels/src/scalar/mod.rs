//! Multiples of points of secp256k1. The time depends on the scalars, so they must be public.

#[cfg(all(target_arch = "nvptx64", feature = "scalar"))]
mod gpu;
mod jacobian;
mod split;

use bytemuck::{Pod, Zeroable};
pub use jacobian::Jacobian;
use jacobian::{Affine, Arithmetic};
pub use split::{ORDER, reduce};

use crate::curve::Field;
use crate::modular::{Modulus, Montgomery, U256};

/// The compiled GPU kernels.
#[cfg(not(target_arch = "nvptx64"))]
pub const PTX: &str = include_str!("../../ptx/scalar.ptx");

/// Threads in a GPU block.
pub const BLOCK_THREADS: u32 = 128;

/// Bytes in a compressed point. Infinity is all zeros.
pub const POINT_BYTES: usize = 33;

/// A row's scratch on a GPU: x and y, z, and a running product of z.
pub const SCRATCH_BYTES: usize = 128;

/// What the kernels need to know of the curve.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Constants {
    /// The field.
    pub modulus: Modulus,
    /// By a byte's value and then its place in a scalar, that multiple of the generator.
    pub multiples: [[Affine; 32]; 256],
}

/// The number whose bytes, highest first, are `byte(0)` to `byte(31)`.
#[inline(always)]
pub fn big_endian(byte: impl Fn(usize) -> u8) -> U256 {
    U256::from_le_bytes(core::array::from_fn(
        #[inline(always)]
        |index| byte(31 - index),
    ))
}

/// A point's SEC1 form.
#[inline(always)]
pub fn compress(field: &Modulus, [x, y]: Affine) -> [u8; POINT_BYTES] {
    let (x, tag) =
        (Field::value(field, x).to_le_bytes(), 2 + u8::from(Field::value(field, y).bit(0)));
    core::array::from_fn(
        #[inline(always)]
        |index| if index == 0 { tag } else { x[32 - index] },
    )
}

/// The point in a SEC1 form of 33 or 65 bytes, or in one that is padded with zeros. It is `Some(None)`
/// for infinity, and `None` if it is not on the curve.
#[inline(always)]
pub fn parse(field: &Modulus, bytes: &[u8]) -> Option<Option<Affine>> {
    let (tag, x) = (bytes[0], big_endian(|index| bytes[1 + index]));
    let y = if bytes.len() == 65 { big_endian(|index| bytes[33 + index]) } else { U256::ZERO };
    let square = |value| field.product(value, value);
    let (x, y) = match tag {
        0 if x.is_zero() && y.is_zero() => return Some(None),
        2 | 3 if field.holds(x) && y.is_zero() => (field.element(x), None),
        4 if field.holds(x) && field.holds(y) && bytes.len() == 65 => {
            (field.element(x), Some(field.element(y)))
        }
        _ => return None,
    };
    let right = field.sum(field.product(square(x), x), field.element(7.into()));
    let y = y.unwrap_or_else(|| {
        let root = square_root(field, right);
        if Field::value(field, root).bit(0) == (tag == 3) { root } else { field.neg(root) }
    });
    (square(y) == right).then_some(Some([x, y]))
}

/// `value` to the power (p + 1) / 4, whose bits are runs of 223, 22 and 2 ones.
#[inline(never)]
fn square_root(field: &Modulus, value: Montgomery) -> Montgomery {
    // Each step squares the last power so often, and multiplies it by an earlier one. They make runs
    // of 2, 3, 6, 9, 11, 22, 44, 88, 176, 220 and 223, and then the whole.
    const STEPS: [(u8, u8); 13] = [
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
        (6, 1),
    ];
    let mut powers = [value; 14];
    for (step, &(squarings, factor)) in core::hint::black_box(&STEPS[..]).iter().enumerate() {
        let shifted = (0..squarings).fold(powers[step], |power, _| field.square(power));
        powers[step + 1] = field.product(shifted, powers[usize::from(factor)]);
    }
    let half = field.product(powers[13], powers[13]);
    field.product(half, half)
}

/// `scalar` times the generator.
#[inline(always)]
pub fn times_generator(constants: &Constants, scalar: U256) -> Jacobian {
    let (curve, mut sum) = (Arithmetic::<true>::new(&constants.modulus), Jacobian::zeroed());
    let [mut a, mut b, mut c, mut d] = reduce(scalar).limbs();
    for place in 0..core::hint::black_box(32) {
        if a as u8 != 0 {
            sum = curve.add(sum, constants.multiples[usize::from(a as u8)][place % 32]).0;
        }
        [a, b, c, d] = [a >> 8 | b << 56, b >> 8 | c << 56, c >> 8 | d << 56, d >> 8];
    }
    sum
}

/// `scalar` times `point`, by signed digits of four bits in both halves of the scalar.
#[inline(always)]
pub fn times(field: &Modulus, scalar: U256, point: Affine) -> Jacobian {
    let (table, z) = Arithmetic::<false>::new(field).multiples(point);
    let (beta, curve) = (field.element(split::BETA), Arithmetic::<true>::new(field));
    let mut turned = table.map(|[x, _]| x);
    core::hint::black_box(&mut turned[..]).iter_mut().for_each(|x| *x = field.product(*x, beta));
    // With 8 added to every digit, taking it off again leaves digits from -8 to 7, under a carry.
    let [mut this, mut other] = split::split(reduce(scalar)).map(
        #[inline(always)]
        |(half, negative)| {
            let (digits, carry) = half.overflowing_add(u128::MAX / 15 * 8);
            (digits, i32::from(carry), negative)
        },
    );
    let mut sum = Jacobian::zeroed();
    for turn in 0..core::hint::black_box(66) {
        for _ in 0..core::hint::black_box(if turn > 0 && turn % 2 == 0 { 4 } else { 0 }) {
            sum = curve.double(sum);
        }
        let (digits, digit, negative) = this;
        if digit != 0 {
            let index = (digit.unsigned_abs() as usize - 1) % 8;
            let (x, y) =
                (if turn % 2 == 0 { table[index][0] } else { turned[index] }, table[index][1]);
            sum = curve.add(sum, [x, if (digit < 0) == negative { y } else { curve.negate(y) }]).0;
        }
        (this, other) = (other, (digits << 4, (digits >> 124) as i32 - 8, negative));
    }
    Jacobian { z: field.product(sum.z, z), ..sum }
}

/// The point whose z has been replaced by its inverse.
#[inline(always)]
pub fn to_affine(field: &Modulus, Jacobian { x, y, z }: Jacobian) -> Affine {
    Arithmetic::<false>::new(field).scale([x, y], z)
}

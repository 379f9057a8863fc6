//! Splits a scalar k into k1 + k2 * lambda, both of 128 bits, after Gallant, Lambert and Vanstone.
//! Lambda times (x, y) is (beta * x, y), so the two halves share their doublings.

use crate::modular::U256;

/// The order of the group.
pub const ORDER: U256 = U256::from_limbs([
    0xbfd25e8cd0364141,
    0xbaaedce6af48a03b,
    0xfffffffffffffffe,
    0xffffffffffffffff,
]);

/// A cube root of 1, modulo the field's prime.
pub(super) const BETA: U256 = U256::from_limbs([
    0xc1396c28719501ee,
    0x9cf0497512f58995,
    0x6e64479eac3434e9,
    0x7ae96a2b657c0710,
]);

/// The short vectors (A1, -MINUS_B1) and (A2, A1) span the pairs that stand for 0.
const A1: [u64; 4] =
    [0xe86c90e49284eb15, 0x3086d221a7d46bcd, 0x0000000000000000, 0x0000000000000000];
const MINUS_B1: [u64; 4] =
    [0x6f547fa90abfe4c3, 0xe4437ed6010e8828, 0x0000000000000000, 0x0000000000000000];
const A2: [u64; 4] =
    [0x57c1108d9d44cfd8, 0x14ca50f7a8e2f3f6, 0x0000000000000001, 0x0000000000000000];

/// 2^384 / ORDER, times A1 and times MINUS_B1.
const QUOTIENTS: [[u64; 4]; 2] = [
    [0xe893209a45dbb031, 0x3daa8a1471e8ca7f, 0xe86c90e49284eb15, 0x3086d221a7d46bcd],
    [0x1571b4ae8ac47f71, 0x221208ac9df506c6, 0x6f547fa90abfe4c4, 0xe4437ed6010e8828],
];

#[inline(always)]
fn product(a: [u64; 4], b: [u64; 4]) -> [u64; 8] {
    let mut limbs = [0; 8];
    unrolled!(i in 0..4 {
        let mut carry = 0;
        unrolled!(j in 0..4 {
            (limbs[i + j], carry) = a[i].carrying_mul_add(b[j], carry, limbs[i + j]);
        });
        limbs[i + 4] = carry;
    });
    limbs
}

/// `scalar` modulo the order.
#[inline(always)]
pub fn reduce(scalar: U256) -> U256 {
    let (less, negative) = scalar.overflowing_sub(ORDER);
    if negative { scalar } else { less }
}

/// Each half's size, and whether it is negative. `scalar` is below the order.
#[inline(always)]
pub(super) fn split(scalar: U256) -> [(u128, bool); 2] {
    let [c1, c2] = QUOTIENTS.map(
        #[inline(always)]
        |quotient| {
            let [.., below, low, high] = product(scalar.limbs(), quotient);
            let (low, carry) = low.overflowing_add(below >> 63);
            [low, high + u64::from(carry), 0, 0]
        },
    );
    let times = |a, b| {
        let [a, b, c, d, ..] = product(a, b);
        U256::from_limbs([a, b, c, d])
    };
    let first = scalar.overflowing_sub(times(c1, A1)).0.overflowing_sub(times(c2, A2)).0;
    let second = times(c1, MINUS_B1).overflowing_sub(times(c2, A1)).0;
    [first, second].map(
        #[inline(always)]
        |half| {
            let ([low, high, ..], negative) = (half.limbs(), half.bit(255));
            let value = u128::from(high) << 64 | u128::from(low);
            (if negative { value.wrapping_neg() } else { value }, negative)
        },
    )
}

//! Points of a short Weierstrass curve, y^2 = x^3 + ax + b, over a prime field.
//!
//! Points stay affine, and are added in batches that share one inversion.

use bytemuck::Pod;

use crate::modular::{Modulus, Montgomery, U256, power};

/// Arithmetic modulo a prime.
pub trait Field {
    /// A residue, in whatever form multiplies best. Its zeroed value is 0.
    type Element: Pod + PartialEq;

    /// The prime.
    fn prime(&self) -> U256;
    /// The element for a value below the prime.
    fn element(&self, value: U256) -> Self::Element;
    /// The value of an element.
    fn value(&self, element: Self::Element) -> U256;
    /// `a + b`
    fn sum(&self, a: Self::Element, b: Self::Element) -> Self::Element;
    /// `a - b`
    fn difference(&self, a: Self::Element, b: Self::Element) -> Self::Element;
    /// `a * b`
    fn product(&self, a: Self::Element, b: Self::Element) -> Self::Element;

    /// `base` to the power `exponent`.
    fn raise(&self, base: Self::Element, exponent: U256) -> Self::Element {
        power(self.element(U256::ONE), base, exponent, |a, b| self.product(a, b))
    }

    /// `1 / a`
    #[inline(always)]
    fn inverse(&self, a: Self::Element) -> Self::Element {
        self.raise(a, self.prime().overflowing_sub(2.into()).0)
    }

    /// Inverts each of `values` that is not 0. `scratch` is at least as long.
    fn invert_all(&self, values: &mut [Self::Element], scratch: &mut [Self::Element]) {
        let (zero, mut running) = (bytemuck::Zeroable::zeroed(), self.element(U256::ONE));
        for (&value, before) in values.iter().zip(&mut *scratch) {
            if value != zero {
                *before = running;
                running = self.product(running, value);
            }
        }
        running = self.inverse(running);
        for (value, &before) in values.iter_mut().zip(&*scratch).rev() {
            if *value != zero {
                (*value, running) = (self.product(running, before), self.product(running, *value));
            }
        }
    }
}

impl Field for Modulus {
    type Element = Montgomery;

    #[inline(always)]
    fn prime(&self) -> U256 {
        self.value()
    }
    #[inline(never)]
    fn element(&self, value: U256) -> Montgomery {
        self.to_montgomery(value)
    }
    #[inline(always)]
    fn value(&self, element: Montgomery) -> U256 {
        bytemuck::cast(self.product(element, bytemuck::cast(U256::ONE)))
    }
    #[inline(always)]
    fn sum(&self, a: Montgomery, b: Montgomery) -> Montgomery {
        self.add(a, b)
    }
    #[inline(always)]
    fn difference(&self, a: Montgomery, b: Montgomery) -> Montgomery {
        self.sub(a, b)
    }
    // One copy keeps a kernel's PTX short, and so quick to load.
    #[inline(never)]
    fn product(&self, a: Montgomery, b: Montgomery) -> Montgomery {
        self.mul(a, b)
    }
}

/// A prime below 2^16, whose products fit a register.
#[derive(Clone, Copy, Debug)]
pub struct SmallPrime {
    prime: u32,
}

impl SmallPrime {
    /// The field of an odd `prime`, if that is small enough.
    #[inline(always)]
    pub fn new(prime: U256) -> Option<Self> {
        let low = prime.limbs()[0] as u32;
        (2..=16).contains(&prime.bits()).then_some(Self { prime: low })
    }

    /// The residue of a value below twice the prime.
    #[inline(always)]
    fn trim(&self, value: u32) -> u32 {
        value.min(value.wrapping_sub(self.prime))
    }
}

impl Field for SmallPrime {
    type Element = u32;

    #[inline(always)]
    fn prime(&self) -> U256 {
        u64::from(self.prime).into()
    }
    #[inline(always)]
    fn element(&self, value: U256) -> u32 {
        value.limbs()[0] as u32
    }
    #[inline(always)]
    fn value(&self, element: u32) -> U256 {
        u64::from(element).into()
    }
    #[inline(always)]
    fn sum(&self, a: u32, b: u32) -> u32 {
        self.trim(a + b)
    }
    #[inline(always)]
    fn difference(&self, a: u32, b: u32) -> u32 {
        self.trim(a + self.prime - b)
    }
    #[inline(always)]
    fn product(&self, a: u32, b: u32) -> u32 {
        // Not Barrett's reduction: within a loop, ptxas 13.0 multiplies its two constants together
        // for sm_90, as if the shift between them were not there.
        a * b % self.prime
    }
}

/// `[x, y]`, or nothing for the point at infinity.
pub type Point<E> = Option<[E; 2]>;

/// Adds each of `addends` to its place in `sums`, on a curve whose coefficient of x is `a`.
/// `scratch` is at least twice as long as `sums`.
#[inline(never)]
pub fn add_all<F: Field>(
    field: &F,
    a: F::Element,
    sums: &mut [Point<F::Element>],
    addends: &[Point<F::Element>],
    scratch: &mut [F::Element],
) {
    let zero = bytemuck::Zeroable::zeroed();
    // A length that is known would have every loop unrolled, and a GPU's driver compile for seconds.
    let (runs, scratch) = scratch.split_at_mut(core::hint::black_box(sums.len()));
    for ((run, sum), addend) in runs.iter_mut().zip(&*sums).zip(addends) {
        *run = match (*sum, *addend) {
            (Some([x1, _]), Some([x2, _])) if x1 != x2 => field.difference(x2, x1),
            // Twice y for a tangent, and 0 for opposite points.
            (Some([_, y1]), Some([_, y2])) => field.sum(y1, y2),
            _ => zero,
        };
    }
    field.invert_all(runs, scratch);
    for ((&per_run, sum), &addend) in runs.iter().zip(sums).zip(addends) {
        *sum = match (*sum, addend) {
            (Some(_), Some(_)) if per_run == zero => None,
            (Some([x1, y1]), Some([x2, y2])) => {
                let rise = if x1 == x2 {
                    let square = field.product(x1, x1);
                    field.sum(field.sum(square, square), field.sum(square, a))
                } else {
                    field.difference(y2, y1)
                };
                let slope = field.product(rise, per_run);
                let x = field.difference(field.product(slope, slope), field.sum(x1, x2));
                Some([x, field.difference(field.product(slope, field.difference(x1, x)), y1)])
            }
            (one, other) => one.or(other),
        };
    }
}

/// The prime of secp256k1, whose `a` is 0 and whose `b` is 7.
pub const SECP256K1_PRIME: U256 =
    U256::from_limbs([0xffff_fffe_ffff_fc2f, u64::MAX, u64::MAX, u64::MAX]);

/// The generator of secp256k1.
pub const SECP256K1_GENERATOR: [U256; 2] = [
    U256::from_limbs([
        0x59f2815b16f81798,
        0x029bfcdb2dce28d9,
        0x55a06295ce870b07,
        0x79be667ef9dcbbac,
    ]),
    U256::from_limbs([
        0x9c47d08ffb10d4b8,
        0xfd17b448a6855419,
        0x5da4fbfc0e1108a8,
        0x483ada7726a3c465,
    ]),
];

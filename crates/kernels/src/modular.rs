//! Arithmetic modulo any odd number below 2^256, which is given at run time.
//!
//! Nothing here takes constant time, so it does not hide secrets from someone who can time it.

use core::cmp::Ordering;

use bytemuck::{Pod, Zeroable, cast};

use crate::carry::{Chain, Native};
use crate::wide;

/// A plain 256-bit integer. In memory it is 32 little-endian bytes.
#[derive(Clone, Copy, Debug, Default, Eq, Pod, Zeroable)]
#[repr(C, align(8))]
pub struct U256(<Native as Chain>::Words);

impl U256 {
    /// 0
    pub const ZERO: Self = Self::from_limbs([0; 4]);
    /// 1
    pub const ONE: Self = Self::from_limbs([1, 0, 0, 0]);
    /// 2^256 - 1
    pub const MAX: Self = Self::from_limbs([u64::MAX; 4]);

    /// The integer with these limbs, low first.
    #[inline(always)]
    pub const fn from_limbs(limbs: [u64; 4]) -> Self {
        // SAFETY: both are 32 bytes, of which any value is valid.
        unsafe { core::mem::transmute(limbs) }
    }

    /// The limbs, low first.
    #[inline(always)]
    pub fn limbs(self) -> [u64; 4] {
        cast(self)
    }

    /// The integer with these bytes, low first.
    #[inline(always)]
    pub fn from_le_bytes(bytes: [u8; 32]) -> Self {
        cast(bytes)
    }

    /// The bytes, low first.
    #[inline(always)]
    pub fn to_le_bytes(self) -> [u8; 32] {
        cast(self)
    }

    /// Whether it is 0.
    #[inline(always)]
    pub fn is_zero(self) -> bool {
        self == Self::ZERO
    }

    /// The number of bits up to the highest that is set.
    #[inline(always)]
    pub fn bits(self) -> u32 {
        let mut bits = 0;
        for (&limb, count) in self.limbs().iter().zip(1..) {
            bits = if limb == 0 { bits } else { 64 * count - limb.leading_zeros() };
        }
        bits
    }

    /// Bit `index`, which is below 256.
    #[inline(always)]
    pub fn bit(self, index: u32) -> bool {
        // Indexing by a variable would move the limbs from a GPU's registers to its stack.
        let [a, b, c, d] = self.limbs();
        let (low, high) = if index & 128 == 0 { (a, b) } else { (c, d) };
        (if index & 64 == 0 { low } else { high }) >> (index % 64) & 1 == 1
    }

    /// The sum modulo 2^256, and whether it wrapped.
    #[inline(always)]
    pub fn overflowing_add(self, other: Self) -> (Self, bool) {
        let (sum, carry) = wide::add::<Native>(self.0, other.0);
        (Self(sum), carry != 0)
    }

    /// The difference modulo 2^256, and whether it wrapped.
    #[inline(always)]
    pub fn overflowing_sub(self, other: Self) -> (Self, bool) {
        let (difference, negative) = wide::sub::<Native>(self.0, 0, other.0);
        (Self(difference), negative)
    }
}

impl From<u64> for U256 {
    #[inline(always)]
    fn from(value: u64) -> Self {
        Self::from_limbs([value, 0, 0, 0])
    }
}

// A derived comparison would call `memcmp`, which a GPU lacks.
impl PartialEq for U256 {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        (0..Native::WORDS).fold(0, |differing, i| differing | (self.0[i] ^ other.0[i])) == 0
    }
}

impl core::hash::Hash for U256 {
    fn hash<H: core::hash::Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl Ord for U256 {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        match self.overflowing_sub(*other) {
            (_, true) => Ordering::Less,
            (difference, _) if difference.is_zero() => Ordering::Equal,
            _ => Ordering::Greater,
        }
    }
}

impl PartialOrd for U256 {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// A residue times 2^256, in which form a product needs no division. Its zeroed value is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Montgomery(U256);

impl Montgomery {
    /// 0, for any modulus.
    pub const ZERO: Self = Self(U256::ZERO);

    /// Whether it is 0.
    #[inline(always)]
    pub fn is_zero(self) -> bool {
        self.0.is_zero()
    }
}

/// A value below the modulus, in either form. Sums work the same on both.
pub trait Residue: Pod {}
impl Residue for U256 {}
impl Residue for Montgomery {}

/// A modulus, and the constants that follow from it. It is plain data, to be passed to a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Modulus {
    value: U256,
    one: Montgomery,
    /// 2^512, as a residue.
    entry: Montgomery,
    /// -1 / value modulo 2^64, then padding up to a multiple of 16 bytes.
    inverse: [u64; 2],
}

impl Modulus {
    /// The modulus `value`, if that is odd and above 1.
    pub fn new(value: U256) -> Option<Self> {
        if !value.bit(0) || value == U256::ONE {
            return None;
        }
        // Each of Newton's steps doubles the number of bits that are right.
        let low = value.limbs()[0];
        let step = |x: u64, _| x.wrapping_mul(2u64.wrapping_sub(low.wrapping_mul(x)));
        let inverse = [(0..6).fold(1, step).wrapping_neg(), 0];
        let partial = Self { value, inverse, ..Self::zeroed() };
        let shifted = |start| (0..256).fold(start, |x, _| partial.add(x, x));
        let one = shifted(Montgomery(U256::ONE));
        Some(Self { one, entry: shifted(one), ..partial })
    }

    /// The number itself.
    #[inline(always)]
    pub fn value(&self) -> U256 {
        self.value
    }

    /// The number that, times the modulus, is -1 modulo 2^64.
    #[inline(always)]
    pub fn negated_inverse(&self) -> u64 {
        self.inverse[0]
    }

    /// 1
    #[inline(always)]
    pub fn one(&self) -> Montgomery {
        self.one
    }

    /// Whether `value` is below the modulus.
    #[inline(always)]
    pub fn holds(&self, value: U256) -> bool {
        value.overflowing_sub(self.value).1
    }

    /// The residue of any `value`, in Montgomery form.
    #[inline(always)]
    pub fn to_montgomery(&self, value: U256) -> Montgomery {
        Montgomery(self.mul(self.entry, value))
    }

    /// The plain value.
    #[inline(always)]
    pub fn to_plain(&self, value: Montgomery) -> U256 {
        self.mul(value, U256::ONE)
    }

    /// The plain residue of any `value`.
    #[inline(always)]
    pub fn reduce(&self, value: U256) -> U256 {
        self.mul(self.one, value)
    }

    /// `a + b`
    #[inline(always)]
    pub fn add<T: Residue>(&self, a: T, b: T) -> T {
        cast(wide::add_mod::<Native>(cast(a), cast(b), self.value.0))
    }

    /// `a - b`
    #[inline(always)]
    pub fn sub<T: Residue>(&self, a: T, b: T) -> T {
        cast(wide::sub_mod::<Native>(cast(a), cast(b), self.value.0))
    }

    /// `-a`
    #[inline(always)]
    pub fn neg<T: Residue>(&self, a: T) -> T {
        self.sub(T::zeroed(), a)
    }

    /// `a * b`, in the form that `b` has. A plain `b` need not be below the modulus.
    ///
    /// It is always inlined, and about 350 PTX instructions: a kernel with many products does best to
    /// make them in a loop.
    #[inline(always)]
    pub fn mul<T: Residue>(&self, a: Montgomery, b: T) -> T {
        let inverse = self.negated_inverse() as _;
        cast(wide::montgomery_product::<Native>(cast(a), cast(b), self.value.0, inverse))
    }

    /// `a * a`
    #[inline(always)]
    pub fn square(&self, a: Montgomery) -> Montgomery {
        self.mul(a, a)
    }

    /// `base` to the power `exponent`. 0 to the power 0 is 1.
    #[inline(always)]
    pub fn pow(&self, base: Montgomery, exponent: U256) -> Montgomery {
        power(
            self.one,
            base,
            exponent,
            #[inline(always)]
            |a, b| self.mul(a, b),
        )
    }

    /// The power that inverts, if the modulus is prime.
    #[inline(always)]
    pub fn inverting_exponent(&self) -> U256 {
        self.value.overflowing_sub(2.into()).0
    }

    /// `1 / a`, or 0 for 0, if the modulus is prime. It costs up to 512 products.
    #[inline(always)]
    pub fn inverse(&self, a: Montgomery) -> Montgomery {
        self.pow(a, self.inverting_exponent())
    }
}

/// `base` to the power `exponent` under any `multiply`, which is called from one place only.
#[inline(always)]
pub fn power<T: Copy>(one: T, base: T, exponent: U256, mut multiply: impl FnMut(T, T) -> T) -> T {
    let Some(mut bits_left) = exponent.bits().checked_sub(1) else { return one };
    let (mut result, mut base_is_due) = (base, false);
    while bits_left > 0 || base_is_due {
        result = multiply(result, if base_is_due { base } else { result });
        bits_left -= u32::from(!base_is_due);
        base_is_due = !base_is_due && exponent.bit(bits_left);
    }
    result
}

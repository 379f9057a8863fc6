//! Arithmetic on a row in each lane of a CPU's vectors, which have no carry flags.
//!
//! An element is cut into digits that leave room in their 64-bit lanes, so sums of products need no
//! carry chain. Only the last digit is ever negative.

use crate::field::machine::Lanes;
use crate::modular::{Modulus, U256};

/// An instruction set, on 64-bit lanes. A value proves that the CPU has it.
pub trait Vectors: Copy {
    type Vector: Copy;
    const LANES: u32;
    /// Bits in a digit.
    const BITS: usize;

    /// Runs `work` as a function of its own that has these instructions. It must be inlined into that.
    fn call<T>(self, work: impl FnOnce() -> T) -> T;
    fn splat(self, value: u64) -> Self::Vector;
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn and(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn or(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn left(self, a: Self::Vector, bits: usize) -> Self::Vector;
    fn right(self, a: Self::Vector, bits: usize) -> Self::Vector;
    /// The mask of the negative lanes.
    fn signs(self, a: Self::Vector) -> u32;
    /// `with` where `sign` is negative, and `a` elsewhere.
    fn blend(self, a: Self::Vector, sign: Self::Vector, with: Self::Vector) -> Self::Vector;
    /// Negative in the lanes of `mask`.
    fn signs_from(self, mask: u32) -> Self::Vector;
    /// The low digit of `a`, as far as [`Vectors::multiply_add`] can tell.
    fn factor(self, a: Self::Vector) -> Self::Vector;
    /// Adds `a * b` to two neighbouring digits.
    fn multiply_add(
        self,
        sum: [Self::Vector; 2],
        a: Self::Vector,
        b: Self::Vector,
    ) -> [Self::Vector; 2];
    /// From elements as they lie in memory to a vector for each limb.
    fn to_limbs(self, rows: [Self::Vector; 4]) -> [Self::Vector; 4];
    /// The other way.
    fn to_rows(self, limbs: [Self::Vector; 4]) -> [Self::Vector; 4];
}

/// Elements of `N` digits, low first, which have a few bits more than 256 between them.
pub struct Digits<V: Vectors, const N: usize> {
    vectors: V,
    modulus: [V::Vector; N],
    minus_modulus: [V::Vector; N],
    inverse: V::Vector,
}

/// An unrolled loop over the `N` digits.
macro_rules! digits {
    ($index:ident $body:block) => {
        unrolled!($index in 0..9 { if $index < N $body })
    };
}
pub(crate) use digits;

impl<V: Vectors, const N: usize> Digits<V, N> {
    const SPARE_BITS: usize = N * V::BITS - 256;
    const LARGEST: u64 = (1 << V::BITS) - 1;

    #[inline(always)]
    pub fn new(vectors: V, modulus: &Modulus) -> Self {
        let inverse = vectors.splat(modulus.negated_inverse() & Self::LARGEST);
        let mut digits =
            Self { vectors, modulus: [inverse; N], minus_modulus: [inverse; N], inverse };
        digits.modulus = digits.splat(modulus.value());
        digits.minus_modulus = digits.minus(digits.splat(U256::ZERO), digits.modulus);
        digits
    }

    #[inline(always)]
    pub fn low_digit(&self, x: V::Vector) -> V::Vector {
        self.vectors.and(x, self.vectors.splat(Self::LARGEST))
    }

    #[inline(always)]
    fn digits_of(&self, limbs: [V::Vector; 4]) -> [V::Vector; N] {
        let (v, mut digits) = (self.vectors, self.modulus);
        digits!(i {
            let (limb, shift) = (i * V::BITS / 64, i * V::BITS % 64);
            digits[i] = v.right(limbs[limb], shift);
            if i + 1 < N {
                if shift + V::BITS > 64 {
                    digits[i] = v.or(digits[i], v.left(limbs[limb + 1], 64 - shift));
                }
                digits[i] = self.low_digit(digits[i]);
            }
        });
        digits
    }

    /// Passes on each digit's excess.
    #[inline(always)]
    pub fn carried(&self, mut x: [V::Vector; N]) -> [V::Vector; N] {
        digits!(i {
            if i + 1 < N {
                x[i + 1] = self.vectors.add(x[i + 1], self.vectors.right(x[i], V::BITS));
                x[i] = self.low_digit(x[i]);
            }
        });
        x
    }

    #[inline(always)]
    pub fn plus(&self, mut a: [V::Vector; N], b: [V::Vector; N]) -> [V::Vector; N] {
        digits!(i { a[i] = self.vectors.add(a[i], b[i]); });
        a
    }

    /// Each digit borrows 1 from the next, which keeps it from being negative.
    #[inline(always)]
    pub fn minus(&self, mut a: [V::Vector; N], b: [V::Vector; N]) -> [V::Vector; N] {
        let v = self.vectors;
        digits!(i {
            let borrowed = (u64::from(i + 1 < N) << V::BITS).wrapping_sub((i > 0).into());
            a[i] = v.add(v.sub(a[i], b[i]), v.splat(borrowed));
        });
        a
    }

    #[inline(always)]
    pub fn blend(
        &self,
        mut a: [V::Vector; N],
        sign: V::Vector,
        with: [V::Vector; N],
    ) -> [V::Vector; N] {
        digits!(i { a[i] = self.vectors.blend(a[i], sign, with[i]); });
        a
    }

    /// The residue of a value from `-modulus` up to `modulus`, given as itself and plus the modulus.
    #[inline(always)]
    fn residue(&self, lower: [V::Vector; N], higher: [V::Vector; N]) -> [V::Vector; N] {
        let lower = self.carried(lower);
        self.blend(lower, lower[N - 1], self.carried(higher))
    }
}

impl<V: Vectors, const N: usize> Lanes for Digits<V, N> {
    type Value = [V::Vector; N];
    const WIDTH: u32 = V::LANES;

    #[inline(always)]
    fn splat(&self, value: U256) -> Self::Value {
        let (v, [a, b, c, d]) = (self.vectors, value.limbs());
        self.digits_of([v.splat(a), v.splat(b), v.splat(c), v.splat(d)])
    }

    #[inline(always)]
    fn add(&self, a: Self::Value, b: Self::Value) -> Self::Value {
        let sum = self.plus(a, b);
        self.residue(self.plus(sum, self.minus_modulus), sum)
    }

    #[inline(always)]
    fn subtract(&self, a: Self::Value, b: Self::Value) -> Self::Value {
        let difference = self.minus(a, b);
        self.residue(difference, self.plus(difference, self.modulus))
    }

    /// The rounds divide by more than 2^256, so `b` is shifted up by the spare bits.
    #[inline(always)]
    fn multiply(&self, a: Self::Value, b: Self::Value) -> Self::Value {
        let (v, zero) = (self.vectors, self.vectors.splat(0));
        let mut sum = [[zero; N]; 2];
        let digit = sum.as_flattened_mut();
        digits!(i {
            let below = if i == 0 { zero } else { v.right(b[i.max(1) - 1], V::BITS - Self::SPARE_BITS) };
            let factor = v.factor(v.or(v.left(b[i], Self::SPARE_BITS), below));
            digits!(j {
                [digit[i + j], digit[i + j + 1]] = v.multiply_add([digit[i + j], digit[i + j + 1]], a[j], factor);
            });
            let clearing = v.factor(v.multiply_add([zero; 2], digit[i], self.inverse)[0]);
            digits!(j {
                [digit[i + j], digit[i + j + 1]] = v.multiply_add([digit[i + j], digit[i + j + 1]], self.modulus[j], clearing);
            });
            digit[i + 1] = v.add(digit[i + 1], v.right(digit[i], V::BITS));
        });
        self.residue(self.plus(sum[1], self.minus_modulus), sum[1])
    }

    #[inline(always)]
    fn zeros(&self, a: Self::Value) -> u32 {
        let (v, mut any) = (self.vectors, a[0]);
        digits!(i { any = v.or(any, a[i]); });
        v.signs(v.sub(any, v.splat(1)))
    }

    #[inline(always)]
    fn too_large(&self, a: Self::Value) -> u32 {
        self.vectors.signs(self.carried(self.plus(a, self.minus_modulus))[N - 1])
            ^ ((1 << V::LANES) - 1)
    }

    #[inline(always)]
    fn replace(&self, a: Self::Value, mask: u32, with: U256) -> Self::Value {
        self.blend(a, self.vectors.signs_from(mask), self.splat(with))
    }

    #[inline(always)]
    unsafe fn load(&self, address: u64) -> Self::Value {
        // SAFETY: the caller's promise.
        self.digits_of(
            self.vectors.to_limbs(unsafe { (address as *const [V::Vector; 4]).read_unaligned() }),
        )
    }

    #[inline(always)]
    unsafe fn store(&self, address: u64, digits: Self::Value) {
        let (v, mut limbs) = (self.vectors, [self.vectors.splat(0); 4]);
        digits!(i {
            let (limb, shift) = (i * V::BITS / 64, i * V::BITS % 64);
            limbs[limb] = v.or(limbs[limb], v.left(digits[i], shift));
            if i + 1 < N && shift + V::BITS > 64 {
                limbs[limb + 1] = v.right(digits[i], 64 - shift);
            }
        });
        // SAFETY: the caller's promise.
        unsafe { (address as *mut [V::Vector; 4]).write_unaligned(v.to_rows(limbs)) }
    }
}

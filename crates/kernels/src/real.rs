//! Real and complex numbers in either precision, and angles as fractions of a turn.

use core::f64::consts::TAU;
use core::num::Wrapping;
use core::ops::{Add, Mul, Neg, Sub};

use bytemuck::{Pod, Zeroable};

#[cfg(target_arch = "nvptx64")]
pub use crate::intrinsics::{fma, sqrt};

/// The square root. That of `libm` is an SSE instruction, which costs Intel cores 500 cycles amid AVX.
#[cfg(not(target_arch = "nvptx64"))]
#[inline(always)]
pub fn sqrt(value: f64) -> f64 {
    value.sqrt()
}

/// `value * factor + term`, rounded once.
#[cfg(not(target_arch = "nvptx64"))]
#[inline(always)]
pub fn fma(value: f64, factor: f64, term: f64) -> f64 {
    value.mul_add(factor, term)
}

/// `f32` or `f64`.
pub trait Real:
    Pod
    + Send
    + Sync
    + Into<f64>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Neg<Output = Self>
{
    /// An angle in fixed point. Sums wrap, so they lose nothing however large they get.
    type Turn: Pod + Send + Sync + Add<Output = Self::Turn>;

    /// The nearest value.
    fn from_f64(value: f64) -> Self;
    /// An angle of `radians`. It is as exact as they are, up to about 1e16.
    fn turn(radians: f64) -> Self::Turn;
    /// The point on the unit circle at an angle.
    fn cis(turn: Self::Turn) -> Complex<Self>;
    /// `self * factor + term`, in one instruction on a GPU.
    fn times_plus(self, factor: Self, term: Self) -> Self;
}

/// `(-1)^(k/2) / k!`, the terms of the series of the cosine and the sine.
const SERIES: [f64; 18] = {
    let (mut terms, mut k) = ([1.0; 18], 2);
    while k < 18 {
        terms[k] = -terms[k - 2] / (k * (k - 1)) as f64;
        k += 1;
    }
    terms
};

macro_rules! real {
    ($float:ident, $unsigned:ty, $signed:ty, terms: $terms:literal, $fma:ident) => {
        impl Real for $float {
            type Turn = Wrapping<$unsigned>;

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as $float
            }

            #[inline(always)]
            fn turn(radians: f64) -> Self::Turn {
                let dropped = 64 - <$unsigned>::BITS;
                if dropped > 0 && radians.abs() < 1e6 {
                    // The sum's last bit is worth 2^-32, so its low bits are the fraction.
                    return Wrapping(
                        (radians * (1.0 / TAU) + (3 << 19) as f64).to_bits() as $unsigned
                    );
                }
                Wrapping((turns(radians) >> dropped) as $unsigned)
            }

            #[inline(always)]
            fn cis(Wrapping(turn): Self::Turn) -> Complex<Self> {
                const QUARTER: u32 = <$unsigned>::BITS - 2;
                let quadrant = turn.wrapping_add(1 << (QUARTER - 1)) >> QUARTER;
                let rest = turn.wrapping_sub(quadrant << QUARTER) as $signed;
                let x = rest as $float * (TAU / 4.0 / (1u64 << QUARTER) as f64) as $float;
                let (mut cos, mut sin) =
                    (SERIES[2 * $terms] as $float, SERIES[2 * $terms + 1] as $float);
                for k in (0..$terms).rev() {
                    cos = cos.times_plus(x * x, SERIES[2 * k] as $float);
                    sin = sin.times_plus(x * x, SERIES[2 * k + 1] as $float);
                }
                let (re, im) = if quadrant & 1 == 0 { (cos, sin * x) } else { (-sin * x, cos) };
                let sign = quadrant >> 1 << (QUARTER + 1);
                Complex {
                    re: $float::from_bits(re.to_bits() ^ sign),
                    im: $float::from_bits(im.to_bits() ^ sign),
                }
            }

            #[inline(always)]
            fn times_plus(self, factor: Self, term: Self) -> Self {
                #[cfg(target_arch = "nvptx64")]
                return crate::intrinsics::$fma(self, factor, term);
                // Not every CPU fuses these, and all must give the same bits.
                #[cfg(not(target_arch = "nvptx64"))]
                return self * factor + term;
            }
        }
    };
}
real!(f32, u32, i32, terms: 4, fmaf);
real!(f64, u64, i64, terms: 8, fma);

/// An angle of `radians`, in 2^-64 of a turn.
#[inline(never)]
fn turns(radians: f64) -> u64 {
    // 1 / 2π to twice a float's precision.
    const HIGH: f64 = 0.159_154_943_091_895_35;
    const LOW: f64 = -9.839_338_337_591_243e-18;
    let fraction = |turns: f64| {
        let whole = if turns.abs() < (1u64 << 52) as f64 { turns as i64 as f64 } else { turns };
        (((turns - whole) * (1u64 << 63) as f64) as i64 as u64) << 1
    };
    let high = radians * HIGH;
    fraction(high).wrapping_add(fraction(fma(radians, HIGH, -high) + radians * LOW))
}

/// A complex number, laid out as NumPy's are.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Complex<R> {
    pub re: R,
    pub im: R,
}

// SAFETY: two fields of one plain type leave no padding.
unsafe impl<R: Real> Zeroable for Complex<R> {}
// SAFETY: as above.
unsafe impl<R: Real> Pod for Complex<R> {}

impl<R: Real> Complex<R> {
    /// The nearest value to `re + i im`.
    #[inline(always)]
    pub fn new(re: f64, im: f64) -> Self {
        Self { re: R::from_f64(re), im: R::from_f64(im) }
    }

    /// Both parts times `factor`.
    #[inline(always)]
    #[must_use]
    pub fn scaled(self, factor: R) -> Self {
        Self { re: self.re * factor, im: self.im * factor }
    }
}

impl<R: Real> Add for Complex<R> {
    type Output = Self;
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self { re: self.re + other.re, im: self.im + other.im }
    }
}

impl<R: Real> Sub for Complex<R> {
    type Output = Self;
    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self { re: self.re - other.re, im: self.im - other.im }
    }
}

impl<R: Real> Mul for Complex<R> {
    type Output = Self;
    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self {
            re: self.im.times_plus(-other.im, self.re * other.re),
            im: self.im.times_plus(other.re, self.re * other.im),
        }
    }
}

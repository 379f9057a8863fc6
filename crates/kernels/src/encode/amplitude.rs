//! A row divided by its norm.
//!
//! A row is cut into segments of a fixed length, and its norm is the norm of theirs. So the order
//! of every sum depends only on the row's length. Sums are in `f64`.

use crate::real::{Real, sqrt};

/// Real numbers in a segment.
pub const SEGMENT: usize = 1 << 13;

/// A norm must lie within this factor of 1, so that its inverse has all its digits.
pub const NORM_LIMIT: f64 = 1e300;

/// The norm of some `V`s, from their `largest` magnitude and their `sum_of_squares(scale)`.
/// It is infinite if any of them is not finite.
#[inline(always)]
pub fn norm<V: Real>(
    largest: impl FnOnce() -> f64,
    sum_of_squares: impl FnOnce(f64) -> f64,
) -> f64 {
    // The square of any f32 fits in an f64. An f64 is first brought near 1, by a power of two.
    let exponent =
        if size_of::<V>() == 4 { 1023 } else { (largest().to_bits() >> 52).clamp(23, 2023) };
    let norm = sqrt(sum_of_squares(f64::from_bits((2046 - exponent) << 52)))
        * f64::from_bits(exponent << 52);
    if norm.is_nan() { f64::INFINITY } else { norm }
}

/// Divides a row's values by its norm.
#[derive(Clone, Copy)]
pub struct Divisor {
    inverse: f64,
    /// Two factors of the inverse, which may itself be beyond an `f32`.
    single: [f32; 2],
}

impl Divisor {
    /// Whether a row with this norm is a state.
    #[inline(always)]
    pub fn accepts(norm: f64) -> bool {
        (1.0 / NORM_LIMIT..=NORM_LIMIT).contains(&norm)
    }

    /// The divisor of a row with this norm.
    #[inline(always)]
    pub fn new(norm: f64) -> Self {
        let inverse = 1.0 / norm;
        let half = (norm.to_bits() >> 53) + 512;
        let single = [f64::from_bits((2046 - half) << 52), inverse * f64::from_bits(half << 52)];
        Self { inverse, single: [single[0] as f32, single[1] as f32] }
    }

    /// One value over the norm.
    #[inline(always)]
    pub fn divide<V: Real, R: Real>(self, value: V) -> R {
        match (bytemuck::try_cast::<V, f32>(value), size_of::<R>()) {
            (Ok(value), 4) => R::from_f64((value * self.single[0] * self.single[1]).into()),
            _ => R::from_f64(value.into() * self.inverse),
        }
    }
}

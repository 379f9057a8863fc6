//! States in which each qubit has its own two amplitudes.

use core::f64::consts::FRAC_1_SQRT_2;

use super::{Formula, Scheme};
use crate::element::Element;
use crate::real::{Complex, Real};

/// From here on, an `element` may be the rounding of some other index.
#[inline(always)]
pub fn index_limit(element: Element) -> f64 {
    match element {
        Element::BF16 => 256.0,
        Element::F16 => 2048.0,
        Element::F32 => (1 << 24) as f64,
        _ => f64::INFINITY,
    }
}

/// Beyond this, only a long reduction finds where in its turn an angle lies.
const HUGE_ANGLE: f64 = 1e12;

#[inline(always)]
fn cis<R: Real>(radians: f64) -> Complex<f64> {
    if radians.abs() > HUGE_ANGLE {
        return exact_cis(radians);
    }
    let Complex { re, im } = R::cis(R::turn(radians));
    Complex::new(re.into(), im.into())
}

#[cold]
#[inline(never)]
fn exact_cis(radians: f64) -> Complex<f64> {
    let (im, re) = libm::sincos(radians);
    Complex { re, im }
}

/// The one index whose amplitude is 1, or none if the row is bad.
#[inline(always)]
pub fn basis_index(scheme: &Scheme, row: &[u8]) -> Option<u32> {
    let x = scheme.feature(row, 0);
    let rounded = x >= index_limit(scheme.element());
    Some(x as u32).filter(|&index| f64::from(index) == x && index >> scheme.qubits == 0 && !rounded)
}

/// The amplitudes of qubit `k` being 0 and 1, or none if the row is bad.
#[inline(always)]
pub fn factors<R: Real>(scheme: &Scheme, row: &[u8], k: u32) -> Option<[Complex<R>; 2]> {
    let formula = scheme.formula();
    let (feature, multiple) = match formula {
        // PennyLane's first wire is the top bit.
        Formula::RotationX | Formula::RotationY | Formula::RotationZ => {
            (scheme.qubits - 1 - k, 0.5)
        }
        _ => (k, 1.0),
    };
    let x = scheme.feature(row, feature as usize);
    if !x.is_finite() {
        return None;
    }
    let real = |re| Complex::<f64>::new(re, 0.0);
    // Layers multiply an error in the phase, so they get it in full precision.
    let turned =
        if formula == Formula::ZFeatureMap { cis::<f64>(x) } else { cis::<R>(x * multiple) };
    let Complex { re: cos, im: sin } = turned;
    let [zero, one] = match formula {
        Formula::Phase => [real(FRAC_1_SQRT_2), turned.scaled(FRAC_1_SQRT_2)],
        Formula::IqpZ => [(real(1.0) + turned).scaled(0.5), (real(1.0) - turned).scaled(0.5)],
        Formula::ZFeatureMap => (0..scheme.reps).fold([real(1.0), real(0.0)], |[zero, one], _| {
            [
                (zero + one).scaled(FRAC_1_SQRT_2),
                (zero - one).scaled(FRAC_1_SQRT_2) * turned * turned,
            ]
        }),
        Formula::RotationX => [real(cos), Complex::new(0.0, -sin)],
        Formula::RotationZ => [Complex::new(cos, -sin), real(0.0)],
        _ => [real(cos), real(sin)],
    };
    Some([Complex::new(zero.re, zero.im), Complex::new(one.re, one.im)])
}

/// The product over `qubits` of the factor that each one's bit in `index` chooses, times `start`.
#[inline(always)]
pub fn amplitude<R: Real>(
    start: Complex<R>,
    factor: impl Fn(u32, u32) -> Complex<R>,
    qubits: core::ops::Range<u32>,
    index: u32,
) -> Complex<R> {
    qubits.fold(start, |product, k| product * factor(k, index >> k & 1))
}

//! States made of Hadamard layers and a diagonal with a quadratic phase.
//!
//! A row becomes a symmetric table of angles. The diagonal's phase at an index is a constant plus
//! the entries `(i, j)`, `j <= i`, whose two bits are set in it. The state starts as that diagonal,
//! which is one layer's work on |0>. Each further layer is a Walsh transform and the diagonal again.

use core::f64::consts::PI;

use bytemuck::Zeroable;

use super::{Formula, Scheme};
use crate::real::{Complex, Real, sqrt};

/// Angles in a row's table: a square, then the constant.
#[inline(always)]
pub fn table_len(qubits: u32) -> u32 {
    qubits * qubits + 1
}

/// The number of transforms, and whether the diagonal follows each.
#[inline(always)]
pub fn layers(scheme: &Scheme) -> (u32, bool) {
    if scheme.formula() == Formula::Iqp { (1, false) } else { (scheme.reps - 1, true) }
}

/// The size of the diagonal's entries, which makes up for transforms that do not normalise.
#[inline(always)]
pub fn magnitude(scheme: &Scheme) -> f64 {
    let inverse = 1.0 / f64::from(1u32 << scheme.qubits);
    if scheme.formula() == Formula::Iqp { inverse } else { sqrt(inverse) }
}

/// Entry `(i, j)` of a row's table, or none if the row is bad. `i == qubits` asks
/// for the constant.
#[inline(always)]
pub fn entry<R: Real>(scheme: &Scheme, row: &[u8], i: u32, j: u32) -> Option<R::Turn> {
    let (n, formula) = (scheme.qubits, scheme.formula());
    let x = |k: u32| scheme.feature(row, k as usize);
    if formula == Formula::Iqp {
        let (low, high) = (i.min(j), i.max(j));
        let value = match i {
            _ if i == n => 0.0,
            _ if i == j => x(i),
            _ => x(n + low * (2 * n - low - 1) / 2 + high - low - 1),
        };
        return value.is_finite().then(|| R::turn(value));
    }

    // Both others are a rotation for each feature and a ZZ rotation for each entangled pair.
    let qiskit = formula == Formula::ZzFeatureMap;
    let single = |a: u32| if qiskit { 2.0 * x(a) } else { x(a) };
    let pair = |a: u32, b: u32| if qiskit { 2.0 * (PI - x(a)) * (PI - x(b)) } else { x(a) * x(b) };
    let angle = |radians: f64| radians.is_finite().then(|| R::turn(radians));
    let with_partners = |a: u32, among: u32, share: f64| {
        let mut partners = (0..among).filter(|b| scheme.partners[a as usize & 31] >> b & 1 == 1);
        partners
            .try_fold(angle(share * single(a))?, |sum, b| Some(sum + angle(share * pair(a, b))?))
    };
    // PennyLane's first wire is the top bit, and its rotations are symmetric about zero.
    let feature = |bit: u32| if qiskit { bit } else { n - 1 - bit };
    match i {
        _ if i == n && qiskit => Some(Zeroable::zeroed()),
        _ if i == n => {
            (0..n).try_fold(R::Turn::zeroed(), |sum, a| Some(sum + with_partners(a, a, -0.5)?))
        }
        _ if i == j => with_partners(feature(i), n, 1.0),
        _ if scheme.partners[feature(i) as usize & 31] >> feature(j) & 1 == 0 => {
            Some(Zeroable::zeroed())
        }
        _ => angle(-2.0 * pair(feature(i), feature(j))),
    }
}

/// The phase at `index`, and what setting each of the clear `bits` alone would add to it.
/// `table(i)` reads the row's table.
#[inline(always)]
pub fn phase<R: Real, const N: usize>(
    table: impl Fn(u32) -> R::Turn,
    qubits: u32,
    index: u32,
    bits: [u32; N],
) -> (R::Turn, [R::Turn; N]) {
    let mut phase = table(qubits * qubits);
    let mut rises = [R::Turn::zeroed(); N];
    // From the top, where the indices of neighbouring threads agree.
    let mut rest = index;
    while rest != 0 {
        let i = rest.ilog2();
        for (rise, &bit) in rises.iter_mut().zip(&bits) {
            *rise = *rise + table(i * qubits + bit);
        }
        let mut partners = rest;
        while partners != 0 {
            // Two at a time, since a GPU thread waits for each round's loads.
            let first = partners.ilog2();
            partners ^= 1 << first;
            let second = if partners == 0 {
                Zeroable::zeroed()
            } else {
                table(i * qubits + partners.ilog2())
            };
            phase = phase + table(i * qubits + first) + second;
            partners &= !(1 << (partners | 1).ilog2());
        }
        rest ^= 1 << i;
    }
    for (rise, &bit) in rises.iter_mut().zip(&bits) {
        *rise = *rise + table(bit * qubits + bit);
    }
    (phase, rises)
}

/// One step of a Walsh transform.
#[inline(always)]
pub fn butterfly<R: Real>(a: Complex<R>, b: Complex<R>) -> (Complex<R>, Complex<R>) {
    (a + b, a - b)
}

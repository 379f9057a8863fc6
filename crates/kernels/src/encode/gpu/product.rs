//! Product states on a GPU.

use super::array;
use crate::encode::launch::{Rows, TILE_BITS};
use crate::encode::product;
use crate::intrinsics::{block, global_thread, thread};
use crate::real::{Complex, Real};

/// The bits of an index that a warp covers with a pair of amplitudes for each thread, and in all.
const STRETCH_BITS: u32 = 6;
const WARP_BITS: u32 = STRETCH_BITS + 3;

/// Saves each qubit's two factors, a qubit to a thread.
#[inline(always)]
pub fn factors<R: Real>(rows: &Rows) {
    let (index, qubits) = (global_thread() as u32, rows.scheme.qubits);
    let row = u64::from(index / qubits);
    if row < rows.count {
        match product::factors::<R>(&rows.scheme, rows.row(row), index % qubits) {
            Some(factors) => array(rows.scratch).set(index.into(), factors),
            None => rows.refuse(row),
        }
    }
}

/// Writes the 1 of each row's basis state, among zeros.
#[inline(always)]
pub fn mark<R: Real>(rows: &Rows) {
    let row = global_thread();
    if row < rows.count {
        match product::basis_index(&rows.scheme, rows.row(row)) {
            Some(index) => array(rows.output)
                .set(row << rows.scheme.qubits | u64::from(index), Complex::<R>::new(1.0, 0.0)),
            None => rows.refuse(row),
        }
    }
}

/// Writes a tile of amplitudes from the saved factors. A warp takes eight stretches of 64.
#[inline(always)]
pub fn expand<R: Real>(rows: &Rows) {
    let (qubits, end) = (rows.scheme.qubits, rows.count << rows.scheme.qubits);
    let first = u64::from(block()) << TILE_BITS
        | u64::from((thread() / 32) << WARP_BITS | (thread() % 32 * 2));
    let factors_at = |index: u64| {
        let factors =
            array::<Complex<R>>(rows.scratch).from(2 * (index >> qubits) * u64::from(qubits));
        move |qubit: u32, bit: u32| factors.get((2 * qubit + bit).into())
    };
    let one = Complex::new(1.0, 0.0);
    let pairs = array::<[Complex<R>; 2]>(rows.output);

    if qubits < WARP_BITS {
        for index in (first..end).step_by(1 << STRETCH_BITS).take(8) {
            let factor = factors_at(index);
            let upper = product::amplitude(one, factor, 1..qubits, index as u32);
            pairs.set(index / 2, [upper * factor(0, 0), upper * factor(0, 1)]);
        }
    } else if first < end {
        let factor = factors_at(first);
        let shared = product::amplitude(one, factor, 1..STRETCH_BITS, first as u32);
        let shared = product::amplitude(shared, factor, WARP_BITS..qubits, first as u32);
        let pair = [shared * factor(0, 0), shared * factor(0, 1)];
        let middle = [0, 1, 2].map(|k| [factor(STRETCH_BITS + k, 0), factor(STRETCH_BITS + k, 1)]);
        unrolled!(step in 0..8 {
            let rest = middle[0][step & 1] * middle[1][step >> 1 & 1] * middle[2][step >> 2];
            pairs.set(first / 2 + 32 * step as u64, [pair[0] * rest, pair[1] * rest]);
        });
    }
}

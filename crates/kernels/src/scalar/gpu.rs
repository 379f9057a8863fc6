//! The GPU entry points: a thread to each product, and then a thread to each shared inversion.

use core::slice::{from_raw_parts, from_raw_parts_mut};

use super::jacobian::Jacobian;
use super::multiply::{times_forms, times_generator, to_affine};
use super::{Affine, POINT_BYTES, Secp256k1, Table, big_endian, compress};
use crate::curve::Field;
use crate::intrinsics::{Global, global_thread, raise_alarm};
use crate::modular::U256;

/// # Safety
/// `scalars` must have the row.
#[inline(always)]
unsafe fn scalar(scalars: *const u8, row: u64) -> U256 {
    // SAFETY: the caller's promise.
    big_endian(|index| unsafe { *scalars.add(32 * row as usize + index) })
}

/// # Safety
/// `scratch` must be that of `rows`.
#[inline(always)]
unsafe fn keep(scratch: u64, rows: u64, row: u64, Jacobian { x, y, z }: Jacobian) {
    // SAFETY: the caller's promise.
    unsafe {
        Global::<Affine>::at(scratch).set(row, [x, y]);
        Global::<U256>::at(scratch + 64 * rows).set(row, z);
    }
}

/// Leaves each scalar's multiple of the generator in the scratch.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn scalar_generator(
    table: &Table,
    rows: u64,
    scratch: u64,
    scalars: *const u8,
) {
    let row = global_thread();
    if row < rows {
        // SAFETY: the host's promise.
        unsafe {
            keep(scratch, rows, row, times_generator(&Secp256k1, table, &[scalar(scalars, row)]))
        }
    }
}

/// The same for each row's own point, of `width` bytes. The rows are numbered from `first`.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn scalar_points(
    _table: &Table,
    rows: u64,
    scratch: u64,
    scalars: *const u8,
    points: *const u8,
    width: usize,
    first: u64,
    alarm: u64,
) {
    let row = global_thread();
    if row < rows {
        // SAFETY: the host's promise, and a comment. The limit lets four blocks share a multiprocessor.
        unsafe {
            core::arch::asm!("// directive .maxnreg 128", options(nomem, nostack));
            let form = from_raw_parts(points.add(width * row as usize), width);
            let (product, refused) = times_forms(&Secp256k1, &[scalar(scalars, row)], &[form]);
            if refused != 0 {
                raise_alarm(alarm, first + row);
            }
            keep(scratch, rows, row, product);
        }
    }
}

/// Writes the points in the scratch in compressed form, `share` of them to a thread.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn scalar_compress(
    rows: u64,
    scratch: u64,
    output: *mut [u8; POINT_BYTES],
    share: u64,
) {
    let first = rows.min(global_thread() * share);
    let count = share.min(rows - first) as usize;
    // SAFETY: the host's promise, and threads' rows do not overlap.
    unsafe {
        let column = |start: u64| {
            from_raw_parts_mut((scratch + start * rows + 32 * first) as *mut U256, count)
        };
        let inverses = column(64);
        if count > 0 {
            Secp256k1.invert_all(inverses, column(96));
        }
        for (&z, row) in inverses.iter().zip(first..) {
            let point = to_affine(Global::<Affine>::at(scratch).get(row), z);
            *output.add(row as usize) = point.map_or([0; POINT_BYTES], compress);
        }
    }
}

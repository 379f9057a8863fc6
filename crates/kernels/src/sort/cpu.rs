//! Sorting on a CPU: the keys are split into parts that fit a core's cache, and each is sorted there.
//!
//! Slices of keys must be aligned, and their type one of the six that can be sorted. Work is
//! abandoned soon after `stop` says so.

mod borders;
mod radix;
mod split;
#[cfg(target_arch = "x86_64")]
mod vector;

use bytemuck::{cast_slice, cast_slice_mut};
use rayon::prelude::*;
#[cfg(target_arch = "x86_64")]
use vector::{Avx2, Avx512, Vectors};

use super::{Bits, Order};
use crate::element::Element;

/// No more keys than this are sorted on the calling thread.
pub const UNSHARED_KEYS: usize = 1 << 15;

/// A part of this many keys, and its copy, stay in the second-level cache.
const PART_KEYS: usize = 1 << 15;

/// With more parts than this, the lines that are being filled no longer stay there.
const MOST_PARTS: usize = 1 << 11;

/// Says whether to give up.
pub type Stop<'a> = &'a (dyn Fn() -> bool + Sync);

/// Calls a function with the [`Order`] of `$element`, and then the other arguments.
macro_rules! in_order_of {
    ($element:expr, $function:path, $($argument:expr),*) => {
        match $element {
            Element::F32 => $function(Order::<u32, true>::new(true), $($argument),*),
            Element::F64 => $function(Order::<u64, true>::new(true), $($argument),*),
            Element::I32 | Element::U32 => $function(Order::<u32, false>::new($element == Element::I32), $($argument),*),
            _ => $function(Order::<u64, false>::new($element == Element::I64), $($argument),*),
        }
    };
}

/// Writes `keys` to `sorted`, in order.
pub fn sort(element: Element, keys: &[u8], sorted: &mut [u8], stop: Stop) {
    #[cfg(target_arch = "x86_64")]
    if in_order_of!(element, sort_by_vectors, cast_slice(keys), cast_slice_mut(sorted), stop) {
        return;
    }
    in_order_of!(element, sort_as, cast_slice(keys), cast_slice_mut(sorted), stop)
}

/// Writes to `indices` the index of each key in order, or else its label. `room` is as long as `keys`.
pub fn argsort(
    element: Element,
    keys: &[u8],
    labels: Option<&[u64]>,
    room: &mut [u8],
    indices: &mut [u64],
    stop: Stop,
) {
    let label = |index: usize| labels.map_or(index as u64, |labels| labels[index]);
    in_order_of!(element, argsort_as, cast_slice(keys), label, cast_slice_mut(room), indices, stop)
}

/// Copies `keys` to `to` as `parts` of about equal length, and their indices to `indices` unless that
/// is empty. Sorting any run of parts then puts its keys in their final places.
///
/// Returns where each part starts, and the end. These depend on the keys and `parts` alone.
pub fn split(
    element: Element,
    keys: &[u8],
    parts: usize,
    to: &mut [u8],
    indices: &mut [u64],
    stop: Stop,
) -> Vec<usize> {
    in_order_of!(
        element,
        split::split,
        cast_slice(keys),
        |index| index as u64,
        parts,
        (cast_slice_mut(to), indices),
        stop
    )
}

fn parts_for(keys: usize) -> usize {
    (keys / PART_KEYS).max(2 * rayon::current_num_threads()).min(MOST_PARTS)
}

/// `all`, cut at `bounds`.
fn cut<'a, T>(mut all: &'a mut [T], bounds: &[usize]) -> Vec<&'a mut [T]> {
    let part = |pair: &[usize]| all.split_off_mut(..pair[1] - pair[0]).unwrap_or_default();
    bounds.windows(2).map(part).collect()
}

/// Says whether it could.
#[cfg(target_arch = "x86_64")]
fn sort_by_vectors<B: Bits, const FLOAT: bool>(
    order: Order<B, FLOAT>,
    keys: &[B],
    sorted: &mut [B],
    stop: Stop,
) -> bool
where
    Avx512: Vectors<B>,
    Avx2: Vectors<B>,
{
    // Its first partitions leave many threads idle.
    let threads = if keys.len() > UNSHARED_KEYS { rayon::current_num_threads() } else { 1 };
    match (Avx512::detect(), Avx2::detect()) {
        (Some(simd), _) if threads <= 16 => sort_with(simd, order, keys, sorted, stop),
        (_, Some(simd)) if threads <= 8 => sort_with(simd, order, keys, sorted, stop),
        _ => return false,
    }
    true
}

#[cfg(target_arch = "x86_64")]
fn sort_with<B: Bits, const FLOAT: bool>(
    simd: impl Vectors<B>,
    order: Order<B, FLOAT>,
    keys: &[B],
    sorted: &mut [B],
    stop: Stop,
) {
    let key_of = move |number: B| match FLOAT && number < B::SIGN {
        true => (B::SIGN - number) ^ B::SIGN,
        false => number ^ order.0,
    };
    let copy = |(keys, numbers): (&[B], &mut [B])| {
        simd.enable(|| {
            keys.iter().zip(numbers).fold(true, |is_exact, (&key, number)| {
                *number = order.of(key);
                is_exact & (key_of(*number) == key)
            })
        })
    };
    let is_exact = if keys.len() > UNSHARED_KEYS {
        let parts = keys.par_chunks(PART_KEYS).zip(sorted.par_chunks_mut(PART_KEYS));
        parts.map(copy).reduce(|| true, |a, b| a & b)
    } else {
        copy((keys, sorted))
    };
    vector::sort(simd, sorted, key_of, stop);
    if !is_exact {
        // Zeros are equal, and so are NaNs, but their bits differ and must keep their order.
        for tied in [B::SIGN, !B::zeroed()] {
            let start = sorted.partition_point(|&key| order.of(key) < tied);
            let end = start + sorted[start..].partition_point(|&key| order.of(key) == tied);
            let equals = keys.iter().filter(|&&key| order.of(key) == tied);
            sorted[start..end].iter_mut().zip(equals).for_each(|(place, &key)| *place = key);
        }
    }
}

fn sort_as<B: Bits, const FLOAT: bool>(
    order: Order<B, FLOAT>,
    keys: &[B],
    sorted: &mut [B],
    stop: Stop,
) {
    let sort_part =
        |spare: &mut Vec<B>, part: &mut [B]| radix::sort(part, spare, |key| order.of(key));
    if keys.len() <= UNSHARED_KEYS {
        sorted.copy_from_slice(keys);
        return sort_part(&mut Vec::new(), sorted);
    }
    let bounds = split::split(order, keys, |_| 0, parts_for(keys.len()), (sorted, &mut []), stop);
    cut(sorted, &bounds).into_par_iter().filter(|_| !stop()).for_each_init(Vec::new, sort_part);
}

fn argsort_as<B: Bits, const FLOAT: bool>(
    order: Order<B, FLOAT>,
    keys: &[B],
    label: impl Fn(usize) -> u64 + Sync,
    room: &mut [B],
    indices: &mut [u64],
    stop: Stop,
) {
    type Spare<B> = ([Vec<(B, u32)>; 2], Vec<u64>);
    let sort_part = |([pairs, spare], labels): &mut Spare<B>,
                     (keys, indices): (&[B], &mut [u64])| {
        pairs.clear();
        pairs.extend(keys.iter().enumerate().map(|(place, &key)| (order.of(key), place as u32)));
        radix::sort(pairs, spare, |(number, _)| number);
        (*indices).clone_into(labels);
        indices
            .iter_mut()
            .zip(pairs)
            .for_each(|(index, (_, place))| *index = labels[*place as usize]);
    };
    if keys.len() <= UNSHARED_KEYS {
        indices.iter_mut().enumerate().for_each(|(place, index)| *index = label(place));
        return sort_part(&mut Spare::default(), (keys, indices));
    }
    let bounds = split::split(order, keys, label, parts_for(keys.len()), (room, indices), stop);
    let parts =
        bounds.par_windows(2).map(|pair| &room[pair[0]..pair[1]]).zip(cut(indices, &bounds));
    parts.filter(|_| !stop()).for_each_init(Spare::default, sort_part);
}

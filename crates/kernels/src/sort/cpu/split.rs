//! Copies keys to their parts of the key range, and keeps their order within each.

use std::slice::IterMut;

use rayon::prelude::*;

use super::borders::Borders;
use super::{Stop, cut};
use crate::sort::{Bits, Order};

/// The keys between two looks at [`Stop`].
const BLOCK_KEYS: usize = 1 << 16;

/// Puts `value` in the next of `places`.
#[inline(always)]
fn push<T>(places: &mut IterMut<T>, value: T) {
    let Some(place) = places.next() else { return };
    *place = value;
    // The hardware's prefetcher cannot follow this many streams.
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has the instruction, and it takes any address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(std::ptr::from_mut(place).cast::<i8>().wrapping_add(64));
    }
}

/// For each stripe, its places in each part. `bounds` run through the stripes of each part in turn.
fn deal<'a, T>(all: &'a mut [T], bounds: &[usize], stripes: usize) -> Vec<Vec<IterMut<'a, T>>> {
    let mut dealt: Vec<_> =
        (0..stripes).map(|_| Vec::with_capacity(bounds.len() / stripes)).collect();
    for (index, places) in cut(all, bounds).into_iter().enumerate() {
        dealt[index % stripes].push(places.iter_mut());
    }
    dealt
}

/// See [`super::split`]. There is at least one key, and there are fewer than 2^16 parts.
pub fn split<B: Bits, const FLOAT: bool>(
    order: Order<B, FLOAT>,
    keys: &[B],
    label: impl Fn(usize) -> u64 + Sync,
    parts: usize,
    (to, labels): (&mut [B], &mut [u64]),
    stop: Stop,
) -> Vec<usize> {
    let borders = &Borders::new(keys.len(), parts, |index| order.of(keys[index]).into());
    let threads = rayon::current_num_threads();
    let stripe_keys = keys.len().div_ceil((keys.len() / BLOCK_KEYS).clamp(threads, 4 * threads));
    let stripes = keys.len().div_ceil(stripe_keys);
    let blocks = |stripe: usize| {
        let end = keys.len().min((stripe + 1) * stripe_keys);
        let starts = (stripe * stripe_keys..end).step_by(BLOCK_KEYS).take_while(|_| !stop());
        starts.map(move |start| (start..).zip(&keys[start..end.min(start + BLOCK_KEYS)]))
    };

    let count = |stripe| {
        let (mut counts, mut part_of) = (vec![0; parts], borders.finder());
        for block in blocks(stripe) {
            block.for_each(|(index, &key)| counts[part_of(order.of(key).into(), index)] += 1);
        }
        counts
    };
    let counts: Vec<Vec<usize>> = (0..stripes).into_par_iter().map(count).collect();
    let mut bounds = vec![0];
    for part in 0..parts {
        counts.iter().for_each(|counts| bounds.push(bounds[bounds.len() - 1] + counts[part]));
    }

    let is_labelled = !labels.is_empty();
    let places = deal(to, &bounds, stripes).into_par_iter().zip(deal(labels, &bounds, stripes));
    places.enumerate().for_each(|(stripe, (mut to, mut labels))| {
        let mut part_of = borders.finder();
        for block in blocks(stripe) {
            for (index, &key) in block {
                let part = part_of(order.of(key).into(), index);
                push(&mut to[part], key);
                if is_labelled {
                    push(&mut labels[part], label(index));
                }
            }
        }
    });
    bounds.into_iter().step_by(stripes).collect()
}

//! A stable sort of as many items as fit in a cache.
//!
//! It sorts by only enough leading bits to tell most items apart, and then sorts each run that those
//! leave tied. So 64-bit keys take no more passes than 32-bit ones.

use crate::sort::Bits;

/// Comparing is quicker for this many items.
const FEW: usize = 96;

/// The most bits in a digit, whose counters must stay in the first-level cache.
const WIDEST: u32 = 11;

/// With this many bits beyond those that count the items, one in 16 is left tied.
const EXTRA_BITS: u32 = 4;

/// Sorts fewer than 2^32 `items` by their `number`.
pub fn sort<T: Copy, B: Bits>(items: &mut [T], spare: &mut Vec<T>, number: impl Fn(T) -> B + Copy) {
    if items.len() <= FEW {
        return items.sort_by_key(|&item| number(item));
    }
    if items.is_sorted_by_key(|&item| number(item)) {
        return;
    }
    let widen = |(least, most): (B, B), &item| (least.min(number(item)), most.max(number(item)));
    let (least, most) = items.iter().fold((!B::zeroed(), B::zeroed()), widen);
    let (bits, length_bits) = ((most - least).into().ilog2() + 1, items.len().ilog2());
    let widest = length_bits.min(WIDEST);
    let passes = bits.min(length_bits + EXTRA_BITS).div_ceil(widest);
    let ignored = bits.saturating_sub(passes * widest);
    let width = (bits - ignored).div_ceil(passes);
    let leading = move |item: T| ((number(item) - least) >> ignored).into();

    spare.resize(spare.len().max(items.len()), items[0]);
    let (mut to, mut from) = (&mut spare[..items.len()], &mut *items);
    for pass in 0..passes {
        let (shift, mask) = (ignored + pass * width, (1 << width) - 1);
        scatter(from, to, mask, move |item| {
            ((number(item) - least) >> shift).into() as usize & mask
        });
        (from, to) = (to, from);
    }
    if passes % 2 == 1 {
        to.copy_from_slice(from);
    }
    if ignored > 0 {
        for run in items.chunk_by_mut(|&a, &b| leading(a) == leading(b)) {
            match run {
                [_] => {}
                &mut [a, b] => {
                    (run[0], run[1]) =
                        std::hint::select_unpredictable(number(b) < number(a), (b, a), (a, b))
                }
                _ => sort(run, spare, number),
            }
        }
    }
}

/// Copies the items in the order of their `digit`, which is at most `greatest`.
#[inline(always)]
fn scatter<T: Copy>(from: &[T], to: &mut [T], greatest: usize, digit: impl Fn(T) -> usize) {
    let mut places = [0u32; 1 << WIDEST];
    let places = &mut places[..=greatest];
    from.iter().for_each(|&item| places[digit(item)] += 1);
    places.iter_mut().fold(0, |before, place| before + std::mem::replace(place, before));
    for &item in from {
        let place = &mut places[digit(item)];
        to[*place as usize] = item;
        *place += 1;
    }
}

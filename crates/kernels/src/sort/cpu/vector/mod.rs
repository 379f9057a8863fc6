//! A quicksort of unsigned numbers in vectors. It does not keep equal ones in their order.
//!
//! It takes half the time of the radix sort or less, most of which goes to splitting the keys.

mod network;
mod x86;

use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
use std::ops::Range;

use network::network;
pub use x86::{Avx2, Avx512};

use super::{Stop, UNSHARED_KEYS};
use crate::sort::Bits;

/// The vectors that are read from one end before the next choice of end, which cannot be predicted.
const STRIDE: usize = 8;

/// How many bytes ahead each end is prefetched.
const AHEAD: isize = 2048;

/// The most vectors that are sorted by a network.
const HELD: usize = 16;

/// Instructions on vectors of `B`. A value proves that the CPU has them. A mask has a bit for each lane.
pub trait Vectors<B>: Copy + Sync {
    type Vector: Copy;
    const LANES: usize;

    /// Runs `work`, which must be inlined, with the instructions enabled.
    fn enable<T>(self, work: impl FnOnce() -> T) -> T;
    fn splat(self, number: B) -> Self::Vector;
    fn below(self, a: Self::Vector, b: Self::Vector) -> u16;
    /// The lesser of each pair of lanes, but the greater in those of `mask`.
    fn choose(self, a: Self::Vector, b: Self::Vector, mask: u16) -> Self::Vector;
    /// `a`, but `b` in the lanes of `mask`.
    fn blend(self, a: Self::Vector, b: Self::Vector, mask: u16) -> Self::Vector;
    /// Each lane moved to its index xor `bits`.
    fn swap(self, vector: Self::Vector, bits: usize) -> Self::Vector;
    /// Reads `count` numbers, or a vector of them if that is less. Other lanes get the greatest number.
    unsafe fn load(self, from: *const B, count: usize) -> Self::Vector;
    /// Writes the same lanes.
    unsafe fn store(self, to: *mut B, count: usize, vector: Self::Vector);
    /// Of the first `count` lanes, writes those of `mask` to the start of `room` and the others to its
    /// end. It may overwrite a vector's length at each, and those must be the same or apart.
    unsafe fn part(self, room: Range<*mut B>, count: usize, vector: Self::Vector, mask: u16);
}

/// Moves the numbers below `pivot` to the front, and counts them. There must be two strides of them.
#[inline(always)]
fn partition<B: Bits, V: Vectors<B>>(simd: V, numbers: &mut [B], pivot: B) -> usize {
    let (stride, len, start) = (STRIDE * V::LANES, numbers.len(), numbers.as_mut_ptr());
    assert!(len >= 2 * stride);
    let (mut unread, mut open, pivot) = (stride..len - stride, 0..len, simd.splat(pivot));
    // SAFETY: `open` has room for all that is unread or set aside. Reading from the end with less room
    // leaves a stride of room at both, so no unread number is overwritten. The ends go last, so
    // that the room is never between one vector and two.
    unsafe {
        let read = {
            #[inline(always)]
            |from: usize, count: usize| {
                let mut vectors = [pivot; STRIDE];
                unrolled!(index in 0..8 {
                    let offset = index * V::LANES;
                    vectors[index] = simd.load(start.wrapping_add(from + offset), count.saturating_sub(offset));
                });
                vectors
            }
        };
        let put = {
            #[inline(always)]
            |open: &mut Range<usize>, vector, count: usize| {
                // The greatest number, which fills up a vector, is below no pivot.
                let below = simd.below(vector, pivot);
                simd.part(start.add(open.start)..start.add(open.end), count, vector, below);
                let low = below.count_ones() as usize;
                *open = open.start + low..open.end + low - count;
            }
        };
        let ends = [read(0, stride), read(len - stride, stride)];
        while unread.len() >= stride {
            let (from, ahead) = if unread.start - open.start <= open.end - unread.end {
                unread.start += stride;
                (unread.start - stride, AHEAD)
            } else {
                unread.end -= stride;
                (unread.end, -AHEAD)
            };
            let later = start.add(from).wrapping_byte_offset(ahead).cast::<i8>();
            for offset in (0..stride * size_of::<B>()).step_by(64) {
                _mm_prefetch::<_MM_HINT_T0>(later.wrapping_add(offset));
            }
            let vectors = read(from, stride);
            unrolled!(index in 0..8 { put(&mut open, vectors[index], V::LANES); });
        }
        let rest = read(unread.start, unread.len());
        unrolled!(index in 0..8 {
            put(&mut open, rest[index], unread.len().saturating_sub(index * V::LANES).min(V::LANES));
        });
        for &vector in ends.as_flattened() {
            put(&mut open, vector, V::LANES);
        }
    }
    open.start
}

/// Sorts `numbers`, and has `finish` turn each back into its key.
///
/// More than [`UNSHARED_KEYS`] use the current rayon pool.
pub fn sort<B: Bits, V: Vectors<B>>(
    simd: V,
    numbers: &mut [B],
    finish: impl Fn(B) -> B + Sync,
    stop: Stop,
) {
    sort_within(simd, numbers, 2 * numbers.len().max(1).ilog2(), &finish, stop);
}

/// After so many `levels`, the pivots have been too unlucky.
fn sort_within<B: Bits, V: Vectors<B>>(
    simd: V,
    numbers: &mut [B],
    levels: u32,
    finish: &(impl Fn(B) -> B + Sync),
    stop: Stop,
) {
    let len = numbers.len();
    match len.div_ceil(V::LANES) {
        0..=2 => network::<B, V, 2>(simd, numbers),
        3..=4 => network::<B, V, 4>(simd, numbers),
        5..=8 => network::<B, V, 8>(simd, numbers),
        9..=HELD => network::<B, V, HELD>(simd, numbers),
        _ if levels == 0 => numbers.sort_unstable(),
        _ if len > UNSHARED_KEYS && stop() => return,
        _ => {
            let mut sample = [B::zeroed(); 32];
            let sample = &mut sample[..2 * V::LANES];
            let step = len / sample.len();
            sample
                .iter_mut()
                .zip(0..)
                .for_each(|(it, index)| *it = numbers[index * step + step / 2]);
            network::<B, V, 2>(simd, sample);
            let mut partition = |pivot| {
                simd.enable(
                    #[inline(always)]
                    || partition(simd, numbers, pivot),
                )
            };
            let rest = |part: &mut [B]| sort_within(simd, part, levels - 1, finish, stop);
            let pivot = sample[V::LANES];
            match partition(pivot) {
                // Nothing is below the pivot, so its equals are in their places at the front.
                0 => {
                    let equal = pivot.successor().map_or(len, partition);
                    numbers[..equal].fill(finish(pivot));
                    rest(&mut numbers[equal..]);
                }
                below if len > UNSHARED_KEYS => {
                    let (low, high) = numbers.split_at_mut(below);
                    rayon::join(|| rest(low), || rest(high));
                }
                below => {
                    let (low, high) = numbers.split_at_mut(below);
                    rest(low);
                    rest(high);
                }
            }
            return;
        }
    }
    simd.enable(|| numbers.iter_mut().for_each(|number| *number = finish(*number)));
}

/// The ordinary tests reach only the widest vectors that the CPU has.
#[test]
fn avx2_sorts_every_short_length() {
    fn check<B: Bits>(simd: impl Vectors<B>, mut number: impl FnMut() -> B) {
        for len in 0..700 {
            let mut numbers: Vec<B> = (0..len).map(|_| number()).collect();
            let mut found = numbers.clone();
            sort(simd, &mut found, |number| number, &|| false);
            numbers.sort_unstable();
            assert!(numbers == found, "{len} numbers of {} bits", B::BITS);
        }
    }
    let (Some(simd), mut random) = (Avx2::detect(), fastrand::Rng::with_seed(1)) else { return };
    check(simd, || random.u32(..));
    check(simd, || random.u64(..));
    check(simd, || u64::MAX - random.u64(..3));
}

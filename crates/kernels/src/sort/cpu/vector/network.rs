//! Batcher's bitonic sort of as many numbers as fit in a few vectors.
//!
//! Most of its layers compare places that differ only in their low bits. A comparison across vectors
//! is several times cheaper than one within a vector, so until the end those bits choose the vector,
//! and as many high ones the lane.

use super::Vectors;

/// By the number of a bit, the lanes that have it.
const LANES_WITH: [u16; 4] = [0xaaaa, 0xcccc, 0xf0f0, 0xff00];

/// How many low bits of a place have traded with high ones, and how far apart they are.
const fn trade(lanes: usize, vectors: usize) -> (u32, u32) {
    let (lane_bits, vector_bits) = (lanes.ilog2(), vectors.ilog2());
    if lane_bits < vector_bits { (lane_bits, vector_bits) } else { (vector_bits, lane_bits) }
}

/// The vector and the lane that hold `place` during the sort.
const fn seat(place: usize, lanes: usize, vectors: usize) -> (usize, usize) {
    let (bits, distance) = trade(lanes, vectors);
    let differing = (place ^ place >> distance) % (1 << bits);
    let traded = place ^ differing ^ differing << distance;
    (traded / lanes, traded % lanes)
}

/// Puts the numbers at each two places that differ by `BITS` in order.
#[inline(always)]
#[allow(clippy::identity_op, clippy::erasing_op, reason = "the first index is 0")]
fn layer<B, V: Vectors<B>, const N: usize, const BITS: usize>(
    simd: V,
    vectors: &mut [V::Vector; N],
) {
    let (across, within) = const { seat(BITS, V::LANES, N) };
    // The highest of the bits says which of the two places gets the greater number.
    let (upper_vector, upper_lane) = const { seat(1 << BITS.ilog2(), V::LANES, N) };
    let upper = upper_lane.highest_one().map_or(0, |bit| LANES_WITH[bit as usize]);
    seq_macro::seq!(INDEX in 0..16 {
        let [this, other] = [INDEX % N, (INDEX ^ across) % N];
        let leads = if upper == 0 { INDEX & upper_vector == 0 } else { this <= other };
        if INDEX < N && leads {
            let (a, b) = (vectors[this], simd.swap(vectors[other], within));
            vectors[other] = simd.swap(simd.choose(a, b, !upper), within);
            vectors[this] = simd.choose(a, b, upper);
        }
    });
}

/// Sorts up to `N` vectors of `numbers`.
#[allow(clippy::identity_op, clippy::erasing_op, reason = "the first index is 0")]
pub fn network<B: Copy, V: Vectors<B>, const N: usize>(simd: V, numbers: &mut [B]) {
    let (start, len) = (numbers.as_mut_ptr(), numbers.len());
    let place =
        |index| (start.wrapping_add(index * V::LANES), len.saturating_sub(index * V::LANES));
    simd.enable(#[inline(always)] || {
        // SAFETY: each count leaves out what is past the end.
        let mut vectors = [unsafe { simd.load(start, 0) }; N];
        for (index, vector) in vectors.iter_mut().enumerate() {
            // SAFETY: as above.
            *vector = unsafe { simd.load(place(index).0, place(index).1) };
        }
        macro_rules! merge {
            ($($length:literal: $($bits:literal)*;)*) => {$(
                if const { $length <= N * V::LANES } {
                    layer::<B, V, N, { $length - 1 }>(simd, &mut vectors);
                    $(layer::<B, V, N, $bits>(simd, &mut vectors);)*
                }
            )*};
        }
        merge!(2:; 4: 1; 8: 2 1; 16: 4 2 1; 32: 8 4 2 1; 64: 16 8 4 2 1; 128: 32 16 8 4 2 1; 256: 64 32 16 8 4 2 1;);
        unrolled!(bit in 0..4 {
            if (bit as u32) < trade(V::LANES, N).0 {
                trade_back(simd, &mut vectors, bit);
            }
        });
        for (index, &vector) in vectors.iter().enumerate() {
            // SAFETY: as above.
            unsafe { simd.store(place(index).0, place(index).1, vector) };
        }
    });
}

/// Gives one low `bit` of the places back to the lanes.
#[inline(always)]
#[allow(clippy::identity_op, clippy::erasing_op, reason = "the first index is 0")]
fn trade_back<B, V: Vectors<B>, const N: usize>(simd: V, vectors: &mut [V::Vector; N], bit: usize) {
    let (across, _) = seat(1 << bit, V::LANES, N);
    seq_macro::seq!(INDEX in 0..16 {
        if INDEX < N && INDEX & across == 0 {
            let (a, b) = (vectors[INDEX % N], vectors[(INDEX | across) % N]);
            vectors[INDEX % N] = simd.blend(a, simd.swap(b, 1 << bit), LANES_WITH[bit]);
            vectors[(INDEX | across) % N] = simd.blend(simd.swap(a, 1 << bit), b, LANES_WITH[bit]);
        }
    });
}

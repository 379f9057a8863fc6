//! BLAKE3's compression function.

use super::Word32;

/// The first chaining value.
pub const IV: [u32; 8] = [
    0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
];

/// Bytes in a block.
pub const BLOCK: usize = 64;
/// Bytes in a chunk, which is a leaf of the tree.
pub const CHUNK: usize = 1024;

/// The flag of a chunk's first block.
pub const CHUNK_START: u32 = 1;
/// The flag of its last.
pub const CHUNK_END: u32 = 2;
/// The flag of a block of two chaining values.
pub const PARENT: u32 = 4;
/// The flag of the block that gives the output.
pub const ROOT: u32 = 8;

/// Where each word of the block comes from, from one round to the next.
const PERMUTATION: [usize; 16] = [2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8];

/// 64 bytes of output, of which the first half is the next chaining value. `tweak` is the counter's
/// low and high words, the block's length, and its flags.
#[inline(always)]
pub fn compress<W: Word32>(chain: [W; 8], mut block: [W; 16], tweak: [W; 4]) -> [W; 16] {
    let mut v = block;
    unrolled!(i in 0..4 {
        [v[i], v[4 + i], v[8 + i], v[12 + i]] = [chain[i], chain[4 + i], chain[0].filled(IV[i]), tweak[i]];
    });
    unrolled!(_index in 0..7 {
        round(&mut v, &mut block);
    });
    unrolled!(i in 0..8 {
        [v[i], v[8 + i]] = [v[i] ^ v[8 + i], v[8 + i] ^ chain[i]];
    });
    v
}

/// Mixes four columns and then four diagonals, and permutes the block.
#[inline(always)]
fn round<W: Word32>(v: &mut [W; 16], block: &mut [W; 16]) {
    let before = *block;
    unrolled!(half in 0..16 {
        let (a, slant) = (half / 2 % 4, half / 8);
        let [b, c, d] = [4 + (a + slant) % 4, 8 + (a + 2 * slant) % 4, 12 + (a + 3 * slant) % 4];
        let [first, second] = if half.is_multiple_of(2) { [16, 20] } else { [24, 25] };
        v[a] = v[a] + before[half] + v[b];
        v[d] = (v[d] ^ v[a]).rotated(first);
        v[c] = v[c] + v[d];
        v[b] = (v[b] ^ v[c]).rotated(second);
        block[half] = before[PERMUTATION[half]];
    });
}

//! The permutation under SHAKE256, as FIPS 202 defines it.

use super::Word;

/// Bytes that SHAKE256 takes in or gives out between permutations.
pub const RATE: usize = 136;

/// The byte that follows the input.
pub const SUFFIX: u8 = 0x1f;

/// Each round's constant, from the standard's shift register.
static CONSTANTS: [u64; 24] = {
    let (mut constants, mut register, mut bit) = ([0; 24], 1u8, 0);
    while bit < 24 * 7 {
        constants[bit / 7] |= (register as u64 & 1) << ((1 << (bit % 7)) - 1);
        (register, bit) = ((register << 1) ^ ((register >> 7) * 0x71), bit + 1);
    }
    constants
};

/// How far each lane is rotated.
const OFFSETS: [u32; 25] = {
    let (mut offsets, mut x, mut y, mut step) = ([0; 25], 1, 0, 1);
    while step <= 24 {
        offsets[x + 5 * y] = step * (step + 1) / 2 % 64;
        (x, y, step) = (y, (2 * x + 3 * y) % 5, step + 1);
    }
    offsets
};

/// Keccak-f\[1600\].
#[inline(always)]
pub fn permute<W: Word<Lane = u64>>(state: &mut [W; 25]) {
    for &constant in &CONSTANTS {
        let (mut parities, mut moved) = ([state[0]; 5], *state);
        unrolled!(x in 0..5 {
            parities[x] = state[x] ^ state[x + 5] ^ state[x + 10] ^ state[x + 15] ^ state[x + 20];
        });
        unrolled!(lane in 0..25 {
            let (x, y) = (lane % 5, lane / 5);
            let mixed = state[lane] ^ parities[(x + 4) % 5] ^ parities[(x + 1) % 5].rotated(1);
            moved[y + 5 * ((2 * x + 3 * y) % 5)] = if lane == 0 { mixed } else { mixed.rotated(OFFSETS[lane]) };
        });
        unrolled!(lane in 0..25 {
            let row = lane - lane % 5;
            state[lane] = moved[lane] ^ (!moved[row + (lane + 1) % 5] & moved[row + (lane + 2) % 5]);
        });
        state[0] = state[0] ^ state[0].filled(constant);
    }
}

//! Threefry-4x32 with 13 rounds (Salmon et al., 2011): random words as a function of a key and a
//! counter, so that any device can make any part of a stream.
//!
//! It needs only sums, rotations and XORs, which vectors do as quickly as registers.

use core::ops::BitXor;

/// One 32-bit word, or a vector of them.
pub trait Lanes: Copy + BitXor<Output = Self> {
    /// Wrapping sums, lane by lane.
    fn plus(self, other: Self) -> Self;
    /// The same, with one value for all lanes.
    fn plus_all(self, value: u32) -> Self;
    /// Each lane rotated left by 1 to 31 bits.
    fn rotated(self, bits: u32) -> Self;
}

impl Lanes for u32 {
    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        self.wrapping_add(other)
    }
    #[inline(always)]
    fn plus_all(self, value: u32) -> Self {
        self.wrapping_add(value)
    }
    #[inline(always)]
    fn rotated(self, bits: u32) -> Self {
        self.rotate_left(bits)
    }
}

const ROTATIONS: [[u32; 2]; 8] =
    [[10, 26], [11, 21], [13, 27], [23, 5], [6, 20], [17, 11], [25, 10], [18, 20]];

/// Four random words in each lane.
#[inline(always)]
pub fn threefry<L: Lanes>(key: [u32; 4], counter: [L; 4]) -> [L; 4] {
    let ([a, b, c, d], mut words) = (key, counter);
    let schedule = [a, b, c, d, a ^ b ^ c ^ d ^ 0x1bd1_1bda];
    unrolled!(round in 0..13 {
        if round.is_multiple_of(4) {
            let injection = round / 4;
            for i in 0..4 {
                let extra = if i == 3 { injection as u32 } else { 0 };
                words[i] = words[i].plus_all(schedule[(injection + i) % 5].wrapping_add(extra));
            }
        }
        let partners = if round.is_multiple_of(2) { [1, 3] } else { [3, 1] };
        for half in 0..2 {
            let (sum, partner) = (2 * half, partners[half]);
            words[sum] = words[sum].plus(words[partner]);
            words[partner] = words[partner].rotated(ROTATIONS[round % 8][half]) ^ words[sum];
        }
    });
    words
}

#[test]
fn gives_the_published_answers() {
    assert_eq!(threefry([0; 4], [0u32; 4]), [0x531c7e4f, 0x39491ee5, 0x2c855a92, 0x3d6abf9a]);
    let key = [0xa4093822, 0x299f31d0, 0x082efa98, 0xec4e6c89];
    let counter = [0x243f6a88u32, 0x85a308d3, 0x13198a2e, 0x03707344];
    assert_eq!(threefry(key, counter), [0x4aa71d8f, 0x734738c2, 0x431fc6a8, 0xae6debf1]);
}

//! The GPU entry points, with a thread to each row.

use core::arch::asm;
use core::num::Wrapping;

use bytemuck::cast;

use super::blake3::{BLOCK, CHUNK, CHUNK_END, CHUNK_START, IV, PARENT, ROOT, compress};
use super::keccak::{RATE, SUFFIX, permute};
use super::{LONGEST_ROW, Launch, Word};
use crate::intrinsics::{Global, global_thread};

/// The low word of `high:low` shifted right by `bits`, modulo 32.
#[inline(always)]
fn funnel(low: u32, high: u32, bits: u32) -> u32 {
    let word;
    // SAFETY: arithmetic on registers has no other effect.
    unsafe {
        asm!("shf.r.wrap.b32 {}, {}, {}, {};", out(reg32) word, in(reg32) low, in(reg32) high, in(reg32) bits, options(pure, nomem, nostack))
    };
    word
}

impl Word for Wrapping<u32> {
    type Lane = u32;

    #[inline(always)]
    fn filled(self, lane: u32) -> Self {
        Self(lane)
    }

    #[inline(always)]
    fn rotated(self, bits: u32) -> Self {
        Self(self.0.rotate_left(bits))
    }
}

impl Word for u64 {
    type Lane = u64;

    #[inline(always)]
    fn filled(self, lane: u64) -> Self {
        lane
    }

    #[inline(always)]
    fn rotated(self, bits: u32) -> Self {
        let [low, high]: [u32; 2] = cast(self);
        let (a, b) = if bits <= 32 { (high, low) } else { (low, high) };
        cast([funnel(a, b, 64 - bits), funnel(b, a, 64 - bits)])
    }
}

/// The `len` bytes at `address`, at most 4N, and then zeros.
#[inline(always)]
unsafe fn read<const N: usize>(address: u64, len: u32) -> [u32; N] {
    let mut words = [0; N];
    if (address as u32 | len) % 16 == 0 {
        // SAFETY: the caller's promise.
        let quads = unsafe { Global::<[u32; 4]>::at(address) };
        for (quad, index) in words.as_chunks_mut().0.iter_mut().zip(0..) {
            *quad = quads.get_if(16 * index < len, index.into());
        }
        return words;
    }
    // SAFETY: a word that holds one of the bytes lies in the same allocation.
    let (aligned, skipped) = (unsafe { Global::<u32>::at(address & !3) }, address as u32 % 4);
    let mut low = aligned.get_if(len > 0, 0);
    for (word, index) in words.iter_mut().zip(0u32..) {
        let high = aligned.get_if(4 * index + 4 < len + skipped, u64::from(index) + 1);
        let kept = 8 * len.saturating_sub(4 * index).min(4);
        (*word, low) = (funnel(low, high, 8 * skipped) & ((1u64 << kept) - 1) as u32, high);
    }
    words
}

/// Writes the first `len` bytes of `words`.
#[inline(always)]
unsafe fn write<const N: usize>(address: u64, len: u32, words: [u32; N]) {
    if (address as u32 | len) % 16 == 0 {
        for (quad, index) in words.as_chunks::<4>().0.iter().zip(0..) {
            // SAFETY: the caller's promise.
            unsafe { Global::at(address) }.send_if(16 * index < len, index.into(), *quad);
        }
    } else {
        // In a copy, since an array that is indexed by a variable goes to the stack.
        let copy = core::hint::black_box(words);
        for (&byte, index) in bytemuck::cast_slice::<_, u8>(&copy).iter().zip(0..len.into()) {
            // SAFETY: the caller's promise.
            unsafe { *((address + index) as *mut u8) = byte };
        }
    }
}

/// This thread's row: its address and length, and those of its digest.
#[inline(always)]
unsafe fn row(launch: &Launch) -> Option<[(u64, u32); 2]> {
    let row = Some(global_thread()).filter(|&row| row < launch.rows)?;
    let [start, end] = match launch.spans {
        0 => [row * launch.width, (row + 1) * launch.width],
        // SAFETY: the caller's promise.
        spans => unsafe { Global::<[u64; 2]>::at(spans) }.get(row),
    };
    Some([
        (launch.data.wrapping_add(start), (end - start) as u32),
        (launch.output + row * launch.length, launch.length as u32),
    ])
}

/// One loop takes the blocks, the parents and the output, so that there is one copy of the compression.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn hash_blake3(launch: Launch) {
    // SAFETY: the host has checked the spans, and allocated all that the launch names.
    let Some([(mut from, mut left), (mut to, mut wanted)]) = (unsafe { row(&launch) }) else {
        return;
    };
    let (root, first_chunk) = match launch.period {
        0 => (ROOT, 0),
        period => (0, (launch.first + global_thread()) % period * (launch.width / CHUNK as u64)),
    };
    // The chaining values of the whole subtrees so far, and how many parents are due.
    let mut stack = [const { core::mem::MaybeUninit::<[u32; 8]>::uninit() };
        (LONGEST_ROW / CHUNK).ilog2() as usize + 1];
    let (mut chain, mut depth, mut due, mut blocks, mut outputs) = (IV, 0, 0, 0u32, 0u32);
    let (mut block, mut tweak) = ([0; 16], [0; 4]);
    loop {
        if outputs > 0 {
            tweak[0] = outputs;
        } else if due > 0 {
            (depth, due) = (depth - 1, due - 1);
            // SAFETY: a parent is due only for a value that was pushed.
            block = cast([unsafe { stack.get_unchecked(depth).assume_init() }, chain]);
            (chain, tweak) = (IV, [0, 0, BLOCK as u32, PARENT]);
        } else {
            let (len, place) = (left.min(BLOCK as u32), blocks % 16);
            if place == 0 && blocks > 0 {
                // SAFETY: no row is longer than the stack allows.
                unsafe { stack.get_unchecked_mut(depth) }.write(chain);
                (chain, depth) = (IV, depth + 1);
            }
            // SAFETY: as for the row.
            block = unsafe { read(from, len) };
            let [low, high]: [u32; 2] = cast(first_chunk + u64::from(blocks / 16));
            (from, left, blocks) = (from + BLOCK as u64, left - len, blocks + 1);
            let (starts, ends) = (place == 0, place == 15 || left == 0);
            tweak = [low, high, len, CHUNK_START * u32::from(starts) | CHUNK_END * u32::from(ends)];
            due = if left == 0 { depth as u32 } else { blocks.trailing_zeros().saturating_sub(4) };
        }
        let is_last = left == 0 && due == 0;
        tweak[3] |= if is_last { root } else { 0 };
        let words = compress(chain.map(Wrapping), block.map(Wrapping), tweak.map(Wrapping))
            .map(|word| word.0);
        if is_last {
            // SAFETY: as for the row.
            unsafe { write(to, wanted.min(BLOCK as u32), words) };
            if wanted <= BLOCK as u32 {
                return;
            }
            (to, wanted, outputs) = (to + BLOCK as u64, wanted - BLOCK as u32, outputs + 1);
        } else {
            chain = cast::<_, [[u32; 8]; 2]>(words)[0];
        }
    }
}

/// One loop takes in and gives out, so that there is one copy of the permutation.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn hash_shake256(launch: Launch) {
    // SAFETY: the host has checked the spans, and allocated all that the launch names.
    let Some([(mut from, mut left), (mut to, mut wanted)]) = (unsafe { row(&launch) }) else {
        return;
    };
    let (mut state, mut is_closed) = ([0u64; 25], false);
    loop {
        if !is_closed {
            let len = left.min(RATE as u32);
            // SAFETY: as for the row.
            let words: [u64; RATE / 8] = cast(unsafe { read::<{ RATE / 4 }>(from, len) });
            (from, left, is_closed) = (from + RATE as u64, left - len, len < RATE as u32);
            let suffix = u64::from(SUFFIX) << 8 * (len % 8);
            unrolled!(lane in 0..17 {
                state[lane] ^= words[lane] ^ if len / 8 == lane as u32 { suffix } else { 0 };
            });
            state[RATE / 8 - 1] ^= u64::from(is_closed) << 63;
        }
        permute(&mut state);
        if is_closed {
            let words: [u64; RATE / 8] = core::array::from_fn(
                #[inline(always)]
                |lane| state[lane],
            );
            // SAFETY: as for the row.
            unsafe { write::<{ RATE / 4 }>(to, wanted.min(RATE as u32), cast(words)) };
            if wanted <= RATE as u32 {
                return;
            }
            (to, wanted) = (to + RATE as u64, wanted - RATE as u32);
        }
    }
}

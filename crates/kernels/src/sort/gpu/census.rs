//! Counts the values of all digits in one reading of the keys.

use core::mem::offset_of;

use super::array;
use crate::intrinsics::{Shared, barrier, block, blocks, thread};
use crate::sort::launch::{CENSUS_KEYS, CENSUS_THREADS, Census, DIGITS, Ledger};
use crate::sort::{Bits, Order};

#[inline(always)]
pub fn count<B: Bits, const FLOAT: bool>(census: &Census) {
    let Census { count, copies, .. } = *census;
    let (order, keys) = (Order::<B, FLOAT>::new(census.signed != 0), array::<B>(census.keys, 0));
    let counters = B::BITS / 8 * DIGITS;
    // With a copy for each thread of a warp, no two of them meet in a bank.
    let counter = |index: u32, copy: u32| {
        Shared::start().offset(4 * (index * copies + (copy & (copies - 1))))
    };
    for word in (thread()..counters * copies).step_by(CENSUS_THREADS as usize) {
        Shared::start().offset(4 * word).store(0u32);
    }
    barrier();

    let tally = |key: B| {
        let number: u64 = order.of(key).into();
        for byte in 0..B::BITS / 8 {
            counter(byte * DIGITS + (number >> (8 * byte)) as u32 % DIGITS, thread()).tally();
        }
    };
    let tile = CENSUS_THREADS * CENSUS_KEYS as u32;
    let mut start = block() * tile;
    while start + tile <= count {
        let own = keys.from((start + thread()).into());
        let mut held = [B::zeroed(); CENSUS_KEYS];
        unrolled!(i in 0..16 { held[i] = own.get(i as u64 * u64::from(CENSUS_THREADS)); });
        unrolled!(i in 0..16 { tally(held[i]); });
        start += blocks() * tile;
    }
    for index in (start + thread()..count).step_by(CENSUS_THREADS as usize) {
        tally(keys.get(index.into()));
    }
    barrier();

    for index in (thread()..counters).step_by(CENSUS_THREADS as usize) {
        let sum = (0..copies).map(|copy| counter(index, copy + thread()).load::<u32>()).sum();
        array(census.ledger, offset_of!(Ledger, counts)).add(index.into(), sum);
    }
}

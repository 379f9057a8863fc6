//! Local searches for a coloring with a given number of colors.
//!
//! A replica is a pair of chains. Each chain is run by a [`machine::Team`]: one CPU thread, or some
//! warps of a GPU block. Every random choice is a hash of a counter, and every tie is broken by a
//! key, so that all machines make the same moves.

mod anneal;
#[cfg(not(target_arch = "nvptx64"))]
pub mod cpu;
#[cfg(all(target_arch = "nvptx64", feature = "color"))]
mod gpu;
pub mod launch;
pub mod machine;
mod memetic;
pub mod state;
mod walk;
mod weighted;

pub use anneal::HOTTEST;
use machine::Pair;
use state::{Phase, Rows, State};

/// The compiled GPU kernels.
#[cfg(not(target_arch = "nvptx64"))]
pub const PTX: &str = include_str!("../../ptx/color.ptx");

/// Takes each chain through its budget. It stops early at a legal coloring, or when late.
#[inline(always)]
pub fn round<'a>(pair: &mut impl Pair<'a>, state: &mut State, rows: Rows) {
    let steps = state.budget;
    if state.overflowed() {
        // It is void.
    } else if state.phase == Phase::Memetic as u32 {
        memetic::round(pair, state, rows, steps);
    } else if state.phase == Phase::Anneal as u32 {
        anneal::round(pair, state, rows, steps);
    } else {
        weighted::round(pair, state, rows, steps);
    }
}

/// The `index`th random word of the stream `key`.
#[inline(always)]
pub fn draw(key: u32, index: u32) -> u32 {
    let word = key.wrapping_add(index.wrapping_mul(0x9e37_79b9));
    let word = (word ^ word >> 16).wrapping_mul(0x7feb_352d);
    let word = (word ^ word >> 15).wrapping_mul(0x846c_a68b);
    word ^ word >> 16
}

/// `word` as a fraction of 2^32, times `count`.
#[inline(always)]
pub fn scale(word: u32, count: u32) -> u32 {
    ((u64::from(word) * u64::from(count)) >> 32) as u32
}

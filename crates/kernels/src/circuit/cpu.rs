//! The simulator on the CPU's widest vectors.

use core::ops::Range;

use bytemuck::{Pod, Zeroable};
use fearless_simd::{Level, dispatch, prelude::*, u32x16};

use super::interpret::{Interpreter, Machine, step};
use super::planes::{Column, Planes, Word};
use super::pose::{pose_shots, pose_words};
use super::task::{Code, Counts, Step, Task};
use crate::threefry::Lanes;

/// The words of a tile.
pub const WORDS: usize = 16;

/// One plane or slot of a tile, which is one cache line.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Line([u32; WORDS]);

impl<S: Simd> Lanes for u32x16<S> {
    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        self + other
    }
    #[inline(always)]
    fn plus_all(self, value: u32) -> Self {
        self + value
    }
    #[inline(always)]
    fn rotated(self, bits: u32) -> Self {
        (self << bits) | (self >> (32 - bits))
    }
}

impl<S: Simd> Word for u32x16<S> {
    #[inline(always)]
    fn ones(self) -> u32 {
        bytemuck::cast::<[u32; WORDS], [u64; WORDS / 2]>(*self).iter().map(|w| w.count_ones()).sum()
    }
    #[inline(always)]
    fn map(mut self, change: impl Fn(u32) -> u32) -> Self {
        self.iter_mut().for_each(|bits| *bits = change(*bits));
        self
    }
}

struct Tile<S> {
    simd: S,
    planes: *mut Line,
    state: *mut Line,
    /// The number of its first word.
    first: u64,
}

impl<S: Simd> Planes for Tile<S> {
    type Word = u32x16<S>;

    #[inline(always)]
    fn splat(&self, bits: u32) -> Self::Word {
        u32x16::splat(self.simd, bits)
    }
    #[inline(always)]
    fn gather(&self, bits: impl Fn(u64) -> u32) -> Self::Word {
        let mut words = [0; WORDS];
        words.iter_mut().zip(self.first..).for_each(|(word, number)| *word = bits(number));
        words.simd_into(self.simd)
    }
    #[inline(always)]
    fn get(&self, plane: u32) -> Self::Word {
        // SAFETY: the promise of `simulate`.
        unsafe { *self.planes.add(plane as usize) }.0.simd_into(self.simd)
    }
    #[inline(always)]
    fn set(&self, plane: u32, word: Self::Word) {
        // SAFETY: the promise of `simulate`.
        unsafe { *self.planes.add(plane as usize) = Line(*word) }
    }
}

impl<S: Simd> Tile<S> {
    #[inline(always)]
    fn run_steps<Slot: Copy + Into<u32>>(&self, steps: &[Step<Slot>]) {
        for &[d, a, b, c] in steps {
            self.store(
                d.into(),
                step(self.load(a.into()), self.load(b.into()), self.load(c.into())),
            );
        }
    }
}

impl<S: Simd> Machine for Tile<S> {
    type Planes = Self;

    #[inline(always)]
    fn planes(&self) -> &Self {
        self
    }
    #[inline(always)]
    fn load(&self, slot: u32) -> u32x16<S> {
        // SAFETY: the promise of `simulate`.
        unsafe { *self.state.add(slot as usize) }.0.simd_into(self.simd)
    }
    #[inline(always)]
    fn store(&self, slot: u32, word: u32x16<S>) {
        // SAFETY: the promise of `simulate`.
        unsafe { *self.state.add(slot as usize) = Line(*word) }
    }
    #[inline(always)]
    fn helps(&self) -> bool {
        true
    }
    #[inline(always)]
    fn share(&self, items: Range<u32>) -> impl Iterator<Item = u32> {
        items
    }
    #[inline(always)]
    fn fetch(&self, _code: &Code, _page: u32) {}
    #[inline(always)]
    fn run(&self, code: &Code, page: u32) {
        if code.wide.is_empty() {
            self.run_steps(&code.narrow.get()[code.steps(page)]);
        } else {
            self.run_steps(&code.wide.get()[code.steps(page)]);
        }
    }
    #[inline(always)]
    fn sync(&self) {}
    #[inline(always)]
    fn union(&self, word: u32x16<S>) -> u32x16<S> {
        word
    }
}

/// Pages between two questions whether to go on.
const PAGES_AT_ONCE: u32 = 1 << 14;

/// Runs the tile of `task` that starts at `shot`, unless `go_on` stops it.
///
/// # Safety
/// The task's spans must be alive and aligned. `planes` must hold its planes,
/// `state` every slot that its circuit and oracle name, and `scratch` what its question needs.
pub unsafe fn simulate(
    task: &Task,
    shot: u64,
    [planes, state, scratch]: [&mut [Line]; 3],
    go_on: &dyn Fn() -> bool,
) -> Option<Counts> {
    let (planes, state, first) = (planes.as_mut_ptr(), state.as_mut_ptr(), shot / 32);
    let level = Level::new();
    dispatch!(level, simd => pose_words(&Tile { simd, planes, state, first }, task));
    for (word, number) in (first..task.end.div_ceil(32)).take(WORDS).enumerate() {
        // SAFETY: the caller's promise.
        unsafe {
            let column = Column::new(planes.cast::<u32>().add(word), WORDS, number);
            pose_shots(&column, task, scratch.as_mut_ptr().cast());
        }
    }
    dispatch!(level, simd => interpret(&Tile { simd, planes, state, first }, task, go_on))
}

#[inline(always)]
fn interpret<S: Simd>(tile: &Tile<S>, task: &Task, go_on: &dyn Fn() -> bool) -> Option<Counts> {
    let (mut interpreter, pages) = (Interpreter::new(tile, task), task.circuit.page_count());
    interpreter.begin();
    for start in (0..pages).step_by(PAGES_AT_ONCE as usize) {
        if !go_on() {
            return None;
        }
        interpreter.run(&task.circuit, start..pages.min(start + PAGES_AT_ONCE));
    }
    interpreter.finish();
    Some(interpreter.counts)
}

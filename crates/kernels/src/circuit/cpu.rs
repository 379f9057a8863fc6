//! The simulator on the CPU's widest vectors.
//!
//! A step mostly waits for the one before it, so a tile of two lines takes little longer than one.

use core::ops::{BitAnd, BitOr, BitXor, Not, Range};

use bytemuck::{Pod, Zeroable};
use fearless_simd::{Level, dispatch, prelude::*, u32x16};

use super::interpret::{Interpreter, Machine, step};
use super::planes::{Column, Planes, Word};
use super::pose::{pose_shots, pose_words};
use super::task::{Code, Counts, Step, Task};
use crate::threefry::Lanes;

/// The words of a line.
pub const WORDS: usize = 16;

/// Pages between two questions whether to go on.
const PAGES_AT_ONCE: u32 = 1 << 14;

/// A cache line. Each plane or slot of a tile is a few of them.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Line([u32; WORDS]);

#[derive(Clone, Copy)]
struct Vectors<S: Simd, const N: usize>([u32x16<S>; N]);

/// Changes each vector of the first operand. A closure would not be compiled for the CPU's features.
macro_rules! each {
    ($vectors:expr, |$vector:ident, $index:pat_param| $value:expr) => {{
        let mut all = $vectors;
        for ($index, place) in all.0.iter_mut().enumerate() {
            let $vector = *place;
            *place = $value;
        }
        all
    }};
}

macro_rules! operator {
    ($trait:ident, $method:ident) => {
        impl<S: Simd, const N: usize> $trait for Vectors<S, N> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                each!(self, |vector, index| vector.$method(other.0[index]))
            }
        }
    };
}
operator!(BitAnd, bitand);
operator!(BitOr, bitor);
operator!(BitXor, bitxor);

impl<S: Simd, const N: usize> Not for Vectors<S, N> {
    type Output = Self;
    #[inline(always)]
    fn not(self) -> Self {
        each!(self, |vector, _| !vector)
    }
}

impl<S: Simd, const N: usize> Lanes for Vectors<S, N> {
    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        each!(self, |vector, index| vector + other.0[index])
    }
    #[inline(always)]
    fn plus_all(self, value: u32) -> Self {
        each!(self, |vector, _| vector + value)
    }
    #[inline(always)]
    fn rotated(self, bits: u32) -> Self {
        each!(self, |vector, _| (vector << bits) | (vector >> (32 - bits)))
    }
}

impl<S: Simd, const N: usize> Word for Vectors<S, N> {
    #[inline(always)]
    fn ones(self) -> u32 {
        let mut ones = 0;
        for vector in &self.0 {
            for bits in &bytemuck::cast::<[u32; WORDS], [u64; WORDS / 2]>(**vector) {
                ones += u64::from(bits.count_ones());
            }
        }
        ones as u32
    }
    #[inline(always)]
    fn map(mut self, change: impl Fn(u32) -> u32) -> Self {
        for vector in &mut self.0 {
            vector.iter_mut().for_each(|bits| *bits = change(*bits));
        }
        self
    }
}

struct Tile<S, const N: usize> {
    simd: S,
    planes: *mut [Line; N],
    state: *mut [Line; N],
    /// The number of its first word.
    first: u64,
}

impl<S: Simd, const N: usize> Tile<S, N> {
    #[inline(always)]
    fn read(&self, array: *mut [Line; N], index: u32) -> Vectors<S, N> {
        // SAFETY: the promise of `simulate`.
        let lines = unsafe { &*array.add(index as usize) };
        each!(self.splat(0), |_vector, line| lines[line].0.simd_into(self.simd))
    }

    #[inline(always)]
    fn write(&self, array: *mut [Line; N], index: u32, word: Vectors<S, N>) {
        // SAFETY: the promise of `simulate`.
        for (line, vector) in unsafe { &mut *array.add(index as usize) }.iter_mut().zip(&word.0) {
            *line = Line(**vector);
        }
    }

    #[inline(always)]
    fn run_steps<Slot: Copy + Into<u32>>(&self, steps: &[Step<Slot>]) {
        for &[d, a, b, c] in steps {
            let (a, b, c) = (self.load(a.into()), self.load(b.into()), self.load(c.into()));
            self.store(d.into(), step(a, b, c));
        }
    }
}

impl<S: Simd, const N: usize> Planes for Tile<S, N> {
    type Word = Vectors<S, N>;

    #[inline(always)]
    fn splat(&self, bits: u32) -> Self::Word {
        Vectors([u32x16::splat(self.simd, bits); N])
    }
    #[inline(always)]
    fn gather(&self, bits: impl Fn(u64) -> u32) -> Self::Word {
        let mut lines = [[0; WORDS]; N];
        for (word, number) in lines.as_flattened_mut().iter_mut().zip(self.first..) {
            *word = bits(number);
        }
        each!(self.splat(0), |_vector, line| lines[line].simd_into(self.simd))
    }
    #[inline(always)]
    fn get(&self, plane: u32) -> Self::Word {
        self.read(self.planes, plane)
    }
    #[inline(always)]
    fn set(&self, plane: u32, word: Self::Word) {
        self.write(self.planes, plane, word);
    }
}

impl<S: Simd, const N: usize> Machine for Tile<S, N> {
    type Planes = Self;

    #[inline(always)]
    fn planes(&self) -> &Self {
        self
    }
    #[inline(always)]
    fn load(&self, slot: u32) -> Vectors<S, N> {
        self.read(self.state, slot)
    }
    #[inline(always)]
    fn store(&self, slot: u32, word: Vectors<S, N>) {
        self.write(self.state, slot, word);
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
    fn union(&self, word: Vectors<S, N>) -> Vectors<S, N> {
        word
    }
}

/// Runs the tile of `task` that starts at `shot`, unless `go_on` stops it. It has two lines if it is
/// `double`, and otherwise one.
///
/// # Safety
/// The task's spans must be alive and aligned. The memory must hold its planes, every slot that its
/// circuit and oracle name, and the scratch that its question needs.
pub unsafe fn simulate(
    task: &Task,
    shot: u64,
    double: bool,
    memory: [&mut [Line]; 3],
    go_on: &dyn Fn() -> bool,
) -> Option<Counts> {
    let run = if double { run_tile::<2> } else { run_tile::<1> };
    run(task, shot / 32, memory.map(<[Line]>::as_mut_ptr), go_on)
}

fn run_tile<const N: usize>(
    task: &Task,
    first: u64,
    [planes, state, scratch]: [*mut Line; 3],
    go_on: &dyn Fn() -> bool,
) -> Option<Counts> {
    let (level, planes, state) = (Level::new(), planes.cast::<[Line; N]>(), state.cast());
    dispatch!(level, simd => pose_words(&Tile { simd, planes, state, first }, task));
    for (word, number) in (first..task.end.div_ceil(32)).take(N * WORDS).enumerate() {
        // SAFETY: the promise of `simulate`.
        unsafe {
            let column = Column::new(planes.cast::<u32>().add(word), N * WORDS, number);
            pose_shots(&column, task, scratch.cast());
        }
    }
    dispatch!(level, simd => interpret(&Tile { simd, planes, state, first }, task, go_on))
}

#[inline(always)]
fn interpret(tile: &impl Machine, task: &Task, go_on: &dyn Fn() -> bool) -> Option<Counts> {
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

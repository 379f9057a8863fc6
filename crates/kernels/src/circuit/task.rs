//! What a device is asked to do, as plain data that the host and a GPU read alike.

use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use super::formula::Instruction;
use crate::modular::{Modulus, U256};

/// The slot that is false in every shot.
pub const ZERO: u32 = 0;
/// The slot that is true in every shot.
pub const ONE: u32 = 1;
/// A slot that may be written and is never read.
pub const TRASH: u32 = 2;
/// The slot of the first input. The others follow it.
pub const FIRST_INPUT: u32 = 3;

/// An array in the memory of the device that runs the task.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Span<T> {
    address: u64,
    len: u64,
    element: PhantomData<T>,
}

// SAFETY: it is two integers with no padding, and only unsafe code follows the address.
unsafe impl<T> Zeroable for Span<T> {}
// SAFETY: as above.
unsafe impl<T: Pod> Pod for Span<T> {}

impl<T> Span<T> {
    /// `len` elements from `address` on.
    pub fn new(address: u64, len: usize) -> Self {
        Self { address, len: len as u64, element: PhantomData }
    }

    /// Whether it has no elements.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The elements. Every entry point's caller promises that a task's spans are alive.
    #[inline(always)]
    pub(super) fn get(&self) -> &[T] {
        let address = self.address.max(align_of::<T>() as u64);
        // SAFETY: that promise, and an empty span's null address was replaced.
        unsafe { core::slice::from_raw_parts(address as *const T, self.len as usize) }
    }
}

/// `[d, a, b, c]`: slot `d` becomes `c ^ (a & b)`. Every op compiles to steps of this one shape, so
/// the interpreter never branches.
pub type Step<Slot> = [Slot; 4];

/// Where a page starts in each of a circuit's arrays. It ends where the next one starts.
///
/// A page's draws may be made during the page before it, and its tallies during the page after it.
/// The compiler leaves their slots alone for that long.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct Page {
    /// Its first step.
    pub steps: u64,
    /// Its first draw.
    pub draws: u32,
    /// Its first tally.
    pub tallies: u32,
}

/// Puts the random bits of measurements `4 * group` to `4 * group + 3` in slots.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Draw {
    /// Which four measurements.
    pub group: u32,
    /// Where each goes.
    pub slots: [u32; 4],
}

/// Counts gates in each shot in which a slot is true.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(8))]
pub struct Tally {
    /// The condition.
    pub slot: u32,
    /// The Toffoli gates under it.
    pub toffoli: u16,
    /// The Clifford gates under it.
    pub clifford: u16,
}

/// A compiled circuit. One of the two arrays of steps is empty.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Code {
    /// At least one page, then the end of the last.
    pub pages: Span<Page>,
    /// The steps, if every slot's number fits 16 bits.
    pub narrow: Span<Step<u16>>,
    /// The steps otherwise.
    pub wide: Span<Step<u32>>,
    /// The draws.
    pub draws: Span<Draw>,
    /// The tallies.
    pub tallies: Span<Tally>,
    /// The slot that each plane of output comes from.
    pub outputs: Span<u32>,
}

/// A register's planes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Register {
    /// That of its least significant place.
    pub start: u32,
    /// How many.
    pub width: u32,
}

/// Cases that the host has made. Shot `s` gets case `(s - origin) % count`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Cases {
    /// For each plane, a row of `stride` words: a bit for each case, then the first 32 again.
    pub words: Span<u32>,
    /// The words in a row.
    pub stride: u64,
    /// The cases.
    pub count: u64,
    /// The shot that gets the first.
    pub origin: u64,
}

/// Where inputs and expected outputs come from: `cases` or `points` if there are any, and
/// otherwise the generator, and then `formula` or `oracle` if there is one.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Question {
    /// Given inputs, and perhaps outputs.
    pub cases: Cases,
    /// Points of a curve, as elements of its field.
    pub points: Span<u64>,
    /// That curve's coefficient of x.
    pub curve_a: U256,
    /// What random inputs stay below, unless it is 0.
    pub bound: U256,
    /// The field of the points or the formula.
    pub modulus: Modulus,
    /// Computes outputs shot by shot.
    pub formula: Span<Instruction>,
    /// Computes outputs as a circuit would.
    pub oracle: Code,
}

/// Some shots of one circuit.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Task {
    /// Its outputs are the registers' places, then the phase, then whether an ancilla is dirty.
    pub circuit: Code,
    /// Its registers.
    pub registers: Span<Register>,
    /// What it is asked.
    pub question: Question,
    /// Given random bits: for each 64 shots, two words for each measurement. With none, they come
    /// from the generator.
    pub measurements: Span<u32>,
    /// How many measurements the circuit makes.
    pub measurement_count: u64,
    /// The generator's key.
    pub seed: u64,
    /// The first shot, a multiple of 64.
    pub start: u64,
    /// The shot after the last.
    pub end: u64,
    /// The places of all registers.
    pub places: u32,
    /// How many of those, from the first, are compared with what is expected.
    pub checked: u32,
}

impl Task {
    /// The first plane of what is expected. Those of the inputs come before.
    #[inline(always)]
    pub fn expected(&self) -> u32 {
        self.places
    }

    /// The first plane of the outputs.
    #[inline(always)]
    pub fn outputs(&self) -> u32 {
        2 * self.places
    }

    /// The first of three planes that say which shots have a phase, a dirty ancilla, a wrong value.
    #[inline(always)]
    pub fn failures(&self) -> u32 {
        3 * self.places
    }

    /// The planes of a tile.
    #[inline(always)]
    pub fn planes(&self) -> u32 {
        self.failures() + 3
    }
}

/// A task's part of a GPU launch, in which each block has a tile.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Placed {
    /// The task.
    pub task: Task,
    /// The address of its tiles' planes.
    pub planes: u64,
    /// The address of its tiles' states, unless they never leave shared memory.
    pub states: u64,
    /// The address of its words' scratch memory.
    pub scratch: u64,
    /// The scratch memory of one word.
    pub scratch_bytes: u32,
    /// The slots of a state.
    pub slots: u32,
    /// The words of a tile.
    pub words: u32,
    /// Its first block.
    pub first_block: u32,
}

/// What a tile has counted. Gates that are active in every shot are left to the host.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Counts {
    /// Toffoli gates.
    pub toffoli: u64,
    /// Clifford gates.
    pub clifford: u64,
    /// Shots with a wrong value.
    pub value: u64,
    /// Shots with a phase.
    pub phase: u64,
    /// Shots with a dirty ancilla.
    pub ancilla: u64,
    /// Shots with any of these.
    pub any: u64,
}

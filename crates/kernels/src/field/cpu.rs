//! Field arithmetic on one CPU thread, with the best instructions that it has.

mod blocks;
mod bundle;
#[cfg(target_arch = "x86_64")]
pub(crate) mod digits;
mod in_memory;
mod words;
#[cfg(target_arch = "x86_64")]
pub(crate) mod x86;

use core::ops::Range;

use bundle::Bundle;
pub use in_memory::InMemory;

use super::ELEMENT_BYTES;
use super::machine::{self, Frame, Lanes};
use super::program::{Instruction, Inversion, Location, Operation, Pass, SLOTS};
use crate::modular::{Modulus, U256};

/// The instructions to multiply with. A value proves that this CPU has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Multiplier(pub(crate) Level);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    Plain,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Ifma,
}

/// What a launch leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// The lowest alarm, or `u64::MAX`.
    pub alarm: u64,
    /// The total of a fold.
    pub total: U256,
}

/// A launch of either kind.
#[derive(Clone, Copy)]
pub enum Launch<'a> {
    /// Instructions.
    Pass(&'a Pass),
    /// A batch inversion.
    Inversion(&'a Inversion),
}

impl Multiplier {
    /// All that this CPU has, the fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        let levels = [
            #[cfg(target_arch = "x86_64")]
            (Level::Ifma, is_x86_feature_detected!("avx512ifma")),
            #[cfg(target_arch = "x86_64")]
            (Level::Avx2, is_x86_feature_detected!("avx2")),
            (Level::Plain, true),
        ];
        levels.into_iter().filter_map(|(level, present)| present.then_some(Self(level)))
    }

    /// The fastest that this CPU has.
    pub fn best() -> Self {
        Self::available().next().unwrap_or(Self(Level::Plain))
    }

    /// A guess at the seconds that a product takes.
    pub fn product_seconds(self) -> f64 {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Level::Ifma => 3e-9,
            _ => 15e-9,
        }
    }

    /// Runs a launch.
    ///
    /// # Safety
    /// Its addresses must be those of its rows, which nobody else may write meanwhile.
    pub unsafe fn run(self, launch: Launch) -> Outcome {
        // SAFETY: the caller's promise, and the CPU has the instructions.
        unsafe {
            match (self.0, launch) {
                #[cfg(target_arch = "x86_64")]
                (Level::Ifma, _) => run_in_digits::<_, 5>(x86::Ifma::new(), launch),
                // AVX2 is slower than these blocks, and gains only on an inversion.
                (_, Launch::Pass(pass)) => blocks::run(pass),
                #[cfg(target_arch = "x86_64")]
                (Level::Avx2, Launch::Inversion(_)) => {
                    run_in_digits::<_, 9>(x86::Avx2::new(), launch)
                }
                (Level::Plain, Launch::Inversion(inversion)) => {
                    run_with(&Bundle::<_, 4>(inversion.rows.modulus), launch)
                }
            }
        }
    }
}

impl Launch<'_> {
    fn modulus(&self) -> &Modulus {
        match self {
            Self::Pass(Pass { rows, .. }) | Self::Inversion(Inversion { rows, .. }) => {
                &rows.modulus
            }
        }
    }
}

/// Runs it with two of `vectors` at a time, whose elements have `N` digits.
#[cfg(target_arch = "x86_64")]
unsafe fn run_in_digits<V: digits::Vectors, const N: usize>(vectors: V, launch: Launch) -> Outcome {
    vectors.call(
        #[inline(always)]
        || {
            let lanes = digits::Digits::<_, N>::new(vectors, launch.modulus());
            // SAFETY: the caller's promise.
            unsafe { run_with(&Bundle::<_, 2>(lanes), launch) }
        },
    )
}

/// Runs whole groups of rows with `lanes`, and the rest one by one.
#[inline(always)]
unsafe fn run_with<L: Lanes>(lanes: &L, launch: Launch) -> Outcome {
    let (count, fold) = match launch {
        Launch::Pass(pass) => (pass.rows.count, pass.fold),
        Launch::Inversion(inversion) => (inversion.rows.count, Operation::COPY),
    };
    let mut outcome = Outcome { alarm: u64::MAX, total: machine::neutral(launch.modulus(), fold) };
    let whole = count - count % u64::from(L::WIDTH);
    // SAFETY: the caller's promise.
    unsafe {
        run_rows(lanes, launch, 0..whole, &mut outcome);
        run_singly(launch, whole..count, &mut outcome);
    }
    outcome
}

#[inline(never)]
unsafe fn run_singly(launch: Launch, rows: Range<u64>, outcome: &mut Outcome) {
    // SAFETY: the caller's promise.
    unsafe { run_rows(launch.modulus(), launch, rows, outcome) }
}

#[inline(always)]
unsafe fn run_rows<L: Lanes>(lanes: &L, launch: Launch, rows: Range<u64>, outcome: &mut Outcome) {
    if rows.is_empty() {
        return;
    }
    let width = u64::from(L::WIDTH);
    let mut raise = |alarm: u64| outcome.alarm = outcome.alarm.min(alarm);
    let pass = match launch {
        Launch::Pass(pass) => pass,
        Launch::Inversion(inversion) => {
            let walk = (rows.start, width, (rows.end - rows.start) / width);
            // SAFETY: the caller's promise.
            return unsafe { machine::invert(lanes, inversion, walk, raise) };
        }
    };
    let modulus = &pass.rows.modulus;
    let slots = [lanes.splat(machine::neutral(modulus, pass.fold)); SLOTS];
    let mut frame = Thread { pass, slots };
    for row in rows.step_by(width as usize) {
        // SAFETY: the caller's promise.
        unsafe {
            machine::interpret(lanes, &mut frame, (&pass.rows, row), pass.length, &mut raise)
        };
    }
    if pass.fold != Operation::COPY {
        let mut totals = [U256::ZERO; u32::BITS as usize];
        // SAFETY: there are no more lanes than a mask has bits.
        unsafe { lanes.store(totals.as_mut_ptr() as u64, frame.slots[0]) };
        for &total in &totals[..width as usize] {
            outcome.total = machine::join(modulus, pass.fold, outcome.total, total);
        }
    }
}

struct Thread<'a, Value> {
    pass: &'a Pass,
    slots: [Value; SLOTS],
}

impl<Value: Copy> Frame<Value> for Thread<'_, Value> {
    #[inline(always)]
    fn instruction(&self, index: u32) -> Instruction {
        self.pass.instructions[index as usize]
    }

    #[inline(always)]
    fn constant(&self, index: u32) -> U256 {
        self.pass.constants[index as usize]
    }

    #[inline(always)]
    fn column(&self, location: Location) -> u64 {
        column(self.pass, location)
    }

    #[inline(always)]
    fn slot(&self, index: u32) -> Value {
        self.slots[index as usize]
    }

    #[inline(always)]
    fn set_slot(&mut self, index: u32, value: Value) {
        self.slots[index as usize] = value;
    }
}

/// The address of an array or a scratch column.
#[inline(always)]
fn column(pass: &Pass, location: Location) -> u64 {
    let Pass { arrays, scratch, rows, .. } = pass;
    match location.kind() {
        Location::ARRAY => arrays[location.index() as usize],
        _ => scratch + u64::from(location.index()) * rows.count * ELEMENT_BYTES as u64,
    }
}

/// Has the cache fetch the line at an address, which need not be valid.
#[inline(always)]
fn fetch_line(_address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch may name any address.
    unsafe {
        use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(_address.cast());
    }
}

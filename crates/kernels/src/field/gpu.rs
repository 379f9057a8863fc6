//! The GPU entry points of field arithmetic.

use core::arch::asm;
use core::mem::offset_of;

use bytemuck::cast;

use super::constraint::{self, System};
use super::machine::{self, Frame};
use super::program::{Instruction, Inversion, Location, Operation, Pass};
use super::{BLOCK_THREADS, ELEMENT_BYTES};
use crate::intrinsics::{
    Global, Shared, barrier, block, blocks, global_thread, raise_alarm, thread,
};
use crate::modular::U256;

/// The word at `offset` in the parameter of [`field_pass`]. Indexed in Rust, the whole parameter
/// would be copied to each thread's stack.
#[inline(always)]
fn parameter(offset: usize) -> u64 {
    let word;
    // SAFETY: only that kernel comes here, with offsets that the host keeps within its tables.
    unsafe {
        asm!(
            "{{ .reg .u64 at; mov.u64 at, field_pass_param_0; add.u64 at, at, {1}; ld.param.u64 {0}, [at]; }}",
            out(reg64) word, in(reg64) offset, options(pure, nomem, nostack),
        );
    }
    word
}

/// Where the halves of a thread's slot are. Neighbouring threads use neighbouring banks.
#[inline(always)]
fn halves(slot: u32, thread: u32) -> [Shared; 2] {
    [0, 1].map(|half| Shared::start().offset(16 * ((2 * slot + half) * BLOCK_THREADS + thread)))
}

#[inline(always)]
fn read_slot(slot: u32, thread: u32) -> U256 {
    cast(halves(slot, thread).map(Shared::load::<[u32; 4]>))
}

struct Thread {
    scratch: u64,
    column_bytes: u64,
}

impl Frame<U256> for Thread {
    #[inline(always)]
    fn instruction(&self, index: u32) -> Instruction {
        cast(parameter(offset_of!(Pass, instructions) + 8 * index as usize))
    }

    #[inline(always)]
    fn constant(&self, index: u32) -> U256 {
        let start = offset_of!(Pass, constants) + ELEMENT_BYTES * index as usize;
        U256::from_limbs([0, 8, 16, 24].map(|limb| parameter(start + limb)))
    }

    #[inline(always)]
    fn column(&self, location: Location) -> u64 {
        match location.is(Location::ARRAY) {
            true => parameter(offset_of!(Pass, arrays) + 8 * location.index() as usize),
            false => self.scratch + u64::from(location.index()) * self.column_bytes,
        }
    }

    #[inline(always)]
    fn slot(&self, index: u32) -> U256 {
        read_slot(index, thread())
    }

    #[inline(always)]
    fn set_slot(&mut self, index: u32, value: U256) {
        let ([low, high], [first, second]) = (halves(index, thread()), cast(value));
        low.store::<[u32; 4]>(first);
        high.store(second);
    }
}

#[inline(always)]
fn grid_threads() -> u64 {
    u64::from(blocks()) * u64::from(BLOCK_THREADS)
}

/// Runs a pass, with any number of blocks. In a fold, each block writes its total.
///
/// # Safety
/// The addresses must be those of the rows, and the block must have shared memory for the slots.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn field_pass(pass: Pass) {
    let Pass { rows, scratch, totals, length, fold, .. } = pass;
    let mut frame = Thread { scratch, column_bytes: rows.count * ELEMENT_BYTES as u64 };
    if fold != Operation::COPY {
        frame.set_slot(0, machine::neutral(&rows.modulus, fold));
    }
    let mut row = global_thread();
    while row < rows.count {
        // SAFETY: the caller's promise.
        unsafe {
            let raise = |alarm| raise_alarm(rows.alarm, alarm);
            machine::interpret(&rows.modulus, &mut frame, (&rows, row), length, raise);
        }
        row += grid_threads();
    }
    if fold == Operation::COPY {
        return;
    }
    // Hidden from the compiler, which would unroll seven products.
    let mut distance = crate::intrinsics::threads() / 2;
    while distance > 0 {
        barrier();
        if thread() < distance {
            let other = read_slot(0, thread() + distance);
            frame.set_slot(0, machine::join(&rows.modulus, fold, frame.slot(0), other));
        }
        distance /= 2;
    }
    if thread() == 0 {
        // SAFETY: the caller's promise.
        unsafe { Global::at(totals) }.set(block().into(), frame.slot(0));
    }
}

/// Inverts the rows, with any number of blocks.
///
/// # Safety
/// The addresses must be those of the rows.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn field_invert(inversion: Inversion) {
    let (rows, start) = (&inversion.rows, global_thread());
    let steps = rows.count.saturating_sub(start).div_ceil(grid_threads().max(1));
    // SAFETY: the caller's promise.
    unsafe {
        let raise = |alarm| raise_alarm(rows.alarm, alarm);
        machine::invert(&rows.modulus, &inversion, (start, grid_threads(), steps), raise);
    }
}

struct OnCard {
    words: (Global<u32>, u64),
    wires: (Global<U256>, u64),
}

impl System for OnCard {
    #[inline(always)]
    fn words(&self) -> u64 {
        self.words.1
    }

    #[inline(always)]
    fn word(&self, index: u64) -> u32 {
        self.words.0.get_if(index < self.words.1, index)
    }

    #[inline(always)]
    fn coefficient(&self, index: u64) -> U256 {
        let mut words = [0; 8];
        unrolled!(i in 0..8 { words[i] = self.word(index + i as u64); });
        cast(words)
    }

    #[inline(always)]
    fn wire(&self, index: u32) -> U256 {
        self.wires.0.get_if(u64::from(index) < self.wires.1, index.into())
    }
}

/// Checks a row with each thread.
///
/// # Safety
/// The addresses must be as the launch describes them.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn field_check(launch: constraint::Launch) {
    let constraint::Launch { modulus, starts, rows, words, wires, verdicts } = launch;
    // SAFETY: the caller's promise.
    let (starts, verdicts, system) = unsafe {
        let (words, wires) = ((Global::at(words[0]), words[1]), (Global::at(wires[0]), wires[1]));
        (Global::<u64>::at(starts), Global::at(verdicts), OnCard { words, wires })
    };
    let row = global_thread();
    if row < rows {
        let position = starts.get(row).wrapping_sub(starts.get(0));
        verdicts.set(row, u32::from(!constraint::holds(&modulus, &system, position)));
    }
}

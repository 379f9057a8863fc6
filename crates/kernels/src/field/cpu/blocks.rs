//! A pass without IFMA. Each instruction runs for a block of rows, on the values where they lie.
//!
//! The shared interpreter holds operands by value, and they do not fit in a CPU's plain registers.

use super::words::{add, multiply, subtract};
use super::{Outcome, column};
use crate::field::ELEMENT_BYTES;
use crate::field::machine::{self, Lanes};
use crate::field::program::{Instruction, Location, Operation, Pass, SLOTS};
use crate::modular::{Modulus, U256};

/// Enough rows to make up for decoding, and so few that the slots stay in the nearest cache.
const BLOCK_ROWS: usize = 64;

/// The address of a block's first value, and the bytes from one to the next. A constant has 0.
type Operand = (u64, u64);

const STEP: u64 = ELEMENT_BYTES as u64;

/// Writes `result(modulus, row, a, b)` for `count` rows. Out of line, its loop has all the registers.
///
/// # Safety
/// The operands must have those rows.
#[inline(never)]
unsafe fn each(
    (modulus, count): (&Modulus, u64),
    [a, b, to]: [Operand; 3],
    mut result: impl FnMut(&Modulus, u64, U256, U256) -> U256,
) {
    let modulus = *modulus;
    for row in 0..count {
        // SAFETY: the caller's promise.
        unsafe {
            let (a, b) = (modulus.load(a.0 + row * a.1), modulus.load(b.0 + row * b.1));
            modulus.store(to.0 + row * STEP, result(&modulus, row, a, b));
        }
    }
}

/// Runs a pass.
///
/// # Safety
/// Every column that it names must have its rows.
pub unsafe fn run(pass: &Pass) -> Outcome {
    let (modulus, mut alarm) = (&pass.rows.modulus, u64::MAX);
    let neutral = machine::neutral(modulus, pass.fold);
    // The one after the slots takes a result that is kept nowhere else.
    let mut slots = [[neutral; BLOCK_ROWS]; SLOTS + 1];
    let first_slot = slots.as_mut_ptr() as u64;
    let slot = |index: u32| (first_slot + u64::from(index) * BLOCK_ROWS as u64 * STEP, STEP);
    let spare = slot(SLOTS as u32);
    for start in (0..pass.rows.count).step_by(BLOCK_ROWS) {
        let block = (modulus, (pass.rows.count - start).min(BLOCK_ROWS as u64));
        let find = |location: Location, otherwise: Operand| match location.kind() {
            Location::PREVIOUS => otherwise,
            Location::SLOT => slot(location.index()),
            Location::CONSTANT => (&raw const pass.constants[location.index() as usize] as u64, 0),
            _ => (column(pass, location) + start * STEP, STEP),
        };
        let mut previous = spare;
        for instruction in &pass.instructions[..pass.length as usize] {
            let Instruction { operation, left, right, keep } = *instruction;
            let operands = [find(left, previous), find(right, previous), find(keep, spare)];
            let screen = |modulus: &Modulus, row, a, _| {
                if modulus.holds(a) {
                    return a;
                }
                alarm = alarm.min(machine::alarm(&pass.rows, start + row, 1, right.index()));
                U256::ZERO
            };
            // SAFETY: the caller's promise for columns, and each slot has room for a block.
            unsafe {
                match operation {
                    Operation::MULTIPLY => each(block, operands, |m, _, a, b| multiply(m, a, b)),
                    Operation::ADD => each(block, operands, |m, _, a, b| add(m, a, b)),
                    Operation::SUBTRACT => each(block, operands, |m, _, a, b| subtract(m, a, b)),
                    Operation::SCREEN => each(block, operands, screen),
                    _ => each(block, operands, |_, _, a, _| a),
                }
            }
            previous = operands[2];
        }
    }
    let join = |total, &part| machine::join(modulus, pass.fold, total, part);
    let folded = if pass.fold == Operation::COPY { &[][..] } else { &slots[0] };
    Outcome { alarm, total: folded.iter().fold(neutral, join) }
}

//! Computes expected outputs modulo a large number, for 32 shots at a time.

use bytemuck::{Pod, Zeroable, cast, cast_mut};

use super::planes::Column;
use super::task::{Register, Task};
use crate::curve::Field;
use crate::modular::{Montgomery, U256};

/// One entry of the stack.
pub type Values = [Montgomery; 32];

/// What an instruction does to the entry that it names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Sets it to the input of the register whose number is the operand.
    Load,
    /// Sets it to the operand.
    Constant,
    /// Adds the next entry.
    Add,
    /// Subtracts the next entry.
    Subtract,
    /// Multiplies it by the next entry.
    Multiply,
    /// Raises it to the power of the operand.
    Raise,
    /// Inverts it, and spoils the next entry.
    Invert,
    /// Makes it what is expected of the register whose number is the operand, and spoils it.
    Store,
}

/// One operation on a stack that has at least one more entry than any instruction names.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Instruction {
    operand: U256,
    action: u32,
    entry: u32,
}

impl Instruction {
    /// An instruction.
    pub fn new(action: Action, entry: u32, operand: U256) -> Self {
        Self { operand, action: action as u32, entry }
    }

    /// The scratch memory that a word needs for it.
    pub fn scratch_bytes(&self) -> usize {
        (self.entry as usize + 2) * size_of::<Values>()
    }
}

/// # Safety
/// `stack` must have room for every instruction.
#[inline(never)]
pub(super) unsafe fn evaluate(column: &Column, task: &Task, stack: *mut Values) {
    let field = &task.question.modulus;
    for &Instruction { operand, action, entry } in task.question.formula.get() {
        // SAFETY: the caller's promise. Any bits make an entry.
        let [top, next] = unsafe { &mut *stack.add(entry as usize).cast::<[Values; 2]>() };
        let register = || task.registers.get()[operand.limbs()[0] as usize];
        let is = |wanted: Action| action == wanted as u32;
        if is(Action::Load) {
            column.read(register(), cast_mut(top));
        } else if is(Action::Invert) {
            field.invert_all(top, next);
            continue;
        } else if is(Action::Constant) {
            top.fill(field.element(operand));
            continue;
        }
        for (value, &other) in top.iter_mut().zip(&*next) {
            *value = match () {
                () if is(Action::Load) => field.element(cast(*value)),
                () if is(Action::Add) => field.sum(*value, other),
                () if is(Action::Subtract) => field.difference(*value, other),
                () if is(Action::Multiply) => field.product(*value, other),
                () if is(Action::Raise) => field.raise(*value, operand),
                () => cast(Field::value(field, *value)),
            };
        }
        if is(Action::Store) {
            let Register { start, width } = register();
            column.write(Register { start: task.expected() + start, width }, cast_mut(top));
        }
    }
}

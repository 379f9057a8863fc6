//! What a launch is told: plain data, small enough to be a kernel's parameter.

use bytemuck::{Pod, Zeroable};

use crate::modular::{Modulus, U256};

/// The most instructions in a pass.
pub const INSTRUCTIONS: usize = 128;
/// The most constants in a pass.
pub const CONSTANTS: usize = 16;
/// The most arrays that a pass reads or writes, besides scratch columns.
pub const ARRAYS: usize = 32;
/// The most values that a thread keeps at hand. In a fold, slot 0 holds its total.
pub const SLOTS: usize = 8;

/// The low bits of an alarm, which give its cause. The others give the row.
pub const CAUSE_BITS: u32 = 11;
/// The cause that a zero divisor has. Any lower one is the number of an input.
pub const ZERO_DIVISOR: u16 = (1 << CAUSE_BITS) - 1;

/// What an instruction computes. Each is a bit, since testing bits is quicker than a jump table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Operation(u16);

impl Operation {
    /// `left`
    pub const COPY: Self = Self(0);
    /// `left + right`
    pub const ADD: Self = Self(1);
    /// `left - right`
    pub const SUBTRACT: Self = Self(2);
    /// `left * right / 2^256`
    pub const MULTIPLY: Self = Self(4);
    /// `left` if it is below the modulus. Otherwise 0, and an alarm whose cause is `right`'s index.
    pub const SCREEN: Self = Self(8);

    /// Whether it is `other`, which is not [`Operation::COPY`].
    #[inline(always)]
    pub fn is(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

/// Where a value is: one of the kinds below, plus an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Location(u16);

impl Location {
    /// The result of the last instruction.
    pub const PREVIOUS: Self = Self(0);
    /// One of the thread's slots.
    pub const SLOT: Self = Self(Self::INDICES);
    /// One of the pass's constants.
    pub const CONSTANT: Self = Self(2 * Self::INDICES);
    /// This row of one of the pass's arrays.
    pub const ARRAY: Self = Self(8 * Self::INDICES);
    /// This row of a scratch column.
    pub const SCRATCH: Self = Self(4 * Self::INDICES);

    /// Indices are below this.
    pub const INDICES: u16 = 1 << 12;

    /// The location of this kind that has `index`.
    pub fn at(self, index: usize) -> Self {
        assert!(index < Self::INDICES.into(), "a location's index is too large");
        Self(self.kind().0 | index as u16)
    }

    /// Its kind.
    #[inline(always)]
    pub fn kind(self) -> Self {
        Self(self.0 & !(Self::INDICES - 1))
    }

    /// Whether it is of `kind`, which is not [`Location::PREVIOUS`].
    #[inline(always)]
    pub fn is(self, kind: Self) -> bool {
        self.0 & kind.0 != 0
    }

    /// Whether it is an array or a scratch column.
    #[inline(always)]
    pub fn is_column(self) -> bool {
        self.is(Self(Self::ARRAY.0 | Self::SCRATCH.0))
    }

    /// Its index.
    #[inline(always)]
    pub fn index(self) -> u32 {
        (self.0 % Self::INDICES).into()
    }
}

/// One step for one row.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(8))]
pub struct Instruction {
    /// What it computes.
    pub operation: Operation,
    /// The first operand.
    pub left: Location,
    /// The second operand.
    pub right: Location,
    /// Where the result goes, besides [`Location::PREVIOUS`].
    pub keep: Location,
}

/// What every launch has.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Rows {
    /// The prime.
    pub modulus: Modulus,
    /// The first row's number in the job.
    pub first: u64,
    /// The number of rows.
    pub count: u64,
    /// On a GPU, the address at which alarms are raised.
    pub alarm: u64,
}

/// One pass of instructions over some rows.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Pass {
    /// The rows.
    pub rows: Rows,
    /// The address of the scratch columns, each as long as the rows.
    pub scratch: u64,
    /// On a GPU, the address of each block's total.
    pub totals: u64,
    /// The number of instructions.
    pub length: u32,
    /// The operation by which the instructions add to slot 0, or [`Operation::COPY`] if they do not.
    pub fold: Operation,
    /// Unused.
    pub padding: u16,
    /// The arrays' addresses.
    pub arrays: [u64; ARRAYS],
    /// The constants.
    pub constants: [U256; CONSTANTS],
    /// The instructions.
    pub instructions: [Instruction; INSTRUCTIONS],
}

/// The inversion of some rows, in Montgomery form. A zero gives zero.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Inversion {
    /// The rows.
    pub rows: Rows,
    /// The address of the values.
    pub from: u64,
    /// The address of their inverses, which must be another.
    pub to: u64,
    /// 1 if a zero raises an alarm.
    pub refuses_zero: u64,
}

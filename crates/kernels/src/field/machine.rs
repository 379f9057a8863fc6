//! The interpreter and the batch inversion, for any number of rows side by side.

use bytemuck::cast;

use super::ELEMENT_BYTES;
use super::program::{CAUSE_BITS, Instruction, Inversion, Location, Operation, Rows, ZERO_DIVISOR};
use crate::modular::{Modulus, U256, power};

/// Arithmetic on some neighbouring rows at once. A mask has a bit for each, the first lowest.
pub trait Lanes {
    /// An element of each row.
    type Value: Copy;
    /// The number of rows.
    const WIDTH: u32;

    /// `value` in every lane.
    fn splat(&self, value: U256) -> Self::Value;
    /// `a + b`
    fn add(&self, a: Self::Value, b: Self::Value) -> Self::Value;
    /// `a - b`
    fn subtract(&self, a: Self::Value, b: Self::Value) -> Self::Value;
    /// `a * b / 2^256`, of which only one need be below the modulus.
    fn multiply(&self, a: Self::Value, b: Self::Value) -> Self::Value;
    /// The mask of the lanes that are 0.
    fn zeros(&self, a: Self::Value) -> u32;
    /// The mask of the lanes that are not below the modulus.
    fn too_large(&self, a: Self::Value) -> u32;
    /// `a`, with `with` in the lanes of `mask`. Bits beyond the lanes do not count.
    fn replace(&self, a: Self::Value, mask: u32, with: U256) -> Self::Value;

    /// # Safety
    /// The rows at `address` must be readable, and on a GPU aligned to 16 bytes.
    unsafe fn load(&self, address: u64) -> Self::Value;

    /// # Safety
    /// As for [`Lanes::load`], and they must be writable.
    unsafe fn store(&self, address: u64, value: Self::Value);
}

impl Lanes for Modulus {
    type Value = U256;
    const WIDTH: u32 = 1;

    #[inline(always)]
    fn splat(&self, value: U256) -> U256 {
        value
    }
    #[inline(always)]
    fn add(&self, a: U256, b: U256) -> U256 {
        Modulus::add(self, a, b)
    }
    #[inline(always)]
    fn subtract(&self, a: U256, b: U256) -> U256 {
        self.sub(a, b)
    }
    #[inline(always)]
    fn multiply(&self, a: U256, b: U256) -> U256 {
        self.mul(cast(a), b)
    }
    #[inline(always)]
    fn zeros(&self, a: U256) -> u32 {
        a.is_zero().into()
    }
    #[inline(always)]
    fn too_large(&self, a: U256) -> u32 {
        (!self.holds(a)).into()
    }
    #[inline(always)]
    fn replace(&self, a: U256, mask: u32, with: U256) -> U256 {
        if mask & 1 == 1 { with } else { a }
    }

    #[inline(always)]
    unsafe fn load(&self, address: u64) -> U256 {
        // SAFETY: the caller's promise.
        unsafe {
            core::cfg_select! {
                target_arch = "nvptx64" => crate::intrinsics::Global::at(address).get(0),
                _ => (address as *const U256).read_unaligned(),
            }
        }
    }

    #[inline(always)]
    unsafe fn store(&self, address: u64, value: U256) {
        // SAFETY: the caller's promise.
        unsafe {
            core::cfg_select! {
                target_arch = "nvptx64" => crate::intrinsics::Global::at(address).set(0, value),
                _ => (address as *mut U256).write_unaligned(value),
            }
        }
    }
}

/// A pass's tables and a thread's slots, which each machine keeps in its own way.
pub trait Frame<Value> {
    /// One of the instructions.
    fn instruction(&self, index: u32) -> Instruction;
    /// One of the constants.
    fn constant(&self, index: u32) -> U256;
    /// The address of an array or a scratch column.
    fn column(&self, location: Location) -> u64;
    /// What a slot holds.
    fn slot(&self, index: u32) -> Value;
    /// Fills a slot.
    fn set_slot(&mut self, index: u32, value: Value);
}

/// The alarm for the first lane of `mask`, where the lanes start at `row`.
#[inline(always)]
pub(super) fn alarm(rows: &Rows, row: u64, mask: u32, cause: u32) -> u64 {
    (rows.first + row + u64::from(mask.trailing_zeros())) << CAUSE_BITS | u64::from(cause)
}

/// What a fold by `operation` starts from.
#[inline(always)]
pub fn neutral(modulus: &Modulus, operation: Operation) -> U256 {
    if operation == Operation::MULTIPLY { cast(modulus.one()) } else { U256::ZERO }
}

/// Joins two totals of a fold by `operation`.
#[inline(always)]
pub fn join(modulus: &Modulus, operation: Operation, a: U256, b: U256) -> U256 {
    if operation == Operation::MULTIPLY { modulus.multiply(a, b) } else { modulus.add(a, b) }
}

/// Runs `length` instructions for the lanes that start at `row`.
///
/// # Safety
/// Every column that they name must have those rows, as [`Lanes::load`] and [`Lanes::store`] ask.
#[inline(always)]
pub unsafe fn interpret<L: Lanes>(
    lanes: &L,
    frame: &mut impl Frame<L::Value>,
    (rows, row): (&Rows, u64),
    length: u32,
    mut raise: impl FnMut(u64),
) {
    let offset = row * ELEMENT_BYTES as u64;
    let mut previous = lanes.splat(U256::ZERO);
    for index in 0..length {
        let Instruction { operation, left, right, keep } = frame.instruction(index);
        macro_rules! fetch {
            ($location:ident) => {
                match $location {
                    // SAFETY: the caller's promise.
                    it if it.is_column() => unsafe { lanes.load(frame.column(it) + offset) },
                    it if it.is(Location::SLOT) => frame.slot(it.index()),
                    it if it.is(Location::CONSTANT) => lanes.splat(frame.constant(it.index())),
                    _ => previous,
                }
            };
        }
        // In this order the usual left operand stays in its registers.
        let b = fetch!(right);
        let a = if left == Location::PREVIOUS { previous } else { fetch!(left) };
        previous = if operation.is(Operation::MULTIPLY) {
            lanes.multiply(a, b)
        } else if operation.is(Operation::ADD) {
            lanes.add(a, b)
        } else if operation.is(Operation::SUBTRACT) {
            lanes.subtract(a, b)
        } else if operation.is(Operation::SCREEN)
            && let mask @ 1.. = lanes.too_large(a)
        {
            raise(alarm(rows, row, mask, right.index()));
            // A value that was left as it is could spoil other rows, in an inversion.
            lanes.replace(a, mask, U256::ZERO)
        } else {
            a
        };
        if keep.is_column() {
            // SAFETY: the caller's promise.
            unsafe { lanes.store(frame.column(keep) + offset, previous) };
        } else if keep.is(Location::SLOT) {
            frame.set_slot(keep.index(), previous);
        }
    }
}

/// Inverts `steps` groups of lanes, the first at row `start` and each `stride` rows after the last.
///
/// Each lane makes one true inversion, of the product of all its values, and three products a value.
///
/// # Safety
/// Both arrays must have those rows, as [`Lanes::load`] and [`Lanes::store`] ask.
#[inline(always)]
pub unsafe fn invert<L: Lanes>(
    lanes: &L,
    Inversion { rows, from, to, refuses_zero }: &Inversion,
    (start, stride, steps): (u64, u64, u64),
    mut raise: impl FnMut(u64),
) {
    let Some(last) = steps.checked_sub(1) else { return };
    let one: U256 = cast(rows.modulus.one());
    let offset = |step: u64| (start + step * stride) * ELEMENT_BYTES as u64;
    // SAFETY: the caller's promise.
    unsafe {
        // Loads are a step ahead of their use, since a GPU has few threads here to hide them.
        let (mut product, mut next) = (lanes.splat(one), lanes.load(from + offset(0)));
        for step in 0..steps {
            let (value, zeros) = (next, lanes.zeros(next));
            next = lanes.load(from + offset(last.min(step + 1)));
            if zeros != 0 && *refuses_zero != 0 {
                raise(alarm(rows, start + step * stride, zeros, ZERO_DIVISOR.into()));
            }
            lanes.store(to + offset(step), lanes.replace(product, zeros, U256::ZERO));
            product = lanes.multiply(product, lanes.replace(value, zeros, one));
        }
        let mut inverse = power(
            lanes.splat(one),
            product,
            rows.modulus.inverting_exponent(),
            #[inline(always)]
            |a, b| lanes.multiply(a, b),
        );
        let mut earlier = lanes.load(to + offset(last));
        for step in (0..steps).rev() {
            let value = lanes.load(from + offset(step));
            let result = lanes.multiply(inverse, earlier);
            earlier = lanes.load(to + offset(step.saturating_sub(1)));
            lanes.store(to + offset(step), result);
            inverse = lanes.multiply(inverse, lanes.replace(value, lanes.zeros(value), one));
        }
    }
}

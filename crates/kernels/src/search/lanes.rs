//! What differs between machines: how a row of 32 integers is held in words.

use core::convert::identity;
use core::ops::{Add, Sub};

use bytemuck::{Pod, Zeroable};

/// An integer that a sieve counts in.
pub trait Lane:
    Pod + Into<Self::Scalar> + Into<i64> + From<bool> + TryFrom<i128> + Send + Sync
{
    /// The type of sums outside the rows, at least as wide as a GPU's registers.
    type Scalar: Pod + Add<Output = Self::Scalar> + Sub<Output = Self::Scalar>;
    /// The largest value.
    const MAX: i64;
}

impl Lane for i16 {
    type Scalar = i32;
    const MAX: i64 = i16::MAX as i64;
}

impl Lane for i32 {
    type Scalar = i32;
    const MAX: i64 = i32::MAX as i64;
}

impl Lane for i64 {
    type Scalar = i64;
    const MAX: i64 = i64::MAX;
}

/// One row of a table, aligned for the widest loads.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Row<L>(pub [L; 32]);

// SAFETY: a lane has two bytes or more, so 32 of them fill the alignment and leave no padding.
unsafe impl<L: Lane> Zeroable for Row<L> {}
// SAFETY: as above.
unsafe impl<L: Lane> Pod for Row<L> {}

/// A machine that holds a row in `N` words. Its arithmetic wraps.
pub trait Lanes<L: Lane, const N: usize>: Copy {
    /// `32 / N` lanes.
    type Word: Copy;
    /// The same value in every lane.
    fn splat(self, value: L::Scalar) -> Self::Word;
    /// Zero in every lane.
    #[inline(always)]
    fn zero(self) -> Self::Word {
        self.load(&Row::zeroed())[0]
    }
    /// A row's words.
    fn load(self, row: &Row<L>) -> [Self::Word; N];
    /// The sum, lane by lane.
    fn add(self, a: Self::Word, b: Self::Word) -> Self::Word;
    /// The difference, lane by lane.
    fn sub(self, a: Self::Word, b: Self::Word) -> Self::Word;
    /// Every lane times `factor`.
    fn scale(self, a: Self::Word, factor: L::Scalar) -> Self::Word;
    /// A word whose lanes are negative where either word's are.
    fn either(self, a: Self::Word, b: Self::Word) -> Self::Word;
    /// Whether any lane is negative.
    fn any_negative(self, a: Self::Word) -> bool;
}

/// A GPU thread, whose words are its plain integer registers.
///
/// Two 16-bit lanes share a register as the one number `low + 65536 * high`, so ordinary addition
/// serves both. A negative low lane borrows from the high one, which can only turn that negative
/// when the answer to `any_negative` is already yes.
#[derive(Clone, Copy)]
pub struct Registers;

impl Registers {
    /// Rewrites a row of a table in the form that `load` expects.
    pub fn prepare<L: Lane>(row: &mut Row<L>) {
        if size_of::<L>() == 2 {
            for [low, high] in bytemuck::cast_slice_mut::<L, [i16; 2]>(&mut row.0) {
                *high -= i16::from(*low < 0);
            }
        }
    }
}

/// `value * 0x1_0001`. Written as a product, ptxas would fuse it into every sum that uses it,
/// and so split the three-operand additions that the sieves live on.
#[inline(always)]
fn pair(value: i32) -> i32 {
    value & 0xffff | (value + (value >> 16)) << 16
}

macro_rules! registers {
    ($lane:ty, $words:literal of $word:ty, splat: $splat:expr, signs: $signs:expr) => {
        impl Lanes<$lane, $words> for Registers {
            type Word = $word;
            #[inline(always)]
            fn splat(self, value: $word) -> $word {
                $splat(value)
            }
            #[inline(always)]
            fn load(self, row: &Row<$lane>) -> [$word; $words] {
                bytemuck::cast(*row)
            }
            #[inline(always)]
            fn add(self, a: $word, b: $word) -> $word {
                a.wrapping_add(b)
            }
            #[inline(always)]
            fn sub(self, a: $word, b: $word) -> $word {
                a.wrapping_sub(b)
            }
            #[inline(always)]
            fn scale(self, a: $word, factor: $word) -> $word {
                a.wrapping_mul(factor)
            }
            #[inline(always)]
            fn either(self, a: $word, b: $word) -> $word {
                a | b
            }
            #[inline(always)]
            fn any_negative(self, a: $word) -> bool {
                a & $signs != 0
            }
        }
    };
}
registers!(i16, 16 of i32, splat: pair, signs: i32::MIN | 0x8000);
registers!(i32, 32 of i32, splat: identity, signs: i32::MIN);
registers!(i64, 32 of i64, splat: identity, signs: i64::MIN);

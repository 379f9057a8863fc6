//! A stable radix sort.
//!
//! Keys are moved as their bits, and compared by their [`Order`], which is an unsigned number.

#[cfg(not(target_arch = "nvptx64"))]
pub mod cpu;
#[cfg(target_arch = "nvptx64")]
mod gpu;
pub mod launch;

use core::hint::select_unpredictable;
use core::ops::{BitAnd, BitXor, Not, Shl, Shr, Sub};

use bytemuck::Pod;

/// The compiled GPU kernels.
#[cfg(not(target_arch = "nvptx64"))]
pub const PTX: &str = include_str!("../../ptx/sort.ptx");

/// The bits of a key.
pub trait Bits:
    Pod
    + Ord
    + Send
    + Sync
    + Into<u64>
    + Not<Output = Self>
    + Sub<Output = Self>
    + BitAnd<Output = Self>
    + BitXor<Output = Self>
    + Shl<u32, Output = Self>
    + Shr<u32, Output = Self>
{
    /// How many there are.
    const BITS: u32;
    /// The highest.
    const SIGN: Self;
    /// Those of the float infinity.
    const INFINITY: Self;

    /// The next greater number.
    fn successor(self) -> Option<Self>;
}

macro_rules! bits {
    ($($type:ty = $float:ty),*) => {$(
        impl Bits for $type {
            const BITS: u32 = <$type>::BITS;
            const SIGN: Self = 1 << (<$type>::BITS - 1);
            const INFINITY: Self = <$float>::INFINITY.to_bits();

            fn successor(self) -> Option<Self> {
                self.checked_add(1)
            }
        }
    )*};
}
bits!(u32 = f32, u64 = f64);

/// How keys compare. It holds their sign bit, if they have one.
#[derive(Clone, Copy)]
pub struct Order<B, const FLOAT: bool>(B);

impl<B: Bits, const FLOAT: bool> Order<B, FLOAT> {
    /// The order of keys that are `signed` or not. Floats always are.
    #[inline(always)]
    pub fn new(signed: bool) -> Self {
        Self(if signed { B::SIGN } else { B::zeroed() })
    }

    /// A number that rises with the key. Both zeros have the same, and all NaNs the greatest.
    #[inline(always)]
    pub fn of(self, key: B) -> B {
        if !FLOAT {
            return key ^ self.0;
        }
        let (sign, size) = (self.0, key & !self.0);
        let number = select_unpredictable(key < sign, size ^ sign, sign - size);
        if size > B::INFINITY { !B::zeroed() } else { number }
    }

    /// A key that none comes after.
    #[inline(always)]
    pub fn last(self) -> B {
        !self.0
    }
}

//! Several groups of lanes as one, whose independent products keep a CPU's multipliers busy.

use super::fetch_line;
use crate::field::ELEMENT_BYTES;
use crate::field::machine::Lanes;
use crate::modular::U256;

/// `N` times the lanes of an `L`.
///
/// Its loops are plain ones: a closure would not be compiled for its caller's instruction set.
pub struct Bundle<L, const N: usize>(pub L);

macro_rules! each {
    ($name:ident) => {
        #[inline(always)]
        fn $name(&self, mut a: Self::Value, b: Self::Value) -> Self::Value {
            unrolled!(i in 0..4 {
                if i < N {
                    a[i] = self.0.$name(a[i], b[i]);
                }
            });
            a
        }
    };
    (mask $name:ident) => {
        #[inline(always)]
        fn $name(&self, a: Self::Value) -> u32 {
            let mut mask = 0;
            for (&part, i) in a.iter().zip(0..) {
                mask |= self.0.$name(part) << (i * L::WIDTH);
            }
            mask
        }
    };
}

impl<L: Lanes, const N: usize> Lanes for Bundle<L, N> {
    type Value = [L::Value; N];
    const WIDTH: u32 = {
        assert!(N <= 4);
        L::WIDTH * N as u32
    };

    each!(add);
    each!(subtract);
    each!(multiply);
    each!(mask zeros);
    each!(mask too_large);

    #[inline(always)]
    fn splat(&self, value: U256) -> Self::Value {
        [self.0.splat(value); N]
    }

    #[inline(always)]
    fn replace(&self, mut a: Self::Value, mask: u32, with: U256) -> Self::Value {
        if mask != 0 {
            for (part, i) in a.iter_mut().zip(0..) {
                *part = self.0.replace(*part, mask >> (i * L::WIDTH), with);
            }
        }
        a
    }

    #[inline(always)]
    unsafe fn load(&self, address: u64) -> Self::Value {
        Self::look_ahead(address);
        let mut value = self.splat(U256::ZERO);
        for (part, i) in value.iter_mut().zip(0..) {
            // SAFETY: the caller's promise.
            *part = unsafe { self.0.load(address + i * Self::PART_BYTES) };
        }
        value
    }

    #[inline(always)]
    unsafe fn store(&self, address: u64, value: Self::Value) {
        Self::look_ahead(address);
        for (&part, i) in value.iter().zip(0..) {
            // SAFETY: the caller's promise.
            unsafe { self.0.store(address + i * Self::PART_BYTES, part) };
        }
    }
}

impl<L: Lanes, const N: usize> Bundle<L, N> {
    const PART_BYTES: u64 = L::WIDTH as u64 * ELEMENT_BYTES as u64;

    /// A CPU's own prefetching stops at each page, and a product fills its window of instructions.
    #[inline(always)]
    fn look_ahead(address: u64) {
        for line in 0..Self::PART_BYTES * N as u64 / 64 {
            fetch_line(address.wrapping_add(2048 + 64 * line) as *const u8);
        }
    }
}

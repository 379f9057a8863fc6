//! Carry chains: all that wide arithmetic needs to know of the machine.

use core::ops::IndexMut;

use bytemuck::Pod;

/// A run of operations, each of which takes in the carry of the one before. It starts with none.
///
/// A chain either subtracts or adds, never both. A GPU thread has a single carry flag, so a chain
/// must be finished before the next one starts, with no 128-bit arithmetic in between.
pub trait Chain: Default {
    /// The widest integer that the machine multiplies in full.
    type Word: Pod + Eq;
    /// 256 bits of words, low first.
    type Words: Pod + IndexMut<usize, Output = Self::Word>;
    /// The length of [`Chain::Words`]: 4 or 8.
    const WORDS: usize = 32 / size_of::<Self::Word>();

    /// `a + b + carry`
    fn add(&mut self, a: Self::Word, b: Self::Word) -> Self::Word;

    /// `a - b - borrow`
    fn sub(&mut self, a: Self::Word, b: Self::Word) -> Self::Word;

    /// `a * b + pair + carry`, in two words, low first.
    fn multiply_add(
        &mut self,
        a: Self::Word,
        b: Self::Word,
        pair: [Self::Word; 2],
    ) -> [Self::Word; 2];

    /// The low word of `a * b`, which leaves the carry alone.
    fn low_product(a: Self::Word, b: Self::Word) -> Self::Word;
}

pub use machine::Native;

#[cfg(target_arch = "nvptx64")]
mod machine {
    /// The GPU's carry flag. Whether the chain has started is known at compile time.
    #[derive(Default)]
    pub struct Native {
        started: bool,
    }

    /// One instruction of a chain, in its form for the first link or for a later one.
    macro_rules! link {
        ($chain:ident, $first:literal, $later:literal, $($operand:expr),*) => {{
            let result;
            // SAFETY: only registers and the flag change. Without `pure`, links keep their order.
            unsafe {
                if core::mem::replace(&mut $chain.started, true) {
                    core::arch::asm!($later, out(reg32) result, $(in(reg32) $operand,)* options(nomem, nostack));
                } else {
                    core::arch::asm!($first, out(reg32) result, $(in(reg32) $operand,)* options(nomem, nostack));
                }
            }
            result
        }};
    }

    impl super::Chain for Native {
        type Word = u32;
        type Words = [u32; 8];

        #[inline(always)]
        fn add(&mut self, a: u32, b: u32) -> u32 {
            link!(self, "add.cc.u32 {}, {}, {};", "addc.cc.u32 {}, {}, {};", a, b)
        }

        #[inline(always)]
        fn sub(&mut self, a: u32, b: u32) -> u32 {
            link!(self, "sub.cc.u32 {}, {}, {};", "subc.cc.u32 {}, {}, {};", a, b)
        }

        // The assembler makes one wide multiplication of the two halves.
        #[inline(always)]
        #[rustfmt::skip]
        fn multiply_add(&mut self, a: u32, b: u32, [low, high]: [u32; 2]) -> [u32; 2] {
            [
                link!(self, "mad.lo.cc.u32 {}, {}, {}, {};", "madc.lo.cc.u32 {}, {}, {}, {};", a, b, low),
                link!(self, "mad.hi.cc.u32 {}, {}, {}, {};", "madc.hi.cc.u32 {}, {}, {}, {};", a, b, high),
            ]
        }

        #[inline(always)]
        fn low_product(a: u32, b: u32) -> u32 {
            a.wrapping_mul(b)
        }
    }
}

#[cfg(not(target_arch = "nvptx64"))]
mod machine {
    /// The CPU's carry.
    #[derive(Default)]
    pub struct Native {
        carry: bool,
    }

    /// One step of a chain. On x86-64 only the intrinsics reliably keep the carry in its flag.
    macro_rules! link {
        ($chain:ident, $intrinsic:ident, $portable:ident, $a:ident, $b:ident) => {{
            let mut result = 0;
            #[cfg(target_arch = "x86_64")]
            let carry =
                core::arch::x86_64::$intrinsic($chain.carry.into(), $a, $b, &mut result) != 0;
            #[cfg(not(target_arch = "x86_64"))]
            let carry = {
                let (word, carry) = $a.$portable($b, $chain.carry);
                result |= word;
                carry
            };
            $chain.carry = carry;
            result
        }};
    }

    impl super::Chain for Native {
        type Word = u64;
        type Words = [u64; 4];

        #[inline(always)]
        fn add(&mut self, a: u64, b: u64) -> u64 {
            link!(self, _addcarry_u64, carrying_add, a, b)
        }

        #[inline(always)]
        fn sub(&mut self, a: u64, b: u64) -> u64 {
            link!(self, _subborrow_u64, borrowing_sub, a, b)
        }

        #[inline(always)]
        fn multiply_add(&mut self, a: u64, b: u64, pair: [u64; 2]) -> [u64; 2] {
            let (low, high) = a.carrying_mul(b, 0);
            [self.add(pair[0], low), self.add(pair[1], high)]
        }

        #[inline(always)]
        fn low_product(a: u64, b: u64) -> u64 {
            a.wrapping_mul(b)
        }
    }
}

//! Constraints and a witness in host memory.

use bytemuck::pod_read_unaligned;

use super::fetch_line;
use crate::field::ELEMENT_BYTES;
use crate::field::constraint::{self, System, TERM_WORDS};
use crate::modular::{Modulus, U256};

/// The bytes of some constraints and of a witness.
#[derive(Clone, Copy)]
pub struct InMemory<'a> {
    /// The rows.
    pub rows: &'a [u8],
    /// The wires' plain values.
    pub witness: &'a [u8],
}

#[inline(always)]
fn read<T: bytemuck::Pod>(bytes: &[u8], start: u64) -> T {
    let rest = bytes.get(start as usize..).and_then(|rest| rest.get(..size_of::<T>()));
    rest.map_or(T::zeroed(), pod_read_unaligned)
}

impl System for InMemory<'_> {
    #[inline(always)]
    fn words(&self) -> u64 {
        self.rows.len() as u64 / 4
    }

    #[inline(always)]
    fn word(&self, index: u64) -> u32 {
        read(self.rows, index.wrapping_mul(4))
    }

    #[inline(always)]
    fn coefficient(&self, index: u64) -> U256 {
        read(self.rows, index.wrapping_mul(4))
    }

    #[inline(always)]
    fn wire(&self, index: u32) -> U256 {
        read(self.witness, u64::from(index) * ELEMENT_BYTES as u64)
    }
}

impl InMemory<'_> {
    /// Whether the row that starts at word `position` holds.
    pub fn holds(&self, modulus: &Modulus, position: u64) -> bool {
        constraint::holds(modulus, self, position)
    }

    /// Calls `visit` with the wire of each term in that row.
    #[inline]
    pub fn for_each_wire(&self, mut position: u64, mut visit: impl FnMut(u32)) {
        for _ in 0..3 {
            let mut terms = constraint::terms(self, &mut position);
            while terms.start < terms.end {
                visit(self.word(terms.start));
                terms.start += TERM_WORDS;
            }
        }
    }

    /// Has the cache fetch that row's wires. They lie all over the witness, and the branches on their
    /// values keep a CPU from looking ahead by itself.
    pub fn prefetch(&self, position: u64) {
        if cfg!(target_arch = "x86_64") {
            self.for_each_wire(position, |wire| {
                let start = self.witness.as_ptr().wrapping_add(wire as usize * ELEMENT_BYTES);
                fetch_line(start);
                fetch_line(start.wrapping_add(ELEMENT_BYTES - 1));
            });
        }
    }
}

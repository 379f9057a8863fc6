//! One row of a rank-1 constraint system, read as circom stores it.
//!
//! A row is three combinations. Each is a 32-bit count of terms, and a term is a 32-bit wire number
//! and a plain 32-byte coefficient. Nothing is converted beforehand, which would take longer than
//! the check does.

use core::ops::Range;

use bytemuck::{Pod, Zeroable, cast};

use crate::modular::{Modulus, U256};

/// The 32-bit words of a term.
pub const TERM_WORDS: u64 = 9;

/// Some rows and a witness. Whatever lies outside them reads as 0.
pub trait System {
    /// The number of words in the rows.
    fn words(&self) -> u64;
    /// One of those words.
    fn word(&self, index: u64) -> u32;
    /// The eight words from `index` on.
    fn coefficient(&self, index: u64) -> U256;
    /// A wire's value.
    fn wire(&self, index: u32) -> U256;
}

/// The parameter of the GPU's check.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Launch {
    /// The prime.
    pub modulus: Modulus,
    /// The address of each row's first word, as a u64 that counts from the first row of all.
    pub starts: u64,
    /// The number of rows.
    pub rows: u64,
    /// The address of the rows' words, and their number.
    pub words: [u64; 2],
    /// The address of the witness, and the number of wires.
    pub wires: [u64; 2],
    /// The address of a u32 for each row, which becomes 1 if it is violated and 0 if not.
    pub verdicts: u64,
}

/// The words of the terms of the combination at `position`, which moves on to the next.
#[inline(always)]
pub fn terms(system: &impl System, position: &mut u64) -> Range<u64> {
    let (count, start) = (u64::from(system.word(*position)), position.saturating_add(1));
    *position = system.words().min(start.saturating_add(count * TERM_WORDS));
    start..*position
}

/// The value of the combination at `position`, which moves on to the next.
#[inline(always)]
fn combination(modulus: &Modulus, system: &impl System, position: &mut u64) -> U256 {
    let minus_one = modulus.value().overflowing_sub(U256::ONE).0;
    let Range { start: mut term, end } = terms(system, position);
    // Most real terms need no product. Those that do come out divided by 2^256, and are summed apart.
    let (mut whole, mut divided) = (U256::ZERO, U256::ZERO);
    while term < end {
        let (value, coefficient) = (system.wire(system.word(term)), system.coefficient(term + 1));
        if coefficient == U256::ONE {
            whole = modulus.add(whole, value);
        } else if coefficient == minus_one {
            whole = modulus.sub(whole, value);
        } else if value == U256::ONE {
            whole = modulus.add(whole, coefficient);
        } else if !value.is_zero() {
            divided = modulus.add(divided, modulus.mul(cast(coefficient), value));
        }
        term += TERM_WORDS;
    }
    if divided.is_zero() { whole } else { modulus.add(whole, cast(modulus.to_montgomery(divided))) }
}

/// Whether A times B is C in the row that starts at word `position`.
#[inline(always)]
pub fn holds(modulus: &Modulus, system: &impl System, mut position: u64) -> bool {
    let a = combination(modulus, system, &mut position);
    let b = combination(modulus, system, &mut position);
    let c = combination(modulus, system, &mut position);
    if a.is_zero() || b.is_zero() {
        return c.is_zero();
    }
    modulus.mul(cast(a), b) == modulus.to_plain(cast(c))
}

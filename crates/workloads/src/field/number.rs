//! 256-bit integers as text. A big-integer library would allocate for each, and take thrice as long.

use core::fmt::NumBuffer;

use gpupool_kernels::modular::U256;
use gpupool_runtime::{Error, Result};
use num_bigint::BigUint;

use super::Prime;
use crate::text::show;

/// The most decimal digits that always fit in a limb, and the number after the largest.
const LIMB_DIGITS: usize = 19;
const LIMB_POWER: u64 = 10u64.pow(LIMB_DIGITS as u32);

/// Calls `take(scale, value)` for runs of the digits of `text`, the highest first.
fn runs(text: &str, mut take: impl FnMut(u64, u64)) -> Result<()> {
    let hex = text.strip_prefix("0x").or(text.strip_prefix("0X"));
    let (digits, radix, run) = hex.map_or((text, 10, LIMB_DIGITS), |digits| (digits, 16, 15));
    let refusal = || {
        Error::input(format!(
            "{} is not a whole number, in decimal or in hexadecimal after 0x",
            show(text)
        ))
    };
    for run in digits.as_bytes().chunks(run) {
        let append =
            |value: u64, &byte: &u8| Some(value << 4 | u64::from(char::from(byte).to_digit(16)?));
        let value = match hex {
            Some(_) => run.iter().try_fold(0, append),
            None => atoi_simd::parse_pos::<_, false>(run).ok(),
        };
        take(u64::pow(radix, run.len() as u32), value.ok_or_else(refusal)?);
    }
    if digits.is_empty() { Err(refusal()) } else { Ok(()) }
}

/// The number that `text` spells, if that is below 2^256.
pub(super) fn whole(text: &str) -> Result<Option<U256>> {
    let (mut limbs, mut fits) = ([0u64; 4], true);
    runs(text, |scale, mut carry| {
        limbs.iter_mut().for_each(|limb| (*limb, carry) = limb.carrying_mul(scale, carry));
        fits &= carry == 0;
    })?;
    Ok(fits.then_some(U256::from_limbs(limbs)))
}

/// See [`Prime::element`].
pub(super) fn element(text: &str, prime: &Prime, reduce: bool) -> Result<U256> {
    let (modulus, negated) = (&prime.0, text.strip_prefix(['-', '\u{2212}']));
    let digits = negated.or(text.strip_prefix('+')).unwrap_or(text);
    let magnitude = match whole(digits)? {
        Some(value) if modulus.holds(value) => value,
        _ if !reduce => return Err(prime.refusal()),
        Some(value) => modulus.reduce(value),
        None => {
            let mut residue = U256::ZERO;
            runs(digits, |scale, run| {
                let shifted = modulus.mul(modulus.to_montgomery(scale.into()), residue);
                residue = modulus.add(shifted, modulus.reduce(run.into()));
            })?;
            residue
        }
    };
    match negated {
        Some(_) if reduce || magnitude.is_zero() => Ok(modulus.neg(magnitude)),
        Some(_) => Err(Error::input(
            "the value is negative; an array takes its residue with --reduce or reduce=True",
        )),
        None => Ok(magnitude),
    }
}

/// Appends `value` in decimal.
pub(super) fn push_decimal(text: &mut String, value: U256) {
    let (mut limbs, mut runs, mut count) = (value.limbs(), [0; 5], 0);
    while count == 0 || limbs != [0; 4] {
        for limb in limbs.iter_mut().rev() {
            let dividend = u128::from(runs[count]) << 64 | u128::from(*limb);
            *limb = (dividend / u128::from(LIMB_POWER)) as u64;
            runs[count] = (dividend as u64).wrapping_sub(limb.wrapping_mul(LIMB_POWER));
        }
        count += 1;
    }
    let mut buffer = NumBuffer::new();
    for (index, run) in runs[..count].iter().rev().enumerate() {
        let digits = run.format_into(&mut buffer);
        text.extend(std::iter::repeat_n(
            '0',
            if index == 0 { 0 } else { LIMB_DIGITS - digits.len() },
        ));
        text.push_str(digits);
    }
}

/// `value` in decimal.
pub fn decimal(value: U256) -> String {
    let mut text = String::new();
    push_decimal(&mut text, value);
    text
}

pub(super) fn big(value: U256) -> BigUint {
    BigUint::from_bytes_le(&value.to_le_bytes())
}

/// The low 256 bits of `value`.
pub(crate) fn narrow(value: &BigUint) -> U256 {
    let mut limbs = value.iter_u64_digits();
    U256::from_limbs([(); 4].map(|()| limbs.next().unwrap_or(0)))
}

/// The integer in at most 32 little-endian bytes.
#[inline]
pub(super) fn widen(bytes: &[u8]) -> U256 {
    U256::from_le_bytes(bytes.try_into().unwrap_or_else(|_| {
        let mut wide = [0; 32];
        wide[..bytes.len()].copy_from_slice(bytes);
        wide
    }))
}

//! `.kmx`, in both versions: one op on each line of text.

use std::io::Read;

use gpupool_runtime::{Error, Result};
use num_bigint::BigUint;

use super::check_count;
use crate::circuit::op::{ABSENT, Gate, Op, operand, too_high};
use crate::text;

pub fn read(input: &mut dyn Read, mut take: impl FnMut(&Op) -> Result<()>) -> Result<u64> {
    let mut ops = 0;
    let mut take = |op: &Op| {
        ops += 1;
        check_count(ops).and_then(|()| take(op))
    };
    text::each_line(input, |_, line| match line.is_ascii() {
        true => parse(line.as_bytes(), &mut take),
        false => parse(line.replace(char::is_whitespace, " ").as_bytes(), &mut take),
    })?;
    Ok(ops)
}

fn show(word: &[u8]) -> String {
    text::show(&String::from_utf8_lossy(word))
}

/// Gives `take` the line's op, if it has one.
fn parse(line: &[u8], take: &mut impl FnMut(&Op) -> Result<()>) -> Result<()> {
    let end = line.iter().position(|byte| matches!(byte, b'#' | b'"'));
    let (line, rest) = line.split_at(end.unwrap_or(line.len()));
    let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let name = words.next();
    let gate = name.and_then(Gate::named);
    if let Some(quoted) = rest.strip_prefix(b"\"") {
        check_quoted(gate, quoted)?;
    } else if gate == Some(Gate::InfoTag) {
        return Err(Error::input("INFO_TAG needs a text in quotes"));
    }
    let Some(name) = name else { return Ok(()) };
    let gate = gate.ok_or_else(|| Error::input(format!("{} is not a gate", show(name))))?;

    // Operands come in the order of these stages, and only qubits repeat.
    let (mut op, mut stage, mut has_angle) = (Op::new(gate, &[]), 0, false);
    while let Some(word) = words.next() {
        match word[0].to_ascii_lowercase() {
            b'q' if stage == 0 && op.qubits[0] == ABSENT => {
                op.qubits = [op.qubits[1], op.qubits[2], id(word)?];
            }
            b'b' if stage < 1 => (op.bit, stage) = (id(word)?, 1),
            b'r' if stage < 2 => (op.register, stage) = (id(word)?, 2),
            b'i' if stage < 4 && word.eq_ignore_ascii_case(b"if") => {
                let bit = words.next().filter(|bit| bit[0].eq_ignore_ascii_case(&b'b'));
                let bit =
                    bit.ok_or_else(|| Error::input("\"if\" needs a bit after it, such as b0"))?;
                (op.condition, stage) = (id(bit)?, 4);
            }
            _ if stage < 3 && gate == Gate::ZPow => {
                (op.angle, stage, has_angle) = (angle(word)?, 3, true)
            }
            _ => {
                return Err(Error::input(format!(
                    "{} is out of place: write up to three qubits, a bit, a register, then \"if\" \
                     and a bit",
                    show(word)
                )));
            }
        }
    }
    if gate == Gate::ZPow && !has_angle {
        return Err(Error::input("Z_POW needs an exponent, such as 0.25"));
    }
    take(&op)
}

#[inline]
fn id(word: &[u8]) -> Result<u32> {
    let append =
        |id: u32, digit: &u8| digit.is_ascii_digit().then(|| 10 * id + u32::from(digit - b'0'));
    let short = (2..=10).contains(&word.len()).then(|| word[1..].iter().try_fold(0, append));
    short.flatten().map_or_else(|| long_id(word), Ok)
}

/// One that may not fit, or is no number.
#[cold]
fn long_id(word: &[u8]) -> Result<u32> {
    let digits = &word[1..];
    if digits.is_empty() || !digits.iter().all(u8::is_ascii_digit) {
        return Err(Error::input(format!(
            "{} is not a letter and a number, such as q5",
            show(word)
        )));
    }
    let append = |id: u64, digit: &u8| id.checked_mul(10)?.checked_add((digit - b'0').into());
    digits.iter().try_fold(0, append).map_or_else(|| Err(too_high(&show(digits))), operand)
}

/// An exponent of Z, in units of 2^-128 of a turn.
fn angle(word: &[u8]) -> Result<u128> {
    let text = str::from_utf8(word).unwrap_or_default();
    let size = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (whole, fraction) = size.split_once('.').unwrap_or((size, ""));
    let digits = [whole, fraction].concat();
    if !(1..=1000).contains(&digits.len()) || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(Error::input(format!("{} is not a plain decimal, such as 0.25", show(word))));
    }
    let scale = BigUint::from(10u8).pow(fraction.len() as u32);
    let numerator = BigUint::parse_bytes(digits.as_bytes(), 10).unwrap_or_default() << 127u8;
    let rounded = ((numerator + (&scale >> 1u8)) / scale) & BigUint::from(u128::MAX);
    let size = u128::try_from(rounded).unwrap_or_default();
    Ok(if text.starts_with('-') { size.wrapping_neg() } else { size })
}

/// `quoted` is the rest of a line after its first quote.
fn check_quoted(gate: Option<Gate>, quoted: &[u8]) -> Result<()> {
    let end = quoted.iter().position(|byte| matches!(byte, b'"' | b'#'));
    let (text, rest) = quoted.split_at(end.unwrap_or(quoted.len()));
    let is_escape = |after: &[u8]| after.first().is_some_and(|letter| b"BQPnr".contains(letter));
    Err(Error::input(match rest.strip_prefix(b"\"").map(<[u8]>::trim_ascii) {
        _ if !matches!(gate, Some(Gate::Register | Gate::InfoTag)) => {
            "only REGISTER and INFO_TAG take a text in quotes"
        }
        None => r"the quotes are not closed (within them, write # as \P)",
        Some([first, ..]) if *first != b'#' => "only a comment may follow the quotes",
        _ if !text.split(|&byte| byte == b'\\').skip(1).all(is_escape) => {
            r"the only escapes are \B, \Q, \P, \n and \r"
        }
        _ => return Ok(()),
    }))
}

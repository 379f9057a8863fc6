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

/// What is left of a line. Its words end at a comment or a quote.
struct Words<'a>(&'a [u8]);

impl<'a> Iterator for Words<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let rest = self.0.trim_ascii_start();
        let end = rest.iter().position(|&byte| ends_word(byte)).unwrap_or(rest.len());
        self.0 = &rest[end..];
        (end > 0).then(|| &rest[..end])
    }
}

impl Words<'_> {
    /// Takes the next word if it is a qubit of the usual spelling, in one pass over it.
    #[inline]
    fn qubit(&mut self) -> Option<u32> {
        let (digits, mut id, mut length) = (self.0.strip_prefix(b" q")?, 0, 0);
        while let Some(digit) = digits.get(length).filter(|it| it.is_ascii_digit() && length < 9) {
            (id, length) = (10 * id + u32::from(digit - b'0'), length + 1);
        }
        let is_whole = length > 0 && digits.get(length).is_none_or(|&byte| ends_word(byte));
        is_whole.then(|| self.0 = &digits[length..]).map(|()| id)
    }
}

#[inline]
fn ends_word(byte: u8) -> bool {
    byte <= b'#' && (byte.is_ascii_whitespace() || matches!(byte, b'#' | b'"'))
}

/// Gives `take` the line's op, if it has one.
fn parse(line: &[u8], take: &mut impl FnMut(&Op) -> Result<()>) -> Result<()> {
    let mut words = Words(line);
    let Some(name) = words.next() else { return check_end(None, words.0) };
    let gate = Gate::named(name);
    let gate = gate.ok_or_else(|| Error::input(format!("{} is not a gate", show(name))))?;

    if gate == Gate::InfoTag && !words.0.trim_ascii_start().starts_with(b"\"") {
        return Err(Error::input("INFO_TAG needs a text in quotes"));
    }

    // Operands come in the order of these stages, and only qubits repeat.
    let (mut op, mut stage, mut has_angle) = (Op::new(gate, &[]), 0, false);
    while op.qubits[0] == ABSENT
        && let Some(id) = words.qubit()
    {
        op.qubits = [op.qubits[1], op.qubits[2], id];
    }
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
    if !words.0.is_empty() {
        check_end(Some(gate), words.0)?;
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
    let size = text.trim_prefix(['-', '+']);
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

/// Checks what follows a line's words: nothing, a comment, or a text in quotes.
fn check_end(gate: Option<Gate>, end: &[u8]) -> Result<()> {
    let Some(quoted) = end.strip_prefix(b"\"") else { return Ok(()) };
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

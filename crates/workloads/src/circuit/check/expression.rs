//! Statements such as `r0 = r0 + r1 mod 251`, with Python's operators and their order.

use gpupool_runtime::{Error, Result};
use num_bigint::{BigInt, BigUint};

use crate::text::show;

const MOST_TOKENS: usize = 1000;
const DEEPEST: usize = 64;
const LONGEST_NUMBER_BITS: u64 = 1 << 16;

/// The operators between two operands, from the loosest to the tightest.
const LEVELS: [&[&str]; 6] = [&["|"], &["^"], &["&"], &["<<", ">>"], &["+", "-"], &["*", "/"]];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    And,
    Or,
    Xor,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Term {
    Register(usize),
    Number(BigInt),
    Binary(Operator, Box<Term>, Box<Term>),
    ShiftRight(Box<Term>, u32),
    Power(Box<Term>, BigUint),
}

impl Term {
    /// Whether `test` holds for it or for any part of it.
    pub fn has(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self)
            || match self {
                Self::Binary(_, left, right) => left.has(test) || right.has(test),
                Self::ShiftRight(term, _) | Self::Power(term, _) => term.has(test),
                Self::Register(_) | Self::Number(_) => false,
            }
    }

    fn binary(operator: Operator, left: Self, right: Self) -> Result<Self> {
        let (Self::Number(a), Self::Number(b)) = (&left, &right) else {
            return Ok(Self::Binary(operator, left.into(), right.into()));
        };
        Self::number(match operator {
            Operator::Add => a + b,
            Operator::Subtract => a - b,
            Operator::Multiply => a * b,
            Operator::And => a & b,
            Operator::Or => a | b,
            Operator::Xor => a ^ b,
            Operator::Divide => return Ok(Self::Binary(operator, left.into(), right.into())),
        })
    }

    fn number(value: BigInt) -> Result<Self> {
        if value.bits() <= LONGEST_NUMBER_BITS { Ok(Self::Number(value)) } else { Err(too_long()) }
    }

    fn power(base: Self, exponent: Self) -> Result<Self> {
        let Self::Number(exponent) = exponent else {
            return Err(Error::input("an exponent must be a number"));
        };
        let size = exponent.magnitude();
        let power = match base {
            Self::Number(base) if base.bits() * size > (2 * LONGEST_NUMBER_BITS).into() => {
                Err(too_long())
            }
            Self::Number(base) => Self::number(base.pow(size.try_into().map_err(|_| too_long())?)),
            _ if size.bits() > 256 => Err(Error::input("an exponent must be below 2^256")),
            base => Ok(Self::Power(base.into(), size.clone())),
        }?;
        if exponent < BigInt::ZERO {
            Self::binary(Operator::Divide, 1.into(), power)
        } else {
            Ok(power)
        }
    }
}

impl From<i32> for Term {
    fn from(value: i32) -> Self {
        Self::Number(value.into())
    }
}

fn too_long() -> Error {
    Error::input(format!("a number has more than {LONGEST_NUMBER_BITS} bits"))
}

/// A whole number in decimal, `0x` or `0b` form.
pub fn literal(text: &str) -> Option<BigUint> {
    let (radix, digits) = match text.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ => (10, text),
    };
    BigUint::parse_bytes(digits.as_bytes(), radix)
}

struct Parser<'a> {
    /// Last first.
    tokens: Vec<&'a str>,
    /// Whether there is a modulus, under which bits have no meaning and `^` is a power.
    modular: bool,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn new(mut text: &'a str, modular: bool) -> Result<Self> {
        let mut tokens = Vec::new();
        while let Some(first) = text.trim_start().chars().next() {
            text = text.trim_start();
            let len = match text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_') {
                Some(0) if ["**", "<<", ">>"].iter().any(|pair| text.starts_with(pair)) => 2,
                Some(0) => first.len_utf8(),
                end => end.unwrap_or(text.len()),
            };
            tokens.push(&text[..len]);
            text = &text[len..];
            if tokens.len() > MOST_TOKENS {
                return Err(Error::input(format!("it has more than {MOST_TOKENS} symbols")));
            }
        }
        let looks_like_a_power =
            |[a, sign, b]: &[&str; 3]| *sign == "^" && literal(a).and(literal(b)).is_some();
        if !modular && tokens.array_windows().any(looks_like_a_power) {
            return Err(Error::input("^ is XOR here: write a power with **"));
        }
        tokens.reverse();
        Ok(Self { tokens, modular, depth: 0 })
    }

    fn take(&mut self, wanted: &[&str]) -> Option<&'a str> {
        self.tokens.pop_if(|token| wanted.contains(token))
    }

    fn unexpected(&self, wanted: &str) -> Error {
        Error::input(match self.tokens.last() {
            Some(&"%") => "write a modulus at the end, as in \"r0 = r0 + r1 mod 251\"".into(),
            Some(token) => format!("expected {wanted}, but found {}", show(token)),
            None => format!("expected {wanted}, but it ends"),
        })
    }

    fn whole(&mut self) -> Result<Term> {
        let term = self.level(0)?;
        if self.tokens.is_empty() { Ok(term) } else { Err(self.unexpected("an operator")) }
    }

    fn level(&mut self, level: usize) -> Result<Term> {
        let Some(symbols) = LEVELS.get(level) else { return self.factor() };
        let mut left = self.level(level + 1)?;
        while let Some(symbol) = self.take(symbols) {
            let right = self.level(level + 1)?;
            left = self.join(symbol, left, right)?;
        }
        Ok(left)
    }

    fn join(&self, symbol: &str, left: Term, right: Term) -> Result<Term> {
        let operator = match symbol {
            "+" => Operator::Add,
            "-" => Operator::Subtract,
            "*" => Operator::Multiply,
            "/" if self.modular => Operator::Divide,
            "/" => return Err(Error::input("a division needs a modulus: add \"mod P\"")),
            "<<" => {
                return Term::binary(
                    Operator::Multiply,
                    left,
                    Term::power(2.into(), shift(right)?.into())?,
                );
            }
            _ if self.modular => {
                return Err(Error::input(format!("{symbol} cannot go with a modulus")));
            }
            "&" => Operator::And,
            "|" => Operator::Or,
            "^" => Operator::Xor,
            _ => return Ok(Term::ShiftRight(left.into(), shift(right)? as u32)),
        };
        Term::binary(operator, left, right)
    }

    fn factor(&mut self) -> Result<Term> {
        self.depth += 1;
        if self.depth > DEEPEST {
            return Err(Error::input(format!("it is nested more than {DEEPEST} deep")));
        }
        let term = match self.take(&["-", "~"]) {
            Some("~") if self.modular => Err(Error::input("~ cannot go with a modulus")),
            Some(sign) => {
                Term::binary(Operator::Subtract, (-i32::from(sign == "~")).into(), self.factor()?)
            }
            None => {
                let base = self.atom()?;
                match self
                    .take(if self.modular { &["**", "^"] } else { &["**"] })
                    .map(|_| self.factor())
                {
                    Some(Ok(Term::Number(n))) if n < BigInt::ZERO && !self.modular => {
                        Err(Error::input("a negative power needs a modulus: add \"mod P\""))
                    }
                    Some(exponent) => Term::power(base, exponent?),
                    None => Ok(base),
                }
            }
        };
        self.depth -= 1;
        term
    }

    fn atom(&mut self) -> Result<Term> {
        if self.take(&["("]).is_some() {
            let term = self.level(0)?;
            return self.take(&[")"]).map(|_| term).ok_or_else(|| self.unexpected("\")\""));
        }
        let token = self.tokens.last().copied().unwrap_or_default();
        let term = match token.strip_prefix(['r', 'R']).map(str::parse) {
            Some(Ok(register)) => Term::Register(register),
            _ if token.len() as u64 > LONGEST_NUMBER_BITS => return Err(too_long()),
            _ => {
                let number = literal(token)
                    .ok_or_else(|| self.unexpected("a register such as r0, or a number"));
                Term::number(number?.into())?
            }
        };
        self.tokens.pop();
        Ok(term)
    }
}

fn shift(term: Term) -> Result<i32> {
    let bits = if let Term::Number(bits) = term { u16::try_from(bits).ok() } else { None };
    bits.map(i32::from).ok_or_else(|| Error::input("a shift must be by a number from 0 to 65535"))
}

/// A number, which may be written as `2^255 - 19`.
pub fn constant(text: &str) -> Result<BigInt> {
    match Parser::new(text, true).and_then(|mut parser| parser.whole()) {
        Ok(Term::Number(value)) => Ok(value),
        _ => Err(Error::input(format!("{} is not a whole number", show(text.trim())))),
    }
}

/// The register that a statement sets, and its value.
pub fn statement(text: &str, modular: bool) -> Result<(usize, Term)> {
    let mut parser = Parser::new(text, modular)?;
    let Term::Register(register) = parser.atom()? else {
        return Err(Error::input("it must start with a register, as in \"r0 = r0 + r1\""));
    };
    let compound = parser.take(&LEVELS.concat());
    parser.take(&["="]).ok_or_else(|| parser.unexpected("\"=\""))?;
    let value = parser.whole()?;
    let Some(symbol) = compound else { return Ok((register, value)) };
    Ok((register, parser.join(symbol, Term::Register(register), value)?))
}

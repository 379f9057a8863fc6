//! An expression as text, such as `sum((a*b - c)/d + 5*a^2)`.

use gpupool_runtime::{Error, Result};

use super::program::Fold;
use super::{AtZero, Field, FieldArray, number};
use crate::text::show;

/// Keeps the parser's recursion within any thread's stack.
const DEEPEST: usize = 200;

/// Reads one expression, and builds its graph as it goes.
pub(super) struct Parser<'a> {
    pub field: &'a Field,
    pub text: &'a str,
    pub at_zero: AtZero,
    /// Whether a number at or above the prime stands for its residue.
    pub reduce: bool,
    /// The array that has a name.
    pub look_up: &'a mut dyn FnMut(&str) -> Result<FieldArray>,
    /// In bytes. Start at 0.
    pub position: usize,
}

impl<'a> Parser<'a> {
    /// The expression, and the fold around it if there is one.
    pub fn parse(mut self) -> Result<(FieldArray, Option<Fold>)> {
        let (array, fold) = if self.take_call(&["sum"]) {
            (self.enclosed(0)?, Some(Fold::Sum))
        } else if self.take_call(&["product", "prod"]) {
            (self.enclosed(0)?, Some(Fold::Product))
        } else if self.take_call(&["dot"]) {
            let first = self.sum(0)?;
            self.expect(",")?;
            (first * self.enclosed(0)?, Some(Fold::Sum))
        } else {
            (self.sum(0)?, None)
        };
        match (self.peek(), fold) {
            ("", _) => array.check().map(|()| (array, fold)),
            (_, Some(_)) => Err(self.misplaced_fold()),
            (_, None) => Err(self.unexpected("an operator")),
        }
    }

    /// The next word or symbol, which is empty at the end.
    fn peek(&mut self) -> &'a str {
        let rest = self.text[self.position..].trim_start();
        self.position = self.text.len() - rest.len();
        let word = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
        let symbol = rest.chars().next().map_or(0, char::len_utf8);
        &rest[..if rest.starts_with("**") { 2 } else { word.max(symbol) }]
    }

    fn take(&mut self, any_of: &[&str]) -> bool {
        let token = self.peek();
        let found = any_of.iter().any(|wanted| wanted.eq_ignore_ascii_case(token));
        self.position += if found { token.len() } else { 0 };
        found
    }

    /// Takes a function's name and its opening bracket, or nothing.
    fn take_call(&mut self, names: &[&str]) -> bool {
        let start = self.position;
        let found = self.take(names) && self.take(&["("]);
        self.position = if found { self.position } else { start };
        found
    }

    fn expect(&mut self, symbol: &str) -> Result<()> {
        if self.take(&[symbol]) { Ok(()) } else { Err(self.unexpected(&show(symbol))) }
    }

    fn here(&self, error: Error) -> Error {
        let column = self.text[..self.position].chars().count() + 1;
        error.at(format!("the expression, at character {column}"))
    }

    fn unexpected(&mut self, wanted: &str) -> Error {
        let found = Some(self.peek()).filter(|token| !token.is_empty());
        let found = found.map_or("it ends".into(), |token| format!("there is {}", show(token)));
        self.here(Error::input(format!("{wanted} must come next, and {found}")))
    }

    fn misplaced_fold(&self) -> Error {
        self.here(Error::input("sum, product and dot must enclose the whole expression"))
    }

    /// What follows an opening bracket.
    fn enclosed(&mut self, depth: usize) -> Result<FieldArray> {
        let inner = self.sum(depth + 1)?;
        self.expect(")").map(|()| inner)
    }

    fn sum(&mut self, depth: usize) -> Result<FieldArray> {
        let mut total = self.term(depth)?;
        loop {
            total = match () {
                () if self.take(&["+"]) => total + self.term(depth)?,
                () if self.take(&["-"]) => total - self.term(depth)?,
                () => return Ok(total),
            }
        }
    }

    fn term(&mut self, depth: usize) -> Result<FieldArray> {
        let mut product = self.factor(depth)?;
        loop {
            product = match () {
                () if self.take(&["*"]) => product * self.factor(depth)?,
                () if self.take(&["/"]) => product.divide(self.factor(depth)?, self.at_zero),
                () => return Ok(product),
            }
        }
    }

    fn factor(&mut self, depth: usize) -> Result<FieldArray> {
        if depth > DEEPEST {
            return Err(self.here(Error::input(format!("it is nested over {DEEPEST} deep"))));
        }
        if self.take(&["-"]) {
            return Ok(-self.factor(depth + 1)?);
        }
        let base = self.atom(depth)?;
        if !self.take(&["^", "**"]) {
            return Ok(base);
        }
        let (is_enclosed, is_negative, digits) =
            (self.take(&["("]), self.take(&["-"]), self.peek());
        let Ok(Some(exponent)) = number::whole(digits) else {
            return Err(self.unexpected("a whole exponent below 2^256"));
        };
        self.position += digits.len();
        if is_enclosed {
            self.expect(")")?;
        }
        Ok(if is_negative { base.inverse(self.at_zero) } else { base }.pow(exponent))
    }

    fn atom(&mut self, depth: usize) -> Result<FieldArray> {
        if self.take(&["("]) {
            return self.enclosed(depth);
        } else if self.take_call(&["inverse", "inv"]) {
            return Ok(self.enclosed(depth)?.inverse(self.at_zero));
        } else if self.take_call(&["square"]) {
            return Ok(self.enclosed(depth)?.square());
        } else if self.take_call(&["sum", "product", "prod", "dot"]) {
            return Err(self.misplaced_fold());
        }
        let word = self.peek();
        let atom = match word.chars().next() {
            Some('0'..='9') => {
                let value = self.field.prime().element(word, self.reduce);
                self.field.scalar(value.map_err(|error| self.here(error))?)
            }
            Some(first) if first.is_alphabetic() || first == '_' => {
                if self.take_call(&[word]) {
                    let known = "there are inverse, square, sum, product and dot";
                    let why = format!("{} is not a function: {known}", show(word));
                    return Err(self.here(Error::input(why)));
                }
                (self.look_up)(word)?
            }
            _ => return Err(self.unexpected("a name or a number")),
        };
        self.position += word.len();
        Ok(atom)
    }
}

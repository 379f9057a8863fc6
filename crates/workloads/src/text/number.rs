//! Numbers with a decimal point or a decimal comma.

use std::borrow::Cow;

use gpupool_runtime::{Error, Result};

use super::show;

/// How a file writes fractions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    Point,
    Comma,
}

/// Whether `cell` is a number in some spelling, NaN and infinity included.
pub fn is_number(cell: &str) -> bool {
    cell.replace(',', ".").replace('\u{2212}', "-").parse::<f64>().is_ok()
}

/// Whether `cell` could be a whole number whose thousands are set off by `mark`.
fn could_be_thousands(cell: &str, mark: char) -> bool {
    let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    cell.trim_start_matches(['-', '+', '\u{2212}']).split_once(mark).is_some_and(|(whole, rest)| {
        (1..=3).contains(&whole.len())
            && !whole.starts_with('0')
            && rest.len() == 3
            && digits(whole)
            && digits(rest)
    })
}

impl DecimalMark {
    /// The comma, if one of `cells` can be read in no other way.
    pub fn of<'a>(mut cells: impl Iterator<Item = &'a str>) -> Self {
        let proof =
            |cell: &str| cell.contains(',') && is_number(cell) && !could_be_thousands(cell, ',');
        if cells.any(proof) { Self::Comma } else { Self::Point }
    }

    /// `cell` in the spelling that Rust parses, unless it has two readings.
    pub fn normalise(self, cell: &str) -> Result<Cow<'_, str>> {
        if could_be_thousands(cell, if self == Self::Point { ',' } else { '.' }) {
            return Err(Error::input(format!(
                "{} could be a fraction or thousands: write it with no thousands separator, and with \
                 the decimal mark of the file's other numbers",
                show(cell)
            )));
        }
        let mut text = Cow::from(cell);
        for (from, to) in [('\u{2212}', "-"), (',', ".")] {
            if text.contains(from) {
                text = text.replace(from, to).into();
            }
        }
        Ok(text)
    }
}

impl DecimalMark {
    /// The nearest float to `cell`.
    pub fn parse(self, cell: &str) -> Result<f64> {
        match cell.parse() {
            Ok(value) if self == Self::Point => Ok(value),
            _ if cell.is_empty() => Err(Error::input("the cell is empty")),
            _ => self
                .normalise(cell)?
                .parse()
                .map_err(|_| Error::input(format!("{} is not a number", show(cell)))),
        }
    }
}

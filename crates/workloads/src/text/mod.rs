//! Lines of cells, as programs, people and spreadsheets write them.

mod choice;
mod number;
mod stream;

use std::borrow::Cow;

pub(crate) use choice::{choices, choose};
pub use number::{DecimalMark, is_number};
pub use stream::each_line;
use unicode_normalization::UnicodeNormalization;

/// A line that is not blank.
pub struct Line<'a> {
    /// Counted from 1.
    pub number: usize,
    /// The line as it is, without the space around it.
    pub text: &'a str,
    /// The cells before any `#`, without their quotes or any empty ones at the end.
    pub cells: Vec<&'a str>,
}

/// The text in `bytes`, which are UTF-8, or UTF-16 with a byte-order mark.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Every line of `text`, without its ending: LF, CR, CRLF, or the CRCRLF that Python's `csv` module
/// leaves on Windows.
pub fn split_lines(text: &str) -> impl Iterator<Item = &str> {
    // A DOS editor ends a file with Ctrl-Z.
    let mut rest = text.trim_end_matches('\x1a');
    std::iter::from_fn(move || {
        let end = memchr::memchr2(b'\n', b'\r', rest.as_bytes()).unwrap_or(rest.len());
        let ending = match rest.as_bytes()[end..] {
            [] if end == 0 => return None,
            [] => 0,
            [b'\r', b'\r', b'\n', ..] => 3,
            [b'\r', b'\n', ..] => 2,
            _ => 1,
        };
        let line = &rest[..end];
        rest = &rest[end + ending..];
        Some(line)
    })
}

/// The lines of `text` that are not blank.
pub fn lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    let lines = split_lines(text).zip(1..).map(|(line, number)| {
        let comment = line
            .match_indices('#')
            .map(|(start, _)| start)
            .find(|&start| is_comment(&line[start..]));
        Line { number, text: line.trim(), cells: cells(&line[..comment.unwrap_or(line.len())]) }
    });
    lines.filter(|line| !line.text.is_empty())
}

/// Whether `text` starts a comment, and not a spreadsheet's error, which must never pass for one.
pub fn is_comment(text: &str) -> bool {
    // Such as #REF!, #DIV/0! and #NAME?, in any language.
    text.strip_prefix('#').is_some_and(|rest| {
        let after = rest.trim_start_matches(|c: char| c.is_uppercase() || "/0".contains(c));
        !(rest.starts_with("N/A") || after.len() < rest.len() && after.starts_with(['!', '?']))
    })
}

/// The parts of `line` between the separators that are not in quotes.
pub fn split(line: &str, is_separator: impl Fn(char) -> bool) -> impl Iterator<Item = &str> {
    let mut quoted = false;
    line.split(move |c| {
        quoted ^= c == '"';
        !quoted && is_separator(c)
    })
}

fn cells(line: &str) -> Vec<&str> {
    let words = || split(line, char::is_whitespace).filter(|word| !word.is_empty());
    // In `0 1 2,5` the comma is part of a number; in `0, 1, 2` and `0,1,2` it is not.
    let spaced = || {
        words().count() > 1 && words().all(|word| !word.starts_with(',') && !word.ends_with(','))
    };
    let mut cells: Vec<&str> = match [';', '|'].into_iter().find(|&mark| line.contains(mark)) {
        Some(mark) => split(line, |c| c == mark).collect(),
        None if spaced() || !line.contains(',') => words().collect(),
        None => split(line, |c| c == ',').collect(),
    };
    cells.iter_mut().for_each(|cell| *cell = cell.trim().trim_matches('"').trim());
    while cells.last() == Some(&"") {
        cells.pop();
    }
    cells
}

/// What is equal for texts that differ only in how their accents are encoded, as from macOS and Windows.
pub fn composed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() { text.into() } else { text.nfc().collect() }
}

/// A cell as an error message shows it: quoted, escaped and short.
pub fn show(cell: &str) -> String {
    let start: String = cell.chars().take(40).collect();
    format!("{start:?}{}", if start.len() < cell.len() { "..." } else { "" })
}

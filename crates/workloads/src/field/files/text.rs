//! Values as text, one to a line or in a JSON array.

use gpupool_kernels::modular::U256;
use gpupool_runtime::shards::side_by_side;
use gpupool_runtime::{Cpu, Error, Result};
use serde_json::value::RawValue;

use crate::field::Prime;
use crate::field::number::push_decimal;
use crate::field::values::at_index;
use crate::text::{self, Line};

/// Fewer values than this are not worth another thread.
const SMALLEST_SHARE: usize = 1 << 12;

/// The length of each thread's share of `count` values.
fn share(count: usize) -> usize {
    count.div_ceil(Cpu::available_threads()).max(SMALLEST_SHARE)
}

/// `parse(index, item)` for each item, on all threads. The error is that of the first that fails.
fn parse_all<T: Sync>(
    items: &[T],
    parse: impl Fn(u64, &T) -> Result<U256> + Sync,
) -> Result<Vec<U256>> {
    let (mut values, share) = (vec![U256::ZERO; items.len()], share(items.len()));
    let shares = items.chunks(share).zip(values.chunks_mut(share)).zip((0..).step_by(share));
    let parsed =
        side_by_side(shares.collect(), |((items, values), first): ((_, &mut [_]), u64)| {
            let mut all = items.iter().zip(values).zip(first..);
            all.try_for_each(|((item, value), index)| {
                parse(index, item).map(|found| *value = found)
            })
        });
    parsed.into_iter().collect::<Result<()>>().map(|()| values)
}

/// The values of a file so far, each with the number of its line.
#[derive(Default)]
struct Column<'a> {
    cells: Vec<(u64, &'a str)>,
    /// Which of a line's cells they are in.
    position: usize,
    /// The first line whose cell is empty. Skipping it would shift the index of any later value.
    gap: Option<u64>,
}

impl<'a> Column<'a> {
    fn push(&mut self, number: u64, position: usize, cell: &'a str) -> Result<()> {
        let has_moved = !self.cells.is_empty() && position != self.position;
        if let Some(line) = self.gap.or(has_moved.then_some(number)) {
            let why = "the cell is empty: give it a value, or delete the line";
            return Err(Error::input(why).at_line(line));
        }
        self.position = position;
        self.cells.push((number, cell));
        Ok(())
    }

    fn push_line(&mut self, number: u64, line: Line<'a>) -> Result<()> {
        let mut filled = line.cells.into_iter().enumerate().filter(|(_, cell)| !cell.is_empty());
        match (filled.next(), filled.next()) {
            (Some((position, cell)), None) => return self.push(number, position, cell),
            (None, _) if text::is_comment(line.text.trim_start_matches('"')) => {}
            (None, _) => self.gap = self.gap.or(Some(number)),
            _ => {
                let why = "a line must hold one value, with no thousands separators";
                let why = Error::input(format!("{why}, and this is {}", text::show(line.text)));
                return Err(why.at_line(number));
            }
        }
        Ok(())
    }
}

/// In a table, a blank line is how a spreadsheet saves the empty cell of a single column.
pub fn from_lines(file: &str, is_table: bool, prime: &Prime, reduce: bool) -> Result<Vec<U256>> {
    let mut column = Column::default();
    for (whole, number) in text::split_lines(file).zip(1..) {
        // Nearly every line is a bare number, which needs no look at separators and quotes.
        if !whole.is_empty() && whole.bytes().fold(true, |all, c| all & c.is_ascii_alphanumeric()) {
            column.push(number, 0, whole)?;
        } else if is_table && whole.starts_with('#') && !whole.trim_end().contains([' ', '\t']) {
            // No comment, but a spreadsheet's error in some language, which is refused as a value.
            column.push(number, 0, whole)?;
        } else if let Some(line) = text::lines(whole).next() {
            column.push_line(number, line)?;
        } else if is_table {
            column.gap = column.gap.or(Some(number));
        }
    }
    parse_all(&column.cells, |index, (number, cell)| {
        let locate = |error| at_index(index, error).at_line(*number);
        prime.element(cell, reduce).map_err(locate)
    })
}

pub fn from_json(file: &str, prime: &Prime, reduce: bool) -> Result<Vec<U256>> {
    // As they are written, since a bare number would otherwise be rounded to a float.
    let items: Vec<&RawValue> = serde_json::from_str(file)
        .map_err(|why| Error::input(format!("this is not a JSON array of values: {why}")))?;
    parse_all(&items, |index, item| {
        let quoted = item.get().strip_circumfix('"', '"');
        let digits = quoted.unwrap_or(item.get()).trim();
        prime.element(digits, reduce).map_err(|error| at_index(index, error))
    })
}

/// `values` in decimal, each between `before` and `after`, in a few pieces.
pub fn spell(values: &[U256], before: &str, after: &str) -> Vec<String> {
    side_by_side(values.chunks(share(values.len())).collect(), |values: &[U256]| {
        let mut text = String::with_capacity(84 * values.len());
        for &value in values {
            text.push_str(before);
            push_decimal(&mut text, value);
            text.push_str(after);
        }
        text
    })
}

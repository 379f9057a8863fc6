//! Values as text, one to a line or in a JSON array.

use gpupool_kernels::modular::U256;
use gpupool_runtime::shards::side_by_side;
use gpupool_runtime::{Cpu, Error, Result};
use serde_json::value::RawValue;

use crate::field::Prime;
use crate::field::number::push_decimal;
use crate::field::values::at_index;
use crate::text;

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

pub fn from_lines(file: &str, prime: &Prime, reduce: bool) -> Result<Vec<U256>> {
    let (mut cells, mut number) = (Vec::new(), 0);
    for whole in file.lines() {
        // Nearly every line is a bare number, which needs no look at separators and quotes.
        if !whole.is_empty() && whole.bytes().fold(true, |all, c| all & c.is_ascii_alphanumeric()) {
            cells.push((number + 1, whole));
        } else {
            for line in text::lines(whole) {
                let number = number + line.number;
                let mut filled = line.cells.into_iter().filter(|cell| !cell.is_empty());
                cells.extend(filled.next().map(|cell| (number, cell)));
                if filled.next().is_some() {
                    let why = "a line must hold one value, with no thousands separators";
                    let why = Error::input(format!("{why}, and this is {}", text::show(line.text)));
                    return Err(why.at(format!("line {number}")));
                }
            }
            number += whole.matches('\r').count();
        }
        number += 1;
    }
    parse_all(&cells, |index, (number, cell)| {
        let locate = |error| at_index(index, error).at(format!("line {number}"));
        prime.element(cell, reduce).map_err(locate)
    })
}

pub fn from_json(file: &str, prime: &Prime, reduce: bool) -> Result<Vec<U256>> {
    // As they are written, since a bare number would otherwise be rounded to a float.
    let items: Vec<&RawValue> = serde_json::from_str(file)
        .map_err(|why| Error::input(format!("this is not a JSON array of values: {why}")))?;
    parse_all(&items, |index, item| {
        let quoted = item.get().strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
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

//! Files with one hexadecimal value to a line.

use std::path::Path;

use gpupool_runtime::buffer::Buffer;
use gpupool_runtime::{Error, Result};

use crate::text::{self, show};

/// Calls `take` with each line's number and digits. A blank line has none, and a comment is skipped.
pub(super) fn each_line(path: &Path, mut take: impl FnMut(u64, &str) -> Result<()>) -> Result<()> {
    let file = Buffer::of_file(path)?;
    let file = text::decode(file.host_bytes());
    for (line, number) in text::split_lines(&file).zip(1..) {
        let mut digits = line;
        if const_hex::check_raw(line) {
            // As nearly every line of a large file is.
        } else if text::is_comment(line.trim_start()) {
            continue;
        } else {
            let cells = text::lines(line).next().map(|line| line.cells).unwrap_or_default();
            let cell = cells.first().copied().unwrap_or("");
            digits = cell
                .strip_prefix("0x")
                .or(cell.strip_prefix("0X"))
                .filter(|rest| !rest.is_empty())
                .unwrap_or(cell);
            if cells.len() > 1 || !const_hex::check_raw(digits) {
                let cause =
                    format!("a line must hold one hexadecimal value, and this is {}", show(line));
                return Err(Error::input(cause).at_line(number).in_file(path));
            }
        }
        take(number, digits).map_err(|error| error.at_line(number).in_file(path))?;
    }
    Ok(())
}

/// Adds the bytes that `digits` spell.
pub(super) fn append(digits: &str, to: &mut Vec<u8>) -> Result<()> {
    let start = to.len();
    to.resize(start + digits.len() / 2, 0);
    let odd = |_| Error::input(format!("{} has an odd number of digits", show(digits)));
    const_hex::decode_to_slice(digits, &mut to[start..]).map_err(odd)
}

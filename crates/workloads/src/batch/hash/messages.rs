//! The rows to hash, of one length or of many.

use std::path::Path;

use gpupool_runtime::buffer::Buffer;
use gpupool_runtime::{Error, Result};

use crate::batch::{bytes, check_bytes, hex};
use crate::table::{Side, Table};

/// Rows of bytes.
pub struct Messages {
    /// The rows themselves, or else where each starts and ends in the side.
    pub(super) table: Table,
    pub(super) side: Option<Side>,
}

impl Messages {
    /// The rows of an array or a `.npy` file of `u8`.
    pub fn rows(rows: impl Into<Table>) -> Result<Self> {
        let mut table = rows.into();
        check_bytes(&mut table, "rows").map(|()| Self { table, side: None })
    }

    /// All of `data`, as one row.
    pub fn whole(data: Buffer) -> Self {
        Self { table: bytes(data.clone(), [1, data.len()]).into(), side: None }
    }

    /// Rows of `data` that start and end at `spans`, which ascend and do not overlap.
    pub fn spans(data: Buffer, spans: Vec<[u64; 2]>) -> Result<Self> {
        let (first, last) =
            (spans.first().map_or(0, |span| span[0]), spans.last().map_or(0, |span| span[1]));
        if !spans.as_flattened().is_sorted() || last > data.len() as u64 {
            return Err(Error::input("the rows' offsets must ascend, and lie within their data"));
        }
        Ok(match spans.first().map(|[start, end]| end - start) {
            // Rows of one length that follow one another need no spans.
            Some(width)
                if spans.iter().zip(0..).all(|(span, row)| {
                    *span == [first + row * width, first + (row + 1) * width]
                }) =>
            {
                let data = data.slice(first as usize..last as usize);
                Self { table: bytes(data, [spans.len(), width as usize]).into(), side: None }
            }
            _ => {
                let shape = [spans.len(), 16];
                Self {
                    table: bytes(Buffer::from_vec(spans), shape).into(),
                    side: Some(Side { data, width: None }),
                }
            }
        })
    }

    /// Rows of `data` that follow one another, and end at `ends`.
    pub fn joined(data: Vec<u8>, ends: impl IntoIterator<Item = usize>) -> Result<Self> {
        let span =
            |start: &mut u64, end: usize| Some([std::mem::replace(start, end as u64), end as u64]);
        Self::spans(Buffer::from_vec(data), ends.into_iter().scan(0, span).collect())
    }

    /// A copy of some rows.
    pub fn copied(rows: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut data = Vec::new();
        let end = |row: &[u8], data: &mut Vec<u8>| {
            data.extend_from_slice(row);
            data.len()
        };
        let ends: Vec<_> = rows.into_iter().map(|row| end(row.as_ref(), &mut data)).collect();
        Self::joined(data, ends).expect("the rows follow one another")
    }

    /// A file's lines, without their endings or a byte-order mark. UTF-16 is hashed as UTF-8.
    pub fn lines(path: impl AsRef<Path>) -> Result<Self> {
        let mut data = Buffer::of_file(path.as_ref())?;
        let text = data.host_bytes();
        match encoding_rs::Encoding::for_bom(text) {
            Some((_, 3)) => data = data.slice(3..data.len()),
            Some((encoding, mark)) => {
                let text =
                    encoding.decode_without_bom_handling_and_without_replacement(&text[mark..]);
                let text =
                    text.ok_or_else(|| Error::input("this UTF-16 text is damaged").in_file(path))?;
                data = Buffer::from_vec(text.into_owned().into_bytes());
            }
            None => {}
        }
        let (text, mut start) = (data.host_bytes(), 0);
        let ending = if memchr::memchr(b'\n', text).is_some() { b'\n' } else { b'\r' };
        let unended = text.last().is_some_and(|&byte| byte != ending).then_some(text.len());
        let span = |end: usize| {
            let line = std::mem::replace(&mut start, end + 1)..end;
            [line.start, end - usize::from(text[line].ends_with(b"\r"))].map(|offset| offset as u64)
        };
        let spans = memchr::memchr_iter(ending, text).chain(unended).map(span).collect();
        Self::spans(data, spans)
    }

    /// The bytes that each of a file's lines spells in hexadecimal.
    pub fn hex_lines(path: impl AsRef<Path>) -> Result<Self> {
        let (mut data, mut ends) = (Vec::new(), Vec::new());
        hex::each_line(path.as_ref(), |_, digits| {
            hex::append(digits, &mut data).map(|()| ends.push(data.len()))
        })?;
        Self::joined(data, ends)
    }
}

//! A file's lines, one at a time, through gzip if need be.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

use gpupool_runtime::{Error, Result, folders};

use super::gzip::Unpacked;
use crate::text;

/// How much of a file decides its format.
const HEAD_BYTES: u64 = 1 << 18;

pub(super) struct Input {
    path: PathBuf,
    head: Vec<u8>,
    rest: Box<dyn Read>,
}

/// The rest of a file whose start could not be read whole. Its error comes where that ends.
struct Failing(Option<io::Error>);

impl Read for Failing {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(self.0.take().unwrap_or(io::ErrorKind::UnexpectedEof.into()))
    }
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            let mut file = BufReader::with_capacity(1 << 16, folders::open_input(path)?);
            let mut rest: Box<dyn Read> = match file.fill_buf()? {
                [0x1f, 0x8b, ..] => Box::new(Unpacked::new(file)),
                _ => Box::new(file),
            };
            let mut head = Vec::new();
            if let Err(error) = rest.by_ref().take(HEAD_BYTES).read_to_end(&mut head) {
                rest = Box::new(Failing(Some(error)));
            }
            Ok(Self { path: path.into(), head, rest })
        };
        open().map_err(|error| Error::io(path, error))
    }

    /// The file's start, as text.
    pub fn head(&self) -> String {
        text::decode(&self.head).into()
    }

    /// The file's name, and its bytes.
    pub fn into_parts(self) -> (PathBuf, impl Read) {
        (self.path, Cursor::new(self.head).chain(self.rest))
    }

    /// Calls `take` with each line's number and text. Returns what puts an error at the last line.
    pub fn each_line(self, take: impl FnMut(u64, &str) -> Result<()>) -> Result<Place> {
        let (path, bytes) = self.into_parts();
        each_line(path, bytes, take)
    }
}

/// A file and a line.
pub(super) struct Place(pub PathBuf, pub u64);

impl Place {
    pub fn of(&self, error: Error) -> Error {
        error.at_line(self.1.max(1)).in_file(&self.0)
    }
}

pub(super) fn each_line(
    path: PathBuf,
    bytes: impl Read,
    take: impl FnMut(u64, &str) -> Result<()>,
) -> Result<Place> {
    let last = text::each_line(bytes, take).map_err(|error| error.in_file(&path))?;
    Ok(Place(path, last))
}

/// A number as it prints, below 2^31.
pub(super) fn plain_number(digits: &[u8]) -> Option<u32> {
    let digit = |number: u64, byte: &u8| {
        byte.is_ascii_digit().then(|| 10 * number + u64::from(byte - b'0'))
    };
    let is_plain = matches!(digits, [_] | [b'1'..=b'9', ..]) && digits.len() <= 10;
    let number = is_plain.then(|| digits.iter().try_fold(0, digit))??;
    (number < 1 << 31).then_some(number as u32)
}

/// The two numbers of a line that has only those and one `separator`, as most lines of a large file do.
pub(super) fn plain_pair(line: &str, separator: u8) -> Option<[u32; 2]> {
    let (first, rest) = line.as_bytes().split_at(line.bytes().position(|byte| byte == separator)?);
    Some([plain_number(first)?, plain_number(&rest[1..])?])
}

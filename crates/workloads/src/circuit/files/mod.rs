//! The file formats, which are told apart by their first bytes.

mod kmb;
mod kmx;
mod ops_bin;

use std::io::{self, BufRead, Read, Write};
use std::path::Path;

use gpupool_runtime::{Error, Result};

use super::op::Op;
use crate::text::choices;

/// The most ops in a circuit.
pub const MAX_OPS: u64 = 1 << 31;

/// The bytes of a file.
pub type Input<'a> = dyn BufRead + Send + 'a;

/// What a file is, as far as its first bytes tell.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Header {
    Kmx,
    Kmb,
    OpsBin { compressed: bool, ops: u64 },
}

impl Header {
    /// Returns with it what was read.
    pub fn read(input: &mut dyn BufRead) -> Result<(Self, Vec<u8>)> {
        let mut start = Vec::new();
        input.take(16).read_to_end(&mut start).map_err(unreadable)?;
        let header = match ops_bin::header(&start)? {
            Some(header) => header,
            None if start == kmb::MAGIC => Self::Kmb,
            None if start.starts_with(&[0x1f, 0x8b])
                || start.starts_with(&[0x28, 0xb5, 0x2f, 0xfd]) =>
            {
                return Err(Error::input("the file is compressed as a whole: unpack it first"));
            }
            None => Self::Kmx,
        };
        Ok((header, start))
    }
}

/// Gives `take` each op of a file in any of the formats, once the op is known to be valid. Returns
/// how many ops the file counts.
pub fn read(input: &mut Input, mut take: impl FnMut(&Op) -> Result<()>) -> Result<u64> {
    let take = |op: &Op| op.validate().and_then(|()| take(op));
    match Header::read(input)? {
        (Header::Kmx, start) => kmx::read(&mut start.chain(input), take),
        (Header::Kmb, _) => kmb::read(input, take),
        (Header::OpsBin { compressed, ops }, _) => ops_bin::read(input, compressed, ops, take),
    }
}

#[inline]
fn check_count(ops: u64) -> Result<()> {
    if ops <= MAX_OPS {
        return Ok(());
    }
    Err(Error::input(format!("{ops} ops are too many: the most is {MAX_OPS}")))
}

/// Only the system's own errors have a code. The others are a decoder's.
fn unreadable(error: io::Error) -> Error {
    if error.raw_os_error().is_some() { error.into() } else { Error::input(error) }
}

/// A format that can be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Text.
    Kmx,
    /// `ops.bin`, compressed.
    OpsBin,
    /// `ops.bin`, not compressed.
    RawOpsBin,
}

impl Format {
    /// `ops.bin` for a name that ends in `.bin`, and text for any other.
    pub fn of(path: &Path) -> Self {
        let is_binary = path.extension().is_some_and(|end| end.eq_ignore_ascii_case("bin"));
        if is_binary { Self::OpsBin } else { Self::Kmx }
    }

    /// Writes the ops that `ops` makes each time it is called.
    pub fn write<I: Iterator<Item = Op>>(
        self,
        ops: impl Fn() -> I,
        to: impl Write,
    ) -> io::Result<()> {
        let mut to = io::BufWriter::with_capacity(1 << 16, to);
        match self {
            Self::Kmx => ops().try_for_each(|op| writeln!(to, "{op}"))?,
            _ => ops_bin::write(self == Self::OpsBin, ops().count(), ops(), &mut to)?,
        }
        to.flush()
    }
}

choices!(Format, "a format" { Kmx = "kmx", OpsBin = "ops", RawOpsBin = "raw-ops" });

//! Witness files.

use gpupool_kernels::field::ELEMENT_BYTES;
use gpupool_runtime::buffer::Buffer;
use gpupool_runtime::{Error, Result};

use super::container::Container;
use crate::field::{Prime, number};

pub const MAGIC: &[u8] = b"wtns";
const VERSION: u32 = 2;
const HEADER: u32 = 1;
const VALUES: u32 = 2;

/// The values in `file`, which must be for `prime`.
pub fn values(file: &Buffer, prime: &Prime) -> Result<Buffer> {
    let container = Container::open(file.host_bytes(), MAGIC, VERSION)?;
    let (mut header, _) = container.section(HEADER, "the header")?;
    let ((width, found), count) = (header.field()?, header.u32()?);
    header.finish()?;
    if found != *prime {
        return Err(Error::input(format!("its prime is that of {found}, and not of {prime}")));
    }
    let (mut section, range) = container.section(VALUES, "the section of values")?;
    let bytes = section.bytes(u64::from(count) * width as u64)?;
    section.finish()?;
    Ok(match width {
        ELEMENT_BYTES => file.slice(range),
        _ => Buffer::from_vec(bytes.chunks(width).map(number::widen).collect()),
    })
}

/// All of a file that comes before its `count` values.
pub fn header(prime: &Prime, count: u64) -> Result<Vec<u8>> {
    let short =
        u32::try_from(count).map_err(|_| Error::input("a .wtns file has under 2^32 values"))?;
    let section = |kind: u32, len: u64| [&kind.to_le_bytes()[..], &len.to_le_bytes()].concat();
    let width = ELEMENT_BYTES as u32;
    let fields =
        [&width.to_le_bytes()[..], &prime.value().to_le_bytes(), &short.to_le_bytes()].concat();
    let start = [MAGIC, &VERSION.to_le_bytes(), &2u32.to_le_bytes()].concat();
    let (header, values) =
        (section(HEADER, fields.len() as u64), section(VALUES, count * u64::from(width)));
    Ok([start, header, fields, values].concat())
}

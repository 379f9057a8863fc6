//! Reads a file of values, in whichever format its name or its first bytes show.

use std::io::Cursor;
use std::path::Path;

use gpupool_kernels::field::ELEMENT_BYTES;
use gpupool_runtime::buffer::Buffer;
use gpupool_runtime::{Error, Result};

use super::{ByteOrder, Format, Reading, big_endian, extension, no_byte_order, text};
use crate::field::circom::wtns;
use crate::field::values::check_limbs;
use crate::field::{Prime, Values};
use crate::npy;

impl Values {
    /// A `.wtns`, `.npy`, JSON, text or raw file. Text is parsed now, and the others as they are used.
    pub fn read(path: impl AsRef<Path>, prime: &Prime, reading: Reading) -> Result<Self> {
        let path = path.as_ref();
        let buffer = elements(path, Buffer::of_file(path)?, prime, reading);
        let name = path.display().to_string();
        let buffer = buffer.map_err(|error| error.in_file(path))?;
        Ok(Self { buffer, name: Some(name), reduce: reading.reduce })
    }
}

fn elements(path: &Path, file: Buffer, prime: &Prime, reading: Reading) -> Result<Buffer> {
    let bytes = file.host_bytes();
    let format = match (Format::named(path, reading.byte_order), reading.byte_order) {
        _ if bytes.starts_with(npy::MAGIC) => Format::Npy,
        // A record may start with four letters by chance.
        (Ok(Some(raw @ Format::Raw(_))), _) => raw,
        _ if bytes.starts_with(wtns::MAGIC) => Format::Wtns,
        // The byte order may be meant for another file.
        (Ok(None), Some(_)) if looks_like_text(bytes) => Format::Text,
        (named, order) => named?.or(order.map(Format::Raw)).unwrap_or(Format::Text),
    };
    match format {
        Format::Wtns => wtns::values(&file, prime),
        Format::Npy => limbs(&file),
        Format::Raw(_) if !bytes.len().is_multiple_of(ELEMENT_BYTES) => Err(Error::input(format!(
            "its {} bytes are not a whole number of 32-byte records",
            bytes.len()
        ))),
        Format::Raw(ByteOrder::Little) => Ok(file),
        Format::Raw(ByteOrder::Big) => Ok(big_endian::input(file)),
        Format::Json | Format::Text => {
            let decoded = crate::text::decode(bytes);
            if decoded.chars().take(256).any(|c| c == '\0') {
                return Err(no_byte_order().at("this is not text"));
            }
            let values = if format == Format::Json || decoded.trim_start().starts_with(['[', '{']) {
                text::from_json(&decoded, prime, reading.reduce)
            } else {
                let is_table = matches!(&*extension(path), "csv" | "tsv");
                text::from_lines(&decoded, is_table, prime, reading.reduce)
            };
            values.map(Buffer::from_vec)
        }
    }
}

/// Whether the start of a file is all printable, as records of numbers next to never are.
fn looks_like_text(bytes: &[u8]) -> bool {
    let start = crate::text::decode(&bytes[..bytes.len().min(4096)]);
    start.chars().all(|c| c.is_ascii_graphic() || c.is_ascii_whitespace())
}

fn limbs(file: &Buffer) -> Result<Buffer> {
    let bytes = file.host_bytes();
    let header = npy::Header::read(&mut Cursor::new(bytes))?;
    check_limbs(header.element, &header.shape)?;
    let (start, count) = (header.offset as usize, header.shape[0] as usize);
    let body = start..start + count * ELEMENT_BYTES;
    if !header.fortran_order && !header.swapped {
        return Ok(file.slice(body));
    }
    let stored = bytes[body].as_chunks::<8>().0;
    let place = |limb: usize| if header.fortran_order { limb % 4 * count + limb / 4 } else { limb };
    let mut ordered: Vec<_> = (0..4 * count).map(|limb| stored[place(limb)]).collect();
    header.to_native(ordered.as_flattened_mut());
    Ok(Buffer::from_vec(ordered))
}

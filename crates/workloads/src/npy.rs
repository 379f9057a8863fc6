//! The header of NumPy's `.npy` files.

use std::io::{Read, Seek, SeekFrom};

use gpupool_runtime::{Error, Result};
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

use crate::Element;

pub const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy itself refuses headers above 10,000 bytes.
const MAX_HEADER_BYTES: u64 = 1 << 16;

/// What a file holds, and where.
pub struct Header {
    pub element: Element,
    pub shape: Vec<u64>,
    /// Whether the first index varies fastest.
    pub fortran_order: bool,
    /// Whether each number's bytes are in the reverse of this machine's order.
    pub swapped: bool,
    /// Where the elements start.
    pub offset: u64,
}

impl Header {
    /// Reads the header, and checks that the file has all the data that it promises.
    pub fn read(file: &mut (impl Read + Seek)) -> Result<Self> {
        let unreadable =
            |why: std::io::Error| Error::input(format!("this is not a readable .npy file: {why}"));
        let header = NpyHeader::from_reader(file.take(MAX_HEADER_BYTES)).map_err(unreadable)?;
        let unsupported =
            || Error::input(format!("the type {} is not a plain number", header.dtype().descr()));
        let DType::Plain(plain) = header.dtype() else { return Err(unsupported()) };
        let element = match (plain.type_char(), plain.size_field()) {
            (TypeChar::Bool, 1) => Element::Bool,
            (TypeChar::Int, 1) => Element::I8,
            (TypeChar::Int, 2) => Element::I16,
            (TypeChar::Int, 4) => Element::I32,
            (TypeChar::Int, 8) => Element::I64,
            (TypeChar::Uint, 1) => Element::U8,
            (TypeChar::Uint, 2) => Element::U16,
            (TypeChar::Uint, 4) => Element::U32,
            (TypeChar::Uint, 8) => Element::U64,
            (TypeChar::Float, 2) => Element::F16,
            (TypeChar::Float, 4) => Element::F32,
            (TypeChar::Float, 8) => Element::F64,
            (TypeChar::Complex, 8) => Element::C64,
            (TypeChar::Complex, 16) => Element::C128,
            _ => return Err(unsupported()),
        };
        let offset = file.stream_position().map_err(unreadable)?;
        let present = file.seek(SeekFrom::End(0)).map_err(unreadable)? - offset;
        let promised =
            header.shape().iter().fold(element.size() as u64, |bytes, &n| bytes.saturating_mul(n));
        if present < promised {
            return Err(Error::input(format!(
                "the file is cut off: its header promises {promised} bytes of data, and it has {present}"
            )));
        }
        Ok(Self {
            element,
            shape: header.shape().to_vec(),
            fortran_order: header.order() == Order::Fortran,
            swapped: ![Endianness::of_machine(), Endianness::Irrelevant]
                .contains(&plain.endianness()),
            offset,
        })
    }

    /// Puts elements that were read from the file in this machine's byte order.
    pub fn to_native(&self, elements: &mut [u8]) {
        if self.swapped {
            let number = self.element.parts().0.size();
            elements.chunks_exact_mut(number).for_each(<[u8]>::reverse);
        }
    }
}

/// The header of a file of `element`s in this `shape`, row by row.
pub fn header(element: Element, [rows, width]: [u64; 2]) -> Vec<u8> {
    header_with(element, &format!("({rows}, {width})"))
}

/// The header of a file of `count` `element`s, in one dimension.
pub fn flat_header(element: Element, count: u64) -> Vec<u8> {
    header_with(element, &format!("({count},)"))
}

fn header_with(element: Element, shape: &str) -> Vec<u8> {
    let kind = match element.name().as_bytes()[0] {
        _ if element == Element::Bool => 'b',
        first => first.into(),
    };
    let order = if cfg!(target_endian = "little") { '<' } else { '>' };
    let fields = format!(
        "{{'descr': '{order}{kind}{}', 'fortran_order': False, 'shape': {shape}, }}",
        element.size()
    );
    // Version 1.0, and 118 more bytes, which put the data at a multiple of 64.
    [MAGIC, &[1, 0, 118, 0], format!("{fields:<117}\n").as_bytes()].concat()
}

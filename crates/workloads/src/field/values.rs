//! Plain values as they come in, before anything has checked them against a prime.

use gpupool_kernels::field::ELEMENT_BYTES;
use gpupool_kernels::modular::U256;
use gpupool_runtime::buffer::{Buffer, Place};
use gpupool_runtime::{Error, Result};

use crate::Element;
use crate::table::Array;

/// Plain 256-bit integers, on the host, on a card or in a file.
#[derive(Clone, Debug)]
pub struct Values {
    /// 32 little-endian bytes each.
    pub(super) buffer: Buffer,
    /// What errors call them.
    pub(super) name: Option<String>,
    pub(super) reduce: bool,
}

impl Values {
    pub(super) fn new(buffer: Buffer) -> Self {
        Self { buffer, name: None, reduce: false }
    }

    /// The rows of an `[n, 4]` array of 64-bit limbs, low first. Signed limbs count by their bits.
    pub fn from_limbs(limbs: &Array) -> Result<Self> {
        check_limbs(limbs.element, &limbs.shape.map(|length| length as u64))?;
        Ok(Self::new(match limbs.location() {
            // A kernel loads 16 bytes at once.
            (place @ Place::Cuda(_), address) if !address.is_multiple_of(16) => {
                limbs.buffer.copy_to(place)?
            }
            _ => limbs.buffer.clone(),
        }))
    }

    /// Says whether a value at or above the prime stands for its residue. By default it is an error.
    #[must_use]
    pub fn reduced(self, reduce: bool) -> Self {
        Self { reduce, ..self }
    }

    pub(super) fn count(&self) -> u64 {
        (self.buffer.len() / ELEMENT_BYTES) as u64
    }

    /// Names the values, and one of them, in an error.
    pub(super) fn locate(&self, index: u64, error: Error) -> Error {
        self.name.iter().fold(at_index(index, error), Error::at)
    }
}

impl From<Vec<U256>> for Values {
    fn from(values: Vec<U256>) -> Self {
        Self::new(Buffer::from_vec(values))
    }
}

pub(super) fn at_index(index: u64, error: Error) -> Error {
    error.at(format!("index {index}"))
}

pub(super) fn check_limbs(element: Element, shape: &[u64]) -> Result<()> {
    match (element, shape) {
        (Element::U64 | Element::I64, [_, 4]) => Ok(()),
        _ => Err(Error::input(format!(
            "the array is {} {shape:?}, and limbs must be uint64 [n, 4], low first",
            element.name()
        ))),
    }
}

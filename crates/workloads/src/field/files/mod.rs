//! Files of field elements.

pub(super) mod big_endian;
mod evaluation;
mod read;
mod text;
mod write;

use std::path::Path;

pub use evaluation::{Evaluated, Evaluation};
use gpupool_runtime::{Error, Result};
use serde::Serialize;

use crate::text::choices;

/// The order of the 32 bytes in a raw record. Nothing in such a file shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum ByteOrder {
    /// Low byte first, as arkworks and circom write.
    Little,
    /// High byte first, as gnark and Ethereum write.
    Big,
}

choices!(ByteOrder, "a byte order" {
    Little = "little" | "le" | "little-endian",
    Big = "big" | "be" | "big-endian",
});

/// How to read a file of values.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    /// That of raw records, which need it.
    pub byte_order: Option<ByteOrder>,
    /// Whether a value at or above the prime stands for its residue. By default it is an error.
    pub reduce: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
enum Format {
    Wtns,
    Npy,
    Json,
    Text,
    Raw(ByteOrder),
}

impl Format {
    /// The format that a file's extension stands for, if any.
    fn named(path: &Path, byte_order: Option<ByteOrder>) -> Result<Option<Self>> {
        Ok(Some(match &*extension(path) {
            "wtns" => Self::Wtns,
            "npy" => Self::Npy,
            "json" => Self::Json,
            "txt" | "csv" | "tsv" => Self::Text,
            "bin" | "raw" => Self::Raw(byte_order.ok_or_else(no_byte_order)?),
            _ => return Ok(None),
        }))
    }
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn no_byte_order() -> Error {
    Error::input("raw 32-byte records need their byte order: give --byte-order little or big")
}

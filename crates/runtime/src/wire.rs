//! How descriptions, partial results and saved state become bytes.

use serde::{Deserialize, Serialize, Serializer};

use crate::{Error, ErrorKind, Result};

/// The bytes of `value`.
///
/// # Panics
/// If `value` holds a sequence of unknown length, which no derived `Serialize` does.
pub fn encode<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    postcard::to_vec(value).expect("plain data can be serialised")
}

/// The value that [`encode`] turned into `bytes`.
pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    postcard::from_bytes_exact(bytes)
        .map_err(|error| Error::new(ErrorKind::Fault, format!("malformed job data: {error}")))
}

/// Writes a JSON field as a string, because many readers round numbers above 2^53.
pub fn as_string<S: Serializer>(value: &impl std::fmt::Display, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(value)
}

/// The same for a count that is read again.
pub(crate) mod decimal {
    use serde::{Deserialize, Deserializer, de::Error};

    pub use super::as_string as serialize;

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<u128, D::Error> {
        String::deserialize(from)?.parse().map_err(Error::custom)
    }
}

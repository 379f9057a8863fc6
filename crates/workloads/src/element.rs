//! The numeric types that arrays and files hold.

use serde::{Deserialize, Serialize};

/// The type of an array's elements, in this machine's byte order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Element {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    BF16,
    F32,
    F64,
    /// Two `F32`.
    C64,
    /// Two `F64`.
    C128,
}

impl Element {
    /// Bytes in one element.
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 | Self::C64 => 8,
            Self::C128 => 16,
        }
    }

    /// Whether it has an imaginary part.
    pub fn is_complex(self) -> bool {
        matches!(self, Self::C64 | Self::C128)
    }

    /// The exact value of an integer element.
    pub(crate) fn integer(self, bytes: &[u8]) -> Option<i128> {
        use bytemuck::pod_read_unaligned as read;
        Some(match self {
            Self::Bool => (bytes[0] != 0).into(),
            Self::I8 => read::<i8>(bytes).into(),
            Self::I16 => read::<i16>(bytes).into(),
            Self::I32 => read::<i32>(bytes).into(),
            Self::I64 => read::<i64>(bytes).into(),
            Self::U8 => bytes[0].into(),
            Self::U16 => read::<u16>(bytes).into(),
            Self::U32 => read::<u32>(bytes).into(),
            Self::U64 => read::<u64>(bytes).into(),
            _ => return None,
        })
    }

    /// The value of an element that is not complex.
    #[inline]
    pub(crate) fn real(self, bytes: &[u8]) -> f64 {
        use bytemuck::pod_read_unaligned as read;
        match self {
            Self::F16 => half::f16::from_bits(read(bytes)).into(),
            Self::BF16 => half::bf16::from_bits(read(bytes)).into(),
            Self::F32 => read::<f32>(bytes).into(),
            Self::F64 => read(bytes),
            _ => self.integer(bytes).map_or(f64::NAN, |value| value as f64),
        }
    }
}

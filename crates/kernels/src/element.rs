//! The numeric types that arrays and files hold.

use bytemuck::Contiguous;

/// The type of an array's elements, in this machine's byte order. The numbers travel in jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Contiguous)]
#[repr(u8)]
#[allow(missing_docs)]
pub enum Element {
    Bool = 0,
    I8 = 1,
    I16 = 2,
    I32 = 3,
    I64 = 4,
    U8 = 5,
    U16 = 6,
    U32 = 7,
    U64 = 8,
    F16 = 9,
    BF16 = 10,
    F32 = 11,
    F64 = 12,
    /// Two `F32`.
    C64 = 13,
    /// Two `F64`.
    C128 = 14,
}

impl Element {
    /// Bytes in one element.
    #[inline(always)]
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 | Self::C64 => 8,
            Self::C128 => 16,
        }
    }

    /// The type of its real part, and the number of parts.
    #[inline(always)]
    pub fn parts(self) -> (Self, usize) {
        match self {
            Self::C64 => (Self::F32, 2),
            Self::C128 => (Self::F64, 2),
            _ => (self, 1),
        }
    }

    /// Whether it has an imaginary part.
    pub fn is_complex(self) -> bool {
        self.parts().1 == 2
    }

    /// NumPy's name for it.
    pub fn name(self) -> &'static str {
        const NAMES: [&str; 15] = [
            "bool",
            "int8",
            "int16",
            "int32",
            "int64",
            "uint8",
            "uint16",
            "uint32",
            "uint64",
            "float16",
            "bfloat16",
            "float32",
            "float64",
            "complex64",
            "complex128",
        ];
        NAMES[self as usize]
    }

    /// The element that NumPy calls `name`, or Rust.
    pub fn named(name: &str) -> Option<Self> {
        let digits = name.trim_start_matches(char::is_alphabetic);
        let short = |full: &str| {
            name.len() == digits.len() + 1
                && full[..1] == name[..1]
                && full.trim_start_matches(char::is_alphabetic) == digits
        };
        let mut all = (0..=Self::MAX_VALUE).filter_map(Self::from_integer);
        all.find(|element| element.name() == name || name.is_ascii() && short(element.name()))
    }

    /// The exact value of the integer at the start of `bytes`.
    pub fn integer(self, bytes: &[u8]) -> Option<i128> {
        match self {
            Self::I64 => Some(i64::from_ne_bytes(first(bytes)).into()),
            Self::U64 => Some(u64::from_ne_bytes(first(bytes)).into()),
            Self::F16 | Self::BF16 | Self::F32 | Self::F64 | Self::C64 | Self::C128 => None,
            _ => Some(self.real(bytes) as i128),
        }
    }

    /// The value, or the real part, of the element at the start of `bytes`.
    #[inline(always)]
    pub fn real(self, bytes: &[u8]) -> f64 {
        match self {
            Self::Bool => u8::from(bytes[0] != 0).into(),
            Self::I8 => (bytes[0] as i8).into(),
            Self::I16 => i16::from_ne_bytes(first(bytes)).into(),
            Self::I32 => i32::from_ne_bytes(first(bytes)).into(),
            Self::I64 => i64::from_ne_bytes(first(bytes)) as f64,
            Self::U8 => bytes[0].into(),
            Self::U16 => u16::from_ne_bytes(first(bytes)).into(),
            Self::U32 => u32::from_ne_bytes(first(bytes)).into(),
            Self::U64 => u64::from_ne_bytes(first(bytes)) as f64,
            Self::F16 => from_half(u16::from_ne_bytes(first(bytes))).into(),
            Self::BF16 => f32::from_bits(u32::from(u16::from_ne_bytes(first(bytes))) << 16).into(),
            Self::F32 | Self::C64 => f32::from_ne_bytes(first(bytes)).into(),
            Self::F64 | Self::C128 => f64::from_ne_bytes(first(bytes)),
        }
    }
}

#[inline(always)]
fn first<const N: usize>(bytes: &[u8]) -> [u8; N] {
    *bytes.first_chunk().unwrap_or(&[0xff; N])
}

#[inline(always)]
fn from_half(bits: u16) -> f32 {
    let (sign, rest) = (u32::from(bits & 0x8000) << 16, u32::from(bits & 0x7fff) << 13);
    if bits & 0x7c00 == 0x7c00 {
        return f32::from_bits(sign | rest | 0x7f80_0000);
    }
    // The product moves the exponent's bias from 15 to 127, and is right for subnormals too.
    f32::from_bits(sign | rest) * f32::from_bits((127 + 112) << 23)
}

//! Element types as DLPack and NumPy name them.

use dlpark::ffi::{DLDataType, DLDataTypeCode as Code};
use gpupool::Element;

/// Each element, with its DLPack code and NumPy's letter for its kind.
const KINDS: [(Element, Code, u8); 15] = [
    (Element::F32, Code::FLOAT, b'f'),
    (Element::F64, Code::FLOAT, b'f'),
    (Element::F16, Code::FLOAT, b'f'),
    (Element::BF16, Code::BFLOAT, 0),
    (Element::C64, Code::COMPLEX, b'c'),
    (Element::C128, Code::COMPLEX, b'c'),
    (Element::Bool, Code::BOOL, b'b'),
    (Element::I8, Code::INT, b'i'),
    (Element::I16, Code::INT, b'i'),
    (Element::I32, Code::INT, b'i'),
    (Element::I64, Code::INT, b'i'),
    (Element::U8, Code::UINT, b'u'),
    (Element::U16, Code::UINT, b'u'),
    (Element::U32, Code::UINT, b'u'),
    (Element::U64, Code::UINT, b'u'),
];

pub fn from_numpy(kind: u8, bytes: usize) -> Option<Element> {
    KINDS
        .iter()
        .find(|(element, _, letter)| *letter == kind && element.size() == bytes)
        .map(|found| found.0)
}

pub fn from_dlpack(dtype: DLDataType) -> Option<Element> {
    KINDS.iter().map(|kind| kind.0).find(|&element| to_dlpack(element).matches(dtype))
}

pub fn to_dlpack(element: Element) -> DLDataType {
    let (_, code, _) =
        KINDS.iter().find(|kind| kind.0 == element).expect("every element is listed");
    DLDataType::scalar(*code, 8 * element.size() as u8)
}

//! Arrays in memory: dense ones of gpupool's own, and other libraries' with any strides.

use std::sync::Arc;

use bytemuck::Pod;
use gpupool_kernels::real::Complex;
use gpupool_runtime::buffer::{Buffer, Output, Owner, Place};
use gpupool_runtime::{Error, Result};

use super::convert::{Converted, float_for};
use super::{Origin, Table, gather};
use crate::Element;

/// A Rust type that an array can hold.
pub trait Scalar: Pod + Send + Sync {
    /// Its tag.
    const ELEMENT: Element;
}

macro_rules! scalars {
    ($($type:ty = $element:ident),*) => {
        $(impl Scalar for $type { const ELEMENT: Element = Element::$element; })*
    };
}
scalars!(i8 = I8, i16 = I16, i32 = I32, i64 = I64, u8 = U8, u16 = U16, u32 = U32, u64 = U64);
scalars!(f32 = F32, f64 = F64, Complex<f32> = C64, Complex<f64> = C128);

/// Rows that follow one another, in host memory or on a card. Clones share the memory.
#[derive(Clone, Debug)]
pub struct Array {
    pub(crate) buffer: Buffer,
    pub(crate) element: Element,
    pub(crate) shape: [usize; 2],
}

impl Array {
    /// `values`, cut into rows of `width`, without a copy.
    pub fn from_vec<T: Scalar>(values: Vec<T>, width: usize) -> Result<Self> {
        if width == 0 || !values.len().is_multiple_of(width) {
            return Err(Error::input(format!(
                "{} values do not make rows of {width}",
                values.len()
            )));
        }
        Ok(Self {
            shape: [values.len() / width, width],
            element: T::ELEMENT,
            buffer: Buffer::from_vec(values),
        })
    }

    /// The rows, and the elements in each.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// The elements' type.
    pub fn element(&self) -> Element {
        self.element
    }

    /// The memory.
    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    /// Where the memory is, and its address.
    pub fn location(&self) -> (Place, u64) {
        self.buffer.location().expect("an array is in memory")
    }

    /// The elements, if they are on the host and of this type.
    pub fn as_slice<T: Scalar>(&self) -> Option<&[T]> {
        let bytes = self.buffer.as_host().filter(|_| T::ELEMENT == self.element)?;
        bytemuck::try_cast_slice(bytes).ok().or(bytes.is_empty().then_some(&[]))
    }

    /// A copy at `place` of some arrays of one type and width, one after the other.
    pub fn concatenate(arrays: &[Self], place: Place) -> Result<Self> {
        let alike = |first: &&Self| {
            arrays
                .iter()
                .all(|array| (array.element, array.shape[1]) == (first.element, first.shape[1]))
        };
        let first =
            arrays.first().filter(alike).ok_or_else(|| Error::input("the arrays are not alike"))?;
        let whole = Output::allocate(place, arrays.iter().map(|array| array.buffer.len()).sum())?;
        let mut start = 0;
        for Self { buffer, .. } in arrays {
            buffer.settle()?;
            // SAFETY: the parts follow one another.
            unsafe { whole.part(start..start + buffer.len()) }.fill_from(buffer)?;
            start += buffer.len();
        }
        let shape = [arrays.iter().map(|array| array.shape[0]).sum(), first.shape[1]];
        Ok(Self { buffer: whole.buffer().clone(), element: first.element, shape })
    }

    /// The array in host memory, copied only if it is not there.
    pub fn to_host(&self) -> Result<Self> {
        Ok(Self { buffer: self.buffer.to_host()?, ..*self })
    }
}

impl From<Array> for Table {
    fn from(Array { buffer, element, shape: [rows, width] }: Array) -> Self {
        Self {
            rows: rows as u64,
            width,
            element,
            memory: Some(buffer.clone()),
            origin: Origin::Dense(buffer),
            flat: false,
            as_given: true,
            problem: None,
            path: None,
        }
    }
}

/// An array of up to two dimensions, in any layout.
#[derive(Clone)]
pub struct View {
    /// From the lowest byte of any element to the highest.
    pub(super) buffer: Buffer,
    /// Where the first row's first element is in the buffer.
    pub(super) first: usize,
    pub(super) element: Element,
    pub(super) shape: [usize; 2],
    /// In bytes.
    pub(super) strides: [isize; 2],
    /// Whether each number's bytes are in the reverse of this machine's order.
    pub(super) swapped: bool,
    pub(super) flat: bool,
}

/// Any list of lengths or strides as those of rows and columns.
pub(super) fn two_dimensions<T: Copy + std::fmt::Debug>(list: &[T], missing: T) -> Result<[T; 2]> {
    match *list {
        [] => Ok([missing, missing]),
        [columns] => Ok([missing, columns]),
        [rows, columns] => Ok([rows, columns]),
        _ => Err(Error::input(format!(
            "the array's shape is {list:?}: reshape it to one row for each sample"
        ))),
    }
}

impl View {
    pub(super) fn dense(buffer: Buffer, element: Element, shape: [usize; 2]) -> Self {
        let strides = [(shape[1] * element.size()) as isize, element.size() as isize];
        Self { buffer, first: 0, element, shape, strides, swapped: false, flat: false }
    }

    /// Another library's array, whose first element is at `address`. `strides` are in bytes.
    ///
    /// # Safety
    /// Every element must stay valid until `owner` is dropped, and unchanged while a job reads it.
    pub unsafe fn borrow(
        (place, address): (Place, u64),
        element: Element,
        shape: &[usize],
        strides: &[isize],
        owner: Owner,
    ) -> Result<Self> {
        let (flat, shape, strides) =
            (shape.len() < 2, two_dimensions(shape, 1)?, two_dimensions(strides, 0)?);
        let reach = [0, 1].map(|axis| (shape[axis] as isize - 1) * strides[axis]);
        let (first, len) = match shape.contains(&0) {
            true => (0, 0),
            false => (
                -(reach[0].min(0) + reach[1].min(0)) as usize,
                reach[0].unsigned_abs() + reach[1].unsigned_abs() + element.size(),
            ),
        };
        // SAFETY: the caller's promise. An array's elements lie in one allocation.
        let buffer = unsafe { Buffer::borrow(place, address - first as u64, len, owner) };
        Ok(Self { buffer, first, element, shape, strides, swapped: false, flat })
    }

    /// The view as an array, if its rows follow one another and its elements are aligned.
    pub fn as_array(&self) -> Option<Array> {
        let aligned = self.buffer.location().is_some_and(|(_, address)| {
            address.is_multiple_of(self.element.parts().0.size() as u64)
        });
        (aligned && self.is_dense()).then(|| Array {
            buffer: self.buffer.clone(),
            element: self.element,
            shape: self.shape,
        })
    }

    fn is_dense(&self) -> bool {
        let dense = Self::dense(self.buffer.clone(), self.element, self.shape).strides;
        let follows = |axis: usize| self.shape[axis] <= 1 || self.strides[axis] == dense[axis];
        !self.swapped && (self.shape.contains(&0) || follows(0) && follows(1))
    }

    /// The rows as dense floats. On the host they are converted as they are read.
    pub(super) fn to_floats(&self) -> Result<Buffer> {
        let len = (self.shape[0].checked_mul(self.shape[1]))
            .and_then(|count| count.checked_mul(float_for(self.element).size()))
            .ok_or_else(|| Error::input("the array is too large"))?;
        match self.buffer.location() {
            Some((Place::Cuda(card), address)) => gather::on_card(self, card, address, len),
            _ => Ok(Buffer::stored(Arc::new(Converted(self.clone())), len)),
        }
    }
}

impl TryFrom<View> for Table {
    type Error = Error;

    fn try_from(view: View) -> Result<Self> {
        let as_it_is =
            view.as_array().is_some() || view.buffer.location().is_none() && view.is_dense();
        let (buffer, element) = match as_it_is {
            true => (view.buffer.clone(), view.element),
            false => (view.to_floats()?, float_for(view.element)),
        };
        // A flat list of nothing is no rows, and not one empty row.
        let rows = if view.flat && view.shape[1] == 0 { 0 } else { view.shape[0] as u64 };
        Ok(Self {
            rows,
            width: view.shape[1],
            element,
            origin: Origin::Dense(buffer),
            flat: view.flat,
            path: None,
            memory: Some(view.buffer),
            as_given: element == view.element,
            problem: None,
        })
    }
}

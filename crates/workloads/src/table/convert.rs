//! Turns elements of any type and layout into dense floats, on the host.

use gpupool_runtime::Result;
use gpupool_runtime::buffer::Store;

use super::View;
use crate::Element;

/// The narrowest of the 32- and 64-bit float types that holds `element`.
pub(super) fn float_for(element: Element) -> Element {
    match element {
        Element::F32 | Element::C64 | Element::C128 => element,
        _ if element.size() <= 2 => Element::F32,
        _ => Element::F64,
    }
}

/// Evenly spaced real numbers in some bytes.
#[derive(Clone, Copy)]
pub(super) struct Line {
    pub element: Element,
    pub first: usize,
    pub stride: isize,
}

impl Line {
    fn at(self, index: usize) -> usize {
        self.first.wrapping_add_signed(index as isize * self.stride)
    }
}

/// Copies `count` numbers from one line to another, which is of `F32` or `F64`.
pub(super) fn copy_line(
    count: usize,
    (source, from): (&[u8], Line),
    (target, to): (&mut [u8], Line),
) {
    // Each use has a constant type, so that the loop does not ask which it is.
    macro_rules! copy {
        ($($element:ident)*) => {
            match (from.element, to.element) {
                $(
                    (Element::$element, Element::F32) => copy!(Element::$element => f32),
                    (Element::$element, _) => copy!(Element::$element => f64),
                )*
                (other, Element::F32) => copy!(other => f32),
                (other, _) => copy!(other => f64),
            }
        };
        ($element:expr => $float:ty) => {
            for index in 0..count {
                let value = $element.real(&source[from.at(index)..]) as $float;
                target[to.at(index)..][..size_of::<$float>()].copy_from_slice(&value.to_ne_bytes());
            }
        };
    }
    let size = to.element.size();
    if from.element == to.element && [from.stride, to.stride] == [size as isize; 2] {
        return target[to.first..][..count * size]
            .copy_from_slice(&source[from.first..][..count * size]);
    }
    copy!(F32 F64 U8 I32 I64 F16);
}

/// A view on the host or in a file, read as dense floats.
pub(super) struct Converted(pub View);

impl Converted {
    /// Converts the elements from number `first` on. The source is in this machine's byte order.
    fn convert(view: &View, source: &[u8], first: usize, target: &mut [u8]) {
        let ((part, parts), float) = (view.element.parts(), float_for(view.element));
        let (width, [row_stride, stride]) = (view.shape[1], view.strides);
        let (mut index, end) = (first, first + target.len() / float.size());
        while index < end {
            let (row, column) = (index / width, index % width);
            let start = view
                .first
                .wrapping_add_signed(row as isize * row_stride + column as isize * stride);
            let mut copy = |count, from: (usize, isize), to: (usize, usize)| {
                for k in 0..parts {
                    let from =
                        Line { element: part, first: from.0 + k * part.size(), stride: from.1 };
                    let first = (index - first + to.0) * float.size() + k * float.size() / parts;
                    let to = Line {
                        element: float.parts().0,
                        first,
                        stride: (to.1 * float.size()) as isize,
                    };
                    copy_line(count, (source, from), (target, to));
                }
            };
            // A column-major array is read a few rows at a time, down its columns.
            let rows = ((end - index) / width).min(32);
            if column == 0 && rows > 1 && row_stride.abs() < stride.abs() {
                (0..width).for_each(|k| {
                    copy(
                        rows,
                        (start.wrapping_add_signed(k as isize * stride), row_stride),
                        (k, width),
                    )
                });
                index += rows * width;
            } else {
                let count = (width - column).min(end - index);
                copy(count, (start, stride), (0, 1));
                index += count;
            }
        }
    }
}

impl Store for Converted {
    fn read(&self, offset: usize, to: &mut [u8]) -> Result<()> {
        let (view, size) = (&self.0, float_for(self.0.element).size());
        let (first, count) = (offset / size, (offset + to.len()).div_ceil(size) - offset / size);
        if count * size != to.len() {
            let mut whole = vec![0; count * size];
            self.read(first * size, &mut whole)?;
            to.copy_from_slice(&whole[offset % size..][..to.len()]);
        } else if let Some(source) = view.buffer.as_host().filter(|_| !view.swapped) {
            Self::convert(view, source, first, to);
        } else {
            let mut source = vec![0; count * view.element.size()];
            if view.buffer.as_host().is_some() {
                let (size, width) = (view.element.size(), view.shape[1]);
                for (bytes, index) in source.chunks_exact_mut(size).zip(first..) {
                    let offset = (index / width) as isize * view.strides[0]
                        + (index % width) as isize * view.strides[1];
                    view.buffer.read(view.first.wrapping_add_signed(offset), bytes)?;
                }
            } else {
                // A view of a file is dense.
                view.buffer.read(first * view.element.size(), &mut source)?;
            }
            if view.swapped {
                source.chunks_exact_mut(view.element.parts().0.size()).for_each(<[u8]>::reverse);
            }
            Self::convert(
                &View::dense(view.buffer.clone(), view.element, [1, count]),
                &source,
                0,
                to,
            );
        }
        Ok(())
    }
}

/// A view of bytes on the host, read row by row.
pub(super) struct Reordered(pub View);

impl Store for Reordered {
    fn read(&self, offset: usize, to: &mut [u8]) -> Result<()> {
        let View { buffer, first, shape: [_, width], strides: [row_stride, stride], .. } = &self.0;
        let source = buffer.host_bytes();
        for (byte, index) in to.iter_mut().zip(offset..) {
            let place = (index / width) as isize * row_stride + (index % width) as isize * stride;
            *byte = source[first.wrapping_add_signed(place)];
        }
        Ok(())
    }
}

//! Buffers whose elements are turned around as they are read or written.

use std::sync::Arc;

use gpupool_kernels::field::ELEMENT_BYTES;
use gpupool_runtime::buffer::{Buffer, Output, Store};
use gpupool_runtime::{Error, ErrorKind, Result};

struct Reversed<T>(T);

fn reverse(offset: usize, bytes: &mut [u8]) -> Result<()> {
    match bytes.as_chunks_mut::<ELEMENT_BYTES>() {
        (elements, []) if offset.is_multiple_of(ELEMENT_BYTES) => {
            elements.iter_mut().for_each(|element| element.reverse());
            Ok(())
        }
        _ => Err(Error::new(ErrorKind::Fault, "a copy cuts an element in two")),
    }
}

impl Store for Reversed<Buffer> {
    fn read(&self, offset: usize, to: &mut [u8]) -> Result<()> {
        self.0.read(offset, to).and_then(|()| reverse(offset, to))
    }
}

impl Store for Reversed<Output> {
    fn write(&self, offset: usize, from: &[u8]) -> Result<()> {
        let mut bytes = from.to_vec();
        reverse(offset, &mut bytes)?;
        // SAFETY: a store's writers keep to ranges of their own.
        unsafe { self.0.part(offset..offset + bytes.len()) }.write(0, &bytes)
    }
}

pub fn input(buffer: Buffer) -> Buffer {
    let len = buffer.len();
    Buffer::stored(Arc::new(Reversed(buffer)), len)
}

pub fn output(output: Output) -> Output {
    let len = output.buffer().len();
    // SAFETY: it takes over the right that `output` had.
    unsafe { Output::new(Buffer::stored(Arc::new(Reversed(output)), len)) }
}

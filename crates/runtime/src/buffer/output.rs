//! Writing a buffer, wherever it is.

use std::ops::Range;
use std::sync::Arc;

use super::{Buffer, Place, Storage};
use crate::Result;
use crate::cuda::Gpu;

/// The sole right to write a buffer.
#[derive(Debug)]
pub struct Output(Buffer);

impl Output {
    /// Claims `buffer`.
    ///
    /// # Safety
    /// Its bytes must be writable, and nobody else may use them while they are being written.
    pub unsafe fn new(buffer: Buffer) -> Self {
        Self(buffer)
    }

    /// New memory. See [`Buffer::allocate`].
    pub fn allocate(place: Place, len: usize) -> Result<Self> {
        Buffer::allocate(place, len).map(Self)
    }

    /// The bytes, to be read once the writing is done.
    pub fn buffer(&self) -> &Buffer {
        &self.0
    }

    /// The bytes, if they are in host memory.
    pub fn as_host(&mut self) -> Option<&mut [u8]> {
        // SAFETY: the promise of `new`.
        self.0.host_pointer().map(|bytes| unsafe { &mut *bytes })
    }

    /// As [`Buffer::host_bytes`].
    pub fn host_bytes(&mut self) -> &mut [u8] {
        self.as_host().expect("it is on the host")
    }

    /// The right to write some of the bytes.
    ///
    /// # Safety
    /// Parts that are written at the same time must not overlap.
    pub unsafe fn part(&self, range: Range<usize>) -> Self {
        Self(self.0.slice(range))
    }

    /// Replaces the bytes from `offset` on, wherever they are.
    pub fn write(&mut self, offset: usize, from: &[u8]) -> Result<()> {
        let mut part = Self(self.0.slice(offset..offset + from.len()));
        if let Some(bytes) = part.as_host() {
            bytes.copy_from_slice(from);
            return Ok(());
        }
        match &*part.0.storage {
            Storage::Stored(store) => store.write(part.0.range.start, from),
            // SAFETY: `from` is borrowed until the copy is done.
            _ => part.fill_from(&unsafe {
                Buffer::borrow(Place::Host, from.as_ptr() as u64, from.len(), Arc::new(()))
            }),
        }
    }

    /// Copies all of `from`, which has the same length, and waits.
    pub fn fill_from(mut self, from: &Buffer) -> Result<()> {
        assert_eq!(from.len(), self.0.len(), "a copy needs equal lengths");
        let on_card = |buffer: &Buffer| match buffer.location() {
            Some((Place::Cuda(card), address)) => Some((card, address)),
            _ => None,
        };
        let ((card, address), upward) = match (on_card(&self.0), on_card(from)) {
            (Some(to), _) => (to, true),
            (None, Some(from)) => (from, false),
            (None, None) => {
                if let Some(to) = self.as_host() {
                    return from.read(0, to);
                }
                let mut bytes = vec![0; from.len()];
                return from.read(0, &mut bytes).and_then(|()| self.write(0, &bytes));
            }
        };
        let gpu = Gpu::whole(card)?;
        let stream = gpu.lease(|| gpu.stream())?;
        // SAFETY: the address is that of a buffer of this length, and the stream is waited for.
        let copied = unsafe {
            if upward {
                gpu.upload(&stream, from, address)
            } else {
                gpu.download(&stream, address, &self)
            }
        };
        copied.and(stream.synchronize())
    }
}

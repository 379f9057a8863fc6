//! Bytes in host memory, on a card, or behind a file or a conversion.

mod host;

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use crate::cuda::{Card, Gpu, Memory};
use crate::{Error, ErrorKind, Result};

/// Keeps somebody else's memory alive.
pub type Owner = Arc<dyn Any + Send + Sync>;

/// Bytes that are not in memory as they are: a file, or an array that is converted as it is read.
/// Several threads call it at once, for different ranges.
pub trait Store: Send + Sync {
    /// Fills `to` with the bytes from `offset` on.
    fn read(&self, _offset: usize, _to: &mut [u8]) -> Result<()> {
        Err(Error::new(ErrorKind::Fault, "this buffer cannot be read"))
    }

    /// Replaces the bytes from `offset` on.
    fn write(&self, _offset: usize, _from: &[u8]) -> Result<()> {
        Err(Error::new(ErrorKind::Fault, "this buffer cannot be written"))
    }
}

/// Where bytes are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// In this process's memory.
    Host,
    /// In a card's memory.
    Cuda(&'static Card),
}

impl std::str::FromStr for Place {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let lower = name.to_lowercase();
        match (&*lower, lower.strip_prefix("cuda:").map(str::parse)) {
            ("cpu", _) => Ok(Self::Host),
            ("cuda", _) => Self::cuda(0),
            (_, Some(Ok(ordinal))) => Self::cuda(ordinal),
            _ => Err(Error::input(format!(
                "{name:?} is not a place for an array: use cpu or cuda:N"
            ))),
        }
    }
}

impl Place {
    /// The card with this number.
    pub fn cuda(ordinal: usize) -> Result<Self> {
        let card = crate::cuda::cards()
            .and_then(|cards| cards.get(ordinal).ok_or_else(|| Error::device("no such GPU")));
        card.map(Self::Cuda).map_err(|why| why.at(format!("cuda:{ordinal}")))
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Host => f.write_str("cpu"),
            Self::Cuda(card) => card.fmt(f),
        }
    }
}

enum Storage {
    Memory { place: Place, address: u64, owner: Owner },
    Stored(Arc<dyn Store>),
}

/// A range of reference-counted bytes. Clones and slices share them.
#[derive(Clone)]
pub struct Buffer {
    storage: Arc<Storage>,
    range: Range<usize>,
    digest: Option<Arc<[u8; 32]>>,
}

impl Buffer {
    /// New memory with unspecified contents, aligned to 64 bytes.
    pub fn allocate(place: Place, len: usize) -> Result<Self> {
        let (address, owner): (u64, Owner) = match place {
            Place::Host => host::allocate(len, false)?,
            Place::Cuda(card) => {
                card.allocate(len).map(|memory| (memory.address(), Arc::new(memory) as _))?
            }
        };
        // SAFETY: the owner is the allocation.
        Ok(unsafe { Self::borrow(place, address, len, owner) })
    }

    /// Host memory that holds zeros, and takes up room only where it is written.
    pub fn zeros(len: usize) -> Result<Self> {
        let (address, owner) = host::allocate(len, true)?;
        // SAFETY: the owner is the allocation.
        Ok(unsafe { Self::borrow(Place::Host, address, len, owner) })
    }

    /// The memory of `values`, without a copy.
    pub fn from_vec<T: bytemuck::Pod + Send + Sync>(mut values: Vec<T>) -> Self {
        let (address, len) = (values.as_mut_ptr() as u64, size_of_val(&*values));
        // SAFETY: moving a vector leaves its elements where they are.
        unsafe { Self::borrow(Place::Host, address, len, Arc::new(values)) }
    }

    /// Somebody else's memory.
    ///
    /// # Safety
    /// The `len` bytes at `address` must stay valid until `owner` is dropped, and nobody else may
    /// write them while a job reads them.
    pub unsafe fn borrow(place: Place, address: u64, len: usize, owner: Owner) -> Self {
        Self {
            storage: Arc::new(Storage::Memory { place, address, owner }),
            range: 0..len,
            digest: None,
        }
    }

    /// The first `len` bytes of `store`.
    pub fn stored(store: Arc<dyn Store>, len: usize) -> Self {
        Self { storage: Arc::new(Storage::Stored(store)), range: 0..len, digest: None }
    }

    /// The number of bytes.
    pub fn len(&self) -> usize {
        self.range.len()
    }

    /// Whether there are no bytes.
    pub fn is_empty(&self) -> bool {
        self.range.is_empty()
    }

    /// Some of the bytes.
    #[must_use]
    pub fn slice(&self, range: Range<usize>) -> Self {
        assert!(
            range.start <= range.end && range.end <= self.len(),
            "a slice lies outside its buffer"
        );
        Self {
            storage: self.storage.clone(),
            range: self.range.start + range.start..self.range.start + range.end,
            digest: None,
        }
    }

    /// Hashes the bytes, for an input that many chunks or jobs share. A worker is then sent them only
    /// if its cache lacks them. They must not change afterwards.
    pub fn reused(self) -> Result<Self> {
        let mut hasher = blake3::Hasher::new();
        if let Some(bytes) = self.as_host() {
            hasher.update(bytes);
        } else {
            let mut block = vec![0; self.len().min(1 << 20)];
            for offset in (0..self.len()).step_by(1 << 20) {
                let block = &mut block[..(self.len() - offset).min(1 << 20)];
                self.read(offset, block)?;
                hasher.update(block);
            }
        }
        Ok(Self { digest: Some(Arc::new(hasher.finalize().into())), ..self })
    }

    /// The BLAKE3 hash of a buffer that is [`reused`](Self::reused). Its slices have none.
    pub fn digest(&self) -> Option<&[u8; 32]> {
        self.digest.as_deref()
    }

    /// Where the bytes are and the address of the first, unless they are behind a [`Store`].
    pub fn location(&self) -> Option<(Place, u64)> {
        match &*self.storage {
            Storage::Memory { place, address, .. } => {
                Some((*place, address + self.range.start as u64))
            }
            Storage::Stored(_) => None,
        }
    }

    /// The address of the first byte, if that is at `place`.
    pub fn address_at(&self, place: Place) -> Option<u64> {
        self.location().filter(|(found, _)| *found == place).map(|(_, address)| address)
    }

    /// The bytes, if they are in host memory.
    pub fn as_host(&self) -> Option<&[u8]> {
        // SAFETY: the owner keeps them alive, and only an `Output`, which excludes readers, writes.
        self.host_pointer().map(|bytes| unsafe { &*bytes })
    }

    fn host_pointer(&self) -> Option<*mut [u8]> {
        // An empty array's address may be null, which no slice may be.
        let address = self.address_at(Place::Host)?.max(1);
        Some(std::ptr::slice_from_raw_parts_mut(address as *mut u8, self.len()))
    }

    /// Fills `to` with the bytes from `offset` on, wherever they are.
    pub fn read(&self, offset: usize, to: &mut [u8]) -> Result<()> {
        let part = self.slice(offset..offset + to.len());
        match (&*self.storage, part.as_host()) {
            (_, Some(bytes)) => to.copy_from_slice(bytes),
            (Storage::Stored(store), _) => store.read(part.range.start, to)?,
            (Storage::Memory { .. }, _) => {
                // SAFETY: `to` is borrowed exclusively until the copy is done.
                let to = unsafe {
                    Output::new(Self::borrow(
                        Place::Host,
                        to.as_mut_ptr() as u64,
                        to.len(),
                        Arc::new(()),
                    ))
                };
                to.fill_from(&part)?;
            }
        }
        Ok(())
    }

    /// Notes that another library has the memory, and may have work queued on it when it lets go.
    pub fn lend(&self) {
        self.card_memory().into_iter().for_each(Memory::lend);
    }

    /// Waits for any work that a library which was lent the memory has queued on it.
    pub fn settle(&self) -> Result<()> {
        self.card_memory().map_or(Ok(()), Memory::settle)
    }

    fn card_memory(&self) -> Option<&Memory> {
        let Storage::Memory { owner, .. } = &*self.storage else { return None };
        owner.downcast_ref()
    }
}

impl std::fmt::Debug for Buffer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Buffer({} bytes)", self.len())
    }
}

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

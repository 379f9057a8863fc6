//! Bytes in host memory, on a card, or behind a file or a conversion.

mod host;
mod output;
mod ram;

use std::any::Any;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

pub use output::Output;
pub use ram::Ram;

use crate::cuda::{Card, Memory};
use crate::{Error, ErrorKind, Result, folders};

/// Keeps somebody else's memory alive.
pub type Owner = Arc<dyn Any + Send + Sync>;

/// Bytes that are not in memory as they are: a file, an array that is converted as it is read, or
/// memory on another host. Several threads call it at once, for different ranges.
pub trait Store: Any + Send + Sync {
    /// Fills `to` with the bytes from `offset` on.
    fn read(&self, _offset: usize, _to: &mut [u8]) -> Result<()> {
        Err(Error::new(ErrorKind::Fault, "this buffer cannot be read"))
    }

    /// Replaces the bytes from `offset` on.
    fn write(&self, _offset: usize, _from: &[u8]) -> Result<()> {
        Err(Error::new(ErrorKind::Fault, "this buffer cannot be written"))
    }

    /// Whether the bytes are known to be gone for good.
    fn is_lost(&self) -> bool {
        false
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

    /// A file's bytes, which the system reads in as they are used. A pipe is read to its end now,
    /// and so is `-`, which is standard input.
    /// The file must not change while the buffer lives.
    pub fn of_file(path: &Path) -> Result<Self> {
        let read = || {
            let mut file = folders::open_input(path)?;
            // SAFETY: the file is only read, and a job's input must not change while it runs.
            match unsafe { memmap2::Mmap::map(&file) } {
                // Some of standard input may have been read already.
                Ok(map) if !map.is_empty() && path != "-" => {
                    let (address, len) = (map.as_ptr() as u64, map.len());
                    // SAFETY: the map is its own owner.
                    Ok(unsafe { Self::borrow(Place::Host, address, len, Arc::new(map)) })
                }
                _ => {
                    let mut bytes = Vec::new();
                    file.read_to_end(&mut bytes).map(|_| Self::from_vec(bytes))
                }
            }
        };
        read().map_err(|error| Error::io(path, error))
    }

    /// The store behind it, if that is an `S`, and where in the store its bytes start.
    pub fn store<S: Store>(&self) -> Option<(&S, usize)> {
        let Storage::Stored(store) = &*self.storage else { return None };
        (&**store as &dyn Any).downcast_ref().map(|store| (store, self.range.start))
    }

    /// Whether the bytes are known to be gone, with the host that held them.
    pub fn is_lost(&self) -> bool {
        matches!(&*self.storage, Storage::Stored(store) if store.is_lost())
    }

    /// The bytes in host memory, copied only if they are not there.
    pub fn to_host(&self) -> Result<Self> {
        if self.as_host().is_some() { Ok(self.clone()) } else { self.copy_to(Place::Host) }
    }

    /// A copy in new memory at `place`.
    pub fn copy_to(&self, place: Place) -> Result<Self> {
        let copy = Output::allocate(place, self.len())?;
        let result = copy.buffer().clone();
        copy.fill_from(self).map(|()| result)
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

    /// The bytes of a buffer that was made on the host, or brought there.
    ///
    /// # Panics
    /// If it is not there.
    pub fn host_bytes(&self) -> &[u8] {
        self.as_host().expect("it is on the host")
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

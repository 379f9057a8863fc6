//! Brings the arrays of a launch to the card.

use std::collections::HashMap;

use gpupool_runtime::Result;
use gpupool_runtime::cuda::{Card, Memory, Stream};

use crate::circuit::compile::Placer;

/// Arrays up to this size travel together, since each copy has a cost of its own.
const SMALL_BYTES: usize = 1 << 18;
const PACK_BYTES: usize = 1 << 22;

/// What the card holds. It keeps the large arrays of one launch for the next.
pub struct Shelf {
    /// Dropped first, which waits for any kernel that still uses the memory.
    pub stream: Stream,
    card: &'static Card,
    /// By their addresses on the host, the lasting arrays of this launch.
    addresses: HashMap<usize, u64>,
    /// Those that are large, of this launch and of the last.
    large: [HashMap<usize, Memory>; 2],
    passing: Vec<Memory>,
    pack: Option<Memory>,
    packed: Vec<u8>,
    /// The bytes of this launch.
    pub bytes: usize,
}

impl Shelf {
    pub fn new(card: &'static Card, stream: Stream) -> Self {
        let (addresses, large, passing, pack, packed, bytes) = Default::default();
        Self { stream, card, addresses, large, passing, pack, packed, bytes }
    }

    /// Starts a launch, once the last has ended.
    pub fn begin(&mut self) -> Result<()> {
        self.stream.synchronize()?;
        self.large[1] = std::mem::take(&mut self.large[0]);
        self.addresses.clear();
        self.passing.clear();
        self.packed.clear();
        self.bytes = 0;
        Ok(())
    }

    /// Sends what is still on the host.
    pub fn flush(&mut self) -> Result<()> {
        let Some(pack) = self.pack.take() else { return Ok(()) };
        self.stream.write(&pack, 0, &self.packed)?;
        self.passing.push(pack);
        self.packed.clear();
        Ok(())
    }

    fn pack(&mut self, bytes: &[u8]) -> Result<u64> {
        if self.packed.len() + bytes.len() > PACK_BYTES {
            self.flush()?;
        }
        let pack = self.pack.take().map_or_else(|| self.card.allocate(PACK_BYTES), Ok)?;
        let address = self.pack.insert(pack).address() + self.packed.len() as u64;
        self.packed.extend_from_slice(bytes);
        self.packed.resize(self.packed.len().next_multiple_of(16), 0);
        Ok(address)
    }

    fn send(&mut self, bytes: &[u8], key: Option<usize>) -> Result<u64> {
        let memory = match key.and_then(|key| self.large[1].remove(&key)) {
            Some(memory) => memory,
            None => {
                let memory = self.card.allocate(bytes.len())?;
                self.stream.write(&memory, 0, bytes).map(|()| memory)?
            }
        };
        let address = memory.address();
        match key {
            Some(key) => drop(self.large[0].insert(key, memory)),
            None => self.passing.push(memory),
        }
        Ok(address)
    }
}

impl Placer for Shelf {
    fn address(&mut self, bytes: &[u8], lasting: bool) -> Result<u64> {
        let key = lasting.then_some(bytes.as_ptr() as usize);
        match key.and_then(|key| self.addresses.get(&key)) {
            _ if bytes.is_empty() => Ok(0),
            Some(&address) => Ok(address),
            None => {
                self.bytes += bytes.len();
                let address = if bytes.len() <= SMALL_BYTES {
                    self.pack(bytes)
                } else {
                    self.send(bytes, key)
                }?;
                self.addresses.extend(key.map(|key| (key, address)));
                Ok(address)
            }
        }
    }
}

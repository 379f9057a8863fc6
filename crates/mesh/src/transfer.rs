//! Moves one session's buffers between hosts, in pieces. Both ends run the same code.
//!
//! Messages announce transfers on the session's own call, in rising order. The pieces go over any
//! of its lanes, each of which takes the next piece whenever its connection has room.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, Stream, StreamExt};
use gpupool_runtime::buffer::{Buffer, Output};
use gpupool_runtime::{Error, Result};
use parking_lot::{Mutex, RwLock};
use tokio::sync::{oneshot, watch};
use tokio::task::block_in_place;
use tonic::Streaming;

use crate::protocol::{Data, Piece, violation};
use crate::transport::failure;

/// Small enough to stay in a core's cache while it is copied and encrypted.
const PIECE_BYTES: usize = 256 << 10;

/// The most bytes of data that travel inside one message.
const INLINE_BYTES: usize = 64 << 10;

/// The most buffers that one message may announce.
pub const MOST_BUFFERS: usize = 4096;

/// Added to the number of a transfer that is sent a second time, to tell its pieces from the first's.
pub const AGAIN: u64 = 1 << 63;

/// A piece that waits for a lane.
struct Parcel {
    transfer: u64,
    index: usize,
    bytes: Buffer,
}

/// A transfer that is not all here yet.
struct Arrival {
    to: Output,
    /// By piece. Writing one twice at once would be a data race.
    seen: Vec<bool>,
    unwritten: usize,
    done: oneshot::Sender<()>,
}

pub struct Transfers {
    /// Held for reading while a piece is read or written, so that closing waits for those.
    is_open: RwLock<bool>,
    numbered: AtomicU64,
    outbox: (async_channel::Sender<Parcel>, async_channel::Receiver<Parcel>),
    inbox: Mutex<HashMap<u64, Arrival>>,
    /// The peer's highest transfer that this end has heard of.
    announced: watch::Sender<u64>,
    /// A failure to read or write this host's own buffers.
    trouble: watch::Sender<Option<Error>>,
}

/// Puts the buffers of one message on their way.
pub struct Packer<'a> {
    transfers: &'a Transfers,
    inline_room: usize,
}

impl Packer<'_> {
    /// Sends `buffer`, inside the message if it fits.
    pub fn send(&mut self, buffer: &Buffer) -> Data {
        let mut data = Data { size: buffer.len() as u64, ..Data::default() };
        if buffer.is_empty() {
            return data;
        }
        if let Some(bytes) = buffer.as_host().filter(|bytes| bytes.len() <= self.inline_room) {
            self.inline_room -= bytes.len();
            data.inline = Bytes::copy_from_slice(bytes);
            return data;
        }
        data.transfer = self.transfers.numbered.fetch_add(1, Relaxed) + 1;
        match buffer.digest() {
            Some(digest) => data.digest = Bytes::copy_from_slice(digest),
            None => self.transfers.send(data.transfer, buffer),
        }
        data
    }
}

impl Transfers {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            is_open: RwLock::new(true),
            numbered: AtomicU64::new(0),
            outbox: async_channel::unbounded(),
            inbox: Mutex::default(),
            announced: watch::Sender::new(0),
            trouble: watch::Sender::new(None),
        })
    }

    /// Starts on a message. Messages must be sent in the order in which they were packed.
    pub fn pack(&self) -> Packer<'_> {
        Packer { transfers: self, inline_room: INLINE_BYTES }
    }

    /// Queues the pieces of `buffer`.
    pub fn send(&self, transfer: u64, buffer: &Buffer) {
        for (index, start) in (0..buffer.len()).step_by(PIECE_BYTES).enumerate() {
            let bytes = buffer.slice(start..buffer.len().min(start + PIECE_BYTES));
            // Once the session is closed, nobody waits for them.
            let _ = self.outbox.0.try_send(Parcel { transfer, index, bytes });
        }
    }

    /// Has the bytes of `data` written to `to`. The future ends when they are all there, and never
    /// if the session closes first.
    pub fn expect(&self, data: &Data, mut to: Output) -> Result<BoxFuture<'static, ()>> {
        let size = to.buffer().len();
        if data.size != size as u64 || data.transfer == 0 && data.inline.len() != size {
            return Err(violation("a buffer has the wrong size"));
        }
        let (done, arrived) = oneshot::channel();
        if data.transfer == 0 || size == 0 {
            if self.write(&mut to, &data.inline[..size]) {
                let _ = done.send(());
            }
        } else if let is_open = self.is_open.read()
            && *is_open
        {
            let pieces = size.div_ceil(PIECE_BYTES);
            let arrival = Arrival { to, seen: vec![false; pieces], unwritten: pieces, done };
            self.inbox.lock().insert(data.transfer, arrival);
        }
        let arrived = async {
            if arrived.await.is_err() {
                std::future::pending().await
            }
        };
        Ok(arrived.boxed())
    }

    /// Notes that transfers up to `last` are either expected by now, or not wanted.
    pub fn announce(&self, last: u64) {
        self.announced.send_if_modified(|known| last > std::mem::replace(known, last.max(*known)));
    }

    /// What one lane sends. It ends when the session closes.
    pub fn outgoing(self: Arc<Self>) -> impl Stream<Item = Piece> + Send + 'static {
        self.outbox.1.clone().filter_map(move |Parcel { transfer, index, bytes }| {
            let piece = |data| Piece { transfer, index: index as u64, data };
            std::future::ready(self.read(bytes).map(piece))
        })
    }

    /// Takes what one lane receives, until it ends.
    pub async fn receive(&self, mut pieces: Streaming<Piece>) -> Result<()> {
        let mut announced = self.announced.subscribe();
        while let Some(piece) = pieces.message().await.map_err(failure)? {
            let _ = announced.wait_for(|&last| last >= piece.transfer & !AGAIN).await;
            if let Some(mut to) = self.claim(&piece)?
                && self.write(&mut to, &piece.data)
            {
                self.count(piece.transfer);
            }
        }
        Ok(())
    }

    /// The place for `piece`, unless its transfer is not wanted.
    fn claim(&self, piece: &Piece) -> Result<Option<Output>> {
        let mut inbox = self.inbox.lock();
        let Some(Arrival { to, seen, .. }) = inbox.get_mut(&piece.transfer) else {
            return Ok(None);
        };
        let index = usize::try_from(piece.index).unwrap_or(usize::MAX);
        if seen.get_mut(index).is_none_or(|seen| std::mem::replace(seen, true)) {
            return Err(violation("a piece is repeated, or lies outside its buffer"));
        }
        let bytes = index * PIECE_BYTES..to.buffer().len().min((index + 1) * PIECE_BYTES);
        if bytes.len() != piece.data.len() {
            return Err(violation("a piece has the wrong size"));
        }
        // SAFETY: pieces do not overlap, and each is claimed once.
        Ok(Some(unsafe { to.part(bytes) }))
    }

    fn count(&self, transfer: u64) {
        let mut inbox = self.inbox.lock();
        let Some(arrival) = inbox.get_mut(&transfer) else { return };
        arrival.unwritten -= 1;
        if arrival.unwritten == 0 {
            inbox.remove(&transfer).map(|Arrival { done, .. }| done.send(()));
        }
    }

    fn read(&self, from: Buffer) -> Option<Bytes> {
        if from.as_host().is_some() {
            return Some(Bytes::from_owner(HostBytes(from)));
        }
        let mut bytes = vec![0; from.len()];
        block_in_place(|| self.touch(|| from.read(0, &mut bytes))).then(|| bytes.into())
    }

    fn write(&self, to: &mut Output, from: &[u8]) -> bool {
        let in_memory = to.as_host().is_some();
        let mut write = || self.touch(|| to.write(0, from));
        // A slow disk must not hold up the pings.
        if in_memory { write() } else { block_in_place(write) }
    }

    /// Uses a buffer unless the session is closed, and says whether that worked.
    fn touch(&self, access: impl FnOnce() -> Result<()>) -> bool {
        let is_open = self.is_open.read();
        *is_open && access().map_err(|error| self.trouble.send_replace(Some(error))).is_ok()
    }

    /// Waits until one of this host's buffers cannot be read or written.
    pub async fn trouble(&self) -> Error {
        let mut trouble = self.trouble.subscribe();
        let found = trouble.wait_for(Option::is_some).await;
        found.ok().and_then(|error| error.clone()).expect("the sender is in `self`")
    }

    /// Lets go of all buffers. None is written after this returns.
    pub fn close(&self) {
        *self.is_open.write() = false;
        self.outbox.0.close();
        while self.outbox.1.try_recv().is_ok() {}
        let arrivals = std::mem::take(&mut *self.inbox.lock());
        drop(arrivals);
        self.announce(u64::MAX);
    }
}

struct HostBytes(Buffer);

impl AsRef<[u8]> for HostBytes {
    fn as_ref(&self) -> &[u8] {
        self.0.host_bytes()
    }
}

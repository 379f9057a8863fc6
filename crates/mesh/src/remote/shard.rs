//! Memory that stays on a worker, and how chunks refer to it.

use std::sync::Arc;

use futures_util::stream;
use gpupool_runtime::buffer::{Buffer, Store};
use gpupool_runtime::{Error, ErrorKind, Result};
use tokio::sync::Mutex;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tonic::{Code, Status, Streaming};

use super::Target;
use super::link::Connection;
use crate::protocol::{Allocate, Allocated, Held, Holding, allocated::Outcome, holding::Request};
use crate::transport::{Channel, Threads, failure};

/// A connection's one `Hold` call.
pub(super) struct Holder {
    requests: UnboundedSender<Holding>,
    /// Locked from a request to its answer.
    answers: Mutex<Streaming<Allocated>>,
}

impl Holder {
    async fn open(channel: &Channel) -> Result<Self> {
        let (requests, mut queued) = unbounded_channel();
        let queued = stream::poll_fn(move |context| queued.poll_recv(context));
        let refusal = |status: Status| match status.code() {
            Code::Unimplemented => {
                Error::new(ErrorKind::OutOfMemory, "this worker's release keeps no shards")
            }
            _ => failure(status),
        };
        let answers = channel.client().hold(queued).await.map_err(refusal)?.into_inner();
        Ok(Self { requests, answers: Mutex::new(answers) })
    }

    fn send(&self, request: Request) {
        // A call that has ended has freed its shards, and fails to answer.
        let _ = self.requests.send(Holding { request: Some(request) });
    }
}

/// A shard on a worker, which lasts as long as the connection on which it was made.
struct Shard {
    connection: Arc<Connection>,
    number: u64,
    _threads: Arc<Threads>,
}

impl Store for Shard {
    fn is_lost(&self) -> bool {
        self.connection.control.is_closed()
    }
}

impl Drop for Shard {
    fn drop(&mut self) {
        if let Some(holder) = self.connection.holder.get() {
            holder.send(Request::Release(self.number));
        }
    }
}

pub(super) fn allocate(target: Arc<Target>, threads: &Arc<Threads>, len: usize) -> Result<Buffer> {
    let (connection, number) = threads.wait(async move {
        let connection = target.link.connection().await?;
        let holder =
            connection.holder.get_or_try_init(|| Holder::open(&connection.control)).await?;
        let mut answers = holder.answers.lock().await;
        let device = target.device.id.clone();
        holder.send(Request::Allocate(Allocate { device, size: len as u64 }));
        match answers.message().await.map_err(failure)?.and_then(|answer| answer.outcome) {
            Some(Outcome::Shard(number)) => Ok((connection.clone(), number)),
            Some(Outcome::Error(error)) => Err(error.into()),
            None => Err(Error::device("the worker keeps no more shards")),
        }
    })?;
    Ok(Buffer::stored(Arc::new(Shard { connection, number, _threads: threads.clone() }), len))
}

/// Parts a chunk's inputs or outputs into those that travel and those that the worker holds.
pub(super) fn set_aside<T>(
    connection: &Arc<Connection>,
    all: Vec<T>,
    buffer: impl Fn(&T) -> &Buffer,
) -> Result<(Vec<T>, Vec<Held>)> {
    let (mut travelling, mut held) = (Vec::new(), Vec::new());
    for (item, position) in all.into_iter().zip(0..) {
        match buffer(&item).store::<Shard>() {
            None => travelling.push(item),
            Some((shard, offset)) if Arc::ptr_eq(&shard.connection, connection) => {
                let (offset, size) = (offset as u64, buffer(&item).len() as u64);
                held.push(Held { position, shard: shard.number, offset, size });
            }
            Some(_) => {
                return Err(Error::device("a shard was lost with the connection to its worker"));
            }
        }
    }
    Ok((travelling, held))
}

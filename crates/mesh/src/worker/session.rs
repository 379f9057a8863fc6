//! One client's job on one of the worker's devices: gathers each chunk's inputs, queues it on the
//! device, and sends back its outputs.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use futures_util::future::{BoxFuture, try_join_all};
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, StreamExt};
use gpupool_runtime::buffer::{Buffer, Output};
use gpupool_runtime::device::{Report, Reporter, Session};
use gpupool_runtime::{Chunk, Description, Device, Error, ErrorKind, Result};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tonic::{Status, Streaming};

use super::Host;
use super::memory::{Digest, Grant};
use crate::protocol::{self, Data, Open, command::Command, event::Event, violation};
use crate::transfer::{AGAIN, MOST_BUFFERS, Transfers};

/// Far more than a scheduler queues on one device.
const MOST_CHUNKS: usize = 64;

type Events = UnboundedSender<Result<protocol::Event, Status>>;

/// The client, as its session sees it. Dropping it lets go of all that the session holds.
struct Client {
    id: u64,
    host: Arc<Host>,
    transfers: Arc<Transfers>,
    events: Events,
}

/// A chunk that has all its inputs, and has not been answered.
struct Queued {
    id: u64,
    /// Its outputs, or why it never went to the device.
    outputs: Result<Vec<Buffer>>,
    since: Instant,
}

/// Inputs that have arrived, and room for outputs.
type Buffers = (Vec<Buffer>, Vec<Output>);

/// Runs one `Run` call until the client ends it or goes away.
pub(super) async fn serve(host: Arc<Host>, commands: Streaming<protocol::Command>, events: Events) {
    let (id, transfers) = (host.next_session.fetch_add(1, Relaxed), Transfers::new());
    host.sessions.lock().insert(id, transfers.clone());
    let client = Client { id, host, transfers, events };
    client.send(Event::Accepted(protocol::Accepted { session: id }));
    let mut draining = client.host.draining.subscribe();
    let warn_of_drain = async {
        drop(draining.wait_for(|&draining| draining).await);
        client.send(Event::Draining(protocol::Draining {}));
        std::future::pending().await
    };
    let ended = tokio::select! {
        ended = client.converse(commands) => ended,
        () = client.events.closed() => Ok(()),
        never = warn_of_drain => never,
    };
    tracing::info!(session = id, error = ended.as_ref().err().map(Status::message), "closed");
    if let Err(status) = ended {
        let _ = client.events.send(Err(status));
    }
}

fn refusal(error: Error) -> Status {
    Status::invalid_argument(error.to_string())
}

impl Client {
    fn send(&self, event: Event) {
        // `serve` notices a client that has gone.
        let _ = self.events.send(Ok(protocol::Event { event: Some(event) }));
    }

    async fn converse(&self, mut commands: Streaming<protocol::Command>) -> Result<(), Status> {
        let Some(Command::Open(open)) = commands.message().await?.and_then(|first| first.command)
        else {
            return Err(refusal(violation("the first command must be Open")));
        };
        tracing::info!(session = self.id, open.device, open.workload, "opened");
        let (sender, mut reports) = unbounded_channel();
        let mut session = match self.open(open, sender).await {
            Ok(session) => session,
            Err(error) => {
                self.send(Event::Lost(error.into()));
                return Ok(());
            }
        };

        let (mut gathering, mut queue) = (FuturesOrdered::new(), VecDeque::<Queued>::new());
        let mut free_since = Instant::now();
        loop {
            tokio::select! {
                command = commands.message() => match command?.map(|message| message.command) {
                    None => return Ok(()),
                    Some(Some(Command::Chunk(chunk))) if gathering.len() + queue.len() < MOST_CHUNKS => {
                        let id = chunk.id;
                        gathering.push_back(self.gather(chunk).map(move |chunk| (id, chunk)));
                    }
                    Some(_) => return Err(refusal(violation("a command is out of turn"))),
                },
                Some((id, chunk)) = gathering.next() => {
                    let outputs = chunk.map(|(chunk, outputs)| {
                        session.submit(id, chunk);
                        outputs
                    });
                    queue.push_back(Queued { id, outputs, since: Instant::now() });
                }
                Some(report) = reports.recv() => match report? {
                    Report::Ready { granule } => {
                        self.send(Event::Ready(protocol::Ready { granule: Some(granule.into()) }));
                    }
                    Report::Finished { partial, .. } => {
                        let chunk = queue.pop_front().expect("a device reports only its chunks");
                        self.finish(chunk, partial, &mut free_since);
                    }
                    Report::Failed { id, error } => {
                        queue.pop_front();
                        self.fail(id, error);
                    }
                    Report::Lost(error) | Report::Away(error) => {
                        self.send(Event::Lost(error.into()));
                        return Ok(());
                    }
                },
            }
            while let Some(Queued { id, outputs: Err(error), .. }) =
                queue.pop_front_if(|chunk| chunk.outputs.is_err())
            {
                self.fail(id, error);
            }
        }
    }

    async fn open(
        &self,
        Open { device, workload, version, description }: Open,
        reports: UnboundedSender<Result<Report, Status>>,
    ) -> Result<Box<dyn Session>> {
        let device = self.host.device(&device)?;
        if self.host.registry.versions.get(&workload) != Some(&version) {
            return Err(Error::device(format!(
                "the worker does not have version {version} of {workload:?}: install the same \
                 gpupool on every host"
            )));
        }
        let (mut inputs, _) = self.obtain(vec![description.unwrap_or_default()], vec![]).await?;
        let bytes = inputs.remove(0);
        let (host, device) = (self.host.clone(), device.clone());
        let start = move || {
            let description = Description { workload, bytes: bytes.host_bytes().into() };
            let reporter = host.reporter(device.clone(), reports);
            host.start(&description, &*device, reporter)
        };
        tokio::task::spawn_blocking(start).await.map_err(|why| Error::new(ErrorKind::Fault, why))?
    }

    /// The chunk with all its buffers, and those of its outputs that go back to the client.
    fn gather(&self, chunk: protocol::Chunk) -> BoxFuture<'_, Result<(Chunk, Vec<Buffer>)>> {
        let protocol::Chunk {
            start,
            end,
            brief,
            mut inputs,
            outputs,
            held_inputs,
            held_outputs,
            ..
        } = chunk;
        let units = start.unwrap_or_default().into()..end.unwrap_or_default().into();
        inputs.push(brief.unwrap_or_default());
        let buffers = inputs.len() + outputs.len() + held_inputs.len() + held_outputs.len();
        if units.start > units.end || buffers > MOST_BUFFERS {
            self.transfers.announce(last_transfer(&inputs));
            let error = violation("a chunk runs backwards, or has too many buffers");
            return Box::pin(async { Err(error) });
        }
        let coming = self.obtain(inputs, outputs);
        Box::pin(async move {
            let (mut inputs, mut outputs) = coming.await?;
            let brief = inputs.pop().expect("the brief was put last").host_bytes().into();
            let returning = outputs.iter().map(|to| to.buffer().clone()).collect();
            let shelf = &self.host.shelf;
            shelf.fill_in(&mut inputs, &held_inputs, |input| input)?;
            // SAFETY: the client had the sole right to write these bytes, and has handed it on.
            shelf.fill_in(&mut outputs, &held_outputs, |to| unsafe { Output::new(to) })?;
            Ok((Chunk { units, brief, inputs, outputs }, returning))
        })
    }

    /// Makes room for a message's buffers now, so that its pieces can come while earlier chunks run.
    ///
    /// If it has to wait for room, its pieces are dropped and asked for again. Left on their lanes,
    /// they would hold up the pieces of the very chunks whose room it is waiting for.
    fn obtain(&self, inputs: Vec<Data>, outputs: Vec<u64>) -> BoxFuture<'_, Result<Buffers>> {
        let wants = inputs.iter().map(|data| (data.size, Digest::try_from(&*data.digest).ok()));
        let wants = wants.chain(outputs.into_iter().map(|size| (size, None))).collect();
        let (mut reserving, last) =
            (self.host.memory.reserve(wants).boxed(), last_transfer(&inputs));
        let fill = move |grants: Result<Vec<Grant>>, is_late| {
            let mut grants = grants?.into_iter();
            let coming = inputs.into_iter().zip(&mut grants);
            let coming = coming.map(|(data, grant)| self.fetch(data, grant, is_late));
            let coming = try_join_all(coming.collect::<Result<Vec<_>>>()?);
            let outputs = grants.map(|grant| match grant {
                Grant::Room(charge) => charge.allocate(),
                Grant::Cached(_) => unreachable!("an output has no hash"),
            });
            let outputs = outputs.collect::<Result<Vec<_>>>()?;
            Ok::<_, Error>(async move { Ok((coming.await?, outputs)) })
        };
        let obtained = match (&mut reserving).now_or_never() {
            Some(grants) => {
                let coming = fill(grants, false);
                async move { coming?.await }.boxed()
            }
            None => async move { fill(reserving.await, true)?.await }.boxed(),
        };
        self.transfers.announce(last);
        obtained
    }

    /// The bytes of `data`: from the cache, or else from the client.
    fn fetch(
        &self,
        mut data: Data,
        grant: Grant,
        is_late: bool,
    ) -> Result<BoxFuture<'_, Result<Buffer>>> {
        let charge = match grant {
            Grant::Cached(buffer) => return Ok(Box::pin(async { Ok(buffer) })),
            Grant::Room(charge) => charge,
        };
        let digest = (!data.digest.is_empty()).then(|| Digest::try_from(&*data.digest));
        let digest = digest.transpose().map_err(|_| violation("a bad digest"))?;
        let was_dropped = is_late && digest.is_none() && data.transfer > 0;
        if was_dropped {
            data.transfer |= AGAIN;
        }
        let receive = move || {
            let room = charge.allocate()?;
            let buffer = room.buffer().clone();
            let arrived = self.transfers.expect(&data, room)?;
            if was_dropped || digest.is_some() {
                self.send(Event::Need(protocol::Need { transfer: data.transfer }));
            }
            Ok::<_, Error>(arrived.map(|()| Ok(buffer)))
        };
        Ok(match digest {
            Some(digest) => self.host.memory.cached(digest, async { receive()?.await }).boxed(),
            None => receive()?.boxed(),
        })
    }

    fn finish(&self, chunk: Queued, partial: Vec<u8>, free_since: &mut Instant) {
        // Time behind other clients' chunks counts, so that each learns the share that it gets.
        let started = std::mem::replace(free_since, Instant::now()).max(chunk.since);
        let mut packer = self.transfers.pack();
        let outputs = chunk.outputs.expect("only chunks with room went to the device");
        self.send(Event::Finished(protocol::Finished {
            id: chunk.id,
            busy_nanoseconds: (*free_since - started).as_nanos() as u64,
            partial: Some(packer.send(&Buffer::from_vec(partial))),
            outputs: outputs.iter().map(|output| packer.send(output)).collect(),
        }));
    }

    fn fail(&self, id: u64, error: Error) {
        self.send(Event::Failed(protocol::Failed { id, error: Some(error.into()) }));
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.transfers.close();
        self.host.sessions.lock().remove(&self.id);
    }
}

impl Host {
    /// The one place where a client's description becomes code that runs here. It may block.
    fn start(
        &self,
        description: &Description,
        device: &dyn Device,
        reporter: Reporter,
    ) -> Result<Box<dyn Session>> {
        let job = (self.registry.rebuild)(description)?;
        match &self.sandbox {
            _ if !job.is_foreign() => Ok(device.open(job, reporter)),
            Some(sandbox) => sandbox.open(description.clone(), device, reporter),
            None => Err(Error::device(
                "the worker runs users' kernels only if it is started with --allow-kernels",
            )),
        }
    }

    /// Passes on reports, but ends the call if the device has broken. The client then tries again
    /// until the worker has restarted, where after a plain failure it would give up on the device.
    fn reporter(
        self: &Arc<Self>,
        device: Arc<dyn Device>,
        reports: UnboundedSender<Result<Report, Status>>,
    ) -> Reporter {
        let host = self.clone();
        Arc::new(move |report| {
            let report = match report {
                Report::Failed { error, .. } | Report::Lost(error)
                    if error.kind() == ErrorKind::Device && device.is_broken() =>
                {
                    let status = Status::unavailable(format!("it is restarting after: {error}"));
                    host.broken.get_or_init(|| error.at(&device.info().id));
                    Err(status)
                }
                report => Ok(report),
            };
            let _ = reports.send(report);
        })
    }
}

fn last_transfer(inputs: &[Data]) -> u64 {
    inputs.iter().map(|data| data.transfer).max().unwrap_or(0)
}

//! One job on one remote device: sends its chunks, and reports each once its outputs are in place.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use futures_util::future::{BoxFuture, join_all};
use futures_util::stream::{self, FuturesOrdered, StreamExt};
use gpupool_runtime::buffer::{Buffer, Output, Place};
use gpupool_runtime::device::{Report, Reporter, Session};
use gpupool_runtime::{Chunk, Error, ErrorKind, Job, Result};
use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::{AbortHandle, JoinSet};

use super::Target;
use super::link::Connection;
use super::shard::set_aside;
use crate::protocol::{self, Data, command::Command, event::Event, violation};
use crate::transfer::{AGAIN, Transfers};
use crate::transport::{Threads, failure};

/// The pause between tries to reach a worker that is away.
const RETRY: Duration = Duration::from_millis(250);

/// A worker that vanishes this often while it sets a job up is taken to be crashing on it.
const MOST_OPENINGS: u32 = 5;

/// The transfers of the present call, or nothing once the session has been dropped.
type Gate = Arc<Mutex<Option<Arc<Transfers>>>>;

struct RemoteSession {
    chunks: UnboundedSender<(u64, Chunk)>,
    gate: Gate,
    task: AbortHandle,
    /// Closes when the task has let go of its chunks.
    task_ended: mpsc::Receiver<()>,
    has_outputs: bool,
    _threads: Arc<Threads>,
}

impl Session for RemoteSession {
    fn submit(&mut self, id: u64, chunk: Chunk) {
        self.has_outputs |= !chunk.outputs.is_empty();
        // A task that has ended has reported why.
        let _ = self.chunks.send((id, chunk));
    }
}

impl Drop for RemoteSession {
    fn drop(&mut self) {
        self.task.abort();
        let transfers = self.gate.lock().take();
        transfers.inspect(|transfers| transfers.close());
        if self.has_outputs {
            // An output holds its file's lock, which the next run needs. This takes microseconds.
            let _ = self.task_ended.recv_timeout(Duration::from_millis(100));
        }
    }
}

pub(super) fn open(
    threads: Arc<Threads>,
    target: Arc<Target>,
    job: Arc<dyn Job>,
    reporter: Reporter,
) -> Box<dyn Session> {
    let (sender, chunks) = unbounded_channel();
    let gate: Gate = Arc::new(Mutex::new(Some(Transfers::new())));
    let (running, task_ended) = mpsc::channel();
    let session = run(target, job, chunks, gate.clone(), reporter);
    let task = threads.handle().spawn(async move {
        let _running = running;
        session.await
    });
    let task = task.abort_handle();
    Box::new(RemoteSession {
        chunks: sender,
        gate,
        task,
        task_ended,
        has_outputs: false,
        _threads: threads,
    })
}

/// Why a call ended.
enum End {
    /// The worker is gone for now.
    Away(Error),
    /// The device will not run this job.
    Lost(Error),
}

/// A job as it is sent.
struct Offer {
    workload: String,
    version: u32,
    description: Buffer,
}

async fn offer(target: &Target, job: Arc<dyn Job>) -> Result<Offer> {
    let describe = move || {
        let found = job.description().ok_or_else(|| Error::device("this job cannot travel"))?;
        Ok::<_, Error>((found.workload, Buffer::from_vec(found.bytes).reused()?))
    };
    let described = tokio::task::spawn_blocking(describe).await;
    let (workload, description) = described.map_err(|why| Error::new(ErrorKind::Fault, why))??;
    let unknown = || Error::device(format!("{workload:?} is not a workload that workers have"));
    let version = target.link.version_of(&workload).ok_or_else(unknown)?;
    Ok(Offer { workload, version, description })
}

/// Calls the worker until it has been ready once. What follows that call's end needs a new session,
/// since chunks that were meant for the old call may still be on their way here.
async fn run(
    target: Arc<Target>,
    job: Arc<dyn Job>,
    mut chunks: UnboundedReceiver<(u64, Chunk)>,
    gate: Gate,
    reporter: Reporter,
) {
    let offer = match offer(&target, job).await {
        Ok(offer) => offer,
        Err(error) => return reporter(Report::Lost(error)),
    };
    let mut openings = 0;
    loop {
        let Some(transfers) = gate.lock().as_mut().map(|old| {
            *old = Transfers::new();
            old.clone()
        }) else {
            return;
        };
        let (end, was_ready) = match target.link.connection().await {
            Err(error) => (End::Away(error), false),
            Ok(connection) => {
                let mut call = Call::new(&target, connection, &offer, transfers.clone(), &reporter);
                let Err(end) = call.converse(&mut chunks).await;
                openings += u32::from(call.session.is_some());
                (end, call.is_ready)
            }
        };
        transfers.close();
        match end {
            End::Away(error) if was_ready => return reporter(Report::Away(error)),
            End::Away(error) if openings < MOST_OPENINGS => reporter(Report::Away(error)),
            End::Away(error) | End::Lost(error) => return reporter(Report::Lost(error)),
        }
        tokio::time::sleep(RETRY).await;
    }
}

/// A chunk that the worker has not answered.
struct Flight {
    id: u64,
    sent: Instant,
    /// What the worker may ask for, by transfer.
    offered: Vec<(u64, Buffer)>,
    outputs: Vec<Output>,
    is_bulky: bool,
}

/// A report, and when its chunk was sent if it moved bulk data.
type Landed = (Report, Option<Instant>);

/// One `Run` call.
struct Call<'a> {
    target: &'a Target,
    connection: Arc<Connection>,
    offer: &'a Offer,
    transfers: Arc<Transfers>,
    reporter: &'a Reporter,
    /// The worker's name for the call, once it has accepted it.
    session: Option<u64>,
    is_ready: bool,
    is_draining: bool,
    flights: VecDeque<Flight>,
    /// Chunks that are answered, whose outputs are on their way.
    landing: FuturesOrdered<BoxFuture<'static, Landed>>,
    last_landed: Instant,
    lanes: JoinSet<Error>,
}

impl<'a> Call<'a> {
    fn new(
        target: &'a Target,
        connection: Arc<Connection>,
        offer: &'a Offer,
        transfers: Arc<Transfers>,
        reporter: &'a Reporter,
    ) -> Self {
        Self {
            target,
            connection,
            offer,
            transfers,
            reporter,
            session: None,
            is_ready: false,
            is_draining: false,
            flights: VecDeque::new(),
            landing: FuturesOrdered::new(),
            last_landed: Instant::now(),
            lanes: JoinSet::new(),
        }
    }

    async fn converse(
        &mut self,
        chunks: &mut UnboundedReceiver<(u64, Chunk)>,
    ) -> Result<Infallible, End> {
        // The plan chose this device, and perhaps its floating-point kind, for what it was.
        let comparable = |device: &protocol::Device| {
            (device.id.clone(), device.name.clone(), device.kind, device.processors)
        };
        let mut served = self.connection.inventory.devices.iter();
        if !served.any(|device| comparable(device) == comparable(&self.target.device)) {
            return Err(End::Lost(Error::device("the worker came back without this device")));
        }
        let (sender, mut commands) = unbounded_channel();
        let send = |command| drop(sender.send(protocol::Command { command: Some(command) }));
        send(Command::Open(protocol::Open {
            device: self.target.device.id.clone(),
            workload: self.offer.workload.clone(),
            version: self.offer.version,
            description: Some(self.transfers.pack().send(&self.offer.description)),
        }));
        let commands = stream::poll_fn(move |context| commands.poll_recv(context));
        let away = |status| End::Away(failure(status));
        let answer = self.connection.control.client().run(commands).await;
        let mut events = answer.map_err(away)?.into_inner();

        let transfers = self.transfers.clone();
        let mut trouble = std::pin::pin!(transfers.trouble());
        while !(self.is_draining && self.flights.is_empty() && self.landing.is_empty()) {
            tokio::select! {
                // The worker's last word says more than the lanes that close after it.
                biased;
                Some(landed) = self.landing.next() => self.report(landed),
                event = events.message() => match event.map_err(away)? {
                    Some(protocol::Event { event: Some(event) }) => self.on_event(event).map_err(End::Lost)?,
                    _ => return Err(End::Away(Error::device("the worker ended the job"))),
                },
                Some((id, chunk)) = chunks.recv(), if !self.is_draining => {
                    send(self.launch(id, chunk).map_err(End::Lost)?);
                }
                error = &mut trouble => return Err(End::Lost(error)),
                Some(ended) = self.lanes.join_next() => {
                    return Err(End::Away(ended.unwrap_or_else(Error::device)));
                }
            }
        }
        Err(End::Away(Error::device("it is stopping")))
    }

    fn launch(
        &mut self,
        id: u64,
        Chunk { units, brief, inputs, outputs }: Chunk,
    ) -> Result<Command> {
        let (inputs, held_inputs) = set_aside(&self.connection, inputs, |input| input)?;
        let (outputs, held_outputs) = set_aside(&self.connection, outputs, Output::buffer)?;
        let mut packer = self.transfers.pack();
        let brief_bytes = Buffer::from_vec(brief);
        let brief = packer.send(&brief_bytes);
        let sent: Vec<Data> = inputs.iter().map(|input| packer.send(input)).collect();
        let is_bulky =
            sent.iter().chain([&brief]).any(|it| it.transfer > 0 && it.digest.is_empty());
        if is_bulky {
            self.open_lanes();
        }
        let offered = sent.iter().zip(inputs).chain([(&brief, brief_bytes)]);
        let offered = offered.filter(|(data, _)| data.transfer > 0);
        let offered = offered.map(|(data, input)| (data.transfer, input)).collect();
        let chunk = protocol::Chunk {
            id,
            start: Some(units.start.into()),
            end: Some(units.end.into()),
            brief: Some(brief),
            inputs: sent,
            outputs: outputs.iter().map(|output| output.buffer().len() as u64).collect(),
            held_inputs,
            held_outputs,
        };
        self.flights.push_back(Flight { id, sent: Instant::now(), offered, outputs, is_bulky });
        Ok(Command::Chunk(chunk))
    }

    fn on_event(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Accepted(accepted) => self.session = Some(accepted.session),
            Event::Ready(ready) => {
                self.is_ready = true;
                (self.reporter)(Report::Ready {
                    granule: ready.granule.unwrap_or_default().into(),
                });
            }
            Event::Lost(error) => return Err(error.into()),
            Event::Need(protocol::Need { transfer }) => {
                let mut offered = self.flights.iter().flat_map(|flight| &flight.offered);
                let input = offered
                    .find(|(number, _)| *number == transfer & !AGAIN)
                    .map(|(_, input)| input);
                let description = (!self.is_ready).then_some(&self.offer.description);
                let wanted = input.or(description).ok_or_else(|| violation("an unknown Need"))?;
                self.transfers.send(transfer, wanted);
                self.open_lanes();
            }
            Event::Finished(finished) => self.on_finished(finished)?,
            Event::Failed(protocol::Failed { id, error }) => {
                self.take_flight(id)?;
                let report = Report::Failed { id, error: error.unwrap_or_default().into() };
                self.landing.push_back(Box::pin(async { (report, None) }));
            }
            Event::Draining(_) => self.is_draining = true,
        }
        Ok(())
    }

    fn take_flight(&mut self, id: u64) -> Result<Flight> {
        let flight = self.flights.pop_front_if(|flight| flight.id == id);
        flight.ok_or_else(|| violation("an answer is out of turn"))
    }

    fn on_finished(&mut self, finished: protocol::Finished) -> Result<()> {
        let protocol::Finished { id, busy_nanoseconds, partial, outputs: mut coming } = finished;
        let Flight { sent, outputs: mut places, is_bulky, .. } = self.take_flight(id)?;
        if coming.len() != places.len() {
            return Err(violation("a chunk has the wrong number of outputs"));
        }
        let partial = partial.unwrap_or_default();
        let room = Output::allocate(Place::Host, partial.size as usize)?;
        let bytes = room.buffer().clone();
        coming.push(partial);
        places.push(room);
        let arrivals = coming.iter().zip(places).map(|(data, to)| self.transfers.expect(data, to));
        let arrivals = arrivals.collect::<Result<Vec<_>>>()?;
        let last = coming.iter().map(|data| data.transfer).max().unwrap_or(0);
        if last > 0 {
            self.transfers.announce(last);
            self.open_lanes();
        }
        self.landing.push_back(Box::pin(async move {
            join_all(arrivals).await;
            let partial = bytes.host_bytes().into();
            let busy = Duration::from_nanos(busy_nanoseconds);
            (Report::Finished { id, partial, busy }, (is_bulky || last > 0).then_some(sent))
        }));
        Ok(())
    }

    /// A chunk's time on the wire counts as busy, which teaches the cost model the link's bandwidth.
    fn report(&mut self, (mut report, sent): Landed) {
        let before = std::mem::replace(&mut self.last_landed, Instant::now());
        if let (Report::Finished { busy, .. }, Some(sent)) = (&mut report, sent) {
            let started = before.max(sent + self.target.link.latency());
            *busy = (self.last_landed - started).max(*busy);
        }
        (self.reporter)(report);
    }

    fn open_lanes(&mut self) {
        let Some(session) = self.session.filter(|_| self.lanes.is_empty()) else { return };
        for index in 0..self.connection.lanes() {
            let (connection, transfers) = (self.connection.clone(), self.transfers.clone());
            self.lanes.spawn(async move {
                let ended = carry(&connection, index, session, transfers).await;
                ended.err().unwrap_or_else(|| Error::device("the worker ended the job"))
            });
        }
    }
}

async fn carry(
    connection: &Connection,
    lane: usize,
    session: u64,
    transfers: Arc<Transfers>,
) -> Result<()> {
    let mut client = connection.lane(lane).await?.client();
    let mut request = tonic::Request::new(transfers.clone().outgoing());
    request.metadata_mut().insert(protocol::SESSION, session.into());
    transfers.receive(client.carry(request).await.map_err(failure)?.into_inner()).await
}

//! HTTP/2 connections, tuned alike at both ends, and the threads that drive them.

use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use gpupool_runtime::{Cpu, Error, ErrorKind, Result};
use hyper::body::Incoming;
use hyper::{Request, Response, client, server};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Handle, Runtime};
use tonic::body::Body;
use tonic::codegen::Service;

use crate::protocol::LARGEST_MESSAGE;
use crate::protocol::worker_client::WorkerClient;
use crate::protocol::worker_server::{Worker, WorkerServer};
use crate::tls::Tls;

/// Bytes that may be on their way, per call. Eight lanes fill 10 Gbit/s over a round trip of 50 ms.
const STREAM_WINDOW: u32 = 8 << 20;
const CONNECTION_WINDOW: u32 = 4 * STREAM_WINDOW;

/// A whole piece fits in a frame.
const LARGEST_FRAME: u32 = 1 << 19;

/// Jobs, on all devices together, that one client may have on a worker at once.
const CALLS: u32 = 1024;

/// A connection that is quiet for this long is pinged.
const PING_INTERVAL: Duration = Duration::from_secs(1);

/// How long a ping may go unanswered where it can be queued behind bulk data.
pub const LONG_SILENCE: Duration = Duration::from_secs(30);

const MOST_THREADS: usize = 16;

/// The threads of one client or worker. Dropping them ends their connections, without waiting.
pub struct Threads {
    runtime: Option<Runtime>,
    process: u32,
}

impl Threads {
    pub fn start() -> Result<Self> {
        // glibc returns freed memory to the system until it has seen a block this large freed. Each
        // piece would then pay for its page faults, which costs a fifth of the throughput.
        drop(std::hint::black_box(Vec::<u8>::with_capacity(30 << 20)));
        let runtime = Builder::new_multi_thread()
            .worker_threads(Cpu::available_threads().min(MOST_THREADS))
            .thread_name("gpupool-mesh")
            .enable_all()
            .build();
        let refused = |why| Error::new(ErrorKind::System, why).at("cannot start network threads");
        Ok(Self { runtime: Some(runtime.map_err(refused)?), process: std::process::id() })
    }

    pub fn handle(&self) -> &Handle {
        self.runtime.as_ref().expect("it is taken only on drop").handle()
    }

    /// Waits for `work`. Unlike `block_on`, it does not panic in a caller that uses tokio too.
    pub fn wait<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> T {
        let (sender, answer) = std::sync::mpsc::channel();
        self.handle().spawn(async move { sender.send(work.await) });
        answer.recv().expect("the threads outlive the call")
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        match self.runtime.take() {
            Some(runtime) if self.process == std::process::id() => runtime.shutdown_background(),
            // After a fork, the threads and any lock that they held are the parent's.
            runtime => std::mem::forget(runtime),
        }
    }
}

/// A client's end of one connection. Clones share it, and it closes after the last.
#[derive(Clone)]
pub struct Channel(client::conn::http2::SendRequest<Body>);

impl Channel {
    /// A connection that closes when a ping goes unanswered for `silence`.
    pub(crate) async fn open(socket: TcpStream, tls: &Tls, silence: Duration) -> Result<Self> {
        let stream = tls.connect(socket).await.map_err(Error::device)?;
        let (sender, connection) = client::conn::http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(LARGEST_FRAME)
            .keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(silence)
            .keep_alive_while_idle(true)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(Error::device)?;
        // Its calls report its failure.
        tokio::spawn(connection);
        Ok(Self(sender))
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.0.is_closed()
    }

    pub(crate) fn client(&self) -> WorkerClient<Self> {
        WorkerClient::with_origin(self.clone(), hyper::Uri::from_static("https://gpupool"))
            .max_decoding_message_size(LARGEST_MESSAGE)
    }
}

impl Service<Request<Body>> for Channel {
    type Response = Response<Incoming>;
    type Error = hyper::Error;
    type Future = BoxFuture<'static, hyper::Result<Self::Response>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<hyper::Result<()>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        Box::pin(self.0.send_request(request))
    }
}

/// Answers the calls on one connection until it closes or falls silent.
pub async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin + 'static,
    worker: impl Worker,
) -> hyper::Result<()> {
    let service = WorkerServer::new(worker).max_decoding_message_size(LARGEST_MESSAGE);
    server::conn::http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_frame_size(LARGEST_FRAME)
        .max_concurrent_streams(CALLS)
        .keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(LONG_SILENCE)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(service))
        .await
}

/// A failed call, as its user should hear of it.
pub fn failure(status: tonic::Status) -> Error {
    tracing::debug!("a call failed: {status:?}");
    // Only the peer's own words have no source. The rest is the jargon of HTTP/2 and TLS.
    let is_spoken = std::error::Error::source(&status).is_none();
    Error::device(if is_spoken { status.message() } else { "the connection is lost" })
}

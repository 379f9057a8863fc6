//! The daemon that runs other hosts' chunks on this host's devices.

mod listener;
mod memory;
mod service;
mod session;
mod shelf;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use gpupool_runtime::device::Sandbox;
use gpupool_runtime::{Device, DeviceInfo, Error, ErrorKind, Observer, Processor, Result};
use memory::Memory;
use parking_lot::Mutex;
use shelf::Shelf;
use tokio::sync::watch;

use crate::transfer::Transfers;
use crate::transport::Threads;
use crate::{Key, PORT, Registry};

/// How often [`Worker::serve_until`] looks whether it is done.
const POLL: Duration = Duration::from_millis(20);

/// How long clients get to collect their chunks before a stop, and before a restart.
const DRAIN: Duration = Duration::from_secs(30);
const DRAIN_WHEN_BROKEN: Duration = Duration::from_secs(2);

/// How a worker is set up.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The address to listen on. Port 0 picks a free one. The default is `127.0.0.1:8320`.
    pub listen: SocketAddr,
    /// The most bytes of clients' inputs and outputs to hold at once, a quarter of which may be the
    /// cache, and half shards. The process needs more. The default is half of what the host or container has.
    pub memory_bytes: Option<u64>,
    /// Where users' own kernels run. By default there is no such place, and they are refused.
    pub sandbox: Option<Sandbox>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { listen: ([127, 0, 0, 1], PORT).into(), memory_bytes: None, sandbox: None }
    }
}

/// Serves devices to every client that has the key. Dropping it cuts them off at once.
pub struct Worker {
    host: Arc<Host>,
    address: SocketAddr,
    _threads: Threads,
}

/// What all of a worker's connections share.
struct Host {
    devices: Vec<Arc<dyn Device>>,
    registry: Registry,
    sandbox: Option<Sandbox>,
    memory: Memory,
    shelf: Shelf,
    sessions: Mutex<HashMap<u64, Arc<Transfers>>>,
    next_session: AtomicU64,
    draining: watch::Sender<bool>,
    /// Why a device will not work again in this process.
    broken: OnceLock<Error>,
}

impl Host {
    fn device(&self, id: &str) -> Result<&Arc<dyn Device>> {
        let found = self.devices.iter().find(|known| known.info().id == id);
        found.ok_or_else(|| Error::device("the worker has no such device"))
    }
}

impl Worker {
    /// Warms `devices`, and starts to serve them.
    pub fn start(
        devices: Vec<Arc<dyn Device>>,
        registry: Registry,
        key: &Key,
        settings: &Settings,
        observer: &Observer,
    ) -> Result<Self> {
        let unusable = |error| cannot_listen(settings.listen, error);
        let threads = Threads::start()?;
        let socket = listener::bind(settings.listen, threads.handle()).map_err(unusable)?;
        let address = socket.local_addr().map_err(unusable)?;
        warm(&devices, observer);
        let host = Arc::new(Host {
            devices,
            registry,
            sandbox: settings.sandbox.clone(),
            memory: Memory::new(settings.memory_bytes),
            shelf: Shelf::default(),
            sessions: Mutex::default(),
            next_session: AtomicU64::new(1),
            draining: watch::Sender::new(false),
            broken: OnceLock::new(),
        });
        threads.handle().spawn(listener::listen(socket, key.tls.clone(), host.clone()));
        Ok(Self { host, address, _threads: threads })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// What it serves.
    pub fn devices(&self) -> Vec<DeviceInfo> {
        self.host.devices.iter().map(|device| device.info().clone()).collect()
    }

    /// The shards that it keeps for clients.
    pub fn shards(&self) -> usize {
        self.host.shelf.len()
    }

    /// The jobs that are open, counting each once for every device.
    pub fn sessions(&self) -> usize {
        self.host.sessions.lock().len()
    }

    /// Waits until `stop` says so, then takes no new work and lets clients collect what is running.
    ///
    /// It does the same, and returns an error, when a device breaks so that only a new process can
    /// use it again.
    pub fn serve_until(&self, stop: impl Fn() -> bool) -> Result<()> {
        let broken = || self.host.broken.get().cloned();
        while broken().is_none() && !stop() {
            std::thread::sleep(POLL);
        }
        let cause = broken();
        self.host.draining.send_replace(true);
        let deadline = Instant::now() + if cause.is_some() { DRAIN_WHEN_BROKEN } else { DRAIN };
        while self.sessions() > 0 && Instant::now() < deadline {
            std::thread::sleep(POLL);
        }
        cause.map_or(Ok(()), Err)
    }
}

/// Makes the GPUs' contexts now, so that no client waits for them.
fn warm(devices: &[Arc<dyn Device>], observer: &Observer) {
    std::thread::scope(|scope| {
        for device in devices {
            if let Some(Processor::Gpu(gpu)) = device.processor() {
                let id = &device.info().id;
                let complain = move |why| observer.notice(format!("{id} does not start: {why}"));
                scope.spawn(move || gpu.stream().map(drop).unwrap_or_else(complain));
            }
        }
    });
}

fn cannot_listen(address: SocketAddr, error: std::io::Error) -> Error {
    let (kind, advice) = match error.kind() {
        std::io::ErrorKind::AddrInUse => (
            ErrorKind::System,
            "the port is in use, perhaps by another worker: choose another with --listen".into(),
        ),
        _ => (ErrorKind::Input, format!("{error}: choose another address with --listen")),
    };
    Error::new(kind, advice).at(format!("cannot listen on {address}"))
}

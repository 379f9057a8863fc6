//! The messages of `proto/mesh.proto`, and how they stand for the runtime's types.

use std::net::SocketAddr;

use gpupool_runtime::{self as runtime, DeviceInfo, ErrorKind, Kind};
use tokio::net::TcpStream;

use crate::Key;
pub use crate::transport::Channel;
use crate::transport::LONG_SILENCE;

#[allow(missing_docs, clippy::all)]
mod generated {
    tonic::include_proto!("gpupool.mesh");
}
pub use generated::*;

/// Rises with every change that an older peer would misread.
pub const VERSION: u32 = 1;

/// The most bytes in a message.
pub const LARGEST_MESSAGE: usize = 1 << 20;

/// The metadata entry in which `Carry` names its session.
pub const SESSION: &str = "gpupool-session";

/// A bare client of the worker at `address`, for sending messages by hand.
pub async fn connect(
    key: &Key,
    address: SocketAddr,
) -> runtime::Result<worker_client::WorkerClient<Channel>> {
    let socket = TcpStream::connect(address).await.map_err(runtime::Error::device)?;
    Ok(Channel::open(socket, &key.tls, LONG_SILENCE).await?.client())
}

/// The peer has sent what the protocol does not allow.
pub(crate) fn violation(what: &str) -> runtime::Error {
    runtime::Error::device(format!("protocol error: {what}"))
}

impl From<u128> for Count {
    fn from(count: u128) -> Self {
        Self { high: (count >> 64) as u64, low: count as u64 }
    }
}

impl From<Count> for u128 {
    fn from(count: Count) -> Self {
        u128::from(count.high) << 64 | u128::from(count.low)
    }
}

impl From<runtime::Error> for Error {
    fn from(error: runtime::Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::Input => error::Kind::Input,
            ErrorKind::OutOfMemory => error::Kind::OutOfMemory,
            ErrorKind::Fault => error::Kind::Fault,
            // Whatever else troubles a worker's host need not trouble the others.
            _ => error::Kind::Device,
        };
        Self { kind: kind.into(), message: error.to_string().chars().take(1 << 16).collect() }
    }
}

impl From<Error> for runtime::Error {
    fn from(error: Error) -> Self {
        let kind = match error.kind() {
            error::Kind::Device => ErrorKind::Device,
            error::Kind::Input => ErrorKind::Input,
            error::Kind::OutOfMemory => ErrorKind::OutOfMemory,
            error::Kind::Fault => ErrorKind::Fault,
        };
        Self::new(kind, error.message)
    }
}

impl From<DeviceInfo> for Device {
    fn from(info: DeviceInfo) -> Self {
        let kind = match info.kind {
            Kind::Cpu => device::Kind::Cpu,
            Kind::Cuda => device::Kind::Cuda,
        };
        Self {
            id: info.id,
            name: info.name,
            kind: kind.into(),
            uuid: info.uuid,
            pci_bus_id: info.pci_bus_id,
            memory_bytes: info.memory_bytes,
            compute_capability: info.compute_capability,
            processors: info.processors,
        }
    }
}

impl Device {
    /// The device as a pool knows it, which reaches its worker at `host`.
    pub(crate) fn at(self, host: &str) -> DeviceInfo {
        DeviceInfo {
            id: format!("tcp://{host}/{}", self.id),
            kind: match self.kind() {
                device::Kind::Cpu => Kind::Cpu,
                device::Kind::Cuda => Kind::Cuda,
            },
            name: self.name,
            uuid: self.uuid,
            pci_bus_id: self.pci_bus_id,
            memory_bytes: self.memory_bytes,
            compute_capability: self.compute_capability,
            processors: self.processors,
            host: Some(host.into()),
        }
    }
}

//! One pool across hosts: a [`Worker`] serves its host's devices, and a [`Mesh`] makes them devices
//! of a pool elsewhere.
//!
//! It knows no workload. A job travels as its description, which the worker's [`Registry`] rebuilds,
//! and a chunk as its units and buffers. `proto/mesh.proto` defines the protocol. Every connection
//! is mutual TLS with one [`Key`].

mod key;
#[doc(hidden)]
pub mod protocol;
mod registry;
mod remote;
mod tls;
mod transfer;
mod transport;
mod worker;

pub use key::Key;
pub use registry::Registry;
pub use remote::Mesh;
pub use worker::{Settings, Worker};

/// The port of an address that names none.
pub const PORT: u16 = 8320;

//! Workers and clients in one process, over real connections on loopback.

mod carrying;
mod connecting;
mod costs;
mod faults;
mod keys;
mod relay;
mod rig;

//! The things that a pool can compute.

pub mod element;
mod npy;
pub mod reduce;
mod registry;
pub mod search;
mod text;

pub use registry::{Check, Measurement, WORKLOADS, Workload, rebuild};

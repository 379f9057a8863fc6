//! The things that a pool can compute.

pub mod batch;
mod bits;
pub mod circuit;
pub mod color;
pub mod encode;
pub mod field;
pub mod kernel;
pub mod map;
mod npy;
pub mod reduce;
mod registry;
pub mod rows;
pub mod search;
mod shake;
pub mod sort;
mod stopping;
pub mod table;
mod text;
mod timing;
mod whole_file;

pub use gpupool_kernels::element::Element;
pub use registry::{Check, Measurement, WORKLOADS, Workload, rebuild};
pub use text::decode as decode_text;
pub use whole_file::read_up_to;

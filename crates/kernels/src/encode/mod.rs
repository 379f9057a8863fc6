//! Quantum state encodings.
//!
//! Three families cover all ten: [`amplitude`] divides a row by its norm, a [`product`] state is
//! one pair of numbers for each qubit, and the [`walsh`] family puts Hadamard layers around a
//! diagonal whose phase is quadratic in the bits of the index.

pub mod amplitude;
#[cfg(not(target_arch = "nvptx64"))]
pub mod cpu;
#[cfg(all(target_arch = "nvptx64", feature = "encode"))]
mod gpu;
pub mod launch;
pub mod product;
pub mod walsh;

use bytemuck::{Contiguous, Pod, Zeroable};

use crate::element::Element;

/// The compiled GPU kernels.
#[cfg(not(target_arch = "nvptx64"))]
pub const PTX: &str = include_str!("../../ptx/encode.ptx");

/// The most qubits in a state.
pub const MAX_QUBITS: usize = 30;

/// The formula that turns a row into a state. The numbers travel in jobs and checkpoints.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Contiguous)]
#[repr(u8)]
#[allow(missing_docs)]
pub enum Formula {
    Amplitude = 0,
    Angle = 1,
    Basis = 2,
    Phase = 3,
    IqpZ = 4,
    ZFeatureMap = 5,
    RotationX = 6,
    RotationY = 7,
    RotationZ = 8,
    Iqp = 9,
    ZzFeatureMap = 10,
    IqpEmbedding = 11,
}

/// All that a kernel knows of a job.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Scheme {
    /// Bit `j` of `partners[i]` says whether features `i` and `j` are entangled.
    pub partners: [u32; 32],
    /// Elements in a row.
    pub width: u32,
    /// Layers.
    pub reps: u32,
    /// From 1 to [`MAX_QUBITS`].
    pub qubits: u32,
    /// A [`Formula`].
    pub formula: u8,
    /// The input's [`Element`].
    pub element: u8,
    /// 1 for complex128 states, 0 for complex64.
    pub double: u16,
}

impl Scheme {
    /// The formula.
    #[inline(always)]
    pub fn formula(&self) -> Formula {
        Formula::from_integer(self.formula).unwrap_or(Formula::Amplitude)
    }

    /// The input's type.
    #[inline(always)]
    pub fn element(&self) -> Element {
        Element::from_integer(self.element).unwrap_or(Element::Bool)
    }

    /// Bytes in a row of input.
    #[inline(always)]
    pub fn row_bytes(&self) -> usize {
        self.width as usize * self.element().size()
    }

    /// Feature `k` of `row`, or zero if the row is shorter.
    #[inline(always)]
    pub fn feature(&self, row: &[u8], k: usize) -> f64 {
        if k < self.width as usize { read(self.element(), row, k) } else { 0.0 }
    }
}

/// On a GPU, one copy serves all callers.
#[cfg_attr(target_arch = "nvptx64", inline(never))]
#[cfg_attr(not(target_arch = "nvptx64"), inline(always))]
fn read(element: Element, row: &[u8], index: usize) -> f64 {
    element.real(&row[index * element.size()..])
}

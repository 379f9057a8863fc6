//! Brings scattered elements together: a strided array on a card, or chosen rows on the host.

use std::sync::Arc;

use gpupool_kernels::encode::PTX;
use gpupool_kernels::encode::launch::{Gather, THREADS};
use gpupool_runtime::Result;
use gpupool_runtime::buffer::{Buffer, Place, Store};
use gpupool_runtime::cuda::{Card, Gpu, Grid};

use super::View;
use super::convert::float_for;
use crate::Element;

/// The view, whose buffer is at `address` on `card`, as `len` bytes of dense floats there.
pub(super) fn on_card(
    view: &View,
    card: &'static Card,
    address: u64,
    len: usize,
) -> Result<Buffer> {
    let (gpu, dense) = (Gpu::whole(card)?, Buffer::allocate(Place::Cuda(card), len)?);
    let (float, parts) = float_for(view.element).parts();
    let copy = Gather {
        input: address + view.first as u64,
        output: dense.address_at(Place::Cuda(card)).expect("it was allocated there"),
        count: (len / float.size()) as u64,
        width: (view.shape[1] * parts) as u64,
        strides: view.strides.map(|stride| stride as i64),
        element: view.element as u32,
        double: (float == Element::F64).into(),
    };
    if len > 0 {
        let (stream, grid) = (
            gpu.lease(|| gpu.stream())?,
            Grid::new(copy.count.div_ceil(THREADS.into()), THREADS, 0),
        );
        // SAFETY: the view's elements lie in its buffer, and both buffers outlive the wait.
        unsafe { gpu.kernel(PTX, c"gather")?.launch(&stream, grid, [copy])? };
        stream.synchronize()?;
    }
    Ok(dense)
}

/// Some rows of a buffer, in any order.
pub(super) struct Picked {
    pub all: Buffer,
    pub rows: Arc<[u64]>,
    pub row_bytes: usize,
}

impl Store for Picked {
    fn read(&self, mut offset: usize, mut to: &mut [u8]) -> Result<()> {
        while !to.is_empty() {
            let (row, within) =
                (self.rows[offset / self.row_bytes] as usize, offset % self.row_bytes);
            let (part, rest) = to.split_at_mut(to.len().min(self.row_bytes - within));
            self.all.read(row * self.row_bytes + within, part)?;
            (offset, to) = (offset + part.len(), rest);
        }
        Ok(())
    }
}

//! Launches a sieve on a GPU, and fetches the tiles that passed.

use std::ffi::CStr;
use std::ops::Range;

use gpupool_kernels::search::{BLOCK_THREADS, MAX_SURVIVORS, PTX};
use gpupool_runtime::Result;
use gpupool_runtime::cuda::{Gpu, Grid, Kernel, Memory, Stream};

use super::Survivors;

pub struct GpuSieve {
    // Dropped first, which waits for any kernel that still uses the memory.
    stream: Stream,
    kernel: Kernel,
    tables: Memory,
    /// A count, then the tiles. The count is zero between launches.
    survivors: Memory,
    shared_bytes: u32,
    /// Blocks that run at once.
    pub wave: u64,
}

impl GpuSieve {
    /// Sets up the kernel `name`, whose lanes have `lane_bytes` each.
    ///
    /// # Safety
    /// `tables` must be what that kernel takes as its first parameter.
    pub unsafe fn new(gpu: &Gpu, name: &CStr, tables: &[u8], lane_bytes: usize) -> Result<Self> {
        let kernel = gpu.kernel(PTX, name)?;
        let shared_bytes = (gpupool_kernels::search::TILE * lane_bytes) as u32;
        let sieve = Self {
            stream: gpu.stream()?,
            tables: gpu.card().allocate(tables.len())?,
            survivors: gpu.card().allocate(8 * (1 + MAX_SURVIVORS))?,
            wave: (kernel.occupancy(BLOCK_THREADS, shared_bytes)? * gpu.multiprocessors()).into(),
            kernel,
            shared_bytes,
        };
        sieve.stream.write(&sieve.tables, 0, tables)?;
        sieve.stream.write(&sieve.survivors, 0, &[0u64])?;
        Ok(sieve)
    }

    /// Runs `blocks` blocks over `tiles`. Only the LABS kernel reads `length`.
    pub fn sift(
        &self,
        blocks: u64,
        tiles: Range<u64>,
        threshold: i64,
        length: u32,
    ) -> Result<Survivors> {
        let grid = Grid::new(blocks, BLOCK_THREADS, self.shared_bytes);
        let (tables, survivors) = (self.tables.address(), self.survivors.address());
        let arguments =
            [tables, tiles.start, tiles.end, threshold as u64, survivors, length.into()];
        // SAFETY: every sieve takes these parameters, and the read below waits for it.
        unsafe { self.kernel.launch(&self.stream, grid, arguments)? };
        let mut count = [0u64];
        self.stream.read(&self.survivors, 0, &mut count)?;
        let mut tiles = vec![0; MAX_SURVIVORS.min(count[0] as usize)];
        if !tiles.is_empty() {
            self.stream.read(&self.survivors, 8, &mut tiles)?;
            self.stream.write(&self.survivors, 0, &[0u64])?;
        }
        Ok(Survivors { overflowed: count[0] > MAX_SURVIVORS as u64, tiles })
    }
}

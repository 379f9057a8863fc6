//! Launches a round on a GPU, a block to each search.

use std::time::Duration;

use gpupool_kernels::color::PTX;
use gpupool_kernels::color::launch::{BLOCK_BYTES, Layout, TEAM_BYTES, Task};
use gpupool_kernels::color::machine::{BOARD_COLORS, TEAM_THREADS};
use gpupool_kernels::color::state::Phase;
use gpupool_runtime::cuda::{Gpu, Grid, Kernel, Memory, Stream};
use gpupool_runtime::{Cancel, Chunk, Result, Runner};

use super::job::{ColorJob, Core, unpack};
use super::snapshot::Snapshot;

/// More threads than this on a multiprocessor slow each chain, and a coloring waits for one chain.
const BUSY_THREADS: u32 = 2 * TEAM_THREADS;

/// The share of the card's memory that a launch's scratch may take.
const SCRATCH_FRACTION: u64 = 4;

/// How a launch is laid out.
struct Shape<'a> {
    kernel: &'a Kernel,
    teams: u32,
    /// For each team: its threads, its shared memory and its scratch.
    size: u32,
    shared_bytes: u32,
    scratch_bytes: u64,
}

impl Shape<'_> {
    fn grid(&self, blocks: usize) -> Grid {
        Grid::new(
            blocks as u64,
            self.teams * self.size,
            BLOCK_BYTES + self.teams * self.shared_bytes,
        )
    }
}

pub(super) struct GpuRunner {
    // Dropped first, which waits for any kernel that still uses the memory.
    stream: Stream,
    gpu: Gpu,
    job: ColorJob,
    /// With the boards in shared memory, and in the card's.
    kernels: [Kernel; 2],
    most_shared: u32,
    /// Each graph's lists and matrix, once it has been searched here.
    graphs: Vec<Option<[Memory; 3]>>,
    /// The snapshots, the tasks and the scratch, and their size.
    room: Option<(Memory, usize)>,
    width: u128,
}

impl GpuRunner {
    pub fn new(gpu: &Gpu, job: ColorJob) -> Result<Self> {
        let kernels = [gpu.kernel(PTX, c"color_near")?, gpu.kernel(PTX, c"color_far")?];
        let most_shared = gpu.card().shared_bytes()?;
        kernels[0].allow_shared(most_shared)?;
        let graphs = job.0.iter().map(|_| None).collect();
        let mut runner = Self {
            stream: gpu.stream()?,
            gpu: gpu.clone(),
            job,
            kernels,
            most_shared,
            graphs,
            room: None,
            width: 1,
        };
        let widest = |core: &Core| {
            let layout = Layout { vertices: core.graph.vertices(), colors: core.colors };
            (layout, core.has_matrix() && core.colors <= BOARD_COLORS)
        };
        let shape = runner.shape(runner.job.0.iter().flatten().map(|core| widest(core)));
        let Grid { threads, shared_bytes, .. } = shape.grid(1);
        let blocks = shape
            .kernel
            .occupancy(threads, shared_bytes)?
            .min((BUSY_THREADS / (2 * shape.size)).max(1));
        let fitting =
            gpu.card().memory_bytes() / SCRATCH_FRACTION / (2 * shape.scratch_bytes).max(1);
        runner.width = u64::from(blocks * gpu.multiprocessors()).min(fitting).max(1).into();
        Ok(runner)
    }

    /// The shape for some searches, each of which has a board or none.
    fn shape(&self, searches: impl Iterator<Item = (Layout, bool)>) -> Shape<'_> {
        let (mut size, mut board_bytes, mut scratch_bytes) = (32, 0, 0);
        for (layout, has_board) in searches {
            size = size.max(layout.words().min(TEAM_THREADS));
            board_bytes = board_bytes.max(if has_board { layout.board_bytes() } else { 0 });
            scratch_bytes = scratch_bytes.max(layout.scratch_bytes());
        }
        let [near, far] = &self.kernels;
        match ((self.most_shared - BLOCK_BYTES) / (TEAM_BYTES + board_bytes)).min(2) {
            0 => {
                let scratch_bytes = scratch_bytes + u64::from(board_bytes);
                Shape { kernel: far, teams: 2, size, shared_bytes: TEAM_BYTES, scratch_bytes }
            }
            teams => Shape {
                kernel: near,
                teams,
                size,
                shared_bytes: TEAM_BYTES + board_bytes,
                scratch_bytes,
            },
        }
    }

    /// A task for `snapshot`, but for its own addresses.
    fn task(&mut self, snapshot: &Snapshot) -> Result<Task> {
        let (core, held) =
            (self.job.core(snapshot.state()), &mut self.graphs[snapshot.state().graph as usize]);
        let edges = core.edges();
        let upload = |bytes: &[u8]| {
            let memory = self.gpu.card().allocate(bytes.len())?;
            self.stream.write(&memory, 0, bytes).map(|()| memory)
        };
        let [starts, neighbors, matrix] = match held {
            Some(held) => held,
            None => held.insert([
                upload(bytemuck::cast_slice(edges.starts))?,
                upload(bytemuck::cast_slice(edges.neighbors))?,
                upload(bytemuck::cast_slice(edges.matrix))?,
            ]),
        };
        Ok(Task {
            starts: starts.address(),
            neighbors: neighbors.address(),
            matrix: if core.has_matrix() { matrix.address() } else { 0 },
            vertices: core.graph.vertices(),
            ends: edges.neighbors.len() as u32,
            search: 0,
            scratch: 0,
        })
    }
}

impl Runner for GpuRunner {
    fn granule(&self) -> u128 {
        self.width
    }

    fn run(&mut self, chunk: &Chunk, _cancel: &Cancel) -> Result<Vec<u8>> {
        let (nanoseconds, bytes) = unpack(chunk)?;
        let snapshots = self.job.split(bytes)?;
        let mut tasks =
            snapshots.iter().map(|snapshot| self.task(snapshot)).collect::<Result<Vec<_>>>()?;
        let room = self.room.take();
        let shape = self.shape(snapshots.iter().zip(&tasks).map(|(snapshot, task)| {
            let layout = Layout { vertices: task.vertices, colors: snapshot.state().colors };
            (layout, snapshot.phase() != Phase::Weighted)
        }));
        let scratch_start = (bytes.len() + size_of_val(&tasks[..])).next_multiple_of(256);
        let needed = scratch_start + tasks.len() * 2 * shape.scratch_bytes as usize;
        let (memory, len) = match room.filter(|&(_, len)| len >= needed) {
            Some(room) => room,
            None => (self.gpu.card().allocate(needed)?, needed),
        };
        let (mut search, mut scratch) = (memory.address(), memory.address() + scratch_start as u64);
        for (task, snapshot) in tasks.iter_mut().zip(&snapshots) {
            (task.search, task.scratch) = (search, scratch);
            (search, scratch) =
                (search + snapshot.bytes().len() as u64, scratch + 2 * shape.scratch_bytes);
        }
        self.stream.write(&memory, 0, bytes)?;
        self.stream.write(&memory, bytes.len(), &tasks)?;
        let arguments = [
            search,
            nanoseconds,
            shape.size.into(),
            shape.shared_bytes.into(),
            shape.scratch_bytes,
        ];
        // SAFETY: the snapshots were checked, the memory is laid out as the tasks say, and the read waits.
        unsafe { shape.kernel.launch(&self.stream, shape.grid(tasks.len()), arguments)? };
        let mut after = bytes.to_vec();
        if nanoseconds != u64::MAX {
            // The driver waits by spinning, which would take a core from the CPU's chains.
            std::thread::sleep(
                Duration::from_nanos(nanoseconds).saturating_sub(Duration::from_millis(3)),
            );
        }
        self.stream.read(&memory, 0, &mut after)?;
        self.room = Some((memory, len));
        Ok(after)
    }
}

//! Packs the tiles of many orders into launches, so that small circuits fill a GPU together.

mod shelf;

use std::ops::Range;

use bytemuck::zeroed_vec;
use gpupool_kernels::circuit::task::{Counts, Placed};
use gpupool_kernels::circuit::{BLOCK_THREADS, PTX, STAGING_BYTES};
use gpupool_runtime::cuda::{Gpu, Grid, Kernel, Memory};
use gpupool_runtime::{Cancel, Result};
use shelf::Shelf;

use super::Order;
use crate::circuit::compile::Placer;
use crate::circuit::findings::Findings;

/// With fewer words than this in shared memory, a state does better in the card's.
const FEWEST_WORDS: u32 = 2;

/// The blocks that a multiprocessor has registers for, and the shared memory that each costs.
const MOST_BLOCKS: u32 = 4;
const BLOCK_OVERHEAD_BYTES: u32 = 1024;

/// A launch runs so many pages, which takes about a tenth of a second, with the state in shared
/// memory and in the card's.
const LAUNCH_PAGES: [usize; 2] = [1 << 15, 1 << 11];

/// The most memory that a launch takes, unless one tile needs more.
const LAUNCH_BYTES: u64 = 1 << 29;

/// The words of a tile, and how many tiles a multiprocessor holds, if they fit its shared memory.
fn fit(slots: u32, shared_bytes: u32) -> Option<(u32, u32)> {
    let words = |blocks: u32| {
        let share = (shared_bytes + BLOCK_OVERHEAD_BYTES) / blocks;
        (share.saturating_sub(BLOCK_OVERHEAD_BYTES + STAGING_BYTES) / (4 * slots)).min(32)
    };
    let shapes = (1..=MOST_BLOCKS).rev().map(|blocks| (words(blocks), blocks));
    shapes.filter(|&(words, _)| words >= FEWEST_WORDS).max_by_key(|(words, blocks)| words * blocks)
}

/// A guess at the words that a multiprocessor runs at once, and at the seconds of each step.
pub fn guess_words(slots: u32) -> (u32, f64) {
    fit(slots, 200 << 10).map_or((32 * MOST_BLOCKS, 3e-7), |(words, blocks)| (words * blocks, 2e-8))
}

pub struct Launcher {
    shelf: Shelf,
    gpu: Gpu,
    pose: Kernel,
    /// For states in shared memory, and in the card's.
    simulate: [Kernel; 2],
    shared_bytes: u32,
    /// Each part's planes, states and scratch memory, then the counts; and its size.
    workspace: Option<(Memory, u64)>,
}

/// Some tiles of one order.
struct Part {
    order: usize,
    placed: Placed,
}

/// What a launch is to do. Its parts' addresses count from the start of their memory.
#[derive(Default)]
struct Launch {
    parts: Vec<Part>,
    blocks: u32,
    bytes: u64,
    state_bytes: u32,
    pages: usize,
}

impl Launcher {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        let simulate = [gpu.kernel(PTX, c"simulate_shared")?, gpu.kernel(PTX, c"simulate_global")?];
        let shared_bytes = gpu.card().shared_bytes()?;
        simulate[0].allow_shared(shared_bytes)?;
        let (shelf, pose) = (Shelf::new(gpu.card(), gpu.stream()?), gpu.kernel(PTX, c"pose")?);
        Ok(Self { shelf, gpu: gpu.clone(), pose, simulate, shared_bytes, workspace: None })
    }

    /// The shots that run at once.
    pub fn wave(&self, slots: u32) -> Result<u64> {
        let (words, blocks) = match fit(slots, self.shared_bytes) {
            Some((words, _)) => (
                words,
                self.simulate[0].occupancy(BLOCK_THREADS, STAGING_BYTES + 4 * words * slots)?,
            ),
            None => (32, self.simulate[1].occupancy(BLOCK_THREADS, STAGING_BYTES)?),
        };
        let tiles = u64::from(blocks * self.gpu.multiprocessors());
        Ok(32 * u64::from(words) * tiles.min(LAUNCH_BYTES.div_ceil((4 * words * slots).into())))
    }

    pub fn run(&mut self, orders: &[Order], cancel: &Cancel) -> Result<Vec<Findings>> {
        let mut findings = vec![Findings::default(); orders.len()];
        let mut left: Vec<Range<u64>> = orders.iter().map(|order| order.shots.clone()).collect();
        for is_global in [false, true] {
            loop {
                let launch = self.fill(orders, &mut left, is_global)?;
                if launch.parts.is_empty() {
                    break;
                }
                self.launch(&launch, is_global, cancel)?;
                self.collect(&launch, orders, &mut findings)?;
            }
        }
        Ok(findings)
    }

    /// Takes as many of the shots that are `left` as fit a launch, and places their arrays.
    fn fill(
        &mut self,
        orders: &[Order],
        left: &mut [Range<u64>],
        is_global: bool,
    ) -> Result<Launch> {
        let mut launch = Launch::default();
        for (index, (order, shots)) in orders.iter().zip(left).enumerate() {
            let (slots, pages) = (order.slots(), order.circuit.program.page_count());
            let fitted = fit(slots, self.shared_bytes);
            if shots.is_empty() || fitted.is_none() != is_global {
                continue;
            }
            if launch.parts.is_empty() {
                self.shelf.begin()?;
            }
            // A batch of 64 shots must not be split between tiles where batches are counted.
            let words = fitted.map_or(32, |(words, _)| words & !u32::from(order.counts_batches));
            let leaves_shared = is_global || pages > LAUNCH_PAGES[0];
            let scratch_bytes = order.question.scratch_bytes() as u32;
            let sizes = [
                12 * (order.question.places + 1),
                4 * slots * u32::from(leaves_shared),
                scratch_bytes,
            ];
            let [planes, states, scratch] = sizes.map(|bytes| u64::from(bytes) * u64::from(words));
            let room = LAUNCH_BYTES.saturating_sub(launch.bytes + self.shelf.bytes as u64);
            // An even number of tiles leaves the next part to start with a batch.
            let most = (room / (planes + states + scratch + size_of::<Counts>() as u64)) & !1;
            if most == 0 && !launch.parts.is_empty() {
                break;
            }
            let tiles = (shots.end - shots.start).div_ceil(32 * u64::from(words)).min(most.max(2));
            let end = shots.end.min(shots.start + 32 * u64::from(words) * tiles);
            let task =
                order.task(std::mem::replace(&mut shots.start, end)..end, &mut self.shelf)?;
            let [planes, states, scratch] = [planes, states, scratch].map(|bytes| {
                let end = launch.bytes + (bytes * tiles).next_multiple_of(128);
                std::mem::replace(&mut launch.bytes, end)
            });
            let first_block = launch.blocks;
            let placed =
                Placed { task, planes, states, scratch, scratch_bytes, slots, words, first_block };
            launch.parts.push(Part { order: index, placed });
            launch.blocks += tiles as u32;
            launch.state_bytes = launch.state_bytes.max(4 * words * slots * u32::from(!is_global));
            launch.pages = launch.pages.max(pages);
        }
        Ok(launch)
    }

    fn launch(&mut self, launch: &Launch, is_global: bool, cancel: &Cancel) -> Result<()> {
        let count_bytes = launch.blocks as usize * size_of::<Counts>();
        let bytes = launch.bytes + count_bytes as u64;
        let workspace = match self.workspace.take().filter(|(_, held)| *held >= bytes) {
            Some(workspace) => workspace,
            None => (self.gpu.card().allocate(bytes as usize)?, bytes),
        };
        let base = self.workspace.insert(workspace).0.address();
        let moved = |&Part { placed, .. }: &Part| Placed {
            planes: base + placed.planes,
            states: base + placed.states,
            scratch: base + placed.scratch,
            ..placed
        };
        let tasks: Vec<Placed> = launch.parts.iter().map(moved).collect();
        let (tasks, count) =
            (self.shelf.address(bytemuck::cast_slice(&tasks), false)?, tasks.len() as u64);
        self.shelf.flush()?;

        let (stream, blocks, counts) =
            (&self.shelf.stream, launch.blocks.into(), base + launch.bytes);
        // SAFETY: the kernel takes these parameters. All that they point to is the shelf's or the
        // workspace, and neither is freed before the stream has been waited for.
        unsafe {
            stream.fill(counts, 0, count_bytes)?;
            self.pose.launch(stream, Grid::new(blocks, 32, 0), [tasks, count])?;
        }
        let grid = Grid::new(blocks, BLOCK_THREADS, STAGING_BYTES + launch.state_bytes);
        let (kernel, pages) =
            (&self.simulate[usize::from(is_global)], LAUNCH_PAGES[usize::from(is_global)]);
        for start in (0..launch.pages).step_by(pages) {
            let arguments = [tasks, count, counts, start as u64, (start + pages) as u64];
            // SAFETY: as above.
            unsafe { kernel.launch(stream, grid, arguments)? };
            stream.synchronize()?;
            cancel.check()?;
        }
        Ok(())
    }

    fn collect(&self, launch: &Launch, orders: &[Order], findings: &mut [Findings]) -> Result<()> {
        let (stream, (workspace, _)) =
            (&self.shelf.stream, self.workspace.as_ref().expect("it has run"));
        let mut counts = zeroed_vec::<Counts>(launch.blocks as usize);
        stream.read(workspace, launch.bytes as usize, &mut counts)?;
        for Part { order: index, placed } in &launch.parts {
            let (order, findings, words) =
                (&orders[*index], &mut findings[*index], placed.words as usize);
            let mut planes = Vec::new();
            for (tile, start) in
                (placed.task.start..placed.task.end).step_by(32 * words).enumerate()
            {
                let shots = start..placed.task.end.min(start + 32 * words as u64);
                let counts = counts[placed.first_block as usize + tile];
                findings.count(shots.end - shots.start, counts);
                if order.wants_planes(findings, &counts) {
                    planes.resize(placed.task.planes() as usize * words, 0u32);
                    let offset = placed.planes as usize + tile * size_of_val(&*planes);
                    stream.read(workspace, offset, &mut planes)?;
                    order.read_tile(findings, shots, &planes, words)?;
                }
            }
        }
        Ok(())
    }
}

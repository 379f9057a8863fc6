//! The GPU entry points: a block for each replica, with a team of warps for each chain.

mod board;
mod space;

use core::slice::from_raw_parts;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use space::Space;

use super::launch::{BLOCK_BYTES, Layout, TEAM_BYTES, TEAM_WARPS, Task};
use super::machine::{BANS, Edges, Pair, Team, row_words, scratch_words};
use super::state::{Chain, Phase, Rows, State};
use crate::intrinsics::{
    Global, Shared, barrier, barrier_of, block, nanoseconds, thread, threads, warp_min,
};

/// One thread's view of its team, whose board lies in `S`.
struct Warps<'a, S> {
    rank: u32,
    size: u32,
    /// The team's number in the block.
    number: u32,
    shared: Shared,
    /// Reductions alternate between two sets of slots, so that one barrier each is enough.
    flip: u32,
    deadline: u64,
    edges: Edges<'a>,
    scratch: &'a [AtomicU32],
    layout: Layout,
    board: S,
    /// The bans on this warp's vertices, by the step that made them: an end, a vertex and a color.
    bans: [u32; BANS as usize / 32],
    /// Every counter that this thread has raised, ORed together.
    raised: u32,
    /// A load that was made only to bring a row of the matrix into the cache.
    fetched: u32,
}

impl<S> Warps<'_, S> {
    /// Gives each warp's `value` to the thread of its number in every warp, and `none` to the rest.
    #[inline(always)]
    fn gather(&mut self, value: [u32; 2], none: [u32; 2]) -> [u32; 2] {
        self.flip ^= 8 * TEAM_WARPS;
        let (slots, lane) = (self.shared.offset(self.flip), self.rank % 32);
        if lane == 0 {
            slots.offset(self.rank / 4).store(value);
        }
        self.sync();
        let theirs = slots.offset(8 * (lane % TEAM_WARPS)).load();
        if 32 * lane < self.size { theirs } else { none }
    }
}

impl<'a, S> Team<'a> for Warps<'a, S> {
    #[inline(always)]
    fn place(&self) -> (u32, u32) {
        (self.rank, self.size)
    }

    #[inline(always)]
    fn sync(&mut self) {
        barrier_of(1 + self.number, self.size);
    }

    #[inline(always)]
    fn min(&mut self, value: u64) -> u64 {
        let least = |[high, low]: [u32; 2]| {
            let top = warp_min(high);
            [top, warp_min(if high == top { low } else { u32::MAX })]
        };
        let [high, low] =
            least(self.gather(least([(value >> 32) as u32, value as u32]), [u32::MAX; 2]));
        u64::from(high) << 32 | u64::from(low)
    }

    #[inline(always)]
    fn add(&self, word: &AtomicU32, amount: u32) {
        word.fetch_add(amount, Relaxed);
    }

    #[inline(always)]
    fn is_late(&self, _step: u32) -> bool {
        nanoseconds() > self.deadline
    }

    #[inline(always)]
    fn edges(&self) -> Edges<'a> {
        self.edges
    }

    #[inline(always)]
    fn scratch(&self) -> &'a [AtomicU32] {
        self.scratch
    }
}

/// A block with one team runs the sides one after the other.
impl<'a, S: Space> Pair<'a> for Warps<'a, S> {
    type Side = Self;

    #[inline(always)]
    fn both(&mut self, work: impl Fn(&mut Self, u32) -> Chain + Sync) -> [Chain; 2] {
        let mut side = self.number;
        while side < 2 {
            let chain = work(self, side);
            if self.rank == 0 {
                Shared::start().offset(16 * side).store(chain);
            }
            self.sync();
            side += if self.size == threads() { 1 } else { 2 };
        }
        barrier();
        let chains = Shared::start().load();
        barrier();
        chains
    }
}

/// `board` is given the team's shared memory and its scratch, each past the part that is in use.
#[inline(always)]
unsafe fn run<S: Space>(
    tasks: *const Task,
    [limit, onward, size, shared_bytes, scratch_bytes]: [u64; 5],
    board: impl Fn(Shared, u64) -> S,
) {
    let (size, deadline) = (size as u32, nanoseconds().saturating_add(limit));
    let number = u32::from(thread() >= size);
    let shared = Shared::start().offset(BLOCK_BYTES + number * shared_bytes as u32);
    // SAFETY: the host has allocated all that the task names. Only thread 0 writes the state, and
    // only once every thread has read it.
    unsafe {
        let task = *tasks.add(block() as usize);
        let (from, to) = (if onward == 0 { task.from } else { task.search }, task.search + onward);
        let mut word = u64::from(thread());
        while 8 * word < task.bytes {
            Global::<u64>::at(to).set(word, Global::at(from).get(word));
            word += u64::from(threads());
        }
        barrier();
        let (saved, vertices) = (to as *mut State, task.vertices as usize);
        let mut state = *saved;
        // The steps of a launch that went onward have yet to be reported.
        state.steps = if onward == 0 { state.steps } else { 0 };
        let layout = Layout { vertices: task.vertices, colors: state.colors };
        let scratch = task.scratch + u64::from(number) * scratch_bytes;
        let phase =
            if state.phase == Phase::Memetic as u32 { Phase::Memetic } else { Phase::Anneal };
        let cells = from_raw_parts(saved.add(1).cast(), phase.rows() * vertices);
        let matrix_words = if task.matrix == 0 { 0 } else { row_words(task.vertices) as usize };
        let mut team = Warps {
            rank: thread() - number * size,
            size,
            number,
            shared,
            flip: 0,
            deadline,
            edges: Edges {
                starts: from_raw_parts(task.starts as *const _, vertices + 1),
                neighbors: from_raw_parts(task.neighbors as *const _, task.ends as usize),
                matrix: from_raw_parts(task.matrix.max(8) as *const _, matrix_words * vertices),
            },
            scratch: from_raw_parts(
                scratch as *const _,
                scratch_words(task.vertices, state.colors),
            ),
            layout,
            board: board(shared.offset(TEAM_BYTES), scratch + layout.scratch_bytes()),
            bans: [0; _],
            raised: 0,
            fetched: 0,
        };
        super::round(&mut team, &mut state, Rows { cells, vertices: task.vertices });
        barrier();
        if thread() == 0 {
            *saved = state;
        }
    }
}

macro_rules! kernel {
    ($(#[$doc:meta])* $name:ident, $board:expr) => {
        $(#[$doc])*
        ///
        /// It is late after `limit` nanoseconds. Unless `onward` is 0, it goes on from where the tasks'
        /// last launch ended, in a copy that many bytes further on. A team has `size`
        /// threads, and so many bytes of shared memory and of scratch.
        #[unsafe(no_mangle)]
        pub unsafe extern "ptx-kernel" fn $name(
            tasks: *const Task,
            limit: u64,
            onward: u64,
            size: u64,
            shared_bytes: u64,
            scratch_bytes: u64,
        ) {
            // SAFETY: this is a comment. The limit lets two teams of the largest size fit a block.
            unsafe { core::arch::asm!("// directive .maxnreg 128", options(nomem, nostack)) };
            // SAFETY: the host's promise.
            unsafe { run(tasks, [limit, onward, size, shared_bytes, scratch_bytes], $board) }
        }
    };
}
kernel!(
    /** A round with the boards in shared memory. */
    color_near,
    |shared, _| shared
);
kernel!(
    /** A round with the boards in the card's memory. */
    color_far,
    |_, scratch| scratch as *mut u8
);

//! The simulator's GPU entry points. A block has a tile, and each lane of a warp one of its words.
//!
//! A large state leaves room for one block on a multiprocessor, so what counts is the time from one
//! step to the next. One warp does nothing else, and the others decode, draw and count for it.

use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::interpret::{Interpreter, Machine, step};
use super::planes::Column;
use super::pose::{pose_shots, pose_words};
use super::task::{Code, Counts, Placed, Step, TRASH, ZERO};
use super::{BLOCK_THREADS, PAGE_BYTES, STAGING_BYTES, STRIDE};
use crate::intrinsics::{Global, Shared, barrier, block, thread};

const HELPERS: u32 = BLOCK_THREADS / 32 - 1;

/// Where a staged page has the count of its steps.
const COUNT_OFFSET: u32 = PAGE_BYTES - 4;

/// Where one lane's state is, by the offsets of its slots in bytes.
trait State: Copy {
    fn read(self, offset: u32) -> u32;
    fn write(self, offset: u32, word: u32);
}

impl State for Shared {
    #[inline(always)]
    fn read(self, offset: u32) -> u32 {
        self.offset(offset).load_in_order()
    }
    #[inline(always)]
    fn write(self, offset: u32, word: u32) {
        self.offset(offset).store_in_order(word);
    }
}

impl State for Global<u8> {
    #[inline(always)]
    fn read(self, offset: u32) -> u32 {
        self.from(offset.into()).cast().get(0)
    }
    #[inline(always)]
    fn write(self, offset: u32, word: u32) {
        self.from(offset.into()).cast().set(0, word);
    }
}

/// This thread's word of its block's tile.
struct Seat<'a> {
    placed: &'a Placed,
    tile: u64,
    lane: u32,
    column: Column,
}

impl<'a> Seat<'a> {
    #[inline(always)]
    unsafe fn find(tasks: *const Placed, count: u64) -> Self {
        // SAFETY: the launch has the tasks, and the planes of all their tiles.
        unsafe {
            let tasks = core::slice::from_raw_parts(tasks, count as usize);
            let placed = &tasks[tasks.partition_point(|placed| placed.first_block <= block()) - 1];
            let (tile, lane) = (u64::from(block() - placed.first_block), thread() % 32);
            let first = tile * u64::from(placed.words);
            let word = first * u64::from(placed.task.planes()) + u64::from(lane);
            let number = placed.task.start / 32 + first + u64::from(lane);
            let planes = (placed.planes + 4 * word) as *mut u32;
            Self { placed, tile, lane, column: Column::new(planes, placed.words as usize, number) }
        }
    }

    /// Its state's place in the card's memory.
    #[inline(always)]
    fn home(&self) -> Global<u8> {
        let Placed { states, slots, words, .. } = *self.placed;
        // SAFETY: a task whose states are used has them.
        unsafe {
            Global::at(states + 4 * (self.tile * u64::from(slots * words) + u64::from(self.lane)))
        }
    }
}

struct Thread<S> {
    column: Column,
    state: S,
    slot_bytes: u32,
    /// Its warp's number among the helpers, or `HELPERS` for the one that runs the steps.
    role: u32,
    lane: u32,
    has_word: bool,
}

#[inline(always)]
fn staged(page: u32) -> Shared {
    Shared::start().offset(page % 2 * PAGE_BYTES)
}

impl<S: State> Machine for Thread<S> {
    type Planes = Column;

    #[inline(always)]
    fn planes(&self) -> &Column {
        &self.column
    }
    #[inline(always)]
    fn load(&self, slot: u32) -> u32 {
        self.state.read(slot * self.slot_bytes)
    }
    #[inline(always)]
    fn store(&self, slot: u32, word: u32) {
        self.state.write(slot * self.slot_bytes, word);
    }

    #[inline(always)]
    fn helps(&self) -> bool {
        self.role < HELPERS
    }
    #[inline(always)]
    fn share(&self, items: Range<u32>) -> impl Iterator<Item = u32> {
        let helps = self.has_word && self.helps();
        every(HELPERS, items.start + self.role..if helps { items.end } else { 0 })
    }

    /// Turns slots into offsets, and pads the page with steps that do nothing.
    #[inline(always)]
    fn fetch(&self, code: &Code, page: u32) {
        let steps = code.steps(page);
        staged(page).offset(COUNT_OFFSET).store(steps.len() as u32);
        let padded = (steps.len() as u32).next_multiple_of(STRIDE) + 1;
        for index in every(32 * HELPERS, 32 * self.role + self.lane..padded) {
            let at = steps.start + index as usize;
            let [d, a, b, c] = match () {
                () if at >= steps.end => [TRASH, ZERO, ZERO, ZERO],
                () if code.wide.is_empty() => {
                    // SAFETY: the step is the array's, which the host aligns. Its own type would be four loads.
                    let [low, high] =
                        unsafe { Global::<[u32; 2]>::at(code.narrow.get().as_ptr() as u64) }
                            .get(at as u64);
                    [low & 0xffff, low >> 16, high & 0xffff, high >> 16]
                }
                () => code.wide.get()[at],
            };
            let bytes = self.slot_bytes;
            staged(page).offset(16 * index).store([d * bytes, a * bytes, b * bytes, c * bytes]);
        }
    }

    /// Each step's operands are loaded before the step ahead of it has stored its result, which
    /// hides half of the memory's latency. An operand that is that result comes from a register.
    #[inline(always)]
    fn run(&self, _code: &Code, page: u32) {
        if self.helps() || !self.has_word {
            return;
        }
        let (state, mut at) = (self.state, staged(page));
        let operands = |[_, a, b, c]: Step<u32>| [state.read(a), state.read(b), state.read(c)];
        let mut queue: [Step<u32>; 3] = [at.load(), at.offset(16).load(), at.offset(32).load()];
        let (mut loaded, mut written, mut result) = (operands(queue[0]), u32::MAX, 0);
        for _ in every(STRIDE, 0..at.offset(COUNT_OFFSET).load()) {
            unrolled!(i in 0..16 {
                let ([d, a, b, c], next) = (queue[0], operands(queue[1]));
                queue = [queue[1], queue[2], at.offset(16 * (i as u32 + 3)).load_in_order()];
                let latest = |offset: u32, word: u32| if offset == written { result } else { word };
                result = step(latest(a, loaded[0]), latest(b, loaded[1]), latest(c, loaded[2]));
                state.write(d, result);
                (loaded, written) = (next, d);
            });
            at = at.offset(16 * STRIDE);
        }
    }

    #[inline(always)]
    fn sync(&self) {
        barrier();
    }

    #[inline(always)]
    fn union(&self, word: u32) -> u32 {
        let place = |role: u32| Shared::start().offset(4 * (32 * role + self.lane));
        place(self.role).store(word);
        barrier();
        (0..HELPERS).fold(0, |union, role| union | place(role).load::<u32>())
    }
}

/// `step_by`, without its checks for overflow.
#[inline(always)]
fn every(stride: u32, Range { mut start, end }: Range<u32>) -> impl Iterator<Item = u32> {
    core::iter::from_fn(move || {
        start += stride;
        (start - stride < end).then_some(start - stride)
    })
}

/// Runs those of `pages` that the block's circuit has. A state that is not `at_home` goes there
/// between launches.
#[inline(always)]
fn simulate<S: State>(
    seat: &Seat,
    state: S,
    at_home: bool,
    pages: Range<u32>,
    counts: &[AtomicU64; size_of::<Counts>() / 8],
) {
    let Seat { placed: Placed { task, slots, words, .. }, lane, column, .. } = *seat;
    let last = task.circuit.page_count();
    if pages.start >= last {
        return;
    }
    // Warps with the same number share a scheduler, so blocks let different ones run the steps.
    let role = (thread() / 32 + (block().wrapping_mul(0x9e37_79b9) >> 29)) % (HELPERS + 1);
    let machine =
        Thread { column, state, slot_bytes: 4 * words, role, lane, has_word: lane < *words };
    let mut interpreter = Interpreter::new(&machine, task);
    if pages.start == 0 {
        interpreter.begin();
    } else if !at_home {
        machine
            .share(0..*slots)
            .for_each(|slot| machine.store(slot, seat.home().read(4 * words * slot)));
        barrier();
    }
    // A copy in registers, since the compiler must take every store for one that could change it.
    let code = task.circuit;
    interpreter.run(&code, pages.start..pages.end.min(last));
    if pages.end >= last {
        interpreter.finish();
    } else if !at_home {
        machine
            .share(0..*slots)
            .for_each(|slot| seat.home().write(4 * words * slot, machine.load(slot)));
    }
    let found: [u64; 6] = bytemuck::cast(interpreter.counts);
    for (total, &found) in counts.iter().zip(&found) {
        if found != 0 {
            total.fetch_add(found, Relaxed);
        }
    }
}

/// Poses each tile its question. A block is one warp.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn pose(tasks: *const Placed, count: u64) {
    // SAFETY: the launch has the tasks, and scratch memory for each word.
    unsafe {
        let Seat { placed, tile, lane, column } = Seat::find(tasks, count);
        let word = tile * u64::from(placed.words) + u64::from(lane);
        if lane < placed.words && placed.task.start + 32 * word < placed.task.end {
            pose_words(&column, &placed.task);
            let scratch = placed.scratch + word * u64::from(placed.scratch_bytes);
            pose_shots(&column, &placed.task, scratch as *mut u8);
        }
    }
}

macro_rules! simulate_kernel {
    ($(#[$doc:meta])* $name:ident, $at_home:literal, $state:expr) => {
        $(#[$doc])*
        #[unsafe(no_mangle)]
        pub unsafe extern "ptx-kernel" fn $name(
            tasks: *const Placed,
            count: u64,
            counts: *const [AtomicU64; 6],
            start: u64,
            end: u64,
        ) {
            // SAFETY: this is a comment. The limit lets four blocks share a multiprocessor.
            unsafe { core::arch::asm!("// directive .maxnreg 64", options(nomem, nostack)) };
            // SAFETY: the launch has the tasks, and counts for each block.
            let (seat, counts) = unsafe { (Seat::find(tasks, count), &*counts.add(block() as usize)) };
            simulate(&seat, $state(&seat), $at_home, start as u32..end as u32, counts);
        }
    };
}
simulate_kernel!(
    /// Runs pages `start..end` with the state in shared memory.
    simulate_shared,
    false,
    |seat: &Seat| Shared::start().offset(STAGING_BYTES + 4 * seat.lane)
);
simulate_kernel!(
    /// The same for a state that is too large for that.
    simulate_global,
    true,
    Seat::home
);

//! One pass of the sort, which reads and writes each key once (Adinets and Merrill's Onesweep).
//!
//! A block sorts a tile by one digit in shared memory. It learns where each digit's keys go from a
//! chain, in which every tile posts first its own counts and then its running totals.

use core::mem::offset_of;

use super::array;
use crate::intrinsics::{
    Global, Shared, agreeing, barrier, barrier_of, sync_warp, thread, threads, trade, warp_sum,
};
use crate::sort::launch::{DIGITS, FIXED_BYTES, Ledger, Pass};
use crate::sort::{Bits, Order};

/// An unrolled loop over the first `$count` indices, of which there are at most 32.
macro_rules! each {
    ($index:ident < $count:ident $body:block) => {
        unrolled!($index in 0..32 { if $index < $count $body })
    };
}

/// Links of the chain that are read at once.
const LINKS: usize = 2;

/// The byte that a pass sorts by.
#[derive(Clone, Copy)]
struct Digit<B, const FLOAT: bool> {
    order: Order<B, FLOAT>,
    shift: u32,
}

impl<B: Bits, const FLOAT: bool> Digit<B, FLOAT> {
    #[inline(always)]
    fn of(self, key: B) -> u32 {
        (self.order.of(key) >> self.shift).into() as u32 % DIGITS
    }
}

/// The parts of a block's shared memory.
#[derive(Clone, Copy)]
struct Room {
    /// For each digit, what to add to a place in the tile to get one in the output.
    shifts: Shared,
    sums: Shared,
    ticket: Shared,
    digit: Shared,
    /// For each warp, a counter for each digit.
    counters: Shared,
    keys: Shared,
    indices: Shared,
}

impl Room {
    #[inline(always)]
    fn new(key_bytes: u32) -> Self {
        let (shifts, counters) = (Shared::start(), Shared::start().offset(FIXED_BYTES));
        let (sums, keys) =
            (shifts.offset(4 * DIGITS), counters.offset(threads() / 32 * 4 * DIGITS));
        Self {
            shifts,
            sums,
            ticket: sums.offset(32),
            digit: sums.offset(40),
            counters,
            keys,
            indices: keys.offset(key_bytes),
        }
    }

    /// Each step reads this anew. A compiler that knew it to be the same would keep every key's
    /// digit from step to step, and run out of registers.
    #[inline(always)]
    fn digit<B: Bits, const FLOAT: bool>(self) -> Digit<B, FLOAT> {
        let [signed, shift]: [u32; 2] = self.digit.load_in_order();
        Digit { order: Order::new(signed != 0), shift }
    }

    #[inline(always)]
    fn counter(self, warp: u32, digit: u32) -> Shared {
        self.counters.offset(4 * DIGITS * warp).offset(4 * digit)
    }

    /// The sum of the values of the threads before this one. The first [`DIGITS`] threads call it.
    #[inline(always)]
    fn sum_before(self, mut value: u32) -> u32 {
        let (mut before, warp, lane) = (0, thread() / 32, thread() % 32);
        for distance in (0..5).map(|power| 1 << power) {
            let other = trade(value, distance);
            before += if lane & distance != 0 { other } else { 0 };
            value += other;
        }
        self.sums.offset(4 * warp).store(value);
        barrier_of(1, DIGITS);
        before + warp_sum(if lane < warp { self.sums.offset(4 * lane).load() } else { 0 })
    }
}

/// One digit's words in the chain. A word is a count below a mark, which says what is counted and
/// in which pass, so that the chain is cleared only once.
#[derive(Clone, Copy)]
struct Chain {
    words: Global<u64>,
    /// The mark of a tile's own count. That of a running total is one more.
    mark: u32,
}

impl Chain {
    #[inline(always)]
    fn post(self, link: u32, is_total: bool, count: u32) {
        let word = u64::from(self.mark + u32::from(is_total)) << 32 | u64::from(count);
        self.words.publish((link * DIGITS).into(), word);
    }

    /// The running total up to `link`. Tiles start faster than a word can be read, so the last
    /// total is always some links back.
    #[inline(always)]
    fn total(self, mut link: u32) -> u32 {
        let mut total = 0;
        loop {
            let mut words = [0; LINKS];
            for (back, word) in words.iter_mut().enumerate() {
                *word = self.words.watch((link.saturating_sub(back as u32) * DIGITS).into());
            }
            for &word in &words {
                let mark = (word >> 32) as u32;
                if mark < self.mark {
                    break;
                }
                total += word as u32;
                if mark > self.mark {
                    return total;
                }
                link -= 1;
            }
        }
    }
}

/// The next value of the `digit`'s `counter`, in the order of the warp's threads, which an atomic
/// addition would not promise. The whole warp must call it.
#[inline(always)]
fn take_turn(counter: Shared, digit: u32) -> u32 {
    let mut alike = u32::MAX;
    unrolled!(bit in 0..8 { alike &= agreeing(digit, 1 << bit); });
    let (first, earlier) = (counter.load::<u32>(), alike & ((1 << (thread() % 32)) - 1));
    sync_warp();
    if earlier == 0 {
        counter.store(first + alike.count_ones());
    }
    sync_warp();
    first + earlier.count_ones()
}

/// Sorts one tile, of which each thread holds `KEYS` keys.
#[inline(always)]
pub fn sweep<B: Bits, const FLOAT: bool, const INDEXED: bool, const KEYS: usize>(pass: &Pass) {
    let key_bytes = B::BITS / 8;
    let (warp, lane, size) = (thread() / 32, thread() % 32, threads() * KEYS as u32);
    let room = Room::new(size * key_bytes);

    // Tiles go by ticket, so that a block waits only for blocks that have started.
    if thread() == 0 {
        room.ticket.store(array(pass.ledger, offset_of!(Ledger, tickets)).add(pass.byte.into(), 1));
        room.digit.store([pass.signed, 8 * pass.byte]);
    }
    for half in 0..2 {
        room.counter(warp, 128 * half + 4 * lane).store([0u32; 4]);
    }
    barrier();
    let tile: u32 = room.ticket.load();
    let (start, first) = (tile * size, warp * 32 * KEYS as u32 + lane);
    let present = size.min(pass.count - start);
    let is_present = |i: usize| (32 * i as i32) < present as i32 - first as i32;

    let digit = room.digit::<B, FLOAT>();
    let (mut keys, mut indices) = ([digit.order.last(); KEYS], [0; KEYS]);
    let own = array::<B>(pass.keys, 0).from((start + first).into());
    if present == size {
        each!(i < KEYS { keys[i] = own.get(32 * i as u64); });
    } else {
        each!(i < KEYS { if is_present(i) { keys[i] = own.get(32 * i as u64) } });
    }
    if INDEXED && pass.indices == 0 {
        each!(i < KEYS { indices[i] = start + first + 32 * i as u32; });
    } else if INDEXED {
        let own = array::<u32>(pass.indices, 0).from((start + first).into());
        each!(i < KEYS { indices[i] = own.get_if(is_present(i), 32 * i as u64); });
    }
    let line = thread() * (128 / key_bytes);
    if pass.ahead != 0 && line < size && start + pass.ahead + line < pass.count {
        array::<B>(pass.keys, 0).prefetch((start + pass.ahead + line).into());
    }
    each!(i < KEYS { room.counter(warp, digit.of(keys[i])).tally(); });
    barrier();

    // Each of the first threads looks after one digit.
    let chain =
        Chain { words: array(pass.chain, 0).from(thread().into()), mark: 2 * pass.byte + 1 };
    let (mut count, mut before) = (0, 0);
    if thread() < DIGITS {
        let groups = || (0..threads() / 32).step_by(4);
        for warp in groups() {
            unrolled!(i in 0..4 { count += room.counter(warp + i as u32, thread()).load::<u32>(); });
        }
        chain.post(tile + 1, false, count);
        if tile == 0 {
            let all = array(pass.ledger, offset_of!(Ledger, counts));
            chain.post(0, true, room.sum_before(all.get((pass.byte * DIGITS + thread()).into())));
            barrier_of(1, DIGITS);
        }
        before = room.sum_before(count);
        let mut next = before;
        for warp in groups() {
            let (counter, mut counts) = (|i| room.counter(warp + i as u32, thread()), [0u32; 4]);
            unrolled!(i in 0..4 { counts[i] = counter(i).load(); });
            unrolled!(i in 0..4 {
                counter(i).store(next);
                next += counts[i];
            });
        }
    }
    barrier();

    let digit = room.digit::<B, FLOAT>();
    each!(i < KEYS {
        let digit = digit.of(keys[i]);
        let place = take_turn(room.counter(warp, digit), digit);
        room.keys.offset(key_bytes * place).store(keys[i]);
        if INDEXED {
            room.indices.offset(4 * place).store(indices[i]);
        }
    });
    // By now the tiles before this one have had time to post.
    if thread() < DIGITS {
        let total = chain.total(tile);
        chain.post(tile + 1, true, total + count);
        room.shifts.offset(4 * thread()).store(total.wrapping_sub(before));
    }
    barrier();

    let digit = room.digit::<B, FLOAT>();
    // The place is in two parts, so that a constant `step` becomes part of an instruction.
    let send = |base: u32, step: u32| {
        let key: B = room.keys.offset(key_bytes * base).offset(key_bytes * step).load();
        let shift: u32 = room.shifts.offset(4 * digit.of(key)).load();
        let to = shift.wrapping_add(base).wrapping_add(step).into();
        if !INDEXED {
            return array(pass.keys_out, 0).set(to, key);
        }
        let index: u32 = room.indices.offset(4 * base).offset(4 * step).load();
        if pass.keys_out != 0 {
            array(pass.keys_out, 0).set(to, key);
            array(pass.indices_out, 0).set(to, index);
        } else if pass.labels == 0 {
            array(pass.indices_out, 0).set(to, u64::from(index));
        } else {
            array::<u64>(pass.indices_out, 0).set(to, array(pass.labels, 0).get(index.into()));
        }
    };
    if present == size {
        each!(i < KEYS { send(first, 32 * i as u32); });
    } else {
        // The padding came last and has the last digit, so it is still at the end.
        (thread()..present).step_by(threads() as usize).for_each(|place| send(place, 0));
    }
}

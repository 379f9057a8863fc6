//! The sieves' GPU entry points.

use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::lanes::{Lane, Registers, Row};
use super::{BLOCK_THREADS, MAX_SURVIVORS, labs, qubo};
use crate::intrinsics::{Shared, barrier, block, global_thread, thread};

/// A count, then the tiles that passed, in no order.
#[repr(C)]
pub struct Survivors {
    count: AtomicU64,
    tiles: [AtomicU64; MAX_SURVIVORS],
}

impl Survivors {
    /// Records `tile` if it is among `tiles`. Returns false once there is no more room.
    #[inline(always)]
    fn keep(&self, tiles: &Range<u64>, tile: u64) -> bool {
        !tiles.contains(&tile) || {
            let slot = self.tiles.get(self.count.fetch_add(1, Relaxed) as usize);
            slot.inspect(|slot| slot.store(tile, Relaxed)).is_some()
        }
    }
}

/// Copies a tile's table to shared memory, where a whole warp reads a word at the cost of one.
#[inline(always)]
fn share<L: Lane>(table: &[Row<L>; 32]) -> impl Fn(usize) -> Row<L> + Copy {
    let (start, row_bytes) = (Shared::start(), size_of::<Row<L>>() as u32);
    if let Some(&row) = table.get(thread() as usize) {
        start.offset(thread() * row_bytes).store(row);
    }
    barrier();
    #[inline(always)]
    move |row| start.offset(row as u32 * row_bytes).load()
}

macro_rules! qubo_kernel {
    ($name:ident, $lane:ty) => {
        /// Sifts tiles `start..end`, a group to a thread.
        #[unsafe(no_mangle)]
        pub extern "ptx-kernel" fn $name(
            tables: &qubo::Tables<$lane>,
            start: u64,
            end: u64,
            threshold: i64,
            survivors: &Survivors,
        ) {
            let table = share(&tables.tile);
            let group = (start >> qubo::GROUP_BITS) + global_thread();
            if group << qubo::GROUP_BITS < end {
                let keep = |tile| survivors.keep(&(start..end), tile);
                qubo::sift(Registers, tables, table, group, threshold as _, keep);
            }
        }
    };
}
qubo_kernel!(qubo_16, i16);
qubo_kernel!(qubo_32, i32);
qubo_kernel!(qubo_64, i64);

/// Sifts tiles `start..end`. All of a block's tiles have the same table.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn labs(
    tables: &[labs::Table; 1 << labs::TABLE_BITS],
    start: u64,
    end: u64,
    threshold: i64,
    survivors: &Survivors,
    length: u64,
) {
    let low = block() % (1 << labs::TABLE_BITS);
    let table = share(&tables[low as usize]);
    let first = (block() >> labs::TABLE_BITS) * labs::THREAD_TILES * BLOCK_THREADS + thread();
    for round in 0..labs::THREAD_TILES {
        let high = (start >> labs::TABLE_BITS) + u64::from(first + round * BLOCK_THREADS);
        let tile = high << labs::TABLE_BITS | u64::from(low);
        if tile >= end
            || labs::survives(Registers, table, length as u32, tile, threshold as i32)
                && !survivors.keep(&(start..end), tile)
        {
            return;
        }
    }
}

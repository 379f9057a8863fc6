//! Shares out pieces of work between the calling thread and a CPU device's threads.
//!
//! With a parallel iterator the caller would sleep while the threads wake, and they while it does.
//! Here the caller starts at once, and never waits for a thread that has not begun.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use rayon::ThreadPool;
use rayon::prelude::*;

use super::{Cpu, contain};
use crate::Result;
use crate::eager::briefly;

/// The order in which pieces are taken.
#[derive(Clone, Copy)]
pub(crate) enum Order {
    /// From the first to the last.
    Ascending,
    /// Each thread starts on a stretch of its own, which may still be in its cache from last time.
    ByThread,
}

/// The caller's work, until the caller leaves.
type Gate = RwLock<Option<Work>>;
type Work = &'static (dyn Fn() + Sync);

/// The next piece of a stretch, on a cache line of its own.
#[repr(align(128))]
struct Cursor(AtomicUsize);

impl Cpu {
    /// Calls `work` with each number below `pieces`, on up to `threads` threads, until it fails.
    pub(crate) fn share(
        &self,
        (pieces, order): (usize, Order),
        threads: usize,
        work: impl Fn(usize) -> Result<()> + Sync,
    ) -> Result<()> {
        let threads = threads.min(self.threads()).min(pieces);
        if threads <= 1 {
            return (0..pieces).try_for_each(work);
        }
        let stretches = match order {
            Order::Ascending => 1,
            Order::ByThread => threads,
        };
        let start = |stretch: usize| stretch * pieces / stretches;
        let cursors: Vec<_> = (0..stretches).map(|it| Cursor(start(it).into())).collect();
        let failure = OnceLock::new();
        let take_pieces = || {
            let home = rayon::current_thread_index().unwrap_or(stretches - 1);
            for stretch in (0..stretches).map(|step| (home + step) % stretches) {
                while failure.get().is_none()
                    && let piece = cursors[stretch].0.fetch_add(1, Relaxed)
                    && piece < start(stretch + 1)
                {
                    if let Err(error) = contain(|| work(piece)) {
                        let _ = failure.set(error);
                    }
                }
            }
        };

        let pool = self.pool()?;
        if pool.current_thread_index().is_some() {
            // This thread can be of use while it waits, to pieces that are parallel themselves.
            (0..threads).into_par_iter().with_max_len(1).for_each(|_| take_pieces());
        } else {
            // SAFETY: `contain` keeps it from unwinding.
            unsafe { with_helpers(pool, threads - 1, &take_pieces) };
        }
        failure.into_inner().map_or(Ok(()), Err)
    }
}

/// Calls `work`, and has it called by as many of `helpers` as wake before that call ends.
///
/// # Safety
/// `work` must not panic.
unsafe fn with_helpers(pool: &ThreadPool, helpers: usize, work: &(dyn Fn() + Sync)) {
    // SAFETY: helpers use it only while they hold the gate, which is emptied before the return.
    let lent = unsafe { std::mem::transmute::<&(dyn Fn() + Sync), Work>(work) };
    let gate = Arc::new(Gate::new(Some(lent)));
    let theirs = gate.clone();
    let help = move || theirs.try_read().iter().flat_map(|work| **work).for_each(|work| work());
    // A broadcast keeps each thread to its stretch, but wakes them all.
    if 2 * helpers >= pool.current_num_threads() {
        pool.spawn_broadcast(move |thread| _ = (thread.index() < helpers).then(&help));
    } else {
        (0..helpers).for_each(|_| pool.spawn(help.clone()));
    }
    work();
    *briefly(|| gate.try_write()).unwrap_or_else(|| gate.write()) = None;
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;
    use crate::{Error, ErrorKind};

    #[test]
    fn each_piece_is_done_once_from_inside_the_pool_or_out() {
        let (cpu, mut random) = (Cpu::new(5), fastrand::Rng::with_seed(1));
        for _ in 0..500 {
            let counts: Vec<_> = (0..random.usize(..70)).map(|_| AtomicUsize::new(0)).collect();
            let order = if random.bool() { Order::Ascending } else { Order::ByThread };
            let threads = random.usize(..8);
            let run = || {
                let count = |piece: usize| {
                    counts[piece].fetch_add(1, Relaxed);
                    Ok(())
                };
                cpu.share((counts.len(), order), threads, count)
            };
            if random.bool() { run() } else { cpu.install(run).flatten() }.unwrap();
            assert!(counts.iter().all(|count| count.load(Relaxed) == 1));
        }
    }

    #[test]
    fn a_failure_on_any_thread_comes_back_once_all_have_left() {
        let cpu = Cpu::new(3);
        for (bad, panics) in [(0, false), (2, false), (0, true), (2, true)] {
            let (all_in, done) = (Barrier::new(3), AtomicUsize::new(0));
            let failure = cpu.share((3, Order::ByThread), 3, |piece| {
                all_in.wait();
                if piece == bad {
                    assert!(!panics);
                    return Err(Error::input("bad"));
                }
                done.fetch_add(1, Relaxed);
                Ok(())
            });
            let expected = if panics { ErrorKind::Fault } else { ErrorKind::Input };
            assert_eq!((failure.unwrap_err().kind(), done.into_inner()), (expected, 2));
        }
    }
}

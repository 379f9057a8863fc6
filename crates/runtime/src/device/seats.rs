//! Keeps the threads of a short job on cores of their own.
//!
//! Linux may wake several threads on one core, as it does while another library's threads spin on
//! the rest. Threads that soon sleep again are not moved, so every later job would run on that core.

use parking_lot::Mutex;
#[cfg(target_os = "linux")]
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

/// The cores that a job's threads are on.
#[derive(Default)]
pub(super) struct Seats(Mutex<Vec<usize>>);

impl Seats {
    pub fn beside_this_thread() -> Self {
        let seats = Self::default();
        seats.take_one();
        seats
    }

    /// Moves this thread to a core that is not taken, if it may use one, and leaves it free to move on.
    pub fn take_one(&self) {
        #[cfg(target_os = "linux")]
        {
            let (mut taken, here) = (self.0.lock(), sched_getcpu());
            let mut nearest = (here..CpuSet::MAX_CPU).chain(0..here.min(CpuSet::MAX_CPU));
            if taken.contains(&here)
                && let Ok(allowed) = sched_getaffinity(None)
                && let Some(core) =
                    nearest.find(|core| allowed.is_set(*core) && !taken.contains(core))
            {
                taken.push(core);
                drop(taken);
                let mut only = CpuSet::new();
                only.set(core);
                let _ = sched_setaffinity(None, &only).and(sched_setaffinity(None, &allowed));
            } else {
                taken.push(here);
            }
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_thread_that_is_moved_keeps_the_cores_that_it_may_use() {
    let (allowed, seats) = (sched_getaffinity(None).unwrap(), Seats::default());
    (0..allowed.count()).for_each(|_| seats.take_one());
    let cores: std::collections::HashSet<_> = seats.0.into_inner().into_iter().collect();
    assert_eq!(cores.len(), allowed.count() as usize);
    assert_eq!(sched_getaffinity(None).unwrap(), allowed);
}

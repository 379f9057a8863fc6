//! Waits that stay awake for a moment. A thread that has gone to sleep takes tens of microseconds
//! to wake, which is as long as a small job.

use std::time::{Duration, Instant};

const MOMENT: Duration = Duration::from_micros(200);

/// Calls `poll` until it answers, but only for a moment.
pub(crate) fn briefly<T>(mut poll: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    loop {
        match poll() {
            None if started.elapsed() < MOMENT => std::thread::yield_now(),
            answer => return answer,
        }
    }
}

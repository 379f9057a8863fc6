//! A replica on two CPU threads.

mod board;

use core::sync::atomic::{AtomicU16, AtomicU32};

use board::Counters;
use fearless_simd::{Level, Simd, dispatch};

use super::machine::{Edges, Pair, Team, scratch_words};
use super::state::{Chain, Rows, State};

/// Steps between looks at the clock.
const WATCH_STEPS: u32 = 256;

/// A team of one.
struct Thread<'a, S> {
    simd: S,
    edges: Edges<'a>,
    scratch: &'a [AtomicU32],
    is_late: &'a (dyn Fn() -> bool + Sync),
    counters: Counters,
}

impl<'a, S> Team<'a> for Thread<'a, S> {
    #[inline(always)]
    fn is_late(&self, step: u32) -> bool {
        step.is_multiple_of(WATCH_STEPS) && (self.is_late)()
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

/// Keeps what two threads write in different cache lines.
#[repr(align(128))]
struct Apart<T>(T);

impl<'a, S: Simd> Pair<'a> for [Apart<Thread<'a, S>>; 2] {
    type Side = Thread<'a, S>;

    #[inline(always)]
    fn both(&mut self, work: impl Fn(&mut Self::Side, u32) -> Chain + Sync) -> [Chain; 2] {
        let run = |thread: &mut Self::Side, side| {
            thread.simd.vectorize(
                #[inline(always)]
                || work(thread, side),
            )
        };
        let [Apart(first), Apart(second)] = self;
        rayon::join(|| run(first, 0), || run(second, 1)).into()
    }
}

/// [`super::round`] on the threads of the current rayon pool.
pub fn round(
    edges: Edges,
    state: &mut State,
    cells: &[AtomicU16],
    is_late: &(dyn Fn() -> bool + Sync),
) {
    let (vertices, colors) = (edges.starts.len() as u32 - 1, state.colors);
    let words = scratch_words(vertices, colors) + 32;
    let scratch: Vec<_> = (0..2 * words).map(|_| AtomicU32::new(0)).collect();
    dispatch!(Level::new(), simd => {
        let mut pair = [&scratch[..words], &scratch[words..]].map(|scratch| {
            Apart(Thread { simd, edges, scratch, is_late, counters: Counters::new(vertices, colors) })
        });
        super::round(&mut pair, state, Rows { cells, vertices });
    });
}

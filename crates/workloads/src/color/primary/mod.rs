//! The sequential phases: orderings, a lower bound, and the reductions that leave a core to search.

mod clique;
mod exact;
mod order;
mod reduce;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use gpupool_runtime::{Options, Result};
use order::{UNCOLORED, greedy};
use rayon::prelude::*;

use super::adjacency::{Adjacency, on_threads};

/// A legal coloring that uses each color below its count.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(super) struct Coloring {
    pub colors: u32,
    pub cells: Vec<u16>,
}

impl Coloring {
    /// Closes the gaps between the colors of `cells`.
    pub fn new(mut cells: Vec<u16>) -> Self {
        let mut names = vec![0u16; cells.iter().max().map_or(0, |&last| usize::from(last) + 1)];
        cells.iter().for_each(|&color| names[usize::from(color)] = 1);
        let mut colors = 0;
        for name in &mut names {
            (*name, colors) = (colors, colors + *name);
        }
        cells.iter_mut().for_each(|color| *color = names[usize::from(*color)]);
        Self { colors: colors.into(), cells }
    }

    /// Takes `other` if it has fewer colors, and says whether it did.
    pub fn improve(&mut self, other: Self) -> bool {
        let is_better = other.colors < self.colors;
        if is_better {
            *self = other;
        }
        is_better
    }
}

/// What is known of one graph.
pub(super) struct Start {
    pub graph: Arc<Adjacency>,
    pub lower_bound: u32,
    /// The colors that the user would be content with.
    goal: Option<u32>,
    /// The graph that is left to search.
    pub core: Arc<Adjacency>,
    /// The core's vertices and the others, in the order of their removal, if any were removed.
    split: Option<(Vec<u32>, Vec<u32>)>,
    /// Of the core.
    pub best: Coloring,
    /// Whether every phase that it needed has run.
    whole: bool,
}

/// Runs the phases on each graph. Once the time is up or the caller interrupts, they end early.
pub(super) fn run(
    graphs: &[Arc<Adjacency>],
    goal: Option<u32>,
    options: &Options,
    limit: Option<Duration>,
) -> Result<Vec<Start>> {
    let (started, interrupted) = (Instant::now(), AtomicBool::new(false));
    let stop =
        || interrupted.load(Relaxed) || limit.is_some_and(|limit| started.elapsed() >= limit);
    let start = |graph: &Arc<Adjacency>| Start::new(graph.clone(), goal, &stop);
    let size = (graphs.len() as u64 - graphs.len().min(1) as u64) << 17;
    std::thread::scope(|scope| {
        let (done, result) = channel();
        scope.spawn(move || done.send(on_threads(size, || graphs.par_iter().map(start).collect())));
        // Python's interrupts are seen only by the calling thread.
        loop {
            match result.recv_timeout(Duration::from_millis(20)) {
                Err(RecvTimeoutError::Timeout) => {
                    interrupted.store(options.is_interrupted(), Relaxed)
                }
                starts => return starts.expect("the sequential phases do not panic"),
            }
        }
    })
}

impl Start {
    fn new(graph: Arc<Adjacency>, goal: Option<u32>, stop: &dyn Fn() -> bool) -> Self {
        let best = order::color(&graph, &order::largest_first(&graph));
        let lower_bound = best.colors.min(2);
        let mut start =
            Self { core: graph.clone(), graph, lower_bound, goal, split: None, best, whole: true };
        let phases = [Self::bound, Self::reduce, Self::saturate, Self::exhaust];
        for phase in phases {
            if start.is_settled() {
                break;
            }
            if !stop() {
                phase(&mut start, stop);
            }
            start.whole &= !stop();
        }
        start
    }

    fn bound(&mut self, _stop: &dyn Fn() -> bool) {
        let order = order::smallest_last(&self.graph);
        self.best.improve(order::color(&self.graph, &order));
        self.lower_bound =
            self.lower_bound.max(clique::find(&self.graph, &order, self.best.colors));
    }

    fn reduce(&mut self, _stop: &dyn Fn() -> bool) {
        let (kept, removed) = reduce::split(&self.graph, self.enough());
        if !removed.is_empty() {
            self.core = Arc::new(self.graph.among(&kept));
            self.best = Coloring::new(
                kept.iter().map(|&vertex| self.best.cells[vertex as usize]).collect(),
            );
            self.split = Some((kept, removed));
        }
    }

    fn saturate(&mut self, stop: &dyn Fn() -> bool) {
        if let Some(coloring) = order::dsatur(&self.core, self.best.colors - 1, stop) {
            self.best = coloring;
        }
        // DSATUR finds two colors whenever they are enough.
        if !stop() {
            self.lower_bound = self.lower_bound.max(self.best.colors.min(3));
        }
    }

    fn exhaust(&mut self, _stop: &dyn Fn() -> bool) {
        let enough = self.enough();
        if exact::improve(&self.core, &mut self.best, enough) {
            self.lower_bound = self.best.colors;
        }
    }

    /// The colors at which the search ends.
    pub fn enough(&self) -> u32 {
        self.lower_bound.max(self.goal.unwrap_or(0))
    }

    /// Whether the goal is reached, or is known to be out of reach.
    pub fn is_settled(&self) -> bool {
        let hopeless = self.goal.is_some_and(|goal| goal < self.lower_bound);
        self.best.colors <= self.enough() || hopeless
    }

    pub fn is_whole(&self) -> bool {
        self.whole
    }

    /// The best coloring of the whole graph. It has no more colors than the core's, or than enough.
    pub fn into_coloring(self) -> Vec<u16> {
        let Some((kept, removed)) = self.split else { return self.best.cells };
        let mut cells = vec![UNCOLORED; self.graph.vertices() as usize];
        kept.iter()
            .zip(self.best.cells)
            .for_each(|(&vertex, color)| cells[vertex as usize] = color);
        greedy(&self.graph, removed.into_iter().rev(), &mut cells);
        cells
    }
}

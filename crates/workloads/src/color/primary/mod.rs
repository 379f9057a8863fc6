//! The sequential phases: orderings, a lower bound, and the reductions that leave a core to search.

mod clique;
mod exact;
mod order;
mod reduce;

use std::sync::Arc;

use gpupool_runtime::Result;
pub(super) use order::repair;
use order::{UNCOLORED, greedy};
use serde::{Deserialize, Serialize};

use super::adjacency::{Adjacency, map_on_threads};

/// A legal coloring that uses each color below its count.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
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

    fn among(&self, vertices: &[u32]) -> Self {
        Self::new(vertices.iter().map(|&vertex| self.cells[vertex as usize]).collect())
    }
}

/// What has been found out about a graph. Checkpoints hold it.
#[derive(Serialize, Deserialize)]
pub(super) struct Findings {
    /// Of the core.
    pub best: Coloring,
    /// Of the whole graph.
    pub lower_bound: u32,
    /// The vertices that are not in the core, in the order of their removal.
    removed: Vec<u32>,
    /// How many of those are next to every other vertex, and so have a color to themselves.
    pub hubs: u32,
    /// How many of the phases have run.
    phases: usize,
}

/// A graph, and what is known of it.
pub(super) struct Start {
    pub graph: Arc<Adjacency>,
    /// The graph that is left to search.
    pub core: Arc<Adjacency>,
    /// The colors that the user would be content with.
    pub goal: Option<u32>,
    pub found: Findings,
}

type Stop<'a> = &'a (dyn Fn() -> bool + Sync);

const PHASES: [fn(&mut Start, Stop); 5] =
    [Start::set_hubs_apart, Start::bound, Start::reduce, Start::saturate, Start::exhaust];

/// Runs the phases that each graph has left, until `stop`, which only the calling thread asks.
pub(super) fn run(starts: Vec<&mut Start>, stop: &dyn Fn() -> bool) -> Result<()> {
    let size = (starts.len().saturating_sub(1) as u64) << 17;
    let all = |stop: Stop| map_on_threads(size, starts, |it| it.advance(stop)).map(drop);
    crate::stopping::watched(stop, all).0
}

impl Start {
    /// With a first coloring.
    pub fn new(graph: Arc<Adjacency>, goal: Option<u32>) -> Self {
        let best = order::color(&graph, &order::largest_first(&graph));
        let found = Findings {
            lower_bound: best.colors.min(2),
            best,
            removed: Vec::new(),
            hubs: 0,
            phases: 0,
        };
        Self { core: graph.clone(), graph, goal, found }
    }

    /// The same graph with an earlier run's findings, if they could be about it.
    pub fn with_findings(&self, found: Findings) -> Option<Self> {
        let (graph, vertices) = (self.graph.clone(), self.graph.vertices());
        if found.removed.iter().any(|&vertex| vertex >= vertices) {
            return None;
        }
        let mut start = Self { core: graph.clone(), graph, goal: self.goal, found };
        if !start.found.removed.is_empty() {
            start.core = Arc::new(start.graph.among(&start.kept()));
        }
        let (Findings { best, lower_bound, removed, hubs, phases }, core) =
            (&start.found, &start.core);
        let is_sound = core.vertices() as usize + removed.len() == vertices as usize
            && best.cells.len() == core.vertices() as usize
            && best.colors <= core.vertices().min(UNCOLORED.into())
            && best.cells.iter().all(|&color| u32::from(color) < best.colors)
            && !(0..core.vertices()).any(|vertex| core.clashes(vertex, &best.cells))
            && *hubs as usize <= removed.len()
            && (hubs + best.colors.min(2)..=vertices).contains(lower_bound)
            && *phases <= PHASES.len();
        is_sound.then_some(start)
    }

    /// The core's vertices.
    fn kept(&self) -> Vec<u32> {
        let mut is_kept = vec![true; self.graph.vertices() as usize];
        self.found.removed.iter().for_each(|&vertex| is_kept[vertex as usize] = false);
        (0..self.graph.vertices()).filter(|&vertex| is_kept[vertex as usize]).collect()
    }

    fn advance(&mut self, stop: Stop) {
        while !self.is_ready() && !stop() {
            PHASES[self.found.phases](self, stop);
            // Only this one can be cut short.
            self.found.phases += usize::from(self.found.phases != 3 || !stop());
        }
    }

    /// Whether the sequential phases have nothing more to do.
    pub fn is_ready(&self) -> bool {
        self.is_settled() || self.found.phases >= PHASES.len()
    }

    /// Takes some of the core's vertices out of it.
    fn remove(&mut self, (kept, removed): (Vec<u32>, Vec<u32>)) {
        if !removed.is_empty() {
            let names = self.kept();
            self.found.removed.extend(removed.into_iter().map(|vertex| names[vertex as usize]));
            (self.core, self.found.best) =
                (Arc::new(self.core.among(&kept)), self.found.best.among(&kept));
        }
    }

    /// Notes that the core needs so many colors.
    fn prove(&mut self, colors: u32) {
        self.found.lower_bound = self.found.lower_bound.max(colors + self.found.hubs);
    }

    fn set_hubs_apart(&mut self, _: Stop) {
        let vertices = self.core.vertices();
        let split: (_, Vec<_>) =
            (0..vertices).partition(|&vertex| self.core.degree(vertex) + 1 < vertices);
        self.found.hubs = split.1.len() as u32;
        self.remove(split);
        self.prove(self.found.best.colors.min(2));
    }

    fn bound(&mut self, _: Stop) {
        let order = order::smallest_last(&self.core);
        self.found.best.improve(order::color(&self.core, &order));
        // Where DSATUR meets the first clique that turns up, no larger one is to be found. Trying
        // that costs a fraction of the whole search.
        if self.core.edges() < clique::MOST_WORK / 64 {
            let size = clique::find(&self.core, &order, self.found.best.colors, 8);
            if size < self.found.best.colors
                && let Some(coloring) = order::dsatur(&self.core, size, &|| false)
            {
                self.found.best = coloring;
            }
            if size == self.found.best.colors {
                return self.prove(size);
            }
        }
        self.prove(clique::find(&self.core, &order, self.found.best.colors, 400));
    }

    fn reduce(&mut self, _: Stop) {
        self.remove(reduce::split(&self.core, self.enough()));
    }

    fn saturate(&mut self, stop: Stop) {
        if let Some(coloring) = order::dsatur(&self.core, self.found.best.colors - 1, stop) {
            self.found.best = coloring;
        }
        // DSATUR finds two colors whenever they are enough.
        if !stop() {
            self.prove(self.found.best.colors.min(3));
        }
    }

    fn exhaust(&mut self, _: Stop) {
        let enough = self.enough();
        let needed = exact::improve(&self.core, &mut self.found.best, enough);
        self.prove(needed);
    }

    /// The colors of the core at which the search ends.
    pub fn enough(&self) -> u32 {
        self.found.lower_bound.max(self.goal.unwrap_or(0)) - self.found.hubs
    }

    /// Whether the goal is reached, or is known to be out of reach.
    pub fn is_settled(&self) -> bool {
        self.found.best.colors <= self.enough()
            || self.goal.is_some_and(|goal| goal < self.found.lower_bound)
    }

    /// The best coloring of the whole graph. The hubs apart, it has no more colors than the core's,
    /// or than enough.
    pub fn into_coloring(self) -> Vec<u16> {
        if self.found.removed.is_empty() {
            return self.found.best.cells;
        }
        let mut cells = vec![UNCOLORED; self.graph.vertices() as usize];
        self.kept()
            .into_iter()
            .zip(self.found.best.cells)
            .for_each(|(vertex, color)| cells[vertex as usize] = color);
        greedy(&self.graph, self.found.removed.into_iter().rev(), &mut cells);
        cells
    }
}

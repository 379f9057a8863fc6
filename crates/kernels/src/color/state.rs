//! What a search keeps from round to round. Checkpoints store it as it lies in memory.

use core::sync::atomic::{AtomicU16, Ordering::Relaxed};

use bytemuck::{Pod, Zeroable};

use super::draw;

/// The highest [`State::patience`].
pub const MAX_PATIENCE: u32 = 1 << 16;

/// The kinds of search.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Tabu search on the children of two colorings.
    Memetic = 0,
    /// Two walks at different temperatures, which they swap.
    Anneal = 1,
    /// Legal colorings of some vertices, with weights on those that keep losing their color.
    Weighted = 2,
}

impl Phase {
    /// All of them, by number.
    pub const ALL: [Self; 3] = [Self::Memetic, Self::Anneal, Self::Weighted];

    /// How many [`Rows`] it has.
    pub fn rows(self) -> usize {
        if self == Self::Memetic { 6 } else { 4 }
    }
}

/// How far one chain has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Chain {
    /// Steps into the present walk.
    pub done: u32,
    /// Edges with one color at both ends, or vertices with no color. At 0 the coloring is legal.
    pub conflicts: u32,
    /// The fewest conflicts in the present walk.
    pub least: u32,
    /// [`Chain::LATE`], [`Chain::OVERFLOWED`] or 0.
    pub halt: u32,
}

impl Chain {
    /// One that has not taken a step.
    pub const NEW: Self = Self { done: 0, conflicts: u32::MAX, least: u32::MAX, halt: 0 };
    /// The round's time is up.
    pub const LATE: u32 = 1;
    /// A vertex had too many neighbors of one color to count. All else of the search is void.
    pub const OVERFLOWED: u32 = 2;
}

/// A search, without its [`Rows`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct State {
    /// The most steps that a chain may take in this round, below 2^31.
    pub budget: u32,
    /// The steps that both chains have taken since this was last cleared.
    pub steps: u32,
    /// The key of its random stream, and how many words have been taken.
    pub random: [u32; 2],
    /// Which of the job's graphs it colors.
    pub graph: u32,
    /// A [`Phase`].
    pub phase: u32,
    /// The colors that it may use.
    pub colors: u32,
    /// The walks in which a memetic search's length, or an annealing's heat, falls by a factor of e.
    pub patience: u32,
    /// Its two chains.
    pub chains: [Chain; 2],
    /// Memetic: generations since the start. Anneal: swaps of temperature.
    pub count: u32,
    /// The fewest conflicts in this cycle of generations, or in this cooling.
    pub record: u32,
    /// Memetic: the steps in a walk.
    pub length: u32,
    /// Anneal: the heat at which the record was set.
    pub record_at: u32,
    /// Anneal: the colder chain's odds of taking one more conflict, out of 2^32.
    pub heat: u32,
    /// Anneal: the heat at which this cooling ends.
    pub coldest: u32,
}

impl State {
    /// A search that has not started. A memetic one fills its own rows, but needs a length.
    pub fn new(phase: Phase, graph: u32, colors: u32, patience: u32, key: u32) -> Self {
        let (phase, random, chains) = (phase as u32, [key, 0], [Chain::NEW; 2]);
        Self { random, graph, phase, colors, patience, chains, record: u32::MAX, ..Self::zeroed() }
    }

    /// Whether the counters were too narrow for the graph.
    #[inline(always)]
    pub fn overflowed(&self) -> bool {
        (self.chains[0].halt | self.chains[1].halt) & Chain::OVERFLOWED != 0
    }

    /// The key of a new stream.
    #[inline(always)]
    pub(super) fn fork(&mut self) -> u32 {
        self.random[1] = self.random[1].wrapping_add(1);
        draw(self.random[0], self.random[1])
    }

    /// One of the chains. An index that varies would put the state on a GPU's stack.
    #[inline(always)]
    pub(super) fn chain(&self, side: u32) -> Chain {
        if side == 0 { self.chains[0] } else { self.chains[1] }
    }

    /// Takes in where the chains have got to. Returns the steps of the one that took more, unless
    /// the round is over.
    #[inline(always)]
    pub(super) fn advance(&mut self, chains: [Chain; 2]) -> Option<u32> {
        let taken = [chains[0].done - self.chains[0].done, chains[1].done - self.chains[1].done];
        self.chains = chains;
        self.steps = self.steps.wrapping_add(taken[0] + taken[1]);
        let goes_on = |chain: Chain| chain.conflicts > 0 && chain.halt == 0;
        (goes_on(chains[0]) && goes_on(chains[1])).then_some(taken[0].max(taken[1]))
    }
}

/// A number for each vertex, which a team's threads share.
#[derive(Clone, Copy)]
pub struct Row<'a>(&'a [AtomicU16]);

impl Row<'_> {
    /// The number of vertices.
    #[inline(always)]
    pub fn vertices(self) -> u32 {
        self.0.len() as u32
    }

    /// A vertex's number.
    #[inline(always)]
    pub fn get(self, vertex: u32) -> u32 {
        self.0[vertex as usize].load(Relaxed).into()
    }

    /// Changes a vertex's number.
    #[inline(always)]
    pub fn set(self, vertex: u32, value: u32) {
        self.0[vertex as usize].store(value as u16, Relaxed);
    }
}

/// A search's rows, one after another: each chain's coloring, each chain's best coloring or its
/// weights, and a memetic search's two elites.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    /// All the rows.
    pub cells: &'a [AtomicU16],
    /// The length of each.
    pub vertices: u32,
}

impl<'a> Rows<'a> {
    #[inline(always)]
    fn row(self, index: u32) -> Row<'a> {
        Row(&self.cells[index as usize * self.vertices as usize..][..self.vertices as usize])
    }

    #[inline(always)]
    pub(super) fn current(self, side: u32) -> Row<'a> {
        self.row(side)
    }

    #[inline(always)]
    pub(super) fn kept(self, side: u32) -> Row<'a> {
        self.row(2 + side)
    }

    #[inline(always)]
    pub(super) fn elite(self, cycle: u32) -> Row<'a> {
        self.row(4 + cycle % 2)
    }
}

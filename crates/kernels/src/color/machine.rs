//! What differs between machines: how threads share a chain, and how they hold its counters.

use core::ops::Range;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::state::{Chain, Row};

/// The most vertices and colors that a [`Board`] takes. A move then fits in 24 bits.
pub const BOARD_VERTICES: u32 = 1 << 14;
/// See [`BOARD_VERTICES`].
pub const BOARD_COLORS: u32 = 1 << COLOR_BITS;
/// The bits of a color in a move's [`tie`].
pub const COLOR_BITS: u32 = 10;

/// The bit of a counter which says that the vertex has this color, or may not take it yet.
pub const BLOCKED: u8 = 0x80;
/// A counter that reaches this has overflowed. As many steps again do not carry it into [`BLOCKED`].
pub const FULL: u8 = 0x40;

/// Bans last fewer steps than this.
pub const BANS: u32 = 128;
/// The colors that one step of annealing tries.
pub const ATTEMPTS: u32 = 32;

/// The most threads in a team.
pub const TEAM_THREADS: u32 = 256;

/// A graph's edges.
#[derive(Clone, Copy)]
pub struct Edges<'a> {
    /// Where each vertex's neighbors start, and where the last one's end.
    pub starts: &'a [u32],
    /// Each vertex's neighbors, in ascending order.
    pub neighbors: &'a [u32],
    /// A row of [`row_words`] words of bits for each vertex, if the graph fits on a board.
    pub matrix: &'a [u64],
}

impl<'a> Edges<'a> {
    /// A vertex's neighbors.
    #[inline(always)]
    pub fn of(self, vertex: u32) -> &'a [u32] {
        let vertex = vertex as usize;
        &self.neighbors[self.starts[vertex] as usize..self.starts[vertex + 1] as usize]
    }
}

/// The words in a row of [`Edges::matrix`], which is whole cache lines.
#[inline(always)]
pub const fn row_words(vertices: u32) -> u32 {
    8 * vertices.div_ceil(512)
}

/// The words of [`Team::scratch`].
#[inline(always)]
pub const fn scratch_words(vertices: u32, colors: u32) -> usize {
    (vertices + 2 * colors + 1 + TEAM_THREADS) as usize
}

/// A change of one vertex's color.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Move {
    /// The vertex.
    pub vertex: u32,
    /// The color that it leaves.
    pub from: u32,
    /// The color that it takes.
    pub to: u32,
    /// The change in conflicts.
    pub change: i32,
    /// The vertices that had a conflict before it.
    pub conflicted: u32,
}

/// Of two moves that are otherwise equal, the one with the lower tie is taken.
#[inline(always)]
pub const fn tie(vertex: u32, color: u32, salt: u32) -> u32 {
    ((vertex << COLOR_BITS | color) ^ salt) & 0xff_ffff
}

/// A coloring, with each vertex's count of neighbors in each color. Only a vertex that has a
/// conflict moves, and only to a color that is not [`BLOCKED`].
pub trait Board {
    /// Takes `coloring`, with no bans, and returns its conflicts.
    fn load(&mut self, coloring: Row) -> u32;
    /// The move that lowers the conflicts most.
    fn best_move(&mut self, salt: u32) -> Option<Move>;
    /// A move of the first attempt that has one. An attempt is a color and the most conflicts to add.
    fn first_move(&mut self, salt: u32, attempt: impl Fn(u32) -> (u32, u32)) -> Option<Move>;
    /// Makes a move at `step`. The way back is barred until `lift(step + tenure)`, unless that is now.
    fn make(&mut self, chosen: Move, step: u32, tenure: u32);
    /// Ends the bans that last until `step`.
    fn lift(&mut self, step: u32);
    /// Copies the coloring aside.
    fn remember(&mut self);
    /// Writes out the coloring, or else the one that was copied aside.
    fn store(&mut self, remembered: bool, to: Row);
    /// Whether this thread has seen a counter reach [`FULL`] since the load.
    fn overflowed(&self) -> bool;
}

/// The threads that run one chain. All make the same calls, and get the same answers.
/// The defaults are for a team of one.
pub trait Team<'a> {
    /// This thread's number, and how many there are.
    #[inline(always)]
    fn place(&self) -> (u32, u32) {
        (0, 1)
    }
    /// Waits for the others, and makes their writes visible.
    #[inline(always)]
    fn sync(&mut self) {}
    /// The least of the threads' values. It also does what [`Team::sync`] does.
    #[inline(always)]
    fn min(&mut self, value: u64) -> u64 {
        value
    }
    /// Adds to a word that others may be adding to.
    #[inline(always)]
    fn add(&self, word: &AtomicU32, amount: u32) {
        word.store(word.load(Relaxed).wrapping_add(amount), Relaxed);
    }
    /// Whether this thread finds the round's time to be up.
    fn is_late(&self, step: u32) -> bool;
    /// The graph.
    fn edges(&self) -> Edges<'a>;
    /// [`scratch_words`] words of its own.
    fn scratch(&self) -> &'a [AtomicU32];

    /// Calls `visit` for this thread's share of `range`.
    #[inline(always)]
    fn each(&self, range: Range<u32>, mut visit: impl FnMut(u32)) {
        let (rank, size) = self.place();
        let mut index = range.start + rank;
        while index < range.end {
            visit(index);
            index += size;
        }
    }

    /// The `halt` that all agree on, given whether this thread has seen an overflow.
    #[inline(always)]
    fn halt(&mut self, step: u32, overflowed: bool) -> u32 {
        let late = if self.is_late(step) { Chain::LATE } else { 0 };
        let halt = if overflowed { Chain::OVERFLOWED } else { late };
        !self.min(u64::from(!halt)) as u32
    }
}

/// The two teams of a replica.
pub trait Pair<'a> {
    /// One of them.
    type Side: Team<'a> + Board;
    /// Calls `work` for sides 0 and 1, at once if it can, and waits for both.
    fn both(&mut self, work: impl Fn(&mut Self::Side, u32) -> Chain + Sync) -> [Chain; 2];
}

//! What the host and the GPU kernels agree on: a block's task, and the layout of its memory.

use bytemuck::{Pod, Zeroable};

use super::machine::{TEAM_THREADS, scratch_words};

/// One block's work. All but the counts are addresses on the card.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Task {
    /// The search's `State`, with its rows after it. It is left as it is.
    pub from: u64,
    /// Where that is copied to, and worked on.
    pub search: u64,
    /// The bytes of either.
    pub bytes: u64,
    /// The fields of `Edges`.
    pub starts: u64,
    /// See `starts`.
    pub neighbors: u64,
    /// See `starts`.
    pub matrix: u64,
    /// [`Layout::scratch_bytes`] for each team.
    pub scratch: u64,
    /// The graph's vertices.
    pub vertices: u32,
    /// The length of `neighbors`.
    pub ends: u32,
}

/// The vertices whose counters one warp holds, four to a thread.
pub const TILE: u32 = 128;

/// Warps in the largest team.
pub const TEAM_WARPS: u32 = TEAM_THREADS / 32;

/// Shared memory for a block's two results.
pub const BLOCK_BYTES: u32 = 32;

/// Shared memory for a team's two sets of reductions, and each warp's list of conflicted vertices.
pub const TEAM_BYTES: u32 = TEAM_WARPS * (16 + 4 * TILE);

/// Where the parts of a board lie: each word of four vertices has 16 bytes of colors and sums,
/// then 8 of remembered colors, and then come the counters, color by color.
#[derive(Clone, Copy)]
pub struct Layout {
    /// The graph's vertices.
    pub vertices: u32,
    /// The search's colors.
    pub colors: u32,
}

impl Layout {
    /// Words of four vertices, in whole tiles.
    #[inline(always)]
    pub const fn words(self) -> u32 {
        self.vertices.next_multiple_of(TILE) / 4
    }

    /// Bytes from one color's counters to the next. The extra word spreads a vertex over the banks.
    #[inline(always)]
    pub const fn pitch(self) -> u32 {
        4 * self.words() + 4
    }

    /// The board's size, a multiple of 16.
    #[inline(always)]
    pub const fn board_bytes(self) -> u32 {
        (24 * self.words() + self.colors * self.pitch()).next_multiple_of(16)
    }

    /// A team's scratch, a multiple of 16. A board that is not in shared memory follows it.
    #[inline(always)]
    pub const fn scratch_bytes(self) -> u64 {
        (4 * scratch_words(self.vertices, self.colors) as u64).next_multiple_of(16)
    }
}

//! A board that a team of warps shares.
//!
//! A warp alone updates and scans the counters of its own tiles of vertices. So a step has only one
//! barrier, at which the warps compare their best moves. Each vertex has a floor under its counters,
//! and only the vertex whose floor promises the most has them read.

use bytemuck::{Pod, Zeroable};

use super::Warps;
use super::space::Space;
use crate::color::launch::{TEAM_WARPS, TILE};
use crate::color::machine::{BANS, BLOCKED, BOARD_COLORS, Board, COLOR_BITS, FULL, Move, Team};
use crate::color::machine::{row_words, tie};
use crate::color::state::Row;
use crate::intrinsics::{ballot, sync_warp, warp_min, warp_sum};

const ONES: u32 = 0x0101_0101;
const TOPS: u32 = 0x8080_8080;
const NO_BAN: u32 = u32::MAX;

/// No key from here up stands for a move.
const NO_MOVE: u32 = 1 << 31;

/// The color of the vertices that fill up the last tile.
const NO_COLOR: u32 = 0x7fff;

/// Four vertices.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Quad {
    /// The colors of vertices 0 and 2, and of 1 and 3.
    colors: [u32; 2],
    /// A byte each: the neighbors that have its own color.
    conflicts: u32,
    /// A byte each, up to 127: no counter that is not blocked is lower.
    floors: u32,
}

/// 1 in the byte of each vertex that has `color`.
#[inline(always)]
fn holders(colors: [u32; 2], color: u32) -> u32 {
    let [even, odd] = colors.map(|pair| !((pair ^ color * 0x1_0001) + 0x7fff_7fff) & 0x8000_8000);
    even >> 15 | odd >> 7
}

#[inline(always)]
fn color_of(colors: [u32; 2], vertex: u32) -> u32 {
    (if vertex % 2 == 0 { colors[0] } else { colors[1] }) >> 8 * (vertex & 2) & 0xffff
}

/// The vertex and the color in a tie with no salt.
#[inline(always)]
fn cell(key: u32) -> (u32, u32) {
    (tie(0, key, 0) >> COLOR_BITS, key % BOARD_COLORS)
}

impl<S: Space> Warps<'_, S> {
    #[inline(always)]
    fn quad(&self, word: u32) -> S {
        self.board.at(16 * word)
    }

    #[inline(always)]
    fn remembered(&self, word: u32) -> S {
        self.board.at(16 * self.layout.words() + 8 * word)
    }

    #[inline(always)]
    fn counter(&self, vertex: u32, color: u32) -> S {
        self.board.at(24 * self.layout.words() + color * self.layout.pitch() + vertex)
    }

    #[inline(always)]
    fn matrix_byte(&self, vertex: u32, index: u32) -> u32 {
        let index = vertex * 8 * row_words(self.layout.vertices) + index;
        // SAFETY: a row of the matrix covers whole tiles.
        unsafe { *self.edges.matrix.as_ptr().cast::<u8>().add(index as usize) }.into()
    }

    /// 1 in the byte of each vertex of `word` that is a neighbor of `vertex`.
    #[inline(always)]
    fn neighbors(&self, vertex: u32, word: u32) -> u32 {
        (self.matrix_byte(vertex, word / 2) >> 4 * (word % 2) & 15) * 0x20_4081 & ONES
    }

    /// The color of `vertex`, its conflicts and its floor.
    #[inline(always)]
    fn about(&self, vertex: u32) -> [u32; 3] {
        let (quad, shift): (Quad, _) = (self.quad(vertex / 4).get(), 8 * (vertex % 4));
        [color_of(quad.colors, vertex), quad.conflicts >> shift & 255, quad.floors >> shift & 255]
    }

    #[inline(always)]
    fn floor(&self, vertex: u32) -> S {
        self.quad(vertex / 4).at(12 + vertex % 4)
    }

    /// The team's move, given this warp's: its key, and its `from` and `change`. Those travel with
    /// the key, since the warp changes them right after the barrier.
    #[inline(always)]
    fn agree(
        &mut self,
        salt: u32,
        key: u32,
        [from, change]: [u32; 2],
        conflicted: u32,
    ) -> Option<Move> {
        if key < NO_MOVE {
            // Some warp's row will be wanted right after the barrier, and comes from far away.
            self.fetched = self.matrix_byte(
                cell(key ^ salt).0,
                (32 * (self.rank % 32)).min(self.layout.words() / 2 - 1),
            );
        }
        let [theirs, details] =
            self.gather([key, change << 25 | from << 15 | conflicted], [u32::MAX, 0]);
        let least = warp_min(theirs);
        let details = warp_sum(if theirs == least { details } else { details % (1 << 15) });
        let (vertex, to) = cell(least ^ salt);
        let (from, change) = ((details >> 15) % BOARD_COLORS, details as i32 >> 25);
        (least < NO_MOVE).then_some(Move {
            vertex,
            from,
            to,
            change,
            conflicted: details % (1 << 15),
        })
    }
}

impl<S: Space> Board for Warps<'_, S> {
    #[inline(always)]
    fn load(&mut self, coloring: Row) -> u32 {
        let layout = self.layout;
        self.each(
            0..layout.words(),
            #[inline(always)]
            |word| {
                let color = |index: u32| match 4 * word + index {
                    vertex if vertex < layout.vertices => coloring.get(vertex),
                    _ => NO_COLOR,
                };
                let colors = [color(0) | color(2) << 16, color(1) | color(3) << 16];
                self.quad(word).set(colors);
                for color in 0..layout.colors {
                    self.counter(4 * word, color).set(holders(colors, color) * u32::from(BLOCKED));
                }
            },
        );
        self.sync();
        let (mut raised, mut ends) = (0, 0);
        // A row of the matrix counts four vertices at once, but has to be read whole.
        let is_sparse =
            self.edges.neighbors.len() < (layout.vertices * layout.vertices / 8) as usize;
        self.each(0..layout.words(), #[inline(always)] |word| {
            for vertex in 4 * word..if is_sparse { layout.vertices.min(4 * word + 4) } else { 0 } {
                    for &other in self.edges.of(vertex) {
                        let counter = self.counter(vertex, color_of(self.quad(other / 4).get(), other));
                        let count = counter.byte() + 1;
                        counter.set_byte(count);
                        raised |= count;
                    }
                }
                for other in 0..if is_sparse { 0 } else { layout.vertices.div_ceil(4) } {
                let colors = self.quad(other).get();
                let last = layout.vertices - 1;
                let rows = [0, 1, 2, 3].map(|index| self.neighbors(last.min(4 * other + index), word));
                unrolled!(index in 0..4 {
                    let color = color_of(colors, index as u32);
                    if color != NO_COLOR {
                        let place = self.counter(4 * word, color);
                        let counts = place.get::<u32>().wrapping_add(rows[index]);
                        place.set(counts);
                        raised |= counts;
                    }
                });
            }
            let (colors, mut conflicts) = (self.quad(word).get(), 0);
            unrolled!(index in 0..4 {
                let (vertex, color) = (4 * word + index as u32, color_of(colors, index as u32));
                let own = if color == NO_COLOR { 0 } else { self.counter(vertex, color).byte() & 127 };
                (conflicts, ends) = (conflicts | own << 8 * index, ends + own);
            });
            self.quad(word).at(8).set([conflicts, 0]);
        });
        (self.raised, self.bans) = (raised, [NO_BAN; _]);
        warp_sum(self.gather([warp_sum(ends), 0], [0; 2])[0]) / 2
    }

    #[inline(always)]
    fn best_move(&mut self, salt: u32) -> Option<Move> {
        let last = self.layout.colors - 1;
        let (key, details, conflicted) = loop {
            sync_warp();
            let (mut key, mut conflicted) = (u32::MAX, 0);
            self.each(0..self.layout.words(), #[inline(always)] |word| {
                let [conflicts, floors]: [u32; 2] = self.quad(word).at(8).get();
                let movable = conflicts.wrapping_add(!TOPS) & TOPS;
                let changes = (floors + u32::from(FULL) * ONES).wrapping_sub(conflicts) | movable ^ TOPS;
                let first = tie(4 * word, 0, salt) & !(BOARD_COLORS - 1);
                unrolled!(index in 0..4 {
                    key = key.min(changes >> 8 * index << 24 | first ^ (index as u32) << COLOR_BITS);
                });
                conflicted += movable.count_ones();
            });
            let key = warp_min(key);
            if key >= NO_MOVE {
                break (key, [0; 2], conflicted);
            }
            let (vertex, mut least) = (cell(key ^ salt).0, u32::MAX);
            let [from, conflicts, floor] = self.about(vertex);
            let mut first = 0;
            while first <= last {
                // SAFETY: it only speaks to the assembler, whose unrolling costs a step a tenth more.
                unsafe { core::arch::asm!(".pragma \"nounroll\";", options(nomem, nostack)) };
                for _ in 0..S::BATCHES {
                    let colors =
                        [0, 32, 64].map(|offset| last.min(first + offset + self.rank % 32));
                    let counts = colors.map(|color| self.counter(vertex, color).byte());
                    unrolled!(index in 0..3 {
                        least = least.min(counts[index] << 24 | (colors[index] ^ salt) % BOARD_COLORS);
                    });
                    first += 96;
                }
            }
            let least = warp_min(least);
            let count = (least >> 24).min(127);
            if count <= floor {
                break (
                    key | least % BOARD_COLORS,
                    [from, count.wrapping_sub(conflicts)],
                    conflicted,
                );
            }
            sync_warp();
            if self.rank % 32 == 0 {
                self.floor(vertex).set_byte(count);
            }
        };
        self.agree(salt, key, details, warp_sum(conflicted))
    }

    /// Each thread of a warp makes one of the attempts, on a list of a tile's conflicted vertices.
    #[inline(always)]
    fn first_move(&mut self, salt: u32, attempt: impl Fn(u32) -> (u32, u32)) -> Option<Move> {
        let (lane, list) =
            (self.rank % 32, self.shared.offset(16 * TEAM_WARPS + 4 * TILE * (self.rank / 32)));
        let ((color, allowed), mut key, mut conflicted) = (attempt(lane), u32::MAX, 0);
        self.each(
            0..self.layout.words(),
            #[inline(always)]
            |word| {
                let (conflicts, mut len) = (self.quad(word).at(8).get::<u32>(), 0);
                sync_warp();
                unrolled!(index in 0..4 {
                    let own = conflicts >> 8 * index & 255;
                    let lanes = ballot(own != 0);
                    if own != 0 {
                        let place = len + (lanes & (1 << lane) - 1).count_ones();
                        list.offset(4 * place).store(own << 16 | 4 * word + index as u32);
                    }
                    len += lanes.count_ones();
                });
                sync_warp();
                for place in 0..len {
                    let entry: u32 = list.offset(4 * place).load();
                    if self.counter(entry & 0xffff, color).byte()
                        <= ((entry >> 16) + allowed).min(127)
                    {
                        key = key.min(lane << 24 | tie(entry & 0xffff, color, salt));
                    }
                }
                conflicted += len;
            },
        );
        let (key, mut details) = (warp_min(key), [0; 2]);
        if key < NO_MOVE {
            let (vertex, to) = cell(key ^ salt);
            let [from, conflicts, _] = self.about(vertex);
            details = [from, self.counter(vertex, to).byte().wrapping_sub(conflicts)];
        }
        self.agree(salt, key, details, conflicted)
    }

    /// Floors serve only [`Board::best_move`], whose moves always have a tenure.
    #[inline(always)]
    fn make(&mut self, Move { vertex, from, to, change, .. }: Move, step: u32, tenure: u32) {
        let (mut raised, mut bans) = (self.raised, self.bans);
        self.each(
            0..self.layout.words(),
            #[inline(always)]
            |word| {
                let near = self.neighbors(vertex, word);
                let (left, taken) = (self.counter(4 * word, from), self.counter(4 * word, to));
                let mut quad: Quad = self.quad(word).get();
                let mut counts = [left.get::<u32>(), taken.get::<u32>()];
                let holders = [holders(quad.colors, from), holders(quad.colors, to)];
                if word / 32 == vertex / TILE {
                    let (mine, swap) =
                        (u32::from(word == vertex / 4), (from ^ to) << 8 * (vertex & 2));
                    let one = mine << 8 * (vertex % 4);
                    quad.colors[0] ^= swap * (mine & !vertex);
                    quad.colors[1] ^= swap * (mine & vertex);
                    quad.conflicts = quad.conflicts.wrapping_add(one.wrapping_mul(change as u32));
                    counts[0] ^= if tenure == 0 { u32::from(BLOCKED) * one } else { 0 };
                    counts[1] |= u32::from(BLOCKED) * one;
                    unrolled!(index in 0..4 {
                        if tenure > 0 && step % BANS == 32 * index as u32 + self.rank % 32 {
                            bans[index] = (step + tenure) % BANS << 24 | tie(vertex, from, 0);
                        }
                    });
                }
                counts = [counts[0].wrapping_sub(near), counts[1].wrapping_add(near)];
                quad.conflicts =
                    quad.conflicts.wrapping_add(near & holders[1]).wrapping_sub(near & holders[0]);
                // A counter falls by one at a time, so a floor that is now above it does too.
                quad.floors -=
                    ((quad.floors + !TOPS - (counts[0] & !TOPS)) & !counts[0] & TOPS) >> 7;
                left.set(counts[0]);
                taken.set(counts[1]);
                self.quad(word).set(quad);
                raised |= counts[1];
            },
        );
        // The mask is 0, which no compiler can tell. A load that is not used would be dropped.
        (self.raised, self.bans) = (raised | self.fetched & self.size >> 16, bans);
    }

    #[inline(always)]
    fn lift(&mut self, step: u32) {
        let ends = self.bans.map(|ban| ban ^ step % BANS << 24);
        let mut due = ends[0].min(ends[1]).min(ends[2].min(ends[3]));
        // One at a time, since two may be on the same vertex.
        loop {
            let first = warp_min(due);
            if first >= 1 << 24 {
                return;
            }
            sync_warp();
            if due == first {
                let (vertex, color) = cell(first);
                let (counter, floor) = (self.counter(vertex, color), self.floor(vertex));
                let (count, before) = (counter.byte() & 127, floor.byte());
                counter.set_byte(count);
                floor.set_byte(before.min(count));
                due = u32::MAX;
                unrolled!(index in 0..4 {
                    if self.bans[index] ^ step % BANS << 24 == first {
                        self.bans[index] = NO_BAN;
                    }
                    due = due.min(self.bans[index] ^ step % BANS << 24);
                });
            }
        }
    }

    #[inline(always)]
    fn remember(&mut self) {
        self.each(0..self.layout.words(), |word| {
            self.remembered(word).set(self.quad(word).get::<[u32; 2]>());
        });
    }

    #[inline(always)]
    fn store(&mut self, remembered: bool, to: Row) {
        self.each(0..self.layout.words(), |word| {
            let colors = if remembered { self.remembered(word) } else { self.quad(word) }.get();
            for vertex in 4 * word..to.vertices().min(4 * word + 4) {
                to.set(vertex, color_of(colors, vertex));
            }
        });
    }

    #[inline(always)]
    fn overflowed(&self) -> bool {
        self.raised & u32::from(FULL) * ONES != 0
    }
}

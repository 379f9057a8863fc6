//! A board that a team of warps shares.
//!
//! A warp alone updates and scans the counters of its own tiles of vertices. So a step has only one
//! barrier, at which the warps compare their best moves.

use bytemuck::{Pod, Zeroable};

use super::Warps;
use super::space::Space;
use crate::color::launch::{TEAM_WARPS, TILE};
use crate::color::machine::{BLOCKED, BOARD_COLORS, Board, COLOR_BITS, FULL, Move, Team};
use crate::color::machine::{row_words, tie};
use crate::color::state::Row;
use crate::intrinsics::{Shared, ballot, sync_warp, trade};

const ONES: u32 = 0x0101_0101;
const NO_BAN: u32 = u32::MAX;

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
    unused: u32,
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

    /// 1 in the byte of each vertex of `word` that is a neighbor of `vertex`.
    #[inline(always)]
    fn neighbors(&self, vertex: u32, word: u32) -> u32 {
        let index = vertex * 8 * row_words(self.layout.vertices) + word / 2;
        // SAFETY: a row of the matrix covers whole tiles.
        let byte = unsafe { *self.edges.matrix.as_ptr().cast::<u8>().add(index as usize) };
        (u32::from(byte) >> 4 * (word % 2) & 15) * 0x20_4081 & ONES
    }

    /// The team's move with the least key below 2^31. `scan` is given a tile's list of conflicted
    /// vertices, each with its conflicts in the upper half, and returns this thread's least key.
    #[inline(always)]
    fn choose(&mut self, salt: u32, scan: impl Fn(&Self, Shared, u32) -> u32) -> Option<Move> {
        let list = self.shared.offset(16 * TEAM_WARPS + 4 * TILE * (self.rank / 32));
        let (lower, mut key, mut conflicted) = ((1 << self.rank % 32) - 1, u32::MAX, 0);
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
                        let place = len + (lanes & lower).count_ones();
                        list.offset(4 * place).store(own << 16 | 4 * word + index as u32);
                    }
                    len += lanes.count_ones();
                });
                sync_warp();
                (key, conflicted) = (key.min(scan(self, list, len)), conflicted + len);
            },
        );
        unrolled!(bit in 0..5 {
            key = key.min(trade(key, 1 << bit));
        });
        let decode = |key: u32| (tie(0, key, salt) >> COLOR_BITS, (key ^ salt) % BOARD_COLORS);
        // The details travel with the key, since its warp will change them right after the barrier.
        let mut details = conflicted;
        if key < 1 << 31 {
            let (vertex, to) = decode(key);
            let quad: Quad = self.quad(vertex / 4).get();
            let change =
                self.counter(vertex, to).byte().wrapping_sub(quad.conflicts >> 8 * (vertex % 4));
            details |= change << 24 | color_of(quad.colors, vertex) << 14;
        }
        let (mut least, mut total) = ((u32::MAX, 0), 0u32);
        self.gather(u64::from(details) << 32 | u64::from(key), |both| {
            let (key, details) = (both as u32, (both >> 32) as u32);
            total += details % (1 << 14);
            least = if key < least.0 { (key, details) } else { least };
        });
        let ((vertex, to), details) = (decode(least.0), least.1);
        let (from, change) = ((details >> 14) % BOARD_COLORS, details as i32 >> 24);
        (least.0 < 1 << 31).then_some(Move { vertex, from, to, change, conflicted: total })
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
                for row in 0..layout.rows() {
                    let blocked = if row < layout.colors { holders(colors, row) } else { ONES };
                    self.counter(4 * word, row).set(blocked * u32::from(BLOCKED));
                }
            },
        );
        self.sync();
        let (mut raised, mut ends) = (0, 0);
        self.each(0..layout.words(), #[inline(always)] |word| {
            for other in 0..layout.vertices.div_ceil(4) {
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
            self.quad(word).at(8).set(conflicts);
        });
        (self.raised, self.bans) = (raised, [NO_BAN; _]);
        unrolled!(bit in 0..5 {
            ends += trade(ends, 1 << bit);
        });
        let mut total = 0;
        self.gather(ends.into(), |ends| total += ends as u32);
        total / 2
    }

    /// Eight threads share a vertex, each with every eighth color.
    #[inline(always)]
    fn best_move(&mut self, salt: u32) -> Option<Move> {
        self.choose(salt, #[inline(always)] |team, list, len| {
            let (mut key, mut place, part) = (u32::MAX, team.rank % 32 / 8, team.rank % 8);
            let (rows, stride) = (team.layout.rows(), 8 * team.layout.pitch());
            while place < len {
                let entry: u32 = list.offset(4 * place).load();
                let (mut counter, mut row, mut least) = (team.counter(entry & 0xffff, part), 0, u32::MAX);
                let rank = |count: u32, row: u32| (count << 24) + ((row ^ salt) & BOARD_COLORS - 8);
                while row + 32 <= rows {
                    let counts = [0, 1, 2, 3].map(|index| counter.at(index * stride).byte());
                    unrolled!(index in 0..4 {
                        least = least.min(rank(counts[index], row + 8 * index as u32));
                    });
                    (counter, row) = (counter.at(4 * stride), row + 32);
                }
                if row < rows {
                    let spare = (rows - row) / 8 - 1;
                    let counts = [0, 1, 2].map(|index| counter.at(spare.min(index) * stride).byte());
                    unrolled!(index in 0..3 {
                        least = least.min(rank(counts[index], row + 8 * spare.min(index as u32)));
                    });
                }
                let own = tie(entry & 0xffff, part, salt) & !(BOARD_COLORS - 8);
                let bias = u32::from(FULL).wrapping_sub(entry >> 16) << 24;
                // A blocked color must lose even to a vertex whose counters have overflowed.
                if least < 1 << 31 {
                    key = key.min(least.wrapping_add(bias) | own);
                }
                place += 4;
            }
            key
        })
    }

    /// Each thread of a warp makes one of the attempts.
    #[inline(always)]
    fn first_move(&mut self, salt: u32, attempt: impl Fn(u32) -> (u32, u32)) -> Option<Move> {
        let lane = self.rank % 32;
        let (color, allowed) = attempt(lane);
        self.choose(
            salt,
            #[inline(always)]
            |team, list, len| {
                let mut key = u32::MAX;
                for place in 0..len {
                    let entry: u32 = list.offset(4 * place).load();
                    if team.counter(entry & 0xffff, color).byte()
                        <= ((entry >> 16) + allowed).min(127)
                    {
                        key = key.min(lane << 24 | tie(entry & 0xffff, color, salt));
                    }
                }
                key
            },
        )
    }

    #[inline(always)]
    fn make(&mut self, Move { vertex, from, to, change, .. }: Move, step: u32, tenure: u32) {
        let (mut raised, mut ours) = (self.raised, false);
        self.each(
            0..self.layout.words(),
            #[inline(always)]
            |word| {
                let near = self.neighbors(vertex, word);
                let (left, taken) = (self.counter(4 * word, from), self.counter(4 * word, to));
                let mut quad: Quad = self.quad(word).get();
                let mut counts = [left.get::<u32>() - near, taken.get::<u32>().wrapping_add(near)];
                quad.conflicts += near & holders(quad.colors, to);
                quad.conflicts -= near & holders(quad.colors, from);
                if word == vertex / 4 {
                    let (shift, swap) = (8 * (vertex % 4), (from ^ to) << 8 * (vertex & 2));
                    quad.colors[0] ^= if vertex % 2 == 0 { swap } else { 0 };
                    quad.colors[1] ^= if vertex % 2 == 0 { 0 } else { swap };
                    quad.conflicts = quad.conflicts.wrapping_add_signed(change << shift);
                    counts[0] ^= if tenure == 0 { u32::from(BLOCKED) << shift } else { 0 };
                    counts[1] |= u32::from(BLOCKED) << shift;
                }
                left.set(counts[0]);
                taken.set(counts[1]);
                self.quad(word).set(quad);
                (raised, ours) = (raised | counts[1], ours || word / 32 == vertex / TILE);
            },
        );
        self.raised = raised;
        unrolled!(index in 0..4 {
            if tenure > 0 && ours && step % 128 == 32 * index as u32 + self.rank % 32 {
                self.bans[index] = (step + tenure) % 128 << 24 | tie(vertex, from, 0);
            }
        });
    }

    #[inline(always)]
    fn lift(&mut self, step: u32) {
        sync_warp();
        unrolled!(index in 0..4 {
            let ban = self.bans[index];
            if ban >> 24 == step % 128 {
                let counter = self.counter(tie(0, ban, 0) >> COLOR_BITS, ban % BOARD_COLORS);
                counter.set_byte(counter.byte() & 127);
                self.bans[index] = NO_BAN;
            }
        });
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

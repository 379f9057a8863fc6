//! A board on the CPU's vectors.
//!
//! Counters lie color by color, so that a move updates two rows of them. Choosing a move needs them
//! vertex by vertex, but only for the few vertices with a conflict. Those have a copy in a slot:
//! one lane of a group, which has a vector for each color.

use bytemuck::{Pod, Zeroable};
use fearless_simd::{mask8x64, prelude::*, u8x64, u64x8};

use super::Thread;
use crate::color::machine::{ATTEMPTS, BANS, BLOCKED, Board, FULL, Move, row_words, tie};
use crate::color::state::Row;

const NO_SLOT: u16 = u16::MAX;
const NO_BAN: u8 = u8::MAX;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([u8; 64]);

impl Line {
    #[inline(always)]
    fn get<S: Simd>(&self, simd: S) -> u8x64<S> {
        u8x64::from_slice(simd, &self.0)
    }

    #[inline(always)]
    fn set<S: Simd>(&mut self, lanes: u8x64<S>) {
        lanes.store_slice(&mut self.0);
    }
}

/// 64 slots. One whose vertex has lost its conflicts is kept up to date until it is needed, since
/// such a vertex often comes back.
struct Group {
    /// Each slot's conflicts.
    conflicts: Line,
    /// Where its vertex lies in a row of the matrix: the line, the byte in that, and the bit.
    places: [Line; 3],
    /// Its best change in conflicts, plus [`FULL`].
    changes: Line,
    vertices: [u16; 64],
    /// The slots that have conflicts.
    live: u64,
    /// The counters, by color.
    counts: Vec<Line>,
    /// The least counter of each eight colors.
    lows: Vec<Line>,
}

#[derive(Default)]
pub(super) struct Counters {
    vertices: usize,
    colors: usize,
    /// Lines from one color's counters to the next. An odd number spreads a vertex over the cache.
    pitch: usize,
    counts: Vec<Line>,
    /// A row of bits for each color.
    classes: Vec<u64>,
    coloring: Vec<u16>,
    remembered: Vec<u16>,
    slots: Vec<u16>,
    /// Those in use come first.
    groups: Vec<Group>,
    used: usize,
    conflicted: u32,
    /// Where the search for a free slot starts, so that the longest unused tends to go.
    hand: u32,
    /// By the step that made it: when a ban ends, and its vertex and color.
    ends: Vec<Line>,
    bans: Vec<(u16, u16)>,
    overflowed: bool,
}

/// Calls `visit` with the number of each bit that is set.
#[inline(always)]
fn each_bit(mut bits: u64, mut visit: impl FnMut(usize)) {
    while bits != 0 {
        visit(bits.trailing_zeros() as usize);
        bits &= bits - 1;
    }
}

#[inline(always)]
fn ones<S: Simd>(simd: S, mask: mask8x64<S>) -> u8x64<S> {
    mask.select(u8x64::splat(simd, 1), u8x64::splat(simd, 0))
}

#[inline(always)]
fn any_full<S: Simd>(counts: u8x64<S>) -> bool {
    (counts & FULL).simd_eq(FULL).any_true()
}

impl Counters {
    /// It takes no memory until a coloring is loaded.
    pub fn new(vertices: u32, colors: u32) -> Self {
        let (vertices, colors) = (vertices as usize, colors as usize);
        Self { vertices, colors, pitch: vertices.div_ceil(64) | 1, ..Self::default() }
    }

    #[inline(always)]
    fn words(&self) -> usize {
        row_words(self.vertices as u32) as usize
    }

    #[inline(always)]
    fn counter(&mut self, vertex: usize, color: usize) -> &mut u8 {
        &mut self.counts[color * self.pitch + vertex / 64].0[vertex % 64]
    }

    /// Blocks a color for a vertex, or unblocks it.
    #[inline(always)]
    fn toggle(&mut self, vertex: usize, color: usize) {
        *self.counter(vertex, color) ^= BLOCKED;
        let slot = usize::from(self.slots[vertex]);
        if let Some(group) = self.groups.get_mut(slot / 64) {
            group.counts[color].0[slot % 64] ^= BLOCKED;
        }
    }

    #[inline(always)]
    fn add_conflicts(&mut self, vertex: usize, change: i8) {
        if self.slots[vertex] == NO_SLOT {
            self.seat(vertex);
        }
        let slot = usize::from(self.slots[vertex]);
        let (group, lane) = (&mut self.groups[slot / 64], slot % 64);
        let before = group.conflicts.0[lane];
        let after = before.wrapping_add_signed(change);
        group.conflicts.0[lane] = after;
        group.live = group.live & !(1 << lane) | u64::from(after != 0) << lane;
        self.conflicted = self.conflicted + u32::from(after != 0) - u32::from(before != 0);
    }

    /// Copies a vertex's counters to a free slot.
    fn seat(&mut self, vertex: usize) {
        let free = self.groups[..self.used].iter().position(|group| group.live != u64::MAX);
        let index = free.unwrap_or(self.used);
        self.used = self.used.max(index + 1);
        if index == self.groups.len() {
            let (empty, eights) = (Line::zeroed(), self.colors.div_ceil(8));
            let (counts, lows) = (vec![Line([BLOCKED; 64]); 8 * eights], vec![empty; eights]);
            let (conflicts, places, changes, vertices) = (empty, [empty; 3], empty, [0; 64]);
            self.groups.push(Group { conflicts, places, changes, vertices, live: 0, counts, lows });
        }
        let group = &mut self.groups[index];
        self.hand = (self.hand + 1 + group.live.rotate_right(self.hand + 1).trailing_ones()) % 64;
        let lane = self.hand as usize;
        let (slot, old) = ((64 * index + lane) as u16, usize::from(group.vertices[lane]));
        if self.slots[old] == slot {
            self.slots[old] = NO_SLOT;
        }
        (self.slots[vertex], group.vertices[lane]) = (slot, vertex as u16);
        for (line, place) in
            group.places.iter_mut().zip([vertex / 512, vertex / 8 % 64, 1 << (vertex % 8)])
        {
            line.0[lane] = place as u8;
        }
        for (copy, row) in group.counts.iter_mut().zip(self.counts.chunks_exact(self.pitch)) {
            copy.0[lane] = row[vertex / 64].0[vertex % 64];
        }
    }

    /// Moves the last group's vertices into the others, which have room.
    #[cold]
    fn drop_group(&mut self) {
        self.used -= 1;
        let group = &mut self.groups[self.used];
        let conflicts = std::mem::replace(&mut group.conflicts, Line::zeroed());
        let (vertices, live) = (group.vertices.map(usize::from), std::mem::take(&mut group.live));
        for vertex in vertices {
            if usize::from(self.slots[vertex]) / 64 == self.used {
                self.slots[vertex] = NO_SLOT;
            }
        }
        self.conflicted -= live.count_ones();
        each_bit(live, |lane| self.add_conflicts(vertices[lane], conflicts.0[lane] as i8));
    }

    /// The slot with the lowest tie among those that `lanes` picks from each group.
    #[inline(always)]
    fn pick(&self, salt: u32, lanes: impl Fn(&Group) -> u64) -> Option<(&Group, usize)> {
        let mut least = u64::MAX;
        for (index, group) in self.groups[..self.used].iter().enumerate() {
            each_bit(lanes(group) & group.live, |lane| {
                let tie = u64::from(tie(group.vertices[lane].into(), 0, salt));
                least = least.min(tie << 32 | (64 * index + lane) as u64);
            });
        }
        let slot = least as u32 as usize;
        (least != u64::MAX).then(|| (&self.groups[slot / 64], slot % 64))
    }

    #[inline(always)]
    fn describe(&self, (group, lane): (&Group, usize), to: u32) -> Move {
        let (vertex, count) = (group.vertices[lane], group.counts[to as usize].0[lane]);
        Move {
            vertex: vertex.into(),
            from: self.coloring[usize::from(vertex)].into(),
            to,
            change: i32::from(count) - i32::from(group.conflicts.0[lane]),
            conflicted: self.conflicted,
        }
    }

    /// Adds `change` to the conflicts of the vertices of `color` that are in `row`.
    #[inline(always)]
    fn tell_class<S: Simd>(&mut self, simd: S, row: &[u64], color: usize, change: i8) {
        for (line, words) in row.as_chunks::<8>().0.iter().enumerate() {
            let start = color * row.len() + 8 * line;
            let both = u64x8::from_slice(simd, words)
                & u64x8::from_slice(simd, &self.classes[start..][..8]);
            let mut occupied = (!both.simd_eq(0)).to_bitmask();
            while occupied != 0 {
                let word = occupied.trailing_zeros() as usize;
                each_bit(
                    words[word] & self.classes[start + word],
                    #[inline(always)]
                    |bit| {
                        self.add_conflicts(512 * line + 64 * word + bit, change);
                    },
                );
                occupied &= occupied - 1;
            }
        }
    }
}

impl<S: Simd> Board for Thread<'_, S> {
    #[inline(always)]
    fn load(&mut self, coloring: Row) -> u32 {
        let (simd, board) = (self.simd, &mut self.counters);
        let (words, lines) = (board.words(), board.vertices.div_ceil(64));
        fn refill<T: Clone>(values: &mut Vec<T>, len: usize, value: T) {
            values.clear();
            values.resize(len, value);
        }
        refill(&mut board.counts, board.colors * board.pitch, Line::zeroed());
        refill(&mut board.classes, board.colors * words, 0);
        refill(&mut board.slots, board.vertices, NO_SLOT);
        refill(&mut board.ends, BANS as usize / 64, Line([NO_BAN; 64]));
        board.bans.resize(BANS as usize, (0, 0));
        board.coloring =
            (0..coloring.vertices()).map(|vertex| coloring.get(vertex) as u16).collect();
        for group in &mut board.groups {
            (group.conflicts, group.live) = (Line::zeroed(), 0);
        }
        (board.used, board.conflicted) = (0, 0);

        let mut raised = u8x64::splat(simd, 0);
        for (vertex, row) in self.edges.matrix.chunks_exact(words).enumerate() {
            let color = usize::from(board.coloring[vertex]);
            board.classes[color * words + vertex / 64] |= 1 << (vertex % 64);
            for (line, &bits) in board.counts[color * board.pitch..][..lines].iter_mut().zip(row) {
                let counts = line.get(simd) + ones(simd, mask8x64::from_bitmask(simd, bits));
                line.set(counts);
                raised |= counts;
            }
        }
        board.overflowed = any_full(raised);
        let mut ends = 0;
        for vertex in 0..board.vertices {
            let counter = board.counter(vertex, board.coloring[vertex].into());
            let conflicts = *counter & !BLOCKED;
            *counter |= BLOCKED;
            if conflicts > 0 {
                board.add_conflicts(vertex, conflicts as i8);
                ends += u32::from(conflicts);
            }
        }
        ends / 2
    }

    #[inline(always)]
    fn best_move(&mut self, salt: u32) -> Option<Move> {
        let (simd, board) = (self.simd, &mut self.counters);
        let none = u8x64::splat(simd, u8::MAX);
        let mut best = none;
        for group in &mut board.groups[..board.used] {
            let mut least = none;
            for (low, eight) in group.lows.iter_mut().zip(group.counts.as_chunks::<8>().0) {
                let mut lanes = eight[0].get(simd);
                unrolled!(index in 1..8 {
                    lanes = lanes.min(eight[index].get(simd));
                });
                low.set(lanes);
                least = least.min(lanes);
            }
            let movable = mask8x64::from_bitmask(simd, group.live) & least.simd_lt(BLOCKED);
            let changes = movable.select(least + FULL - group.conflicts.get(simd), none);
            group.changes.set(changes);
            best = best.min(changes);
        }
        let best = Some(best.reduce_min()).filter(|&best| best < BLOCKED)?;
        let (group, lane) = board.pick(
            salt,
            #[inline(always)]
            |group| group.changes.get(simd).simd_eq(best).to_bitmask(),
        )?;
        // The tie's upper bits choose among eights, and its lower three within one.
        let lowest = |lines: &[Line], salt: u32| {
            let rank =
                |(line, index): (&Line, u32)| u32::from(line.0[lane]) << 8 | (index ^ salt) & 127;
            (lines.iter().zip(0..).map(rank).fold(u32::MAX, u32::min) ^ salt) & 127
        };
        let first = 8 * lowest(&group.lows, salt >> 3);
        let to = first + lowest(&group.counts[first as usize..][..8], salt & 7);
        Some(board.describe((group, lane), to))
    }

    #[inline(always)]
    fn first_move(&mut self, salt: u32, attempt: impl Fn(u32) -> (u32, u32)) -> Option<Move> {
        let (simd, board) = (self.simd, &self.counters);
        for number in 0..ATTEMPTS {
            let (color, allowed) = attempt(number);
            let slot = board.pick(
                salt,
                #[inline(always)]
                |group| {
                    let most = (group.conflicts.get(simd) + allowed as u8).min(BLOCKED - 1);
                    group.counts[color as usize].get(simd).simd_le(most).to_bitmask()
                },
            );
            if let Some(slot) = slot {
                return Some(board.describe(slot, color));
            }
        }
        None
    }

    #[inline(always)]
    fn make(&mut self, chosen: Move, step: u32, tenure: u32) {
        let (simd, board) = (self.simd, &mut self.counters);
        let [vertex, from, to] =
            [chosen.vertex, chosen.from, chosen.to].map(|index| index as usize);
        let (words, lines) = (board.words(), board.vertices.div_ceil(64));
        let row = &self.edges.matrix[vertex * words..][..words];
        let rows = [from, to].map(|color| color * board.pitch..color * board.pitch + lines);
        let [left, taken] = board.counts.get_disjoint_mut(rows).expect("a move changes the color");
        let mut raised = u8x64::splat(simd, 0);
        for ((left, taken), &bits) in left.iter_mut().zip(taken).zip(row) {
            let near = ones(simd, mask8x64::from_bitmask(simd, bits));
            let counts = taken.get(simd) + near;
            left.set(left.get(simd) - near);
            taken.set(counts);
            raised |= counts;
        }
        board.overflowed |= any_full(raised);
        for group in &mut board.groups[..board.used] {
            let [line, byte, bit] = &group.places;
            let mut bytes = u8x64::splat(simd, 0);
            for (index, part) in
                bytemuck::cast_slice::<_, u8>(row).as_chunks::<64>().0.iter().enumerate()
            {
                let found = u8x64::from_slice(simd, part).swizzle_dyn(byte.get(simd));
                bytes = line.get(simd).simd_eq(index as u8).select(found, bytes);
            }
            let near = (bytes & bit.get(simd)).min(1);
            let (left, taken) = (group.counts[from].get(simd), group.counts[to].get(simd));
            group.counts[from].set(left - near);
            group.counts[to].set(taken + near);
        }

        board.toggle(vertex, to);
        if tenure == 0 {
            board.toggle(vertex, from);
        } else {
            let place = (step % BANS) as usize;
            board.ends[place / 64].0[place % 64] = ((step + tenure) % BANS) as u8;
            board.bans[place] = (vertex as u16, from as u16);
        }
        board.coloring[vertex] = to as u16;
        for &color in &[from, to] {
            board.classes[color * words + vertex / 64] ^= 1 << (vertex % 64);
        }
        board.add_conflicts(vertex, chosen.change as i8);
        board.tell_class(simd, row, from, -1);
        board.tell_class(simd, row, to, 1);
        // The margin keeps a group from coming and going with every step.
        if board.conflicted as usize + 64 + 4 <= 64 * board.used {
            board.drop_group();
        }
    }

    #[inline(always)]
    fn lift(&mut self, step: u32) {
        let (simd, board) = (self.simd, &mut self.counters);
        for index in 0..BANS as usize / 64 {
            let ends = board.ends[index].get(simd);
            let ended = ends.simd_eq((step % BANS) as u8);
            board.ends[index].set(ended.select(u8x64::splat(simd, NO_BAN), ends));
            each_bit(
                ended.to_bitmask(),
                #[inline(always)]
                |lane| {
                    let (vertex, color) = board.bans[64 * index + lane];
                    board.toggle(vertex.into(), color.into());
                },
            );
        }
    }

    #[inline(always)]
    fn remember(&mut self) {
        self.counters.remembered.clone_from(&self.counters.coloring);
    }

    #[inline(always)]
    fn store(&mut self, remembered: bool, to: Row) {
        let from = if remembered { &self.counters.remembered } else { &self.counters.coloring };
        from.iter().zip(0..).for_each(|(&color, vertex)| to.set(vertex, color.into()));
    }

    #[inline(always)]
    fn overflowed(&self) -> bool {
        self.counters.overflowed
    }
}

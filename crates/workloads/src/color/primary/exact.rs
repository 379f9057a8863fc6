//! Branch and bound for small components, which proves what no clique can.

use super::{Adjacency, Coloring};
use crate::bits::set_bits;

/// The most branches to try, in all of them.
const BUDGET: u32 = 600_000;

struct Tree<'a> {
    rows: Vec<u64>,
    /// For each vertex, the colors of its neighbors.
    seen: Vec<u64>,
    cells: Vec<u16>,
    best: &'a mut Coloring,
    enough: u32,
    branches: u32,
}

impl Tree<'_> {
    /// Tries every way to color the vertices in `left`. Returns false if it stopped early.
    fn branch(&mut self, left: u64, colors: u32) -> bool {
        let urgency = |&vertex: &usize| {
            (self.seen[vertex].count_ones(), (self.rows[vertex] & left).count_ones())
        };
        let Some(vertex) = set_bits(left).max_by_key(urgency) else {
            *self.best = Coloring::new(self.cells.clone());
            return colors > self.enough;
        };
        self.branches += 1;
        for color in set_bits(!self.seen[vertex]).take_while(|&color| color as u32 <= colors) {
            let used = colors.max(color as u32 + 1);
            if used >= self.best.colors {
                break;
            }
            self.cells[vertex] = color as u16;
            let is_news = |&neighbor: &usize| self.seen[neighbor] >> color & 1 == 0;
            let told = set_bits(self.rows[vertex] & left)
                .filter(is_news)
                .fold(0, |all, bit| all | 1 << bit);
            set_bits(told).for_each(|neighbor| self.seen[neighbor] ^= 1 << color);
            if self.branches > BUDGET || !self.branch(left ^ 1 << vertex, used) {
                return false;
            }
            set_bits(told).for_each(|neighbor| self.seen[neighbor] ^= 1 << color);
        }
        true
    }
}

/// Looks for better colorings of each component of up to 64 vertices, down to `enough` colors.
/// Returns the most colors that it has shown one of them to need.
pub fn improve(graph: &Adjacency, best: &mut Coloring, enough: u32) -> u32 {
    let (mut needed, mut branches, mut is_seen) = (0, 0, vec![false; best.cells.len()]);
    for first in 0..graph.vertices() {
        let mut members = Vec::from_iter(
            (!std::mem::replace(&mut is_seen[first as usize], true)).then_some(first),
        );
        for next in 0.. {
            let Some(&vertex) = members.get(next) else { break };
            members.extend(
                graph
                    .of(vertex)
                    .iter()
                    .filter(|&&other| !std::mem::replace(&mut is_seen[other as usize], true)),
            );
        }
        let count = members.len();
        if !(1..=64).contains(&count) {
            continue;
        }
        members.sort_unstable();
        let bit = |neighbor: &u32| 1 << members.partition_point(|member| member < neighbor);
        let rows = members.iter().map(|&vertex| graph.of(vertex).iter().map(bit).sum()).collect();
        let (mut own, enough) = (best.among(&members), enough.max(needed));
        if own.colors > enough {
            let mut tree = Tree {
                rows,
                seen: vec![0; count],
                cells: vec![0; count],
                best: &mut own,
                enough,
                branches,
            };
            let is_proven = tree.branch(u64::MAX >> (64 - count), 0);
            (branches, needed) = (tree.branches, if is_proven { own.colors } else { needed });
        }
        members
            .iter()
            .zip(own.cells)
            .for_each(|(&vertex, color)| best.cells[vertex as usize] = color);
    }
    *best = Coloring::new(std::mem::take(&mut best.cells));
    needed
}

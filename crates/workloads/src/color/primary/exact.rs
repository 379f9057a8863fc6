//! Branch and bound for a small core, which proves what no clique can.

use super::{Adjacency, Coloring};

/// The most branches to try.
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

fn bits(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros() as usize);
        word &= word.wrapping_sub(1);
        bit
    })
}

impl Tree<'_> {
    /// Tries every way to color the vertices in `left`. Returns false if it stopped early.
    fn branch(&mut self, left: u64, colors: u32) -> bool {
        let urgency = |&vertex: &usize| {
            (self.seen[vertex].count_ones(), (self.rows[vertex] & left).count_ones())
        };
        let Some(vertex) = bits(left).max_by_key(urgency) else {
            *self.best = Coloring::new(self.cells.clone());
            return colors > self.enough;
        };
        self.branches += 1;
        for color in bits(!self.seen[vertex]).take_while(|&color| color as u32 <= colors) {
            let used = colors.max(color as u32 + 1);
            if used >= self.best.colors {
                break;
            }
            self.cells[vertex] = color as u16;
            let is_news = |&neighbor: &usize| self.seen[neighbor] >> color & 1 == 0;
            let told =
                bits(self.rows[vertex] & left).filter(is_news).fold(0, |all, bit| all | 1 << bit);
            bits(told).for_each(|neighbor| self.seen[neighbor] ^= 1 << color);
            if self.branches > BUDGET || !self.branch(left ^ 1 << vertex, used) {
                return false;
            }
            bits(told).for_each(|neighbor| self.seen[neighbor] ^= 1 << color);
        }
        true
    }
}

/// Looks for better colorings of a graph of up to 64 vertices, down to `enough` colors. Returns
/// whether it has shown that there is none better than `best`.
pub fn improve(graph: &Adjacency, best: &mut Coloring, enough: u32) -> bool {
    let vertices = graph.vertices() as usize;
    (1..=64).contains(&vertices) && {
        let row = |vertex| graph.of(vertex).iter().fold(0, |row, neighbor| row | 1 << neighbor);
        let rows = (0..graph.vertices()).map(row).collect();
        let (seen, cells) = (vec![0; vertices], vec![0; vertices]);
        Tree { rows, seen, cells, best, enough, branches: 0 }.branch(u64::MAX >> (64 - vertices), 0)
    }
}

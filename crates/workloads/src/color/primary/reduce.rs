//! Removes the vertices that can be colored last at no cost.

use super::Adjacency;

/// The most neighbors to look at in search of covered vertices.
const BUDGET: u64 = 20_000_000;

struct Peeler<'a> {
    graph: &'a Adjacency,
    colors: u32,
    /// Among the vertices that are left.
    degrees: Vec<u32>,
    is_left: Vec<bool>,
    removed: Vec<u32>,
}

impl Peeler<'_> {
    /// Removes `vertex`, and then each one that has fewer neighbors left than there are colors.
    fn remove(&mut self, vertex: u32) {
        let mut next = self.removed.len();
        self.is_left[vertex as usize] = false;
        self.removed.push(vertex);
        while let Some(&gone) = self.removed.get(next) {
            for &neighbor in self.graph.of(gone) {
                let index = neighbor as usize;
                self.degrees[index] -= 1;
                if self.is_left[index] && self.degrees[index] < self.colors {
                    self.is_left[index] = false;
                    self.removed.push(neighbor);
                }
            }
            next += 1;
        }
    }

    /// Whether another vertex has all the neighbors of `vertex`, which can then take its color.
    fn is_covered(&self, vertex: u32, work: &mut u64) -> bool {
        let left =
            |vertex| self.graph.of(vertex).iter().filter(|&&other| self.is_left[other as usize]);
        let Some(&rarest) = left(vertex).min_by_key(|&&other| self.degrees[other as usize]) else {
            return false;
        };
        *work += u64::from(self.graph.degree(vertex) + self.graph.degree(rarest));
        left(rarest).any(|&other| {
            other != vertex
                && self.degrees[other as usize] >= self.degrees[vertex as usize]
                && left(vertex).all(|neighbor| {
                    *work += 32;
                    self.graph.of(other).binary_search(neighbor).is_ok()
                })
        })
    }
}

/// The vertices to keep, and the others. Whatever the colors of those that are kept, coloring the
/// others greedily from last to first adds none beyond `colors`.
pub fn split(graph: &Adjacency, colors: u32) -> (Vec<u32>, Vec<u32>) {
    let all = 0..graph.vertices();
    let degrees = all.clone().map(|vertex| graph.degree(vertex)).collect();
    let mut peeler =
        Peeler { graph, colors, degrees, is_left: vec![true; all.len()], removed: Vec::new() };
    for vertex in all.clone() {
        if peeler.is_left[vertex as usize] && peeler.degrees[vertex as usize] < colors {
            peeler.remove(vertex);
        }
    }
    let (mut work, mut before) = (0, None);
    while work < BUDGET && before.replace(peeler.removed.len()) != Some(peeler.removed.len()) {
        for vertex in all.clone() {
            work += 1;
            if work < BUDGET
                && peeler.is_left[vertex as usize]
                && peeler.is_covered(vertex, &mut work)
            {
                peeler.remove(vertex);
            }
        }
    }
    (all.filter(|&vertex| peeler.is_left[vertex as usize]).collect(), peeler.removed)
}

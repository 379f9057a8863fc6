//! A graph's edges, as each vertex's sorted list of neighbors.

use gpupool_kernels::color::machine::{Edges, row_words};
use gpupool_runtime::{Cpu, Error, Result};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub const MAX_VERTICES: u64 = 100_000_000;
pub const MAX_EDGES: u64 = 1_000_000_000;

/// The threads that so many `edges` are worth.
fn threads_for(edges: u64) -> usize {
    match edges >> 17 {
        0 => 1,
        more => Cpu::available_threads().min(1 + more as usize).min(16),
    }
}

/// `work` of each of `items`, on as many threads as `edges` are worth. They are new ones, since a
/// forked process has none of its parent's.
pub fn map_on_threads<T: Send, U: Send>(
    edges: u64,
    items: Vec<T>,
    work: impl Fn(T) -> U + Send + Sync,
) -> Result<Vec<U>> {
    match threads_for(edges).min(items.len()) {
        0 | 1 => Ok(items.into_iter().map(work).collect()),
        threads => Cpu::new(threads).install(|| items.into_par_iter().map(work).collect()),
    }
}

/// No loops, no repeats, and each edge at both of its ends.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Adjacency {
    starts: Vec<u32>,
    neighbors: Vec<u32>,
}

impl Adjacency {
    /// `edges` name only vertices below `vertices`. Loops and repeats are dropped.
    pub fn new(vertices: u32, edges: &[[u32; 2]]) -> Result<Self> {
        // Each thread reads every edge, and keeps the ends that lie in its own range.
        let span = vertices.div_ceil(threads_for(edges.len() as u64) as u32).max(1);
        let firsts = (0..vertices).step_by(span as usize).collect();
        let part = |first| Self::rows(first, span.min(vertices - first), edges);
        let mut parts = map_on_threads(edges.len() as u64, firsts, part)?.into_iter();
        let mut whole = parts.next().unwrap_or(Self { starts: vec![0], neighbors: Vec::new() });
        for part in parts {
            let before = whole.neighbors.len() as u32;
            whole.starts.extend(part.starts[1..].iter().map(|start| before + start));
            whole.neighbors.extend_from_slice(&part.neighbors);
        }
        Ok(whole)
    }

    /// The lists of `count` vertices from `first`.
    fn rows(first: u32, count: u32, edges: &[[u32; 2]]) -> Self {
        // All other ends go to one spare row, which is quicker than a branch that cannot be predicted.
        let row = |vertex: u32| vertex.wrapping_sub(first).min(count) as usize;
        let mut next = vec![0u32; count as usize + 1];
        edges.as_flattened().iter().for_each(|&end| next[row(end)] += 1);
        let mut total = 0;
        for place in &mut next {
            (*place, total) = (total, total + *place);
        }
        let mut neighbors = vec![0; next[count as usize] as usize + 1];
        for &[u, v] in edges {
            for (from, to) in [(row(u), v), (row(v), u)] {
                neighbors[next[from] as usize] = to;
                next[from] += u32::from(from < count as usize);
            }
        }
        let (mut starts, mut start, mut kept) = (vec![0], 0, 0);
        for (vertex, &end) in (first..first + count).zip(&next) {
            neighbors[start..end as usize].sort_unstable();
            let mut last = u32::MAX;
            for index in start..end as usize {
                let neighbor = neighbors[index];
                neighbors[kept] = neighbor;
                kept += usize::from(neighbor != last && neighbor != vertex);
                last = neighbor;
            }
            starts.push(kept as u32);
            start = end as usize;
        }
        neighbors.truncate(kept);
        Self { starts, neighbors }
    }

    pub fn vertices(&self) -> u32 {
        self.starts.len() as u32 - 1
    }

    pub fn edges(&self) -> u64 {
        self.neighbors.len() as u64 / 2
    }

    pub fn of(&self, vertex: u32) -> &[u32] {
        self.with(&[]).of(vertex)
    }

    pub fn degree(&self, vertex: u32) -> u32 {
        self.starts[vertex as usize + 1] - self.starts[vertex as usize]
    }

    /// Each edge once, with its lower end first.
    pub fn pairs(&self) -> impl Iterator<Item = [u32; 2]> {
        let from = move |u| self.of(u).iter().filter(move |&&v| u < v).map(move |&v| [u, v]);
        (0..self.vertices()).flat_map(from)
    }

    /// The kernels' view of it.
    pub fn with<'a>(&'a self, matrix: &'a [u64]) -> Edges<'a> {
        Edges { starts: &self.starts, neighbors: &self.neighbors, matrix }
    }

    /// A row of bits for each vertex.
    pub fn matrix(&self) -> Vec<u64> {
        let words = row_words(self.vertices()) as usize;
        let mut matrix = vec![0; self.vertices() as usize * words];
        for vertex in 0..self.vertices() {
            for &neighbor in self.of(vertex) {
                matrix[vertex as usize * words + neighbor as usize / 64] |= 1 << (neighbor % 64);
            }
        }
        matrix
    }

    /// The graph among `kept`, which ascend, numbered in that order.
    pub fn among(&self, kept: &[u32]) -> Self {
        let mut numbers = vec![u32::MAX; self.vertices() as usize];
        kept.iter().zip(0..).for_each(|(&vertex, number)| numbers[vertex as usize] = number);
        let (mut starts, mut neighbors) = (vec![0], Vec::new());
        for &vertex in kept {
            let renumbered = self.of(vertex).iter().map(|&neighbor| numbers[neighbor as usize]);
            neighbors.extend(renumbered.filter(|&number| number != u32::MAX));
            starts.push(neighbors.len() as u32);
        }
        Self { starts, neighbors }
    }

    /// Whether a lower neighbor of `vertex` has its color.
    pub fn clashes<T: PartialEq>(&self, vertex: u32, coloring: &[T]) -> bool {
        let own = &coloring[vertex as usize];
        self.of(vertex)
            .iter()
            .take_while(|&&other| other < vertex)
            .any(|&other| coloring[other as usize] == *own)
    }

    /// Fails unless every list and neighbor is in range, as one from another host may not be.
    pub fn check(&self) -> Result<()> {
        let spans = self.starts.first() == Some(&0)
            && self.starts.last() == Some(&(self.neighbors.len() as u32))
            && self.starts.is_sorted();
        match spans && self.neighbors.iter().all(|&neighbor| neighbor < self.vertices()) {
            true => Ok(()),
            false => Err(Error::input("the graph is malformed")),
        }
    }

    pub fn hash(&self, hasher: &mut blake3::Hasher) {
        hasher.update(&self.vertices().to_le_bytes());
        hasher
            .update(bytemuck::cast_slice(&self.starts))
            .update(bytemuck::cast_slice(&self.neighbors));
    }
}

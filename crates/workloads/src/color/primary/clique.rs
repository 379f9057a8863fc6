//! A large clique, by local search: a vertex joins if it can, and otherwise replaces the one member
//! that it has no edge to.

use gpupool_kernels::color::{draw, scale};

use super::Adjacency;

/// Steps for which a member that was replaced may not replace another.
const TENURE: u32 = 7;

struct Clique<'a> {
    graph: &'a Adjacency,
    members: Vec<u32>,
    /// For each vertex, the members that it has an edge to.
    links: Vec<u32>,
    /// Neighbors that were looked at.
    work: u64,
}

impl Clique<'_> {
    fn count(&mut self, vertex: u32, change: i32) {
        for &neighbor in self.graph.of(vertex) {
            let links = &mut self.links[neighbor as usize];
            *links = links.wrapping_add_signed(change);
        }
        self.work += 16 + u64::from(self.graph.degree(vertex));
    }

    /// Adds `vertex`, and calls `dropped` with each member that has to go.
    fn force(&mut self, vertex: u32, mut dropped: impl FnMut(u32)) {
        if (self.links[vertex as usize] as usize) < self.members.len() {
            let is_apart = |member: &mut u32| self.graph.of(vertex).binary_search(member).is_err();
            for member in self.members.extract_if(.., is_apart).collect::<Vec<_>>() {
                self.count(member, -1);
                dropped(member);
            }
        }
        self.members.push(vertex);
        self.count(vertex, 1);
    }
}

/// The most neighbors that a search looks at.
pub const MOST_WORK: u64 = 20_000_000;

/// The size of the largest clique that so much `work` for each edge finds, starting from the first
/// vertices of `order`. It stops at `enough`.
pub fn find(graph: &Adjacency, order: &[u32], enough: u32, work: u64) -> u32 {
    let budget = (work * graph.edges()).min(MOST_WORK);
    let mut clique = Clique { graph, members: Vec::new(), links: vec![0; order.len()], work: 0 };
    // The step from which a vertex may replace a member. Members never may.
    let mut free_at = vec![0; order.len()];
    let (mut best, mut record, mut record_at, mut starts) = (0, 0, 0, 0);
    for step in 0.. {
        if best >= enough || clique.work > budget {
            break;
        }
        let (size, salt, mut chosen) = (clique.members.len() as u32, draw(0, step), None);
        if step - record_at < 20 + 2 * record {
            // A vertex that lacks at most one edge is next to one of any two members.
            for &member in clique.members.iter().take(2) {
                clique.work += u64::from(graph.degree(member));
                for &vertex in graph.of(member) {
                    let links = clique.links[vertex as usize];
                    if links == size || links + 1 == size && free_at[vertex as usize] <= step {
                        chosen = chosen.max(Some((links, draw(salt, vertex), vertex)));
                    }
                }
            }
        }
        let vertex = chosen.map(|(_, _, vertex)| vertex).unwrap_or_else(|| {
            // The densest part comes first, and the reach widens with each start.
            (record, record_at, starts) = (0, step, starts + 1);
            order[scale(salt, (8 * starts).min(graph.vertices())) as usize]
        });
        if free_at[vertex as usize] != u32::MAX {
            clique.force(vertex, |member| free_at[member as usize] = step + TENURE);
            free_at[vertex as usize] = u32::MAX;
        }
        clique.work += 1;
        if clique.members.len() as u32 > record {
            (record, record_at) = (clique.members.len() as u32, step);
            best = best.max(record);
        }
    }
    best
}

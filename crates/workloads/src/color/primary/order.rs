//! Colorings that give each vertex in some order the lowest color that it can have.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Adjacency, Coloring};

/// No greedy coloring of a graph within the limits reaches this color.
pub const UNCOLORED: u16 = u16::MAX;

/// Colors the vertices of `order`, which have no color yet.
pub fn greedy(graph: &Adjacency, order: impl Iterator<Item = u32>, cells: &mut [u16]) {
    // By color plus one, the last vertex that saw it.
    let most = (0..graph.vertices()).map(|vertex| graph.degree(vertex)).max().unwrap_or(0) as usize;
    let mut seen = vec![u32::MAX; most.min(UNCOLORED.into()) + 3];
    let spare = seen.len() - 1;
    for vertex in order {
        for &neighbor in graph.of(vertex) {
            seen[usize::from(cells[neighbor as usize].wrapping_add(1)).min(spare)] = vertex;
        }
        cells[vertex as usize] =
            seen[1..].iter().take_while(|&&last| last == vertex).count() as u16;
    }
}

pub fn color(graph: &Adjacency, order: &[u32]) -> Coloring {
    let mut cells = vec![UNCOLORED; graph.vertices() as usize];
    greedy(graph, order.iter().copied(), &mut cells);
    Coloring::new(cells)
}

/// A legal coloring from one with a few conflicts, at the cost of some new colors.
pub fn repair(graph: &Adjacency, mut cells: Vec<u16>) -> Coloring {
    let clashing: Vec<u32> =
        (0..graph.vertices()).filter(|&vertex| graph.clashes(vertex, &cells)).collect();
    clashing.iter().for_each(|&vertex| cells[vertex as usize] = UNCOLORED);
    greedy(graph, clashing.into_iter(), &mut cells);
    Coloring::new(cells)
}

pub fn largest_first(graph: &Adjacency) -> Vec<u32> {
    let key = |vertex| u64::from(!graph.degree(vertex)) << 32 | u64::from(vertex);
    let mut keys: Vec<u64> = (0..graph.vertices()).map(key).collect();
    keys.sort_unstable();
    keys.into_iter().map(|key| key as u32).collect()
}

/// The order in which each vertex has the least degree among those before it.
pub fn smallest_last(graph: &Adjacency) -> Vec<u32> {
    let mut order = largest_first(graph);
    let mut degrees: Vec<u32> = (0..graph.vertices()).map(|vertex| graph.degree(vertex)).collect();
    let mut places = vec![0; order.len()];
    // By degree, where its vertices end. They lie in descending order of degree.
    let mut ends = vec![0; order.first().map_or(0, |&first| graph.degree(first)) as usize + 1];
    for (&vertex, place) in order.iter().zip(0..) {
        (places[vertex as usize], ends[degrees[vertex as usize] as usize]) = (place, place + 1);
    }
    (1..ends.len()).rev().for_each(|degree| ends[degree - 1] = ends[degree - 1].max(ends[degree]));
    for left in (0..graph.vertices()).rev() {
        for &neighbor in graph.of(order[left as usize]) {
            let (place, degree) = (places[neighbor as usize], &mut degrees[neighbor as usize]);
            if place < left {
                // It goes to the end of its degree's vertices, which makes it the first of the next.
                let last = ends[*degree as usize].min(left) - 1;
                (ends[*degree as usize], *degree) = (last, *degree - 1);
                places.swap(neighbor as usize, order[last as usize] as usize);
                order.swap(place as usize, last as usize);
            }
        }
    }
    order
}

/// Brélaz's order: next is the vertex whose neighbors have the most colors. It gives up if it needs
/// more than `most` colors, or is told to stop.
pub fn dsatur(graph: &Adjacency, most: u32, stop: &dyn Fn() -> bool) -> Option<Coloring> {
    let (vertices, words) = (graph.vertices() as usize, most as usize / 64 + 1);
    let (mut cells, mut seen) = (vec![UNCOLORED; vertices], vec![0u64; vertices * words]);
    let mut saturations = vec![0u16; vertices];
    // By saturation. A vertex stays in the lower ones, and is passed over once it has a color.
    let mut waiting = vec![BinaryHeap::new(); most as usize + 1];
    waiting[0] =
        (0..graph.vertices()).map(|vertex| (graph.degree(vertex), Reverse(vertex))).collect();
    let mut level = 0;
    for done in 0..vertices {
        let vertex = loop {
            match waiting[level].pop() {
                Some((_, Reverse(vertex))) if cells[vertex as usize] == UNCOLORED => break vertex,
                Some(_) => {}
                None => level -= 1,
            }
        };
        let taken = &seen[vertex as usize * words..][..words];
        let full = taken.iter().take_while(|&&word| word == u64::MAX).count();
        let color = 64 * full + taken[full].trailing_ones() as usize;
        if color >= most as usize || done % 4096 == 4095 && stop() {
            return None;
        }
        cells[vertex as usize] = color as u16;
        for &neighbor in graph.of(vertex) {
            let (index, bit) = (neighbor as usize, 1 << (color % 64));
            let word = &mut seen[index * words + color / 64];
            if cells[index] == UNCOLORED && *word & bit == 0 {
                (*word, saturations[index]) = (*word | bit, saturations[index] + 1);
                waiting[usize::from(saturations[index])]
                    .push((graph.degree(neighbor), Reverse(neighbor)));
                level = level.max(saturations[index].into());
            }
        }
    }
    Some(Coloring::new(cells))
}

//! Turns fixed colors into plain edges, so that no search needs to know of them.
//!
//! The vertices that share a fixed color become one, and those are all joined to each other.

use std::collections::BTreeSet;
use std::sync::Arc;

use gpupool_runtime::{Error, Result};

use super::Graph;
use super::adjacency::Adjacency;
use crate::text::show;

/// The edges that join them grow with the square of this.
const MAX_FIXED_COLORS: usize = 4096;

/// A graph without fixed colors, whose colorings are those of one with them.
pub(super) struct Merged {
    pub adjacency: Arc<Adjacency>,
    /// The colors of its first vertices, in ascending order.
    fixed: Vec<u32>,
    /// What each of the user's vertices has become, if any are fixed.
    places: Option<Vec<u32>>,
}

impl Merged {
    pub fn new(graph: &Graph, colors: Option<u32>) -> Result<Self> {
        let Some((&vertex, &highest)) = graph.fixed.iter().max_by_key(|(_, color)| **color) else {
            return Ok(Self {
                adjacency: graph.adjacency.clone(),
                fixed: Vec::new(),
                places: None,
            });
        };
        if let Some(colors) = colors.filter(|&colors| highest >= colors) {
            let label = show(&graph.label(vertex).to_string());
            return Err(Error::input(format!(
                "the fixed color of vertex {label} is not among the first {colors}"
            )));
        }
        let fixed: Vec<u32> =
            graph.fixed.values().copied().collect::<BTreeSet<_>>().into_iter().collect();
        if fixed.len() > MAX_FIXED_COLORS {
            return Err(Error::input(format!(
                "{} fixed colors are over the limit of {MAX_FIXED_COLORS}",
                fixed.len()
            )));
        }
        let (pins, mut vertices) = (fixed.len() as u32, fixed.len() as u32);
        let place = |vertex| match graph.fixed.get(&vertex) {
            Some(color) => fixed.partition_point(|lower| lower < color) as u32,
            None => {
                vertices += 1;
                vertices - 1
            }
        };
        let places: Vec<u32> = (0..graph.vertices()).map(place).collect();
        let joined = (0..pins).flat_map(|u| (0..u).map(move |v| [u, v]));
        let edges = graph.adjacency.pairs().map(|edge| edge.map(|end| places[end as usize]));
        let adjacency =
            Arc::new(Adjacency::new(vertices, &edges.chain(joined).collect::<Vec<_>>())?);
        Ok(Self { adjacency, fixed, places: Some(places) })
    }

    /// The user's coloring, and its number of colors. Free classes take the lowest numbers that are
    /// not fixed, in the order of their first vertices.
    pub fn name_colors(&self, coloring: &[u16]) -> (Vec<u32>, u32) {
        let mut names = vec![None; coloring.iter().max().map_or(0, |&last| usize::from(last) + 1)];
        coloring
            .iter()
            .zip(&self.fixed)
            .for_each(|(&class, &color)| names[usize::from(class)] = Some(color));
        let mut free = (0..).filter(|color| self.fixed.binary_search(color).is_err());
        let mut name = |class: u16| {
            *names[usize::from(class)].get_or_insert_with(|| free.next().expect("it is endless"))
        };
        let named = match &self.places {
            Some(places) => places.iter().map(|&place| name(coloring[place as usize])).collect(),
            None => coloring.iter().map(|&class| name(class)).collect(),
        };
        (named, names.iter().flatten().count() as u32)
    }
}

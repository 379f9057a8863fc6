//! Graphs for self-tests and benchmarks.

use std::sync::Arc;

use gpupool_kernels::color::{draw, scale};
use gpupool_runtime::Result;

use super::adjacency::Adjacency;

/// Each pair of `vertices` has an edge with odds of `percent`, unless `skips` it.
pub fn edges(
    vertices: u32,
    percent: u32,
    seed: u32,
    skips: impl Fn(u32, u32) -> bool,
) -> Vec<[u32; 2]> {
    let pairs = (0..vertices).flat_map(|u| (0..u).map(move |v| [u, v]));
    pairs.filter(|&[u, v]| scale(draw(draw(seed, u), v), 100) < percent && !skips(u, v)).collect()
}

pub fn random(vertices: u32, percent: u32, seed: u32) -> Result<Arc<Adjacency>> {
    Adjacency::new(vertices, &edges(vertices, percent, seed, |_, _| false)).map(Arc::new)
}

//! The coloring's cases for `gpupool selftest` and `gpupool bench`.

use std::time::Duration;

use gpupool_runtime::{Error, Observer, Options, Pool, Result};

use super::{Color, Graph, parallel, samples};
use crate::{Check, Measurement};

/// Vertices, the odds of an edge in percent, colors and steps. Between them they have one warp and
/// many, several tiles to a warp, room in shared memory for two boards, one and none, and an overflow.
const SHAPES: [(u32, u32, u32, u32); 7] = [
    (40, 50, 6, 5000),
    (129, 30, 9, 400),
    (513, 10, 11, 150),
    (1100, 3, 5, 70),
    (600, 60, 200, 14),
    (1100, 30, 260, 14),
    (400, 60, 3, 70),
];

fn planted(pool: &Pool) -> Result<()> {
    let edges = samples::edges(150, 50, 2, |u, v| u % 9 == v % 9);
    let graph = Graph::from_edges(150, &edges, &Observer::quiet())?;
    let request =
        Color { colors: Some(9), steps: Some(2_000_000), replicas: Some(2), ..Color::default() };
    match super::run(pool, &[&graph], &request, &Options::unsaved())?.0[0].colors {
        9 => Ok(()),
        colors => Err(Error::device(format!("found {colors} colors, expected 9"))),
    }
}

pub(super) fn selftest(pool: &Pool) -> Vec<Check> {
    let compare = |(vertices, percent, colors, steps)| Check {
        case: format!("color, {vertices} vertices in {colors} colors"),
        outcome: samples::random(vertices, percent, 1)
            .and_then(|graph| parallel::compare_pool(pool, &graph, colors, steps)),
    };
    let planted = Check { case: "color, a planted coloring".into(), outcome: planted(pool) };
    SHAPES.map(compare).into_iter().chain([planted]).collect()
}

pub(super) fn bench(pool: &Pool) -> Result<Vec<Measurement>> {
    let measure = |(vertices, percent, colors): (u32, u32, u32)| {
        let case =
            format!("color, tabu search, {vertices} vertices at {percent}%, {colors} colors");
        let rate =
            parallel::tabu_rate(pool, [vertices, percent, colors], Duration::from_secs(1))?.steps;
        Ok(Measurement { case, rate, unit: "steps/s" })
    };
    [(1000, 50, 83), (500, 50, 46), (1000, 10, 19), (1000, 90, 220)]
        .into_iter()
        .map(measure)
        .collect()
}

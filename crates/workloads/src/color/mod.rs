//! Graph coloring: sequential phases on the calling host, then replicas that search on every device.

mod adjacency;
mod fixed;
mod graph;
mod labels;
mod parallel;
mod primary;
mod read;
mod samples;
mod trials;

use std::time::{Duration, Instant};

use adjacency::map_on_threads;
use fixed::Merged;
use gpupool_runtime::checkpoint::Checkpoint;
use gpupool_runtime::replicas::{Ensemble, ReplicasPlan};
use gpupool_runtime::{Error, ErrorKind, Options, Pool, Receipt, Result, Run};
pub use graph::Graph;
pub use labels::Label;
use parallel::Campaigns;
#[doc(hidden)]
pub use parallel::{TabuRate, tabu_rate};
use primary::Start;
pub use read::GraphFile;
use serde::Serialize;

use crate::Workload;

pub(crate) const WORKLOAD: Workload = Workload {
    name: "color",
    version: 1,
    rebuild: parallel::rebuild,
    selftest: trials::selftest,
    bench: trials::bench,
};

const MAX_REPLICAS: usize = 1 << 16;
const MAX_SYNC_INTERVAL: Duration = Duration::from_secs(60);

/// What to look for, and how.
#[derive(Clone, Debug)]
pub struct Color {
    /// Stops at this many colors.
    pub colors: Option<u32>,
    /// Replicas for each graph. By default as many as fill the devices, or 8 if `steps` is given.
    pub replicas: Option<usize>,
    /// Stops once each chain has taken this many steps. The result is then the same on any pool.
    pub steps: Option<u64>,
    /// Decides every random choice.
    pub seed: u64,
    /// The longest time between a replica's exchanges, unless `steps` is given.
    pub sync_interval: Duration,
}

impl Default for Color {
    fn default() -> Self {
        let sync_interval = Duration::from_millis(100);
        Self { colors: None, replicas: None, steps: None, seed: 0, sync_interval }
    }
}

impl Color {
    /// How long it runs if no time limit is given.
    pub fn default_time(&self) -> Option<Duration> {
        self.steps
            .is_none()
            .then(|| Duration::from_secs(if self.colors.is_some() { 600 } else { 30 }))
    }

    /// Fails if an option is out of range.
    pub fn check(&self) -> Result<()> {
        if self.colors == Some(0) {
            return Err(Error::input("a coloring needs at least 1 color"));
        }
        if let Some(replicas) = self.replicas.filter(|count| !(1..=MAX_REPLICAS).contains(count)) {
            return Err(Error::input(format!(
                "there may be 1 to {MAX_REPLICAS} replicas, not {replicas}"
            )));
        }
        if !(Duration::from_millis(1)..=MAX_SYNC_INTERVAL).contains(&self.sync_interval) {
            return Err(Error::input("the sync interval must be from 1 to 60000 ms"));
        }
        Ok(())
    }
}

/// The best coloring that was found, which has been checked against every edge.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Colored {
    /// The graph's vertices.
    pub vertices: u32,
    /// Its distinct edges, without loops.
    pub edges: u64,
    /// How many colors are used.
    pub colors: u32,
    /// No coloring has fewer.
    pub lower_bound: u32,
    /// Whether those two are equal.
    pub optimal: bool,
    /// Each vertex's color, from 0.
    #[serde(skip)]
    pub coloring: Vec<u32>,
}

/// Colors each of `graphs`. The run is complete once nothing more is to be found, or all of its
/// steps are taken.
pub fn run(
    pool: &Pool,
    graphs: &[&Graph],
    request: &Color,
    options: &Options,
) -> Result<(Vec<Colored>, Run, Receipt)> {
    pool.check_process()?;
    request.check()?;
    let (started, limit) = (Instant::now(), options.time_limit.or(request.default_time()));
    let merge =
        |graph: &&Graph| Merged::new(graph, request.colors).map_err(|why| graph.locate(why));
    let merged = graphs.iter().map(merge).collect::<Result<Vec<_>>>()?;
    let size = graphs.iter().map(|graph| graph.edges()).sum();
    let start = |merged: &Merged| Start::new(merged.adjacency.clone(), request.colors);
    let starts = map_on_threads(size, merged.iter().collect(), start)?;

    let mut campaigns = Campaigns::new(graphs, starts, request, pool.observer());
    let needless = campaigns.is_finished() && options.checkpoint == Checkpoint::Auto;
    let options = Options {
        time_limit: limit.map(|limit| limit.saturating_sub(started.elapsed())),
        started: options.started.or(Some(started)),
        checkpoint: if needless { Checkpoint::Off } else { options.checkpoint.clone() },
        ..options.clone()
    };
    let (run, receipt) = pool.run(&mut ReplicasPlan::new(&mut campaigns), &options)?;

    let jobs: Vec<_> = graphs.iter().zip(merged).zip(campaigns.into_starts()).collect();
    let finish = |((graph, merged), start): ((&&Graph, Merged), Start)| {
        let lower_bound = start.found.lower_bound;
        let (coloring, colors) = merged.name_colors(&start.into_coloring());
        if !graph.is_colored_by(&coloring)? || colors < lower_bound {
            return Err(graph.locate(Error::new(ErrorKind::Fault, "the coloring failed its check")));
        }
        let (vertices, edges) = (graph.vertices(), graph.edges());
        Ok(Colored {
            vertices,
            edges,
            colors,
            lower_bound,
            optimal: colors == lower_bound,
            coloring,
        })
    };
    let colored = map_on_threads(size, jobs, finish)?.into_iter().collect::<Result<_>>()?;
    Ok((colored, run, receipt))
}

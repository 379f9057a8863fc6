//! A plain machine, which counts neighbors afresh for every move, and judges the fast ones.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use gpupool_kernels::color::machine::{
    ATTEMPTS, Board, Edges, FULL, Move, Pair, Team, scratch_words, tie,
};
use gpupool_kernels::color::state::{Chain, Phase, Row, Rows};
use gpupool_runtime::scheduler::Work;
use gpupool_runtime::{Chunk, DeviceInfo, Error, Job, Options, Plan, Pool, Result};

use super::job::{ColorJob, Core, Packed, share};
use super::snapshot::Snapshot;
use crate::color::adjacency::Adjacency;
use crate::color::primary::Coloring;

struct Plain<'a> {
    edges: Edges<'a>,
    scratch: &'a [AtomicU32],
    colors: u32,
    /// The present one, and the one that was copied aside.
    colorings: [Vec<u32>; 2],
    /// By vertex and color, the step at which a ban ends.
    bans: HashMap<(u32, u32), u32>,
    overflowed: bool,
}

impl Plain<'_> {
    /// A vertex's neighbors of each color.
    fn counts(&self, vertex: u32) -> Vec<i32> {
        let mut counts = vec![0; self.colors as usize];
        self.edges
            .of(vertex)
            .iter()
            .for_each(|&other| counts[self.colorings[0][other as usize] as usize] += 1);
        counts
    }

    /// Each vertex's color and counts.
    fn vertices(&self) -> impl Iterator<Item = (u32, u32, Vec<i32>)> {
        self.colorings[0]
            .iter()
            .zip(0..)
            .map(|(&color, vertex)| (vertex, color, self.counts(vertex)))
    }

    fn moves(&mut self) -> Vec<Move> {
        let all: Vec<_> = self.vertices().collect();
        let conflicted: Vec<_> =
            all.iter().filter(|(_, color, counts)| counts[*color as usize] > 0).collect();
        let mut moves = Vec::new();
        for &(vertex, from, ref counts) in conflicted.iter().copied() {
            for to in
                (0..self.colors).filter(|&to| to != from && !self.bans.contains_key(&(vertex, to)))
            {
                let change = counts[to as usize] - counts[from as usize];
                moves.push(Move { vertex, from, to, change, conflicted: conflicted.len() as u32 });
            }
        }
        moves
    }

    fn is_full(&self) -> bool {
        self.vertices().any(|(_, _, counts)| counts.iter().any(|&count| count >= FULL.into()))
    }
}

impl Board for Plain<'_> {
    fn load(&mut self, coloring: Row) -> u32 {
        self.colorings[0] = (0..coloring.vertices()).map(|vertex| coloring.get(vertex)).collect();
        self.bans.clear();
        self.overflowed = self.is_full();
        self.vertices().map(|(_, color, counts)| counts[color as usize] as u32).sum::<u32>() / 2
    }

    fn best_move(&mut self, salt: u32) -> Option<Move> {
        self.moves().into_iter().min_by_key(|it| (it.change, tie(it.vertex, it.to, salt)))
    }

    fn first_move(&mut self, salt: u32, attempt: impl Fn(u32) -> (u32, u32)) -> Option<Move> {
        let moves = self.moves();
        (0..ATTEMPTS).map(attempt).find_map(|(color, allowed)| {
            let fitting = moves.iter().filter(|it| it.to == color && it.change <= allowed as i32);
            fitting.min_by_key(|it| tie(it.vertex, it.to, salt)).copied()
        })
    }

    fn make(&mut self, chosen: Move, step: u32, tenure: u32) {
        self.colorings[0][chosen.vertex as usize] = chosen.to;
        self.bans.extend((tenure > 0).then_some(((chosen.vertex, chosen.from), step + tenure)));
        self.overflowed |= self.is_full();
    }

    fn lift(&mut self, step: u32) {
        self.bans.retain(|_, &mut end| end > step);
    }

    fn remember(&mut self) {
        self.colorings[1] = self.colorings[0].clone();
    }

    fn store(&mut self, remembered: bool, to: Row) {
        self.colorings[usize::from(remembered)]
            .iter()
            .zip(0..)
            .for_each(|(&color, vertex)| to.set(vertex, color));
    }

    fn overflowed(&self) -> bool {
        self.overflowed
    }
}

impl<'a> Team<'a> for Plain<'a> {
    fn is_late(&self, _step: u32) -> bool {
        false
    }

    fn edges(&self) -> Edges<'a> {
        self.edges
    }

    fn scratch(&self) -> &'a [AtomicU32] {
        self.scratch
    }
}

impl<'a> Pair<'a> for Plain<'a> {
    type Side = Self;

    fn both(&mut self, work: impl Fn(&mut Self, u32) -> Chain + Sync) -> [Chain; 2] {
        [work(self, 0), work(self, 1)]
    }
}

/// Has `run` answer briefs of `steps` of each phase for two rounds, and fails unless the plain machine makes
/// the same moves.
pub(super) fn compare(
    mut run: impl FnMut(&ColorJob, Vec<u8>) -> Result<Vec<u8>>,
    graph: &Arc<Adjacency>,
    colors: u32,
    steps: u32,
) -> Result<()> {
    let (vertices, core) = (graph.vertices(), Core::new(graph.clone(), colors + 1));
    let job = ColorJob(vec![Some(core.clone())]);
    // Any start will do, since these colorings are never reported.
    let start = Coloring {
        colors: colors + 1,
        cells: (0..vertices).map(|v| (v % (colors + 1)) as u16).collect(),
    };
    let mut searches = Phase::ALL.map(|phase| Snapshot::new(phase, 0, colors, &start, 0, vertices));
    searches[Phase::Memetic as usize].state_mut().length = steps / 7;
    searches.iter_mut().for_each(|search| search.state_mut().budget = steps);
    let scratch: Vec<_> = (0..scratch_words(vertices, colors)).map(|_| AtomicU32::new(0)).collect();
    for _ in 0..2 {
        let [a, b, c] = searches.each_ref().map(Snapshot::bytes);
        let partial = run(&job, [&u64::MAX.to_le_bytes(), a, b, c].concat())?;
        let found: Vec<_> = job.split(&partial)?.iter().map(Packed::unpack).collect();
        for (search, found) in searches.iter_mut().zip(found) {
            let (edges, colorings, bans) = (core.edges(), Default::default(), HashMap::new());
            let mut plain =
                Plain { edges, scratch: &scratch, colors, colorings, bans, overflowed: false };
            share(search, |state, cells| {
                gpupool_kernels::color::round(&mut plain, state, Rows { cells, vertices })
            });
            if found != *search && !(found.state().overflowed() && search.state().overflowed()) {
                return Err(Error::device(format!(
                    "its {:?} search differs from the reference",
                    search.phase()
                )));
            }
        }
    }
    Ok(())
}

/// A job of one chunk, whose result replaces its brief.
struct OneRound(Arc<ColorJob>, Vec<u8>);

impl Plan for OneRound {
    fn job(&self) -> Arc<dyn Job> {
        self.0.clone()
    }

    fn work(&self) -> Work {
        Work::new(0..1)
    }

    fn chunk(&mut self, units: Range<u128>, _device: &DeviceInfo) -> Result<Chunk> {
        Ok(Chunk { units, brief: self.1.clone(), ..Chunk::default() })
    }

    fn admit(&mut self, _units: Range<u128>, partial: &[u8]) -> Result<()> {
        self.1 = partial.into();
        Ok(())
    }
}

/// Fails unless a pool makes the plain machine's moves.
pub fn compare_pool(pool: &Pool, graph: &Arc<Adjacency>, colors: u32, steps: u32) -> Result<()> {
    let run = |job: &ColorJob, brief| {
        let mut plan = OneRound(Arc::new(job.clone()), brief);
        pool.run(&mut plan, &Options::unsaved()).map(|_| plan.1)
    };
    compare(run, graph, colors, steps)
}

//! A search among legal colorings of some of the vertices, after the conflict optimizer of Crombez,
//! da Fonseca, Gerard and Gonzalez-Lorenzo. It needs no counters, so it takes a graph of any size.
//!
//! The vertex that has waited longest takes the color whose holders among its neighbors weigh least,
//! and those lose theirs. Its own weight then rises, so that hard vertices come to stay put.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::draw;
use super::machine::{Pair, TEAM_THREADS, Team};
use super::state::{Chain, Row, Rows, State};

/// Steps between looks at the clock.
const WATCH_STEPS: u32 = 64;

#[inline(always)]
pub(super) fn round<'a>(pair: &mut impl Pair<'a>, state: &mut State, rows: Rows, steps: u32) {
    (state.chains[0].done, state.chains[1].done) = (0, 0);
    let (key, colors) = (state.fork(), state.colors);
    let chains = pair.both(
        #[inline(always)]
        |team, side| {
            // Geometric graphs want the lightest color, and most others want noise in the choice.
            let noise = if side == 0 { 96 } else { 16 };
            let rows = (rows.current(side), rows.kept(side));
            search(team, rows, colors, noise, steps, draw(key, side))
        },
    );
    state.advance(chains);
}

/// A vertex with no color has `colors`. Costs are raised at random by up to `noise` in 256.
#[inline(always)]
fn search<'a>(
    team: &mut impl Team<'a>,
    (coloring, weights): (Row, Row),
    colors: u32,
    noise: u32,
    steps: u32,
    key: u32,
) -> Chain {
    let (edges, vertices, (rank, size)) = (team.edges(), coloring.vertices(), team.place());
    let (queue, rest) = team.scratch().split_at(vertices as usize);
    let (counts, costs) = rest.split_at(TEAM_THREADS as usize);
    team.each(0..colors, |color| costs[color as usize].store(0, Relaxed));
    let mut chain =
        Chain { conflicts: line_up(team, coloring, colors, counts, queue), ..Chain::NEW };
    let (mut head, wrap) =
        (0, |index: u32| if index < vertices { index } else { index - vertices });
    while chain.conflicts > 0 && chain.done < steps {
        if chain.done.is_multiple_of(WATCH_STEPS) {
            chain.halt = team.halt(chain.done, false);
            if chain.halt != 0 {
                break;
            }
        }
        let vertex = queue[head as usize].load(Relaxed);
        (head, chain.conflicts) = (wrap(head + 1), chain.conflicts - 1);
        let neighbors = edges.of(vertex);
        let degree = neighbors.len() as u32;
        team.each(0..degree, |index| {
            let neighbor = neighbors[index as usize];
            team.add(&costs[coloring.get(neighbor) as usize], 1 + weights.get(neighbor));
        });
        team.sync();

        let (salt, mut lightest) = (draw(key, chain.done), u64::MAX);
        team.each(0..colors, |color| {
            let (word, cost) = (draw(salt, color), &costs[color as usize]);
            let noisy =
                u64::from(cost.load(Relaxed)) * u64::from(256 + (((word & 255) * noise) >> 8));
            lightest = lightest.min(noisy << 22 | u64::from(word >> 26 << 16 | color));
            cost.store(0, Relaxed);
        });
        let color = team.min(lightest) as u32 & 0xffff;

        // One at a time, so that they join the queue in the same order on any machine.
        let mut mine = rank;
        loop {
            while mine < degree && coloring.get(neighbors[mine as usize]) != color {
                mine += size;
            }
            let first = team.min(mine.into()) as u32;
            if first >= degree {
                break;
            }
            if first == mine {
                coloring.set(neighbors[mine as usize], colors);
                queue[wrap(head + chain.conflicts) as usize]
                    .store(neighbors[mine as usize], Relaxed);
                mine += size;
            }
            chain.conflicts += 1;
        }
        if rank == 0 {
            coloring.set(vertex, color);
            weights.set(vertex, (weights.get(vertex) + 1).min(u16::MAX.into()));
        }
        team.sync();
        (chain.done, chain.least) = (chain.done + 1, chain.least.min(chain.conflicts));
    }
    chain
}

/// Puts the vertices that have no color in `queue`, in ascending order, and returns their number.
#[inline(always)]
fn line_up<'a>(
    team: &mut impl Team<'a>,
    coloring: Row,
    colors: u32,
    counts: &[AtomicU32],
    queue: &[AtomicU32],
) -> u32 {
    let (rank, size) = team.place();
    let span = coloring.vertices().div_ceil(size.max(1));
    let mine = (rank * span..coloring.vertices().min((rank + 1) * span))
        .filter(|&vertex| coloring.get(vertex) == colors);
    counts[rank as usize].store(mine.clone().count() as u32, Relaxed);
    team.sync();
    let before = |end: u32| counts[..end as usize].iter().map(|count| count.load(Relaxed)).sum();
    let (start, total): (u32, u32) = (before(rank), before(size));
    for (vertex, place) in mine.zip(&queue[start as usize..]) {
        place.store(vertex, Relaxed);
    }
    team.sync();
    total
}

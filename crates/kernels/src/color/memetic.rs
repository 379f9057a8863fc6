//! A population of two, after Moalic and Gondran's HEAD: each generation crosses the two colorings
//! both ways, and improves each child by tabu search.
//!
//! After short walks the two meet too soon, and after long ones never. So the walks shorten until
//! they meet, and the next population starts from longer ones and shortens them more slowly.

use core::sync::atomic::Ordering::Relaxed;

use super::machine::{Pair, Team};
use super::state::{Chain, MAX_PATIENCE, Row, Rows, State};
use super::walk::{Rule, walk};
use super::{draw, scale};

/// After this many generations, the best of the cycle before last replaces a parent.
const CYCLE: u32 = 10;

const UNCOLORED: u32 = u16::MAX as u32;

#[inline(always)]
pub(super) fn round<'a>(pair: &mut impl Pair<'a>, state: &mut State, rows: Rows, mut steps: u32) {
    while steps > 0 {
        if state.count == 0 || state.chains[0].done.min(state.chains[1].done) >= state.length {
            breed(pair, state, rows);
        }
        let (key, now) = (state.fork(), *state);
        let chains = pair.both(
            #[inline(always)]
            |team, side| {
                let chain = now.chain(side);
                let until = now.length.min(chain.done.saturating_add(steps));
                walk(team, Rule::Tabu, (rows, side), chain, until, key)
            },
        );
        let Some(taken) = state.advance(chains) else { return };
        steps -= taken;
    }
}

/// Starts the next generation, or a new population.
#[inline(always)]
fn breed<'a>(pair: &mut impl Pair<'a>, state: &mut State, rows: Rows) {
    let (key, colors, vertices) = (state.fork(), state.colors, rows.vertices);
    if state.count > 0 {
        // Rounded at random, or a short walk would never shorten.
        state.length -= (state.length + scale(key, state.patience)) / state.patience;
        if cross(pair, state, rows, key) || state.length <= vertices / 4 {
            state.length = (2 * state.length).max(2 * vertices).min(128 * vertices);
            state.patience = (state.patience + state.patience / 4).min(MAX_PATIENCE);
            (state.count, state.record) = (0, u32::MAX);
        }
    }
    if state.count == 0 {
        pair.both(
            #[inline(always)]
            |team, side| {
                let (key, row) = (draw(key, side), rows.current(side));
                team.each(0..vertices, |vertex| row.set(vertex, scale(draw(key, vertex), colors)));
                Chain::NEW
            },
        );
    }
    (state.count, state.chains) = (state.count + 1, [Chain::NEW; 2]);
}

/// Makes both children. Returns whether the parents were all but the same.
#[inline(always)]
fn cross<'a>(pair: &mut impl Pair<'a>, state: &mut State, rows: Rows, key: u32) -> bool {
    let better = u32::from(state.chains[1].least < state.chains[0].least);
    let (least, cycle, colors) =
        (state.chain(better).least, (state.count - 1) / CYCLE, state.colors);
    let (is_elite, is_last) = (least <= state.record, state.count.is_multiple_of(CYCLE));
    state.record = if is_last { u32::MAX } else { least.min(state.record) };
    let parent = |side: u32| match is_last && cycle > 0 && side == cycle % 2 {
        true => rows.elite(cycle + 1),
        false => rows.kept(side),
    };
    let strays = pair.both(
        #[inline(always)]
        |team, side| {
            if is_elite && side == better {
                let (from, to) = (rows.kept(side), rows.elite(cycle));
                team.each(0..rows.vertices, |vertex| to.set(vertex, from.get(vertex)));
            }
            let parents = (parent(side), parent(1 - side));
            let conflicts = partition(team, parents, rows.current(side), colors, draw(key, side));
            Chain { conflicts, ..Chain::NEW }
        },
    );
    !is_last && strays[0].conflicts + strays[1].conflicts <= rows.vertices / 256
}

/// Greedy partition crossover: the parents take turns to give their largest class of vertices that
/// the child has yet to color. Returns how many were left over, and got a random color.
#[inline(always)]
fn partition<'a>(
    team: &mut impl Team<'a>,
    (mut giver, mut other): (Row, Row),
    child: Row,
    colors: u32,
    key: u32,
) -> u32 {
    let (scratch, vertices) = (team.scratch(), 0..child.vertices());
    let (mut sizes, mut other_sizes) = scratch.split_at(colors as usize);
    team.each(0..2 * colors, |index| scratch[index as usize].store(0, Relaxed));
    team.sync();
    team.each(vertices.clone(), |vertex| {
        team.add(&sizes[giver.get(vertex) as usize], 1);
        team.add(&other_sizes[other.get(vertex) as usize], 1);
        child.set(vertex, UNCOLORED);
    });
    let mut strays = child.vertices();
    for color in 0..colors {
        team.sync();
        let (salt, mut largest) = (draw(key, color), u64::MAX);
        team.each(0..colors, |class| {
            let size = sizes[class as usize].load(Relaxed);
            largest = largest.min(u64::from(!size) << 32 | u64::from(class ^ salt));
        });
        let largest = team.min(largest);
        let class = largest as u32 ^ salt;
        strays -= !((largest >> 32) as u32);
        team.each(0..1, |_| sizes[class as usize].store(0, Relaxed));
        team.each(vertices.clone(), |vertex| {
            if giver.get(vertex) == class && child.get(vertex) == UNCOLORED {
                child.set(vertex, color);
                team.add(&other_sizes[other.get(vertex) as usize], u32::MAX);
            }
        });
        (giver, other, sizes, other_sizes) = (other, giver, other_sizes, sizes);
    }
    team.each(vertices, |vertex| {
        if child.get(vertex) == UNCOLORED {
            child.set(vertex, scale(draw(!key, vertex), colors));
        }
    });
    team.sync();
    strays
}

//! Annealing with replica exchange: two walks, one a little hotter, cool together and swap
//! temperatures by the Metropolis rule.
//!
//! Colorings are found in a narrow band just below where the graph melts, which differs from graph
//! to graph. So the first cooling is quick and covers every band, and each later one is twice as
//! slow and stays near where the one before did best.

use super::machine::Pair;
use super::scale;
use super::state::{Chain, MAX_PATIENCE, Rows, State};
use super::walk::{Rule, walk};

/// Steps between offers to swap.
const WALK_STEPS: u32 = 4096;

/// The highest [`State::heat`].
pub const HOTTEST: u32 = u32::MAX / 5 * 2;
const COLDEST: u32 = u32::MAX / 1000;

/// The colder walk's odds over the hotter one's.
const RATIO: u32 = u32::MAX / 5 * 4;

#[inline(always)]
pub(super) fn round<'a>(pair: &mut impl Pair<'a>, state: &mut State, rows: Rows, mut steps: u32) {
    if state.heat == 0 {
        (state.heat, state.coldest) = (HOTTEST, COLDEST);
    }
    while steps > 0 {
        if state.chains[0].done.min(state.chains[1].done) >= WALK_STEPS {
            cool(state);
        }
        let (key, now) = (state.fork(), *state);
        let chains = pair.both(
            #[inline(always)]
            |team, side| {
                let (chain, hotter) = (now.chain(side), side == now.count % 2);
                let heat = if hotter { now.heat + now.heat / 4 } else { now.heat };
                let until = WALK_STEPS.min(chain.done.saturating_add(steps));
                let rule = Rule::Metropolis { heat, colors: now.colors };
                walk(team, rule, (rows, side), chain, until, key)
            },
        );
        let Some(taken) = state.advance(chains) else { return };
        steps -= taken;
    }
}

/// Offers the swap, and lowers the heat or starts the next cooling.
#[inline(always)]
fn cool(state: &mut State) {
    let (hot, cold) = (state.chain(state.count % 2), state.chain(1 - state.count % 2));
    let excess = hot.conflicts.saturating_sub(cold.conflicts).min(100);
    if state.fork() <= (0..excess).fold(u32::MAX, |odds, _| scale(odds, RATIO)) {
        state.count = state.count.wrapping_add(1);
    }
    if hot.least.min(cold.least) < state.record {
        (state.record, state.record_at) = (hot.least.min(cold.least), state.heat);
    }
    state.heat -= state.heat / state.patience;
    if state.heat < state.coldest {
        state.heat = state.record_at.clamp(COLDEST, HOTTEST / 3) * 3;
        state.coldest = (state.record_at / 3 * 2).clamp(COLDEST, HOTTEST / 2);
        (state.patience, state.record) = ((2 * state.patience).min(MAX_PATIENCE), u32::MAX);
    }
    state.chains = [Chain::NEW; 2];
}

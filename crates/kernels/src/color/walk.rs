//! A chain's walk among colorings that have conflicts.

use super::machine::{ATTEMPTS, BANS, Board, FULL, Team};
use super::state::{Chain, Rows};
use super::{draw, scale};

/// How a walk picks its moves.
#[derive(Clone, Copy)]
pub(super) enum Rule {
    /// The best move that does not undo a recent one.
    Tabu,
    /// A random move, which adds `n` conflicts with odds of `heat` to the `n`.
    Metropolis { heat: u32, colors: u32 },
}

/// Takes `chain` on until it has done `until` steps. Its best coloring is kept, and of equally good
/// ones the last, which is the least like the start.
#[inline(always)]
pub(super) fn walk<'a>(
    team: &mut (impl Team<'a> + Board),
    rule: Rule,
    (rows, side): (Rows, u32),
    mut chain: Chain,
    until: u32,
    key: u32,
) -> Chain {
    let (key, mut remembered) = (draw(key, side), false);
    chain.conflicts = team.load(rows.current(side));
    loop {
        if chain.conflicts <= chain.least {
            (chain.least, remembered) = (chain.conflicts, true);
            team.remember();
        }
        let (step, over) = (chain.done, chain.conflicts == 0 || chain.done >= until);
        if over || step.is_multiple_of(FULL.into()) {
            chain.halt = team.halt(step, team.overflowed());
            if over || chain.halt != 0 {
                break;
            }
        }
        let salt = draw(key, step);
        let chosen = match rule {
            Rule::Tabu => {
                team.lift(step);
                team.best_move(salt)
            }
            Rule::Metropolis { heat, colors } => team.first_move(
                salt,
                #[inline(always)]
                |attempt| {
                    let word = draw(!key, step.wrapping_mul(ATTEMPTS).wrapping_add(attempt));
                    let (mut allowed, mut odds) = (0, heat);
                    while word < odds {
                        (allowed, odds) = (allowed + 1, scale(odds, heat));
                    }
                    (scale(word.wrapping_mul(0x2c1b_3c6d), colors), allowed)
                },
            ),
        };
        if let Some(chosen) = chosen {
            // Galinier and Hao's tenure. Ties use only the salt's low bits.
            let tenure = (2 + scale(salt, 10) + chosen.conflicted * 39 / 64).min(BANS - 1);
            team.make(chosen, step, if matches!(rule, Rule::Tabu) { tenure } else { 0 });
            chain.conflicts = chain.conflicts.wrapping_add_signed(chosen.change);
        }
        chain.done += 1;
    }
    team.store(false, rows.current(side));
    if remembered {
        team.store(true, rows.kept(side));
    }
    chain
}

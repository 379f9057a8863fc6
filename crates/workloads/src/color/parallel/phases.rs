//! Which search a replica runs next.
//!
//! The memetic search has most of the time, since it is the strongest on most graphs and shows
//! nothing for long. The phase that found the latest coloring gets a bonus, which fades as that
//! coloring ages.

use gpupool_kernels::color::state::Phase;
use serde::{Deserialize, Serialize};

/// Each phase's share of the time before the bonus, and the bonus at its largest.
const SHARES: [f64; 3] = [0.84, 0.12, 0.04];
const BONUS: f64 = 0.65;

/// With this many replicas, all but the first keep to one phase, and so run it without a break.
const SPECIALISTS: usize = 4;

/// The latest better coloring.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Gain {
    pub phase: u32,
    /// All replicas' steps by then.
    pub at: u64,
}

/// A bit for each phase.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Mask(u8);

impl Mask {
    pub const ALL: Self = Self(0b111);

    pub fn only(phase: Phase) -> Self {
        Self(1 << phase as u8)
    }
}

/// Each phase's share of the time.
pub(super) struct Shares([f64; 3]);

impl Shares {
    /// After `steps` of all replicas.
    pub fn new(gain: Gain, steps: u64) -> Self {
        let bonus = BONUS * gain.at as f64 / steps.max(gain.at).max(1) as f64;
        let share = |phase: Phase| {
            SHARES[phase as usize] * (1.0 - bonus)
                + if phase as u32 == gain.phase { bonus } else { 0.0 }
        };
        Self(Phase::ALL.map(share))
    }

    /// The mask of the replica at `place` among `replicas`.
    pub fn mask(&self, place: usize, replicas: usize) -> Mask {
        match place == 0 || replicas < SPECIALISTS {
            true => Mask::ALL,
            false => Mask::only(self.pick(Mask::ALL, place as u64)),
        }
    }

    /// A phase of `mask`. Any run of turns has each in proportion, by the golden ratio's spacing.
    pub fn pick(&self, Mask(mask): Mask, turn: u64) -> Phase {
        let allowed = || Phase::ALL.into_iter().filter(|&phase| mask >> phase as u8 & 1 == 1);
        let total: f64 = allowed().map(|phase| self.0[phase as usize]).sum();
        let mut point = total * turn.wrapping_mul(0x9e37_79b9_7f4a_7c15) as f64 / u64::MAX as f64;
        let holds = |phase: &Phase| {
            point -= self.0[*phase as usize];
            point < 0.0
        };
        allowed().find(holds).unwrap_or(Phase::Weighted)
    }
}

#[test]
fn time_follows_the_latest_gain_and_then_returns() {
    let annealing = |steps| {
        let shares = Shares::new(Gain { phase: Phase::Anneal as u32, at: 100 }, steps);
        (0..100).filter(|&turn| shares.pick(Mask::ALL, turn) == Phase::Anneal).count()
    };
    assert!((67..=72).contains(&annealing(100)) && (11..=14).contains(&annealing(100_000)));
}

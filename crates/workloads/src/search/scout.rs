//! Quick local searches, whose finds give the exhaustive one a bar to start from.
//!
//! Every key is still evaluated. Without a bar, though, nearly all of the first keys would pass
//! the sieve, and so would all keys of a problem whose energy falls as the key rises.

use std::ops::Range;

use super::leaders::{Entry, Goal, Leaders};
use super::problem::Objective;

/// Tabu steps between fresh starts.
const WALK: usize = 200;

struct Scout<'a> {
    objective: &'a dyn Objective,
    keys: &'a Range<u128>,
    leaders: Leaders,
}

/// The best of `keys` that a few milliseconds find. It is the same each time.
pub(super) fn scout(objective: &dyn Objective, keys: &Range<u128>, goal: Goal) -> Leaders {
    let mut scout = Scout { objective, keys, leaders: Leaders::new(goal, None) };
    // A step costs what the sieve needs for some 100,000 keys, so small ranges get few.
    let count = keys.end - keys.start;
    let steps = (count.isqrt() / 64).min(1000) as usize;
    scout.zoom((steps as u128 / 8).min(64));
    scout.wander(steps);
    scout.spread((count >> 12).min(2 * goal.top as u128) as usize);
    scout.leaders
}

impl Scout<'_> {
    fn visit(&mut self, key: u128) -> Entry {
        let entry = Entry { energy: self.objective.reference(key as u64), key: key as u64 };
        self.leaders.offer(entry);
        entry
    }

    /// Offers the keys that are one bit away from `key`, and returns them with that bit.
    fn visit_neighbors(&mut self, key: u64) -> Vec<(Entry, usize)> {
        let energies = self.objective.neighbors(key).into_iter().enumerate();
        let neighbors = energies.map(|(bit, energy)| (Entry { energy, key: key ^ 1 << bit }, bit));
        let inside = neighbors.filter(|(entry, _)| self.keys.contains(&entry.key.into()));
        inside.inspect(|&(entry, _)| self.leaders.offer(entry)).collect()
    }

    /// Samples ever narrower ranges around the best key. This finds the bottom of an energy that
    /// is smooth in a binary-coded number, where flipping single bits gets stuck.
    fn zoom(&mut self, samples: u128) {
        let (mut keys, mut stride) = (self.keys.clone(), u128::MAX);
        while samples >= 8 && stride > 1 {
            stride = (keys.end - keys.start).div_ceil(samples);
            let sampled = (0..samples).map(|index| keys.start + index * stride);
            let best = sampled.filter(|key| keys.contains(key)).map(|key| self.visit(key)).min();
            let middle = best.map_or(keys.start, |best| best.key.into());
            keys = keys.start.max(middle.saturating_sub(stride))..keys.end.min(middle + stride);
        }
    }

    /// A tabu search, from the best key so far and then from random ones.
    fn wander(&mut self, steps: usize) {
        let mut random = fastrand::Rng::with_seed(0);
        let best = self.leaders.findings.entries.first();
        let (mut key, mut free_at) =
            (best.map_or(self.keys.start as u64, |best| best.key), [0; 64]);
        for step in 0..steps {
            if step % WALK == WALK - 1 {
                key = self.visit(random.u128(self.keys.clone())).key;
            }
            let allowed =
                self.visit_neighbors(key).into_iter().filter(|&(_, bit)| free_at[bit] <= step);
            if let Some((entry, bit)) = allowed.min() {
                (key, free_at[bit]) = (entry.key, step + random.usize(3..12));
            }
        }
    }

    /// Looks around each listed key, best first. The runners-up lie near the winners.
    fn spread(&mut self, steps: usize) {
        let mut waiting = self.leaders.findings.entries.clone();
        let mut seen = waiting.clone();
        for _ in 0..steps {
            let Some(next) = waiting.pop_first() else { return };
            for (entry, _) in self.visit_neighbors(next.key) {
                if self.leaders.bar().is_none_or(|bar| entry <= bar) && seen.insert(entry) {
                    waiting.insert(entry);
                }
            }
        }
    }
}

//! The units of a job, and how they may be cut into chunks.

use std::ops::Range;

use super::Weights;

/// The end of the units of a job that only its results or a time limit can end.
pub const ENDLESS: u128 = u128::MAX;

/// What there is to do.
#[derive(Clone, Debug)]
pub struct Work {
    /// The units.
    pub units: Range<u128>,
    /// What one unit weighs, in whatever the plan's rates count.
    pub unit_weight: f64,
    /// What each unit weighs instead, if they differ. See [`Work::weighted`].
    pub weights: Weights,
    /// Chunks end at multiples of this, or where the units do.
    pub alignment: u128,
    /// The most units in one chunk.
    pub largest_chunk: u128,
    /// Whether two devices may run the same unit at once. Not so if chunks write in place.
    pub repeatable: bool,
}

impl Work {
    /// Units of weight 1 that may be cut anywhere, and repeated.
    pub fn new(units: Range<u128>) -> Self {
        Self {
            units,
            unit_weight: 1.0,
            weights: Weights::default(),
            alignment: 1,
            largest_chunk: u128::MAX,
            repeatable: true,
        }
    }

    /// Units from 0 on, in stretches of a count and a weight for each unit, heaviest first. What
    /// cannot be divided is one unit.
    ///
    /// A device skips the units that it would finish too late, so chunks need not go out in order.
    pub fn weighted(stretches: impl IntoIterator<Item = (u128, f64)>) -> Self {
        let weights = Weights::new(stretches);
        let (end, unit_weight) = (weights.end(), weights.of(0).unwrap_or(1.0));
        Self { unit_weight, weights, ..Self::new(0..end) }
    }

    pub(super) fn unit_weight_at(&self, unit: u128) -> f64 {
        self.weights.of(unit).unwrap_or(self.unit_weight)
    }

    /// What the last unit weighs.
    pub(crate) fn lightest(&self) -> f64 {
        self.unit_weight_at(self.units.end.saturating_sub(1))
    }

    pub(crate) fn weight(&self, units: &Range<u128>) -> f64 {
        self.weights.sum(units).unwrap_or(count(units) as f64 * self.unit_weight)
    }

    /// What `units` cost a device that runs a `granule` at once. That takes as long as the heaviest
    /// of them does, however few they are.
    pub(super) fn chunk_weight(&self, units: &Range<u128>, granule: u128) -> f64 {
        let spare = (granule - count(units) % granule) % granule;
        let padded = self.weight(units) + spare as f64 * self.unit_weight_at(units.end - 1);
        padded.max(granule as f64 * self.unit_weight_at(units.start))
    }

    /// How many units from `start` on have this `weight`.
    pub(super) fn reach(&self, start: u128, weight: f64) -> f64 {
        self.weights.reach(start, weight).unwrap_or(weight / self.unit_weight)
    }

    /// The first `wanted` units of `open`, or near that.
    pub(super) fn cut(&self, open: &Range<u128>, wanted: u128) -> Range<u128> {
        let end = open.start.saturating_add(wanted.min(self.largest_chunk));
        if end >= open.end {
            return open.clone();
        }
        let shortest = (open.start + 1).next_multiple_of(self.alignment);
        open.start..(end - end % self.alignment).max(shortest).min(open.end)
    }
}

pub(crate) fn count(units: &Range<u128>) -> u128 {
    units.end.saturating_sub(units.start)
}

//! The units of a job, and how they may be cut into chunks.

use std::ops::Range;

/// The end of the units of a job that only its results or a time limit can end.
pub const ENDLESS: u128 = u128::MAX;

/// What there is to do.
#[derive(Clone, Debug)]
pub struct Work {
    /// The units.
    pub units: Range<u128>,
    /// What one unit weighs, in whatever the plan's rates count.
    pub unit_weight: f64,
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
        Self { units, unit_weight: 1.0, alignment: 1, largest_chunk: u128::MAX, repeatable: true }
    }

    pub(crate) fn weight(&self, units: u128) -> f64 {
        units as f64 * self.unit_weight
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

//! The weights of units that do not all weigh the same.

use std::ops::Range;
use std::sync::Arc;

/// Units of one weight.
#[derive(Clone, Copy, Debug)]
struct Stretch {
    start: u128,
    end: u128,
    unit_weight: f64,
    /// The weight of all later stretches. Those are lighter, so differences of this stay precise.
    after: f64,
}

impl Stretch {
    /// The weight from `unit` to the job's end.
    fn onward(&self, unit: u128) -> f64 {
        self.after + (self.end - unit) as f64 * self.unit_weight
    }
}

/// Stretches of units that weigh alike, heaviest first. The default has none, and knows no weight.
#[derive(Clone, Debug, Default)]
pub struct Weights(Arc<[Stretch]>);

impl Weights {
    pub(super) fn new(stretches: impl IntoIterator<Item = (u128, f64)>) -> Self {
        let mut all: Vec<Stretch> = Vec::new();
        for (count, unit_weight) in stretches.into_iter().filter(|&(count, _)| count > 0) {
            let start = all.last().map_or(0, |last| last.end);
            all.push(Stretch { start, end: start + count, unit_weight, after: 0.0 });
        }
        all.iter_mut().rfold(0.0, |after, stretch| {
            stretch.after = after;
            stretch.onward(stretch.start)
        });
        Self(all.into())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn end(&self) -> u128 {
        self.0.last().map_or(0, |last| last.end)
    }

    fn find(&self, unit: u128) -> Option<&Stretch> {
        self.0.get(self.0.partition_point(|stretch| stretch.end <= unit))
    }

    pub(super) fn of(&self, unit: u128) -> Option<f64> {
        self.find(unit).map(|stretch| stretch.unit_weight)
    }

    fn onward(&self, unit: u128) -> Option<f64> {
        self.find(unit).map(|stretch| stretch.onward(unit))
    }

    pub(super) fn sum(&self, units: &Range<u128>) -> Option<f64> {
        Some(self.onward(units.start)? - self.onward(units.end).unwrap_or(0.0))
    }

    /// How many units from `start` on have this `weight`, with more like the last if they run out.
    pub(super) fn reach(&self, start: u128, weight: f64) -> Option<f64> {
        let left = self.onward(start)? - weight;
        let last =
            self.0.get(self.0.partition_point(|stretch| stretch.after > left)).or(self.0.last())?;
        Some(last.end.saturating_sub(start) as f64 - (left - last.after) / last.unit_weight)
    }

    /// The first unit that `is_light` enough.
    pub(super) fn first_that(&self, is_light: impl Fn(f64) -> bool) -> Option<u128> {
        let index = self.0.partition_point(|stretch| !is_light(stretch.unit_weight));
        self.0.get(index).map(|stretch| stretch.start)
    }
}

#[test]
fn sums_and_reaches_across_stretches() {
    let weights = Weights::new([(2, 10.0), (0, 7.0), (4, 3.0), (5, 1.0)]);
    assert_eq!([0..11, 1..3, 5..7].map(|units| weights.sum(&units)), [37.0, 13.0, 4.0].map(Some));
    assert_eq!(
        [10.0, 16.0, 24.0, 30.0].map(|weight| weights.reach(1, weight)),
        [1.0, 3.0, 7.0, 13.0].map(Some)
    );
    assert_eq!([3.0, 0.5].map(|most| weights.first_that(|weight| weight <= most)), [Some(2), None]);
}

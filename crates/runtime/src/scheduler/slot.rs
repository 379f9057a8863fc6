//! What the scheduler knows of one device.

use std::collections::VecDeque;
use std::ops::Range;

use super::Cost;

/// One chunk runs while the next waits, so that the device never waits for the scheduler.
const QUEUE_DEPTH: usize = 2;

/// Measurements after which a model counts as settled.
const SETTLED: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum State {
    /// Not asked, not ready in time, or lost.
    Absent,
    /// Setting up, and counted on from this time.
    Preparing {
        ready_at: f64,
    },
    Ready,
    /// Overdue. It gets no more chunks until it answers.
    Stalled,
}

/// A chunk that a device holds.
pub(super) struct Flight {
    pub id: u64,
    pub units: Range<u128>,
    /// Rounded up to whole granules.
    pub weight: f64,
    /// Whether its units were offered to others. It still counts if it comes first.
    pub forsaken: bool,
}

pub(super) struct Slot {
    pub state: State,
    pub cost: Cost,
    pub measurements: u32,
    /// Whether the first cost came from somewhere better than nothing.
    pub informed: bool,
    pub granule: u128,
    /// The granule's weight.
    pub granule_weight: f64,
    /// The most units that it may be given next.
    pub allowance: u128,
    /// The most units that fit in its memory.
    pub capacity: u128,
    pub flights: VecDeque<Flight>,
    /// When the first of `flights` could start.
    pub since: f64,
    /// Whether that chunk went to an idle device, and so pays the latency.
    pub from_idle: bool,
}

impl Slot {
    pub fn new(cost: Option<Cost>) -> Self {
        Self {
            state: State::Absent,
            cost: cost.unwrap_or(Cost::with_rate(1e3)),
            measurements: 0,
            informed: cost.is_some(),
            granule: 1,
            granule_weight: 0.0,
            allowance: 1,
            capacity: u128::MAX,
            flights: VecDeque::new(),
            since: 0.0,
            from_idle: false,
        }
    }

    pub fn is_settled(&self) -> bool {
        self.measurements >= SETTLED
    }

    pub fn has_room(&self) -> bool {
        self.state == State::Ready && self.flights.len() < QUEUE_DEPTH
    }

    /// How long the running chunk should take to come back, from `since`.
    pub fn head_seconds(&self) -> Option<f64> {
        let latency = if self.from_idle { self.cost.latency } else { 0.0 };
        self.flights.front().map(|flight| latency + self.cost.seconds(flight.weight))
    }

    /// How long from `now` until a new chunk would be past its overhead, if it can have one at all.
    pub fn delay(&self, now: f64) -> Option<f64> {
        let wait = match (self.state, self.head_seconds()) {
            (State::Absent | State::Stalled, _) => return None,
            (State::Preparing { ready_at }, _) => (ready_at - now).max(0.0) + self.cost.latency,
            (State::Ready, None) => self.cost.latency,
            (State::Ready, Some(head)) => {
                let queued =
                    self.flights.iter().skip(1).map(|flight| self.cost.seconds(flight.weight));
                (self.since + head - now).max(0.0) + queued.sum::<f64>()
            }
        };
        Some(wait + self.cost.overhead)
    }
}

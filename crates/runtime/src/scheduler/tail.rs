//! When a chunk is overdue, and how others take it over.

use std::ops::Range;

use super::Scheduler;
use super::slot::{Slot, State};

impl Slot {
    /// When others stop leaving work for a device that is still setting up.
    fn given_up_at(&self) -> Option<f64> {
        let State::Preparing { ready_at } = self.state else { return None };
        Some(ready_at + self.cost.setup + 0.01)
    }

    /// When the running chunk is overdue. Busy devices would lose time by repeating it, so it gets
    /// long unless one is `idle`.
    fn due(&self, idle: Option<&Slot>, in_tail: bool) -> Option<f64> {
        let seconds = self.head_seconds().filter(|_| self.state == State::Ready)?;
        let Some(idle) = idle else { return Some(self.since + 4.0 * seconds + 0.5) };
        let weight: f64 = self.flights.iter().map(|flight| flight.weight).sum();
        let repeat = idle.cost.latency + idle.cost.seconds(weight.max(idle.granule_weight));
        // A device that is far quicker need not wait to see whether the holder is on time.
        let outpaced = in_tail && 4.0 * repeat < seconds;
        Some(self.since + if outpaced { repeat } else { 1.5 * seconds + 0.005 })
    }
}

impl Scheduler {
    /// By device, when it is overdue.
    fn deadlines(&self) -> impl Iterator<Item = (usize, f64)> {
        let idle =
            self.slots.iter().filter(|slot| slot.state == State::Ready && slot.flights.is_empty());
        let quickest = idle.max_by(|a, b| a.cost.rate.total_cmp(&b.cost.rate));
        let in_tail = self.pending.is_empty() && self.work.repeatable;
        let deadline = move |slot: &Slot| slot.due(quickest, in_tail).or(slot.given_up_at());
        self.slots
            .iter()
            .enumerate()
            .filter_map(move |(device, slot)| Some((device, deadline(slot)?)))
    }

    /// When [`Scheduler::assign`] should be called again if no event comes first.
    pub fn next_deadline(&self) -> Option<f64> {
        self.deadlines().map(|(_, due)| due).reduce(f64::min)
    }

    /// Stops counting on devices that are overdue, and offers their chunks to the rest.
    pub(super) fn give_up_on_overdue(&mut self, now: f64) {
        let overdue: Vec<_> = self.deadlines().filter(|&(_, due)| due <= now).collect();
        for (device, _) in overdue {
            let state = &mut self.slots[device].state;
            *state = if *state == State::Ready { State::Stalled } else { State::Absent };
            if self.work.repeatable {
                self.forsake(device, |_| true);
            }
        }
    }

    /// Puts back in the queue those chunks of `device` whose units are `chosen`.
    pub(super) fn forsake(&mut self, device: usize, chosen: impl Fn(&Range<u128>) -> bool) {
        let mut released = Vec::new();
        for flight in &mut self.slots[device].flights {
            if !flight.forsaken && chosen(&flight.units) {
                flight.forsaken = true;
                released.push(flight.units.clone());
            }
        }
        released.iter().for_each(|units| self.requeue(units));
    }

    /// Counts on a device's chunks again, if nobody has started on them meanwhile.
    pub(super) fn reclaim(&mut self, device: usize) {
        for flight in self.slots[device].flights.iter_mut().filter(|flight| flight.forsaken) {
            if self.pending.gaps(&flight.units).next().is_none() {
                self.pending.remove(flight.units.clone());
                flight.forsaken = false;
            }
        }
    }
}

//! Where the last few units of unequal weight go.
//!
//! Many units balance by themselves, as devices pull them. A few do not, so they are planned: each,
//! heaviest first, goes to the device that would finish it earliest. That alone can end a tenth
//! late, so units are then moved and swapped while that helps, and a short search looks for better.
//! Only each device's next chunk is handed out, and the rest is planned anew from what that shows.

use std::ops::Range;

use super::slot::Slot;
use super::{Assignment, Scheduler, Work, count, share};

/// Some of the pending units, by their order.
type Set = u32;

/// A busy device is given its next chunk early only if waiting would cost this share of the chunk.
const IDLE_SHARE: f64 = 0.02;

/// What it takes to hear of a result and to answer, besides a device's own latency.
const TURN_SECONDS: f64 = 1e-4;

/// A plan replaces another only if it takes less than this share of its time.
const BETTER: f64 = 0.999;

/// Enough to try every plan for a handful of units, in well under a millisecond.
const MOST_TRIES: u32 = 2000;

struct Search {
    best: Vec<Set>,
    /// When a better plan must end.
    bound: f64,
    tries_left: u32,
}

struct Table<'a> {
    work: &'a Work,
    units: Vec<u128>,
    /// The devices that could take part, each with the time at which it is free.
    devices: Vec<(usize, &'a Slot, f64)>,
}

impl Table<'_> {
    /// The units of `set`, as the fewest ranges.
    fn runs(&self, mut set: Set) -> impl Iterator<Item = Range<u128>> {
        std::iter::from_fn(move || {
            let start = *self.units.get(set.trailing_zeros() as usize)?;
            let mut end = start;
            while self.units.get(set.trailing_zeros() as usize) == Some(&end) {
                (set, end) = (set & (set - 1), end + 1);
            }
            Some(start..end)
        })
    }

    /// When a device would have finished `set`. One that takes no part holds nothing up.
    fn finish(&self, device: usize, set: Set) -> f64 {
        let (_, slot, free) = self.devices[device];
        let seconds = |units| slot.cost.seconds(self.work.chunk_weight(&units, slot.granule));
        if set == 0 { 0.0 } else { free + self.runs(set).map(seconds).sum::<f64>() }
    }

    fn makespan(&self, sets: &[Set]) -> f64 {
        sets.iter().enumerate().map(|(device, &set)| self.finish(device, set)).fold(0.0, f64::max)
    }

    /// Each device's units.
    fn plan(&self) -> Option<Vec<Set>> {
        let (devices, all) =
            (0..self.devices.len(), Set::MAX >> (Set::BITS as usize - self.units.len()));
        let earliest = |finish: &dyn Fn(usize) -> f64| {
            devices.clone().min_by(|&a, &b| finish(a).total_cmp(&finish(b)))
        };
        let (mut greedy, mut together) = (vec![0; devices.len()], vec![0; devices.len()]);
        for unit in members(all) {
            let device = earliest(&|device| self.finish(device, greedy[device] | unit))?;
            greedy[device] |= unit;
        }
        // A wide device is the best for no single unit, and may yet be for all of them.
        together[earliest(&|device| self.finish(device, all))?] = all;
        let improved = [greedy, together].map(|mut sets| {
            while self.improve(&mut sets).is_some() {}
            sets
        });
        let best =
            improved.into_iter().min_by(|a, b| self.makespan(a).total_cmp(&self.makespan(b)))?;
        let mut search =
            Search { bound: self.makespan(&best) * BETTER, best, tries_left: MOST_TRIES };
        self.branch(all, &mut vec![0; devices.len()], &mut search);
        Some(search.best)
    }

    /// Tries each way to add the units that are `left` to `sets`, while the tries last.
    fn branch(&self, left: Set, sets: &mut [Set], search: &mut Search) {
        let Some(unit) = members(left).next() else {
            let end = self.makespan(sets);
            if end < search.bound {
                (search.best, search.bound) = (sets.into(), end * BETTER);
            }
            return;
        };
        for device in 0..sets.len() {
            let Some(tries_left) = search.tries_left.checked_sub(1) else { return };
            search.tries_left = tries_left;
            if self.finish(device, sets[device] | unit) < search.bound {
                sets[device] ^= unit;
                self.branch(left ^ unit, sets, search);
                sets[device] ^= unit;
            }
        }
    }

    /// Relieves the device that ends last by the best move or swap, if there is one.
    fn improve(&self, sets: &mut [Set]) -> Option<()> {
        let ends = (0..sets.len()).map(|device| (device, self.finish(device, sets[device])));
        let (last, end) = ends.max_by(|a, b| a.1.total_cmp(&b.1))?;
        let (mut soonest, mut best) = (end * BETTER, None);
        for other in (0..sets.len()).filter(|&other| other != last) {
            for given in members(sets[last]) {
                for traded in members(sets[other]).chain([0]).map(|taken| given | taken) {
                    let end = self
                        .finish(last, sets[last] ^ traded)
                        .max(self.finish(other, sets[other] ^ traded));
                    if end < soonest {
                        (soonest, best) = (end, Some((other, traded)));
                    }
                }
            }
        }
        let (other, traded) = best?;
        sets[last] ^= traded;
        sets[other] ^= traded;
        Some(())
    }
}

/// Each unit of `set`, as a set.
fn members(set: Set) -> impl Iterator<Item = Set> {
    (0..Set::BITS).map(|index| 1 << index).filter(move |unit| set & unit != 0)
}

impl Scheduler {
    /// The chunks to hand out now, if the units that are left are few and every cost is known.
    pub(super) fn route(&mut self, now: f64) -> Option<Vec<Assignment>> {
        if self.work.weights.is_empty()
            || self.pending.iter().map(count).sum::<u128>() > Set::BITS.into()
        {
            return None;
        }
        let free =
            |(device, slot): (usize, &Slot)| Some((device, slot.delay(now)? - slot.cost.overhead));
        let devices = self.slots.iter().enumerate().filter_map(free);
        let table = Table {
            work: &self.work,
            units: self.pending.iter().cloned().flatten().collect(),
            devices: devices.map(|(device, free)| (device, &self.slots[device], free)).collect(),
        };
        if table.devices.iter().any(|(_, slot, _)| !slot.informed && slot.measurements == 0) {
            return None;
        }
        let next = |(&(device, slot, _), set): (&(usize, &Slot, f64), Set)| {
            let units = table.runs(set).next().filter(|_| slot.has_room())?;
            let seconds = slot.cost.seconds(self.work.chunk_weight(&units, slot.granule));
            let is_urgent = slot.cost.latency + TURN_SECONDS > IDLE_SHARE * seconds;
            let seconds = share::chunk_seconds(&slot.cost, seconds, true);
            (slot.flights.is_empty() || is_urgent).then_some((device, units, seconds))
        };
        let chunks: Vec<_> = table.devices.iter().zip(table.plan()?).filter_map(next).collect();
        let hand_out = |(device, units, seconds)| self.hand_out(device, units, seconds, now);
        Some(chunks.into_iter().map(hand_out).collect())
    }
}

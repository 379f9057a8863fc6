//! Carries the decisions of a plan that gives devices turns to the scheduler.

use super::Driver;
use crate::replicas::{Seat, Turn};
use crate::scheduler::Assignment;

impl Driver<'_> {
    /// The chunks to hand out now, if the plan is one that chooses them.
    pub(super) fn turns(&mut self, now: f64) -> Option<Vec<Assignment>> {
        let plan = self.plan.as_turns()?;
        let seat = |(number, seat): (usize, Option<(u128, bool)>)| {
            let ((width, idle), device) = (seat?, self.crew.members[number].device.info());
            Some((number, Seat { device, width: width as usize, idle }))
        };
        let (devices, seats): (Vec<_>, Vec<_>) =
            self.scheduler.seats(now).into_iter().enumerate().filter_map(seat).unzip();
        let assign = |Turn { seat, units, seconds }| {
            self.scheduler.assign_turn(devices[seat], units as u128, seconds, now)
        };
        Some(plan.turns(&seats).into_iter().filter_map(assign).collect())
    }
}

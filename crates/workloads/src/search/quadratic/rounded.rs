//! A problem's weights in a narrow integer type, and the bound that makes that safe.
//!
//! With each weight written as `step * rounded + residue`, a key's energy is at least
//! `offset + step * (its rounded energy) + (a floor under the residues' energy)`. So a sieve on the
//! rounded weights may pass too many keys, but never too few.

use gpupool_kernels::search::lanes::Lane;
use gpupool_kernels::search::qubo::Tables;
use num_integer::Integer;

use super::floor::floor;
use super::model::{Binary, MAX_VARIABLES};

/// Room for what rounding adds to the total: half a step for each of 2,080 weights.
const HEADROOM: i128 = 1100;

/// Turns a limit on exact energies into a threshold for the kernel.
#[derive(Clone, Copy)]
pub(super) struct Bound {
    step: i128,
    /// The offset and the residues' floor.
    floor: i128,
    /// The rounded energies lie between these.
    lowest: i128,
    highest: i128,
    /// Whether nothing was lost in rounding.
    pub exact: bool,
}

impl Bound {
    /// Every key whose energy is at most `limit` has a rounded energy below this.
    pub fn threshold(&self, limit: i128) -> i64 {
        let steps = limit.saturating_sub(self.floor).div_euclid(self.step);
        (steps.clamp(self.lowest - 1, self.highest) + 1) as i64
    }
}

pub(super) fn round<L: Lane>(binary: &Binary) -> (Box<Tables<L>>, Bound) {
    let pairs =
        || (0..MAX_VARIABLES).flat_map(|i| (0..=i).map(move |j| (i, j, binary.weights[i][j])));
    let total: i128 = pairs().map(|(_, _, w)| w.abs()).sum();
    let factor =
        pairs().fold(0, |factor, (_, _, w)| if factor == 1 { 1 } else { w.gcd(&factor) }).max(1);
    let step =
        factor * Integer::div_ceil(&(total / factor), &(i128::from(L::MAX) - HEADROOM)).max(1);

    let mut tables: Box<Tables<L>> = bytemuck::zeroed_box();
    let mut bound =
        Bound { step, floor: binary.offset, lowest: 0, highest: 0, exact: step == factor };
    let mut residues = Vec::new();
    for (i, j, weight) in pairs().filter(|&(_, _, weight)| weight != 0) {
        let rounded = (weight + step / 2).div_euclid(step);
        tables.weights[i][j] = L::try_from(rounded).ok().expect("the step makes the total fit");
        residues.extend(Some((i, j, weight - rounded * step)).filter(|term| term.2 != 0));
        bound.lowest += rounded.min(0);
        bound.highest += rounded.max(0);
    }
    bound.floor += floor(&residues);
    tables.complete();
    (tables, bound)
}

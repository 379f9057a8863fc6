//! Where the key range is cut, so that its parts have about equally many keys.
//!
//! The borders come from a sample. Each is a pair of a key and an index, so that equal keys too can
//! be shared out. Searching them for every key would cost more than the rest of the sort, so the
//! range is cut into equal zones, and each zone into so many equal cells that few have a border.

/// Keys that are sampled for each part. Its length is then right to about a quarter.
const SAMPLES: usize = 16;

/// Enough for each exponent of a 64-bit float to have its own, as a rule.
const ZONES: usize = 1 << 11;

/// The least cells that a zone has for each border in it.
const CELLS: usize = 16;

#[derive(Clone, Copy, Default)]
struct Zone {
    first_cell: u32,
    /// The bits that a cell spans.
    shift: u32,
}

pub struct Borders {
    /// The least pair of each part, and then one that is greater than all.
    pairs: Vec<u128>,
    /// The orders of the first border and of the last.
    span: [u64; 2],
    /// The bits that a zone spans.
    shift: u32,
    zones: Box<[Zone; ZONES]>,
    /// For each cell, and one more, the number of borders in the cells before it.
    before: Vec<u16>,
}

fn pair(order: u64, index: usize) -> u128 {
    u128::from(order) << 64 | index as u128
}

/// An index in the `turn`th of `samples` stretches, at a place that no period in the keys will follow.
fn sampled_index(turn: usize, samples: usize, keys: usize) -> usize {
    let mixed = (turn as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let fraction = (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    ((pair(turn as u64, fraction as usize) / samples as u128 * keys as u128) >> 64) as usize
}

impl Borders {
    /// Borders for fewer than 2^16 `parts` of at least one key. `order` gives that of the key at an index.
    pub fn new(keys: usize, parts: usize, order: impl Fn(usize) -> u64) -> Self {
        let indices = (0..parts * SAMPLES).map(|turn| sampled_index(turn, parts * SAMPLES, keys));
        let mut sample: Vec<_> = indices.map(|index| pair(order(index), index)).collect();
        sample.sort_unstable();
        let inner = || sample.iter().copied().step_by(SAMPLES).skip(1);
        let orders: Vec<_> = inner().map(|pair| (pair >> 64) as u64).collect();
        // A key outside the span counts as at its end, where no border should be.
        let span = [sample[0], sample[sample.len() - 1]].map(|pair| (pair >> 64) as u64);
        let shift = ((span[1] - span[0]) / ZONES as u64).bit_width();

        let (mut crowds, mut cells) = ([0; ZONES], 0);
        orders.iter().for_each(|order| crowds[((order - span[0]) >> shift) as usize] += 1);
        let zones = Box::new(crowds.map(|crowd: usize| {
            let (first_cell, bits) =
                (cells, (crowd * CELLS).next_power_of_two().ilog2().min(shift));
            cells += 1 << bits;
            Zone { first_cell, shift: shift - bits }
        }));
        let pairs = [0].into_iter().chain(inner()).chain([u128::MAX]).collect();
        let mut borders = Self { pairs, span, shift, zones, before: Vec::new() };
        for (earlier, &order) in orders.iter().enumerate() {
            borders.before.resize(borders.cell(order) + 1, earlier as u16);
        }
        borders.before.resize(cells as usize + 1, orders.len() as u16);
        borders
    }

    #[inline(always)]
    fn cell(&self, order: u64) -> usize {
        let offset = order.min(self.span[1]).saturating_sub(self.span[0]);
        let zone = self.zones[(offset >> self.shift) as usize % ZONES];
        zone.first_cell as usize + ((offset & ((1 << self.shift) - 1)) >> zone.shift) as usize
    }

    /// Gives the part of the key with an order and an index.
    pub fn finder(&self) -> impl FnMut(u64, usize) -> usize {
        // Where many keys are equal, each mostly goes where the one before it went.
        let mut latest = vec![0; self.pairs.len()];
        #[inline(always)]
        move |order, index| {
            let cell = self.cell(order);
            let (first, last): (usize, usize) =
                (self.before[cell].into(), self.before[cell + 1].into());
            if first == last {
                return first;
            }
            let (pair, part) = (pair(order, index), &mut latest[first]);
            if last == first + 1 {
                return first + usize::from(self.pairs[last] <= pair);
            }
            if !(self.pairs[*part]..self.pairs[*part + 1]).contains(&pair) {
                *part =
                    first + self.pairs[first + 1..=last].partition_point(|&border| border <= pair);
            }
            *part
        }
    }
}

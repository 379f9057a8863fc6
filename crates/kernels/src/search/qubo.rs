//! The QUBO sieve.
//!
//! A key's bits are, from the lowest: 5 for the column, 5 for the row, 8 for the tile within its
//! group, and the rest for the group. A thread takes a group. It works out what the group's bits
//! add to each lower variable, and finds every other term in tables that all threads share.

use bytemuck::{Pod, Zeroable};

use super::TILE_BITS;
use super::lanes::{Lane, Lanes, Row};
use super::tile::{add_pattern, walk};

/// A tile's low bits that number it within its group.
pub const GROUP_BITS: usize = 8;
const LOW_BITS: usize = TILE_BITS + GROUP_BITS;

/// A problem's weights, and the sums of them that every group needs.
///
/// The weights' absolute values must add up to less than `L::MAX`, so that no sum overflows.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Tables<L> {
    /// The energy of a key's row and column bits alone.
    pub tile: [Row<L>; 32],
    /// By tile of a group: the energy of its bits, with their couplings to the column's.
    pub columns: [Row<L>; 1 << GROUP_BITS],
    /// By tile of a group: its bits' couplings to each row bit.
    pub rows: [[L; 8]; 1 << GROUP_BITS],
    /// `weights[i][j]` for `j <= i`. The diagonal holds the linear terms.
    pub weights: [[L; 64]; 64],
}

// SAFETY: each field is lanes, and a multiple of 64 bytes, so there is no padding.
unsafe impl<L: Lane> Zeroable for Tables<L> {}
// SAFETY: as above.
unsafe impl<L: Lane> Pod for Tables<L> {}

impl<L: Lane> Tables<L> {
    /// Derives the other tables from `weights`.
    pub fn complete(&mut self) {
        let weights = &self.weights;
        let weight = |i: usize, j: usize| -> i64 { weights[i][j].into() };
        let bits = |key: usize| (0..LOW_BITS).filter(move |bit| key >> bit & 1 == 1);
        let coupling = |key: usize, j: usize| bits(key).map(|i| weight(i, j)).sum::<i64>();
        let energy = |key: usize| bits(key).map(|j| coupling(key >> j << j, j)).sum::<i64>();
        let lane = |sum: i64| L::try_from(sum.into()).ok().expect("the weights' sums fit a lane");
        let subset_sums = |start: i64, field: &dyn Fn(usize) -> i64| {
            let mut sums = [start; 32];
            for bit in 0..5 {
                let field = field(bit);
                for column in 0..1 << bit {
                    sums[column | 1 << bit] = sums[column] + field;
                }
            }
            sums
        };
        let own: [i64; 32] = core::array::from_fn(energy);
        for (row, lanes) in self.tile.iter_mut().enumerate() {
            let sums = subset_sums(energy(row << 5), &|j| coupling(row << 5, j));
            lanes.0 = core::array::from_fn(|column| lane(sums[column] + own[column]));
        }
        for tile in 0..1 << GROUP_BITS {
            let key = tile << TILE_BITS;
            self.columns[tile].0 = subset_sums(energy(key), &|j| coupling(key, j)).map(lane);
            for (bit, row) in self.rows[tile][..5].iter_mut().enumerate() {
                *row = lane(coupling(key, 5 + bit));
            }
        }
    }
}

/// Calls `keep` with each tile of `group` that has a key whose energy is less than `threshold`,
/// until it returns false. `table` reads `tables.tile`.
#[inline(always)]
pub fn sift<L: Lane, M: Lanes<L, N>, const N: usize>(
    lanes: M,
    tables: &Tables<L>,
    table: impl Fn(usize) -> Row<L> + Copy,
    group: u64,
    threshold: L::Scalar,
    mut keep: impl FnMut(u64) -> bool,
) {
    let (energy, fields) = fix_high_bits(tables, group << LOW_BITS);
    let mut columns = [lanes.splat(energy - threshold); N];
    unrolled!(bit in 0..5 {
        let mut pattern = Row::zeroed();
        for (column, lane) in pattern.0.iter_mut().enumerate() {
            *lane = L::from(column >> bit & 1 == 1);
        }
        add_pattern(lanes, &mut columns, fields[bit], &pattern);
    });

    // Counting up sets one bit of the tile's number and clears those below it.
    let mut carries = [L::Scalar::zeroed(); GROUP_BITS];
    let mut below = L::Scalar::zeroed();
    for (bit, carry) in carries.iter_mut().enumerate() {
        *carry = fields[TILE_BITS + bit] - below;
        below = below + fields[TILE_BITS + bit];
    }

    let mut gain = L::Scalar::zeroed();
    for tile in 0..1usize << GROUP_BITS {
        let mut first = lanes.load(&tables.columns[tile]);
        for index in 0..N {
            first[index] = lanes.add(lanes.add(columns[index], lanes.splat(gain)), first[index]);
        }
        let mut rises = [first[0]; 5];
        for (bit, rise) in rises.iter_mut().enumerate() {
            *rise = lanes.splat(fields[5 + bit] + tables.rows[tile][bit].into());
        }
        let mut signs = lanes.zero();
        walk(
            lanes,
            first,
            #[inline(always)]
            |bit, _, _| rises[bit],
            table,
            #[inline(always)]
            |_, word| signs = lanes.either(signs, word),
        );
        if lanes.any_negative(signs) && !keep(group << GROUP_BITS | tile as u64) {
            return;
        }
        gain = gain + carries[(tile.trailing_ones() as usize).min(GROUP_BITS - 1)];
    }
}

/// The energy of `key`, whose low bits are clear, and its couplings to each of those bits.
#[inline(always)]
fn fix_high_bits<L: Lane>(tables: &Tables<L>, key: u64) -> (L::Scalar, [L::Scalar; LOW_BITS]) {
    let mut energy = L::Scalar::zeroed();
    let mut fields = [L::Scalar::zeroed(); LOW_BITS];
    let mut rest = key;
    while rest != 0 {
        let top = rest.ilog2() as usize;
        let weights = &tables.weights[top & 63];
        for (field, &weight) in fields.iter_mut().zip(weights) {
            *field = *field + weight.into();
        }
        let mut partners = rest;
        while partners != 0 {
            energy = energy + weights[partners.trailing_zeros() as usize & 63].into();
            partners &= partners - 1;
        }
        rest ^= 1 << top;
    }
    (energy, fields)
}

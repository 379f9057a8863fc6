//! The sieve for low-autocorrelation binary sequences.
//!
//! Split the spins into the 10 of a tile and the `H` above them. The correlation at lag `d` is
//! `B + X + A`: the pairs within the tile, those across, and those above. Summing the squares,
//!
//! ```text
//! E = Σ A² + 10 H  +  2 Σ s_i f_i  +  4 Σ A B  +  Σ (B² + 2 B X),    f_i = Σ A_d s_(i+d)
//! ```
//!
//! because `Σ X² = 10 H + 2 Σ A B`. All but the last sum is a QUBO in the tile's spins. The last
//! involves only the 9 spins next to the tile, so it is tabulated. Energies of one length are all
//! equal modulo 4, and a quarter of any energy fits in a 16-bit lane.

use super::TILE_BITS;
use super::lanes::{Lanes, Row};
use super::tile::{add_pattern, walk};

/// A tile's low bits that choose its table.
pub const TABLE_BITS: usize = TILE_BITS - 1;

/// Tiles that one GPU thread takes.
pub const THREAD_TILES: u32 = 8;

/// The energy of 64 equal spins, which no sequence exceeds.
pub const MAX_ENERGY: i32 = 85_344;

/// A quarter of `Σ (B² + 2 B X)`, for each key of a tile.
pub type Table = [Row<i16>; 32];

/// Fills the `2^TABLE_BITS` tables for sequences of `length` spins, and returns what they leave
/// out of every energy.
pub fn tabulate(length: u32, tables: &mut [Table]) -> i32 {
    let above = (length as usize - TILE_BITS).min(TABLE_BITS);
    let mut remainder = 0;
    for key in 0..super::TILE {
        let spin = |i: usize| (key >> i & 1) as i32 * 2 - 1;
        let lags: [i32; TILE_BITS] =
            core::array::from_fn(|d| correlation(key as u64, TILE_BITS as u32, d as u32));
        let mut sums = [0; 1 << TABLE_BITS];
        sums[0] = lags[1..].iter().map(|b| b * b).sum();
        let field = |p: usize| -> i32 {
            let pairs = (p + 1..TILE_BITS).map(|i| spin(i) * lags[TILE_BITS + p - i]);
            if p < above { 2 * pairs.sum::<i32>() } else { 0 }
        };
        sums[0] -= (0..TABLE_BITS).map(field).sum::<i32>();
        for p in 0..TABLE_BITS {
            let field = field(p);
            for lower in 0..1 << p {
                sums[lower | 1 << p] = sums[lower] + 2 * field;
            }
        }
        remainder = sums[0] & 3;
        for (table, sum) in tables.iter_mut().zip(sums) {
            table[key >> 5].0[key & 31] = (sum >> 2) as i16;
        }
    }
    remainder
}

/// The correlation at `lag` of the `length` spins in `bits`. The two must differ by less than 64.
#[inline(always)]
pub fn correlation(bits: u64, length: u32, lag: u32) -> i32 {
    let pairs = length.saturating_sub(lag);
    let unequal = (bits ^ bits >> lag) & ((1 << pairs) - 1);
    pairs as i32 - 2 * unequal.count_ones() as i32
}

/// What the spins above a tile contribute.
struct Above {
    /// `Σ A² + 10 H`.
    energy: i32,
    /// `A` at the lags that occur within a tile.
    lags: [i32; TILE_BITS],
    /// `f`.
    fields: [i32; TILE_BITS],
}

impl Above {
    #[inline(always)]
    fn new(length: u32, tile: u64) -> Self {
        let spins = length - TILE_BITS as u32;
        let mut energy = TILE_BITS as i32 * spins as i32;
        let mut total = 0;
        // Sums of A over the set bits. Those for spins i and i + 5 share a word, times 2^i.
        let mut packed = [0i32; 5];
        let mut add_lag = |lag: u32| {
            let a = correlation(tile, spins, lag);
            let window = (tile << TILE_BITS >> lag) as i32;
            let pairs = window & 0x1f | (window & 0x3e0) << 11;
            for (i, sum) in packed.iter_mut().enumerate() {
                *sum += a * (pairs & 0x1_0001 << i);
            }
            energy += a * a;
            total += a;
            a
        };
        let mut lags = [0; TILE_BITS];
        unrolled!(lag in 1..10 { lags[lag] = add_lag(lag as u32); });
        for lag in TILE_BITS as u32..spins {
            add_lag(lag);
        }

        let mut fields = [0; TILE_BITS];
        for (i, &sum) in packed.iter().enumerate() {
            let low = i32::from(sum as i16);
            (fields[i], fields[i + 5]) = (low >> i, (sum - low) >> (16 + i));
        }
        // From bits to spins. Spin i meets one above the tile only from lag 10 - i on.
        for i in (0..TILE_BITS).rev() {
            total -= lags[TILE_BITS - 1 - i];
            fields[i] = 2 * fields[i] - total;
        }
        Self { energy, lags, fields }
    }
}

/// For each column, how many of its bits among `mask` are set along with the one `lag` higher.
#[inline(always)]
fn pairs(lag: usize, mask: usize) -> Row<i16> {
    let mut row = [0; 32];
    unrolled!(column in 0..32 { row[column] = (column & column >> lag & mask).count_ones() as i16; });
    Row(row)
}

/// Calls `visit(row, word)` with `(energy - threshold) >> 2` for every key of `tile`.
///
/// `table` reads the tile's table, and `threshold` is less what [`tabulate`] returned.
#[inline(always)]
pub fn quarters<M: Lanes<i16, N>, const N: usize>(
    lanes: M,
    table: impl Fn(usize) -> Row<i16>,
    length: u32,
    tile: u64,
    threshold: i32,
    visit: impl FnMut(usize, M::Word),
) {
    let Above { energy, lags, fields } = Above::new(length, tile);
    let mut start = energy - threshold;
    let mut linear = fields;
    unrolled!(i in 0..10 {
        start += 4 * (10 - i as i32) * lags[i] - 2 * fields[i];
        for j in 0..TILE_BITS {
            linear[i] -= 2 * lags[i.abs_diff(j)];
        }
    });

    let mut first = [lanes.splat(start >> 2); N];
    let mut rises = [first; 5];
    unrolled!(i in 0..5 {
        add_pattern(lanes, &mut first, linear[i], &pairs(0, 1 << i));
        add_pattern(lanes, &mut first, 4 * lags[i], &pairs(i, 31));
        rises[i] = [lanes.splat(linear[5 + i]); N];
        unrolled!(j in 0..5 {
            add_pattern(lanes, &mut rises[i], 4 * lags[5 + i - j], &pairs(0, 1 << j));
        });
    });
    let mut couplings = [first[0]; 5];
    for (lag, coupling) in couplings.iter_mut().enumerate() {
        *coupling = lanes.splat(4 * lags[lag]);
    }
    walk(
        lanes,
        first,
        #[inline(always)]
        |bit, row, index| {
            let mut within_row = lanes.zero();
            unrolled!(other in 0..5 {
                if row & 1 << other != 0 {
                    within_row = lanes.add(within_row, couplings[bit.abs_diff(other)]);
                }
            });
            lanes.add(rises[bit][index], within_row)
        },
        table,
        visit,
    );
}

/// Whether `tile` has a key whose energy is less than `threshold`. See [`quarters`].
#[inline(always)]
pub fn survives<M: Lanes<i16, N>, const N: usize>(
    lanes: M,
    table: impl Fn(usize) -> Row<i16>,
    length: u32,
    tile: u64,
    threshold: i32,
) -> bool {
    let mut signs = lanes.zero();
    quarters(
        lanes,
        table,
        length,
        tile,
        threshold,
        #[inline(always)]
        |_, word| signs = lanes.either(signs, word),
    );
    lanes.any_negative(signs)
}

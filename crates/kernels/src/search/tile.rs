//! The walk over one tile, which both sieves share.

use super::lanes::{Lane, Lanes, Row};

/// Calls `visit(row, word)` with the values of all 1,024 keys of a tile.
///
/// `first` holds row 0, and `rise(bit, row, index)` is what word `index` gains when `bit` is set
/// in `row`. The part of a value that is the same in many tiles comes from `table(row)`.
/// Rows are taken two at a time in Gray code order, so each costs one step from the one before.
#[inline(always)]
pub fn walk<L: Lane, M: Lanes<L, N>, const N: usize>(
    lanes: M,
    first: [M::Word; N],
    rise: impl Fn(usize, usize, usize) -> M::Word,
    table: impl Fn(usize) -> Row<L>,
    mut visit: impl FnMut(usize, M::Word),
) {
    let mut words = first;
    unrolled!(step in 0..16 {
        let row = (step ^ step >> 1) << 1;
        let bit = step.trailing_zeros() as usize + 1;
        let even = lanes.load(&table(row));
        let odd = lanes.load(&table(row + 1));
        for (index, word) in words.iter_mut().enumerate() {
            if row != 0 {
                let change = rise(bit, row & !(1 << bit), index);
                let rises = row >> bit & 1 == 1;
                *word = if rises { lanes.add(*word, change) } else { lanes.sub(*word, change) };
            }
            visit(row, lanes.add(*word, even[index]));
            visit(row + 1, lanes.add(lanes.add(*word, rise(0, row, index)), odd[index]));
        }
    });
}

/// Adds `factor * pattern(column)` to each column of a row. Patterns are small and not negative.
#[inline(always)]
pub fn add_pattern<L: Lane, M: Lanes<L, N>, const N: usize>(
    lanes: M,
    words: &mut [M::Word; N],
    factor: L::Scalar,
    pattern: &Row<L>,
) {
    let pattern = lanes.load(pattern);
    for index in 0..N {
        words[index] = lanes.add(words[index], lanes.scale(pattern[index], factor));
    }
}

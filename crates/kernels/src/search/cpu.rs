//! The sieves on the CPU's widest vectors.

use core::ops::Range;

use fearless_simd::{Level, dispatch, i16x32, i32x16, i64x8, prelude::*};

use super::lanes::{Lane, Lanes, Row};
use super::{TILE, labs, qubo};

#[derive(Clone, Copy)]
struct Vectors<S>(S);

/// A lane type that the CPU has a QUBO sieve for.
pub trait CpuLane: Lane {
    /// Calls `keep` with each of `tiles` that has a key whose energy is less than `threshold`.
    fn sift(
        tables: &qubo::Tables<Self>,
        tiles: Range<u64>,
        threshold: i64,
        keep: &mut dyn FnMut(u64),
    );
}

macro_rules! vectors {
    ($lane:ty, $words:literal of $vector:ident) => {
        impl<S: Simd> Lanes<$lane, $words> for Vectors<S> {
            type Word = $vector<S>;
            #[inline(always)]
            fn splat(self, value: <$lane as Lane>::Scalar) -> Self::Word {
                $vector::splat(self.0, value as $lane)
            }
            #[inline(always)]
            fn load(self, row: &Row<$lane>) -> [Self::Word; $words] {
                let mut words = [$vector::splat(self.0, 0); $words];
                for (word, lanes) in words.iter_mut().zip(row.0.chunks_exact(32 / $words)) {
                    *word = $vector::from_slice(self.0, lanes);
                }
                words
            }
            #[inline(always)]
            fn add(self, a: Self::Word, b: Self::Word) -> Self::Word {
                a + b
            }
            #[inline(always)]
            fn sub(self, a: Self::Word, b: Self::Word) -> Self::Word {
                a - b
            }
            #[inline(always)]
            fn scale(self, a: Self::Word, factor: <$lane as Lane>::Scalar) -> Self::Word {
                a * factor as $lane
            }
            #[inline(always)]
            fn either(self, a: Self::Word, b: Self::Word) -> Self::Word {
                a | b
            }
            #[inline(always)]
            fn any_negative(self, a: Self::Word) -> bool {
                a.simd_lt(0).any_true()
            }
        }

        impl CpuLane for $lane {
            fn sift(tables: &qubo::Tables<Self>, tiles: Range<u64>, threshold: i64, keep: &mut dyn FnMut(u64)) {
                let groups = tiles.start >> qubo::GROUP_BITS..tiles.end.div_ceil(1 << qubo::GROUP_BITS);
                let mut keep = |tile| {
                    if tiles.contains(&tile) {
                        keep(tile);
                    }
                    true
                };
                dispatch!(Level::new(), simd => for group in groups {
                    let table = |row: usize| tables.tile[row];
                    qubo::sift(Vectors(simd), tables, table, group, threshold as _, &mut keep);
                });
            }
        }
    };
}
vectors!(i16, 1 of i16x32);
vectors!(i32, 2 of i32x16);
vectors!(i64, 4 of i64x8);

/// Calls `keep` with each of `tiles` for which [`labs::survives`] holds.
pub fn sift_labs(
    tables: &[labs::Table],
    length: u32,
    tiles: Range<u64>,
    threshold: i32,
    keep: &mut dyn FnMut(u64),
) {
    dispatch!(Level::new(), simd => for tile in tiles {
        let table = &tables[tile as usize % (1 << labs::TABLE_BITS)];
        if labs::survives(Vectors(simd), |row| table[row], length, tile, threshold) {
            keep(tile);
        }
    });
}

/// The values of [`labs::quarters`], in the order of the tile's keys.
pub fn labs_quarters(
    tables: &[labs::Table],
    length: u32,
    tile: u64,
    threshold: i32,
) -> [i16; TILE] {
    let table = &tables[tile as usize % (1 << labs::TABLE_BITS)];
    let mut quarters = [0; TILE];
    dispatch!(Level::new(), simd => labs::quarters(
        Vectors(simd),
        |row| table[row],
        length,
        tile,
        threshold,
        #[inline(always)]
        |row, word: i16x32<_>| word.store_slice(&mut quarters[row * 32..][..32]),
    ));
    quarters
}

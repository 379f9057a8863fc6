//! The sieves in the GPU's packed registers, run on the host against plain sums.

use bytemuck::Zeroable;
use gpupool_kernels::search::lanes::{Lane, Lanes, Registers};
use gpupool_kernels::search::{labs, qubo};

fn qubo_keeps_exactly_the_tiles_under_the_threshold<L, const N: usize>(scalar: fn(i64) -> L::Scalar)
where
    L: Lane,
    Registers: Lanes<L, N>,
{
    let mut random = fastrand::Rng::with_seed(1);
    let variables = 22;
    let largest = L::MAX / (variables * (variables + 1) / 2) as i64;
    let mut tables = Box::new(qubo::Tables::<L>::zeroed());
    for (i, row) in tables.weights[..variables].iter_mut().enumerate() {
        row[..=i].fill_with(|| L::try_from(random.i64(-largest..=largest).into()).ok().unwrap());
    }
    tables.complete();
    tables.tile.iter_mut().chain(&mut tables.columns).for_each(Registers::prepare);

    let energy = |key: u64| -> i64 {
        let bits = || (0..variables).filter(move |bit| key >> bit & 1 == 1);
        let weight = |i: usize, j: usize| -> i64 { tables.weights[i][j].into() };
        bits().map(|i| bits().map(|j| weight(i, j)).sum::<i64>()).sum()
    };
    let tiles = 11 << 8..12 << 8;
    let least = |tile: u64| (0..1024).map(|low| energy(tile << 10 | low)).min().unwrap();
    let least: Vec<i64> = tiles.clone().map(least).collect();
    for threshold in least.iter().flat_map(|&energy| [energy, energy + 1]) {
        let mut kept = Vec::new();
        qubo::sift(
            Registers,
            &tables,
            |row| tables.tile[row],
            11,
            scalar(threshold),
            |tile| {
                kept.push(tile);
                true
            },
        );
        let expected = tiles.clone().zip(&least).filter(|&(_, &energy)| energy < threshold);
        assert_eq!(kept, expected.map(|(tile, _)| tile).collect::<Vec<_>>());
    }
}

#[test]
fn qubo_is_exact_in_every_width() {
    qubo_keeps_exactly_the_tiles_under_the_threshold::<i16, 16>(|value| value as i32);
    qubo_keeps_exactly_the_tiles_under_the_threshold::<i32, 32>(|value| value as i32);
    qubo_keeps_exactly_the_tiles_under_the_threshold::<i64, 32>(|value| value);
}

#[test]
fn labs_is_exact_at_every_length_also_for_the_worst_sequences() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut tables = vec![labs::Table::zeroed(); 1 << labs::TABLE_BITS];
    for length in 10..=64 {
        let remainder = labs::tabulate(length, &mut tables);
        tables.iter_mut().flatten().for_each(Registers::prepare);
        let energy = |key: u64| -> i32 {
            let spin = |i: u32| (key >> i & 1) as i32 * 2 - 1;
            let correlation = |lag| (0..length - lag).map(|i| spin(i) * spin(i + lag)).sum::<i32>();
            (1..length).map(|lag| correlation(lag).pow(2)).sum()
        };
        for bits in [0, u64::MAX, u64::MAX / 3, random.u64(..), random.u64(..)] {
            let tile = bits % (1 << (length - 10));
            let least = (0..1024).map(|low| energy(tile << 10 | low)).min().unwrap();
            let table = |row: usize| tables[tile as usize % tables.len()][row];
            for threshold in [0, least, least + 1, labs::MAX_ENERGY + 1] {
                let survives =
                    labs::survives(Registers, table, length, tile, threshold - remainder);
                assert_eq!(survives, least < threshold, "length {length}, tile {tile:#x}");
            }
        }
    }
}

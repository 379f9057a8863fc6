//! Searches and maps with Rust closures.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use gpupool::{Array, Checkpoint, Closure, Columns, Direction, Files, Map, Options, Pool, Search};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::command::Home;

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn floats_keep_their_order_and_nan_never_wins(
        scores in proptest::collection::vec(prop_oneof![any::<f64>(), Just(f64::NAN), Just(-0.0), Just(0.1)], 1..300),
        maximize: bool, top in 1..20usize, stops: bool,
    ) {
        let (first, sign) = (u64::MAX - (scores.len() as u64 - 1), if maximize { -1.0 } else { 1.0 });
        let mut expected: Vec<_> = (first..=u64::MAX).zip(scores.iter().copied()).filter(|(_, score)| !score.is_nan()).collect();
        let hit = expected.iter().copied().find(|(_, score)| stops && sign * score <= sign * 0.1);
        expected.sort_by(|a, b| (sign * a.1).partial_cmp(&(sign * b.1)).unwrap());
        expected.truncate(top);

        let direction = if maximize { Direction::Maximize } else { Direction::Minimize };
        let problem = Closure::new(direction, move |key| scores[(key - first) as usize]);
        let search = Search { range: Some(first.into()..1 << 64), top, stop_at: stops.then(|| "0.1".parse().unwrap()) };
        let found = Pool::new("cpu@1,cpu@2").unwrap().search(&problem, &search, &Options::default()).unwrap().result;
        let found: Vec<_> = found.best.iter().map(|best| (best.key, best.score.to_f64())).collect();
        prop_assert_eq!(found, hit.map_or(expected, |hit| vec![hit]));
    }
}

#[test]
fn a_closure_has_a_checkpoint_only_with_a_name() {
    let (home, pool) = (Home::new(), Pool::new("cpu").unwrap());
    let far = Arc::new(AtomicBool::new(false));
    let seen = far.clone();
    let problem = Closure::new(Direction::Maximize, move |key: u64| {
        if key > 1 << 20 {
            seen.store(true, SeqCst);
        }
        key.wrapping_mul(0x9e37_79b9_7f4a_7c15)
    });
    let search = Search { range: Some(0..1 << 64), ..Search::default() };
    let interrupt = Some(Arc::new(move || far.load(SeqCst)) as _);
    let options =
        Options { checkpoint: Checkpoint::File(home.path("job")), interrupt, ..Options::default() };
    assert!(pool.search(&problem, &search, &options).unwrap_err().to_string().contains("name"));

    let problem = problem.named("golden");
    let [first, second] = [(); 2].map(|()| pool.search(&problem, &search, &options).unwrap().run);
    assert!(first.units > 0 && second.resumed_units == first.units);
}

#[test]
fn a_map_gets_each_rows_number_and_zeros_to_write_on() {
    let map = Map::closure(3, |row: &[u32], out: &mut [u64], index| {
        out[0] += u64::from(row[0] + row[1]);
        out[2] = index;
    });
    let (pool, rows) =
        (Pool::new("cpu@1,cpu@3").unwrap(), Array::from_vec((0..200_000u32).collect(), 2).unwrap());
    let expected: Vec<u64> = (0..100_000).flat_map(|row| [4 * row + 1, 0, row]).collect();
    for _ in 0..2 {
        assert_eq!(pool.map(&map, rows.clone(), None).unwrap().as_slice(), Some(&expected[..]));
    }
    let error = pool.map(&map, Array::from_vec(vec![1.0f32], 1).unwrap(), None).unwrap_err();
    assert_eq!(error.to_string(), "the rows are float32, and the function takes uint32");
}

#[test]
fn a_map_of_a_file_never_takes_an_unreadable_row_for_nan() {
    let (home, pool) = (Home::new(), Pool::new("cpu").unwrap());
    let map = Map::closure(1, |row: &[f64], out: &mut [f64], _| out[0] = row[0] * row[1]);
    let files =
        Files { input: &home.path("in"), columns: &Columns::default(), output: &home.path("out") };
    home.write("in", "2,3\n4,5\n");
    assert_eq!(pool.map_file(&map, files, &Options::default()).unwrap().result.rows, 2);
    assert_eq!(
        std::fs::read(files.output).unwrap()[128..],
        [6f64, 20.0].map(f64::to_ne_bytes).concat()
    );
    home.write("in", "2,3\n4,x\n");
    let error = pool.map_file(&map, files, &Options::default()).unwrap_err();
    let place = format!("{}:2: row 1: ", files.input.display());
    assert!(error.to_string().starts_with(&place), "{error}");
}

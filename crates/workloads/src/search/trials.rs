//! The search's cases for `gpupool selftest` and `gpupool bench`.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use gpupool_runtime::{Error, Options, Pool, Result};

use super::problem::Spec;
use super::samples::{self, Weights};
use super::{Found, Labs, Problem, Qubo, Score, Search};
use crate::{Check, Measurement};

fn search(
    pool: &Pool,
    problem: &dyn Problem,
    range: Option<Range<u128>>,
    top: usize,
) -> Result<Found> {
    Ok(super::run(pool, problem, &Search { range, top, stop_at: None }, &Options::unsaved())?.0)
}

fn expect<T: PartialEq + std::fmt::Debug>(found: T, expected: T) -> Result<()> {
    if found == expected {
        Ok(())
    } else {
        Err(Error::device(format!("found {found:?}, expected {expected:?}")))
    }
}

/// Compares a search of the last keys with the reference.
fn check_last_keys(pool: &Pool, problem: &dyn Problem) -> Result<()> {
    let statement = problem.statement(&Vec::new)?;
    let objective = statement.spec.objective().expect("the problem is built in");
    let end = 1u128 << statement.bits;
    // Over the edge of a GPU thread's group, and long enough for the bar to be tested.
    let keys = end - (1 << 18) - 30_001..end - (1 << 18) + 70_001;
    let entry = |key: u128| (objective.reference(key as u64), key as u64);
    let mut all: Vec<_> = keys.clone().map(entry).collect();
    all.sort_unstable();
    let expected = all[..7].iter().map(|&(energy, key)| Ok((statement.score(energy)?, key)));
    let found =
        search(pool, problem, Some(keys), 7)?.best.into_iter().map(|best| (best.score, best.key));
    expect(found.collect::<Vec<_>>(), expected.collect::<Result<_>>()?)
}

fn at_precision(mut qubo: Qubo, precision: u8) -> Qubo {
    if let Spec::Quadratic(model) = &mut qubo.0.spec {
        Arc::make_mut(model).precision = precision;
    }
    qubo
}

pub(super) fn selftest(pool: &Pool) -> Vec<Check> {
    let mut checks = Vec::new();
    let mut check = |case: String, outcome| checks.push(Check { case, outcome });
    for (length, energy) in [(13, 6), (27, 37), (32, 64)] {
        let best = Labs::new(length).and_then(|labs| search(pool, &labs, None, 1));
        let score = best.map(|found| found.best.first().map(|best| best.score.clone()));
        check(
            format!("labs, optimum at length {length}"),
            score.and_then(|score| expect(score, Some(Score::from(energy)))),
        );
    }
    check("labs, length 64".into(), Labs::new(64).and_then(|labs| check_last_keys(pool, &labs)));
    for (precision, weights) in (0..).zip([Weights::Integer, Weights::Real, Weights::Partition]) {
        let qubo = at_precision(samples::qubo(64, weights, 1), precision);
        check(format!("qubo, {}-bit sieve", 16 << precision), check_last_keys(pool, &qubo));
    }
    checks
}

pub(super) fn bench(pool: &Pool) -> Result<Vec<Measurement>> {
    let qubo = |weights| samples::qubo(48, weights, 1);
    let cases: [(&str, &dyn Problem, usize); 6] = [
        ("qubo, 48 variables, integer", &qubo(Weights::Integer), 1),
        ("qubo, 48 variables, integer, top 100", &qubo(Weights::Integer), 100),
        ("qubo, 48 variables, real", &qubo(Weights::Real), 1),
        ("qubo, 48 variables, real, top 100", &qubo(Weights::Real), 100),
        ("qubo, 48 variables, partitioning", &qubo(Weights::Partition), 1),
        ("labs, length 42", &Labs::new(42)?, 1),
    ];
    let measure = |(case, problem, top): (&str, &dyn Problem, usize)| {
        // A small search first, so that set-up is not timed.
        search(pool, problem, Some(0..1 << 24), 1)?;
        let options = Options { time_limit: Some(Duration::from_secs(1)), ..Options::unsaved() };
        let (_, run, _) =
            super::run(pool, problem, &Search { top, ..Search::default() }, &options)?;
        Ok(Measurement {
            case: format!("search {case}"),
            rate: run.units as f64 / run.seconds,
            unit: "keys/s",
        })
    };
    cases.into_iter().map(measure).collect()
}

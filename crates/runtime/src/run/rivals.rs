//! Keeps the choice between a CPU and a GPU honest, though a job measures only the winner.

use crate::Pool;
use crate::scheduler::Cost;

/// The most that sleeping threads and cold caches add to a job.
const WAKING_SECONDS: f64 = 5e-4;

/// A longer job says little of waking, and costs too much to try on the wrong device.
const RETRIED_SECONDS: f64 = 0.01;

/// How many times slower one job can make a rival seem.
const MOST_SETBACK: f64 = 2.0;

/// What to remember of a rival that was `measured`. A long job may be slow for a reason that passes,
/// such as an output's first page faults, and a rival that loses for it is not measured again.
pub(super) fn temper(measured: Cost, before: Cost) -> Cost {
    Cost {
        overhead: measured.overhead.min(before.overhead * MOST_SETBACK),
        rate: measured.rate.max(before.rate / MOST_SETBACK),
        ..measured
    }
}

/// The time to learn from. The first jobs on a device that has been idle are slow. Taken at their
/// word, they would send the rest to a slower device.
pub(super) fn discount_waking(seconds: f64, predicted: f64) -> f64 {
    seconds - 0.8 * (seconds - predicted).clamp(0.0, WAKING_SECONDS.min(predicted))
}

/// Notes that the entry `name` has lost a job of `weight` to a device that needs `seconds`. A close
/// loser is made the favourite after 4, 16, 64... such jobs, until it has shown its speed again.
pub(super) fn pass_over(pool: &Pool, (name, cost): (String, Cost), weight: f64, seconds: f64) {
    let scale = 0.85 * seconds / cost.seconds(weight);
    if seconds < RETRIED_SECONDS && (0.4..1.0).contains(&scale) {
        let mut costs = pool.costs.lock();
        let losses = costs.count_loss(&name);
        if losses >= 4 && losses.is_power_of_two() && losses.ilog2().is_multiple_of(2) {
            costs.record(
                name,
                Cost { overhead: cost.overhead * scale, rate: cost.rate / scale, ..cost },
            );
        }
    }
}

#[test]
fn a_close_loser_is_tried_ever_more_seldom_and_a_distant_one_never() {
    let pool = Pool::without_cache(Vec::new(), crate::Observer::quiet());
    let retries = |name: &str, seconds: f64| -> Vec<u32> {
        let cost = Cost { overhead: seconds, ..Cost::with_rate(1.0) };
        let is_favourite = |_: &u32| {
            pool.costs.lock().record(name.into(), cost);
            pass_over(&pool, (name.into(), cost), 0.0, 1e-3);
            pool.costs.lock().get(name).unwrap().seconds(0.0) < 1e-3
        };
        (1..300).filter(is_favourite).collect()
    };
    assert_eq!(
        (retries("close", 1.5e-3), retries("distant", 3e-3)),
        (vec![4, 16, 64, 256], vec![])
    );
}

#[test]
fn one_stalled_job_does_not_unseat_a_quick_rival_and_a_slow_one_soon_loses() {
    let [quick, other, stalled] = [6.0, 1.0, 0.05].map(Cost::with_rate);
    let wins = |cost: Cost| cost.seconds(1.0) < other.seconds(1.0);
    let after = |jobs| (0..jobs).fold(quick, |before, _| temper(stalled, before));
    assert_eq!([1, 2, 3].map(after).map(wins), [true, true, false]);
    assert_eq!(temper(quick, after(2)), quick);
}

//! Seeded problems, for tests and benchmarks.

use super::{Qubo, Score, Vartype};

/// The kinds of weights in a [`qubo`].
#[derive(Clone, Copy, Debug)]
pub enum Weights {
    /// Whole numbers from -100 to 100.
    Integer,
    /// Floats from -1 to 1, with all 53 bits in use.
    Real,
    /// Number partitioning of 30-bit numbers, in spins: huge terms that nearly cancel.
    Partition,
}

/// A dense problem of 1 to 64 `variables`.
pub fn qubo(variables: u32, weights: Weights, seed: u64) -> Qubo {
    let mut random = fastrand::Rng::with_seed(seed);
    let numbers: Vec<i128> = (0..variables).map(|_| random.i128(1..1 << 30)).collect();
    let pairs = (0..i64::from(variables)).flat_map(|i| (0..=i).map(move |j| (i, j)));
    let terms = pairs.map(|(i, j)| {
        let weight = match weights {
            Weights::Integer => Score::from(random.i128(-100..=100)),
            Weights::Real => Score::try_from(2.0 * random.f64() - 1.0).expect("it is finite"),
            Weights::Partition if i == j => Score::default(),
            Weights::Partition => Score::from(numbers[i as usize] * numbers[j as usize]),
        };
        (i, j, weight)
    });
    let vartype =
        if matches!(weights, Weights::Partition) { Vartype::Spin } else { Vartype::Binary };
    Qubo::from_terms(terms, vartype).expect("there are 1 to 64 variables")
}

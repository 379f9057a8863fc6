//! Encoding through the Rust API. The Python tests compare it with other libraries.

use gpupool::{Array, Batching, Complex, Encode, Encoding, Pool};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn amplitudes(states: &Array) -> Vec<Complex<f32>> {
    states.as_slice().unwrap().to_vec()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn states_have_norm_one_and_do_not_depend_on_the_batch(
        encoding in proptest::sample::select(Encoding::ALL), qubits in 2..16u32, rows in 1..9usize, size in 1..5u64, seed: u64,
    ) {
        let (n, mut random) = (qubits as usize, fastrand::Rng::with_seed(seed));
        let width = match encoding {
            Encoding::Amplitude => random.usize(1..=1 << n),
            Encoding::Basis => 1,
            Encoding::Iqp => n * (n + 1) / 2,
            _ => n,
        };
        let value = |_| if encoding == Encoding::Basis { random.u32(..1 << n).into() } else { 100.0 * random.f64() - 50.0 };
        let input = Array::from_vec((0..rows * width).map(value).collect(), width).unwrap();
        let (pool, request) = (Pool::new("cpu").unwrap(), Encode::new(qubits, encoding));

        let whole = amplitudes(&pool.encode(input.clone(), &request, None).unwrap());
        for state in whole.chunks(1 << n) {
            let norm: f64 = state.iter().map(|z| f64::from(z.re).powi(2) + f64::from(z.im).powi(2)).sum();
            prop_assert!((norm - 1.0).abs() < 1e-5);
        }
        let batches = pool.loader(input, &request, Batching::new(size)).unwrap().epoch(0).unwrap();
        prop_assert_eq!(batches.flat_map(|batch| amplitudes(&batch.unwrap().shards[0].1)).collect::<Vec<_>>(), whole);
    }
}

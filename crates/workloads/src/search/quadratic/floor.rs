//! A quick lower bound on a QUBO's energy.
//!
//! The tighter it is, the fewer needless keys pass a rounded sieve, and their number falls
//! exponentially.

/// Each squaring brings the bound on a matrix's norm closer: after four, within 14%.
const SQUARINGS: i32 = 4;

/// Far more than the floats can be off by.
const MARGIN: f64 = 1.000_001;

/// No key's energy under `terms` is below this. Each term is `(i, j, weight)` with `j <= i`.
pub(super) fn floor(terms: &[(usize, usize, i128)]) -> i128 {
    let n = terms.iter().map(|&(i, _, _)| i + 1).max().unwrap_or(0);
    // In spins, four times the energy is `constant + fields . s + s . couplings . s / 2`.
    let (mut constant, mut fields, mut couplings) = (0, vec![0; n], vec![0.0; n * n]);
    for &(i, j, weight) in terms {
        constant += if i == j { 2 * weight } else { weight };
        fields[i] += weight;
        fields[j] += weight;
        if i != j {
            (couplings[i * n + j], couplings[j * n + i]) = (weight as f64, weight as f64);
        }
    }
    let coupled = (MARGIN * n as f64 * spectral_norm(couplings, n) / 2.0).ceil() as i128;
    let in_spins = constant - fields.iter().map(|field| field.abs()).sum::<i128>() - coupled;
    in_spins.div_euclid(4).max(terms.iter().map(|term| term.2.min(0)).sum())
}

/// At least the size of every eigenvalue of a symmetric matrix: a root of a power's Frobenius norm.
fn spectral_norm(mut matrix: Vec<f64>, n: usize) -> f64 {
    let frobenius = |matrix: &[f64]| matrix.iter().map(|x| x * x).sum::<f64>().sqrt();
    let scale = frobenius(&matrix);
    if scale == 0.0 {
        return 0.0;
    }
    matrix.iter_mut().for_each(|x| *x /= scale);
    for _ in 0..SQUARINGS {
        let mut square = vec![0.0; n * n];
        for (row, sums) in matrix.chunks(n).zip(square.chunks_mut(n)) {
            for (factor, other) in row.iter().zip(matrix.chunks(n)) {
                sums.iter_mut().zip(other).for_each(|(sum, x)| *sum += factor * x);
            }
        }
        matrix = square;
    }
    scale * frobenius(&matrix).powf(0.5f64.powi(SQUARINGS))
}

#[cfg(test)]
mod tests {
    use super::floor;

    fn dense(n: usize, mut weight: impl FnMut() -> i128) -> Vec<(usize, usize, i128)> {
        (0..n).flat_map(|i| (0..=i).map(move |j| (i, j))).map(|(i, j)| (i, j, weight())).collect()
    }

    #[test]
    fn no_energy_is_below_it() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let (n, size) = (random.usize(0..10), 1i128 << random.u32(0..108));
            let (low, high) = (-size * random.i128(0..2), size * random.i128(0..2));
            let terms = dense(n, || random.i128(low..=high));
            let energy = |key: usize| {
                terms.iter().filter(|(i, j, _)| key >> i & key >> j & 1 == 1).map(|t| t.2).sum()
            };
            assert!(Some(floor(&terms)) <= (0..1 << n).map(energy).min(), "{terms:?}");
        }
    }

    #[test]
    fn it_is_far_tighter_than_the_sum_of_the_negative_weights() {
        let mut random = fastrand::Rng::with_seed(2);
        let terms = dense(56, || random.i128(-1..=1));
        assert!(2 * floor(&terms) > terms.iter().map(|term| term.2.min(0)).sum());
    }
}

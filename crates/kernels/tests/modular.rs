//! Modular arithmetic against big integers, in the CPU's words and in the GPU's.

mod integers;

use bytemuck::cast;
use gpupool_kernels::carry::{Chain, Native};
use gpupool_kernels::curve::SECP256K1_PRIME;
use gpupool_kernels::modular::{Modulus, U256};
use gpupool_kernels::scalar::product::{product, square};
use gpupool_kernels::wide;
use integers::{big, narrow};
use num_bigint::BigUint;

/// The GPU's instructions, as its manual defines them.
#[derive(Default)]
struct Narrow(bool);

impl Chain for Narrow {
    type Word = u32;
    type Words = [u32; 8];

    fn add(&mut self, a: u32, b: u32) -> u32 {
        let sum;
        (sum, self.0) = a.carrying_add(b, self.0);
        sum
    }

    fn sub(&mut self, a: u32, b: u32) -> u32 {
        let difference;
        (difference, self.0) = a.borrowing_sub(b, self.0);
        difference
    }

    fn multiply_add(&mut self, a: u32, b: u32, pair: [u32; 2]) -> [u32; 2] {
        let (low, high) = a.carrying_mul(b, 0);
        [self.add(low, pair[0]), self.add(high, pair[1])]
    }

    fn low_product(a: u32, b: u32) -> u32 {
        a.wrapping_mul(b)
    }
}

/// Words of all ones or all zeros make the long carries that random values almost never do.
fn awkward(random: &mut fastrand::Rng) -> U256 {
    let choices = |random: &mut fastrand::Rng| [0, 1, u32::MAX, u32::MAX, 1 << 31, random.u32(..)];
    cast([(); 8].map(|()| choices(random)[random.usize(..6)]))
}

fn primes() -> [U256; 6] {
    let below = |bits: u32, gap: u64| narrow(&((BigUint::from(1u8) << bits) - gap));
    [
        3.into(),
        251.into(),
        below(64, 59),
        below(255, 19),
        below(256, (1 << 32) + 977),
        below(256, 189),
    ]
}

#[test]
fn sums_and_products_are_exact_in_both_word_widths() {
    let mut random = fastrand::Rng::with_seed(1);
    let others: Vec<_> =
        (0..60).map(|_| narrow(&(big(awkward(&mut random)) | big(3.into())))).collect();
    for value in primes().into_iter().chain([U256::MAX]).chain(others) {
        let (modulus, p) = (Modulus::new(value).unwrap(), big(value));
        let mut values = vec![U256::ZERO, U256::ONE, narrow(&(&p - 1u8)), value, U256::MAX];
        values.extend((0..12).map(|_| awkward(&mut random)));
        values.extend((0..4).map(|_| U256::from_limbs([(); 4].map(|()| random.u64(..)))));
        for (&x, &y) in values.iter().flat_map(|x| values.iter().map(move |y| (x, y))) {
            assert_eq!((x.cmp(&y), modulus.holds(x)), (big(x).cmp(&big(y)), big(x) < p));
            let (a, b) = (modulus.reduce(x), modulus.reduce(y));
            assert_eq!(big(a), big(x) % &p);
            let (sum, difference) = (modulus.add(a, b), modulus.sub(a, b));
            assert_eq!(big(sum), (big(a) + big(b)) % &p);
            assert_eq!(big(difference), (big(a) + &p - big(b)) % &p);
            assert_eq!(big(modulus.neg(a)), (&p - big(a)) % &p);
            let (entered, product) = (modulus.to_montgomery(x), narrow(&(big(x) * big(y) % &p)));
            assert_eq!(modulus.mul(entered, y), product);
            assert_eq!(modulus.to_plain(modulus.mul(entered, modulus.to_montgomery(y))), product);

            let (words, inverse) = (cast(value), modulus.negated_inverse() as u32);
            assert_eq!(sum, cast(wide::add_mod::<Narrow>(cast(a), cast(b), words)));
            assert_eq!(difference, cast(wide::sub_mod::<Narrow>(cast(a), cast(b), words)));
            for (a, b) in [(cast(entered), cast(y)), (cast(y), cast(entered))] {
                assert_eq!(product, cast(wide::montgomery_product::<Narrow>(a, b, words, inverse)));
            }
        }
    }
}

#[test]
fn folded_products_are_exact_in_both_word_widths() {
    let (mut random, p) = (fastrand::Rng::with_seed(3), &big(SECP256K1_PRIME));
    for round in 0..20_000 {
        let (a, mut b) = (awkward(&mut random), awkward(&mut random));
        // Only a product near 0 or the prime takes the last subtraction, or carries into it.
        if round % 8 == 0 {
            let near = p + (random.u64(..) >> random.u32(..64)) - random.u32(..);
            b = narrow(&(big(a).modinv(p).unwrap_or_default() * near % p));
        }
        let expected = [b, a].map(|other| narrow(&(big(a) * big(other) % p)));
        assert_eq!(
            expected,
            cast::<_, [U256; 2]>([product::<Narrow>(cast(a), cast(b)), square::<Narrow>(cast(a))])
        );
        assert_eq!(
            expected,
            cast::<_, [U256; 2]>([product::<Native>(cast(a), cast(b)), square::<Native>(cast(a))])
        );
    }
}

#[test]
fn powers_and_inverses_are_exact() {
    let mut random = fastrand::Rng::with_seed(2);
    for prime in primes() {
        let modulus = Modulus::new(prime).unwrap();
        let mut values = vec![U256::ZERO, U256::ONE, 2.into(), U256::MAX];
        values.extend((0..6).map(|_| awkward(&mut random)));
        for &value in &values {
            let base = modulus.to_montgomery(value);
            for &exponent in &values {
                let expected = big(value).modpow(&big(exponent), &big(prime));
                assert_eq!(big(modulus.to_plain(modulus.pow(base, exponent))), expected);
            }
            let expected = big(value).modinv(&big(prime)).unwrap_or_default();
            assert_eq!(big(modulus.to_plain(modulus.inverse(base))), expected);
        }
    }
}

#[test]
fn a_modulus_is_odd_and_above_one() {
    assert!([0, 1, 2, 250].into_iter().all(|value| Modulus::new(value.into()).is_none()));
}

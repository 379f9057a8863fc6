//! What every pool's field arithmetic must get right, as arkworks judges it.

use ark_ff::{BigInt, Fp256, MontBackend, MontConfig, PrimeField};
use gpupool::{AtZero, Field, FieldArray, Options, Pool, U256, Values};

/// A field of arkworks with four limbs.
pub trait Ark: PrimeField<BigInt = BigInt<4>> {}
impl<F: PrimeField<BigInt = BigInt<4>>> Ark for F {}

/// 2^256 - 189, the largest prime that fits.
#[derive(MontConfig)]
#[modulus = "115792089237316195423570985008687907853269984665640564039457584007913129639747"]
#[generator = "2"]
struct Largest;

pub fn plain<F: Ark>(value: &F) -> U256 {
    U256::from_limbs(value.into_bigint().0)
}

pub fn plains<F: Ark>(values: &[F]) -> Vec<U256> {
    values.iter().map(plain).collect()
}

/// Values at the ends, and those whose limbs, plain or in Montgomery form, are all ones or zeros.
fn edges<F: Ark>() -> Vec<F> {
    let radix = F::from(2u8).pow([256]).inverse().unwrap();
    let limbs = |mask: usize| {
        F::from_le_bytes_mod_order(&[0, 1, 2, 3].map(|i| [255 * (mask >> i & 1) as u8; 8]).concat())
    };
    let plain: Vec<_> = (0..16)
        .map(limbs)
        .chain([F::ONE, -F::ONE, -F::from(2u8), F::from(2u8).inverse().unwrap()])
        .collect();
    plain.iter().flat_map(|&value| [value, value * radix]).collect()
}

pub fn sample<F: Ark>(count: usize, seed: u64) -> Vec<F> {
    let (mut random, edges) = (fastrand::Rng::with_seed(seed), edges());
    let element = |_| match random.u8(..4) {
        0 => edges[random.usize(..edges.len())],
        _ => F::from(random.u128(..)).square().square(),
    };
    (0..count).map(element).collect()
}

#[track_caller]
fn assert_same<F: Ark>(what: &str, array: &FieldArray, expected: &[F]) {
    let found = array.to_vec(&Options::default()).unwrap();
    let wrong = (0..expected.len()).find(|&i| found[i] != plain(&expected[i]));
    assert_eq!((found.len(), wrong), (expected.len(), None), "{what} in {}", array.field().prime());
}

fn inverses<F: Ark>(mut values: Vec<F>) -> Vec<F> {
    ark_ff::batch_inversion(&mut values);
    values
}

/// Every operation on `x` and `y`, both on the devices and where they are.
pub fn operations<F: Ark>(field: &Field, x: &[F], y: &[F]) {
    let options = &Options::default();
    let each = |f: fn(F, F) -> F| x.iter().zip(y).map(|(&x, &y)| f(x, y)).collect::<Vec<_>>();
    let views = [x, y].map(|values| field.view(plains(values)));
    for [a, b] in [views.each_ref().map(|view| view.evaluate(options).unwrap()), views].iter() {
        assert_same("a + b", &(a + b), &each(|x, y| x + y));
        assert_same("a - b", &(a - b), &each(|x, y| x - y));
        assert_same("a * b", &(a * b).evaluate(options).unwrap(), &each(|x, y| x * y));
        assert_same("-a^2 * 7 + b", &(-a.square() * 7 + b), &each(|x, y| y - x * x * F::from(7u8)));
        assert_same("1 / a", &a.inverse(AtZero::Zero), &inverses(x.to_vec()));
        assert_eq!(a.sum(options).unwrap(), plain(&x.iter().sum::<F>()));
        assert_eq!(a.dot(b, options).unwrap(), plain(&each(|x, y| x * y).iter().sum::<F>()));
        let product: F = each(|x, y| x + y + F::from(5u8)).iter().product();
        assert_eq!((a + b + 5).product(options).unwrap(), plain(&product));
    }
}

/// A random graph, whose `leaves` and `steps` decide which of a pass's tables overflow.
fn graph<F: Ark>(field: &Field, seed: u64, leaves: usize, steps: usize) {
    let (mut random, options, count) = (fastrand::Rng::with_seed(seed), &Options::default(), 150);
    let leaf = |index: usize| {
        let values = sample::<F>(count, seed + index as u64);
        let view = field.view(Values::from(plains(&values)).reduced(index % 3 == 1));
        (if index % 3 == 2 { view.evaluate(options).unwrap() } else { view }, values)
    };
    let mut nodes: Vec<(FieldArray, Vec<F>)> = (0..leaves).map(leaf).collect();
    for _ in 0..steps {
        let ((a, x), (b, y)) = (
            &nodes[nodes.len() - 1 - random.usize(..2).min(nodes.len() - 1)],
            &nodes[random.usize(..nodes.len())],
        );
        let each = |f: &dyn Fn(F, F) -> F| x.iter().zip(y).map(|(&x, &y)| f(x, y)).collect();
        let (scalar, exponent) =
            (sample::<F>(1, random.u64(..))[0], random.u64(..) >> random.u8(40..64));
        nodes.push(match random.u8(..20) {
            0 => (a.inverse(AtZero::Zero), inverses(x.clone())),
            1 => (a.pow(exponent) + b, each(&|x, y| x.pow([exponent]) + y)),
            2..4 => (a * plain(&scalar) + b, each(&|x, y| x * scalar + y)),
            4..6 => (a - plain(&scalar), each(&|x, _| x - scalar)),
            6..10 => (a + b, each(&|x, y| x + y)),
            10..13 => (b - a, each(&|x, y| y - x)),
            _ => (a * b, each(&|x, y| x * y)),
        });
    }
    let (array, expected) = nodes.last().unwrap();
    assert_same(&format!("graph {seed}"), array, expected);
    assert_same(&format!("graph {seed}, kept"), &array.evaluate(options).unwrap(), expected);
    assert_eq!(array.sum(options).unwrap(), plain(&expected.iter().sum::<F>()), "graph {seed}");
}

fn in_field<F: Ark>(pool: &Pool, name: &str) {
    let field = pool.field(name).unwrap().with_smallest_shard(40);
    assert_eq!(field.prime().value(), U256::from_limbs(F::MODULUS.0));
    let edges = edges::<F>();
    let pairs = edges.iter().flat_map(|&x| edges.iter().map(move |&y| (x, y)));
    let (x, y): (Vec<_>, Vec<_>) = pairs.unzip();
    operations(&field, &x, &y);
    // Around a CPU's bundles and a GPU's warps and blocks.
    for count in [0, 1, 2, 3, 15, 16, 17, 31, 32, 33, 127, 128, 129] {
        operations(&field, &sample::<F>(count, 1), &sample(count, 2));
    }
    for (seed, (leaves, steps)) in
        (0..).zip([(1, 1), (2, 3), (2, 8), (3, 20), (5, 60), (70, 400)].repeat(3))
    {
        graph::<F>(&field, seed, leaves, steps);
    }
    let (x, exponent) = (sample::<F>(20, 3), [u64::MAX, 5, 0, u64::MAX]);
    let powers: Vec<_> = x.iter().map(|x| x.pow(exponent)).collect();
    assert_same("a long power", &field.view(plains(&x)).pow(U256::from_limbs(exponent)), &powers);
}

/// The first bad index is named, and a bad value spoils no earlier row of an inversion.
fn errors(pool: &Pool) {
    let (field, options) =
        (pool.field("bn254").unwrap().with_smallest_shard(40), &Options::default());
    let with = |bad: U256| {
        let mut values = vec![U256::from(3); 30_000];
        [12_345, 12_346, 29_999].into_iter().for_each(|index| values[index] = bad);
        values
    };
    let (prime, said) =
        (field.prime().value(), |error: Option<gpupool::Error>| error.unwrap().to_string());
    for bad in [prime, U256::MAX] {
        let twice = field.view(with(bad)).inverse(AtZero::Zero).inverse(AtZero::Error);
        for error in [field.array(with(bad), options).err(), twice.sum(options).err()] {
            assert!(said(error).starts_with("index 12345: the value is not below the prime"));
        }
    }
    let zeros = field.array(Values::from(with(prime)).reduced(true), options).unwrap();
    let quotient = zeros.square() / &zeros;
    for quotient in [quotient.pow(0), quotient] {
        assert!(
            said(quotient.evaluate(options).err()).starts_with("index 12345: zero has no inverse")
        );
    }
    assert_eq!(zeros.divide(&zeros, AtZero::Zero).sum(options).unwrap(), 29_997.into());
}

/// All of it. `lengths` are longer ones, around the sizes at which the pool's devices cut their work.
pub fn agrees_with_arkworks(pool: &Pool, lengths: &[usize]) {
    in_field::<ark_bn254::Fr>(pool, "bn254");
    in_field::<ark_bn254::Fq>(pool, "bn254-fq");
    in_field::<ark_bls12_381::Fr>(pool, "bls12-381");
    in_field::<ark_secp256k1::Fq>(pool, "secp256k1");
    in_field::<Fp256<MontBackend<Largest, 4>>>(pool, &format!("0x{}43", "f".repeat(62)));
    errors(pool);
    let field = pool.field("secp256k1").unwrap().with_smallest_shard(1 << 12);
    for count in lengths.iter().flat_map(|&length| [length - 1, length + 1]) {
        operations(&field, &sample::<ark_secp256k1::Fq>(count, 4), &sample(count, 5));
    }
}

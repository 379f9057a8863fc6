//! Scalar multiplication with each of this CPU's instruction sets, against big integers.

mod integers;

use gpupool_kernels::curve::{SECP256K1_GENERATOR, SECP256K1_PRIME};
use gpupool_kernels::field::cpu::Multiplier;
use gpupool_kernels::modular::U256;
use gpupool_kernels::scalar::cpu::{multiply_generator, multiply_points};
use gpupool_kernels::scalar::{Affine, ORDER, compress};
use integers::{big, narrow};
use num_bigint::BigUint;

type Point = Option<[BigUint; 2]>;

fn from_hex(digits: &str) -> U256 {
    narrow(&BigUint::parse_bytes(digits.as_bytes(), 16).unwrap())
}

fn add(a: &Point, b: &Point) -> Point {
    let (Some([x1, y1]), Some([x2, y2])) = (a, b) else { return a.clone().or(b.clone()) };
    let p = &big(SECP256K1_PRIME);
    let (rise, run) = if x1 == x2 { (x1 * x1 * 3u8, y1 + y2) } else { (y2 + p - y1, x2 + p - x1) };
    let slope = rise * run.modinv(p)? % p;
    let x = (&slope * &slope + p + p - x1 - x2) % p;
    let y = (slope * (x1 + p - &x) + p - y1) % p;
    Some([x, y])
}

fn times(scalar: U256, point: Affine) -> Option<Affine> {
    let point = Some(point.map(big));
    let step = |sum: Point, bit| {
        let twice = add(&sum, &sum);
        if scalar.bit(bit) { add(&twice, &point) } else { twice }
    };
    (0..scalar.bits()).rev().fold(None, step).map(|[x, y]| [narrow(&x), narrow(&y)])
}

fn uncompressed([x, y]: Affine) -> Vec<u8> {
    [4].into_iter().chain([y, x].map(U256::to_le_bytes).concat().into_iter().rev()).collect()
}

/// Scalars around 0, 2^128, lambda and the order, shuffled among random ones so that neighbouring lanes differ.
fn scalars() -> Vec<U256> {
    let mut random = fastrand::Rng::with_seed(1);
    let near = |center: U256| {
        (0..40).map(move |step| center.overflowing_add(step.into()).0.overflowing_sub(20.into()).0)
    };
    let lambda = from_hex("5363ad4cc05c30e0a5261c028812645a122e22ea20816678df02967c1b23bd72");
    let mut scalars: Vec<_> = [U256::ZERO, ORDER, lambda, U256::from_limbs([0, 0, 1, 0])]
        .into_iter()
        .flat_map(near)
        .collect();
    scalars.extend((0..143).map(|_| U256::from_limbs([(); 4].map(|()| random.u64(..)))));
    random.shuffle(&mut scalars);
    scalars
}

#[test]
fn the_table_and_the_windows_give_the_generators_multiples() {
    let scalars = scalars();
    let reference: Vec<_> =
        scalars[..12].iter().map(|&it| times(it, SECP256K1_GENERATOR)).collect();
    let expected = multiply_generator(Multiplier::best(), &scalars);
    assert_eq!(expected[..12], reference);
    for (multiplier, len) in
        Multiplier::available().flat_map(|it| [0, 1, 2, 9, 303].map(|len| (it, len)))
    {
        let forms = compress(SECP256K1_GENERATOR).repeat(len);
        assert_eq!(multiply_generator(multiplier, &scalars[..len]), expected[..len]);
        assert_eq!(multiply_points(multiplier, &scalars[..len], &forms).unwrap(), expected[..len]);
    }
}

#[test]
fn a_compressed_point_is_read_back_as_itself() {
    let points = multiply_generator(Multiplier::best(), &scalars());
    let forms: Vec<_> = points.iter().flat_map(|point| point.map_or([0; 33], compress)).collect();
    for multiplier in Multiplier::available() {
        let ones = vec![U256::ONE; points.len()];
        assert_eq!(multiply_points(multiplier, &ones, &forms).unwrap(), points);
    }
}

#[test]
fn points_near_the_ends_of_the_field_multiply_in_any_mix_of_forms() {
    let p = &big(SECP256K1_PRIME);
    let lift = |x: BigUint| {
        let right = (x.pow(3) + 7u8) % p;
        let y = right.modpow(&((p + 1u8) / 4u8), p);
        (&y * &y % p == right).then(|| [narrow(&x), narrow(&y)])
    };
    let points: Vec<_> = (1..12u8).flat_map(|step| [step.into(), p - step]).map(lift).collect();
    let scalars = &scalars()[..points.len()];
    let (mut forms, mut expected) = (Vec::new(), Vec::new());
    for (row, (point, &scalar)) in points.iter().zip(scalars).enumerate() {
        forms.extend(point.map_or(vec![], |it| {
            if row % 3 == 0 { uncompressed(it) } else { compress(it).into() }
        }));
        forms.resize(65 * (row + 1), 0);
        expected.push(point.and_then(|point| times(scalar, point)));
    }
    assert!((5..20).contains(&expected.iter().flatten().count()));
    for multiplier in Multiplier::available() {
        assert_eq!(multiply_points(multiplier, scalars, &forms).unwrap(), expected);
    }
}

#[test]
fn the_first_form_that_is_no_point_is_named() {
    let ([x, y], good) = (SECP256K1_GENERATOR, uncompressed(SECP256K1_GENERATOR));
    let tagged = |tag: u8, point| [&[tag], &uncompressed(point)[1..]].concat();
    let past_the_prime = SECP256K1_PRIME.overflowing_add(U256::ONE).0;
    let x_of_one = from_hex("1fe1e5ef3fceb5c135ab7741333ce5a6e80d68167653f6b2b24bcbcfaaaff507");
    let bad = [
        tagged(2, [5.into(), U256::ZERO]),
        tagged(2, [past_the_prime, U256::ZERO]),
        tagged(4, [x_of_one, past_the_prime]),
        tagged(2, [x, y]),
        tagged(4, [y, x]),
        tagged(4, [U256::ZERO; 2]),
        tagged(6, [x, y]),
        tagged(0, [x, U256::ZERO]),
    ];
    for multiplier in Multiplier::available() {
        for (bad, row) in bad.iter().zip((0..).step_by(3)) {
            let forms = [good.repeat(row), bad.repeat(2), good.clone()].concat();
            assert_eq!(multiply_points(multiplier, &vec![U256::ONE; row + 3], &forms), Err(row));
        }
    }
}

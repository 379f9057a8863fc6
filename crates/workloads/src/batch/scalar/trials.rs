//! The scalar multiplication's cases for `gpupool selftest` and `gpupool bench`.

use gpupool_kernels::scalar::{ORDER, POINT_BYTES, big_endian, reduce};
use gpupool_runtime::buffer::Buffer;
use gpupool_runtime::{Error, Pool, Processor, Result};
use secp256k1::{PublicKey, Scalar, SecretKey};

use super::job::ScalarJob;
use super::{OFF_THE_CURVE, Products};
use crate::batch::bytes;
use crate::batch::trials::{ask, expect, random_bytes, rate, rows_in_place, run};
use crate::{Check, Measurement};

/// One product by libsecp256k1, unless the point is not on the curve. With no point, it is the generator.
fn plain(scalar: &[u8], point: Option<&[u8; POINT_BYTES]>) -> Option<[u8; POINT_BYTES]> {
    let mut scalar = reduce(big_endian(|index| scalar[index])).to_le_bytes();
    scalar.reverse();
    let product = match point {
        None => SecretKey::from_secret_bytes(scalar).ok().map(|key| key.public_key()),
        Some(point) if *point == [0; POINT_BYTES] => None,
        Some(point) => {
            // The library refuses only a product of infinity.
            PublicKey::from_slice(point).ok()?.mul_tweak(&Scalar::from_be_bytes(scalar).ok()?).ok()
        }
    };
    Some(product.map_or([0; POINT_BYTES], |point| point.serialize()))
}

pub(super) fn ask_known_question(processor: &Processor) -> Result<()> {
    let scalar = random_bytes(32);
    let point = plain(&scalar, None).expect("the generator is on the curve");
    ask(ScalarJob { width: None }.runner(processor)?, 1, &[&scalar], &point)?;
    let product = plain(&scalar, Some(&point)).expect("so is its multiple");
    // A CPU's vectors take no fewer rows than these.
    let [scalars, points, products] = [&scalar[..], &point, &product].map(|row| row.repeat(4));
    ask(ScalarJob { width: Some(33) }.runner(processor)?, 4, &[&scalars, &points], &products)
}

pub(super) fn selftest(pool: &Pool) -> Vec<Check> {
    // Around 0, the order and 2^256, and then at random.
    let edge = |step: u64| {
        [0.into(), ORDER].map(|it| it.overflowing_add(step.into()).0.overflowing_sub(20.into()).0)
    };
    let edges = (0..40).flat_map(edge).flat_map(|scalar| scalar.to_le_bytes().into_iter().rev());
    let scalars: Vec<u8> = edges.chain(random_bytes(32 * 220)).collect();
    let products = || Products::new(bytes(Buffer::from_vec(scalars.clone()), [300, 32]));
    let multiples: Vec<_> = scalars.chunks(32).filter_map(|scalar| plain(scalar, None)).collect();
    let mut points: Vec<_> = multiples.iter().rev().copied().collect();
    // Only values near the field's ends take a product's last subtraction, or carry into it.
    for (point, x) in points[100..].iter_mut().zip([1u16, 2, 3, 1626]) {
        *point = [0; POINT_BYTES];
        [point[0], point[31], point[32]] = [2 + x as u8 % 2, (x >> 8) as u8, x as u8];
    }
    let expected: Vec<_> = scalars
        .chunks(32)
        .zip(&points)
        .filter_map(|(scalar, point)| plain(scalar, Some(point)))
        .collect();
    let check = |products: Result<Products>, expected: &[[u8; 33]]| {
        expect(run(pool, products?.prepare()?)?.buffer(), expected.as_flattened())
    };
    let (generator, others) =
        (check(Ok(products()), &multiples), check(products().with_forms(&points), &expected));
    points[123] = std::array::from_fn(|index| [2, 0, 5][index.div_ceil(31).min(2)]);
    let refusal = match check(products().with_forms(&points), &expected) {
        Err(error) if error == Error::input(OFF_THE_CURVE).at("point 123") => Ok(()),
        other => other.and(Err(Error::device("it took the point"))),
    };
    [("the generator", generator), ("other points", others), ("a point off the curve", refusal)]
        .map(|(case, outcome)| Check { case: format!("scalar-mul, {case}"), outcome })
        .into()
}

pub(super) fn bench(pool: &Pool) -> Result<Vec<Measurement>> {
    let (many, scalars) = (rows_in_place(pool, 1 << 21, 32)?, rows_in_place(pool, 1 << 20, 32)?);
    let points = run(pool, Products::new(scalars.clone()).prepare()?)?;
    let rates = [
        ("the generator", rate(pool, || Products::new(many.clone()).prepare())?),
        (
            "compressed points",
            rate(pool, || Products::new(scalars.clone()).with_points(points.clone()).prepare())?,
        ),
    ];
    Ok(rates
        .map(|(case, rate)| Measurement {
            case: format!("scalar-mul, {case}"),
            rate,
            unit: "points/s",
        })
        .into())
}

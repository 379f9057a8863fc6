//! The scalar multiplication's cases for `gpupool selftest` and `gpupool bench`.

use gpupool_kernels::scalar::ORDER;
use gpupool_runtime::buffer::Buffer;
use gpupool_runtime::{Error, Pool, Processor, Result};

use super::job::{ScalarJob, plain};
use super::{OFF_THE_CURVE, Products};
use crate::batch::bytes;
use crate::batch::trials::{ask, expect, random_bytes, rate, rows_in_place, run};
use crate::{Check, Measurement};

pub(super) fn ask_known_question(processor: &Processor) -> Result<()> {
    let scalar = random_bytes(32);
    let point = plain(&scalar, None).expect("the generator is on the curve");
    ask(ScalarJob { width: None }.runner(processor)?, &[&scalar], &point)?;
    let product = plain(&scalar, Some(&point)).expect("so is its multiple");
    ask(ScalarJob { width: Some(33) }.runner(processor)?, &[&scalar, &point], &product)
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
    let (many, scalars) = (rows_in_place(pool, 1 << 21, 32)?, rows_in_place(pool, 1 << 19, 32)?);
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

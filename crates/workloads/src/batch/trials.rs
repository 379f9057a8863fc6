//! What the batches' self-tests and benchmarks share.

use gpupool_runtime::buffer::{Buffer, Output, Place};
use gpupool_runtime::{Cancel, Chunk, Error, Options, Pool, Result, Runner};

use super::{Prepared, bytes};
use crate::table::Array;

pub(super) fn random_bytes(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(len as u64).fill(&mut bytes);
    bytes
}

pub(super) fn expect(found: &Buffer, expected: &[u8]) -> Result<()> {
    match found.to_host()?.as_host() == Some(expected) {
        true => Ok(()),
        false => Err(Error::device("its answer differs from the reference")),
    }
}

/// Has a runner answer for some rows.
pub(super) fn ask(
    mut runner: Box<dyn Runner>,
    rows: u128,
    inputs: &[&[u8]],
    expected: &[u8],
) -> Result<()> {
    let inputs = inputs.iter().map(|input| Buffer::from_vec(input.to_vec())).collect();
    let outputs = vec![Output::allocate(Place::Host, expected.len())?];
    let chunk = Chunk { units: 0..rows, inputs, outputs, ..Chunk::default() };
    runner.run(&chunk, &Cancel::default())?;
    expect(chunk.outputs[0].buffer(), expected)
}

pub(super) fn run(pool: &Pool, batch: Prepared) -> Result<Array> {
    batch.run(pool, None, &Options::unsaved())?.0.ok_or_else(Error::interrupted)
}

/// Random rows on the pool's GPU, or a sixty-fourth as many on the host if it has none.
pub(super) fn rows_in_place(pool: &Pool, rows: usize, width: usize) -> Result<Array> {
    let (place, rows) = pool
        .local_gpus()
        .first()
        .map_or((Place::Host, rows / 64), |(_, gpu)| (Place::Cuda(gpu.card()), rows));
    Ok(bytes(Buffer::from_vec(random_bytes(rows * width)).copy_to(place)?, [rows, width]))
}

/// The rows a second of the middle one of some runs.
pub(super) fn rate(pool: &Pool, batch: impl Fn() -> Result<Prepared>) -> Result<f64> {
    let mut rows = 0;
    let seconds = crate::timing::median_seconds(7, || {
        run(pool, batch()?).inspect(|it| rows = it.shape()[0])
    })?;
    Ok(rows as f64 / seconds)
}

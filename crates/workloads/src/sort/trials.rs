//! The sort's reference, and its cases for `gpupool selftest`, `gpupool bench` and a device's first job.

use gpupool_runtime::buffer::{Buffer, Output, Place};
use gpupool_runtime::{Cancel, Chunk, Error, Options, Pool, Processor, Result};

use super::Sort;
use super::job::{ELEMENTS, SortJob};
use crate::table::Array;
use crate::{Check, Element, Measurement};

/// Seeded keys, whose bits are `shape(random)`.
fn sample(element: Element, count: usize, shape: impl Fn(u64) -> u64) -> Result<Array> {
    let (mut keys, mut random) =
        (Output::allocate(Place::Host, count * element.size())?, fastrand::Rng::with_seed(9));
    let mut next = || shape(random.u64(..));
    match element.size() {
        4 => bytemuck::cast_slice_mut(keys.host_bytes()).fill_with(|| (next() >> 32) as u32),
        _ => bytemuck::cast_slice_mut(keys.host_bytes()).fill_with(next),
    }
    Ok(Array { buffer: keys.buffer().clone(), element, shape: [count, 1] })
}

/// Mostly bits that tie as floats or lie at the ends of a type's range: zeros and NaNs of both signs.
fn awkward(random: u64) -> u64 {
    [0, 1 << 63, u64::MAX, u64::MAX >> 1, random | 0x7ff8 << 48, random][random as usize % 6]
}

/// The output that comparing the keys as numbers gives.
fn reference(keys: &Array, sort: Sort) -> Vec<u8> {
    let (element, all) = (keys.element, keys.buffer.host_bytes());
    let key = |index: usize| &all[index * element.size()..][..element.size()];
    let number = |index| (element.integer(key(index)), element.real(key(index)));
    let mut indices: Vec<usize> = (0..keys.shape[0]).collect();
    indices.sort_by(|&a, &b| {
        let (a, b) = (number(a), number(b));
        a.partial_cmp(&b).unwrap_or(a.1.is_nan().cmp(&b.1.is_nan()))
    });
    match sort {
        Sort::Keys => indices.into_iter().flat_map(key).copied().collect(),
        Sort::Indices => {
            indices.into_iter().flat_map(|index| (index as i64).to_ne_bytes()).collect()
        }
    }
}

fn compare(keys: &Array, sort: Sort, output: &Buffer) -> Result<()> {
    let is_right = output.to_host()?.host_bytes() == reference(keys, sort);
    is_right
        .ok_or_else(|| Error::device(format!("{} keys came out in the wrong order", keys.shape[0])))
}

pub(super) fn ask_known_question(processor: &Processor) -> Result<()> {
    let keys = sample(Element::F32, 200, awkward)?;
    let output = Output::allocate(Place::Host, 8 * keys.shape[0])?;
    let indices = output.buffer().clone();
    let chunk =
        Chunk { inputs: vec![keys.buffer.clone()], outputs: vec![output], ..Chunk::default() };
    SortJob::new(keys.element, Sort::Indices)?
        .runner(processor)?
        .run(&chunk, &Cancel::default())?;
    compare(&keys, Sort::Indices, &indices)
}

fn cases(elements: &[Element]) -> impl Iterator<Item = (Element, Sort, String)> {
    elements.iter().flat_map(|&element| {
        [(Sort::Keys, "sort"), (Sort::Indices, "argsort")]
            .map(|(sort, name)| (element, sort, format!("{name} {}", element.name())))
    })
}

pub(super) fn selftest(pool: &Pool) -> Vec<Check> {
    let check = |(element, sort, case): (Element, Sort, String)| {
        // Less than a tile, whole tiles of every kernel, and more than one thread takes.
        let outcome = [1, 1000, 24_576, 40_001].into_iter().try_for_each(|count| {
            let keys = sample(element, count, awkward)?;
            compare(&keys, sort, &sort.to_memory(pool, &keys, None, &Options::unsaved())?.0.buffer)
        });
        Check { case, outcome }
    };
    cases(&ELEMENTS).map(check).collect()
}

pub(super) fn bench(pool: &Pool) -> Result<Vec<Measurement>> {
    let gpu = pool.local_gpus().pop().map(|(_, gpu)| gpu);
    let place = gpu.as_ref().map_or(Place::Host, |gpu| Place::Cuda(gpu.card()));
    let bytes = gpu.map_or(1 << 26, |gpu| (gpu.card().memory_bytes() as usize / 16).min(1 << 30));
    let measure = |(element, sort, case): (Element, Sort, String)| {
        let bits = (bytes / element.size()).ilog2();
        let keys = Array::concatenate(&[sample(element, 1 << bits, |random| random)?], place)?;
        let seconds = crate::timing::median_seconds(5, || {
            sort.to_memory(pool, &keys, None, &Options::unsaved())
        })?;
        let rate = f64::from(1 << bits) / seconds;
        Ok(Measurement { case: format!("{case}, 2^{bits} keys"), rate, unit: "keys/s" })
    };
    cases(&[Element::U32, Element::F32, Element::U64, Element::F64]).map(measure).collect()
}

//! The hashes' cases for `gpupool selftest` and `gpupool bench`.

use gpupool_runtime::buffer::Buffer;
use gpupool_runtime::{Cancel, Pool, Processor, Result};

use super::job::HashJob;
use super::{Algorithm, Hash, Messages, cpu};
use crate::batch::bytes;
use crate::batch::trials::{ask, expect, random_bytes, rate, rows_in_place, run};
use crate::{Check, Measurement};

const ALGORITHMS: [Algorithm; 2] = [Algorithm::Blake3, Algorithm::Shake256];

/// Lengths at which some path changes. Each is tried with the ones beside it.
const EDGES: [usize; 14] =
    [1, 16, 64, 128, 136, 272, 1024, 2048, 3072, 7168, 1 << 16, 9 << 13, 1 << 18, 3 << 18];

fn reference<'a>(hash: Hash, rows: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let digest = |row| {
        let mut digest = vec![0; hash.length];
        cpu::plain(hash.algorithm, (row, &mut digest), None, &Cancel::default());
        digest
    };
    rows.flat_map(digest).collect()
}

pub(super) fn ask_known_question(processor: &Processor) -> Result<()> {
    ALGORITHMS.map(Hash::new).into_iter().try_for_each(|hash| {
        ask(
            HashJob { hash, width: Some(3) }.runner(processor)?,
            1,
            &[b"abc"],
            &reference(hash, [&b"abc"[..]].into_iter()),
        )
    })
}

pub(super) fn selftest(pool: &Pool) -> Vec<Check> {
    let lengths = || EDGES.into_iter().flat_map(|edge| [edge - 1, edge, edge + 1]);
    let mixed = |hash: Hash| {
        let rows: Vec<_> = lengths().chain(0..150).map(random_bytes).collect();
        let found = run(pool, hash.of(Messages::copied(&rows))?)?;
        expect(found.buffer(), &reference(hash, rows.iter().map(|row| &row[..])))
    };
    let equal = |hash: Hash, width: usize| {
        let data = random_bytes(3 * width);
        let found = run(
            pool,
            hash.of(Messages::rows(bytes(Buffer::from_vec(data.clone()), [3, width]))?)?,
        )?;
        expect(found.buffer(), &reference(hash, (0..3).map(|row| &data[row * width..][..width])))
    };
    let checks = |algorithm| {
        let (hash, name) = (Hash::new(algorithm), format!("hash, {algorithm:?}").to_lowercase());
        let outputs = [1, 32, 64, 65, 136, 137, 320]
            .into_iter()
            .try_for_each(|length| mixed(Hash { length, ..hash }));
        [
            Check { case: format!("{name}, mixed lengths"), outcome: outputs },
            Check {
                case: format!("{name}, equal lengths"),
                outcome: lengths().try_for_each(|width| equal(hash, width)),
            },
            Check {
                case: format!("{name}, long digests"),
                outcome: equal(Hash { length: 70_000, ..hash }, 5),
            },
        ]
    };
    ALGORITHMS.into_iter().flat_map(checks).collect()
}

pub(super) fn bench(pool: &Pool) -> Result<Vec<Measurement>> {
    let measure = |(algorithm, rows, width): (Algorithm, usize, usize)| {
        let rows = rows_in_place(pool, rows, width)?;
        let rate = rate(pool, || Hash::new(algorithm).of(Messages::rows(rows.clone())?))?;
        Ok(Measurement {
            case: format!("hash {algorithm:?}, rows of {width} bytes").to_lowercase(),
            rate,
            unit: "rows/s",
        })
    };
    let [blake3, shake256] = ALGORITHMS;
    [
        (blake3, 1 << 24, 64),
        (blake3, 1 << 18, 4096),
        (shake256, 1 << 25, 16),
        (shake256, 1 << 18, 4096),
    ]
    .into_iter()
    .map(measure)
    .collect()
}

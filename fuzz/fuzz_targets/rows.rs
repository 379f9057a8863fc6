//! Files of rows: CSV, `.npy`, lines, hexadecimal lines, and scalars with SEC1 points.
#![no_main]

use std::path::Path;

use gpupool::*;
use gpupool_fuzz::*;
use gpupool_workloads::rows::RowRequest;

fn table(choice: u8, path: &Path) -> Option<()> {
    let columns = Columns {
        features: (choice & 8 != 0).then(|| vec!["1".into(), "0".into()]),
        label: (choice & 16 != 0).then(|| "label".into()),
        header: (choice & 32 != 0).then_some(choice & 64 != 0),
    };
    read_table(path, &columns)
}

fn hash(path: &Path, messages: Result<Messages>) -> Option<Vec<u8>> {
    let hash = Hash::new(Algorithm::Blake3).of(accepted_from(path, messages)?);
    let (digests, _) = accepted(accepted(hash)?.run(&POOL, None, &Options::unsaved()))?;
    Some(digests.unwrap().as_slice().unwrap().to_vec())
}

fn check(choice: u8, bytes: &[u8]) -> Option<()> {
    // Parquet and Arrow have a target of their own.
    if [&b"PAR1"[..], b"ARROW1", &[0xff; 4]].iter().any(|magic| bytes.starts_with(magic)) {
        return None;
    }
    let (path, options) = (&file("rows", bytes), &Options::unsaved());
    match choice & 7 {
        0 | 1 => table(choice, path)?,
        2 => {
            let table = Table::open(path, &Columns::default(), &silent());
            hash(path, table.and_then(Messages::rows))?;
        }
        3 => {
            let sort = FileSort { sort: Sort::Keys, input: path, output: &vacant("sorted.npy") };
            drop(accepted_from(path, sort.run(&POOL, options))?);
        }
        4 => {
            let files = Files { input: path, columns: &Columns::default(), output: &vacant("out") };
            let request = Encode::new(2, Encoding::Amplitude);
            let job = request.file_job(&POOL, files, &options.checkpoint);
            drop(accepted_from(path, job.and_then(|job| job.run(options)))?);
        }
        5 | 6 => {
            let read = |path: &Path| match choice & 7 {
                5 => hash(path, Messages::lines(path)),
                _ => hash(path, Messages::hex_lines(path)),
            };
            assert_eq!(read(path), read(&file("crlf", with_crlf(bytes)?)));
        }
        _ => {
            let (scalars, points) = part(bytes);
            let (scalars, points) = (file("scalars", scalars), points.map(|it| file("points", it)));
            let batch = Products::read(&scalars, points.as_deref()).and_then(Products::prepare);
            let ran = batch.and_then(|batch| batch.run(&POOL, None, options));
            accepted_from(path.parent().unwrap(), ran)?;
        }
    }
    Some(())
}

fn seeds() -> Vec<(u8, Vec<u8>)> {
    let point = "0279be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798";
    vec![
        (0, include_bytes!("../../examples/options.csv").into()),
        (16, "A title\n\n;x;label\r\n0;1,5;\"a b\"\r\n1;\u{2212}2;c\r\n;;\r\n".into()),
        (16, "# x label\n0.5 1\n1e3 2\n".into()),
        (8, "\"a\",\"b\"\n\"1\",2,3\n\"2\",4,5\n".into()),
        (0, include_bytes!("../../crates/gpupool/tests/v1/states.npy").into()),
        (2, npy("|u1", "True", "(2, 3)", b"abcdef")),
        (3, npy(">f4", "False", "(3,)", b"twelve bytes")),
        (4, npy("<f2", "True", "(2, 2)", b"abcdefgh")),
        (4, include_bytes!("../../crates/gpupool/tests/v1/rows.csv").into()),
        (5, "\u{feff}one\n\nthree".into()),
        (6, "# note\n0x01\n\n\"ABcd\";\n".into()),
        (7, join("1\n0xff\n", format!("{point}\n00\n"))),
    ]
}

libfuzzer_sys::fuzz_target!(init: sow("rows", &seeds()), |input: &[u8]| {
    input.split_first().and_then(|(choice, rest)| check(*choice, rest));
});

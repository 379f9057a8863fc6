//! Parquet and Arrow files.
#![no_main]

use std::sync::Arc;

use arrow_array::types::{Float32Type, Int8Type};
use arrow_array::{ArrayRef, DictionaryArray, Float64Array, ListArray, RecordBatch};
use arrow_ipc::writer::{FileWriter, StreamWriter};
use gpupool::Columns;
use gpupool_fuzz::*;
use parquet::arrow::ArrowWriter;

fn seeds() -> Vec<(u8, Vec<u8>)> {
    let lists = [[1.0, 2.0], [3.0, 4.0]].map(|row| Some(row.map(Some)));
    let columns: [(_, ArrayRef); 3] = [
        ("x", Arc::new(Float64Array::from(vec![0.5, -1.0]))),
        ("list", Arc::new(ListArray::from_iter_primitive::<Float32Type, _, _>(lists))),
        ("label", Arc::new(DictionaryArray::<Int8Type>::from_iter(["cat", "dog"]))),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    macro_rules! written {
        ($writer:expr) => {{
            let mut writer = $writer.unwrap();
            writer.write(&batch).unwrap();
            (1, writer.into_inner().unwrap())
        }};
    }
    vec![
        written!(ArrowWriter::try_new(Vec::new(), batch.schema(), None)),
        written!(FileWriter::try_new(Vec::new(), &batch.schema())),
        written!(StreamWriter::try_new(Vec::new(), &batch.schema())),
    ]
}

fn start() {
    sow("columns", &seeds());
    // libFuzzer's hook would also abort at the panics of Arrow's readers, which gpupool catches.
    std::panic::set_hook(Box::new(|panic| eprintln!("{panic}")));
}

libfuzzer_sys::fuzz_target!(init: start(), |input: &[u8]| {
    if let [choice, bytes @ ..] = input {
        let label = (choice & 1 != 0).then(|| "label".into());
        read_table(&file("columns", bytes), &Columns { label, ..Columns::default() });
    }
});

//! Parquet and Arrow files, whose features are numbers or lists of numbers.

use std::io::BufReader;
use std::ops::Range;
use std::path::{Path, PathBuf};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, UInt8Array};
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_schema::{ArrowError, DataType, SchemaRef};
use gpupool_runtime::{Error, Observer, Result};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::columns::find;
use super::convert::{Line, copy_line, float_for};
use super::file::open;
use super::stream::{BLOCK_BYTES, Block, Stream};
use super::{Columns, Labels};
use crate::Element;
use crate::text::show;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Container {
    Parquet,
    /// Arrow's file format, also known as Feather.
    File,
    Stream,
}

type Batches = Box<dyn Iterator<Item = Result<Vec<ArrayRef>>> + Send>;

#[derive(Clone)]
pub(super) struct ArrowFile {
    path: PathBuf,
    container: Container,
    schema: SchemaRef,
}

/// One column's part in a row.
#[derive(Clone)]
struct Feature {
    name: String,
    element: Element,
    /// Its places in the row.
    places: Range<usize>,
}

pub(super) fn unreadable(why: impl std::fmt::Display) -> Error {
    Error::input(format!("the file is damaged, cut off or of an unknown kind: {why}"))
}

/// Arrow's readers panic on some damaged files.
pub(super) fn guard<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    let read = std::panic::AssertUnwindSafe(read);
    std::panic::catch_unwind(read).unwrap_or_else(|_| Err(unreadable("its reader gave up")))
}

fn element_of(kind: &DataType) -> Option<Element> {
    Some(match kind {
        DataType::Boolean | DataType::UInt8 => Element::U8,
        DataType::Int8 => Element::I8,
        DataType::Int16 => Element::I16,
        DataType::Int32 => Element::I32,
        DataType::Int64 => Element::I64,
        DataType::UInt16 => Element::U16,
        DataType::UInt32 => Element::U32,
        DataType::UInt64 => Element::U64,
        DataType::Float16 => Element::F16,
        DataType::Float32 => Element::F32,
        DataType::Float64 => Element::F64,
        _ => return None,
    })
}

type OfRow<'a> = Box<dyn Fn(usize) -> Range<usize> + 'a>;

/// A column's numbers, and which of them each row has.
fn cells(column: &ArrayRef) -> (&ArrayRef, OfRow<'_>) {
    if let Some(list) = column.as_list_opt::<i32>() {
        (
            list.values(),
            Box::new(|row| list.offsets()[row] as usize..list.offsets()[row + 1] as usize),
        )
    } else if let Some(list) = column.as_list_opt::<i64>() {
        (
            list.values(),
            Box::new(|row| list.offsets()[row] as usize..list.offsets()[row + 1] as usize),
        )
    } else if let Some(list) = column.as_fixed_size_list_opt() {
        let size = list.value_length() as usize;
        (list.values(), Box::new(move |row| row * size..(row + 1) * size))
    } else {
        (column, Box::new(|row| row..row + 1))
    }
}

/// Calls `read` with the bytes of an array of numbers.
fn with_bytes<T>(values: &ArrayRef, element: Element, read: impl FnOnce(&[u8]) -> T) -> T {
    let data = match values.as_boolean_opt() {
        Some(flags) => {
            UInt8Array::from_iter_values(flags.values().iter().map(u8::from)).into_data()
        }
        None => values.to_data(),
    };
    read(&data.buffers()[0][data.offset() * element.size()..])
}

impl ArrowFile {
    pub fn open(path: &Path, container: Container) -> Result<Self> {
        let schema = match container {
            Container::Parquet => ParquetRecordBatchReaderBuilder::try_new(open(path)?)
                .map_err(unreadable)?
                .schema()
                .clone(),
            Container::File => {
                let file = open(path)?;
                super::arrow_footer::check(&file)?;
                FileReader::try_new(file, None).map_err(unreadable)?.schema()
            }
            Container::Stream => {
                StreamReader::try_new(open(path)?, None).map_err(unreadable)?.schema()
            }
        };
        Ok(Self { path: path.into(), container, schema })
    }

    fn names(&self) -> Vec<String> {
        self.schema.fields().iter().map(|field| field.name().clone()).collect()
    }

    fn pandas_indices(&self) -> Option<Vec<String>> {
        let pandas: serde_json::Value =
            serde_json::from_str(self.schema.metadata().get("pandas")?).ok()?;
        Some(
            pandas["index_columns"]
                .as_array()?
                .iter()
                .filter_map(|name| Some(name.as_str()?.into()))
                .collect(),
        )
    }

    /// The `columns`, at most `size` rows at a time, and the row, at most `first`, that they start at.
    fn batches(&self, columns: &[usize], first: u64, size: usize) -> Result<(u64, Batches)> {
        let mut sorted = columns.to_vec();
        sorted.sort_unstable();
        sorted.dedup();
        let order: Vec<usize> =
            columns.iter().map(|column| sorted.partition_point(|other| other < column)).collect();
        let file = open(&self.path)?;
        let (first, batches): (
            _,
            Box<dyn Iterator<Item = Result<RecordBatch, ArrowError>> + Send>,
        ) = match self.container {
            Container::Parquet => {
                let builder = ParquetRecordBatchReaderBuilder::try_new(file).map_err(unreadable)?;
                let mask = ProjectionMask::roots(builder.parquet_schema(), sorted);
                let builder = builder.with_projection(mask).with_batch_size(size);
                let builder = if first > 0 { builder.with_offset(first as usize) } else { builder };
                (first, Box::new(builder.build().map_err(unreadable)?))
            }
            Container::File => (
                0,
                Box::new(
                    FileReader::try_new(BufReader::new(file), Some(sorted)).map_err(unreadable)?,
                ),
            ),
            Container::Stream => (
                0,
                Box::new(
                    StreamReader::try_new(BufReader::new(file), Some(sorted))
                        .map_err(unreadable)?,
                ),
            ),
        };
        let cut = move |batch: Result<RecordBatch, ArrowError>| match batch {
            Err(why) => vec![Err(unreadable(why))],
            Ok(batch) => (0..batch.num_rows())
                .step_by(size)
                .map(|start| {
                    Ok(order
                        .iter()
                        .map(|&k| batch.column(k).slice(start, size.min(batch.num_rows() - start)))
                        .collect())
                })
                .collect(),
        };
        let mut batches = batches;
        let guarded = std::iter::from_fn(move || {
            guard(|| Ok(batches.next().map(&cut))).unwrap_or_else(|why| Some(vec![Err(why)]))
        });
        Ok((first, Box::new(guarded.flatten())))
    }

    fn count_rows(&self, column: usize) -> Result<u64> {
        if self.container == Container::Parquet {
            let builder =
                ParquetRecordBatchReaderBuilder::try_new(open(&self.path)?).map_err(unreadable)?;
            return Ok(builder
                .metadata()
                .row_groups()
                .iter()
                .map(|group| group.num_rows().max(0) as u64)
                .sum());
        }
        self.batches(&[column], 0, usize::MAX)?.1.map(|batch| Ok(batch?[0].len() as u64)).sum()
    }

    /// The rows, their width and type, and their stream. The first row decides a list's length.
    pub fn stream(
        self,
        columns: &Columns,
        observer: &Observer,
    ) -> Result<(u64, usize, Element, Stream)> {
        let chosen =
            columns.choose(&self.names(), &self.pandas_indices().unwrap_or_default(), observer)?;
        let first_row = self.batches(&chosen, 0, 1)?.1.next().transpose()?;
        let (mut features, mut width) = (Vec::new(), 0);
        for (index, field) in chosen.iter().map(|&column| self.schema.field(column)).enumerate() {
            let (name, kind) = (show(field.name()), field.data_type());
            let element = element_of(match kind {
                DataType::List(item)
                | DataType::LargeList(item)
                | DataType::FixedSizeList(item, _) => item.data_type(),
                plain => plain,
            });
            let not_numbers = || {
                Error::input(format!(
                    "column {name} holds {kind}, not numbers: name it as the label, or choose the columns"
                ))
            };
            let element = element.ok_or_else(not_numbers)?;
            let count = first_row.as_ref().map_or(1, |row| cells(&row[index]).1(0).len());
            if count == 0 {
                return Err(Error::input(format!("column {name} is null or empty")).at("row 0"));
            }
            features.push(Feature { name, element, places: width..width + count });
            width += count;
        }
        let single = features.iter().all(|feature| float_for(feature.element) == Element::F32);
        let float = if single { Element::F32 } else { Element::F64 };
        let (rows, row_bytes) = (self.count_rows(chosen[0])?, width * float.size());
        // With many columns, each batch has a cost for each, so it gets more rows.
        let size = (BLOCK_BYTES / row_bytes).max(if chosen.len() == width { 256 } else { 1 });
        let open = move |first| {
            let ((first, batches), features) =
                (self.batches(&chosen, first, size)?, features.clone());
            Ok((
                first,
                Box::new(batches.map(move |batch| Ok(decode(&batch?, &features, float, row_bytes))))
                    as _,
            ))
        };
        Ok((rows, width, float, Stream::new(Box::new(open), row_bytes)))
    }

    pub fn labels(&self, label: &str) -> Result<Labels> {
        let column = find(&self.names(), label)?;
        let kind = match self.schema.field(column).data_type() {
            DataType::Dictionary(_, values) => values,
            plain => plain,
        };
        let mut labels = match element_of(kind) {
            Some(Element::F16 | Element::F32 | Element::F64) => Labels::Floats(Vec::new()),
            Some(_) => Labels::Integers(Vec::new()),
            None => Labels::Texts(Vec::new()),
        };
        let mut rows = 0;
        for batch in self.batches(&[column], 0, 1 << 16)?.1 {
            let values = &batch?[0];
            if let Some(null) =
                values.logical_nulls().and_then(|nulls| nulls.iter().position(|valid| !valid))
            {
                return Err(Error::input("the label is null").at(format!("row {}", rows + null)));
            }
            rows += values.len();
            let unpacked = values
                .as_any_dictionary_opt()
                .map(|words| arrow_select::take::take(words.values(), words.keys(), None));
            let values = &unpacked.transpose().map_err(unreadable)?.unwrap_or(values.clone());
            let element = element_of(kind).unwrap_or(Element::U8);
            let size = element.size();
            match &mut labels {
                Labels::Floats(all) => with_bytes(values, element, |bytes| {
                    all.extend(
                        bytes.chunks(size).take(values.len()).map(|cell| element.real(cell)),
                    );
                }),
                Labels::Integers(all) => with_bytes(values, element, |bytes| {
                    let fit =
                        |cell| element.integer(cell).and_then(|whole| i64::try_from(whole).ok());
                    let numbers: Option<Vec<_>> =
                        bytes.chunks(size).take(values.len()).map(fit).collect();
                    numbers
                        .map(|numbers| all.extend(numbers))
                        .ok_or_else(|| Error::input("a label is above 2^63"))
                })?,
                Labels::Texts(all) => {
                    all.extend(texts(values).ok_or_else(|| {
                        Error::input(format!("a label is a number or a text, not {kind}"))
                    })?);
                }
            }
        }
        Ok(labels)
    }
}

fn texts(column: &ArrayRef) -> Option<Vec<String>> {
    fn owned<'a>(texts: impl Iterator<Item = Option<&'a str>>) -> Vec<String> {
        texts.map(|text| text.unwrap_or_default().into()).collect()
    }
    let narrow = column.as_string_opt::<i32>().map(|texts| owned(texts.iter()));
    let wide = || column.as_string_opt::<i64>().map(|texts| owned(texts.iter()));
    narrow.or_else(wide).or_else(|| column.as_string_view_opt().map(|texts| owned(texts.iter())))
}

fn decode(batch: &[ArrayRef], features: &[Feature], float: Element, row_bytes: usize) -> Block {
    let rows = batch[0].len();
    let mut block = Block { bytes: vec![0; rows * row_bytes], problems: Vec::new() };
    // Last first, so that a row's first problem is the one that is kept.
    for (column, Feature { name, element, places }) in batch.iter().zip(features).rev() {
        let (values, of_row) = cells(column);
        with_bytes(values, *element, |bytes| {
            let from = |index: usize| Line {
                element: *element,
                first: index * element.size(),
                stride: element.size() as isize,
            };
            let to = |row: usize, stride: usize| Line {
                element: float,
                first: row * row_bytes + places.start * float.size(),
                stride: stride as isize,
            };
            let has_nulls = column.null_count() + values.null_count() > 0;
            if column.data_type() == values.data_type() && !has_nulls {
                return copy_line(rows, (bytes, from(0)), (&mut block.bytes, to(0, row_bytes)));
            }
            for (row, cells) in (0..rows).map(|row| (row, of_row(row))) {
                if has_nulls
                    && (column.is_null(row) || cells.clone().any(|cell| values.is_null(cell)))
                {
                    block.problems.push((row, Error::input(format!("column {name} has a null"))));
                } else if cells.len() != places.len() {
                    let cause = format!(
                        "column {name} has {} values, and in row 0 it has {}",
                        cells.len(),
                        places.len()
                    );
                    block.problems.push((row, Error::input(cause)));
                } else {
                    copy_line(
                        cells.len(),
                        (bytes, from(cells.start)),
                        (&mut block.bytes, to(row, float.size())),
                    );
                }
            }
        });
    }
    block.problems.sort_by_key(|(row, _)| *row);
    block
}

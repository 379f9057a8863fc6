//! Rows of numbers in text, as programs and spreadsheets write them.

use std::io::Read;
use std::path::{Path, PathBuf};

use csv::{ReaderBuilder, StringRecord, Terminator};
use encoding_rs_io::DecodeReaderBytesBuilder;
use gpupool_runtime::{Error, Observer, Result};

use super::columns::find;
use super::file::open;
use super::stream::{BLOCK_BYTES, Block, Stream};
use super::{Columns, Labels};
use crate::Element;
use crate::text::{DecimalMark, is_comment, is_number, show};

/// The layout is worked out from this many rows at most, and from rows that start in this many bytes.
const HEAD_ROWS: usize = 20;
const HEAD_BYTES: usize = 1 << 20;

/// A row that is not blank.
struct Row {
    line: u64,
    record: StringRecord,
}

impl Row {
    fn cell(&self, column: usize) -> &str {
        self.record.get(column).unwrap_or_default().trim()
    }

    fn cells(&self) -> impl Iterator<Item = &str> {
        self.record.iter().map(str::trim)
    }

    /// The cells up to the last that is not empty.
    fn width(&self) -> usize {
        self.record.len()
            - self.record.iter().rev().take_while(|cell| cell.trim().is_empty()).count()
    }
}

#[derive(Clone)]
pub(super) struct CsvFile {
    path: PathBuf,
    delimiter: u8,
    terminator: u8,
    /// Rows above the data.
    skipped: usize,
    names: Vec<String>,
}

fn text(path: &Path) -> Result<impl Read + Send + use<>> {
    Ok(DecodeReaderBytesBuilder::new()
        .encoding(Some(encoding_rs::UTF_8))
        .bom_override(true)
        .build(open(path)?))
}

/// The delimiter of the last line of the file's head, which is past any title, and the terminator.
fn marks(path: &Path) -> Result<(u8, u8)> {
    let mut head = Vec::new();
    text(path)?.take(HEAD_BYTES as u64).read_to_end(&mut head).map_err(Error::input)?;
    if head.contains(&0) {
        return Err(Error::input("this is not a .npy, Parquet, Arrow or CSV file"));
    }
    let terminator = if head.contains(&b'\r') && !head.contains(&b'\n') { b'\r' } else { b'\n' };
    let head = String::from_utf8_lossy(&head);
    let lines = head.split(char::from(terminator)).take(HEAD_ROWS);
    let numeric =
        lines.filter(|line| line.contains(|c: char| c.is_ascii_digit()) && !line.starts_with('#'));
    // The very last may be cut off.
    let numeric: Vec<_> = numeric.collect();
    let last = numeric
        .get(numeric.len().saturating_sub(if numeric.len() > 2 { 2 } else { 1 }))
        .unwrap_or(&"");
    let unquoted: String = last.trim().split('"').step_by(2).collect::<Vec<_>>().join("x");
    // In `0,5 0,25` the commas are decimal marks; in `0, 1` and `big cat,1,2` they are not.
    let spaced = unquoted.contains(' ')
        && unquoted.split_whitespace().all(|word| is_number(word) && !word.ends_with(','));
    let found = b";\t|, "
        .iter()
        .find(|&&mark| unquoted.contains(char::from(mark)) && !(spaced && mark == b','));
    Ok((found.copied().unwrap_or(b','), terminator))
}

impl CsvFile {
    fn rows(&self) -> Result<impl Iterator<Item = Result<Row>> + Send + use<>> {
        let delimiter = self.delimiter;
        // With one terminator, and one after the last row, the reader is always a line past its row.
        let mut reader = ReaderBuilder::new()
            .delimiter(delimiter)
            .terminator(Terminator::Any(self.terminator))
            .has_headers(false)
            .flexible(true)
            .from_reader(text(&self.path)?.chain(&b"\n"[..]));
        let mut record = StringRecord::new();
        let rows = std::iter::from_fn(move || match reader.read_record(&mut record) {
            Err(why) => Some(Err(Error::input(why))),
            Ok(false) => None,
            Ok(true) => {
                let line = (reader.position().line() - 1).max(reader.position().record());
                let cells = record.iter().filter(|cell| !cell.is_empty());
                Some(Ok(Row {
                    line,
                    record: if delimiter == b' ' { cells.collect() } else { record.clone() },
                }))
            }
        });
        let ignored =
            |row: &Row| is_comment(row.cell(0)) || row.width() == 0 || row.cell(0) == "\x1a";
        Ok(rows.filter(move |row| !row.as_ref().is_ok_and(ignored)).skip(self.skipped))
    }

    pub fn open(path: &Path, columns: &Columns, observer: &Observer) -> Result<Self> {
        let (delimiter, terminator) = marks(path)?;
        let mut file =
            Self { path: path.into(), delimiter, terminator, skipped: 0, names: Vec::new() };
        let mut read = 0;
        let head = file.rows()?.take(HEAD_ROWS).take_while(|row| {
            let before = read;
            read += row.as_ref().map_or(0, |row| row.record.as_slice().len());
            before < HEAD_BYTES
        });
        let head = head.collect::<Result<Vec<Row>>>()?;
        let widths: Vec<usize> = head.iter().map(Row::width).collect();
        let usual = widths.iter().max_by_key(|&width| {
            (widths.iter().filter(|&other| other == width).count(), head.len() > 2 && width > &1)
        });
        let width = *usual.ok_or_else(|| Error::input("there are no rows in the file"))?;

        let is_title = |row: &&Row| {
            row.width() != width
                && !row.cell(0).is_empty()
                && !is_number(row.cell(0))
                && 2 * row.cells().filter(|cell| is_number(cell)).count() < row.width()
        };
        for title in head.iter().take_while(is_title) {
            observer.notice(format!(
                "{}:{}: skipping a line that is not numbers",
                path.display(),
                title.line
            ));
            file.skipped += 1;
        }
        let first = &head[file.skipped];
        let by_name = columns
            .label
            .iter()
            .chain(columns.features.iter().flatten())
            .any(|name| name.trim().parse::<usize>().is_err());
        if columns.header.or(by_name.then_some(true)).map_or_else(|| is_header(first), Ok)? {
            file.names =
                (0..first.width().max(width)).map(|column| first.cell(column).into()).collect();
            file.skipped += 1;
        } else {
            file.names = (0..first.width().max(1)).map(|column| column.to_string()).collect();
        }
        Ok(file)
    }

    /// The rows, their width and type, and their stream.
    pub fn stream(
        self,
        columns: &Columns,
        observer: &Observer,
    ) -> Result<(u64, usize, Element, Stream)> {
        let chosen = columns.choose(&self.names, observer)?;
        let (mut rows, mut mark) = (0, DecimalMark::Point);
        for row in self.rows()? {
            let row = row?;
            if mark == DecimalMark::Point && row.record.as_slice().contains(',') {
                mark = DecimalMark::of(chosen.iter().map(|&column| row.cell(column)));
            }
            rows += 1;
        }
        let (width, row_bytes) = (chosen.len(), 8 * chosen.len());
        let open = move |_| {
            let (mut rows, file, chosen) = (self.rows()?, self.clone(), chosen.clone());
            let blocks = std::iter::from_fn(move || {
                let rows: Result<Vec<Row>> =
                    rows.by_ref().take(BLOCK_BYTES.div_ceil(row_bytes + 64)).collect();
                rows.map(|rows| (!rows.is_empty()).then(|| file.decode(&rows, &chosen, mark)))
                    .transpose()
            });
            Ok((0, Box::new(blocks) as _))
        };
        Ok((rows, width, Element::F64, Stream::new(Box::new(open), row_bytes)))
    }

    fn decode(&self, rows: &[Row], chosen: &[usize], mark: DecimalMark) -> Block {
        let mut block =
            Block { bytes: vec![0; 8 * chosen.len() * rows.len()], problems: Vec::new() };
        for (index, (row, bytes)) in
            rows.iter().zip(block.bytes.chunks_mut(8 * chosen.len())).enumerate()
        {
            let mut cells = chosen.iter().zip(bytes.as_chunks_mut().0);
            let parsed = match row.record.len() < self.names.len() || row.width() > self.names.len()
            {
                true => Err(Error::input(format!(
                    "it has {} values, and the first row has {}",
                    row.width(),
                    self.names.len()
                ))),
                false => cells.try_for_each(|(&column, bytes)| {
                    let value = mark
                        .parse(row.cell(column))
                        .map_err(|why| why.at(format!("column {}", show(&self.names[column]))))?;
                    *bytes = value.to_ne_bytes();
                    Ok(())
                }),
            };
            block
                .problems
                .extend(parsed.err().map(|why| (index, why.at(format!("line {}", row.line)))));
        }
        block
    }

    pub fn labels(&self, label: &str) -> Result<Labels> {
        let column = find(&self.names, label)?;
        let cell = |row: Result<Row>| match row? {
            row if row.cell(column).is_empty() => {
                Err(Error::input("the label is empty").at(format!("line {}", row.line)))
            }
            row => Ok(row.cell(column).to_owned()),
        };
        let texts: Vec<String> = self.rows()?.map(cell).collect::<Result<_>>()?;
        let mark = DecimalMark::of(texts.iter().map(String::as_str));
        let integers =
            texts.iter().map(|text| text.parse().ok()).collect::<Option<_>>().map(Labels::Integers);
        let floats = || {
            texts
                .iter()
                .map(|text| mark.parse(text).ok())
                .collect::<Option<_>>()
                .map(Labels::Floats)
        };
        Ok(integers.or_else(floats).unwrap_or(Labels::Texts(texts)))
    }
}

/// Whether the first row names the columns.
fn is_header(row: &Row) -> Result<bool> {
    let missing =
        |cell: &str| ["", "na", "n/a", "#n/a", "null", "none"].contains(&&*cell.to_lowercase());
    // pandas numbers the columns that have no names, after an empty corner if it writes the index.
    let corner = row.cell(0).is_empty();
    let numbers: Vec<&str> = row.cells().filter(|cell| is_number(cell)).collect();
    let numbered = numbers.iter().zip(0..).all(|(cell, column)| cell.parse() == Ok(column));
    match numbers.len() {
        0 => Ok(!row.cells().all(missing)),
        2.. if numbered && corner => Ok(true),
        2.. if numbered => Err(Error::input(
            "0, 1, 2, ... could be data or the names of the columns: say which with --header or --no-header (in Python, header=)",
        )
        .at(format!("line {}", row.line))),
        _ => Ok(false),
    }
}

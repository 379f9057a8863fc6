//! Works out how a CSV file is laid out: its delimiter, its headings, and where its data starts.

use std::io::Read;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use gpupool_runtime::{Error, Observer, Result};

use super::Columns;
use super::csv_pieces::{Marks, Piece, Row};
use super::file::open;
use crate::text::{is_comment, is_number};

/// The layout is worked out from this many rows at most, and from rows that start in this many bytes.
const HEAD_ROWS: usize = 20;
const HEAD_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub(super) struct CsvFile {
    pub path: PathBuf,
    pub marks: Marks,
    /// The line of the first row of data.
    pub start: u64,
    pub names: Vec<String>,
}

fn text(path: &Path) -> Result<impl Read + Send + use<>> {
    Ok(DecodeReaderBytesBuilder::new()
        .encoding(Some(encoding_rs::UTF_8))
        .bom_override(true)
        .build(open(path)?))
}

/// The delimiter that most lines of the file's head have equally often, and the terminator.
fn marks(path: &Path) -> Result<Marks> {
    let mut head = Vec::new();
    text(path)?.take(HEAD_BYTES as u64).read_to_end(&mut head).map_err(Error::input)?;
    if head.contains(&0) {
        return Err(Error::input("this is not a .npy, Parquet, Arrow or CSV file"));
    }
    let is_alone = |&at: &usize| !matches!(head.get(at + 1), Some(b'\r' | b'\n'));
    let returns = memchr::memchr_iter(b'\r', &head).filter(is_alone).count();
    let feeds = memchr::memchr_iter(b'\n', &head).count();
    let terminator = if returns >= feeds.max(1) { b'\r' } else { b'\n' };
    let head = String::from_utf8_lossy(&head);
    let lines =
        head.split(char::from(terminator)).take(HEAD_ROWS).filter(|line| !line.starts_with("# "));
    let unquoted: Vec<String> =
        lines.map(|line| line.trim().split('"').step_by(2).collect::<Vec<_>>().join("x")).collect();
    // In `0,5 0,25` the commas are decimal marks; in `0, 1` and `big cat,1,2` they are not.
    let spaced = |line: &str| {
        line.contains(' ')
            && line.split_whitespace().all(|word| is_number(word) && !word.ends_with(','))
    };
    let lines_with = |mark: u8| {
        let has =
            |line: &&String| line.contains(char::from(mark)) && !(mark == b',' && spaced(line));
        // Words have spaces between them too.
        unquoted
            .iter()
            .filter(has)
            .filter(|line| mark != b' ' || line.split_whitespace().any(is_number))
            .count()
    };
    // On a tie the rarer mark wins, and it comes last.
    let found =
        b" ,|\t;".iter().map(|&mark| (lines_with(mark), mark)).max_by_key(|(count, _)| *count);
    let delimiter = found.filter(|(count, _)| *count > 0).map_or(b',', |(_, mark)| mark);
    Ok(Marks { delimiter, terminator })
}

impl CsvFile {
    /// The file, in pieces of at most so many records.
    pub fn pieces(
        &self,
        most: usize,
    ) -> Result<impl Iterator<Item = Result<Piece>> + Send + use<>> {
        Ok(self.marks.pieces(text(&self.path)?, most))
    }

    /// Whether a record is a blank line or a comment. A label such as `#00ff00` or `"# 2"` has numbers beside it.
    fn is_no_row(delimiter: u8, row: &Row) -> bool {
        let is_data = || {
            delimiter != b' '
                && (row.is_quoted || !row.cell(0).starts_with("# "))
                && row.cells().skip(1).any(is_number)
        };
        let blank = row.width() == 0
            && (row.record.len() < 2 && row.record.get(0) != Some("") || delimiter == b' ');
        blank || row.cell(0) == "\x1a" || is_comment(row.cell(0)) && !is_data()
    }

    /// Calls `take` with the rows of data in `piece`, and any rows of empty cells among and after them.
    /// Gives the first line that is left out as a comment, though it has a row's shape.
    pub fn each_row(&self, piece: &Piece, mut take: impl FnMut(&Row)) -> Result<Option<u64>> {
        let mut doubtful = None;
        piece.each(|row| {
            if row.line < self.start {
                return;
            }
            if !Self::is_no_row(self.marks.delimiter, row) {
                take(row);
            } else if is_comment(row.cell(0))
                && row.width() == self.names.len()
                && row.cells().skip(1).any(is_number)
            {
                doubtful.get_or_insert(row.line);
            }
        })?;
        Ok(doubtful)
    }

    pub fn open(path: &Path, columns: &Columns, observer: &Observer) -> Result<Self> {
        let mut file = Self { path: path.into(), marks: marks(path)?, start: 0, names: Vec::new() };
        let (mut head, mut comment, mut read) = (Vec::new(), None, 0);
        let records = |piece: Result<Piece>| {
            let mut rows = Vec::new();
            let read = piece.and_then(|piece| piece.each(|row| rows.push(Ok(row.clone()))));
            rows.into_iter().chain(read.err().map(Err))
        };
        for row in file.pieces(2 * HEAD_ROWS)?.flat_map(records) {
            let (row, delimiter) = (row?, file.marks.delimiter);
            if !Self::is_no_row(delimiter, &row) && row.width() > 0 {
                read += row.record.as_slice().len();
                head.push(row);
            } else if head.is_empty() && row.width() > 0 {
                comment = Some(row);
            }
            if head.len() == HEAD_ROWS || read > HEAD_BYTES && head.len() > 1 {
                break;
            }
        }
        let widths: Vec<usize> = head.iter().map(Row::width).collect();
        let usual = widths
            .iter()
            .max_by_key(|&width| widths.iter().filter(|&other| other == width).count());
        let width = *usual.ok_or_else(|| Error::input("there are no rows in the file"))?;

        // R gives its column of row numbers no name.
        let numbered = |rows: &[Row]| {
            !rows.is_empty()
                && rows.iter().zip(1..).all(|(row, number)| row.cell(0).parse() == Ok(number))
        };
        let from_r = width > 2
            && head[0].width() == width - 1
            && !head[0].cells().any(is_number)
            && numbered(&head[1..]);
        let is_title = |row: &&Row| {
            let words = !row.cell(0).is_empty() && !is_number(row.cell(0));
            row.width() != width
                && words
                && 2 * row.cells().filter(|cell| is_number(cell)).count() < row.width()
                && !from_r
        };
        let mut titles = head.iter().take_while(is_title).count();
        if let Some([last, next]) = head[titles.saturating_sub(1)..=titles].as_array()
            && next.cells().any(is_number)
        {
            // Rows whose last cells are empty are narrower than their header.
            if (width + 1..=next.record.len()).contains(&last.width()) {
                titles -= 1;
            } else if columns.header == Some(true) && last.width() > 1 {
                let cause = "this could be a title, or a header that does not match the rows: delete it, or give it a name for each column";
                return Err(Error::input(cause).at_line(last.line));
            }
        }
        for title in &head[..titles] {
            observer.notice(format!(
                "{}:{}: skipping a line that is not numbers",
                path.display(),
                title.line
            ));
        }
        let (first, rest) = head[titles..].split_first().expect("a row has the usual width");

        let chosen = || columns.label.iter().chain(columns.features.iter().flatten());
        let by_name = chosen().any(|name| name.trim().parse::<usize>().is_err());
        let label = columns.label.as_ref().and_then(|label| label.trim().parse().ok());
        // `numpy.savetxt` writes the names as a comment.
        let commented = comment.map(|row| {
            let cells = row.cells().map(|cell| cell.trim_start_matches('#').trim().to_owned());
            cells.filter(|cell| !cell.is_empty()).collect::<Vec<_>>()
        });
        let commented = commented
            .filter(|names| by_name && names.len() == width && first.cells().any(is_number));
        (file.names, file.start) = if let Some(names) = commented {
            (names, first.line)
        } else if columns
            .header
            .or(by_name.then_some(true))
            .map_or_else(|| is_header(first, rest, label, observer), Ok)?
        {
            let corner = from_r.then(String::new).into_iter();
            let names = corner
                .chain((0..).map(|column| first.cell(column).into()))
                .take(first.width().max(width));
            (names.collect(), rest.first().map_or(u64::MAX, |row| row.line))
        } else {
            ((0..first.width().max(width)).map(|column| column.to_string()).collect(), first.line)
        };
        Ok(file)
    }
}

/// Whether `row` names the columns of the `rest`. The `label` column may be text in any row.
fn is_header(row: &Row, rest: &[Row], label: Option<usize>, observer: &Observer) -> Result<bool> {
    let missing = |cell: &str| {
        ["", "?", "-", "na", "n/a", "#n/a", "null", "none"].contains(&&*cell.to_lowercase())
    };
    let cells = || {
        row.cells().enumerate().filter(|&(column, _)| Some(column) != label).map(|(_, cell)| cell)
    };
    let numbers: Vec<&str> = cells().filter(|cell| is_number(cell)).collect();
    // pandas numbers the columns that have no names, after an empty corner if it writes the index.
    let counts_from =
        |first: u64| numbers.iter().zip(first..).all(|(cell, column)| cell.parse() == Ok(column));
    let above_fractions =
        rest.iter().flat_map(Row::cells).any(|cell| cell.contains(['.', ',']) && is_number(cell));
    match numbers.len() {
        0 => Ok(!cells().all(missing)),
        1 if numbers == ["0"] && row.width() == 1 => {
            observer.notice("the first row, 0, is read as data: if pandas wrote it as the column's name, pass --header (in Python, header=True)");
            Ok(false)
        }
        2.. if counts_from(0) && row.cell(0).is_empty() => Ok(true),
        2.. if counts_from(0) || counts_from(1) && above_fractions => Err(Error::input(
            "numbers that count up could be data or the names of the columns: say which with --header or --no-header (in Python, header=)",
        )
        .at_line(row.line)),
        _ => Ok(false),
    }
}

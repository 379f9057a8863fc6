//! Rows of numbers: in memory, on a card, or in a file.

mod array;
mod arrow;
mod arrow_footer;
mod columns;
mod convert;
mod csv;
mod csv_layout;
mod csv_pieces;
mod csv_plain;
mod file;
mod gather;
mod side;
mod stream;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

pub use array::{Array, Scalar, View};
pub use columns::{Columns, Labels};
pub use file::{content_hash, read_labels};
use gpupool_runtime::buffer::{Buffer, Place};
use gpupool_runtime::rows::Source;
use gpupool_runtime::{Error, Result};
pub use side::Side;
use stream::Stream;

use crate::Element;

/// The most of a file that is decoded at once.
const READ_BYTES: usize = 8 << 20;

/// The input of a Rows job.
pub struct Table {
    rows: u64,
    width: usize,
    element: Element,
    origin: Origin,
    /// Whether the input was one list of numbers, which may be a row or a column.
    flat: bool,
    path: Option<PathBuf>,
    /// The caller's memory that the rows are read from, converted or not.
    memory: Option<Buffer>,
    /// Whether the elements still have the type that they came in.
    as_given: bool,
    /// A row that was filled with NaN, and why.
    problem: Option<(u64, Error)>,
}

enum Origin {
    /// Any rows can be read at any time.
    Dense(Buffer),
    Stream(Stream),
}

impl Table {
    /// The number of rows.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// Elements in a row.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The elements' type.
    pub fn element(&self) -> Element {
        self.element
    }

    /// The file that it comes from.
    pub fn path(&self) -> Option<&PathBuf> {
        self.path.as_ref()
    }

    /// Makes each number of a flat list a row of its own.
    pub(crate) fn flat_to_column(&mut self) {
        if std::mem::take(&mut self.flat) {
            (self.rows, self.width) = (self.rows * self.width as u64, 1);
        }
    }

    /// Turns any elements that are not 32- or 64-bit floats into such.
    pub(crate) fn convert_to_floats(&mut self) -> Result<()> {
        if let Origin::Dense(buffer) = &self.origin
            && self.element != convert::float_for(self.element)
        {
            let view = View::dense(buffer.clone(), self.element, [self.rows as usize, self.width]);
            (self.origin, self.element) =
                (Origin::Dense(view.to_floats()?), convert::float_for(self.element));
        }
        Ok(())
    }

    /// Leaves bytes as bytes, where they would be read as floats because they do not lie row by row.
    pub(crate) fn keep_bytes(&mut self) {
        if let Origin::Dense(buffer) = &self.origin
            && let Some((convert::Converted(view), 0)) = buffer.store()
            && view.element == Element::U8
            && view.buffer.as_host().is_some()
        {
            let bytes = Arc::new(convert::Reordered(view.clone()));
            self.origin = Origin::Dense(Buffer::stored(bytes, self.rows as usize * self.width));
            (self.element, self.as_given) = (Element::U8, true);
        }
    }

    /// The same rows, in `buffer`.
    fn with_rows(&self, rows: u64, buffer: Buffer) -> Self {
        Self {
            rows,
            origin: Origin::Dense(buffer),
            flat: false,
            path: None,
            memory: None,
            problem: None,
            ..*self
        }
    }

    /// Some of the rows, as a table that can be read in any order.
    pub(crate) fn part(&mut self, rows: Range<u64>) -> Result<Self> {
        let buffer = self.read(rows.clone())?;
        Ok(self.with_rows(rows.end - rows.start, buffer))
    }

    /// The rows with these numbers. Call [`Table::allow_any_order`] first.
    pub(crate) fn pick(&mut self, rows: &[u64]) -> Result<Self> {
        let picked = gather::Picked {
            rows: rows.into(),
            row_bytes: self.row_bytes(),
            all: self.read(0..self.rows)?,
        };
        Ok(self.with_rows(
            rows.len() as u64,
            Buffer::stored(Arc::new(picked), rows.len() * self.row_bytes()),
        ))
    }

    /// Makes single rows cheap to read: a stream is unpacked into a scratch file, and rows on a
    /// card come to the host.
    pub(crate) fn allow_any_order(&mut self) -> Result<()> {
        match &mut self.origin {
            Origin::Stream(stream) => stream.spool(self.rows),
            Origin::Dense(buffer) => {
                if matches!(buffer.location(), Some((Place::Cuda(_), _))) {
                    *buffer = buffer.to_host()?;
                }
                Ok(())
            }
        }
    }

    /// Whether any of the rows' memory is also that of `other`.
    pub(crate) fn overlaps(&self, other: &Buffer) -> bool {
        let span = |buffer: &Buffer| {
            buffer.location().map(|(_, start)| start..start + buffer.len() as u64)
        };
        let pair = self.memory.as_ref().and_then(span).zip(span(other));
        pair.is_some_and(|(ours, theirs)| ours.start < theirs.end && theirs.start < ours.end)
    }

    /// What the reader found wrong with `row`, whose values it then gave as NaN.
    pub(crate) fn problem(&self, row: u64) -> Option<Error> {
        match (&self.origin, &self.problem) {
            (Origin::Stream(stream), _) => stream.problem(row),
            (_, problem) => problem.clone().filter(|(bad, _)| *bad == row).map(|(_, cause)| cause),
        }
    }

    /// Gives the cause of a row that could not be read, and was filled with NaN.
    #[must_use]
    pub fn with_problem(self, row: u64, cause: Error) -> Self {
        Self { problem: Some((row, cause)), ..self }
    }

    /// For a job that would take NaN for a value: makes a row that cannot be read an error.
    pub(crate) fn refuse_unreadable_rows(&mut self) -> Result<()> {
        if let Origin::Stream(stream) = &mut self.origin {
            stream.strict = true;
        }
        self.problem.clone().map_or(Ok(()), |(row, cause)| Err(self.locate(row, cause)))
    }

    pub(crate) fn is_as_given(&self) -> bool {
        self.as_given
    }

    /// Names the row, its file and any line, in an error about it.
    pub(crate) fn locate(&self, row: u64, error: Error) -> Error {
        let line = if let Origin::Stream(it) = &self.origin { (it.line_of)(row) } else { None };
        self.in_file(line.into_iter().fold(error.at(format!("row {row}")), Error::at_line))
    }

    pub(crate) fn in_file(&self, error: Error) -> Error {
        match &self.path {
            Some(path) => error.in_file(path),
            None => error,
        }
    }
}

impl Source for Table {
    fn row_bytes(&self) -> usize {
        self.width * self.element.size()
    }

    fn place(&self) -> Option<Place> {
        match &self.origin {
            Origin::Dense(buffer) => buffer.location().map(|(place, _)| place),
            Origin::Stream(_) => None,
        }
    }

    fn largest_read(&self) -> u64 {
        match self.origin {
            Origin::Dense(_) => u64::MAX,
            Origin::Stream(_) => (READ_BYTES / self.row_bytes().max(1)) as u64,
        }
    }

    fn read(&mut self, rows: Range<u64>) -> Result<Buffer> {
        let bytes = rows.start as usize * self.row_bytes()..rows.end as usize * self.row_bytes();
        match &mut self.origin {
            Origin::Dense(buffer) => Ok(buffer.slice(bytes)),
            Origin::Stream(stream) => stream.read(rows).map_err(|error| self.in_file(error)),
        }
    }
}

//! Sorts a problem file's lines into numbers, headings and comments.

use std::fmt::Display;
use std::path::Path;

use gpupool_runtime::{Error, Observer, Result};

use super::Vartype;
use crate::search::Score;
use crate::text::{self, DecimalMark, Line, is_number, show};

pub(super) struct TextFile<'a> {
    pub path: &'a Path,
    /// The lines of numbers, without any row names. There is at least one.
    pub rows: Vec<Line<'a>>,
    /// A `p` line.
    pub problem: Option<Line<'a>>,
    /// A `vartype=` line's number and value.
    pub vartype: Option<(usize, Vartype)>,
    /// The columns' names, if the line above the numbers has them.
    pub names: Vec<&'a str>,
    /// Whether the rows have the columns' names, as pandas writes a matrix.
    pub is_square: bool,
    mark: DecimalMark,
}

impl<'a> TextFile<'a> {
    pub fn parse(path: &'a Path, text: &'a str, observer: &Observer) -> Result<Self> {
        let (rows, names, mark) = (Vec::new(), Vec::new(), DecimalMark::Point);
        let mut file =
            Self { path, rows, problem: None, vartype: None, names, is_square: false, mark };
        for line in text::lines(text) {
            let lower = line.text.to_lowercase();
            let word = lower.split(char::is_whitespace).next();
            let after = lower.split_once("vartype").map(|(_, rest)| rest.trim_start());
            if let Some(value) = after.and_then(|rest| rest.strip_prefix(['=', ':'])) {
                let name = value
                    .split(|c: char| !c.is_alphabetic())
                    .find(|word| !["", "vartype"].contains(word));
                file.vartype =
                    Some((line.number, file.at(&line, name.unwrap_or_default().parse())?));
                if !line.cells.first().is_some_and(|cell| is_number(cell)) {
                    continue;
                }
            }
            if lower.starts_with("%%matrixmarket") {
                return Err(file.error(
                    Some(&line),
                    "Matrix Market files are not read here: save the matrix as .npy or CSV",
                ));
            } else if word == Some("p") && file.problem.is_none() {
                file.problem = Some(line);
            } else if word != Some("c") && !line.cells.is_empty() {
                file.rows.push(line);
            }
        }
        file.drop_headings(observer)?;
        file.drop_row_names();
        file.mark = DecimalMark::of(file.rows.iter().flat_map(|row| row.cells.iter().copied()));
        Ok(file)
    }

    /// Takes off the lines above the numbers: a title, and the columns' names.
    fn drop_headings(&mut self, observer: &Observer) -> Result<()> {
        let Some(last) = self.rows.last() else {
            return Err(self.error(None, "there are no numbers in the file"));
        };
        let width = last.cells.len();
        // A line with numbers may be data with a mistake, if it starts as data or is as wide.
        let is_heading = |row: &&Line| {
            let has_numbers = row.cells.iter().any(|cell| is_number(cell));
            let first = row.cells[0].split(',').next().unwrap_or_default();
            !has_numbers || row.cells.len() != width && !is_number(first) && !first.is_empty()
        };
        let count = self.rows[..self.rows.len() - 1].iter().take_while(is_heading).count();
        for heading in self.rows.drain(..count) {
            if heading.cells.len() == width {
                self.names = heading.cells;
            } else {
                observer.notice(format!(
                    "{}:{}: skipping a line that is not numbers",
                    self.path.display(),
                    heading.number
                ));
            }
        }
        Ok(())
    }

    /// Takes off the index that pandas writes, under an empty corner.
    fn drop_row_names(&mut self) {
        let firsts = |rows: &[Line<'a>]| rows.iter().map(|row| row.cells[0]).collect::<Vec<_>>();
        let counts_up =
            |cells: &[&str]| cells.iter().zip(0..).all(|(cell, index)| cell.parse() == Ok(index));
        let (corner, names) = self.rows[0].cells.split_first().expect("a row has cells");
        let index = firsts(&self.rows[1..]);
        if corner.is_empty()
            && !index.is_empty()
            && (names == index || counts_up(names) && counts_up(&index))
        {
            self.names = self.rows.remove(0).cells;
        }
        if self.names.first() == Some(&"") && self.rows.iter().all(|row| row.cells.len() > 1) {
            self.names.remove(0);
            self.is_square = self.names == firsts(&self.rows);
            self.rows.iter_mut().for_each(|row| _ = row.cells.remove(0));
        }
    }

    pub fn error(&self, line: Option<&Line>, cause: impl Display) -> Error {
        self.locate(line.map(|line| line.number), Error::input(cause))
    }

    fn locate(&self, line: Option<usize>, error: Error) -> Error {
        line.iter().fold(error, |error, &line| error.at_line(line as u64)).in_file(self.path)
    }

    pub fn at<T>(&self, line: &Line, result: Result<T>) -> Result<T> {
        result.map_err(|error| self.locate(Some(line.number), error))
    }

    pub fn weight(&self, line: &Line, cell: &str) -> Result<Score> {
        if cell.is_empty() {
            return Err(self.error(Some(line), "a cell is empty"));
        }
        self.at(line, self.mark.normalise(cell).and_then(|number| number.parse()))
    }

    /// A label or a count. `numpy.savetxt` writes these as floats too.
    pub fn whole(&self, line: &Line, cell: &str) -> Result<i64> {
        let number =
            cell.parse().ok().or_else(|| self.weight(line, cell).ok()?.to_i128()?.try_into().ok());
        number.ok_or_else(|| {
            self.error(
                Some(line),
                format!("{} is not a whole number, as a label must be", show(cell)),
            )
        })
    }

    /// The file's vartype or the `given` one, which must agree.
    pub fn vartype(&self, given: Option<Vartype>) -> Result<Option<Vartype>> {
        match (self.vartype, given) {
            (Some((line, found)), Some(given)) if found != given => Err(self.locate(
                Some(line),
                Error::input(format!(
                    "the file says {found:?}, but the vartype given is {given:?}"
                )),
            )),
            (found, given) => Ok(found.map(|(_, found)| found).or(given)),
        }
    }
}

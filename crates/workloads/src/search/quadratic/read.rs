//! QUBO and max-cut files.

use std::fmt::Display;
use std::io::{Cursor, Read};
use std::path::Path;

use gpupool_runtime::{Error, Observer, Result};

use super::Vartype;
use super::model::Form;
use super::terms::{Place, Terms, check_count};
use crate::npy;
use crate::search::Score;
use crate::search::problem::Statement;
use crate::text::{self, DecimalMark, Line, is_number, show};

/// A dense problem of 64 variables takes about 100 KB.
const MAX_FILE_BYTES: u64 = 16 << 20;

/// The ways in which a text file can hold a QUBO.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QuboFormat {
    /// `i j w` lines.
    Triples,
    /// A `p qubo` line, then triples.
    Qbsolv,
    /// A row of a square matrix on each line.
    Matrix,
}

impl std::str::FromStr for QuboFormat {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match &*name.to_lowercase() {
            "triples" => Ok(Self::Triples),
            "qbsolv" => Ok(Self::Qbsolv),
            "matrix" => Ok(Self::Matrix),
            _ => Err(Error::input(format!(
                "the format is triples, qbsolv or matrix, not {}",
                show(name)
            ))),
        }
    }
}

pub(super) fn qubo(
    path: &Path,
    format: Option<QuboFormat>,
    vartype: Option<Vartype>,
    observer: &Observer,
) -> Result<Statement> {
    let bytes = load(path)?;
    let in_file = |error: Error| error.at(path.display());
    let (terms, vartype) = if bytes.starts_with(npy::MAGIC) {
        (npy_matrix(bytes).map_err(in_file)?, vartype)
    } else {
        let text = text::decode(&bytes);
        let mut file = TextFile::parse(path, &text, observer)?;
        let vartype = file.vartype(vartype)?;
        (file.qubo(format)?, vartype)
    };
    terms
        .finish(vartype.unwrap_or_default().into(), &format!("search qubo {}", path.display()))
        .map_err(in_file)
}

pub(super) fn maxcut(path: &Path, observer: &Observer) -> Result<Statement> {
    let bytes = load(path)?;
    let terms = TextFile::parse(path, &text::decode(&bytes), observer)?.graph(observer)?;
    terms
        .finish(Form::Cut, &format!("search maxcut {}", path.display()))
        .map_err(|error| error.at(path.display()))
}

fn load(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| Error::io(path, error))? as u64 > MAX_FILE_BYTES {
        let cause = format!(
            "the file is over {} MiB, far more than 64 variables need",
            MAX_FILE_BYTES >> 20
        );
        return Err(Error::input(cause).at(path.display()));
    }
    Ok(bytes)
}

fn npy_matrix(mut bytes: Vec<u8>) -> Result<Terms> {
    let header = npy::Header::read(&mut Cursor::new(&bytes))?;
    let n = match header.shape[..] {
        [rows, columns] if rows == columns && !header.element.is_complex() => rows as usize,
        _ => {
            let (shape, element) = (&header.shape, header.element);
            return Err(Error::input(format!(
                "a QUBO is a real square matrix, and this is {element:?} with shape {shape:?}"
            )));
        }
    };
    check_count(n)?;
    let data = &mut bytes[header.offset as usize..];
    header.to_native(data);
    let mut terms = Terms::default();
    for (cell, index) in data.chunks_exact(header.element.size()).zip(0..(n * n) as i64) {
        let (outer, inner) = (index / n as i64, index % n as i64);
        let (i, j) = if header.fortran_order { (inner, outer) } else { (outer, inner) };
        let weight = match header.element.integer(cell) {
            Some(whole) => whole.into(),
            None => Score::try_from(header.element.real(cell))
                .map_err(|why| why.at(Place::Entry(i, j)))?,
        };
        terms.add(i, j, weight, Place::Entry(i, j))?;
    }
    Ok(terms)
}

struct TextFile<'a> {
    path: &'a Path,
    /// The lines of numbers.
    rows: Vec<Line<'a>>,
    /// A `p` line.
    problem: Option<Line<'a>>,
    /// A `vartype=` comment's line and value.
    vartype: Option<(usize, Vartype)>,
    /// The column names, if the line above the numbers has them.
    names: Vec<&'a str>,
    mark: DecimalMark,
}

impl<'a> TextFile<'a> {
    fn parse(path: &'a Path, text: &'a str, observer: &Observer) -> Result<Self> {
        let mut file = Self {
            path,
            rows: Vec::new(),
            problem: None,
            vartype: None,
            names: Vec::new(),
            mark: DecimalMark::Point,
        };
        for line in text::lines(text) {
            let comment = line.comment.to_lowercase().replace([' ', '\t', '"', ',', ';'], "");
            if let Some(name) =
                comment.strip_prefix("vartype=").or(comment.strip_prefix("vartype:"))
            {
                file.vartype = Some((line.number, file.at(&line, name.parse())?));
            }
            match line.cells.first().copied() {
                None => {}
                // Unless it is the name of a matrix's third row.
                Some("c" | "C")
                    if file.rows.first().is_none_or(|names| !names.cells[0].is_empty()) => {}
                Some("p" | "P") if file.problem.is_none() && file.rows.is_empty() => {
                    file.problem = Some(line)
                }
                _ => file.rows.push(line),
            }
        }
        file.drop_headings(observer)?;
        file.mark = DecimalMark::of(file.rows.iter().flat_map(|row| row.cells.iter().copied()));
        Ok(file)
    }

    /// Takes off the lines above the numbers: a title, and the columns' names.
    fn drop_headings(&mut self, observer: &Observer) -> Result<()> {
        let Some(last) = self.rows.last() else {
            return Err(self.error(None, "there are no numbers in the file"));
        };
        let width = last.cells.len();
        // A line as wide as the data, with a number in it, may be data with a mistake.
        let is_heading = |row: &&Line| {
            let numbers = row.cells.iter().filter(|cell| is_number(cell)).count();
            let could_be_data = row.cells.len() == width && numbers > 0 && !row.cells[0].is_empty();
            !is_number(row.cells[0]) && !could_be_data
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

    fn error(&self, line: Option<&Line>, cause: impl Display) -> Error {
        self.locate(line.map(|line| line.number), Error::input(cause))
    }

    fn locate(&self, line: Option<usize>, error: Error) -> Error {
        error.at(format!(
            "{}{}",
            self.path.display(),
            line.map_or(String::new(), |line| format!(":{line}"))
        ))
    }

    fn at<T>(&self, line: &Line, result: Result<T>) -> Result<T> {
        result.map_err(|error| self.locate(Some(line.number), error))
    }

    fn weight(&self, line: &Line, cell: &str) -> Result<Score> {
        self.at(line, self.mark.normalise(cell).and_then(|number| number.parse()))
    }

    /// A label or a count. `numpy.savetxt` writes these as floats too.
    fn whole(&self, line: &Line, cell: &str) -> Result<i64> {
        let number =
            cell.parse().ok().or_else(|| self.weight(line, cell).ok()?.to_i128()?.try_into().ok());
        number.ok_or_else(|| {
            self.error(
                Some(line),
                format!("{} is not a whole number, as a label must be", show(cell)),
            )
        })
    }

    fn vartype(&self, given: Option<Vartype>) -> Result<Option<Vartype>> {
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

    fn qubo(&mut self, format: Option<QuboFormat>) -> Result<Terms> {
        match format.map_or_else(|| self.format(), Ok)? {
            QuboFormat::Triples => self.triples(),
            QuboFormat::Qbsolv => self.qbsolv(),
            QuboFormat::Matrix => self.matrix(),
        }
    }

    fn format(&self) -> Result<QuboFormat> {
        let (first, last) = (&self.rows[0], &self.rows[self.rows.len() - 1]);
        let threes = self.rows.iter().filter(|row| row.cells.len() == 3).count();
        match (first.cells.len(), self.rows.len()) {
            _ if self.problem.is_some() => Ok(QuboFormat::Qbsolv),
            _ if self.has_index_column() => Ok(QuboFormat::Matrix),
            (3, _) if self.vartype.is_some() => Ok(QuboFormat::Triples),
            (3, 3) if threes == 3 => Err(self.error(
                None,
                "three lines of three numbers could be triples or a matrix: say which with --format triples or --format matrix",
            )),
            (2, 2..) if last.cells.len() == 3 && threes == self.rows.len() - 1 => Err(self.error(
                Some(first),
                "expected `i j weight`, and found 2 values; if this is a graph, use `search maxcut`",
            )),
            _ if 2 * threes >= self.rows.len() => Ok(QuboFormat::Triples),
            _ => Ok(QuboFormat::Matrix),
        }
    }

    fn triple(&self, row: &Line) -> Result<(i64, i64, Score)> {
        let weight_first = self.names.first().is_some_and(|name| {
            ["w", "weight", "value", "bias", "coefficient"].contains(&&*name.to_lowercase())
        });
        match row.cells[..] {
            [i, j, weight] if !weight_first => {
                Ok((self.whole(row, i)?, self.whole(row, j)?, self.weight(row, weight)?))
            }
            [weight, i, j] => {
                Ok((self.whole(row, i)?, self.whole(row, j)?, self.weight(row, weight)?))
            }
            _ => Err(self.error(
                Some(row),
                format!("expected `i j weight`, and found {} values", row.cells.len()),
            )),
        }
    }

    fn triples(&self) -> Result<Terms> {
        let mut terms = Terms::default();
        for row in &self.rows {
            let (i, j, weight) = self.triple(row)?;
            self.at(row, terms.add(i, j, weight, Place::Line(row.number)))?;
        }
        Ok(terms)
    }

    fn qbsolv(&self) -> Result<Terms> {
        let form = "expected `p qubo TOPOLOGY MAX_NODES NODES COUPLERS`";
        let problem = self.problem.as_ref().ok_or_else(|| self.error(self.rows.first(), form))?;
        let [_, _, _, _, nodes, couplers] = problem.cells[..] else {
            return Err(self.error(Some(problem), form));
        };
        let terms = self.triples()?;
        self.check_length(
            &self.rows,
            self.whole(problem, nodes)?.saturating_add(self.whole(problem, couplers)?),
            problem,
        )?;
        Ok(terms)
    }

    fn check_length(&self, rows: &[Line], promised: i64, header: &Line) -> Result<()> {
        let found = rows.len() as i64;
        if found == promised {
            return Ok(());
        }
        let cause =
            format!("line {} promises {promised} entries, and there are {found}", header.number);
        let cause = if found < promised { format!("the file is cut off: {cause}") } else { cause };
        Err(self.error(rows.last().or(Some(header)), cause))
    }

    /// Whether each row starts with its name, as pandas writes a matrix.
    fn has_index_column(&self) -> bool {
        self.names.first() == Some(&"") && self.names.len() == self.rows.len() + 1
    }

    fn matrix(&self) -> Result<Terms> {
        let skipped = usize::from(self.has_index_column());
        let n = self.rows[0].cells.len() - skipped;
        self.at(&self.rows[0], check_count(n))?;
        // pandas numbers the columns of a matrix that has no names.
        let numbered = self.rows.len() == n + 1
            && self.rows[0].cells.iter().zip(0..).all(|(cell, j)| cell.parse() == Ok(j));
        let rows = &self.rows[usize::from(numbered)..];
        let mut terms = Terms::default();
        for (row, i) in rows.iter().zip(0..) {
            if row.cells.len() != n + skipped {
                let cause = format!(
                    "this row has {} values, and the first has {}",
                    row.cells.len(),
                    n + skipped
                );
                return Err(self.error(Some(row), cause));
            }
            for (cell, j) in row.cells[skipped..].iter().zip(0..).filter(|_| rows.len() == n) {
                terms.add(i, j, self.weight(row, cell)?, Place::Line(row.number))?;
            }
        }
        if rows.len() != n {
            let cause = format!(
                "a matrix with {n} columns needs {n} rows, and this has {}; triples need 3 columns",
                rows.len()
            );
            return Err(self.error(rows.last(), cause));
        }
        Ok(terms)
    }

    fn graph(&self, observer: &Observer) -> Result<Terms> {
        let (header, edges) = self.rows.split_first().expect("there is a row");
        let [vertices, promised] = header.cells[..] else {
            return Err(self.error(Some(header), "expected `VERTICES EDGES`"));
        };
        let (vertices, promised) = (self.whole(header, vertices)?, self.whole(header, promised)?);
        self.at(header, check_count(vertices.max(0) as usize))?;
        let mut terms = Terms::default();
        (1..=vertices).try_for_each(|vertex| terms.declare(vertex))?;
        let unweighted = edges.iter().all(|edge| edge.cells.len() == 2);
        for edge in edges {
            let (u, v, weight) = match edge.cells[..] {
                [u, v] if unweighted => (self.whole(edge, u)?, self.whole(edge, v)?, 1.into()),
                _ => self.triple(edge)?,
            };
            if let Some(stray) = [u, v].into_iter().find(|vertex| !(1..=vertices).contains(vertex))
            {
                let cause = format!(
                    "edge {u}-{v} names vertex {stray}, but the header says vertices 1 to {vertices}"
                );
                return Err(self.error(Some(edge), cause));
            }
            if u == v {
                observer.notice(format!(
                    "{}:{}: dropping a self loop, which no cut crosses",
                    self.path.display(),
                    edge.number
                ));
            } else {
                terms.add(u, v, weight, Place::Line(edge.number))?;
            }
        }
        self.check_length(edges, promised, header)?;
        Ok(terms)
    }
}

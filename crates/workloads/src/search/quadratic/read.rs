//! QUBO and max-cut files.

use std::io::Cursor;
use std::path::Path;

use gpupool_runtime::{Error, Observer, Result};

use super::Vartype;
use super::model::Form;
use super::terms::{Place, Terms, check_count};
use super::text_file::TextFile;
use crate::npy;
use crate::search::Score;
use crate::search::problem::Statement;
use crate::text::{self, choices};
use crate::whole_file::read_up_to;

/// A dense problem of 64 variables takes about 100 KB.
const MAX_FILE_BYTES: usize = 16 << 20;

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

choices!(QuboFormat, "a format" { Triples = "triples", Qbsolv = "qbsolv", Matrix = "matrix" });

pub(super) fn qubo(
    path: &Path,
    format: Option<QuboFormat>,
    vartype: Option<Vartype>,
    observer: &Observer,
) -> Result<Statement> {
    let bytes = read_up_to(path, MAX_FILE_BYTES)?;
    let in_file = |error: Error| error.in_file(path);
    let (terms, vartype) = if bytes.starts_with(npy::MAGIC) {
        (npy_matrix(bytes).map_err(in_file)?, vartype)
    } else {
        let text = text::decode(&bytes);
        let file = TextFile::parse(path, &text, observer)?;
        let vartype = file.vartype(vartype)?;
        (file.qubo(format)?, vartype)
    };
    terms
        .finish(vartype.unwrap_or_default().into(), &format!("search qubo {}", path.display()))
        .map_err(in_file)
}

pub(super) fn maxcut(path: &Path, observer: &Observer) -> Result<Statement> {
    let bytes = read_up_to(path, MAX_FILE_BYTES)?;
    let terms = TextFile::parse(path, &text::decode(&bytes), observer)?.graph(observer)?;
    terms
        .finish(Form::Cut, &format!("search maxcut {}", path.display()))
        .map_err(|error| error.in_file(path))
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

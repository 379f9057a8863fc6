//! Problems whose score is a sum over pairs of variables: QUBO, Ising and max-cut.

mod floor;
mod model;
mod read;
mod rounded;
mod sieve;
mod terms;
mod text_file;
mod text_formats;

use std::path::Path;

use gpupool_runtime::{DeviceInfo, Error, Observer, Result};
use model::Form;
pub(super) use model::Model;
pub use read::QuboFormat;
use terms::{Place, Terms};

use super::Score;
use super::problem::{Problem, Statement};
use crate::text::choices;

/// The values that a variable takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Vartype {
    /// 0 and 1.
    #[default]
    Binary,
    /// -1 and 1.
    Spin,
}

choices!(Vartype, "a vartype" { Binary = "binary", Spin = "spin" });

/// The least value of a sum of terms `w · x_i · x_j`, in up to 64 variables.
///
/// A term with `i = j` is the linear term `w · x_i`. Bit `k` of a key is the variable with the
/// `k`-th lowest label.
#[derive(Clone)]
pub struct Qubo(pub(super) Statement);

impl Qubo {
    /// From terms `(i, j, w)`. Those on the same pair of labels add up.
    pub fn from_terms(
        terms: impl IntoIterator<Item = (i64, i64, Score)>,
        vartype: Vartype,
    ) -> Result<Self> {
        let mut sum = Terms::default();
        for (i, j, weight) in terms {
            sum.add(i, j, weight, Place::Entry(i, j))?;
        }
        sum.finish(vartype.into(), "search qubo").map(Self)
    }

    /// From a square matrix `Q`, for the score `xᵀQx`.
    pub fn from_matrix(rows: &[impl AsRef<[f64]>], vartype: Vartype) -> Result<Self> {
        let mut terms = Vec::new();
        for (row, i) in rows.iter().map(AsRef::as_ref).zip(0..) {
            if row.len() != rows.len() {
                let cause =
                    format!("it has {} entries, but the matrix has {} rows", row.len(), rows.len());
                return Err(Error::input(cause).at(format!("row {i}")));
            }
            terms::check_count(rows.len())?;
            for (&weight, j) in row.iter().zip(0..) {
                terms.push((
                    i,
                    j,
                    Score::try_from(weight).map_err(|why| why.at(Place::Entry(i, j)))?,
                ));
            }
        }
        Self::from_terms(terms, vartype)
    }

    /// Reads triples, a qbsolv file, or a matrix in `.npy` or CSV. With no `format`, the contents
    /// decide. With no `vartype`, a `# vartype=SPIN` line does, and otherwise it is binary.
    pub fn read(
        path: impl AsRef<Path>,
        format: Option<QuboFormat>,
        vartype: Option<Vartype>,
        observer: &Observer,
    ) -> Result<Self> {
        read::qubo(path.as_ref(), format, vartype, observer).map(Self)
    }
}

impl Problem for Qubo {
    fn statement(&self, _devices: &dyn Fn() -> Vec<DeviceInfo>) -> Result<Statement> {
        Ok(self.0.clone())
    }
}

/// The split of up to 64 vertices in two that has the most weight between its sides.
///
/// A split and its mirror image are the same cut, so by default the last vertex stays on side 0.
#[derive(Clone)]
pub struct MaxCut(Statement);

impl MaxCut {
    /// From vertices' labels, and edges `(u, v, weight)`. Vertices on an edge need not be listed.
    pub fn from_edges(
        vertices: impl IntoIterator<Item = i64>,
        edges: impl IntoIterator<Item = (i64, i64, Score)>,
    ) -> Result<Self> {
        let mut sum = Terms::default();
        for vertex in vertices {
            sum.declare(vertex)?;
        }
        for (u, v, weight) in edges {
            sum.add(u, v, weight, Place::Entry(u, v))?;
        }
        sum.finish(Form::Cut, "search maxcut").map(Self)
    }

    /// Reads a Gset file: `VERTICES EDGES`, then `u v weight` lines with vertices from 1.
    pub fn read(path: impl AsRef<Path>, observer: &Observer) -> Result<Self> {
        read::maxcut(path.as_ref(), observer).map(Self)
    }
}

impl Problem for MaxCut {
    fn statement(&self, _devices: &dyn Fn() -> Vec<DeviceInfo>) -> Result<Statement> {
        Ok(self.0.clone())
    }
}

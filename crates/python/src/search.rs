//! The problems of a search.

use std::path::PathBuf;

use gpupool::{Labs, MaxCut, Observer, Qubo, Score};
use pyo3::prelude::*;
use pyo3::types::PyFloat;

use crate::call::{exception, parse};

/// Something to search.
#[pyclass(frozen, module = "gpupool._native")]
pub struct Problem(pub Box<dyn gpupool::Problem + Send + Sync>);

impl Problem {
    fn of(
        problem: gpupool::Result<impl gpupool::Problem + Send + Sync + 'static>,
    ) -> PyResult<Self> {
        Ok(Self(Box::new(problem.map_err(exception)?)))
    }
}

type Term<'py> = (i64, i64, Bound<'py, PyAny>);

/// A float keeps its binary value, and anything else the decimal one that it prints as.
fn exact(terms: Vec<Term<'_>>) -> PyResult<Vec<(i64, i64, Score)>> {
    let term = |(i, j, weight): Term<'_>| {
        let score = match weight.cast::<PyFloat>() {
            Ok(float) => float.value().try_into(),
            Err(_) => weight.str()?.to_cow()?.parse(),
        };
        Ok((
            i,
            j,
            score.map_err(|why: gpupool::Error| exception(why.at(format!("entry ({i}, {j})"))))?,
        ))
    };
    terms.into_iter().map(term).collect()
}

#[pymethods]
impl Problem {
    #[staticmethod]
    fn labs(length: u32) -> PyResult<Self> {
        Self::of(Labs::new(length))
    }

    #[staticmethod]
    fn qubo(terms: Vec<Term<'_>>, vartype: &str) -> PyResult<Self> {
        Self::of(Qubo::from_terms(exact(terms)?, parse(vartype)?))
    }

    #[staticmethod]
    fn read_qubo(path: PathBuf, format: Option<&str>, vartype: Option<&str>) -> PyResult<Self> {
        Self::of(Qubo::read(
            path,
            format.map(parse).transpose()?,
            vartype.map(parse).transpose()?,
            &Observer::default(),
        ))
    }

    #[staticmethod]
    fn maxcut(vertices: i64, edges: Vec<Term<'_>>) -> PyResult<Self> {
        Self::of(MaxCut::from_edges(0..vertices, exact(edges)?))
    }

    #[staticmethod]
    fn read_maxcut(path: PathBuf) -> PyResult<Self> {
        Self::of(MaxCut::read(path, &Observer::default()))
    }
}

//! The native parts of `Pool.hash` and `Pool.scalar_mul`.

use std::sync::Arc;

use gpupool::runtime::buffer::{Buffer, Output};
use gpupool::{Algorithm, Hash, Messages, Options, Place, Products, Table};
use numpy::PyReadonlyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyList, PyString};

use crate::array::Array;
use crate::call::{self, exception, parse};
use crate::import::{self, Imported};
use crate::pool::Pool;

fn array(data: &Bound<'_, PyAny>) -> PyResult<Imported> {
    import::array(data)?.ok_or_else(|| PyValueError::new_err("the rows must be an array of uint8"))
}

fn table(array: Imported) -> gpupool::Result<Table> {
    array.ready()?.try_into()
}

/// BLAKE3 gives all threads to a row of this much, so it is not worth a copy beside others.
const LONG_ROW: usize = 1 << 20;

/// Rows that can be opened without the GIL.
enum Rows {
    Copied(Buffer, Vec<[u64; 2]>),
    Whole(Buffer),
    Array(Imported),
    Offsets(Imported, Vec<[u64; 2]>),
}

fn to_bytes<'py>((index, row): (usize, Bound<'py, PyAny>)) -> PyResult<Bound<'py, PyBytes>> {
    if row.is_instance_of::<PyBytes>() {
        return Ok(row.cast_into()?);
    }
    match row.cast::<PyString>() {
        Ok(text) => text.encode_utf8(),
        Err(_) => Ok(row
            .py()
            .import("gpupool._batch")?
            .call_method1("to_bytes", (index, &row))?
            .cast_into()?),
    }
}

impl Rows {
    /// One batch of copies, or a batch for each row where it lies.
    fn listed(list: &Bound<'_, PyList>, algorithm: Algorithm) -> PyResult<Vec<Self>> {
        let (mut rows, mut spans) =
            (Vec::with_capacity(list.len()), Vec::with_capacity(list.len()));
        let mut total = 0;
        for row in list.iter().enumerate().map(to_bytes) {
            let len = rows.push_mut(row?).as_bytes().len();
            spans.push([total as u64, (total + len) as u64]);
            total += len;
        }
        if total >= rows.len().max(1) * LONG_ROW
            && (algorithm == Algorithm::Blake3 || rows.len() == 1)
        {
            let borrow = |row: Bound<'_, PyBytes>| {
                let (address, len) = (row.as_bytes().as_ptr() as u64, row.as_bytes().len());
                // SAFETY: bytes never change or move, and the owner keeps these alive.
                Self::Whole(unsafe {
                    Buffer::borrow(Place::Host, address, len, Arc::new(row.unbind()))
                })
            };
            return Ok(rows.into_iter().map(borrow).collect());
        }
        let mut copy = Output::allocate(Place::Host, total).map_err(exception)?;
        let data = copy.host_bytes();
        for (row, &[start, end]) in rows.into_iter().zip(&spans) {
            data[start as usize..end as usize].copy_from_slice(row.as_bytes());
        }
        Ok(vec![Self::Copied(copy.buffer().clone(), spans)])
    }

    fn open(self) -> gpupool::Result<Messages> {
        match self {
            Self::Copied(data, spans) => Messages::spans(data, spans),
            Self::Whole(data) => Ok(Messages::whole(data)),
            Self::Array(rows) => Messages::rows(table(rows)?),
            Self::Offsets(data, spans) => {
                let data = data
                    .ready()?
                    .as_array()
                    .ok_or_else(|| gpupool::Error::input("the data is not contiguous"))?;
                Messages::spans(data.buffer().clone(), spans)
            }
        }
    }
}

/// `rows` is a list, an array, or the data that `offsets` cut.
#[pyfunction]
pub fn hash(
    pool: &Bound<'_, Pool>,
    algorithm: &str,
    rows: &Bound<'_, PyAny>,
    offsets: Option<PyReadonlyArray1<u64>>,
    length: usize,
    device: Option<&Bound<'_, PyAny>>,
) -> PyResult<Array> {
    let (hash, place, native) = (
        Hash { algorithm: parse(algorithm)?, length },
        device.map(call::place).transpose()?,
        &pool.get().pool,
    );
    let rows = match (offsets, rows.cast::<PyList>()) {
        (Some(offsets), _) => {
            vec![Rows::Offsets(
                array(rows)?,
                offsets.as_slice()?.array_windows().copied().collect(),
            )]
        }
        (None, Ok(list)) => Rows::listed(list, hash.algorithm)?,
        (None, Err(_)) => vec![Rows::Array(array(rows)?)],
    };
    call::run(pool.py(), Options::unsaved(), |options| {
        let each = |(index, rows): (usize, Rows)| match index > 0 && options.is_interrupted() {
            true => Err(gpupool::Error::interrupted()),
            false => native.hash(hash, rows.open()?, place, options),
        };
        match &rows.into_iter().enumerate().map(each).collect::<gpupool::Result<Vec<_>>>()?[..] {
            [digests] => Ok(digests.clone()),
            several => gpupool::Array::concatenate(several, place.unwrap_or(Place::Host)),
        }
    })
    .map(Array::from)
}

/// `points` is a list of SEC1 forms, or an array.
#[pyfunction]
pub fn scalar_mul(
    pool: &Bound<'_, Pool>,
    scalars: &Bound<'_, PyAny>,
    points: Option<&Bound<'_, PyAny>>,
    device: Option<&Bound<'_, PyAny>>,
) -> PyResult<Array> {
    let (scalars, place, native) =
        (array(scalars)?, device.map(call::place).transpose()?, &pool.get().pool);
    let is_list = |points: &&Bound<'_, PyAny>| points.is_instance_of::<PyList>();
    let forms =
        points.filter(is_list).map(|list| list.extract::<Vec<PyBackedBytes>>()).transpose()?;
    let rows = points.filter(|_| forms.is_none()).map(array).transpose()?;
    let run = |options: &Options| {
        let products = Products::new(table(scalars)?);
        let products = match (forms, rows) {
            (Some(forms), _) => products.with_forms(&forms)?,
            (_, Some(rows)) => products.with_points(table(rows)?),
            _ => products,
        };
        native.scalar_mul(products, place, options)
    };
    call::run(pool.py(), Options::unsaved(), run).map(Array::from)
}

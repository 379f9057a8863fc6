//! The native parts of `Pool.hash` and `Pool.scalar_mul`.

use gpupool::{Hash, Messages, Options, Place, Products, Table};
use numpy::PyReadonlyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyList};

use crate::array::Array;
use crate::call::{self, parse};
use crate::import::{self, Imported};
use crate::pool::Pool;

fn place(device: Option<&Bound<'_, PyAny>>) -> PyResult<Option<Place>> {
    device.map(|device| parse(&device.str()?.to_cow()?)).transpose()
}

fn array(data: &Bound<'_, PyAny>) -> PyResult<Imported> {
    import::array(data)?.ok_or_else(|| PyValueError::new_err("the rows must be an array of uint8"))
}

fn table(array: Imported) -> gpupool::Result<Table> {
    array.ready()?.try_into()
}

/// Rows that can be opened without the GIL.
enum Rows {
    Copied(Vec<u8>, Vec<usize>),
    Array(Imported),
    Offsets(Imported, Vec<[u64; 2]>),
}

impl Rows {
    fn copy(list: &Bound<'_, PyList>) -> PyResult<Self> {
        let (mut data, mut ends) = (Vec::new(), Vec::with_capacity(list.len()));
        for (index, row) in list.iter().enumerate() {
            match row.cast::<PyBytes>() {
                Ok(bytes) => data.extend_from_slice(bytes.as_bytes()),
                Err(_) => {
                    let bytes = row
                        .py()
                        .import("gpupool._batch")?
                        .call_method1("to_bytes", (index, &row))?;
                    data.extend_from_slice(bytes.extract()?);
                }
            }
            ends.push(data.len());
        }
        Ok(Self::Copied(data, ends))
    }

    fn open(self) -> gpupool::Result<Messages> {
        match self {
            Self::Copied(data, ends) => Messages::joined(data, ends),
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
    let (hash, place, native) =
        (Hash { algorithm: parse(algorithm)?, length }, place(device)?, &pool.get().pool);
    let rows = match (offsets, rows.cast::<PyList>()) {
        (Some(offsets), _) => {
            Rows::Offsets(array(rows)?, offsets.as_slice()?.array_windows().copied().collect())
        }
        (None, Ok(list)) => Rows::copy(list)?,
        (None, Err(_)) => Rows::Array(array(rows)?),
    };
    call::run(pool.py(), Options::unsaved(), |options| {
        native.hash(hash, rows.open()?, place, options)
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
    let (scalars, place, native) = (array(scalars)?, place(device)?, &pool.get().pool);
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

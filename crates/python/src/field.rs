//! The native part of `gpupool.Field`, its arrays, and `gpupool.R1cs`.

use std::path::PathBuf;

use gpupool::{AtZero, Error, Operand, Options, Prime, Reading, U256, Values};
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyList, PyString};

use crate::array::Array;
use crate::call::{self, exception, parse};
use crate::import::{self, Imported};
use crate::ints::{from_int, to_int};
use crate::pool::Pool;

/// One element of a list: an integer of any type, or text.
fn element(item: &Bound<'_, PyAny>, prime: &Prime, reduce: bool) -> gpupool::Result<U256> {
    let in_range = |value: &U256| reduce || *value < prime.value();
    if item.is_instance_of::<PyInt>()
        && let Some(value) = from_int(item).ok().filter(in_range)
    {
        return Ok(value);
    }
    let py = item.py();
    // Whatever is unusual or wrong goes by way of text, where the rules and the messages are.
    let text = match item.is_instance_of::<PyString>() {
        true => Ok(item.clone()),
        false => py.import("builtins").and_then(|builtins| builtins.call_method1("hex", (item,))),
    };
    let text = text.and_then(|text| text.extract::<String>()).map_err(|_| {
        let kind = item.get_type().name().map(|name| name.to_string()).unwrap_or_default();
        Error::input(format!("the value is a {kind}, and not an integer"))
    })?;
    prime.element(text.trim(), reduce)
}

/// Values that can be opened without the GIL.
enum Input {
    File(PathBuf),
    List(Vec<U256>),
    Limbs(Imported),
}

impl Input {
    /// `data` is a path, a list, or an array of limbs.
    fn new(data: &Bound<'_, PyAny>, prime: &Prime, reduce: bool) -> PyResult<Self> {
        if let Ok(list) = data.cast::<PyList>() {
            let read = |(index, item)| {
                element(&item, prime, reduce)
                    .map_err(|why| exception(why.at(format!("index {index}"))))
            };
            return list.iter().enumerate().map(read).collect::<PyResult<_>>().map(Self::List);
        }
        if data.is_instance_of::<PyString>() {
            return data.extract().map(Self::File);
        }
        let unfit = || PyValueError::new_err("limbs must be a uint64 [n, 4] array, low first");
        import::array(data)?.map(Self::Limbs).ok_or_else(unfit)
    }

    fn open(self, prime: &Prime, reading: Reading) -> gpupool::Result<Values> {
        let values = match self {
            Self::File(path) => return Values::read(path, prime, reading),
            Self::List(values) => values.into(),
            Self::Limbs(imported) => {
                let scattered = || Error::input("the array of limbs must be contiguous");
                Values::from_limbs(&imported.ready()?.as_array().ok_or_else(scattered)?)?
            }
        };
        Ok(Values::reduced(values, reading.reduce))
    }
}

#[pyclass(frozen, module = "gpupool._native")]
pub struct Field(gpupool::Field);

#[pymethods]
impl Field {
    #[new]
    fn new(pool: &Pool, prime: &str, smallest_shard: Option<u64>) -> PyResult<Self> {
        let field = pool.pool.field(prime).map_err(exception)?;
        Ok(Self(
            smallest_shard.map(|elements| field.with_smallest_shard(elements)).unwrap_or(field),
        ))
    }

    #[getter]
    fn name(&self) -> String {
        self.0.prime().to_string()
    }

    #[getter]
    fn prime<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_int(py, self.0.prime().value())
    }

    fn view(
        &self,
        values: &Bound<'_, PyAny>,
        reduce: bool,
        byte_order: Option<&str>,
    ) -> PyResult<FieldArray> {
        let (prime, byte_order) = (self.0.prime(), byte_order.map(parse).transpose()?);
        let input = Input::new(values, prime, reduce)?;
        let opened = values.py().detach(|| input.open(prime, Reading { byte_order, reduce }));
        Ok(FieldArray(self.0.view(opened.map_err(exception)?)))
    }

    fn scalar(&self, value: &Bound<'_, PyAny>) -> PyResult<FieldArray> {
        FieldArray::new(from_int(value).unwrap_or(U256::MAX).in_field(&self.0))
    }
}

#[pyclass(frozen, module = "gpupool._native")]
pub struct FieldArray(gpupool::FieldArray);

impl FieldArray {
    fn new(array: gpupool::FieldArray) -> PyResult<Self> {
        array.check().map(|()| Self(array)).map_err(exception)
    }
}

#[pymethods]
impl FieldArray {
    fn __len__(&self) -> usize {
        self.0.len() as usize
    }

    fn shards(&self) -> Vec<(u64, u64, &str)> {
        self.0.shards().into_iter().map(|(rows, device)| (rows.start, rows.end, device)).collect()
    }

    fn add(&self, other: &Self) -> PyResult<Self> {
        Self::new(&self.0 + &other.0)
    }

    fn subtract(&self, other: &Self) -> PyResult<Self> {
        Self::new(&self.0 - &other.0)
    }

    fn multiply(&self, other: &Self) -> PyResult<Self> {
        Self::new(&self.0 * &other.0)
    }

    fn power(&self, exponent: &Bound<'_, PyAny>) -> PyResult<Self> {
        Self::new(self.0.pow(from_int(exponent)?))
    }

    fn inverse(&self, allow_zero: bool) -> PyResult<Self> {
        Self::new(self.0.inverse(AtZero::allowed(allow_zero)))
    }

    fn evaluate(&self, py: Python<'_>) -> PyResult<Self> {
        call::run(py, Options::unsaved(), |options| self.0.evaluate(options)).map(Self)
    }

    fn limbs(&self, py: Python<'_>, device: &str) -> PyResult<Array> {
        let place = parse(device)?;
        call::run(py, Options::unsaved(), |options| self.0.limbs(place, options)).map(Array::from)
    }

    fn tolist<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let values = call::run(py, Options::unsaved(), |options| self.0.to_vec(options))?;
        values.into_iter().map(|value| to_int(py, value)).collect()
    }

    fn total<'py>(&self, py: Python<'py>, product: bool) -> PyResult<Bound<'py, PyAny>> {
        let fold = if product { gpupool::FieldArray::product } else { gpupool::FieldArray::sum };
        to_int(py, call::run(py, Options::unsaved(), |options| fold(&self.0, options))?)
    }

    fn save(&self, py: Python<'_>, path: PathBuf, byte_order: Option<&str>) -> PyResult<()> {
        let byte_order = byte_order.map(parse).transpose()?;
        call::run(py, Options::unsaved(), |options| self.0.save(path, byte_order, options))
    }
}

#[pyclass(frozen, module = "gpupool._native")]
pub struct R1cs(gpupool::R1cs);

#[pymethods]
impl R1cs {
    #[new]
    fn new(py: Python<'_>, path: PathBuf, sym: Option<PathBuf>) -> PyResult<Self> {
        let read = || sym.iter().try_fold(gpupool::R1cs::read(path)?, gpupool::R1cs::with_names);
        py.detach(read).map(Self).map_err(exception)
    }

    #[staticmethod]
    fn view(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        py.detach(|| gpupool::R1cs::view(path)).map(Self).map_err(exception)
    }

    #[getter]
    fn constraints(&self) -> u64 {
        self.0.constraints()
    }

    #[getter]
    fn prime<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_int(py, self.0.prime().value())
    }

    fn signals(&self, row: i64) -> PyResult<Vec<String>> {
        let found = u64::try_from(row).ok().filter(|&row| row < self.0.constraints());
        let found = found.ok_or_else(|| PyIndexError::new_err(format!("there is no row {row}")))?;
        Ok(self.0.signals_in(found))
    }

    fn check(&self, pool: &Pool, witness: &Bound<'_, PyAny>) -> PyResult<Vec<u64>> {
        let prime = self.0.prime();
        let input = Input::new(witness, prime, false)?;
        call::run(witness.py(), Options::unsaved(), |options| {
            let witness = self.0.witness(input.open(prime, Reading::default())?)?;
            let outcome = pool.pool.check_witness(witness, options)?;
            outcome
                .run
                .complete
                .then_some(outcome.result.violated_rows)
                .ok_or_else(Error::interrupted)
        })
    }
}

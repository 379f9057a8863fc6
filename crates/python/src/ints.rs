//! Python's integers to and from 256 bits. The stable ABI has only `int`'s own methods for that.

use std::ptr::null_mut;

use gpupool::U256;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyInt, PyString};
use pyo3::{ffi, intern};

type Method = PyOnceLock<Py<PyAny>>;

/// Calls a method of `int`. PyO3 would make a tuple of the arguments, which takes as long as the call.
fn call<'py>(
    (method, name): (&Method, &str),
    first: &Bound<'py, PyAny>,
    second: &Bound<'py, PyAny>,
    third: Option<&Bound<'py, PyString>>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = first.py();
    let method =
        method.get_or_try_init(py, || py.get_type::<PyInt>().getattr(name).map(Bound::unbind))?;
    let (third, end) = (third.map_or(null_mut(), Bound::as_ptr), null_mut::<ffi::PyObject>());
    // SAFETY: the arguments are alive and end with a null, and the result is a new reference.
    unsafe {
        let result = ffi::PyObject_CallFunctionObjArgs(
            method.as_ptr(),
            first.as_ptr(),
            second.as_ptr(),
            third,
            end,
        );
        Bound::from_owned_ptr_or_err(py, result)
    }
}

/// Fails for what is no `int`, is negative, or is 2^256 or more.
pub fn from_int(value: &Bound<'_, PyAny>) -> PyResult<U256> {
    static TO_BYTES: Method = Method::new();
    let (length, order) = (PyInt::new(value.py(), 32), intern!(value.py(), "little"));
    let bytes = call((&TO_BYTES, "to_bytes"), value, &length, Some(order))?;
    Ok(U256::from_le_bytes(bytes.cast::<PyBytes>()?.as_bytes().try_into()?))
}

pub fn to_int(py: Python<'_>, value: U256) -> PyResult<Bound<'_, PyAny>> {
    static FROM_BYTES: Method = Method::new();
    if let [small, 0, 0, 0] = value.limbs() {
        return Ok(PyInt::new(py, small).into_any());
    }
    let bytes = PyBytes::new(py, &value.to_le_bytes());
    call((&FROM_BYTES, "from_bytes"), &bytes, intern!(py, "little"), None)
}

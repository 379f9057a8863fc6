//! A worker inside a Python process, and its key, for the Ray launcher.

use std::path::PathBuf;

use gpupool::{Key, KeySource, Observer, Options, WorkerSettings};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::call::{self, exception, parse};

/// The contents of a new key file.
#[pyfunction]
pub fn new_key() -> PyResult<Vec<u8>> {
    Ok(Key::generate().map_err(exception)?.reveal().into())
}

/// A key that is given as the path of its file, as the file's bytes, or not at all.
pub fn key_source(key: Option<&Bound<'_, PyAny>>) -> PyResult<KeySource> {
    let Some(key) = key else { return Ok(KeySource::Default) };
    Ok(match key.cast::<PyBytes>() {
        Ok(bytes) => KeySource::Key(parse(&String::from_utf8_lossy(bytes.as_bytes()))?),
        Err(_) => KeySource::File(key.extract::<PathBuf>()?),
    })
}

/// Serves devices from its creation until it is dropped.
#[pyclass(frozen, module = "gpupool._native")]
pub struct Worker(gpupool::Worker);

#[pymethods]
impl Worker {
    #[new]
    fn new(
        devices: &str,
        key: &Bound<'_, PyAny>,
        host: std::net::IpAddr,
        port: u16,
        memory_bytes: Option<u64>,
        allow_kernels: bool,
    ) -> PyResult<Self> {
        let (py, key) = (key.py(), key_source(Some(key))?);
        let sandbox = allow_kernels.then_some(gpupool::sandbox(&crate::own_command(py)?));
        let settings = WorkerSettings { listen: (host, port).into(), memory_bytes, sandbox };
        let start = || gpupool::serve(devices, &key.load()?, &settings, &Observer::default());
        py.detach(start).map(Self).map_err(exception)
    }

    /// Where it listens, as `HOST:PORT`.
    #[getter]
    fn address(&self) -> String {
        self.0.address().to_string()
    }

    /// Raises `DeviceError` once a device has broken so that only a new process can use it.
    fn wait(&self, py: Python<'_>) -> PyResult<()> {
        call::run(py, Options::unsaved(), |options| self.0.serve_until(|| options.is_interrupted()))
    }
}

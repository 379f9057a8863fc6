//! The native part of `gpupool.Kernel`.

use std::path::PathBuf;

use gpupool::{Build, Direction, Entry, KernelSearch};
use pyo3::prelude::*;

use crate::call::exception;
use crate::search::Problem;

/// A user's CUDA code.
#[pyclass(frozen, module = "gpupool._native")]
pub struct Kernel(pub gpupool::Kernel);

#[pymethods]
impl Kernel {
    /// `code` is bytes, or a path.
    #[new]
    fn new(
        code: &Bound<'_, PyAny>,
        defines: Vec<String>,
        include_dirs: Vec<PathBuf>,
    ) -> PyResult<Self> {
        crate::look_for_nvrtc(code.py())?;
        let build = Build { defines, include_dirs };
        let kernel = match code.extract::<&[u8]>() {
            Ok(bytes) => gpupool::Kernel::new(bytes, &build),
            Err(_) => gpupool::Kernel::read(code.extract::<PathBuf>()?, &build),
        };
        kernel.map(Self).map_err(exception)
    }

    fn with_data(&self, data: &[u8]) -> Self {
        Self(self.0.with_data(data))
    }

    fn problem(&self, maximize: bool) -> Problem {
        Problem(Box::new(KernelSearch(
            self.0.clone(),
            if maximize { Direction::Maximize } else { Direction::Minimize },
        )))
    }

    fn compile(&self, py: Python<'_>, search: bool, architecture: u32) -> PyResult<Vec<u8>> {
        py.detach(|| self.0.compile(if search { Entry::Search } else { Entry::Map }, architecture))
            .map_err(exception)
    }
}

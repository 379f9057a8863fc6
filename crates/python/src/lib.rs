//! The native half of the Python package, `gpupool._native`.

mod array;
mod batch;
mod call;
mod circuit;
mod color;
mod dtype;
mod encode;
mod field;
mod import;
mod ints;
mod kernel;
mod pool;
mod profile;
mod rows;
mod search;
mod sort;
mod watch;
mod worker;

use std::ffi::OsString;

use pyo3::prelude::*;

/// Runs the `gpupool` command, and exits the process.
#[pyfunction]
fn main(py: Python<'_>, arguments: Vec<OsString>) -> PyResult<()> {
    look_for_nvrtc(py)?;
    let own_command = own_command(py)?;
    py.detach(|| gpupool::cli::main(arguments, &own_command))
}

/// What starts the `gpupool` command of this same package.
fn own_command(py: Python<'_>) -> PyResult<[OsString; 3]> {
    Ok([py.import("sys")?.getattr("executable")?.extract()?, "-m".into(), "gpupool".into()])
}

fn look_for_nvrtc(py: Python<'_>) -> PyResult<()> {
    py.import("sys")?.getattr("path")?.extract().map(gpupool::look_in_python_path)
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("DeviceError", module.py().get_type::<call::DeviceError>())?;
    module.add_class::<array::Array>()?;
    module.add_class::<color::Graph>()?;
    module.add_class::<circuit::Circuit>()?;
    module.add_class::<circuit::Generated>()?;
    module.add_class::<circuit::Inbox>()?;
    module.add_class::<circuit::Simulation>()?;
    module.add_class::<circuit::Verdicts>()?;
    module.add_class::<encode::Batches>()?;
    module.add_class::<encode::Loader>()?;
    module.add_class::<field::Field>()?;
    module.add_class::<field::FieldArray>()?;
    module.add_class::<field::R1cs>()?;
    module.add_class::<kernel::Kernel>()?;
    module.add_class::<pool::Pool>()?;
    module.add_class::<search::Problem>()?;
    module.add_class::<worker::Worker>()?;
    module.add_function(wrap_pyfunction!(batch::hash, module)?)?;
    module.add_function(wrap_pyfunction!(batch::scalar_mul, module)?)?;
    module.add_function(wrap_pyfunction!(profile::profile, module)?)?;
    module.add_function(wrap_pyfunction!(worker::new_key, module)?)?;
    module.add_function(wrap_pyfunction!(main, module)?)
}

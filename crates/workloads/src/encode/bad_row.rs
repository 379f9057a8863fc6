//! Says what is wrong with a row that a kernel refused.

use gpupool_kernels::encode::amplitude::NORM_LIMIT;
use gpupool_kernels::encode::product::index_limit;
use gpupool_kernels::encode::{Formula, Scheme};
use gpupool_runtime::rows::Source;
use gpupool_runtime::{Error, Result};

use crate::table::Table;

pub(super) fn explain(scheme: &Scheme, table: &mut Table, row: u64) -> Error {
    let cause = table.problem(row).map_or_else(|| cause(scheme, table, row).map(Error::input), Ok);
    cause.map_or_else(|unreadable| unreadable, |cause| table.locate(row, cause))
}

fn cause(scheme: &Scheme, table: &mut Table, row: u64) -> Result<String> {
    let mut bytes = vec![0; scheme.row_bytes()];
    table.read(row..row + 1)?.read(0, &mut bytes)?;
    let (part, parts) = scheme.element().parts();
    let values = || bytes.chunks_exact(part.size()).map(|bytes| part.real(bytes));
    if let Some((index, value)) = values().enumerate().find(|(_, value)| !value.is_finite()) {
        let what = if value.is_nan() { "NaN or missing" } else { "infinite" };
        return Ok(format!("value {} is {what}", index / parts));
    }
    let (index, states) = (part.real(&bytes), 1u32 << scheme.qubits);
    Ok(match scheme.formula() {
        Formula::Amplitude if values().all(|value| value == 0.0) => {
            "all its values are zero, so it cannot be normalised".into()
        }
        Formula::Amplitude => {
            format!("its norm is not between {:e} and {NORM_LIMIT:e}", 1.0 / NORM_LIMIT)
        }
        Formula::Basis if (index_limit(part)..states.into()).contains(&index) => {
            format!(
                "the index {index} is a {}, which cannot tell such large ones apart: use integers",
                part.name()
            )
        }
        Formula::Basis => {
            format!("the index {index} is not a whole number from 0 to {}", states - 1)
        }
        _ => "its values are so large that their products overflow".into(),
    })
}

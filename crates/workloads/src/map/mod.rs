//! A function of the user's own, applied to each row.

mod closure;
mod cuda;

use std::sync::Arc;

use closure::ClosureJob;
use cuda::CudaJob;
use gpupool_runtime::rows::{RowBytes, Source};
use gpupool_runtime::{Error, Job, Pool, Result, wire};

use crate::kernel::Kernel;
use crate::rows::{RowJob, RowRequest};
use crate::table::{Scalar, Table};
use crate::{Element, Workload};

// Its kernels are the user's, so it has none to test or to time.
pub(crate) const WORKLOAD: Workload = Workload {
    name: "map",
    version: 1,
    rebuild: cuda::rebuild,
    selftest: |_| Vec::new(),
    bench: |_| Ok(Vec::new()),
};

/// The most bytes in a row of output.
const MAX_ROW_BYTES: usize = 1 << 32;

#[derive(Clone)]
enum Function {
    Kernel(Kernel),
    Closure { compute: Arc<closure::Compute>, input: Element, name: Option<String> },
}

/// A function from a row to a row. Each row of output holds zeros when the function is called.
#[derive(Clone)]
pub struct Map {
    function: Function,
    element: Element,
    width: usize,
}

impl Map {
    /// A [`Kernel`]'s `map`, whose rows of output are `width` of `element`. It runs on GPUs.
    pub fn kernel(kernel: Kernel, element: Element, width: usize) -> Self {
        Self { function: Function::Kernel(kernel), element, width }
    }

    /// `function(row, out, index)`, whose `out` has `width` elements. It runs on local CPU devices.
    pub fn closure<In: Scalar, Out: Scalar>(
        width: usize,
        function: impl Fn(&[In], &mut [Out], u64) + Send + Sync + 'static,
    ) -> Self {
        let function = Function::Closure {
            compute: closure::over_rows(function),
            input: In::ELEMENT,
            name: None,
        };
        Self { function, element: Out::ELEMENT, width }
    }

    /// Turns on checkpoints for a closure. Change the name whenever its results would change.
    #[must_use]
    pub fn named(mut self, given: impl Into<String>) -> Self {
        if let Function::Closure { name, .. } = &mut self.function {
            *name = Some(given.into());
        }
        self
    }
}

impl RowRequest for Map {
    type Job = Checked;

    fn check(&self, pool: &Pool, table: &mut Table) -> Result<Checked> {
        pool.check_process()?;
        table.flat_to_column();
        table.refuse_unreadable_rows()?;
        let output = self
            .width
            .checked_mul(self.element.size())
            .filter(|bytes| (1..=MAX_ROW_BYTES).contains(bytes));
        let output = output.ok_or_else(|| {
            Error::input(format!("a row of output cannot have {} elements", self.width))
        })?;
        let bytes = RowBytes { input: table.row_bytes(), output };
        if bytes.input == 0 && table.rows() > 0 {
            return Err(table.locate(0, Error::input("it has no values")));
        }
        let job: Arc<dyn Job> = match &self.function {
            Function::Kernel(kernel) => {
                Arc::new(CudaJob::new(pool, kernel, table, self.element, bytes)?)
            }
            Function::Closure { input, .. } if *input != table.element() => {
                return Err(mismatch(table, input.name()));
            }
            Function::Closure { compute, .. } => {
                Arc::new(ClosureJob { compute: compute.clone(), bytes })
            }
        };
        Ok(Checked { map: self.clone(), job })
    }
}

fn mismatch(table: &Table, wanted: &str) -> Error {
    let found = table.element().name();
    table.in_file(Error::input(match table.is_as_given() {
        true => format!("the rows are {found}, and the function takes {wanted}"),
        false => format!("the rows are read as {found}, and the function takes {wanted}: give a contiguous array or .npy file of that type"),
    }))
}

/// A map that fits its table.
pub struct Checked {
    map: Map,
    job: Arc<dyn Job>,
}

impl RowJob for Checked {
    fn job(&self, _blank: bool) -> Arc<dyn Job> {
        self.job.clone()
    }

    fn output(&self) -> (Element, usize) {
        (self.map.element, self.map.width)
    }

    fn explain(&self, table: &mut Table, row: u64) -> Error {
        table.locate(row, Error::input("the kernel refused it"))
    }

    fn identity(&self) -> Option<(String, Vec<u8>)> {
        let (name, function) = match &self.map.function {
            Function::Kernel(kernel) => (kernel.name(), kernel.fingerprint().to_vec()),
            Function::Closure { name, .. } => (name.as_deref()?, name.clone()?.into_bytes()),
        };
        let request =
            (WORKLOAD.name, WORKLOAD.version, function, self.map.element as u8, self.map.width);
        Some((format!("map {name}"), wire::encode(&request)))
    }
}

//! Maps rows with a Rust closure, on the CPU.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use gpupool_runtime::rows::{RowBytes, on_cpu};
use gpupool_runtime::{Cancel, Chunk, Cpu, Job, Kind, Processor, Result, Runner};

use crate::table::Scalar;

/// Maps some rows: their sizes, the first one's number, and their input and output.
pub(super) type Compute = dyn Fn(RowBytes, u64, &[u8], &mut [u8]) + Send + Sync;

/// The loop is compiled with the function, so that the call for each row costs nothing.
pub(super) fn over_rows<In: Scalar, Out: Scalar>(
    function: impl Fn(&[In], &mut [Out], u64) + Send + Sync + 'static,
) -> Arc<Compute> {
    Arc::new(move |bytes, first, input, output| {
        output.fill(0);
        let rows = cast_slice(input).chunks_exact(bytes.input / size_of::<In>());
        let outs = cast_slice_mut(output).chunks_exact_mut(bytes.output / size_of::<Out>());
        rows.zip(outs).zip(first..).for_each(|((row, out), index)| function(row, out, index));
    })
}

#[derive(Clone)]
pub(super) struct ClosureJob {
    pub compute: Arc<Compute>,
    pub bytes: RowBytes,
}

impl Job for ClosureJob {
    fn name(&self) -> &'static str {
        "map"
    }

    fn prepare(&self, processor: &Processor) -> Result<Box<dyn Runner>> {
        let cpu = processor.cpu()?;
        Ok(Box::new(ClosureRunner(self.clone(), cpu.clone())))
    }

    fn runs_on(&self, kind: Kind) -> bool {
        kind == Kind::Cpu
    }
}

struct ClosureRunner(ClosureJob, Cpu);

impl Runner for ClosureRunner {
    fn run(&mut self, chunk: &Chunk, cancel: &Cancel) -> Result<Vec<u8>> {
        let Self(ClosureJob { compute, bytes }, cpu) = &*self;
        // A row may cost anything, so even a few small ones are shared out.
        cpu.install(|| {
            on_cpu(cpu, chunk, *bytes, 1, cancel, |first, input, output| {
                compute(*bytes, first, input, output);
                None
            })
        })?
    }
}

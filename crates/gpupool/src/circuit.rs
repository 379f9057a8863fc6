//! Reversible circuits: their gate counts, and how often they fail.
//!
//! ```
//! use gpupool::circuit::{Generated, Uncompute};
//! use gpupool::{Check, Options, Pool, Simulate};
//!
//! let adder = Generated::adder(8, Uncompute::Measured)?.circuit("adder")?;
//! let request = Simulate { check: Check::Expect("r0 = r0 + r1".parse()?), ..Simulate::default() };
//! let verdicts = Pool::new("auto")?.simulate([adder], &request, &Options::unsaved())?.result;
//! let card = verdicts[0].scorecard()?;
//! assert_eq!((card.toffoli, card.failures.any), (7.0, 0));
//! # Ok::<(), gpupool::Error>(())
//! ```

pub use gpupool_workloads::circuit::{
    ABSENT, BigUint, Candidate, Cases, Check, Circuit, Curve, Expectation, FailedBatches, Failure,
    Failures, Format, Gate, Generated, Inbox, Inversion, MAX_OPS, MAX_SHOTS, Op, Scorecard, Shake,
    Simulate, Uncompute, Verdict, Verdicts,
};
use gpupool_workloads::circuit::{run, stream};

use crate::{Error, ErrorKind, Options, Outcome, Pool, Result};

impl Pool {
    /// Runs each candidate, and returns their verdicts in the same order. One that is broken costs
    /// the others nothing.
    pub fn simulate(
        &self,
        candidates: impl IntoIterator<Item = impl Into<Candidate>>,
        request: &Simulate,
        options: &Options,
    ) -> Result<Outcome<Vec<Verdict>>> {
        self.runtime().check_process()?;
        let candidates: Vec<Candidate> = candidates.into_iter().map(Into::into).collect();
        let (result, run, receipt) = run(self.runtime(), &candidates, request, options)?;
        receipt.delivered();
        Ok(Outcome { result, run })
    }

    /// Runs candidates as they come. Another thread draws them, and reads them, while the pool works.
    pub fn simulate_iter(
        &self,
        candidates: impl IntoIterator<Item = impl Into<Candidate>> + Send + 'static,
        request: &Simulate,
        options: &Options,
    ) -> Result<Verdicts> {
        let (inbox, verdicts) = self.simulate_stream(request, options)?;
        let feed = move || candidates.into_iter().all(|candidate| inbox.push(&candidate.into()));
        let thread = std::thread::Builder::new().name("gpupool-candidates".into()).spawn(feed);
        thread.map(|_| verdicts).map_err(|error| Error::new(ErrorKind::System, error))
    }

    /// The same, for a caller who hands in candidates from threads of its own.
    pub fn simulate_stream(
        &self,
        request: &Simulate,
        options: &Options,
    ) -> Result<(Inbox, Verdicts)> {
        self.runtime().check_process()?;
        stream(self.runtime().clone(), request, options)
    }
}

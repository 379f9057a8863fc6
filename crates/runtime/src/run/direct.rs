//! Runs a short job on the caller's own thread. Waking a device's thread, and being woken by it,
//! would take longer than many such jobs do.

use std::time::Instant;

use super::crew::{choose, known_cost, present_cost};
use super::rivals::{discount_waking, pass_over};
use super::waking::wake_if_worthwhile;
use super::{Ending, Journal, Options, Run, journal};
use crate::checkpoint::Checkpoint;
use crate::device::contain;
use crate::scheduler::{Cost, count};
use crate::{Cancel, ErrorKind, JobEvent, Plan, Pool, Result};

/// A job this short needs no progress, interrupts or checkpoints.
const SHORT_SECONDS: f64 = 0.05;

/// Runs the job as one chunk, if it writes in place and one local device is best for all of it.
pub(super) fn run(pool: &Pool, plan: &mut dyn Plan, options: &Options) -> Result<Option<Run>> {
    let (mut journal, work) = (Journal::new(pool, options), plan.work());
    let units = count(&work.units);
    let saved = options.checkpoint != Checkpoint::Off && plan.identity().is_some();
    if work.repeatable || saved || !(1..=work.largest_chunk).contains(&units) {
        return Ok(None);
    }
    let weight = work.weight(&work.units);
    wake_if_worthwhile(pool, plan, weight);
    let (job, mut devices) = (plan.job(), pool.devices_at_hand());
    devices.retain(|device| job.runs_on(device.info().kind) && plan.may_use(device.info()));
    let known = devices.iter().map(|device| known_cost(pool, plan, &**device));
    let Some(mut known) = known.collect::<Option<Vec<_>>>() else { return Ok(None) };
    let present = |(device, (_, cost)): (&std::sync::Arc<dyn crate::Device>, &(String, Cost))| {
        present_cost(&**device, *cost)
    };
    let costs: Vec<Cost> = devices.iter().zip(&known).map(present).collect();
    let granule = |index: usize| plan.granule(devices[index].info()) as f64 * work.lightest();
    let (chosen, seconds) = choose(pool, plan, &devices, &costs, weight);
    let [index] = chosen[..] else { return Ok(None) };
    let (device, name, mut cost) =
        (&devices[index], std::mem::take(&mut known[index].0), known[index].1);
    let Some(processor) = device.processor().filter(|_| seconds < SHORT_SECONDS) else {
        return Ok(None);
    };

    if plan.has_rivals() && pool.is_auto() {
        let others = known.into_iter().enumerate().filter(|&(other, _)| {
            let rival = &devices[other];
            rival.info().kind != device.info().kind
                && rival.processor().is_some()
                && rival.is_warm()
        });
        others
            .for_each(|(other, entry)| pass_over(pool, entry, weight.max(granule(other)), seconds));
    }

    let weight = weight.max(granule(index));
    let chunk = plan.chunk(work.units.clone(), device.info())?;
    journal.tell(JobEvent::Begin { title: job.name().into(), resumed_units: 0 });
    journal.device(device.info());
    let ran = contain(|| {
        let (mut runner, started) = (job.prepare(processor)?, Instant::now());
        Ok((runner.run(&chunk, &Cancel::default())?, started.elapsed().as_secs_f64()))
    });
    let ending = ran.and_then(|(partial, busy_seconds)| {
        plan.admit(work.units, &partial)?;
        cost.fit(weight, discount_waking(busy_seconds, cost.seconds(weight)), true);
        pool.costs.lock().record(name, cost);
        *pool.age.lock() += busy_seconds;
        journal.tell(JobEvent::Chunk(journal::chunk(device.info(), units, busy_seconds)));
        Ok(Ending::Complete)
    });
    match journal.end(ending) {
        // The full driver knows how to work around these.
        Err(error) if matches!(error.kind(), ErrorKind::Device | ErrorKind::OutOfMemory) => {
            Ok(None)
        }
        ended => ended.map(Some),
    }
}

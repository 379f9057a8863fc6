//! Decides whether a job is worth the start of the NVIDIA driver, for a pool that has put that off.

use super::crew::known_cost;
use crate::scheduler::Cost;
use crate::{DeviceInfo, Kind, Plan, Pool};

/// The driver and then a context take longer than this to start, so no GPU could help.
const SHORT_SECONDS: f64 = 0.25;

/// Whether `plan` could use a GPU of this host.
fn has_use_for_gpus(plan: &dyn Plan, local: &DeviceInfo) -> bool {
    plan.job().runs_on(Kind::Cuda)
        && plan.may_use(&DeviceInfo { kind: Kind::Cuda, ..local.clone() })
}

/// Has the pool find its GPUs, unless its CPU will soon have done `weight` of `plan`.
pub(super) fn wake_if_worthwhile(pool: &Pool, plan: &dyn Plan, weight: f64) {
    if !pool.is_dormant() || weight == 0.0 {
        return;
    }
    let is_enough = pool.devices_at_hand().first().is_some_and(|cpu| {
        let is_short =
            |(_, cost): (_, Cost)| *pool.age.lock() + cost.seconds(weight) < SHORT_SECONDS;
        plan.job().runs_on(Kind::Cpu)
            && plan.may_use(cpu.info())
            && (!has_use_for_gpus(plan, cpu.info())
                || known_cost(pool, plan, &**cpu).is_some_and(is_short))
    });
    if !is_enough {
        pool.wake();
    }
}

/// Whether a job that began on the `local` CPU alone should have the GPUs after so many `seconds`.
pub(super) fn has_outlasted_its_guess(plan: &dyn Plan, local: &DeviceInfo, seconds: f64) -> bool {
    seconds > 2.0 * SHORT_SECONDS && has_use_for_gpus(plan, local)
}

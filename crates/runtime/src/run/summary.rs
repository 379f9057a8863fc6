//! What a caller learns of a run, besides its result.

use std::path::PathBuf;

use serde::Serialize;

use crate::wire;

/// Why a run stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The job is done.
    Complete,
    /// Its time was up.
    TimeLimit,
    /// The caller asked it to stop.
    Interrupted,
}

/// How a job ran. Unlike its result, this depends on the devices and on timing.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Run {
    /// Whether the result is the job's answer, and not just the best so far.
    pub complete: bool,
    /// Why it stopped.
    pub ending: Ending,
    /// The length of this run.
    pub seconds: f64,
    /// Units finished, in this run and earlier ones.
    #[serde(serialize_with = "wire::as_string")]
    pub units: u128,
    /// Units finished in earlier runs.
    #[serde(serialize_with = "wire::as_string")]
    pub resumed_units: u128,
    /// The length of earlier runs.
    pub resumed_seconds: f64,
    /// Each device's part in this run.
    pub devices: Vec<Share>,
    /// Each device's part in earlier runs.
    pub resumed_devices: Vec<Share>,
    /// The file from which an incomplete job will resume.
    #[serde(skip)]
    pub saved_to: Option<PathBuf>,
}

impl Run {
    /// This run and the `next`, as one that ends as that does.
    #[must_use]
    pub fn then(self, next: Self) -> Self {
        Self {
            seconds: self.seconds + next.seconds,
            units: self.units + next.units,
            resumed_units: self.resumed_units + next.resumed_units,
            resumed_seconds: self.resumed_seconds + next.resumed_seconds,
            devices: join(self.devices, next.devices),
            resumed_devices: join(self.resumed_devices, next.resumed_devices),
            ..next
        }
    }

    pub(super) fn unresumed(ending: Ending, seconds: f64, devices: Vec<Share>) -> Self {
        Self {
            complete: ending == Ending::Complete,
            ending,
            seconds,
            units: devices.iter().map(|device| device.units).sum(),
            resumed_units: 0,
            resumed_seconds: 0.0,
            devices,
            resumed_devices: Vec::new(),
            saved_to: None,
        }
    }
}

fn join(mut shares: Vec<Share>, more: Vec<Share>) -> Vec<Share> {
    for share in more {
        match shares.iter_mut().find(|old| old.id == share.id) {
            Some(old) => {
                old.units += share.units;
                old.busy_seconds += share.busy_seconds;
            }
            None => shares.push(share),
        }
    }
    shares
}

/// One device's part in a job.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Share {
    /// The device's id.
    pub id: String,
    /// The product's name.
    pub name: String,
    /// Units of its that were admitted.
    #[serde(serialize_with = "wire::as_string")]
    pub units: u128,
    /// Time spent on chunks.
    pub busy_seconds: f64,
}

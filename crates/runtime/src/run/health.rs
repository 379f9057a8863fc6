//! What a run does about devices that fail, vanish or fall silent.

use super::Driver;
use super::crew::Status;
use crate::{Error, ErrorKind, Result};

/// Silence for this long is reported.
const NOTICE_SECONDS: f64 = 10.0;

/// The job gives up when it can go no further without a device that has been silent this long.
const PATIENCE_SECONDS: f64 = 300.0;

impl Driver<'_> {
    pub(super) fn on_failed(
        &mut self,
        device: usize,
        id: u64,
        error: Error,
        now: f64,
    ) -> Result<()> {
        let Some(units) = self.scheduler.units_of(device, id) else { return Ok(()) };
        let name = &self.crew.members[device].share.id;
        let place = format!("units {}..{} on {name}", units.start, units.end);
        match error.kind() {
            ErrorKind::OutOfMemory if self.scheduler.on_out_of_memory(device, id, now) => Ok(()),
            ErrorKind::Device if self.scheduler.on_failed(device, id) => {
                Err(error.at(place).at("two devices failed on the same work"))
            }
            ErrorKind::Device | ErrorKind::OutOfMemory | ErrorKind::Interrupted => {
                // Its other chunks are about to go to others, and must not run here too.
                self.crew.members[device].session = None;
                self.on_lost(device, error)
            }
            ErrorKind::Fault => Err(error.at(place)),
            _ => Err(error),
        }
    }

    /// The plan has refused a result.
    pub(super) fn on_wrong_answer(&mut self, device: usize, error: Error) -> Result<()> {
        if error.kind() != ErrorKind::Device {
            return Err(error);
        }
        self.crew.members[device].session = None;
        self.on_lost(device, error)
    }

    pub(super) fn on_lost(&mut self, device: usize, error: Error) -> Result<()> {
        if matches!(error.kind(), ErrorKind::Input | ErrorKind::Fault) {
            return Err(error);
        }
        self.scheduler.on_lost(device);
        let member = &mut self.crew.members[device];
        let error = error.at(&member.share.id);
        if std::mem::replace(&mut member.status, Status::Lost) == Status::Lost {
            return Ok(());
        }
        if self.crew.members.iter().all(|member| member.status == Status::Lost) {
            return Err(error);
        }
        self.pool.observer().notice(format!("carrying on without {error}"));
        Ok(())
    }

    pub(super) fn check_silence(&mut self, now: f64) -> Result<()> {
        let (mut hopeless, mut working) = (None, false);
        for (device, member) in self.crew.members.iter_mut().enumerate() {
            let since = match member.status {
                Status::Preparing { since, .. } => Some(since),
                _ => self.scheduler.stalled_since(device),
            };
            let silence = since.map_or(0.0, |since| now - since);
            let was_reported =
                std::mem::replace(&mut member.silence_reported, silence > NOTICE_SECONDS);
            if member.silence_reported && !was_reported {
                self.pool
                    .observer()
                    .notice(format!("{} has not answered for {silence:.0} s", member.share.id));
            }
            if silence > PATIENCE_SECONDS {
                hopeless = Some(&member.share.id);
            } else {
                working |= since.is_some() || self.scheduler.chunks_of(device).next().is_some();
            }
        }
        match hopeless {
            // A job with no estimate may simply have units that take this long.
            Some(id) if !working && self.predictable => {
                Err(Error::device(format!("no answer for {PATIENCE_SECONDS} s")).at(id))
            }
            _ => Ok(()),
        }
    }
}

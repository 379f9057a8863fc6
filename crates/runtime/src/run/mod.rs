//! Drives one run of a job: carries the scheduler's decisions to devices, and their reports back.

mod crew;
mod direct;
mod health;
mod options;
mod saver;
mod summary;
mod turns;

use std::cell::Cell;
use std::time::{Duration, Instant};

use crew::{Crew, Status};
use crossbeam_channel::Receiver;
pub use options::Options;
pub use saver::Receipt;
use saver::Saver;
pub use summary::{Ending, Run, Share};

use crate::device::Report;
use crate::scheduler::{Scheduler, count};
use crate::{DeviceProgress, Event, Plan, Pool, Progress, Result};

/// How often the caller's interrupt, the time limit and new devices are looked for.
const TICK_SECONDS: f64 = 0.02;
const PROGRESS_SECONDS: f64 = 0.1;

/// A job with more than this left gets a forecast.
const LONG_JOB_SECONDS: f64 = 5.0;

struct Driver<'a> {
    pool: &'a Pool,
    plan: &'a mut dyn Plan,
    scheduler: Scheduler,
    crew: Crew,
    saver: Option<Saver>,
    clock: Clock,
    /// Whether the plan has estimates.
    predictable: bool,
    forecast_given: bool,
}

/// Seconds since the run began, less any for which the process was suspended. Otherwise every
/// device would seem to have stalled.
struct Clock {
    started: Instant,
    last: Instant,
    now: f64,
}

impl Clock {
    fn read(&mut self) -> f64 {
        let last = std::mem::replace(&mut self.last, Instant::now());
        self.now += (self.last - last).as_secs_f64().min(1.0);
        self.now
    }
}

pub(crate) fn run(pool: &Pool, plan: &mut dyn Plan, options: &Options) -> Result<(Run, Receipt)> {
    if let Some(run) = direct::run(pool, plan, options)? {
        return Ok((run, Receipt::default()));
    }
    let started = Instant::now();
    let saver = Saver::open(plan, options, pool.observer())?;
    let earlier = saver.as_ref().map(|saver| saver.earlier.clone()).unwrap_or_default();
    // Whoever interrupts may say so only once.
    let stopped = Cell::new(None);
    plan.begin(&|| {
        let is_late = options.time_limit.is_some_and(|limit| started.elapsed() >= limit);
        let ending = || {
            options
                .is_interrupted()
                .then_some(Ending::Interrupted)
                .or(is_late.then_some(Ending::TimeLimit))
        };
        stopped.set(stopped.get().or_else(ending));
        stopped.get().is_some()
    })?;
    let work = plan.work();
    let mut scheduler = Scheduler::new(work.clone(), &earlier.finished);
    scheduler.lower_end(plan.cutoff().unwrap_or(u128::MAX));
    let (reporter, reports) = crossbeam_channel::unbounded();
    let stopped = stopped.get().filter(|_| !scheduler.is_complete());
    let weight = if stopped.is_some() { 0.0 } else { scheduler.weight_left() };
    let crew = Crew::start(pool, plan, &mut scheduler, weight, reporter)?;
    let predictable = plan.estimate(crew.members[0].device.info()).is_some();
    let clock = Clock { started, last: Instant::now(), now: 0.0 };
    let mut driver =
        Driver { pool, plan, scheduler, crew, saver, clock, predictable, forecast_given: false };

    let ending = stopped.map_or_else(|| driver.drive(&reports, options), Ok);

    let Driver { plan, scheduler, mut crew, saver, mut clock, .. } = driver;
    crew.members.iter_mut().for_each(|member| member.session = None);
    if plan.borrows_output() {
        wait_for_writers(&scheduler, &crew, &reports);
    }
    let (devices, now) = (crew.shares(), clock.read());
    let (saved_to, receipt) =
        saver.map(|saver| saver.close(plan, &scheduler, &devices, now)).unwrap_or_default();
    crew.record_costs(pool, &scheduler);
    *pool.age.lock() += now;
    if now > 1.0 {
        pool.costs.lock().save();
    }
    if let (Err(_), Some(path)) = (&ending, &saved_to) {
        pool.observer().notice(format!("progress is saved in {}", path.display()));
    }
    let ending = ending?;
    let resumed = earlier.shares.into_iter();
    let run = Run {
        units: scheduler.ledger().map(count).sum(),
        resumed_units: earlier.finished.iter().map(count).sum(),
        resumed_seconds: earlier.seconds,
        resumed_devices: resumed
            .map(|old| Share {
                id: old.id,
                name: old.name,
                units: old.units,
                busy_seconds: old.busy_seconds,
            })
            .collect(),
        saved_to,
        ..Run::unresumed(ending, started.elapsed().as_secs_f64(), devices)
    };
    Ok((run, receipt))
}

/// Waits for cancelled chunks to stop, so that the caller's memory does not change after the call
/// has returned. Only a kernel that is stuck outlasts the limit.
fn wait_for_writers(scheduler: &Scheduler, crew: &Crew, reports: &Receiver<(usize, Report)>) {
    let local = |device: &usize| crew.members[*device].device.processor().is_some();
    let mut running: Vec<u64> = (0..crew.members.len())
        .filter(local)
        .flat_map(|device| scheduler.chunks_of(device))
        .collect();
    let deadline = Instant::now() + Duration::from_secs(30);
    while !running.is_empty() {
        match reports.recv_deadline(deadline) {
            Ok((_, Report::Finished { id, .. } | Report::Failed { id, .. })) => {
                running.retain(|&other| other != id)
            }
            Ok(_) => {}
            Err(_) => return,
        }
    }
}

impl Driver<'_> {
    fn drive(&mut self, reports: &Receiver<(usize, Report)>, options: &Options) -> Result<Ending> {
        let (mut next_tick, mut next_progress) = (TICK_SECONDS, PROGRESS_SECONDS);
        while !self.scheduler.is_complete() {
            let now = self.clock.read();
            if options.time_limit.is_some_and(|limit| self.clock.last - self.clock.started >= limit)
            {
                return Ok(Ending::TimeLimit);
            }
            self.dispatch(now)?;
            if now >= next_tick {
                next_tick = now + TICK_SECONDS;
                if options.is_interrupted() {
                    return Ok(Ending::Interrupted);
                }
                self.tick(now)?;
            }
            if now >= next_progress {
                next_progress = now + PROGRESS_SECONDS;
                self.report_progress(now, options.time_limit);
            }
            let wake = self.scheduler.next_deadline().map_or(next_tick, |due| due.min(next_tick));
            let first = reports.recv_timeout(Duration::from_secs_f64((wake - now).max(0.0))).ok();
            for (device, report) in first.into_iter().chain(reports.try_iter()) {
                self.on_report(device, report)?;
                if self.scheduler.is_complete() {
                    break;
                }
            }
        }
        Ok(Ending::Complete)
    }

    fn dispatch(&mut self, now: f64) -> Result<()> {
        for assignment in self.turns(now).unwrap_or_else(|| self.scheduler.assign(now)) {
            let member = &mut self.crew.members[assignment.device];
            tracing::trace!(device = member.share.id, units = ?assignment.units, "chunk");
            let chunk = self.plan.chunk(assignment.units, member.device.info())?;
            member
                .session
                .as_mut()
                .expect("a ready device has a session")
                .submit(assignment.id, chunk);
        }
        Ok(())
    }

    fn on_report(&mut self, device: usize, report: Report) -> Result<()> {
        let (now, member) = (self.clock.read(), &mut self.crew.members[device]);
        match report {
            _ if member.session.is_none() => {}
            Report::Ready { granule } => {
                tracing::debug!(device = member.share.id, now, granule, "ready");
                if member.status == Status::Lost {
                    self.pool.observer().notice(format!("{} is back", member.share.id));
                }
                member.on_ready(now);
                self.scheduler.on_ready(device, granule);
            }
            Report::Finished { id, partial, busy } => {
                member.share.busy_seconds += busy.as_secs_f64();
                member.departures = 0;
                let Some(units) = self.scheduler.on_finished(device, id, busy.as_secs_f64(), now)
                else {
                    return Ok(());
                };
                if let Err(error) = self.plan.admit(units.clone(), &partial) {
                    self.scheduler.retract(units);
                    return self.on_wrong_answer(device, error);
                }
                member.share.units += count(&units);
                self.scheduler.lower_end(self.plan.cutoff().unwrap_or(u128::MAX));
            }
            Report::Failed { id, error } => self.on_failed(device, id, error, now)?,
            Report::Lost(error) => self.on_lost(device, error)?,
            Report::Away(error) => self.on_away(device, error, now)?,
        }
        Ok(())
    }

    fn tick(&mut self, now: f64) -> Result<()> {
        self.crew.enlist(self.pool, self.plan, &mut self.scheduler);
        self.crew.call_reserves(&mut self.scheduler, now);
        if let Some(saver) = self.saver.as_mut().filter(|saver| saver.is_due(now)) {
            saver.save(self.plan, &self.scheduler, &self.crew.shares(), now)?;
        }
        self.recall_overdue(now)?;
        self.check_absence(now)?;
        self.check_silence(now)
    }

    fn report_progress(&mut self, now: f64, limit: Option<Duration>) {
        let seconds_left = self.scheduler.seconds_left();
        let warming = |(device, member): (usize, &crew::Member)| {
            !matches!(member.status, Status::Lost | Status::Reserve)
                && !self.scheduler.is_settled(device)
        };
        let measured = now > 3.0 || now > 0.3 && !self.crew.members.iter().enumerate().any(warming);
        if let Some(seconds) =
            seconds_left.filter(|&seconds| measured && seconds > LONG_JOB_SECONDS)
            && !std::mem::replace(&mut self.forecast_given, true)
        {
            self.pool.observer().notice(format!("this will take about {}", roughly(seconds)));
        }
        let finished = self.scheduler.ledger().map(count).sum();
        let (total, seconds_left) = match limit.map(|limit| limit.as_secs_f64()) {
            // Such a job is as far on as its time is.
            Some(limit) if self.plan.as_turns().is_some() => {
                ((finished as f64 * limit / now) as u128, Some(limit - now))
            }
            _ => (self.scheduler.units_left().saturating_add(finished), seconds_left),
        };
        let device = |Share { id, units, busy_seconds, .. }| DeviceProgress {
            id,
            units,
            rate: units as f64 / f64::max(busy_seconds, 1e-9),
        };
        self.pool.observer().send(&Event::Progress(Progress {
            finished,
            total,
            time_left: seconds_left.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
            headline: self.plan.headline(),
            devices: self.crew.shares().into_iter().map(device).collect(),
        }));
    }
}

/// A time in its largest unit of which there are at least two.
fn roughly(seconds: f64) -> String {
    let units = [(31_557_600.0, "years"), (86_400.0, "days"), (3600.0, "hours"), (60.0, "minutes")];
    let (size, name) =
        units.into_iter().find(|(size, _)| seconds >= 2.0 * size).unwrap_or((1.0, "seconds"));
    format!("{:.0} {name}", seconds / size)
}

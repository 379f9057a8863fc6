//! Drives one run of a job: carries the scheduler's decisions to devices, and their reports back.

mod crew;
mod direct;
mod health;
mod heartbeat;
mod journal;
mod options;
mod rivals;
mod saver;
mod summary;
mod turns;
mod waking;

use std::cell::Cell;
use std::time::{Duration, Instant};

use crew::{Crew, Status};
use crossbeam_channel::Receiver;
use health::Patience;
use journal::Journal;
pub use options::Options;
use rangemap::RangeSet;
pub use saver::Receipt;
use saver::Saver;
pub use summary::{Ending, Run, Share};

use crate::checkpoint::SavedShare;
use crate::device::Report;
use crate::eager::briefly;
use crate::scheduler::{Scheduler, count};
use crate::{Finished, JobEvent, Plan, Pool, Result};

/// How often the caller's interrupt, the time limit and new devices are looked for.
const TICK_SECONDS: f64 = 0.02;
const PROGRESS_SECONDS: f64 = 0.1;

struct Driver<'a, 'pool> {
    pool: &'pool Pool,
    plan: &'a mut dyn Plan,
    journal: &'a mut Journal<'pool>,
    scheduler: Scheduler,
    crew: Crew,
    saver: Option<Saver>,
    clock: Clock,
    /// The units that have been handed out.
    issued: RangeSet<u128>,
    patience: Patience,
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
    let mut journal = Journal::new(pool, options);
    let saver = Saver::open(plan, options, &journal)?;
    let title = saver.as_ref().map(|it| it.earlier.title.clone()).or_else(|| plan.title());
    let title = title.unwrap_or_else(|| plan.job().name().into());
    let earlier = saver.iter().flat_map(|saver| &saver.earlier.finished);
    journal.tell(JobEvent::Begin { title, resumed_units: earlier.map(count).sum() });
    let (ending, receipt) = match run_begun(pool, plan, options, saver, &mut journal) {
        Ok((ending, receipt)) => (Ok(ending), receipt),
        Err(error) => (Err(error), Receipt::default()),
    };
    Ok((journal.end(ending)?, receipt))
}

fn run_begun<'pool>(
    pool: &'pool Pool,
    plan: &mut dyn Plan,
    options: &Options,
    saver: Option<Saver>,
    journal: &mut Journal<'pool>,
) -> Result<(Ending, Receipt)> {
    let started = Instant::now();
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
    journal.score(plan.score(), None);
    let work = plan.work();
    let mut scheduler = Scheduler::new(work.clone(), &earlier.finished);
    scheduler.lower_end(plan.cutoff().unwrap_or(u128::MAX));
    let (reporter, reports) = crossbeam_channel::unbounded();
    let stopped = stopped.get().filter(|_| !scheduler.is_complete());
    let weight = if stopped.is_some() { 0.0 } else { scheduler.weight_left() };
    waking::wake_if_worthwhile(pool, plan, weight);
    let crew = Crew::start(pool, plan, (&mut scheduler, journal), weight, reporter)?;
    let patience = Patience::new(options, plan.estimate(crew.members[0].device.info()).is_some());
    let clock = Clock { started, last: Instant::now(), now: 0.0 };
    let (issued, forecast_given) = Default::default();
    let mut driver = Driver {
        pool,
        plan,
        journal,
        scheduler,
        crew,
        saver,
        clock,
        issued,
        patience,
        forecast_given,
    };

    let ending = stopped.map_or_else(|| driver.drive(&reports, options), Ok);

    let Driver { plan, journal, scheduler, mut crew, saver, mut clock, .. } = driver;
    crew.members.iter_mut().for_each(|member| member.session = None);
    if plan.borrows_output() {
        wait_for_writers(&scheduler, &crew, &reports);
    }
    let (run, now) = (&mut journal.run, clock.read());
    let (saved_to, receipt) =
        saver.map(|saver| saver.close(plan, &scheduler, &run.devices, now)).unwrap_or_default();
    crew.record_costs(pool, plan, &scheduler);
    *pool.age.lock() += now;
    if now > 1.0 {
        pool.costs.lock().save();
    }
    if let (Err(_), Some(path)) = (&ending, &saved_to) {
        pool.observer().notice(format!("progress is saved in {}", path.display()));
    }
    let share = |SavedShare { id, name, units, busy_seconds }| Share {
        id,
        name,
        units,
        busy_seconds,
        ..Share::default()
    };
    run.resumed_devices = earlier.shares.into_iter().map(share).collect();
    (run.resumed_seconds, run.saved_to) = (earlier.seconds, saved_to);
    Ok((ending?, receipt))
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

impl Driver<'_, '_> {
    fn drive(&mut self, reports: &Receiver<(usize, Report)>, options: &Options) -> Result<Ending> {
        let (mut next_tick, mut next_progress) = (TICK_SECONDS, PROGRESS_SECONDS);
        let mut woken = Instant::now();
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
                self.heartbeat(now, options.time_limit);
            }
            let wake = self.scheduler.next_deadline().map_or(next_tick, |due| due.min(next_tick));
            self.journal.run.coordination_seconds += woken.elapsed().as_secs_f64();
            let deadline = Instant::now() + Duration::from_secs_f64((wake - now).max(0.0));
            let first = briefly(|| reports.try_recv().ok())
                .or_else(|| reports.recv_deadline(deadline).ok());
            woken = Instant::now();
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
            let fresh: u128 = self.issued.gaps(&assignment.units).map(|units| count(&units)).sum();
            self.on_repeat(assignment.device, count(&assignment.units) - fresh);
            self.issued.insert(assignment.units.clone());
            let member = &mut self.crew.members[assignment.device];
            tracing::trace!(device = member.id(), units = ?assignment.units, "chunk");
            let chunk = self.plan.chunk(assignment.units, member.device.info())?;
            member
                .session
                .as_mut()
                .expect("a ready device has a session")
                .submit(assignment.id, chunk);
        }
        Ok(())
    }

    fn on_repeat(&mut self, device: usize, units: u128) {
        if units > 0 {
            let device = self.crew.members[device].id().into();
            self.journal.tell(JobEvent::Repeat { device, units });
        }
    }

    fn on_report(&mut self, device: usize, report: Report) -> Result<()> {
        let (now, member) = (self.clock.read(), &mut self.crew.members[device]);
        match report {
            _ if member.session.is_none() => {}
            Report::Ready { granule } => {
                tracing::debug!(device = member.id(), now, granule, "ready");
                if member.status == Status::Lost {
                    self.pool.observer().notice(format!("{} is back", member.id()));
                }
                member.on_ready(now);
                self.scheduler.on_ready(device, granule);
                self.journal.tell(JobEvent::Ready { device: member.id().into() });
            }
            Report::Finished { id, partial, busy } => {
                member.departures = 0;
                self.on_finished(device, (id, &partial), busy.as_secs_f64(), now)?;
            }
            Report::Failed { id, error } => self.on_failed(device, id, error, now)?,
            Report::Lost(error) => self.on_lost(device, error)?,
            Report::Away(error) => self.on_away(device, error, now)?,
        }
        Ok(())
    }

    fn on_finished(
        &mut self,
        device: usize,
        (id, partial): (u64, &[u8]),
        busy: f64,
        now: f64,
    ) -> Result<()> {
        let held = self.scheduler.units_of(device, id).as_ref().map_or(0, count);
        let first = self.scheduler.on_finished(device, id, busy, now);
        let merged = first.clone().map(|units| self.plan.admit(units, partial));
        let steps = self.plan.as_turns().map(|plan| plan.take_steps());
        // A plan with turns takes in a late round, but has no use for it.
        let admitted = matches!(merged, Some(Ok(()))) && steps != Some(None);
        let member = &mut self.crew.members[device];
        let chunk = journal::chunk(member.device.info(), held, busy);
        let chunk = Finished { steps: steps.map(Option::unwrap_or_default), admitted, ..chunk };
        member.on_chunk(&chunk);
        self.journal.tell(JobEvent::Chunk(chunk));
        if let Some((units, Err(error))) = first.zip(merged) {
            self.scheduler.retract(units);
            return self.on_wrong_answer(device, error);
        }
        self.journal.score(self.plan.score(), Some(member.device.info()));
        self.scheduler.lower_end(self.plan.cutoff().unwrap_or(u128::MAX));
        Ok(())
    }

    fn tick(&mut self, now: f64) -> Result<()> {
        let first = self.crew.members[0].device.info();
        if self.pool.is_dormant() && waking::has_outlasted_its_guess(self.plan, first, now) {
            self.pool.wake();
        }
        self.crew.enlist(self.pool, self.plan, (&mut self.scheduler, self.journal));
        self.crew.call_reserves(&mut self.scheduler, now);
        if let Some(saver) = self.saver.as_mut().filter(|saver| saver.is_due(now)) {
            saver.save(self.plan, &self.scheduler, &self.journal.run.devices, now)?;
        }
        self.recall_overdue(now)?;
        self.check_absence(now)?;
        self.check_silence(now)
    }
}

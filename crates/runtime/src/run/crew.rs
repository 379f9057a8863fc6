//! The pool's devices as one job knows them: which are in use, and what each has done.

use std::sync::Arc;

use crossbeam_channel::Sender;

use super::Journal;
use super::rivals::temper;
use super::summary::Pace;
use crate::device::{Report, Session};
use crate::scheduler::{self, Cost, Scheduler};
use crate::{Device, Error, Finished, Job, Kind, Plan, Pool, Result, cost_book};

/// A device's rate is that of its last so many seconds of work.
const RATE_SECONDS: f64 = 2.0;

pub(super) struct Member {
    pub device: Arc<dyn Device>,
    pub session: Option<Box<dyn Session>>,
    /// Its latest rate, and the seconds of work that this rests on.
    pub rate: f64,
    rated_seconds: f64,
    /// Whether it has been said to be late.
    pub is_late: bool,
    /// How many replicas it was last said to have.
    pub replicas: usize,
    pub status: Status,
    /// Whether, as a reserve, it starts only once a device is lost.
    only_replaces: bool,
    /// Whether the user has been told that it is silent.
    pub silence_reported: bool,
    /// Since when it has been away, and why, if it may come back.
    pub away: Option<(f64, Error)>,
    /// How often in a row it has gone away without finishing a chunk.
    pub departures: u32,
    /// How often its chunks have been taken back for being overdue.
    pub recalls: u32,
    /// Its entry in the cost book, and what that said.
    known: Option<(String, Cost)>,
    /// The set-up time, if this job had to warm the device.
    cold_setup: Option<f64>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Status {
    /// Not expected to help.
    Reserve,
    Preparing {
        since: f64,
        cold: bool,
    },
    Ready,
    Lost,
}

/// A device's entry in the cost book, and what that or else the plan says of it.
pub(super) fn known_cost(
    pool: &Pool,
    plan: &dyn Plan,
    device: &dyn Device,
) -> Option<(String, Cost)> {
    let estimate = plan.estimate(device.info())?;
    let name = cost_book::name(device.info(), &estimate.key);
    let cost = pool.costs.lock().get(&name).unwrap_or(estimate.cost);
    let measured = Some(device.latency().as_secs_f64()).filter(|&seconds| seconds > 0.0);
    Some((name, Cost { latency: measured.unwrap_or(cost.latency), ..cost }))
}

/// What `device` costs as things stand. A warm one needs only a round trip to open a job.
pub(super) fn present_cost(device: &dyn Device, cost: Cost) -> Cost {
    if device.is_warm() { Cost { setup: device.latency().as_secs_f64(), ..cost } } else { cost }
}

/// Whether `device` is a local one of `kind` that would be in the way of the other kind.
fn is_rival(pool: &Pool, plan: &dyn Plan, device: &dyn Device, kind: Kind) -> bool {
    plan.has_rivals()
        && pool.is_auto()
        && device.info().host.is_none()
        && device.info().kind == kind
}

/// Which of `devices`, at these `costs`, should start on `weight`, and the seconds that they need.
pub(super) fn choose(
    pool: &Pool,
    plan: &dyn Plan,
    devices: &[Arc<dyn Device>],
    costs: &[Cost],
    weight: f64,
) -> (Vec<usize>, f64) {
    let lightest = plan.work().lightest();
    let without = |&kind: &Kind| {
        let kept: Vec<_> = (0..devices.len())
            .filter(|&index| !is_rival(pool, plan, &*devices[index], kind))
            .collect();
        let costs: Vec<_> = kept.iter().map(|&index| costs[index]).collect();
        let granule = |place: usize| plan.granule(devices[kept[place]].info()) as f64 * lightest;
        let (chosen, seconds) =
            (!kept.is_empty()).then(|| scheduler::choose(&costs, granule, weight))?;
        Some((chosen.into_iter().map(|place| kept[place]).collect(), seconds))
    };
    let kinds = &[Kind::Cuda, Kind::Cpu][..1 + usize::from(plan.has_rivals())];
    let quickest = kinds.iter().filter_map(without).min_by(|a, b| a.1.total_cmp(&b.1));
    quickest.unwrap_or((Vec::new(), f64::INFINITY))
}

/// Numbered as in the scheduler.
pub(super) struct Crew {
    pub members: Vec<Member>,
    job: Arc<dyn Job>,
    reports: Sender<(usize, Report)>,
    /// How many of the pool's devices have been looked at.
    seen: usize,
    /// When the job has outlasted its prediction so far that the reserves are worth a try.
    reserves_at: f64,
}

impl Crew {
    /// Starts the devices that should help with `weight` of work.
    pub fn start(
        pool: &Pool,
        plan: &dyn Plan,
        (scheduler, journal): (&mut Scheduler, &mut Journal),
        weight: f64,
        reports: Sender<(usize, Report)>,
    ) -> Result<Self> {
        let mut crew =
            Self { members: Vec::new(), job: plan.job(), reports, seen: 0, reserves_at: 0.0 };
        crew.enlist(pool, plan, (scheduler, journal));
        if crew.members.is_empty() {
            return Err(Error::device("none of the pool's devices can run this job"));
        }
        // Once a pool has worked for as long as a set-up takes, that set-up is worth paying for.
        let age = *pool.age.lock();
        let discounted = |member: &Member| {
            let paid = if member.device.is_warm() { 0.0 } else { age };
            member.cost().map(|cost| Cost { setup: (cost.setup - paid).max(0.0), ..cost })
        };
        if weight == 0.0 {
            crew.reserves_at = f64::INFINITY;
        } else if let Some(costs) = crew.members.iter().map(discounted).collect::<Option<Vec<_>>>()
        {
            let devices: Vec<_> = crew.members.iter().map(|member| member.device.clone()).collect();
            let (chosen, seconds) = choose(pool, plan, &devices, &costs, weight);
            for member in &mut crew.members {
                member.only_replaces = is_rival(pool, plan, &*member.device, Kind::Cpu);
            }
            chosen.into_iter().for_each(|index| crew.open(index, scheduler, 0.0));
            crew.reserves_at = 2.0 * seconds + 0.05;
        }
        crew.call_reserves(scheduler, 0.0);
        Ok(crew)
    }

    /// Takes in the devices that have joined the pool since the last call.
    pub fn enlist(
        &mut self,
        pool: &Pool,
        plan: &dyn Plan,
        (scheduler, journal): (&mut Scheduler, &mut Journal),
    ) {
        for device in pool.devices_from(self.seen) {
            self.seen += 1;
            let Some(device) = device else { continue };
            let info = device.info();
            if !self.job.runs_on(info.kind) || !plan.may_use(info) {
                continue;
            }
            if info.host.is_some() && self.job.description().is_none() {
                pool.observer()
                    .notice(format!("leaving out {}: this job cannot leave this host", info.id));
            } else {
                let known = known_cost(pool, plan, &*device);
                let index = scheduler.add_device(known.as_ref().map(|(_, cost)| *cost));
                scheduler.expect_granule(index, plan.granule(info));
                journal.device(info);
                self.members.push(Member {
                    device,
                    session: None,
                    rate: 0.0,
                    is_late: false,
                    rated_seconds: 0.0,
                    replicas: 0,
                    status: Status::Reserve,
                    only_replaces: false,
                    silence_reported: false,
                    away: None,
                    departures: 0,
                    recalls: 0,
                    known,
                    cold_setup: None,
                });
                if self.reserves_at.is_finite() {
                    self.reserves_at = 0.0;
                }
            }
        }
    }

    /// Starts the devices that were left out, if the job is late or has lost a device.
    pub fn call_reserves(&mut self, scheduler: &mut Scheduler, now: f64) {
        let is_short = self.members.iter().any(|member| member.status == Status::Lost);
        for index in 0..self.members.len() {
            let Member { status, only_replaces, .. } = self.members[index];
            if status == Status::Reserve && (is_short || now >= self.reserves_at && !only_replaces)
            {
                self.open(index, scheduler, now);
            }
        }
    }

    fn open(&mut self, index: usize, scheduler: &mut Scheduler, now: f64) {
        let member = &mut self.members[index];
        if let Some(cost) = member.cost() {
            scheduler.on_preparing(index, now + cost.setup);
        }
        member.status = Status::Preparing { since: now, cold: !member.device.is_warm() };
        self.start_session(index);
    }

    /// Gives a device a new session, after ending the one that it has.
    pub fn start_session(&mut self, index: usize) {
        let (member, reports) = (&mut self.members[index], self.reports.clone());
        member.session = None;
        // Once the job is over, nobody listens.
        let reporter = Arc::new(move |report| drop(reports.send((index, report))));
        member.session = Some(member.device.open(self.job.clone(), reporter));
    }

    /// Hands the pool what this job has measured.
    pub fn record_costs(&self, pool: &Pool, plan: &dyn Plan, scheduler: &Scheduler) {
        let mut costs = pool.costs.lock();
        for (index, member) in self.members.iter().enumerate() {
            if let (Some((name, before)), Some(cost)) =
                (&member.known, scheduler.measured_cost(index))
            {
                // The first run on a host also compiles, which later ones will not.
                let setup = member
                    .cold_setup
                    .map_or(before.setup, |setup| setup.min(1.5 * before.setup + 0.05));
                let is_rival = is_rival(pool, plan, &*member.device, member.device.info().kind);
                let cost = if is_rival { temper(cost, *before) } else { cost };
                costs.record(name.clone(), Cost { setup, ..cost });
            }
        }
    }
}

impl Member {
    pub fn id(&self) -> &str {
        &self.device.info().id
    }

    pub fn is_slow_beside(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|it| {
            let info = it.device.info();
            Pace {
                product: (&info.name, info.processors),
                rate: it.rate,
                seconds: it.rated_seconds,
            }
        });
        ours.is_slow_beside(&theirs)
    }

    pub fn on_chunk(&mut self, chunk: &Finished) {
        self.is_late = false;
        let (kept, busy) = (self.rated_seconds, chunk.busy_seconds.max(1e-9));
        self.rate = (self.rate * kept + chunk.effort()) / (kept + busy);
        self.rated_seconds = (kept + busy).min(RATE_SECONDS);
    }

    /// What it is expected to cost as things stand.
    fn cost(&self) -> Option<Cost> {
        self.known.as_ref().map(|(_, cost)| present_cost(&*self.device, *cost))
    }

    pub fn on_ready(&mut self, now: f64) {
        if let Status::Preparing { since, cold: true } = self.status {
            self.cold_setup = Some(now - since);
        }
        (self.status, self.away, self.is_late) = (Status::Ready, None, false);
    }
}

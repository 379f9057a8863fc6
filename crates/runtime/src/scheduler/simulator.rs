//! Runs the scheduler against imaginary devices, in simulated time.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use super::{Assignment, Cost, Scheduler, Work};

/// An imaginary device. Times are seconds from the job's start.
#[derive(Clone, Debug)]
pub struct Model {
    /// What work truly costs. It is ready after its set-up.
    pub cost: Cost,
    /// What the scheduler is told.
    pub guess: Option<Cost>,
    /// The units below which it is no quicker.
    pub granule: u128,
    /// The seconds that each unit truly takes, if its weight over the rate does not say.
    pub unit_seconds: Vec<f64>,
    /// The share by which each chunk's time may vary, either way.
    pub noise: f64,
    /// When it makes no progress, without a word.
    pub stall: Range<f64>,
    /// When it is lost.
    pub leaves: f64,
}

impl Model {
    /// A reliable device of which the scheduler knows nothing.
    pub fn new(cost: Cost) -> Self {
        let (stall, leaves) = (0.0..0.0, f64::INFINITY);
        Self { cost, guess: None, granule: 1, unit_seconds: Vec::new(), noise: 0.05, stall, leaves }
    }

    /// The weight that it could finish by `time`, were it never idle.
    fn capacity(&self, time: f64) -> f64 {
        let overlap = |span: Range<f64>| {
            (span.end.min(time).min(self.leaves) - span.start.max(self.cost.setup)).max(0.0)
        };
        self.cost.rate * (overlap(0.0..time) - overlap(self.stall.clone()))
    }
}

/// `count` devices whose speeds differ a hundredfold. Within about `seconds`, a tenth each join
/// late, leave, stall for a while, and stall for good. Returns them with work for that long.
pub fn unruly_pool(count: usize, seconds: f64, seed: u64) -> (Vec<Model>, Work) {
    let mut random = fastrand::Rng::with_seed(seed);
    let models: Vec<Model> = (0..count)
        .map(|device| {
            let rate = 1e9 * 100f64.powf(random.f64());
            let mut model = Model::new(Cost { overhead: 1e-4, ..Cost::with_rate(rate) });
            model.granule = (rate * 5e-4) as u128;
            let moment = seconds * random.f64();
            match device % 10 {
                1 => model.cost.setup = moment,
                2 => model.leaves = moment,
                3 => model.stall = moment..moment + seconds * random.f64() / 4.0,
                4 => model.stall = moment..f64::INFINITY,
                _ => {}
            }
            model
        })
        .collect();
    let weight: f64 = models.iter().map(|model| model.capacity(seconds)).sum();
    (models, Work::new(0..weight as u128))
}

/// What came of a simulation.
#[derive(Debug)]
pub struct Outcome {
    /// When the job was complete, or infinity if it never was.
    pub seconds: f64,
    /// When it would have been with no overhead, no idle time and no work lost.
    pub ideal_seconds: f64,
    /// The chunks that were admitted, in that order.
    pub admitted: Vec<Assignment>,
}

enum Event {
    Ready(usize),
    Lost(usize),
    Finished { chunk: Assignment, busy: f64 },
}

/// Runs `work` on `models`. `seed` decides their noise.
pub fn simulate(models: &[Model], work: Work, seed: u64) -> Outcome {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut scheduler = Scheduler::new(work.clone(), &[]);
    // Times are not negative, so their bits sort as they do.
    let mut agenda: BTreeMap<u64, VecDeque<Event>> = BTreeMap::new();
    let plan = |agenda: &mut BTreeMap<u64, VecDeque<Event>>, time: f64, event| {
        if time.is_finite() {
            agenda.entry(time.to_bits()).or_default().push_back(event);
        }
    };
    for model in models {
        let device = scheduler.add_device(model.guess);
        if let Some(guess) = model.guess {
            scheduler.on_preparing(device, guess.setup);
        }
        plan(&mut agenda, model.cost.setup, Event::Ready(device));
        plan(&mut agenda, model.leaves.max(model.cost.setup), Event::Lost(device));
    }

    let (mut now, mut free_at, mut admitted) = (0.0, vec![0.0f64; models.len()], Vec::new());
    while !scheduler.is_complete() && now < f64::INFINITY {
        for chunk in scheduler.assign(now) {
            let Model { cost, granule, unit_seconds, noise, stall, .. } = &models[chunk.device];
            let weight =
                match unit_seconds.get(chunk.units.start as usize..chunk.units.end as usize) {
                    Some(seconds) if !unit_seconds.is_empty() => {
                        seconds.iter().sum::<f64>() * cost.rate
                    }
                    _ => work.chunk_weight(&chunk.units, *granule),
                };
            let start = free_at[chunk.device].max(now + cost.latency / 2.0);
            let mut end = start + cost.seconds(weight) * (1.0 - noise + 2.0 * noise * random.f64());
            if start < stall.end && stall.start < end {
                end += stall.end - stall.start.max(start);
            }
            free_at[chunk.device] = end;
            plan(
                &mut agenda,
                end + cost.latency / 2.0,
                Event::Finished { chunk, busy: end - start },
            );
        }
        let next =
            agenda.first_key_value().map_or(f64::INFINITY, |(time, _)| f64::from_bits(*time));
        now = scheduler.next_deadline().map_or(next, |deadline| deadline.max(now).min(next));
        for event in agenda.remove(&now.to_bits()).unwrap_or_default() {
            match event {
                Event::Ready(device) => scheduler.on_ready(device, models[device].granule),
                Event::Lost(device) => scheduler.on_lost(device),
                Event::Finished { chunk, busy } => {
                    let units = scheduler.on_finished(chunk.device, chunk.id, busy, now);
                    admitted.extend(units.map(|_| chunk));
                }
            }
        }
    }
    Outcome {
        seconds: now,
        ideal_seconds: ideal_seconds(models, work.weight(&work.units)),
        admitted,
    }
}

fn ideal_seconds(models: &[Model], weight: f64) -> f64 {
    let (mut early, mut late) = (0.0, 1e9);
    for _ in 0..80 {
        let middle = (early + late) / 2.0;
        let enough = models.iter().map(|model| model.capacity(middle)).sum::<f64>() >= weight;
        *(if enough { &mut late } else { &mut early }) = middle;
    }
    late
}

//! Runs shots of circuits on one device.

mod cpu;
mod gpu;

use std::ops::Range;

use bytemuck::Zeroable;
use gpupool_kernels::circuit::task::{self, Code, Counts, Span, Task};
use gpupool_runtime::{Cancel, Cpu, Processor, Result};
use parking_lot::Mutex;

pub use self::gpu::guess_words;
use super::check::{CaseTable, Question};
use super::compile::{Compiled, Placer};
use super::findings::{FIRST_FAILURES, Findings, Tile};

/// The units that a thread runs at once, if there are enough for all threads.
pub const THREAD_UNITS: u64 = 2;

/// The shots of a unit, which fill a cache line.
pub const UNIT_SHOTS: u64 = 32 * gpupool_kernels::circuit::cpu::WORDS as u64;

/// Takes every tile of an order, in no fixed order.
pub type Watcher<'a> = &'a (dyn Fn(&Tile) -> Result<()> + Sync);

/// Some shots of one circuit.
#[derive(Clone)]
pub struct Order<'a> {
    pub circuit: &'a Compiled,
    pub question: &'a Question,
    pub seed: u64,
    /// The first is a multiple of 64.
    pub shots: Range<u64>,
    /// Cases that replace the question's, and the shot that gets the first.
    pub cases: Option<(&'a CaseTable, u64)>,
    /// The random bits of just these shots, if they do not come from the generator.
    pub measurements: &'a [u64],
    pub counts_batches: bool,
    pub watcher: Option<Watcher<'a>>,
}

impl<'a> Order<'a> {
    pub fn new(
        circuit: &'a Compiled,
        question: &'a Question,
        seed: u64,
        shots: Range<u64>,
    ) -> Self {
        let (cases, measurements, counts_batches, watcher) = (None, &[], false, None);
        Self { circuit, question, seed, shots, cases, measurements, counts_batches, watcher }
    }

    /// The task for `shots`, which are some of its own and start at a multiple of 64.
    fn task(&self, shots: Range<u64>, placer: &mut impl Placer) -> Result<Task> {
        let (question, count) = (self.question, self.circuit.measurements);
        let mut words = |words: &[u32], lasting| {
            placer
                .address(bytemuck::cast_slice(words), lasting)
                .map(|at| Span::new(at, words.len()))
        };
        let cases = match self.cases.or(question.cases.as_ref().map(|cases| (cases, 0))) {
            Some((table, origin)) => task::Cases {
                words: words(&table.words, self.cases.is_none())?,
                stride: table.stride as u64,
                count: table.count as u64,
                origin,
            },
            None => Zeroable::zeroed(),
        };
        let offset = |shot: u64| ((shot - self.shots.start).div_ceil(64) * count) as usize;
        let given =
            self.measurements.get(offset(shots.start)..offset(shots.end)).unwrap_or_default();
        Ok(Task {
            measurements: words(bytemuck::cast_slice(given), false)?,
            circuit: self.circuit.program.place(placer)?,
            registers: placer.span(&question.registers)?,
            question: task::Question {
                cases,
                points: placer.span(&question.points)?,
                curve_a: question.curve_a,
                bound: question.bound,
                modulus: question.modulus,
                formula: placer.span(&question.formula)?,
                oracle: question
                    .oracle
                    .as_ref()
                    .map_or(Ok(Code::zeroed()), |it| it.place(placer))?,
            },
            measurement_count: count,
            seed: self.seed,
            start: shots.start,
            end: shots.end,
            places: question.places,
            checked: question.checked,
        })
    }

    pub fn slots(&self) -> u32 {
        self.question.oracle.iter().fold(self.circuit.program.slots, |most, it| it.slots.max(most))
    }

    /// Whether a tile's planes are wanted, besides its counts.
    fn wants_planes(&self, findings: &Findings, counts: &Counts) -> bool {
        self.watcher.is_some()
            || counts.any > 0 && (self.counts_batches || findings.first.len() < FIRST_FAILURES)
    }

    fn read_tile(
        &self,
        findings: &mut Findings,
        shots: Range<u64>,
        planes: &[u32],
        words: usize,
    ) -> Result<()> {
        let tile = Tile { question: self.question, shots, planes, words };
        findings.note_failures(&tile);
        if self.counts_batches {
            findings.note_batches(&tile);
        }
        self.watcher.map_or(Ok(()), |watcher| watcher(&tile))
    }
}

pub enum Engine {
    Cpu(Cpu),
    Gpu(Box<Mutex<gpu::Launcher>>),
}

impl Engine {
    pub fn new(processor: &Processor) -> Result<Self> {
        Ok(match processor {
            Processor::Cpu(cpu) => Self::Cpu(cpu.clone()),
            Processor::Gpu(gpu) => Self::Gpu(Mutex::new(gpu::Launcher::new(gpu)?).into()),
        })
    }

    /// The units that fill the device once, if a shot's state has so many `slots`.
    pub fn granule(&self, slots: u32) -> Result<u64> {
        match self {
            Self::Cpu(cpu) => Ok(THREAD_UNITS * cpu.threads() as u64),
            Self::Gpu(launcher) => {
                launcher.lock().wave(slots).map(|shots| (shots / UNIT_SHOTS).max(1))
            }
        }
    }

    /// The findings of each order. Whatever they borrow for the whole job must outlive the engine.
    pub fn run(&self, orders: &[Order], cancel: &Cancel) -> Result<Vec<Findings>> {
        match self {
            Self::Cpu(device) => cpu::run(device, orders, cancel),
            Self::Gpu(launcher) => launcher.lock().run(orders, cancel),
        }
    }
}

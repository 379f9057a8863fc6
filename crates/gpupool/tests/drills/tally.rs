//! Counts what the runs came to, and whether their faults met anything.

use std::collections::BTreeMap;
use std::time::Duration;

use comfy_table::{Table, presets};

/// So many runs without a sign of their fault are not chance.
const ENOUGH_RUNS: usize = 12;

pub enum Ending {
    /// The right answer came in spite of the fault.
    Answered,
    /// The fault stopped the job, and the right answer came once it was gone.
    Recovered,
    Skipped(String),
    Failed,
}

/// What was seen in the course of one run.
#[derive(Default)]
pub struct Facts {
    /// The fault met the job.
    pub landed: bool,
    /// A process went on from some, but not all, of the work.
    pub resumed: bool,
    /// A process ended with an error.
    pub refused: bool,
    pub lost_device: bool,
    pub remote: bool,
    pub struck_gpu: bool,
}

const COLUMNS: [&str; 11] = [
    "runs",
    "answered",
    "recovered",
    "FAILED",
    "skipped",
    "landed",
    "resumed",
    "errors",
    "lost device",
    "remote",
    "on GPU",
];

#[derive(Default)]
struct Counts([usize; COLUMNS.len()]);

impl Counts {
    fn of(&self, column: &str) -> usize {
        self.0[COLUMNS.iter().position(|it| *it == column).unwrap()]
    }
}

#[derive(Default)]
pub struct Tally {
    faults: BTreeMap<&'static str, Counts>,
    jobs: BTreeMap<&'static str, Counts>,
    all: Counts,
    skips: BTreeMap<String, usize>,
}

impl Tally {
    pub fn add(&mut self, job: &'static str, fault: &'static str, ending: Ending, facts: Facts) {
        let is_skipped = matches!(ending, Ending::Skipped(_));
        let marks = [
            !is_skipped,
            matches!(ending, Ending::Answered),
            matches!(ending, Ending::Recovered),
            matches!(ending, Ending::Failed),
            is_skipped,
            facts.landed,
            facts.resumed,
            facts.refused,
            facts.lost_device,
            facts.remote,
            facts.struck_gpu,
        ];
        let (jobs, faults) = (self.jobs.entry(job), self.faults.entry(fault));
        for Counts(counts) in [jobs.or_default(), faults.or_default(), &mut self.all] {
            counts.iter_mut().zip(marks).for_each(|(count, mark)| *count += usize::from(mark));
        }
        if let Ending::Skipped(why) = ending {
            *self.skips.entry(why).or_default() += 1;
        }
    }

    /// Prints the counts, and says whether the drills have passed.
    pub fn report(&self, time: Duration) -> bool {
        for (heading, rows) in [("job", &self.jobs), ("fault", &self.faults)] {
            let mut table = Table::new();
            table.load_style(presets::NOTHING).set_header([heading].into_iter().chain(COLUMNS));
            for (name, Counts(counts)) in rows.iter().chain([(&"all", &self.all)]) {
                table.add_row([name.to_string()].into_iter().chain(counts.map(|n| n.to_string())));
            }
            println!("{}\n", table.trim_fmt());
        }
        self.skips.iter().for_each(|(why, count)| println!("{count} skipped: {why}"));
        let is_idle =
            |counts: &Counts| counts.of("runs") >= ENOUGH_RUNS && counts.of("landed") == 0;
        let idle =
            self.faults.iter().chain([(&"any fault", &self.all)]).filter(|(_, it)| is_idle(it));
        let idle = idle.inspect(|(fault, _)| println!("FAILED: no job met {fault}")).count();
        let (runs, failed) = (self.all.of("runs"), self.all.of("FAILED"));
        println!("drills: {runs} runs, {failed} failed, in {:.0} s", time.as_secs_f64());
        // A run of the quick kind has too few of each fault to judge them one by one.
        let is_hollow = runs == 0
            || runs >= 5 * ENOUGH_RUNS
                && (self.all.of("resumed") == 0 || 2 * self.all.of("landed") < runs);
        if is_hollow {
            println!("FAILED: too few jobs ran, met their fault or resumed to show anything");
        }
        failed + idle == 0 && !is_hollow
    }
}

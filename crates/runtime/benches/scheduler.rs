//! How many empty chunks a second the scheduler handles, and how near it comes to the ideal finish.

use std::ops::Range;
use std::sync::Arc;

use gpupool_runtime::scheduler::Work;
use gpupool_runtime::scheduler::simulator::{simulate, unruly_pool};
use gpupool_runtime::{
    Cancel, Chunk, DeviceList, Job, Observer, Options, Plan, Pool, Processor, Result, Runner,
};

const CHUNKS: u128 = 500_000;

struct Nothing;

impl Job for Nothing {
    fn prepare(&self, _: &Processor) -> Result<Box<dyn Runner>> {
        Ok(Box::new(Nothing))
    }
}

impl Runner for Nothing {
    fn run(&mut self, _: &Chunk, _: &Cancel) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }
}

impl Plan for Nothing {
    fn job(&self) -> Arc<dyn Job> {
        Arc::new(Nothing)
    }

    fn work(&self) -> Work {
        Work { largest_chunk: 1, ..Work::new(0..CHUNKS) }
    }

    fn admit(&mut self, _: Range<u128>, _: &[u8]) -> Result<()> {
        Ok(())
    }
}

fn main() -> Result<()> {
    for list in ["cpu@1", "cpu@1,cpu@1,cpu@1,cpu@1"] {
        let devices = list.parse::<DeviceList>()?.local_devices(&Observer::default())?;
        let (run, _) = Pool::without_cache(devices, Observer::default())
            .run(&mut Nothing, &Options::unsaved())?;
        println!("{list}: {:.0} empty chunks/s (target 100000)", CHUNKS as f64 / run.seconds);
    }
    for seconds in [2.0, 10.0] {
        for seed in 0..3 {
            let (models, work) = unruly_pool(1024, seconds, seed);
            let outcome = simulate(&models, work, seed);
            let late = 100.0 * (outcome.seconds / outcome.ideal_seconds - 1.0);
            println!(
                "1024 devices, {seconds} s, seed {seed}: {late:.2}% after the ideal (target 5%)"
            );
        }
    }
    Ok(())
}

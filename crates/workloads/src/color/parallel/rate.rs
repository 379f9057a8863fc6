//! Times the memetic search alone, through the same rounds and exchanges as a real job.

use std::sync::Arc;
use std::time::{Duration, Instant};

use gpupool_runtime::replicas::ReplicasPlan;
use gpupool_runtime::{Options, Pool, Result};

use super::Campaigns;
use crate::color::adjacency::Adjacency;
use crate::color::{Color, primary};

/// Steps a second on the way to `colors`, once the devices and the populations have warmed up.
pub fn tabu_rate(pool: &Pool, graph: Arc<Adjacency>, colors: u32, time: Duration) -> Result<f64> {
    let request = Color { colors: Some(colors), ..Color::default() };
    let starts = primary::run(&[graph], request.colors, &Options::unsaved(), None)?;
    let mut campaigns = Campaigns::new(&[], starts, &request);
    campaigns.campaigns[0].only_memetic = true;
    let mut rate = 0.0;
    for limit in [time, time] {
        let (before, started) = (campaigns.campaigns[0].progress.steps, Instant::now());
        let options = Options { time_limit: Some(limit), ..Options::unsaved() };
        pool.run(&mut ReplicasPlan::new(&mut campaigns), &options)?.1.delivered();
        // The round that the limit cut off counts for neither steps nor time.
        let seconds = campaigns.exchanged.saturating_duration_since(started).as_secs_f64();
        rate = (campaigns.campaigns[0].progress.steps - before) as f64 / seconds.max(1e-3);
    }
    Ok(rate)
}

//! The options of every job.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::values;
use crate::{Error, Profile, Result};

#[derive(Args)]
#[command(next_help_heading = "Options of every job")]
pub struct Settings {
    /// Devices: auto, cpu, cpu@2, cuda:0, cuda:0-3, cuda:all, cuda:GPU-<uuid>, cuda:0@32, tcp://HOST
    #[arg(
        long,
        global = true,
        env = "GPUPOOL_DEVICES",
        default_value = "auto",
        value_name = "LIST"
    )]
    pub devices: String,
    /// The key file that workers and their clients share [default: ~/.config/gpupool/key]
    #[arg(long, global = true, env = "GPUPOOL_KEY", hide_env_values = true, value_name = "FILE")]
    pub key: Option<PathBuf>,
    /// Take defaults from [profile.NAME] in gpupool.toml
    #[arg(long, global = true, env = "GPUPOOL_PROFILE", value_name = "NAME")]
    pub profile: Option<String>,
    /// The file of profiles [default: ./gpupool.toml, then ~/.config/gpupool/gpupool.toml]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long, global = true)]
    pub json: bool,
    /// Seed for jobs that draw random numbers [default: 0]
    #[arg(long, global = true, value_parser = values::count, value_name = "N")]
    pub seed: Option<u64>,
    /// Stop this run after so long, such as 90s or 2h, with its progress saved
    #[arg(long, global = true, value_parser = values::duration, value_name = "TIME")]
    pub time_limit: Option<Duration>,
    /// Save progress in this file, and keep it after the job
    #[arg(long, global = true, value_name = "FILE")]
    pub checkpoint: Option<PathBuf>,
    /// Discard saved progress
    #[arg(long, global = true)]
    pub fresh: bool,
    /// Append what the devices do to this JSON Lines file, for `gpupool report`
    #[arg(long, global = true, value_name = "FILE")]
    pub telemetry: Option<PathBuf>,
    /// Show no progress or notices
    #[arg(short, long, global = true)]
    pub quiet: bool,
    /// Write the result to this file; - is stdout
    #[arg(short, long = "out", global = true, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

impl Settings {
    pub fn load_profile(&self) -> Result<Profile> {
        match (&self.profile, &self.config) {
            (Some(name), config) => Profile::load(name, config.as_deref()),
            (None, Some(config)) => {
                Err(Error::input("name one of its profiles with --profile").in_file(config))
            }
            (None, None) => Ok(Profile::default()),
        }
    }
}

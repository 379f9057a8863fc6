//! Named sets of defaults, from `gpupool.toml`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use gpupool_runtime::{DeviceList, folders};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use toml::Value;
use tracing_subscriber::filter::{LevelFilter, Targets};

use crate::{Color, Error, Result};

const FILE_NAME: &str = "gpupool.toml";
const VERSION: u32 = 1;
const MAX_BYTES: usize = 1 << 20;

/// How many replicas a coloring has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Replicas(
    /// None for as many as fill the devices.
    pub Option<usize>,
);

impl FromStr for Replicas {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.eq_ignore_ascii_case("auto") {
            return Ok(Self(None));
        }
        let count = text.parse().map_err(|_| Error::input("replicas are a number, or \"auto\""))?;
        Color { replicas: Some(count), ..Color::default() }.check().map(|()| Self(Some(count)))
    }
}

/// Defaults for the options that it sets. An option beats the environment, which beats a profile.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Profile {
    /// A list of devices.
    #[serde(deserialize_with = "devices")]
    pub devices: Option<String>,
    /// The key file for workers.
    pub key: Option<PathBuf>,
    /// A coloring's replicas.
    #[serde(deserialize_with = "replicas")]
    pub replicas: Option<Replicas>,
    /// The longest time between their exchanges.
    #[serde(rename = "sync_interval_ms", deserialize_with = "sync_interval")]
    pub sync_interval: Option<Duration>,
    /// The seed of jobs that draw random numbers.
    pub seed: Option<u64>,
    /// The limit of each run of a job that can stop early.
    #[serde(deserialize_with = "time_limit")]
    pub time_limit: Option<Duration>,
    /// Whether notices and progress are hidden.
    pub quiet: Option<bool>,
    /// The command line's log level, as in `RUST_LOG`.
    #[serde(deserialize_with = "log")]
    pub log: Option<String>,
}

/// Reads a string, a number or a list of strings as the text that the option would be given.
fn option<'de, D: Deserializer<'de>, T, E: std::fmt::Display>(
    from: D,
    parse: impl FnOnce(String) -> Result<T, E>,
) -> Result<Option<T>, D::Error> {
    let text = match Value::deserialize(from)? {
        Value::String(text) => text,
        Value::Integer(number) => number.to_string(),
        Value::Float(number) => number.to_string(),
        Value::Boolean(answer) => answer.to_string(),
        other => other
            .try_into::<Vec<String>>()
            .map_err(|why| D::Error::custom(why.message()))?
            .join(","),
    };
    parse(text).map(Some).map_err(D::Error::custom)
}

fn devices<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    option(from, |text| text.parse::<DeviceList>().map(|_| text))
}

fn replicas<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Replicas>, D::Error> {
    option(from, |text| text.parse::<Replicas>())
}

fn sync_interval<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    option(from, |text| {
        let sync_interval = Duration::from_millis(text.parse().unwrap_or(0));
        Color { sync_interval, ..Color::default() }.check().map(|()| sync_interval)
    })
}

fn time_limit<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    option(from, |text| crate::cli::values::duration(&text))
}

fn log<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    // A bare word that is no level would pass for the name of a module.
    option(from, |text| match text.contains('=') {
        true => text.parse::<Targets>().map(|_| text).map_err(|why| why.to_string()),
        false => text.parse::<LevelFilter>().map(|_| text).map_err(|why| why.to_string()),
    })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    #[serde(rename = "version")]
    _version: Option<u32>,
    #[serde(default)]
    profile: BTreeMap<String, Profile>,
}

/// Read first, since a later version may have keys that this one does not know.
#[derive(Deserialize)]
struct Versioned {
    version: Option<u32>,
}

fn read(path: &Path) -> Result<BTreeMap<String, Profile>> {
    let bytes = gpupool_workloads::read_up_to(path, MAX_BYTES)?;
    let text = gpupool_workloads::decode_text(&bytes);
    let refuse = |why: toml::de::Error| {
        let line = 1 + text[..why.span().map_or(0, |span| span.start)].matches('\n').count();
        Error::input(why.message()).at_line(line as u64).in_file(path)
    };
    match toml::from_str::<Versioned>(&text).map_err(refuse)?.version {
        None | Some(VERSION) => Ok(toml::from_str::<Config>(&text).map_err(refuse)?.profile),
        Some(other) => Err(Error::input(format!(
            "this gpupool reads version {VERSION}, and the file has version {other}"
        ))
        .in_file(path)),
    }
}

impl Profile {
    pub(crate) fn usual_files() -> Vec<PathBuf> {
        let users = folders::config().map(|folder| folder.join(FILE_NAME));
        [FILE_NAME.into()].into_iter().chain(users).collect()
    }

    /// The profile `name` in `config`; or else in `./gpupool.toml`, or in the user's config folder.
    pub fn load(name: &str, config: Option<&Path>) -> Result<Self> {
        let paths = config.map_or_else(Self::usual_files, |path| vec![path.into()]);
        let mut known = BTreeSet::new();
        for path in paths.iter().filter(|path| config.is_some() || path.exists()) {
            let mut profiles = read(path)?;
            if let Some(mut profile) = profiles.remove(name) {
                profile.key =
                    profile.key.map(|key| match (key.strip_prefix("~"), std::env::home_dir()) {
                        (Ok(rest), Some(home)) => home.join(rest),
                        _ => path.with_file_name("").join(key),
                    });
                return Ok(profile);
            }
            known.extend(profiles.into_keys());
        }
        let places: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
        let others = if known.is_empty() {
            String::new()
        } else {
            format!("; there are {}", Vec::from_iter(known).join(", "))
        };
        Err(Error::input(format!(
            "there is no [profile.{name}] in {}{others}",
            places.join(" or ")
        )))
    }
}

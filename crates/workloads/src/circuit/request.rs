//! What a caller asks of a simulation.

use std::path::PathBuf;

use gpupool_runtime::{Error, Result};
use serde::{Deserialize, Serialize};

use super::check::Check;
use super::official;
use crate::shake::Shake;

/// The most shots of one circuit.
pub const MAX_SHOTS: u64 = 1 << 48;

const DEFAULT_SHOTS: u64 = 1024;

/// How to test circuits. The default is 1,024 random shots, of which no value is checked.
#[derive(Clone, Debug, Default)]
pub struct Simulate {
    /// By default 1,024, or one for each given case.
    pub shots: Option<u64>,
    /// Decides the inputs and the measurements.
    pub seed: u64,
    /// How outputs are checked.
    pub check: Check,
    /// Replaces the generator, as in the tester of zkp_ecc: the stream first gives 32 bytes for each
    /// register of each shot, then 8 bytes for each measurement of each 64 shots.
    pub shake: Option<Shake>,
    /// A file for every shot's inputs and outputs. There must be just one circuit.
    pub save_shots: Option<PathBuf>,
}

/// All that decides a circuit's result, besides the circuit.
#[derive(Serialize, Deserialize)]
pub struct Conditions {
    pub shots: u64,
    pub seed: u64,
    pub check: Check,
    pub shake: Option<Shake>,
}

impl Simulate {
    pub(super) fn conditions(&self) -> Result<Conditions> {
        let shots = self.shots.unwrap_or(match &self.check {
            Check::Cases(cases) => cases.count() as u64,
            Check::Official => official::SHOTS,
            _ => DEFAULT_SHOTS,
        });
        let conditions =
            Conditions { shots, seed: self.seed, check: self.check.clone(), shake: self.shake };
        conditions.validate().map(|()| conditions)
    }
}

impl Conditions {
    pub fn validate(&self) -> Result<()> {
        let shots = self.shots;
        Err(Error::input(match &self.check {
            _ if !(1..=MAX_SHOTS).contains(&shots) => {
                format!("shots must be from 1 to 2^48, not {shots}")
            }
            Check::Official if shots != official::SHOTS || self.seed != 0 => {
                format!("the official evaluation has its own seed, and {} shots", official::SHOTS)
            }
            Check::Cases(cases) if shots < cases.count() as u64 => {
                format!("{shots} shots are too few for {} cases", cases.count())
            }
            check if self.shake.is_some() && check.chooses_inputs() => {
                "this check chooses its own inputs, so it cannot take them from a SHAKE stream"
                    .into()
            }
            _ if self.shake.is_some() && shots >> 32 != 0 => {
                "a SHAKE stream takes fewer than 2^32 shots".into()
            }
            _ => return Ok(()),
        }))
    }

    pub fn is_official(&self) -> bool {
        matches!(self.check, Check::Official)
    }

    /// Whether each circuit's random bits are one stream, which cannot be split.
    pub fn is_streamed(&self) -> bool {
        self.is_official() || self.shake.is_some()
    }
}

//! What work costs on one device, and how measurements correct that.

use serde::{Deserialize, Serialize};

/// A chunk takes `overhead + weight / rate`. All times are in seconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    /// Paid once, by the first job on a cold device.
    pub setup: f64,
    /// The round trip to the device. A queued chunk hides it.
    pub latency: f64,
    /// Paid by every chunk.
    pub overhead: f64,
    /// Weight per second.
    pub rate: f64,
}

/// How far one measurement moves a settled model.
const GAIN: f64 = 0.4;

impl Cost {
    /// The cost of a local device that needs no set-up.
    pub fn with_rate(rate: f64) -> Self {
        Self { setup: 0.0, latency: 0.0, overhead: 2e-5, rate }
    }

    /// The time that a chunk keeps the device busy.
    pub fn seconds(&self, weight: f64) -> f64 {
        self.overhead + weight / self.rate
    }

    pub(crate) fn is_plausible(&self) -> bool {
        [self.setup, self.latency, self.overhead].iter().all(|time| (0.0..1e6).contains(time))
            && (1e-9..1e30).contains(&self.rate)
    }

    /// Learns from a chunk of `weight` that took `seconds`.
    ///
    /// The error is shared between the overhead and the rate by how much of the prediction each
    /// made up, so small chunks teach the one and large chunks the other. A least-squares line
    /// would not do: most chunks are the same size, which leaves its slope to the noise.
    pub(crate) fn fit(&mut self, weight: f64, seconds: f64, settled: bool) {
        let (seconds, predicted) = (seconds.max(1e-7), self.seconds(weight));
        let error = (seconds / predicted).ln();
        // One stall says little about the next chunk.
        let error = if settled { GAIN * error.clamp(-2.0, 2.0) } else { error };
        let fixed = self.overhead / predicted;
        let step = error / (fixed * fixed + (1.0 - fixed) * (1.0 - fixed));
        self.overhead = (self.overhead * (step * fixed).exp()).clamp(1e-8, seconds);
        self.rate = (self.rate / (step * (1.0 - fixed)).exp()).clamp(1e-9, 1e29);
    }

    /// Learns from a round trip that took `seconds` more than the work in it.
    pub(crate) fn fit_latency(&mut self, seconds: f64) {
        self.latency += GAIN * (seconds.clamp(0.0, 4.0 * self.latency + 0.01) - self.latency);
    }
}

//! What a running job tells whoever watches it.

use std::fmt::Display;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

/// Something that happened in a pool.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// Something that the user should know, as a sentence without its full stop.
    Notice(String),
    /// The same, when work is at risk. It is shown even to a user who has asked for quiet.
    Warning(String),
    /// How far the job is. Sent ten times a second.
    Progress(Progress),
}

/// How far a job is.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// Units finished, in earlier runs too.
    pub finished: u128,
    /// Units in all.
    pub total: u128,
    /// The predicted time to the end, once the devices have been measured.
    pub time_left: Option<Duration>,
    /// The best result so far.
    pub headline: Option<String>,
    /// Each of the pool's devices that can run the job.
    pub devices: Vec<DeviceProgress>,
}

/// One device's part in a [`Progress`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceProgress {
    /// The device's id.
    pub id: String,
    /// Units that it finished in this run.
    pub units: u128,
    /// Units per second while it was busy.
    pub rate: f64,
}

/// Receives events, from any thread. The default prints notices to stderr.
#[derive(Clone)]
pub struct Observer(Arc<dyn Fn(&Event) + Send + Sync>);

impl Observer {
    /// Calls `observe` with every event. It should return quickly.
    pub fn new(observe: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        Self(Arc::new(observe))
    }

    /// Passes on an event.
    pub fn send(&self, event: &Event) {
        self.0(event);
    }

    /// Passes on an [`Event::Warning`].
    pub fn warn(&self, text: impl Display) {
        self.send(&Event::Warning(text.to_string()));
    }

    /// Prints only warnings.
    pub fn quiet() -> Self {
        let printer = Self::default();
        Self::new(move |event| {
            if let Event::Warning(_) = event {
                printer.send(event);
            }
        })
    }

    /// Passes on an [`Event::Notice`].
    pub fn notice(&self, text: impl Display) {
        self.send(&Event::Notice(text.to_string()));
    }
}

impl Default for Observer {
    fn default() -> Self {
        Self::new(|event| {
            if let Event::Notice(text) | Event::Warning(text) = event {
                // A closed stderr must not end the job.
                let _ = writeln!(std::io::stderr(), "gpupool: {text}");
            }
        })
    }
}

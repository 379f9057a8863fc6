//! Notices and progress bars, on stderr.

use std::io::{IsTerminal, Write};
use std::time::Duration;

use gpupool_runtime::Progress;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use parking_lot::Mutex;

use super::output::metric;
use crate::Event;

/// Steps in a bar. Unit counts may not fit in its 64 bits.
const STEPS: f64 = 10_000.0;

pub struct Display {
    quiet: bool,
    screen: MultiProgress,
    /// The job's bar, then each device's.
    bars: Mutex<Vec<ProgressBar>>,
}

impl Display {
    pub fn new(quiet: bool) -> Self {
        Self { quiet, screen: MultiProgress::new(), bars: Mutex::default() }
    }

    pub fn show(&self, event: &Event) {
        match event {
            Event::Notice(_) | Event::Progress(_) if self.quiet => {}
            Event::Notice(text) | Event::Warning(text) => {
                drop(self.screen.suspend(|| writeln!(std::io::stderr(), "gpupool: {text}")))
            }
            Event::Progress(progress) if std::io::stderr().is_terminal() => self.draw(progress),
            _ => {}
        }
    }

    pub fn clear(&self) {
        self.bars.lock().drain(..).for_each(|bar| bar.finish_and_clear());
    }

    fn draw(&self, progress: &Progress) {
        let left = progress.time_left.map(|left| {
            let parts = humantime::format_duration(Duration::from_secs(left.as_secs())).to_string();
            format!("{} left", parts.split(' ').take(2).collect::<Vec<_>>().join(" "))
        });
        let status: Vec<_> = left.into_iter().chain(progress.headline.clone()).collect();
        let devices = progress
            .devices
            .iter()
            .map(|device| (&*device.id, device.units, format!("{}/s", metric(device.rate))));
        let lines = [("all", progress.finished, status.join(", "))].into_iter().chain(devices);

        let mut bars = self.bars.lock();
        for (index, (name, units, message)) in lines.enumerate() {
            if index == bars.len() {
                // Short of the edge, so that an echoed ^C does not wrap the line.
                let style =
                    ProgressStyle::with_template("{prefix:<11} {bar:20} {percent:>3}% {msg:38!}");
                let bar = ProgressBar::new(STEPS as u64)
                    .with_style(style.expect("the template is valid"));
                bars.push(self.screen.add(bar.with_prefix(name.to_owned())));
            }
            bars[index].set_position((STEPS * units as f64 / progress.total.max(1) as f64) as u64);
            bars[index].set_message(message);
        }
    }
}

//! Turns a telemetry file into one HTML page.

mod series;
mod story;
mod total;

use std::collections::{HashMap, VecDeque};
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use gpupool_runtime::telemetry::{Entry, Line, START, VERSION};
use serde::Serialize;
use story::Story;

use crate::{Error, JobEvent, Result, Run};

/// A longer line is damaged.
const LONGEST_LINE: u64 = 1 << 20;

/// Jobs with further titles share one story.
const MOST_TITLES: usize = 64;

/// In all stories together.
const MOST_DEVICES: usize = 4096;

/// Only the latest are kept.
const MOST_MESSAGES: usize = 200;

#[derive(Serialize)]
struct Message {
    time: f64,
    text: String,
}

/// What a telemetry file tells. Its size does not grow with the number of events.
#[derive(Default, Serialize)]
pub struct Report {
    /// The lines that were read.
    pub events: u64,
    /// Lines that were not events, such as one that a crash cut short.
    pub skipped_lines: u64,
    /// Events that the writer says it could not write.
    pub dropped_events: u64,
    stories: Vec<Story>,
    messages: VecDeque<Message>,
    /// The story of each job that has not ended.
    #[serde(skip)]
    jobs: HashMap<u64, usize>,
}

/// The runs in a [`Report`] that have one title.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Reported {
    /// The job, in a few words.
    pub title: String,
    /// How often it ran.
    pub runs: u64,
    /// How the last run ended.
    pub status: String,
    /// The sum of the runs.
    pub run: Run,
}

impl Report {
    /// Reads a file, which may be cut off or still growing.
    pub fn open(path: &Path) -> Result<Self> {
        let file =
            gpupool_runtime::folders::open_input(path).map_err(|error| Error::io(path, error))?;
        Self::read(BufReader::with_capacity(1 << 16, file), path)
    }

    /// The same from any source, which errors call `name`.
    pub fn read(mut source: impl BufRead, name: &Path) -> Result<Self> {
        let (mut report, mut bytes) = (Self::default(), Vec::new());
        for number in 1u64.. {
            bytes.clear();
            let read = source.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes);
            let read = read.map_err(|error| Error::io(name, error))?;
            if read == 0 {
                break;
            }
            let refuse = |cause: String| Error::input(cause).at_line(number).in_file(name);
            let line = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
            match serde_json::from_slice(line) {
                Ok(line) => report.absorb(line).map_err(refuse)?,
                Err(_) if line.trim_ascii().is_empty() => {}
                Err(why) if number == 1 && line.iter().zip(START).any(|(a, b)| a != b) => {
                    return Err(refuse(format!(
                        "this is not a file that --telemetry wrote: {why}"
                    )));
                }
                Err(_) => report.skipped_lines += 1,
            }
            if !bytes.ends_with(b"\n") && read as u64 == LONGEST_LINE {
                source.skip_until(b'\n').map_err(|error| Error::io(name, error))?;
            }
        }
        Ok(report)
    }

    fn absorb(&mut self, Line { entry, time, job }: Line) -> Result<(), String> {
        self.events += 1;
        match (entry, job) {
            (Entry::Open { version, gpupool }, _) if version > VERSION => {
                return Err(format!(
                    "gpupool {} wrote format {version}, and this one reads up to {VERSION}",
                    String::from_iter(gpupool.escape_debug().take(40))
                ));
            }
            (Entry::Notice { text } | Entry::Warning { text }, _) => {
                self.messages.drain(..(self.messages.len() + 1).saturating_sub(MOST_MESSAGES));
                self.messages.push_back(Message { time, text });
            }
            (Entry::Vitals { device, vitals }, _) => {
                self.stories.iter_mut().for_each(|story| story.sense(&device, time, &vitals))
            }
            (Entry::Dropped { events }, _) => {
                self.dropped_events = self.dropped_events.saturating_add(events)
            }
            (Entry::Job(JobEvent::Begin { title, resumed_units }), Some(job)) => {
                _ = self.begin(job, title, time, Some(resumed_units))
            }
            (Entry::Job(event), Some(job)) => {
                let story = match (self.jobs.get(&job), &event) {
                    (Some(&story), _) => story,
                    // The file has been emptied, or is the tail of another.
                    (None, JobEvent::Chunk(_)) => {
                        self.begin(job, "a job that began earlier".into(), time, None)
                    }
                    (None, _) => return Ok(()),
                };
                self.stories[story].absorb(job, time, &event);
                if let JobEvent::End { .. } = event {
                    self.jobs.remove(&job);
                }
                if self.stories.iter().map(Story::devices).sum::<usize>() > MOST_DEVICES {
                    return Err(format!("its jobs have over {MOST_DEVICES} devices in all"));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn begin(&mut self, job: u64, title: String, time: f64, resumed_units: Option<u128>) -> usize {
        let known = self.stories.iter().position(|story| story.title == title);
        let index = known.unwrap_or(self.stories.len().min(MOST_TITLES));
        if index == self.stories.len() {
            let title = if index == MOST_TITLES { "other jobs".into() } else { title };
            self.stories.push(Story::new(title, time));
        }
        self.stories[index].begin(job, time, resumed_units);
        self.jobs.insert(job, index);
        index
    }

    /// The jobs, in the order in which they first ran.
    pub fn jobs(&self) -> Vec<Reported> {
        let reported = |Story { title, status, total, .. }: &Story| Reported {
            title: title.clone(),
            runs: total.runs,
            status: status.clone(),
            run: total.run(),
        };
        self.stories.iter().map(reported).collect()
    }

    /// A page that needs no other file, and loads nothing.
    pub fn to_html(&self) -> String {
        // With no `<` in it, no name can end the script element that holds the data.
        let data = serde_json::to_string(self).expect("it is plain data").replace('<', "\\u003c");
        let (style, script) = (include_str!("page.css"), include_str!("page.js"));
        format!(include_str!("page.html"), style = style, data = data, script = script)
    }
}

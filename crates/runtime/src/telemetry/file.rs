//! Appends lines to a telemetry file, and goes on trying when the disk refuses them.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::line::{START, VERSION};
use super::{Entry, Line};
use crate::{Error, Observer, Result};

pub(super) struct LineFile {
    file: File,
    path: PathBuf,
    /// Whether this process's first line has been written.
    is_begun: bool,
    /// Whether the file may end in the middle of a line.
    is_torn: bool,
    is_failing: bool,
    /// Events that the file lacks, and does not yet say so.
    pub dropped: u64,
}

impl LineFile {
    /// Opens a file that is new or holds telemetry. A pipe waits here for its reader.
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            let file = File::options().append(true).create(true).open(path)?;
            let (found, mut start, mut last) = (file.metadata()?, Vec::new(), *b"\n");
            if found.is_file() && found.len() > 0 {
                let old = File::open(path)?;
                old.read_exact_at(&mut last, found.len() - 1)?;
                old.take(START.len() as u64).read_to_end(&mut start)?;
            }
            io::Result::Ok((file, start, last != *b"\n"))
        };
        let (file, start, is_torn) = open().map_err(|error| Error::io(path, error))?;
        if !START.starts_with(&start) {
            let cause = "this file is not telemetry, and is left as it is: name another";
            return Err(Error::input(cause).in_file(path));
        }
        // A full disk may have cut even the first line short.
        let mut file = Self {
            file,
            path: path.into(),
            is_begun: false,
            is_torn,
            is_failing: false,
            dropped: 0,
        };
        file.mend_start();
        Ok(file)
    }

    /// Empties a file that has too little of its first line to be known as telemetry later.
    fn mend_start(&mut self) {
        let is_stub =
            |found: std::fs::Metadata| found.is_file() && found.len() < START.len() as u64;
        if self.is_torn && self.file.metadata().is_ok_and(is_stub) {
            self.is_torn = self.file.set_len(0).is_err();
        }
    }

    /// Writes `lines` in one call, so that those of two processes do not mix.
    pub fn append(&mut self, lines: &[Line], time: f64, observer: &Observer) {
        let open = || Entry::Open { version: VERSION, gpupool: env!("CARGO_PKG_VERSION").into() };
        let dropped = (self.dropped > 0).then_some(Entry::Dropped { events: self.dropped });
        let time = lines.first().map_or(time, |first| first.time);
        let own = (!self.is_begun).then(open).into_iter().chain(dropped);
        let own: Vec<_> = own.map(|entry| Line { entry, time, job: None }).collect();
        if own.is_empty() && lines.is_empty() {
            return;
        }
        let mut bytes = if self.is_torn { b"\n".to_vec() } else { Vec::new() };
        for line in own.iter().chain(lines) {
            serde_json::to_writer(&mut bytes, line).expect("a line is plain data");
            bytes.push(b'\n');
        }
        let written = self.file.write_all(&bytes);
        match &written {
            Ok(()) => (self.is_begun, self.dropped) = (true, 0),
            Err(error) => {
                self.dropped += lines.len() as u64;
                if !self.is_failing {
                    let path = self.path.display();
                    observer.warn(format!("telemetry is being dropped: {path}: {error}"));
                }
            }
        }
        (self.is_torn, self.is_failing) = (written.is_err(), written.is_err());
        self.mend_start();
    }
}

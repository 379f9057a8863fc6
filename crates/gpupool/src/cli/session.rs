//! What every command shares: its pool, its signals, and the way its result is delivered.

use std::fmt;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use gpupool_runtime::{Receipt, folders};
use serde::Serialize;
use signal_hook::consts::{SIGINT, SIGPIPE, SIGTERM};

use super::output::{OutputFile, TEXT, check_name};
use super::{Exit, Settings};
use crate::watch::{Bars, summary};
use crate::{
    Checkpoint, Ending, Error, ErrorKind, Observer, Options, Outcome, Pool, Profile, Result,
    Telemetry,
};

pub struct Session {
    pub settings: Settings,
    pub profile: Profile,
    bars: Bars,
    printer: Observer,
    telemetry: Option<Telemetry>,
    /// The signal that has arrived, or 0.
    signal: Arc<AtomicUsize>,
    printing: Arc<AtomicBool>,
}

impl Session {
    pub fn new(mut settings: Settings, profile: Profile) -> Self {
        settings.key = settings.key.or(profile.key.clone());
        let (bars, quiet) =
            (Bars::new(Observer::default()), settings.quiet || profile.quiet == Some(true));
        Self {
            printer: if quiet { Observer::quiet() } else { bars.observer() },
            bars,
            telemetry: None,
            settings,
            profile,
            signal: Arc::default(),
            printing: Arc::default(),
        }
    }

    /// Starts the telemetry, if it was asked for.
    pub fn record(&mut self) -> Result<()> {
        let Settings { telemetry: Some(path), checkpoint, output, .. } = &self.settings else {
            return Ok(());
        };
        if path == "-"
            || [checkpoint, output].into_iter().flatten().any(|other| folders::is_same(path, other))
        {
            let cause = "telemetry needs a file that is not the output or the checkpoint";
            return Err(Error::input(cause).in_file(path));
        }
        self.telemetry = Some(Telemetry::open(path, self.printer.clone())?);
        Ok(())
    }

    pub fn observer(&self) -> Observer {
        self.telemetry.as_ref().map_or(self.printer.clone(), Telemetry::observer)
    }

    pub fn pool(&self) -> Result<Pool> {
        let key =
            self.settings.key.clone().map_or(crate::KeySource::Default, crate::KeySource::File);
        Pool::dormant(&self.settings.devices, key, self.observer())
    }

    pub fn seed(&self) -> u64 {
        self.settings.seed.or(self.profile.seed).unwrap_or(0)
    }

    pub fn checkpoint(&self) -> Checkpoint {
        self.settings.checkpoint.clone().map_or(Checkpoint::Auto, Checkpoint::File)
    }

    /// The job's options. From here on, a signal stops the job and no longer kills the process.
    pub fn options(&self) -> Result<Options> {
        for signal in [SIGINT, SIGTERM] {
            // Once the job is over there is nothing to save, and stdout may be blocked.
            signal_hook::flag::register_conditional_shutdown(
                signal,
                128 + signal,
                self.printing.clone(),
            )
            .and_then(|_| {
                signal_hook::flag::register_usize(signal, self.signal.clone(), signal as usize)
            })
            .map_err(|error| Error::new(ErrorKind::System, error))?;
        }
        let signal = self.signal.clone();
        Ok(Options {
            time_limit: self.settings.time_limit.or(self.profile.time_limit),
            checkpoint: self.checkpoint(),
            fresh: self.settings.fresh,
            interrupt: Some(Arc::new(move || signal.load(Relaxed) != 0)),
            ..Options::default()
        })
    }

    /// The file that `-o` names for a printed result, once it is known to be safe to write.
    pub fn output_file(&self, inputs: &[&Path]) -> Result<Option<OutputFile>> {
        self.output_of(TEXT, inputs)
    }

    /// The same for a result in one of the `formats`.
    pub fn output_of(&self, formats: &[&str], inputs: &[&Path]) -> Result<Option<OutputFile>> {
        let path = self.settings.output.as_deref().filter(|_| !self.is_output_stdout());
        path.map(|path| self.output_at(path, formats, inputs)).transpose()
    }

    /// The same for any path.
    pub fn output_at(&self, path: &Path, formats: &[&str], inputs: &[&Path]) -> Result<OutputFile> {
        self.check_output(path, formats).and_then(|()| OutputFile::new(path, inputs))
    }

    /// Fails if `path` is one of the command's own files, or its name promises none of the `formats`.
    pub fn check_output(&self, path: &Path, formats: &[&str]) -> Result<()> {
        let Settings { checkpoint, config, key, telemetry, .. } = &self.settings;
        let named = [checkpoint, config, key, telemetry].into_iter().flatten().cloned();
        let usual = Profile::usual_files().into_iter().chain(crate::Key::default_path());
        if named.chain(usual.filter(|file| file.exists())).any(|own| folders::is_same(&own, path)) {
            let cause = "the output would overwrite an input or the checkpoint";
            return Err(Error::input(cause).in_file(path));
        }
        check_name(path, formats)
    }

    pub fn is_output_stdout(&self) -> bool {
        // A file that stdout goes to is refused, like any other output that would replace it.
        let is_stdout = |path: &Path| {
            path == "-" || (path == "/dev/stdout" || path == "/dev/fd/1") && !path.is_file()
        };
        self.settings.output.as_deref().is_some_and(is_stdout)
    }

    /// Prints `object` or `text`, and writes no file.
    pub fn print_only(&self, object: &impl Serialize, text: &str) -> Result<()> {
        self.emit(object, text, None)
    }

    /// Prints what a command that only makes a file has to say, which is nothing but in JSON.
    pub fn print_made(&self, file: &Path) -> Result<Exit> {
        let object = serde_json::json!({ "result": { "file": file.display().to_string() } });
        self.print_only(&object, "").map(|()| Exit::Done)
    }

    /// Prints the result of a command that runs no job.
    pub fn print(&self, result: &impl Serialize, text: &str) -> Result<()> {
        #[derive(Serialize)]
        struct Object<T> {
            result: T,
        }
        self.emit(&Object { result }, text, self.output_file(&[])?)
    }

    /// Prints a job's result, and only then lets go of its checkpoint. `done` is the exit status
    /// of a complete job.
    pub fn deliver(
        &self,
        outcome: &Outcome<impl Serialize>,
        text: impl fmt::Display,
        file: Option<OutputFile>,
        receipt: Receipt,
        done: Exit,
    ) -> Result<Exit> {
        let run = &outcome.run;
        self.emit(outcome, text, file.filter(|_| run.complete))?;
        receipt.delivered();
        if run.effort() > 0.0 || !run.complete {
            // The telemetry has its figures already.
            self.printer.notice(summary(run));
        }
        Ok(match run.ending {
            Ending::Complete => done,
            Ending::TimeLimit => Exit::TimeLimit,
            Ending::Interrupted => self.interruption(),
        })
    }

    fn emit(
        &self,
        object: &impl Serialize,
        text: impl fmt::Display,
        file: Option<OutputFile>,
    ) -> Result<()> {
        let write = |to: &mut dyn Write, as_json: bool| {
            let mut to = BufWriter::with_capacity(1 << 16, to);
            if as_json {
                serde_json::to_writer(&mut to, object)?;
                writeln!(to)?;
            } else {
                write!(to, "{text}")?;
            }
            to.flush()
        };
        let is_alone = !self.settings.json && file.as_ref().is_some_and(|file| file.is_alone);
        let written = file
            .map_or(Ok(()), |file| file.fill(|to| write(to, self.settings.json || file.is_json())));
        if is_alone && written.is_ok() {
            return written;
        }
        written.and(self.print_last(|to| write(to, self.settings.json)))
    }

    /// Prints all that is left to do. A signal meanwhile ends the process at once.
    pub fn print_last(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        self.bars.clear();
        self.printing.store(true, Relaxed);
        let mut stdout = io::stdout().lock();
        self.judge(write(&mut stdout).and_then(|()| stdout.flush()))
    }

    /// Prints a line while the job goes on. Another thread does it, so that a signal still stops the
    /// job in good order when nobody reads stdout.
    pub fn print_line(&self, line: String) -> Result<()> {
        self.bars.clear();
        let (done, printed) = mpsc::channel();
        std::thread::spawn(move || done.send(io::stdout().write_all(line.as_bytes())));
        loop {
            match printed.recv_timeout(Duration::from_millis(100)) {
                Ok(printed) => return self.judge(printed),
                Err(_) if self.signal.load(Relaxed) != 0 => return Err(Error::interrupted()),
                Err(_) => {}
            }
        }
    }

    fn judge(&self, printed: io::Result<()>) -> Result<()> {
        printed.map_err(|error| match error.kind() {
            // As if by the signal, but with time to save the finished job.
            io::ErrorKind::BrokenPipe => {
                self.signal.store(SIGPIPE as usize, Relaxed);
                Error::interrupted()
            }
            _ => Error::new(ErrorKind::System, error).at("stdout"),
        })
    }

    pub fn interruption(&self) -> Exit {
        match self.signal.load(Relaxed) as i32 {
            SIGTERM => Exit::Terminated,
            SIGPIPE => Exit::ClosedPipe,
            _ => Exit::Interrupted,
        }
    }

    /// Reports an error, whatever `--quiet` says.
    pub fn fail(&self, error: &Error) -> Exit {
        self.bars.clear();
        if error.kind() == ErrorKind::Interrupted && self.interruption() == Exit::ClosedPipe {
            return Exit::ClosedPipe;
        }
        let _ = writeln!(std::io::stderr(), "gpupool: error: {error}");
        match error.kind() {
            ErrorKind::Input => Exit::BadInput,
            ErrorKind::Interrupted => self.interruption(),
            _ => Exit::Failed,
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        drop(self.telemetry.take());
        self.bars.clear();
    }
}

//! Runs the `gpupool` command in a folder of its own.

use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;

/// A working folder that is also the state and cache folder.
pub struct Home(TempDir);

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn json(&self, code: i32) -> Value {
        assert_eq!(self.code, code, "{}", self.stderr);
        serde_json::from_str(&self.stdout).unwrap()
    }

    #[track_caller]
    pub fn fails(&self, code: i32, message: &str) {
        assert!(
            self.code == code && self.stderr.contains(message),
            "exit {}: {}",
            self.code,
            self.stderr
        );
    }
}

impl Home {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    /// `gpupool` with `arguments`, which are split at spaces. It runs on the CPU unless they say otherwise.
    pub fn command(&self, arguments: &str) -> Command {
        // The variable lets tests that were built on one machine run on another.
        let program =
            std::env::var("CARGO_BIN_EXE_gpupool").unwrap_or(env!("CARGO_BIN_EXE_gpupool").into());
        let mut command = Command::new(program);
        command.args(arguments.split(' ')).current_dir(self.0.path()).env("GPUPOOL_DEVICES", "cpu");
        command.env("XDG_STATE_HOME", self.path("state")).env("XDG_CACHE_HOME", self.path("cache"));
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        self.command(arguments).output().unwrap().into()
    }
}

/// A count that JSON holds as a string.
pub fn count(value: &Value) -> u128 {
    value.as_str().unwrap().parse().unwrap()
}

//! The one error type, which says where and why.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// The result of anything that gpupool does.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Whose fault an [`Error`] is, which decides what happens next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Bad usage or input. Trying again will not help.
    Input,
    /// A device is missing or has failed. Another may do the work.
    Device,
    /// A device ran out of memory. A smaller chunk may fit.
    OutOfMemory,
    /// The job's own code failed, and would fail on any device.
    Fault,
    /// The operating system refused something, such as a write to a full disk.
    System,
    /// The work was cancelled before it had a result.
    Interrupted,
}

/// What went wrong, and where.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error(Box<Details>);

/// Boxed, so that the results of readers' inner loops fit in registers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Details {
    kind: ErrorKind,
    /// Files, rows and devices, innermost first.
    places: Vec<String>,
    /// A line whose file has not been named yet.
    line: Option<u64>,
    cause: String,
}

impl Error {
    /// An error with no place yet.
    pub fn new(kind: ErrorKind, cause: impl Display) -> Self {
        Self(Box::new(Details { kind, places: Vec::new(), line: None, cause: cause.to_string() }))
    }

    /// An [`ErrorKind::Input`] error.
    pub fn input(cause: impl Display) -> Self {
        Self::new(ErrorKind::Input, cause)
    }

    /// An [`ErrorKind::Device`] error.
    pub fn device(cause: impl Display) -> Self {
        Self::new(ErrorKind::Device, cause)
    }

    /// An [`ErrorKind::Interrupted`] error.
    pub fn interrupted() -> Self {
        Self::new(ErrorKind::Interrupted, "interrupted")
    }

    /// A failure to use the file at `path`.
    pub fn io(path: &Path, error: io::Error) -> Self {
        Self::from(error).in_file(path)
    }

    /// Names a place around the error: a row, then its device, say.
    #[must_use]
    pub fn at(mut self, place: impl Display) -> Self {
        self.0.places.push(place.to_string());
        self
    }

    /// Names the line of text, from 1, that the error is in.
    #[must_use]
    pub fn at_line(mut self, number: u64) -> Self {
        self.0.line = Some(number);
        self
    }

    /// Names the file around the error, as `FILE:LINE` if it has a line.
    #[must_use]
    pub fn in_file(mut self, path: impl AsRef<Path>) -> Self {
        let line = self.0.line.take().map(|line| format!(":{line}")).unwrap_or_default();
        self.at(format!("{}{line}", path.as_ref().display()))
    }

    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.places.iter().rev().try_for_each(|place| write!(f, "{place}: "))?;
        self.0.line.iter().try_for_each(|line| write!(f, "line {line}: "))?;
        f.write_str(&self.0.cause)
    }
}

impl std::error::Error for Error {}

/// It is the user's fault when they named the wrong place, or a file whose contents are wrong.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::*;
        let kind = match error.kind() {
            NotFound | PermissionDenied | IsADirectory | NotADirectory | InvalidData
            | InvalidInput | InvalidFilename | UnexpectedEof => ErrorKind::Input,
            _ => ErrorKind::System,
        };
        Self::new(kind, error)
    }
}

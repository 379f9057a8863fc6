//! The file that `-o` names.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use gpupool_runtime::folders;

use crate::{Error, Result};

/// The endings of a result that is text.
pub const TEXT: &[&str] = &["txt", "csv", "tsv", "json"];

/// A file for a printed result, which appears whole or not at all.
pub struct OutputFile {
    path: PathBuf,
    /// Whether the text is too long to be printed as well.
    pub is_alone: bool,
}

/// Whether `path` ends in one of these extensions, in any letter case.
pub fn is_named(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|end| extensions.iter().any(|it| end.eq_ignore_ascii_case(it)))
}

/// Fails if the name of `path` promises a well-known format that is not among those `written`.
pub fn check_name(path: &Path, written: &[&str]) -> Result<()> {
    let known =
        ["npy", "npz", "parquet", "arrow", "xlsx", "kmb", "gz", "txt", "csv", "tsv", "json"];
    if is_named(path, &known) && !is_named(path, written) {
        let cause = format!("this command does not write that format: name a .{} file", written[0]);
        return Err(Error::input(cause).in_file(path));
    }
    Ok(())
}

impl OutputFile {
    /// Fails before the job, if the file is one that is `in_use` or cannot be written.
    pub fn new(path: &Path, in_use: &[&Path]) -> Result<Self> {
        let mut file = Self { path: path.into(), is_alone: false };
        if path.is_dir() {
            return Err(Error::input("the output is a folder").in_file(path));
        }
        if !file.is_special() {
            file.path = folders::resolve(path)?;
            folders::check_distinct(path, in_use)?;
            // The error names the draft, which the user has never heard of.
            file.draft().map_err(|error| match error.kind() {
                io::ErrorKind::NotFound => Error::input("its folder does not exist").in_file(path),
                kind => Error::io(path, kind.into()),
            })?;
        }
        Ok(file)
    }

    pub fn alone(self) -> Self {
        Self { is_alone: true, ..self }
    }

    pub fn is_json(&self) -> bool {
        is_named(&self.path, &["json"])
    }

    /// Whether it is a pipe or a device, which must not be replaced.
    fn is_special(&self) -> bool {
        self.path.metadata().is_ok_and(|found| !found.is_file())
    }

    fn draft(&self) -> io::Result<tempfile::NamedTempFile> {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        builder.tempfile_in(self.path.parent().unwrap_or(&self.path))
    }

    pub fn write(&self, text: &str) -> Result<()> {
        self.fill(|file| file.write_all(text.as_bytes()))
    }

    pub fn fill(&self, write: impl Fn(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let replace = || {
            let mut draft = self.draft()?;
            if let Ok(old) = self.path.metadata() {
                draft.as_file().set_permissions(old.permissions())?;
            }
            write(&mut draft)?;
            draft.as_file().sync_all()?;
            draft.persist(&self.path).map(drop).map_err(io::Error::from)
        };
        if self.is_special() {
            std::fs::File::create(&self.path).and_then(|mut file| write(&mut file))
        } else {
            replace()
        }
        .map_err(|error| Error::io(&self.path, error))
    }
}

//! Where files are: gpupool's own, and the ones that users name.

use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fs, io};

use etcetera::{BaseStrategy, base_strategy::Xdg};
use same_file::Handle;

use crate::{Error, Result};

/// The folder of default checkpoints.
pub fn checkpoints() -> Option<PathBuf> {
    Some(Xdg::new().ok()?.state_dir()?.join("gpupool/checkpoints"))
}

/// The folder of the user's key and profiles.
pub fn config() -> Option<PathBuf> {
    Some(Xdg::new().ok()?.config_dir().join("gpupool"))
}

/// The folder of what can be worked out again.
pub fn cache() -> Option<PathBuf> {
    Some(Xdg::new().ok()?.cache_dir().join("gpupool"))
}

/// Creates a folder, and any above it, that only the user can enter.
pub fn create_private(folder: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

/// Opens a user's input, which is standard input if it is named `-`.
pub fn open_input(path: &Path) -> io::Result<fs::File> {
    static IS_TAKEN: AtomicBool = AtomicBool::new(false);
    if path != "-" {
        return fs::File::open(path);
    }
    // A second reader would take it for an empty file.
    if IS_TAKEN.swap(true, Relaxed) {
        let cause = "standard input can be only one of the inputs";
        return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
    }
    io::stdin().as_fd().try_clone_to_owned().map(Into::into)
}

/// The absolute path of the file that `path` leads to, even if that does not exist yet. Replacing
/// it leaves any link to it a link.
pub fn resolve(path: &Path) -> Result<PathBuf> {
    let target =
        fs::read_link(path).map_or(path.into(), |target| path.with_file_name("").join(target));
    let real = fs::canonicalize(path).or_else(|_| std::path::absolute(target));
    real.map_err(|error| Error::io(path, error))
}

/// Whether two paths lead to one file, which need not exist yet.
pub fn is_same(a: &Path, b: &Path) -> bool {
    // Comparing two files opens them, and a pipe would wait there for its other end.
    let are_files = [a, b].iter().all(|path| path.is_file());
    let same = are_files.then(|| same_file::is_same_file(a, b).ok()).flatten();
    same.unwrap_or_else(|| resolve(a) == resolve(b))
}

/// Whether `path` still leads to `file`.
pub(crate) fn is_at(file: &fs::File, path: &Path) -> io::Result<bool> {
    match Handle::from_path(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        current => Ok(current? == Handle::from_file(file.try_clone()?)?),
    }
}

/// Fails if writing `output` would overwrite one of the files that are `in_use`, or the one that is
/// printed to, as `/dev/stdout` is once that is redirected.
pub fn check_distinct(output: &Path, in_use: &[&Path]) -> Result<()> {
    let same =
        |&other: &&Path| is_same(if other == "-" { "/dev/stdin".as_ref() } else { other }, output);
    if in_use.iter().any(same) {
        return Err(
            Error::input("the output would overwrite an input or the checkpoint").in_file(output)
        );
    }
    let mut streams = [Handle::stdout(), Handle::stderr()].into_iter().flatten();
    if Handle::from_path(output).is_ok_and(|file| streams.any(|stream| stream == file)) {
        let cause = "stdout or stderr goes to this file, which the output would replace";
        return Err(Error::input(cause).in_file(output));
    }
    Ok(())
}

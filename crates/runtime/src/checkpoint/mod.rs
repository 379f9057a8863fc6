//! Saving a job's progress, and finding it again.

mod catalog;
mod format;
mod lock;
mod writer;

use std::fs::OpenOptions;
use std::path::{Path, PathBuf};

pub use catalog::{SavedJob, list, remove};
use format::Unusable;
pub(crate) use format::{Saved, SavedShare};
use lock::Lock;
pub use writer::Barrier;
pub(crate) use writer::{Snapshot, Writer};

use crate::{Error, Identity, Observer, Result, folders};

const EXTENSION: &str = "checkpoint";

/// Where a job saves its progress.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Checkpoint {
    /// In the user's state folder, from the job's first second until its result is delivered.
    #[default]
    Auto,
    /// In this file, which is kept after the job.
    File(PathBuf),
    /// Nowhere.
    Off,
}

impl Checkpoint {
    /// What a fingerprint has of a job's `output`. Two outputs of one input must not share a default
    /// checkpoint, and a named one is free to follow its output elsewhere.
    pub fn output_name(&self, output: &Path) -> Result<Option<Vec<u8>>> {
        let path = (*self == Self::Auto).then(|| folders::resolve(output)).transpose()?;
        Ok(path.map(|path| path.into_os_string().into_encoded_bytes()))
    }
}

/// A checkpoint's path, and the right to write it.
pub(crate) struct Claim {
    pub path: PathBuf,
    pub named: bool,
    _lock: Lock,
}

fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true);
    options
}

fn take_lock(path: &Path) -> Result<Lock> {
    let lock = Lock::take(path).map_err(|error| match error.kind() {
        // Before any work, this is the wrong place and not a failure of the system.
        std::io::ErrorKind::ReadOnlyFilesystem => Error::input(error).in_file(path),
        _ => Error::io(path, error),
    })?;
    lock.ok_or_else(|| Error::input("another run is using this checkpoint").in_file(path))
}

impl Claim {
    /// Claims the job's checkpoint, and reads it unless the job is to start `fresh`.
    pub fn open(
        checkpoint: &Checkpoint,
        identity: &Identity,
        fresh: bool,
        observer: &Observer,
    ) -> Result<Option<(Self, Option<Saved>)>> {
        let opened = match checkpoint {
            Checkpoint::Off => None,
            Checkpoint::File(path) => Some(Self::named(path, identity)?),
            Checkpoint::Auto => Self::default_for(identity, observer)
                .inspect_err(|why| observer.notice(format!("running without a checkpoint: {why}")))
                .ok(),
        };
        match opened {
            Some((claim, Some(_))) if fresh => {
                format::remove(&claim.path).map_err(|error| Error::io(&claim.path, error))?;
                Ok(Some((claim, None)))
            }
            opened => Ok(opened),
        }
    }

    fn named(path: &Path, identity: &Identity) -> Result<(Self, Option<Saved>)> {
        if path == "-" {
            return Err(Error::input("a checkpoint must be a file").in_file(path));
        }
        // Two names for one file must find the same lock, and a link must stay a link.
        let path = folders::resolve(path)?;
        let lock = take_lock(&path)?;
        let saved = format::read(&path)?;
        if let Some(other) =
            saved.as_ref().filter(|saved| saved.fingerprint != identity.fingerprint)
        {
            let cause = format!(
                "this checkpoint is for another job ({}), or its input or options have changed: name a new file",
                other.title
            );
            return Err(Error::input(cause).in_file(path));
        }
        Ok((Self { path, named: true, _lock: lock }, saved))
    }

    fn default_for(identity: &Identity, observer: &Observer) -> Result<(Self, Option<Saved>)> {
        let folder =
            folders::checkpoints().ok_or_else(|| Error::input("there is no home folder"))?;
        folders::create_private(&folder).map_err(|error| Error::io(&folder, error))?;
        let name = blake3::Hash::from(identity.fingerprint).to_hex();
        let path = folder.join(&name[..16]).with_extension(EXTENSION);
        let lock = take_lock(&path)?;
        let saved = match format::read(&path) {
            Err(Unusable::Damaged(error)) => {
                observer.notice(format!("starting again: {error}"));
                None
            }
            saved => saved?.filter(|saved| saved.fingerprint == identity.fingerprint),
        };
        Ok((Self { path, named: false, _lock: lock }, saved))
    }

    /// Deletes the checkpoint, if there is one.
    pub fn discard(self) {
        let _ = format::remove(&self.path);
    }
}

//! Listing and removing default checkpoints.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::Serialize;

use super::{EXTENSION, format, take_lock};
use crate::scheduler::count;
use crate::{Error, Result, folders, wire};

/// A job that can be resumed by repeating it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SavedJob {
    /// The start of the job's fingerprint.
    pub id: String,
    /// What the job is, or else why its file cannot be read.
    pub title: String,
    /// Units finished.
    #[serde(serialize_with = "wire::as_string")]
    pub units: u128,
    /// Units in all.
    #[serde(serialize_with = "wire::as_string")]
    pub total_units: u128,
    /// Time spent on it.
    pub seconds: f64,
    /// When it was last saved, in RFC 3339 form.
    pub saved_at: String,
    /// The file.
    pub path: String,
}

fn paths() -> Result<Vec<PathBuf>> {
    let Some(folder) = folders::checkpoints() else { return Ok(Vec::new()) };
    let entries = match fs::read_dir(&folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(|error| Error::io(&folder, error))?,
    };
    let paths = entries.flatten().map(|entry| entry.path());
    Ok(paths.filter(|path| path.extension().is_some_and(|found| found == EXTENSION)).collect())
}

fn id_of(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into()
}

/// The job at `path`, unless it has just finished.
fn describe(path: &Path) -> Option<SavedJob> {
    let saved = format::read(path).unwrap_or_else(|why| {
        Some(format::Saved { title: Error::from(why).to_string(), ..Default::default() })
    })?;
    let modified = fs::metadata(path).and_then(|file| file.modified()).ok()?;
    Some(SavedJob {
        id: id_of(path),
        units: saved.finished.iter().map(count).sum(),
        total_units: count(&saved.units),
        title: saved.title,
        seconds: saved.seconds,
        saved_at: humantime::format_rfc3339_seconds(modified.max(std::time::UNIX_EPOCH))
            .to_string(),
        path: path.display().to_string(),
    })
}

/// The jobs with a default checkpoint, oldest first.
pub fn list() -> Result<Vec<SavedJob>> {
    let mut jobs: Vec<_> = paths()?.iter().filter_map(|path| describe(path)).collect();
    jobs.sort_by(|a, b| (&a.saved_at, &a.id).cmp(&(&b.saved_at, &b.id)));
    Ok(jobs)
}

/// Deletes the default checkpoint whose id starts with `id`, unless its job is running.
pub fn remove(id: &str) -> Result<()> {
    let mut matching = paths()?;
    matching.retain(|path| !id.is_empty() && id_of(path).starts_with(&id.to_lowercase()));
    match &matching[..] {
        [path] => {
            let _lock = take_lock(path)?;
            format::remove(path).map_err(|error| Error::io(path, error))
        }
        [] => Err(Error::input(format!("no saved job has the id {id:?}"))),
        _ => Err(Error::input(format!("several saved jobs have an id that starts with {id:?}"))),
    }
}

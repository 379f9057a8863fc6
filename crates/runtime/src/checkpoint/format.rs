//! The checkpoint file: a magic, a version, the body in postcard, and a BLAKE3 hash of all that.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::Path;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, wire};

const MAGIC: &[u8] = b"gpupool checkpoint\n";
const VERSION: u32 = 1;

/// What a checkpoint holds. Any change to these fields needs a new version, and a migration.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Saved {
    pub fingerprint: [u8; 32],
    pub title: String,
    pub units: Range<u128>,
    pub finished: Vec<Range<u128>>,
    pub shares: Vec<SavedShare>,
    pub seconds: f64,
    /// The plan's merged result.
    pub state: Vec<u8>,
}

impl Saved {
    /// Whether the finished units ascend within the job's, and the shares can be added to.
    fn is_sound(&self) -> bool {
        let finished = self.finished.iter().flat_map(|units| [units.start, units.end]);
        [self.units.start].into_iter().chain(finished).chain([self.units.end]).is_sorted()
            && self.shares.iter().all(|share| share.units >> 127 == 0)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SavedShare {
    pub id: String,
    pub name: String,
    pub units: u128,
    pub busy_seconds: f64,
}

/// Why a file cannot be resumed.
pub(super) enum Unusable {
    /// It holds nothing of value to any version.
    Damaged(Error),
    /// It may matter to someone.
    Other(Error),
}

impl From<Unusable> for Error {
    fn from((Unusable::Damaged(error) | Unusable::Other(error)): Unusable) -> Self {
        error
    }
}

/// The checkpoint at `path`, if there is a file.
pub(super) fn read(path: &Path) -> Result<Option<Saved>, Unusable> {
    let refusal = |why: &str| Error::input(why).in_file(path);
    let damaged = || Unusable::Damaged(refusal("this checkpoint is damaged or cut off"));
    let failed = |error| Unusable::Other(Error::io(path, error));
    match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Ok(found) if !found.is_file() => {
            return Err(Unusable::Other(refusal("this is not a file")));
        }
        _ => {}
    }
    // The magic first, so that a huge file named by mistake is refused quickly.
    let (mut file, mut bytes) = (File::open(path).map_err(failed)?, Vec::new());
    (&mut file).take(MAGIC.len() as u64).read_to_end(&mut bytes).map_err(failed)?;
    if !MAGIC.starts_with(&bytes) {
        return Err(Unusable::Damaged(refusal("this is not a gpupool checkpoint")));
    }
    file.read_to_end(&mut bytes).map_err(failed)?;

    let (content, hash) = bytes.split_last_chunk::<32>().ok_or_else(damaged)?;
    if blake3::hash(content) != *hash {
        return Err(damaged());
    }
    let after_magic = content.strip_prefix(MAGIC).ok_or_else(damaged)?;
    let (version, body) = after_magic.split_first_chunk().ok_or_else(damaged)?;
    match u32::from_le_bytes(*version) {
        VERSION => wire::decode(body).ok().filter(Saved::is_sound).map(Some).ok_or_else(damaged),
        newer => Err(Unusable::Other(refusal(&format!(
            "this checkpoint has format {newer}, and needs a later gpupool"
        )))),
    }
}

/// Replaces the file at `path`, whose lock the caller holds. A crash leaves the old or the new.
/// Once `wanted` is false, no file is made or renamed.
pub(super) fn write(path: &Path, saved: &Saved, wanted: &Mutex<bool>) -> io::Result<()> {
    let mut bytes = [MAGIC, &VERSION.to_le_bytes(), &wire::encode(saved)].concat();
    bytes.extend(blake3::hash(&bytes).as_bytes());
    let draft = draft_of(path);
    let replace = || {
        let mut file = match wanted.lock() {
            wanted if *wanted => {
                let _ = fs::remove_file(&draft);
                super::private_file().create_new(true).open(&draft)?
            }
            _ => return Ok(()),
        };
        file.write_all(&bytes)?;
        file.sync_all()?;
        let wanted = wanted.lock();
        if *wanted { fs::rename(&draft, path) } else { Ok(()) }
    };
    replace().inspect_err(|_| drop(fs::remove_file(&draft)))?;
    #[cfg(unix)]
    File::open(path.parent().expect("the path is absolute"))?.sync_all()?;
    Ok(())
}

/// Deletes the file at `path`, whose lock the caller holds.
pub(super) fn remove(path: &Path) -> io::Result<()> {
    let _ = fs::remove_file(draft_of(path));
    fs::remove_file(path)
}

/// One fixed name, so that repeated crashes leave no pile of files.
fn draft_of(path: &Path) -> std::path::PathBuf {
    path.with_added_extension("gpupool-new")
}

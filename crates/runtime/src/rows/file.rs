//! An output file that is written in any order, survives a crash, and gets its name only when whole.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use same_file::Handle;
use serde::{Deserialize, Serialize};

use crate::buffer::{Buffer, Output, Store};
use crate::checkpoint::Barrier;
use crate::{Error, Result, folders, wire};

/// The CRC-32 of each stretch of bytes that has been written, by where it starts. Neighbours are
/// joined, so the list stays as short as the ledger.
#[derive(Default, Serialize, Deserialize)]
struct Checksums(BTreeMap<u64, (u64, u32)>);

impl Checksums {
    fn add(&mut self, start: u64, len: u64, crc: u32) {
        self.0.insert(start, (len, crc));
        self.join_at(start + len);
        self.join_at(start);
    }

    fn join_at(&mut self, seam: u64) {
        let before = self.0.range(..seam).next_back().map(|(&start, &stretch)| (start, stretch));
        if let Some((start, (len, crc))) = before.filter(|(start, (len, _))| start + len == seam)
            && let Some((next_len, next_crc)) = self.0.remove(&seam)
        {
            let mut joined = crc32fast::Hasher::new_with_initial_len(crc, len);
            joined.combine(&crc32fast::Hasher::new_with_initial_len(next_crc, next_len));
            self.0.insert(start, (len + next_len, joined.finalize()));
        }
    }
}

struct Partial {
    file: File,
    path: PathBuf,
}

impl Partial {
    fn check<T>(&self, result: io::Result<T>) -> Result<T> {
        result.map_err(|error| Error::io(&self.path, error))
    }
}

/// One chunk's way into the file.
struct Window {
    partial: Arc<Partial>,
    start: u64,
    written: Mutex<Checksums>,
}

impl Store for Window {
    fn write(&self, offset: usize, from: &[u8]) -> Result<()> {
        let start = self.start + offset as u64;
        self.partial.check(self.partial.file.write_all_at(from, start))?;
        let crc = crc32fast::hash(from);
        self.written.lock().add(start, from.len() as u64, crc);
        Ok(())
    }
}

/// Whether `path` is where stdout or stderr goes, as `/dev/stdout` is once that is redirected.
fn is_printed_to(path: &Path) -> bool {
    let mut streams = [Handle::stdout(), Handle::stderr()].into_iter().flatten();
    Handle::from_path(path).is_ok_and(|file| streams.any(|stream| stream == file))
}

/// `OUT.partial`, which becomes `OUT`.
pub struct RowFile {
    partial: Arc<Partial>,
    path: PathBuf,
    header: Vec<u8>,
    body_bytes: u64,
    admitted: Checksums,
    /// The chunks that are out, by where they start.
    windows: BTreeMap<u64, Arc<Window>>,
}

impl RowFile {
    /// A file of `header`, then `body_bytes` of rows. It must not be any of `inputs`.
    pub fn open(path: &Path, header: Vec<u8>, body_bytes: u64, inputs: &[&Path]) -> Result<Self> {
        let refuse = |path: &Path, why: &str| Err(Error::input(why).at(path.display()));
        let path = folders::resolve(path)?;
        let partial = path.with_added_extension("partial");
        for path in [&path, &partial] {
            if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
                return refuse(path, "the output must be an ordinary file");
            }
            if is_printed_to(path) {
                return refuse(
                    path,
                    "stdout or stderr goes to this file, which the output would replace",
                );
            }
            folders::check_distinct(path, inputs)?;
        }
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(&partial);
        let file = file.map_err(|error| Error::io(&partial, error))?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                return refuse(&partial, "another run is writing this file");
            }
            // Some network file systems have no locks.
            Ok(()) | Err(TryLockError::Error(_)) => {}
        }
        if let Ok(old) = fs::metadata(&path) {
            let _ = file.set_permissions(old.permissions());
        }
        let partial = Arc::new(Partial { file, path: partial });
        Ok(Self {
            partial,
            path,
            header,
            body_bytes,
            admitted: Checksums::default(),
            windows: BTreeMap::new(),
        })
    }

    pub(super) fn window(&mut self, bytes: Range<usize>) -> Output {
        let start = (self.header.len() + bytes.start) as u64;
        let window =
            Arc::new(Window { partial: self.partial.clone(), start, written: Mutex::default() });
        self.windows.insert(start, window.clone());
        // SAFETY: a file is not memory.
        unsafe { Output::new(Buffer::stored(window, bytes.len())) }
    }

    pub(super) fn admit(&mut self, offset: usize) {
        if let Some(window) = self.windows.remove(&((self.header.len() + offset) as u64)) {
            for (&start, &(len, crc)) in &window.written.lock().0 {
                self.admitted.add(start, len, crc);
            }
        }
    }

    pub(super) fn barrier(&self) -> Barrier {
        let partial = self.partial.clone();
        Box::new(move || partial.check(partial.file.sync_data()))
    }

    pub(super) fn save(&self) -> Vec<u8> {
        wire::encode(&self.admitted)
    }

    /// Takes back the saved checksums, if the file still has what they describe.
    pub(super) fn restore(&mut self, saved: &[u8]) -> Result<()> {
        let saved: Checksums = wire::decode(saved)?;
        let mut block = vec![0; 1 << 20];
        for (&start, &(len, crc)) in &saved.0 {
            let mut found = crc32fast::Hasher::new();
            let readable = (start..start + len).step_by(block.len()).all(|offset| {
                let block = &mut block[..(start + len - offset).min(1 << 20) as usize];
                self.partial.file.read_exact_at(block, offset).map(|()| found.update(block)).is_ok()
            });
            if !readable || found.finalize() != crc {
                return Err(Error::input("the rows that were saved are gone or changed")
                    .at(self.partial.path.display()));
            }
        }
        self.admitted = saved;
        Ok(())
    }

    /// Adds to the end of a file whose rows differ in length. Such a file cannot be resumed.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let end = self.header.len() as u64 + self.body_bytes;
        self.body_bytes += bytes.len() as u64;
        self.partial.check(self.partial.file.write_all_at(bytes, end))
    }

    /// Gives the whole file its name.
    pub fn commit(self) -> Result<()> {
        let Partial { file, path } = &*self.partial;
        // The header comes last, so that no reader takes an unfinished file for a whole one.
        self.partial.check(file.set_len(self.header.len() as u64 + self.body_bytes))?;
        self.partial.check(file.write_all_at(&self.header, 0).and_then(|()| file.sync_all()))?;
        let folder = self.path.parent().expect("the path is absolute");
        let renamed = fs::rename(path, &self.path).and_then(|()| File::open(folder)?.sync_all());
        renamed.map_err(|error| Error::io(&self.path, error))
    }

    /// Deletes a file that will never be whole.
    pub fn discard(self) {
        let _ = fs::remove_file(&self.partial.path);
    }
}

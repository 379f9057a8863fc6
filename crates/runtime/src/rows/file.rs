//! An output file that is written in any order, survives a crash, and gets its name only when whole.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};

use crate::buffer::{Buffer, Output, Store};
use crate::checkpoint::Barrier;
use crate::{Error, Result, folders, wire};

/// Only a disk that is stuck takes longer over one write, and that must not hold up Ctrl-C.
const WRITE_TIME: Duration = Duration::from_secs(1);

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

    fn bytes(&self) -> u64 {
        self.0.values().fold(0, |sum, (len, _)| sum.saturating_add(*len))
    }

    /// Whether `file` has what they describe.
    fn hold_in(&self, file: &File) -> bool {
        let mut block = vec![0; 1 << 20];
        self.0.iter().all(|(&start, &(len, crc))| {
            let mut found = crc32fast::Hasher::new();
            let readable = (start..start.saturating_add(len)).step_by(block.len()).all(|offset| {
                let block = &mut block[..(len - (offset - start)).min(1 << 20) as usize];
                file.read_exact_at(block, offset).map(|()| found.update(block)).is_ok()
            });
            readable && found.finalize() == crc
        })
    }
}

struct Partial {
    file: File,
    path: PathBuf,
    /// The system reports rows that it could not write only once, and the next sync seems to work.
    failed_sync: OnceLock<Error>,
}

impl Partial {
    fn open(path: PathBuf) -> Result<Self> {
        let failed = |error| Error::io(&path, error);
        loop {
            let file =
                File::options().read(true).write(true).create(true).truncate(false).open(&path);
            let file = file.map_err(failed)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => {
                    return Err(Error::input("another run is writing this file").in_file(path));
                }
                // Some network file systems have no locks.
                Ok(()) | Err(TryLockError::Error(_)) => {}
            }
            // The last holder may have made it the output after it was opened here.
            if folders::is_at(&file, &path).map_err(failed)? {
                return Ok(Self { file, path, failed_sync: OnceLock::new() });
            }
        }
    }

    fn check<T>(&self, result: io::Result<T>) -> Result<T> {
        match self.failed_sync.get() {
            Some(error) => Err(error.clone()),
            None => result.map_err(|error| Error::io(&self.path, error)),
        }
    }

    fn sync(&self) -> Result<()> {
        let synced = self.check(self.file.sync_data());
        synced.inspect_err(|error| _ = self.failed_sync.set(error.clone()))
    }

    fn is_empty(&self) -> bool {
        self.file.metadata().is_ok_and(|file| file.len() == 0)
    }

    fn remove(&self) {
        if folders::is_at(&self.file, &self.path).unwrap_or(false) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// One chunk's way into the file.
struct Window {
    partial: Arc<Partial>,
    bytes: Range<u64>,
    written: Mutex<Checksums>,
    is_closed: AtomicBool,
    /// Shared by the writes that are under way.
    writing: RwLock<()>,
}

impl Window {
    /// Keeps out a chunk that has been given up on. Returns whether its last write is over.
    fn close(&self) -> bool {
        self.is_closed.store(true, SeqCst);
        self.writing.try_write_for(WRITE_TIME).is_some()
    }
}

impl Store for Window {
    fn write(&self, offset: usize, from: &[u8]) -> Result<()> {
        let (start, _writing) = (self.bytes.start + offset as u64, self.writing.read());
        if self.is_closed.load(SeqCst) {
            return Err(Error::interrupted());
        }
        self.partial.check(self.partial.file.write_all_at(from, start))?;
        let crc = crc32fast::hash(from);
        self.written.lock().add(start, from.len() as u64, crc);
        Ok(())
    }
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
    /// Whether an earlier run has left rows in `OUT.partial`.
    was_begun: bool,
    /// Whether an earlier run has left all the rows in `OUT`.
    is_whole: bool,
}

impl RowFile {
    /// A file of `header`, then `body_bytes` of rows. It must not be any of `inputs`.
    pub fn open(path: &Path, header: Vec<u8>, body_bytes: u64, inputs: &[&Path]) -> Result<Self> {
        let refuse = |path: &Path, why: &str| Err(Error::input(why).in_file(path));
        if path == "-" {
            return refuse(path, "this output cannot go to stdout: name a file");
        }
        let (given, path) = (path, folders::resolve(path)?);
        let partial = path.with_added_extension("partial");
        for path in [given, &partial] {
            if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
                return refuse(path, "the output must be an ordinary file");
            }
            folders::check_distinct(path, inputs)?;
        }
        let partial = Arc::new(Partial::open(partial)?);
        if let Ok(old) = fs::metadata(&path) {
            let _ = partial.file.set_permissions(old.permissions());
        }
        Ok(Self {
            was_begun: !partial.is_empty(),
            partial,
            path,
            header,
            body_bytes,
            admitted: Checksums::default(),
            windows: BTreeMap::new(),
            is_whole: false,
        })
    }

    /// The way to some of the body's `bytes`, which any earlier chunk can then no longer write.
    pub(super) fn window(&mut self, bytes: Range<usize>) -> Output {
        let [start, end] = [bytes.start, bytes.end].map(|at| (self.header.len() + at) as u64);
        let earlier = self.windows.extract_if(..end, |_, window| window.bytes.end > start);
        earlier.for_each(|(_, window)| _ = window.close());
        let window = Arc::new(Window {
            partial: self.partial.clone(),
            bytes: start..end,
            written: Mutex::default(),
            is_closed: AtomicBool::new(false),
            writing: RwLock::default(),
        });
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
        Box::new(move || partial.sync())
    }

    pub(super) fn save(&self) -> Vec<u8> {
        wire::encode(&self.admitted)
    }

    /// Takes back the saved checksums, if the file still has what they describe.
    pub(super) fn restore(&mut self, saved: &[u8]) -> Result<()> {
        let saved: Checksums = wire::decode(saved)?;
        if !saved.hold_in(&self.partial.file) {
            self.is_whole = self.is_output(&saved).unwrap_or(false);
            if !self.is_whole {
                return Err(Error::input("the rows that were saved are gone or changed")
                    .in_file(&self.partial.path));
            }
        }
        self.admitted = saved;
        Ok(())
    }

    /// Whether `OUT` is the whole file that `saved` describes.
    fn is_output(&self, saved: &Checksums) -> io::Result<bool> {
        let (file, mut header) = (File::open(&self.path)?, vec![0; self.header.len()]);
        file.read_exact_at(&mut header, 0)?;
        Ok(saved.bytes() == self.body_bytes
            && file.metadata()?.len() == header.len() as u64 + self.body_bytes
            && header == self.header
            && saved.hold_in(&file))
    }

    /// Adds to the end of a file whose rows differ in length. Such a file cannot be resumed.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let end = self.header.len() as u64 + self.body_bytes;
        self.body_bytes += bytes.len() as u64;
        self.partial.check(self.partial.file.write_all_at(bytes, end))
    }

    /// Gives the whole file its name.
    pub fn commit(self) -> Result<()> {
        if self.is_whole {
            self.discard();
            return Ok(());
        }
        let Partial { file, path, .. } = &*self.partial;
        // The header comes last, so that no reader takes an unfinished file for a whole one.
        self.partial.check(file.set_len(self.header.len() as u64 + self.body_bytes))?;
        self.partial.check(file.write_all_at(&self.header, 0).and_then(|()| file.sync_all()))?;
        let folder = self.path.parent().expect("the path is absolute");
        let renamed = fs::rename(path, &self.path).and_then(|()| File::open(folder)?.sync_all());
        renamed.map_err(|error| Error::io(&self.path, error))
    }

    /// Whether an earlier run has left rows in it.
    pub fn was_begun(&self) -> bool {
        self.was_begun
    }

    /// Deletes the file of a run that has saved nothing, unless an earlier run's checkpoint may
    /// count on it.
    pub fn abandon(self) {
        if !self.was_begun {
            self.discard();
        }
    }

    /// Deletes a file that will never be whole.
    pub fn discard(self) {
        self.partial.remove();
    }
}

impl Drop for RowFile {
    fn drop(&mut self) {
        let still_writing = self.windows.values().filter(|window| !window.close()).count();
        if self.partial.is_empty() {
            self.partial.remove();
        }
        // Chunks that were cancelled, or that hang, keep the file open, and would lock out the next run.
        if still_writing == 0 {
            let _ = self.partial.file.unlock();
        }
    }
}

#[cfg(test)]
mod tests;

//! Sorts one `.npy` file into another, without holding a large one in memory.

use std::io::Cursor;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use gpupool_runtime::buffer::{Buffer, Output, Place};
use gpupool_runtime::checkpoint::Checkpoint;
use gpupool_runtime::rows::{RowFile, Target};
use gpupool_runtime::{Error, Identity, Options, Pool, Receipt, Result, Run, folders};

use super::job::SortJob;
use super::parts::{Parts, should_split};
use super::{Sort, WORKLOAD, length, plan, whole_or_split};
use crate::npy;

/// A file with more keys than this is split, and its parts are kept on the disk.
const KEYS_IN_MEMORY: usize = 1 << 25;

/// A sort from a file to a file.
#[derive(Clone, Copy)]
pub struct FileSort<'a> {
    /// What to write.
    pub sort: Sort,
    /// A `.npy` file of one row or column.
    pub input: &'a Path,
    /// A `.npy` file of one dimension, which appears only when whole.
    pub output: &'a Path,
}

/// Memory that the system may write out to a nameless file in `folder`.
fn spilled(folder: &Path, len: usize) -> std::io::Result<Output> {
    let file = tempfile::tempfile_in(folder)?;
    // A full disk would otherwise show only as a signal, when a page is first written.
    match rustix::fs::fallocate(&file, rustix::fs::FallocateFlags::empty(), 0, len as u64) {
        Err(rustix::io::Errno::OPNOTSUPP) => file.set_len(len as u64)?,
        reserved => reserved?,
    }
    // SAFETY: nobody else can reach the file, and the map is its own owner.
    unsafe {
        let mut map = memmap2::MmapMut::map_mut(&file)?;
        Ok(Output::new(Buffer::borrow(Place::Host, map.as_mut_ptr() as u64, len, Arc::new(map))))
    }
}

impl FileSort<'_> {
    /// Runs it, or resumes it. Returns the number of keys too.
    pub fn run(self, pool: &Pool, options: &Options) -> Result<(u64, Run, Receipt)> {
        pool.check_process()?;
        let (contents, started) = (Buffer::of_file(self.input)?, Instant::now());
        let read_header = || {
            let header = npy::Header::read(&mut Cursor::new(contents.host_bytes()))?;
            Result::<_>::Ok((
                SortJob::new(header.element, self.sort)?,
                length(&header.shape)?,
                header,
            ))
        };
        let (job, count, header) = read_header().map_err(|why| why.in_file(self.input))?;
        let named =
            if let Checkpoint::File(path) = &options.checkpoint { Some(&**path) } else { None };
        let output = folders::resolve(self.output)?;
        let mut file = RowFile::open(
            self.output,
            npy::flat_header(job.output(), count as u64),
            (count * job.output().size()) as u64,
            &[self.input, named.unwrap_or(self.input)],
        )?;

        let (folder, is_large) =
            (output.parent().expect("the path is absolute"), count > KEYS_IN_MEMORY);
        let allocate = |len| match is_large {
            true => spilled(folder, len).map_err(|error| Error::io(folder, error)),
            false => Output::allocate(Place::Host, len),
        };
        let (size, start) = (job.element.size(), header.offset as usize);
        let mut keys = contents.slice(start..start + count * size);
        if header.swapped || !start.is_multiple_of(size) {
            let mut native = allocate(keys.len())?;
            keys.read(0, native.host_bytes())?;
            header.to_native(native.host_bytes());
            keys = native.buffer().clone();
        }

        // Only a sort in parts has any progress to save.
        let is_resumable =
            is_large || file.was_begun() || named.is_some() || options.time_limit.is_some();
        let mut is_saved = false;
        let ran = whole_or_split(is_resumable || should_split(pool, job, &keys), |is_split| {
            let parts = match is_split {
                true => Parts::split(pool, job, &keys, options, allocate)?,
                false => Parts::whole(job, &keys),
            };
            is_saved = is_split && options.checkpoint != Checkpoint::Off;
            let name = options.checkpoint.output_name(self.output)?;
            let identity = is_saved.then(|| self.identity(&contents, &parts, name));
            plan::run(pool, parts, Target::File(&mut file), identity, options, started)
        });
        match &ran {
            Ok((run, _)) if run.complete => file.commit()?,
            Ok((run, _)) if run.saved_to.is_some() => {}
            Err(_) if is_saved => {}
            _ => file.abandon(),
        }
        ran.map(|(run, receipt)| (count as u64, run, receipt))
    }

    fn identity(&self, contents: &Buffer, parts: &Parts, output: Option<Vec<u8>>) -> Identity {
        let flag = if self.sort == Sort::Indices { " --argsort" } else { "" };
        let title = format!("sort {}{flag} -o {}", self.input.display(), self.output.display());
        let hash = blake3::hash(contents.host_bytes());
        Identity::new(
            title,
            &(WORKLOAD.name, WORKLOAD.version, flag, hash.as_bytes(), &parts.bounds, output),
        )
    }
}

//! Reads a file that is held whole, and so has a limit on its size.

use std::io::Read;
use std::path::Path;

use gpupool_runtime::{Error, Result, folders};

/// The bytes of a file or a pipe, if there are at most `limit`, which is a whole number of MiB.
pub fn read_up_to(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let failed = |error| Error::io(path, error);
    let (file, mut bytes) = (folders::open_input(path).map_err(failed)?, Vec::new());
    if file.metadata().is_ok_and(|found| found.len() > limit as u64)
        || file.take(limit as u64 + 1).read_to_end(&mut bytes).map_err(failed)? > limit
    {
        let cause = format!("the file is over the limit of {} MiB", limit >> 20);
        return Err(Error::input(cause).in_file(path));
    }
    Ok(bytes)
}

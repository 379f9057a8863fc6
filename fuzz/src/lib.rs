//! What the fuzz targets share: their inputs' layout, their seeds, scratch files and a pool.
//!
//! An input's first byte chooses a reader and its options, and the rest is what that reads.

mod allocator;
pub mod jobs;

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use gpupool::runtime::rows::Source;
use gpupool::runtime::{DeviceList, Pool};
use gpupool::{Columns, ErrorKind, Observer, Result, Table, read_labels};
use tempfile::TempDir;

/// Stands between the files of a reader that takes two.
const DIVIDER: &[u8] = b"\n====\n";

/// An error that quotes more than this has not cut the input short.
const LONGEST_MESSAGE: usize = 8192;

/// One thread of the CPU.
pub static POOL: LazyLock<Arc<Pool>> = LazyLock::new(|| {
    let list: DeviceList = "cpu@1".parse().unwrap();
    Arc::new(Pool::without_cache(list.local_devices(&silent()).unwrap(), silent()))
});

pub fn silent() -> Observer {
    Observer::new(|_| ())
}

/// Puts seeds, each a first byte and the rest, where `cargo fuzz run` looks for them.
pub fn sow(target: &str, seeds: &[(u8, impl AsRef<[u8]>)]) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    std::fs::create_dir_all(&folder).unwrap();
    for (index, (choice, rest)) in seeds.iter().enumerate() {
        let input = [&[*choice], rest.as_ref()].concat();
        std::fs::write(folder.join(format!("seed-{index}")), input).unwrap();
    }
}

pub fn join(first: impl AsRef<[u8]>, second: impl AsRef<[u8]>) -> Vec<u8> {
    [first.as_ref(), DIVIDER, second.as_ref()].concat()
}

/// The reverse of [`join`].
pub fn part(bytes: &[u8]) -> (&[u8], Option<&[u8]>) {
    match bytes.windows(DIVIDER.len()).position(|window| window == DIVIDER) {
        Some(at) => (&bytes[..at], Some(&bytes[at + DIVIDER.len()..])),
        None => (bytes, None),
    }
}

/// A path in this process's scratch folder, at which there is no file.
pub fn vacant(name: &str) -> PathBuf {
    static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());
    let path = FOLDER.path().join(name);
    let _ = std::fs::remove_file(&path);
    path
}

/// A new file, since an earlier one of that name may still be mapped.
pub fn file(name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
    let path = vacant(name);
    std::fs::write(&path, contents).unwrap();
    path
}

/// A `.npy` file whose header has these three values, as Python writes them.
pub fn npy(element: &str, fortran_order: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header =
        format!("{{'descr': '{element}', 'fortran_order': {fortran_order}, 'shape': {shape}}}");
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), data].concat()
}

/// The value, if there is one. A refusal must blame the input, in a few words.
#[track_caller]
pub fn accepted<T>(result: Result<T>) -> Option<T> {
    accepted_from("".as_ref(), result)
}

/// The same, and a refusal must name the file.
#[track_caller]
pub fn accepted_from<T>(path: &Path, result: Result<T>) -> Option<T> {
    if let Err(error) = &result {
        let message = error.to_string();
        assert_eq!(error.kind(), ErrorKind::Input, "{message}");
        assert!(message.contains(path.to_str().unwrap()), "no place in: {message}");
        assert!(message.len() <= LONGEST_MESSAGE, "too long: {message}");
    }
    result.ok()
}

/// The same text with the line endings of Windows, if it is plain text with those of Unix.
pub fn with_crlf(bytes: &[u8]) -> Option<String> {
    let text = str::from_utf8(bytes).ok().filter(|text| !text.contains(['\r', '\x1a']))?;
    Some(text.replace('\n', "\r\n"))
}

/// Reads a table's labels, and its first rows. A small Parquet file may hold billions.
pub fn read_table(path: &Path, columns: &Columns) -> Option<()> {
    let mut table = accepted_from(path, Table::open(path, columns, &silent()))?;
    accepted_from(path, read_labels(path, columns));
    let count = table.rows().min(table.largest_read());
    let rows = accepted_from(path, table.read(0..count))?.to_host().unwrap();
    assert_eq!(rows.len(), count as usize * table.row_bytes());
    None
}

//! Opens a file as a table, in whichever format its first bytes show.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gpupool_runtime::buffer::{Buffer, Place, Store};
use gpupool_runtime::{Error, Observer, Result};

use super::array::two_dimensions;
use super::arrow::{ArrowFile, Container, guard};
use super::csv_layout::CsvFile;
use super::{Columns, Labels, Origin, Table, View};
use crate::npy;

enum Format {
    Npy,
    Arrow(Container),
    Csv,
}

/// Opens a file for reading. The caller names it in any error.
pub(super) fn open(path: &Path) -> Result<File> {
    if path == "-" || !path.metadata().map_err(Error::input)?.is_file() {
        return Err(Error::input(
            "the input is read more than once, so it must be an ordinary file",
        ));
    }
    File::open(path).map_err(Error::input)
}

fn format(path: &Path) -> Result<Format> {
    let mut start = Vec::new();
    open(path)?.take(8).read_to_end(&mut start).map_err(Error::input)?;
    Ok(match &start[..] {
        start if start.starts_with(npy::MAGIC) => Format::Npy,
        [b'P', b'A', b'R', b'1', ..] => Format::Arrow(Container::Parquet),
        [b'A', b'R', b'R', b'O', b'W', b'1', ..] => Format::Arrow(Container::File),
        [0xff, 0xff, 0xff, 0xff, ..] => Format::Arrow(Container::Stream),
        [0x1f, 0x8b, ..] | [b'P', b'K', 3, 4, ..] => {
            return Err(Error::input(
                "this is an archive or a workbook: give a .npy, Parquet, Arrow or CSV file",
            ));
        }
        _ => Format::Csv,
    })
}

impl Table {
    /// A `.npy`, Parquet, Arrow or CSV file, which is read as its rows are needed.
    pub fn open(path: impl AsRef<Path>, columns: &Columns, observer: &Observer) -> Result<Self> {
        let path = path.as_ref();
        let read = || {
            let (rows, width, element, stream) = match format(path)? {
                Format::Npy if columns.features.is_some() || columns.label.is_some() => {
                    return Err(Error::input("a .npy file has no columns to choose from"));
                }
                Format::Npy => return npy_view(path)?.try_into(),
                Format::Arrow(container) => {
                    guard(|| ArrowFile::open(path, container)?.stream(columns, observer))?
                }
                Format::Csv => CsvFile::open(path, columns, observer)?.stream(columns, observer)?,
            };
            Ok(Self {
                rows,
                width,
                element,
                origin: Origin::Stream(stream),
                flat: false,
                path: None,
                memory: None,
                as_given: false,
                problem: None,
            })
        };
        let table = read().map_err(|error| error.in_file(path))?;
        Ok(Self { path: Some(path.into()), ..table })
    }
}

/// The column that `columns` names as the label, if any. It is held in memory.
pub fn read_labels(path: impl AsRef<Path>, columns: &Columns) -> Result<Option<Labels>> {
    let path = path.as_ref();
    let read = |label: &str| match format(path)? {
        Format::Npy => Err(Error::input("a .npy file has no columns to choose from")),
        Format::Arrow(container) => guard(|| ArrowFile::open(path, container)?.labels(label)),
        Format::Csv => CsvFile::open(path, columns, &Observer::new(|_| ()))?.labels(label),
    };
    columns.label.as_deref().map(read).transpose().map_err(|error| error.in_file(path))
}

/// The BLAKE3 hash of a file.
pub fn content_hash(path: &Path) -> Result<[u8; 32]> {
    let mut hasher = blake3::Hasher::new();
    File::open(path)
        .and_then(|file| hasher.update_reader(file).map(drop))
        .map_err(|error| Error::io(path, error))?;
    Ok(hasher.finalize().into())
}

fn npy_view(path: &Path) -> Result<View> {
    let mut file = open(path)?;
    let header = npy::Header::read(&mut file)?;
    let shape = two_dimensions(&header.shape, 1)?.map(|length| length as usize);
    let (size, start) = (header.element.size(), header.offset as usize);
    let end = start + shape[0] * shape[1] * size;
    let mut view = View::dense(Buffer::from_vec(Vec::<u8>::new()), header.element, shape);
    if header.fortran_order && !shape.contains(&1) {
        // A row lies all over the file, so reading it would take a call for each element.
        // SAFETY: the file is only read, and a job's input must not change while it runs.
        let map = Arc::new(unsafe { memmap2::Mmap::map(&file) }.map_err(Error::input)?);
        // SAFETY: the map is its own owner.
        view.buffer = unsafe { Buffer::borrow(Place::Host, map.as_ptr() as u64, map.len(), map) }
            .slice(start..end);
        view.strides = [size as isize, (shape[0] * size) as isize];
    } else {
        view.buffer = file_buffer(file, path.into(), end).slice(start..end);
    }
    Ok(View { swapped: header.swapped, flat: header.shape.len() < 2, ..view })
}

struct FileStore {
    file: File,
    path: PathBuf,
}

impl Store for FileStore {
    fn read(&self, offset: usize, to: &mut [u8]) -> Result<()> {
        self.file.read_exact_at(to, offset as u64).map_err(|error| Error::io(&self.path, error))
    }
}

/// The first `len` bytes of `file`, which errors call `path`.
pub(super) fn file_buffer(file: File, path: PathBuf, len: usize) -> Buffer {
    Buffer::stored(Arc::new(FileStore { file, path }), len)
}

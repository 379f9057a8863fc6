//! Compiled kernels, kept on disk by the hash of all that went into them.

use std::io::{self, Write};
use std::path::Path;
use std::time::SystemTime;

use gpupool_runtime::{Result, folders, wire};

use super::nvrtc::{self, Compiled};
use super::source::Unit;

/// Part of every file's name, so that other versions' files are never read.
const VERSION: u32 = 1;
const MAX_BYTES: u64 = 256 << 20;

/// Compiles `unit`, unless that has been done before.
pub(super) fn compile(unit: &Unit, architecture: u32) -> Result<Compiled> {
    let compilers = nvrtc::candidates();
    let names: Vec<_> = compilers.iter().map(|path| path.to_string_lossy()).collect();
    let name = blake3::hash(&wire::encode(&(VERSION, unit, architecture, names))).to_hex();
    let path = folders::cache().map(|cache| cache.join("kernels").join(&*name));
    if let Some(compiled) = path.as_deref().and_then(read) {
        return Ok(compiled);
    }
    let compiled = nvrtc::compile(&compilers, unit, architecture)?;
    if let Some(Err(error)) = path.map(|path| write(&path, &compiled)) {
        tracing::debug!("cannot cache the kernel: {error}");
    }
    Ok(compiled)
}

fn read(path: &Path) -> Option<Compiled> {
    let bytes = std::fs::read(path).ok()?;
    let (hash, body) = bytes.split_first_chunk::<32>()?;
    let _ = std::fs::File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
    wire::decode(body).ok().filter(|_| blake3::hash(body) == *hash)
}

/// Adds a file, and deletes the longest unused ones that are over the bound.
fn write(path: &Path, compiled: &Compiled) -> io::Result<()> {
    let (folder, body) = (path.parent().expect("it lies in a folder"), wire::encode(compiled));
    folders::create_private(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(&[blake3::hash(&body).as_bytes(), &body[..]].concat())?;
    draft.persist(path)?;

    let found = std::fs::read_dir(folder)?
        .flatten()
        .filter_map(|entry| Some((entry.metadata().ok()?, entry.path())));
    let mut files: Vec<_> = found.collect();
    files.sort_by_key(|(file, _)| std::cmp::Reverse(file.modified().ok()));
    let mut total = 0;
    for (file, path) in files {
        total += file.len();
        if total > MAX_BYTES {
            let _ = std::fs::remove_file(path);
        }
    }
    Ok(())
}

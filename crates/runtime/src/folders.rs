//! Where gpupool keeps its own files.

use std::path::{Path, PathBuf};
use std::{fs, io};

use etcetera::{BaseStrategy, base_strategy::Xdg};

/// The folder of default checkpoints.
pub fn checkpoints() -> Option<PathBuf> {
    Some(Xdg::new().ok()?.state_dir()?.join("gpupool/checkpoints"))
}

/// The folder of what can be worked out again.
pub fn cache() -> Option<PathBuf> {
    Some(Xdg::new().ok()?.cache_dir().join("gpupool"))
}

/// Creates a folder, and any above it, that only the user can enter.
pub fn create_private(folder: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

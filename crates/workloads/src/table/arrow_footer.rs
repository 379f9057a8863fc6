//! Checks the footer of an Arrow file, whose reader fills as much memory as that asks for.

use std::fs::File;
use std::os::unix::fs::FileExt;

use arrow_ipc::reader::read_footer_length;
use arrow_ipc::{Block, root_as_footer};
use gpupool_runtime::Result;

use super::arrow::unreadable;

/// Fails unless the footer, and each block that it lists, lie within `file`.
pub(super) fn check(file: &File) -> Result<()> {
    let (size, mut trailer) = (file.metadata()?.len(), [0; 10]);
    let outside = || unreadable("its footer points outside it");
    let end = size.checked_sub(trailer.len() as u64).ok_or_else(outside)?;
    file.read_exact_at(&mut trailer, end)?;
    let length = read_footer_length(trailer).map_err(unreadable)?;
    let start = end.checked_sub(length as u64).ok_or_else(outside)?;
    let mut bytes = vec![0; length];
    file.read_exact_at(&mut bytes, start)?;

    let footer = root_as_footer(&bytes).map_err(|_| unreadable("its footer is malformed"))?;
    let is_inside = |block: &Block| {
        let parts = [block.offset(), block.metaDataLength().into(), block.bodyLength()];
        parts.iter().try_fold(size, |left, &part| left.checked_sub(part.try_into().ok()?)).is_some()
    };
    let mut blocks =
        [footer.dictionaries(), footer.recordBatches()].into_iter().flatten().flatten();
    blocks.all(is_inside).ok_or_else(outside)
}

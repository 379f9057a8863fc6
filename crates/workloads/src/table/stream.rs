//! Rows of a file that can only be decoded in order.

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::Range;

use gpupool_runtime::buffer::{Buffer, Output, Place};
use gpupool_runtime::{Error, Result, folders};

use super::file::file_buffer;

/// About how much a decoder hands over at once.
pub(super) const BLOCK_BYTES: usize = 1 << 20;

/// The job stops at the first bad row, so a few causes are enough.
const KEPT_PROBLEMS: usize = 1000;

/// Some rows, as dense floats.
#[derive(Default)]
pub(super) struct Block {
    pub bytes: Vec<u8>,
    /// Rows of the block that could not be read, and why.
    pub problems: Vec<(usize, Error)>,
}

/// The blocks from some row on, and that row's number.
pub(super) type Blocks = (u64, Box<dyn Iterator<Item = Result<Block>> + Send>);

/// Decodes from a row that is at or before the one asked for.
pub(super) type Open = Box<dyn Fn(u64) -> Result<Blocks> + Send>;

pub(super) struct Stream {
    open: Open,
    row_bytes: usize,
    /// The decoder, and the row that it gives next.
    blocks: Option<Blocks>,
    /// The rows just before that one.
    last: Vec<u8>,
    problems: BTreeMap<u64, Error>,
    /// All rows, once they are unpacked.
    spooled: Option<Buffer>,
    /// Whether a row that cannot be read is an error at once.
    pub strict: bool,
    /// Finds a row's line, in a file of text.
    pub line_of: Box<dyn Fn(u64) -> Option<u64> + Send>,
}

impl Stream {
    pub fn new(open: Open, row_bytes: usize) -> Self {
        Self {
            open,
            row_bytes: row_bytes.max(1),
            blocks: None,
            last: Vec::new(),
            problems: BTreeMap::new(),
            spooled: None,
            strict: false,
            line_of: Box::new(|_| None),
        }
    }

    pub fn problem(&self, row: u64) -> Option<Error> {
        self.problems.get(&row).cloned()
    }

    /// The decoded rows from `row` on: at least that one.
    fn rows_from(&mut self, row: u64) -> Result<&[u8]> {
        let held = |last: &[u8]| (last.len() / self.row_bytes) as u64;
        let (next, blocks) =
            match self.blocks.take().filter(|(next, _)| next - held(&self.last) <= row) {
                Some(blocks) => self.blocks.insert(blocks),
                None => {
                    self.last.clear();
                    self.blocks.insert((self.open)(row)?)
                }
            };
        while *next <= row {
            let mut block = blocks
                .next()
                .unwrap_or_else(|| Err(Error::input("the file changed while it was being read")))?;
            if let Some((first, _)) = block.problems.first().filter(|_| self.strict) {
                let (_, cause) =
                    block.problems.iter().rfind(|(index, _)| index == first).expect("it is there");
                return Err(cause.clone().at(format!("row {}", *next + *first as u64)));
            }
            for (index, problem) in block.problems {
                // All bits set is NaN in either precision, which every kernel refuses.
                block.bytes[index * self.row_bytes..][..self.row_bytes].fill(0xff);
                if self.problems.len() < KEPT_PROBLEMS {
                    self.problems.insert(*next + index as u64, problem);
                }
            }
            (*next, self.last) = (*next + held(&block.bytes), block.bytes);
        }
        Ok(&self.last[self.last.len() - (*next - row) as usize * self.row_bytes..])
    }

    /// Calls `take` with stretches of bytes that add up to `rows`.
    fn each(&mut self, rows: Range<u64>, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let (mut row, row_bytes) = (rows.start, self.row_bytes);
        while row < rows.end {
            let bytes = self.rows_from(row)?;
            let count = (bytes.len() / row_bytes).min((rows.end - row) as usize);
            take(&bytes[..count * row_bytes])?;
            row += count as u64;
        }
        Ok(())
    }

    pub fn read(&mut self, rows: Range<u64>) -> Result<Buffer> {
        let bytes = rows.start as usize * self.row_bytes..rows.end as usize * self.row_bytes;
        if let Some(all) = &self.spooled {
            return Ok(all.slice(bytes));
        }
        let (mut output, mut filled) = (Output::allocate(Place::Host, bytes.len())?, 0);
        self.each(rows, |bytes| output.write(filled, bytes).map(|()| filled += bytes.len()))?;
        Ok(output.buffer().clone())
    }

    /// Unpacks all `rows` into a file with no name. It goes in the cache folder, because the
    /// temporary folder is often memory.
    pub fn spool(&mut self, rows: u64) -> Result<()> {
        if self.spooled.is_none() {
            let folder = folders::cache().filter(|folder| folders::create_private(folder).is_ok());
            let folder = folder.unwrap_or_else(std::env::temp_dir);
            let mut file =
                tempfile::tempfile_in(&folder).map_err(|error| Error::io(&folder, error))?;
            self.each(0..rows, |bytes| {
                file.write_all(bytes).map_err(|error| Error::io(&folder, error))
            })?;
            self.spooled = Some(file_buffer(file, folder, rows as usize * self.row_bytes));
        }
        Ok(())
    }
}

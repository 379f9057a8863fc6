//! A Rows job's second input, which has rows of another size than its table.

use std::ops::Range;

use gpupool_runtime::Result;
use gpupool_runtime::buffer::{Buffer, Place};
use gpupool_runtime::rows::Source;

use super::Table;

/// The most of it that a chunk has, going by the mean, unless it is on a card.
const CHUNK_BYTES: usize = 1 << 30;

/// Some bytes for each of a table's rows.
pub struct Side {
    pub(crate) data: Buffer,
    /// Bytes in a row. Without it, each of the table's rows is a start and an end in the data, as `u64`.
    pub(crate) width: Option<usize>,
}

impl Side {
    pub(crate) fn mean_bytes(&self, rows: u64) -> usize {
        self.data.len() / rows.max(1) as usize
    }

    /// The source that gives a chunk the rows of both.
    pub(crate) fn beside<'a>(&'a self, table: &'a mut Table) -> impl Source + 'a {
        Both { table, side: self }
    }
}

struct Both<'a> {
    table: &'a mut Table,
    side: &'a Side,
}

impl Source for Both<'_> {
    fn row_bytes(&self) -> usize {
        self.table.row_bytes() + self.side.mean_bytes(self.table.rows())
    }

    fn place(&self) -> Option<Place> {
        self.side.data.location().map(|(place, _)| place)
    }

    fn largest_read(&self) -> u64 {
        match self.place() {
            Some(Place::Cuda(_)) => u64::MAX,
            _ => (CHUNK_BYTES / self.row_bytes().max(1)) as u64,
        }
    }

    fn read(&mut self, rows: Range<u64>) -> Result<Buffer> {
        self.table.read(rows)
    }

    fn read_inputs(&mut self, rows: Range<u64>) -> Result<Vec<Buffer>> {
        let main = self.read(rows.clone())?;
        let offset = |at: usize| {
            let mut bytes = [0; 8];
            main.read(at, &mut bytes).map(|()| u64::from_ne_bytes(bytes) as usize)
        };
        let bytes = match self.side.width {
            Some(width) => rows.start as usize * width..rows.end as usize * width,
            None => offset(0)?..offset(main.len() - 8)?,
        };
        Ok(vec![main, self.side.data.slice(bytes)])
    }
}

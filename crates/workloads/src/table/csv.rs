//! Rows of numbers in text, as programs and spreadsheets write them.

use gpupool_runtime::{Error, Observer, Result};

use super::columns::find;
use super::csv_layout::CsvFile;
use super::csv_pieces::{Piece, Row, on_threads};
use super::stream::{BLOCK_BYTES, Block, Stream};
use super::{Columns, Labels};
use crate::Element;
use crate::text::{DecimalMark, show};

impl CsvFile {
    /// The rows, their width and type, and their stream.
    pub fn stream(
        self,
        columns: &Columns,
        observer: &Observer,
    ) -> Result<(u64, usize, Element, Stream)> {
        let chosen = columns.choose(&self.names, &[], observer)?;
        let (rows, mark) = self.survey(&chosen, observer)?;
        let (width, row_bytes) = (chosen.len(), 8 * chosen.len());
        let file = self.clone();
        let open = move |_| {
            let (file, chosen, mut left) = (self.clone(), chosen.clone(), rows as usize);
            let pieces = self.pieces(BLOCK_BYTES.div_ceil(row_bytes + 64))?;
            let decoded = on_threads(pieces, move |piece| {
                let plain = (mark == DecimalMark::Point).then(|| file.decode_plain(piece, &chosen));
                match plain.flatten() {
                    Some(bytes) => Ok(Block { bytes, problems: Vec::new() }),
                    None => file.decode(piece, &chosen, mark),
                }
            });
            let blocks = decoded.map(move |block| {
                let mut block: Block = block?;
                block.bytes.truncate(left.saturating_mul(row_bytes));
                block.problems.retain(|(index, _)| *index < left);
                left -= block.bytes.len() / row_bytes.max(1);
                Ok(block)
            });
            Ok((0, Box::new(blocks) as _))
        };
        let mut stream = Stream::new(Box::new(open), row_bytes);
        stream.line_of = Box::new(move |row| file.line_of(row));
        Ok((rows, width, Element::F64, stream))
    }

    /// The line of the row with this number.
    fn line_of(&self, mut row: u64) -> Option<u64> {
        for piece in self.pieces(usize::MAX).ok()? {
            let mut lines = Vec::new();
            self.each_row(&piece.ok()?, |row| lines.push(row.line)).ok()?;
            match row.checked_sub(lines.len() as u64) {
                Some(later) => row = later,
                None => return Some(lines[row as usize]),
            }
        }
        None
    }

    /// The number of rows, and the decimal mark of the `chosen` columns.
    fn survey(&self, chosen: &[usize], observer: &Observer) -> Result<(u64, DecimalMark)> {
        let read = |piece: &Piece| {
            if let Some(rows) = self.count_plain(piece) {
                return Ok((rows, Some(rows), DecimalMark::Point, None));
            }
            let (mut all, mut filled, mut mark) = (0, None, DecimalMark::Point);
            let doubtful = self.each_row(piece, |row| {
                if mark == DecimalMark::Point && row.record.as_slice().contains(',') {
                    mark = DecimalMark::of(chosen.iter().map(|&column| row.cell(column)));
                }
                all += 1;
                filled = if row.width() > 0 { Some(all) } else { filled };
            })?;
            Ok((all, filled, mark, doubtful))
        };
        let (mut before, mut rows, mut mark, mut comment) = (0, 0, DecimalMark::Point, None);
        for found in on_threads(self.pieces(usize::MAX)?, read) {
            let (all, filled, proved, doubtful) = found?;
            comment = comment.or(doubtful);
            // Spreadsheets end with rows of empty cells. Among the data, such a row is one of nulls.
            (before, rows) = (before + all, filled.map_or(rows, |filled| before + filled));
            mark = if proved == DecimalMark::Comma { proved } else { mark };
        }
        if let Some(line) = comment {
            let path = self.path.display();
            observer.notice(format!("{path}:{line}: skipping this and any other line that starts with #; if it is a row, quote its first cell"));
        }
        Ok((rows, mark))
    }

    pub fn decode(&self, piece: &Piece, chosen: &[usize], mark: DecimalMark) -> Result<Block> {
        let (mut block, mut index) = (Block::default(), 0);
        self.each_row(piece, |row| {
            let start = block.bytes.len();
            block.bytes.resize(start + 8 * chosen.len(), 0);
            if let Err(why) = self.parse(row, chosen, mark, &mut block.bytes[start..]) {
                block.problems.push((index, why.at_line(row.line)));
            }
            index += 1;
        })?;
        Ok(block)
    }

    fn parse(&self, row: &Row, chosen: &[usize], mark: DecimalMark, to: &mut [u8]) -> Result<()> {
        let (width, columns) = (row.width(), self.names.len());
        if width == 0 {
            return Err(Error::input("all its cells are empty: delete it if it is only a gap"));
        }
        if row.record.len() < columns || width > columns {
            return Err(Error::input(format!(
                "it has {width} values, and the file has {columns} columns"
            )));
        }
        for (&column, bytes) in chosen.iter().zip(to.as_chunks_mut().0) {
            let locate = |why: Error| why.at(format!("column {}", show(&self.names[column])));
            *bytes = mark.parse(row.cell(column)).map_err(locate)?.to_ne_bytes();
        }
        Ok(())
    }

    pub fn labels(&self, label: &str) -> Result<Labels> {
        let (column, mut cells) = (find(&self.names, label)?, Vec::new());
        let cell = |row: &Row| match row.cell(column) {
            "" => Err(Error::input("the label is empty").at_line(row.line)),
            // Labels that differ only in such letters would become one.
            text if text.contains(char::REPLACEMENT_CHARACTER) => {
                Err(Error::input("the label is not UTF-8: save the file as that").at_line(row.line))
            }
            text => Ok(text.to_owned()),
        };
        for piece in self.pieces(usize::MAX)? {
            self.each_row(&piece?, |row| cells.extend((row.width() > 0).then(|| cell(row))))?;
        }
        let texts: Vec<String> = cells.into_iter().collect::<Result<_>>()?;
        let mark = DecimalMark::of(texts.iter().map(String::as_str));
        let integers =
            texts.iter().map(|text| text.parse().ok()).collect::<Option<_>>().map(Labels::Integers);
        let floats = || {
            texts
                .iter()
                .map(|text| mark.parse(text).ok())
                .collect::<Option<_>>()
                .map(Labels::Floats)
        };
        Ok(integers.or_else(floats).unwrap_or(Labels::Texts(texts)))
    }
}

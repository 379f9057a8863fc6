//! Rows of numbers in text, as programs and spreadsheets write them.

use gpupool_runtime::{Error, Observer, Result};

use super::columns::find;
use super::csv_layout::{CsvFile, Row};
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
        let (mut rows, mut mark) = (0, DecimalMark::Point);
        for (row, count) in self.rows()?.zip(1..) {
            let row = row?;
            if mark == DecimalMark::Point && row.record.as_slice().contains(',') {
                mark = DecimalMark::of(chosen.iter().map(|&column| row.cell(column)));
            }
            // Spreadsheets end with rows of empty cells. Among the data, such a row is one of nulls.
            rows = if row.width() > 0 { count } else { rows };
        }
        let (width, row_bytes) = (chosen.len(), 8 * chosen.len());
        let open = move |_| {
            let (mut rows, file, chosen) =
                (self.rows()?.take(rows as usize), self.clone(), chosen.clone());
            let blocks = std::iter::from_fn(move || {
                let rows: Result<Vec<Row>> =
                    rows.by_ref().take(BLOCK_BYTES.div_ceil(row_bytes + 64)).collect();
                rows.map(|rows| (!rows.is_empty()).then(|| file.decode(&rows, &chosen, mark)))
                    .transpose()
            });
            Ok((0, Box::new(blocks) as _))
        };
        Ok((rows, width, Element::F64, Stream::new(Box::new(open), row_bytes)))
    }

    fn decode(&self, rows: &[Row], chosen: &[usize], mark: DecimalMark) -> Block {
        let mut block =
            Block { bytes: vec![0; 8 * chosen.len() * rows.len()], problems: Vec::new() };
        for (index, (row, bytes)) in
            rows.iter().zip(block.bytes.chunks_mut(8 * chosen.len())).enumerate()
        {
            let mut cells = chosen.iter().zip(bytes.as_chunks_mut().0);
            let parsed = match row.record.len() < self.names.len() || row.width() > self.names.len()
            {
                _ if row.width() == 0 => {
                    Err(Error::input("all its cells are empty: delete it if it is only a gap"))
                }
                true => Err(Error::input(format!(
                    "it has {} values, and the file has {} columns",
                    row.width(),
                    self.names.len()
                ))),
                false => cells.try_for_each(|(&column, bytes)| {
                    let value = mark
                        .parse(row.cell(column))
                        .map_err(|why| why.at(format!("column {}", show(&self.names[column]))))?;
                    *bytes = value.to_ne_bytes();
                    Ok(())
                }),
            };
            block
                .problems
                .extend(parsed.err().map(|why| (index, why.at(format!("line {}", row.line)))));
        }
        block
    }

    pub fn labels(&self, label: &str) -> Result<Labels> {
        let column = find(&self.names, label)?;
        let cell = |row: Result<Row>| match row? {
            row if row.cell(column).is_empty() => {
                Err(Error::input("the label is empty").at(format!("line {}", row.line)))
            }
            row => Ok(row.cell(column).to_owned()),
        };
        let texts: Vec<String> = self
            .rows()?
            .filter(|row| !row.as_ref().is_ok_and(|row| row.width() == 0))
            .map(cell)
            .collect::<Result<_>>()?;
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

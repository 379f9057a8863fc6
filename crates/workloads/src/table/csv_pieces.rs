//! Cuts CSV text between records, so that several threads can each read a piece of it.

use std::io::Read;

use csv::{ByteRecord, Reader, ReaderBuilder, StringRecord, Terminator};
use gpupool_runtime::{Cpu, Error, Result};
use rayon::prelude::*;

const READ_BYTES: usize = 1 << 18;

/// The threads take pieces in batches of this much.
const BATCH_BYTES: usize = 8 << 20;
const BATCH_PIECES: usize = 32;

/// A row is held whole, and a quote that is never closed makes one row of all that follows.
const MAX_ROW_BYTES: usize = 256 << 20;

#[derive(Clone, Copy)]
pub(super) struct Marks {
    pub delimiter: u8,
    pub terminator: u8,
}

/// One record of the file.
#[derive(Clone, Default)]
pub(super) struct Row {
    /// The line on which it ends.
    pub line: u64,
    pub record: StringRecord,
    /// Whether its first cell is in quotes.
    pub is_quoted: bool,
}

/// Whole records.
pub(super) struct Piece {
    pub text: Vec<u8>,
    pub lines_before: u64,
    pub marks: Marks,
}

impl Row {
    pub fn cell(&self, column: usize) -> &str {
        self.record.get(column).unwrap_or_default().trim()
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        self.record.iter().map(str::trim)
    }

    /// The cells up to the last that is not empty.
    pub fn width(&self) -> usize {
        self.record.len()
            - self.record.iter().rev().take_while(|cell| cell.trim().is_empty()).count()
    }
}

impl Marks {
    fn reader(self, text: &[u8]) -> Reader<&[u8]> {
        ReaderBuilder::new()
            .delimiter(self.delimiter)
            .terminator(Terminator::Any(self.terminator))
            .has_headers(false)
            .flexible(true)
            .from_reader(text)
    }

    fn lines(self, text: &[u8]) -> u64 {
        memchr::memchr_iter(self.terminator, text).count() as u64
    }

    /// Whether a `record` runs over several lines only because of a quote that was not meant as one.
    /// The reader forgives that, and would take the rows that follow for part of a cell.
    fn has_stray_quote(self, record: &[u8]) -> bool {
        let parts = || record.split(|&byte| byte == b'"');
        let ends_cell = |after: &[u8]| {
            after.trim_ascii().is_empty()
                || after.first() == Some(&self.delimiter)
                || after.trim_ascii_start().first() == Some(&self.delimiter)
        };
        self.lines(record) > 1
            && (parts().count() % 2 == 0 || !parts().step_by(2).skip(1).all(ends_cell))
    }

    /// The end of the first `most` records of `text`, or of as many as are known to be whole.
    fn cut(self, text: &[u8], most: usize, is_all: bool) -> Option<usize> {
        let end = memchr::memchr_iter(self.terminator, text).take(most).last()? + 1;
        if memchr::memchr(b'"', &text[..end]).is_none() {
            return Some(end);
        }
        let (mut reader, mut record) = (self.reader(text), ByteRecord::new());
        let ends = std::iter::from_fn(|| {
            reader.read_byte_record(&mut record).ok()?.then(|| reader.position().byte() as usize)
        });
        ends.take(most).filter(|&end| is_all || end < text.len()).last()
    }

    /// `source` in pieces of at most so many records.
    pub fn pieces(self, mut source: impl Read, most: usize) -> impl Iterator<Item = Result<Piece>> {
        let (mut held, mut start, mut lines_before, mut is_all) = (Vec::new(), 0, 0, false);
        let mut next = move || loop {
            if let Some(cut) = self.cut(&held[start..], most, is_all) {
                let piece = Piece { text: held[start..][..cut].into(), lines_before, marks: self };
                (start, lines_before) = (start + cut, lines_before + self.lines(&piece.text));
                return Ok(Some(piece));
            }
            if is_all {
                return Ok(None);
            }
            held.drain(..std::mem::take(&mut start));
            let wanted = held.len().max(READ_BYTES).min(MAX_ROW_BYTES - held.len());
            if wanted == 0 {
                let most = MAX_ROW_BYTES >> 20;
                let cause =
                    format!("the row is over the limit of {most} MiB: is a quote left open?");
                return Err(Error::input(cause).at_line(lines_before + 1));
            }
            held.reserve_exact(wanted + 1);
            let read = source.by_ref().take(wanted as u64).read_to_end(&mut held);
            is_all = read.map_err(Error::input)? < wanted;
            held.extend(is_all.then_some(self.terminator));
        };
        let mut has_failed = false;
        std::iter::from_fn(move || {
            (!has_failed).then(&mut next)?.inspect_err(|_| has_failed = true).transpose()
        })
    }
}

impl Piece {
    /// Calls `take` with each record.
    pub fn each(&self, mut take: impl FnMut(&Row)) -> Result<()> {
        let (mut reader, mut counted) = (self.marks.reader(&self.text), 0);
        let mut row = Row { line: self.lines_before, ..Row::default() };
        while reader.read_record(&mut row.record).map_err(Error::input)? {
            let end = reader.position().byte() as usize;
            let text = &self.text[std::mem::replace(&mut counted, end)..end];
            let (text, lines) = (text.trim_ascii_start(), self.marks.lines(text));
            (row.line, row.is_quoted) = (row.line + lines, text.starts_with(b"\""));
            if lines > 1 && self.marks.has_stray_quote(text) {
                let first = row.line + 1 - self.marks.lines(text);
                let cause = "a quote that opens here is not closed at the end of a cell";
                return Err(Error::input(cause).at_line(first));
            }
            // The CR of CRLF would make this null look like a blank line.
            if text.trim_ascii_end() == b"\"\"" {
                row.record = StringRecord::from(vec![""]);
            }
            if self.marks.delimiter == b' ' && row.record.iter().any(str::is_empty) {
                row.record = row.record.iter().filter(|cell| !cell.is_empty()).collect();
            }
            take(&row);
        }
        Ok(())
    }
}

/// What `read` makes of each piece, in order. The next pieces are cut while the threads read.
pub(super) fn on_threads<T: Send>(
    mut pieces: impl Iterator<Item = Result<Piece>> + Send,
    read: impl Fn(&Piece) -> Result<T> + Send + Sync,
) -> impl Iterator<Item = Result<T>> + Send {
    let mut batch = move || {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while batch.len() < BATCH_PIECES
            && bytes < BATCH_BYTES
            && let Some(piece) = pieces.next()
        {
            bytes += piece.as_ref().map_or(0, |piece| piece.text.len());
            batch.push(piece);
        }
        batch
    };
    // Threads of its own, since a forked process has none of its parent's.
    let (mut ahead, mut threads) = (None, None);
    let batches = std::iter::from_fn(move || {
        let (now, read) = (ahead.take().unwrap_or_else(&mut batch), |it: Result<Piece>| read(&it?));
        if now.len() <= 1 {
            return Some(Vec::from_iter(now.into_iter().map(read))).filter(|it| !it.is_empty());
        }
        let threads =
            threads.get_or_insert_with(|| Cpu::new(Cpu::available_threads().min(now.len())));
        let both =
            || rayon::join(&mut batch, || now.into_par_iter().with_max_len(1).map(read).collect());
        Some(threads.install(both).map_or_else(
            |error| vec![Err(error)],
            |(next, found)| {
                ahead = Some(next);
                found
            },
        ))
    });
    batches.flatten()
}

#[test]
fn any_cuts_give_the_records_of_the_whole() {
    let mut random = fastrand::Rng::with_seed(1);
    let records = |piece: &Piece| {
        let mut rows = Vec::new();
        piece.each(|row| rows.push((row.line, row.record.clone()))).map(|()| rows)
    };
    for round in 0..300 {
        let marks = Marks { delimiter: b",; "[round % 3], terminator: b"\n\r"[round % 2] };
        let (len, most) = if round < 4 { (READ_BYTES, 5000) } else { (30, random.usize(1..4)) };
        let cells = ["", "1", "22", "\"\"", "\"a\n,\r\"\"; b\"", "\"", "5\" disk"];
        let kinds = if round < 200 { 5 } else { cells.len() };
        let mut cell = |_| {
            let end = if random.bool() { marks.delimiter } else { marks.terminator };
            cells[random.usize(..kinds)].bytes().chain([end])
        };
        let text: Vec<u8> = (0..len).flat_map(&mut cell).collect();
        let whole =
            Piece { text: [&text[..], &[marks.terminator]].concat(), lines_before: 0, marks };
        let found: Result<Vec<_>> = on_threads(marks.pieces(&text[..], most), records).collect();
        assert!(round >= 200 || found.is_ok(), "round {round}");
        assert!(found.map(|rows| rows.concat()) == records(&whole), "round {round}");
    }
}

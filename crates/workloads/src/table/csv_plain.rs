//! Reads CSV as programs write it, straight from the bytes. Cutting it into records first takes longer
//! than parsing its numbers. A piece with anything unusual in it is left to the full reader.

use super::csv_layout::CsvFile;
use super::csv_pieces::Piece;

impl CsvFile {
    /// The text of a piece that is past the headings, and has no quote, comment or end-of-file mark.
    fn plain<'a>(&self, piece: &'a Piece) -> Option<&'a [u8]> {
        let is_bare = || memchr::memchr3(b'"', b'#', 0x1a, &piece.text).is_none();
        (piece.lines_before + 1 >= self.start && piece.marks.terminator == b'\n' && is_bare())
            .then_some(&piece.text)
    }

    /// The rows of `piece`, if each line is plainly one, and none has a decimal comma.
    pub fn count_plain(&self, piece: &Piece) -> Option<u64> {
        let text = self.plain(piece)?;
        if piece.marks.delimiter != b',' && memchr::memchr(b',', text).is_some() {
            return None;
        }
        let (mut rows, mut start) = (0, 0);
        for end in memchr::memchr_iter(b'\n', text) {
            if !text[start].is_ascii_alphanumeric() && !b"+-.".contains(&text[start]) {
                return None;
            }
            (rows, start) = (rows + 1, end + 1);
        }
        Some(rows)
    }

    /// The `chosen` cells of `piece` as floats, if each line has all its cells, and those are numbers
    /// with a decimal point.
    pub fn decode_plain(&self, piece: &Piece, chosen: &[usize]) -> Option<Vec<u8>> {
        let (mut rest, delimiter) = (self.plain(piece)?, piece.marks.delimiter);
        let mut row: Vec<Option<f64>> = vec![None; self.names.len()];
        chosen.iter().for_each(|&column| row[column] = Some(0.0));
        let (last, mut bytes) = (row.len() - 1, Vec::with_capacity(rest.len()));
        while !rest.is_empty() {
            for (column, cell) in row.iter_mut().enumerate() {
                if delimiter != b' ' {
                    rest = rest.trim_prefix(b" ");
                }
                let length;
                (*cell, length) = match cell {
                    Some(_) => {
                        fast_float2::parse_partial(rest).ok().map(|(it, n)| (Some(it), n))?
                    }
                    None => (None, memchr::memchr2(delimiter, b'\n', rest).filter(|&n| n > 0)?),
                };
                rest = match &rest[length..] {
                    [next, rest @ ..] if *next == delimiter && column < last => rest,
                    [b'\n', rest @ ..] | [b'\r', b'\n', rest @ ..] if column == last => rest,
                    _ => return None,
                };
            }
            for &column in chosen {
                bytes.extend_from_slice(&row[column]?.to_ne_bytes());
            }
        }
        Some(bytes)
    }
}

#[test]
fn agrees_with_the_full_reader_whenever_it_answers() {
    use super::csv_pieces::Marks;
    use crate::text::DecimalMark;

    let usual = ["1", "-2.5", "+.5", "1e-320", "7.", "1E400", "0.1234567890123456789012", "-inf"];
    let odd = [
        "",
        " ",
        "\r",
        " 3",
        "3 ",
        "x",
        "1e",
        "1,5",
        "#",
        "\"4\"",
        "\x1a",
        "\u{feff}1",
        "1_0",
        "\n",
    ];
    let (mut random, mut answers) = (fastrand::Rng::with_seed(1), 0);
    for round in 0..20_000 {
        let marks = Marks { delimiter: b",;\t "[round % 4], terminator: b'\n' };
        let (columns, mut text) = (random.usize(1..4), Vec::new());
        for cell in 1..=columns * random.usize(1..4) {
            let kinds = if random.u8(..8) == 0 { &odd[..] } else { &usual };
            text.extend(kinds[random.usize(..kinds.len())].bytes());
            text.extend(match cell % columns {
                0 => b"\r\n"[random.usize(..2)..].into(),
                _ => vec![marks.delimiter],
            });
        }
        let chosen: Vec<_> = (0..random.usize(1..4)).map(|_| random.usize(..columns)).collect();
        let names = vec![String::new(); columns];
        let file = CsvFile { path: "".into(), marks, start: random.u64(1..3), names };
        let (piece, context) = (Piece { text, lines_before: 0, marks }, format!("round {round}"));
        if let Some(bytes) = file.decode_plain(&piece, &chosen) {
            let full = file.decode(&piece, &chosen, DecimalMark::Point).unwrap();
            assert!(full.problems.is_empty() && full.bytes == bytes, "{context}");
            answers += 1;
        }
        if let Some(rows) = file.count_plain(&piece) {
            let mut filled = Vec::new();
            file.each_row(&piece, |row| filled.push(row.width() > 0)).unwrap();
            assert_eq!(filled, vec![true; rows as usize], "{context}");
        }
    }
    assert!(answers > 5000, "{answers}");
}

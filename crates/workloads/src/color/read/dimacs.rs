//! DIMACS graphs, as text and in binary.

use std::io::{BufRead, BufReader, Read};

use gpupool_runtime::{Error, Result};

use super::lines::{Input, Place, each_line, plain_pair};
use super::{Labels, Listing, edge, number};
use crate::color::graph::check_size;
use crate::text::{is_number, show, split_lines};

/// A line's words. A spreadsheet may have put its own separators and quotes around them.
fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split(|c: char| c.is_whitespace() || ",;\"".contains(c)).filter(|word| !word.is_empty())
}

fn is_problem_line(line: &str) -> bool {
    let words: Vec<_> = words(line).take(4).collect();
    matches!(words[..], ["p" | "P", kind, vertices, ..] if !is_number(kind) && is_number(vertices) && (words.len() == 4 || ["edge", "edges", "col"].contains(&kind)))
}

/// Whether it has a `p` line, or has nothing but comments and edges.
pub(super) fn is_text(head: &str) -> bool {
    let lines = || split_lines(head).map(|line| words(line).collect::<Vec<_>>());
    let is_edge = |words: &[&str]| matches!(words, ["e", u, v, ..] if is_number(u) && is_number(v));
    split_lines(head).any(is_problem_line)
        || lines().all(|words| matches!(words[..], [] | ["c", ..]) || is_edge(&words))
            && lines().any(|words| words.len() > 2)
}

pub(super) fn is_binary(head: &str) -> bool {
    let Some((length, rest)) = head.split_once('\n') else { return false };
    let Ok(length) = length.trim().parse::<usize>() else { return false };
    rest.starts_with(['c', 'p'])
        && (length >= rest.len() || is_text(&rest[..rest.floor_char_boundary(length)]))
}

#[derive(Default)]
struct Text {
    /// The vertices and the edges that the `p` line gives.
    header: Option<(u32, u64)>,
    edges: Vec<[u32; 2]>,
    has_weights: bool,
}

impl Text {
    fn take(&mut self, line: &str) -> Result<()> {
        if let (Some((vertices, _)), Some(ends)) =
            (self.header, line.strip_prefix("e ").and_then(|rest| plain_pair(rest, b' ')))
        {
            return self.add(ends.map(u64::from), vertices);
        }
        let mut words = words(line);
        match (words.next(), self.header) {
            (None, _) => {}
            (Some(word), _) if word.starts_with(['c', 'C', '#', '%']) => {}
            (Some("p" | "P"), None) => {
                let vertices = number(words.nth(1), "the number of vertices")?;
                let edges = number(words.next(), "the number of edges")?;
                self.header = Some((check_size(vertices, edges)?, edges));
            }
            (Some("p" | "P"), _) => return Err(Error::input("this is a second `p` line")),
            (Some("e" | "E"), None) => {
                return Err(Error::input("an edge comes before the `p edge VERTICES EDGES` line"));
            }
            (Some("e" | "E"), Some((vertices, _))) => {
                let ends = [
                    number(words.next(), "the first vertex")?,
                    number(words.next(), "the second vertex")?,
                ];
                self.has_weights |= words.next().is_some();
                self.add(ends, vertices)?;
            }
            (Some("n" | "N"), _) => self.has_weights = true,
            // A title.
            (Some(_), None) => {}
            (Some(word), _) => {
                return Err(Error::input(format!(
                    "a line starts with c, p, e or n, and not {}",
                    show(word)
                )));
            }
        }
        Ok(())
    }

    fn add(&mut self, ends: [u64; 2], vertices: u32) -> Result<()> {
        self.edges.push(edge(ends, vertices)?);
        check_size(0, self.edges.len() as u64).map(drop)
    }

    fn header(&self, end: &Place) -> Result<(u32, u64)> {
        self.header.ok_or_else(|| {
            end.of(Error::input("the file ends with no `p edge VERTICES EDGES` line"))
        })
    }

    fn finish(self, vertices: u32, mut notices: Vec<String>) -> Listing {
        notices.extend(self.has_weights.then(|| "its weights are ignored".into()));
        Listing { vertices, edges: self.edges, labels: Labels::From(1), notices }
    }
}

pub(super) fn read(input: Input) -> Result<Listing> {
    let mut text = Text::default();
    let end = input.each_line(|_, line| text.take(line))?;
    let ((vertices, declared), listed) = (text.header(&end)?, text.edges.len() as u64);
    let counts = format!("the header says {declared} edges, and {listed} are listed");
    // Some files count each edge at both ends.
    if listed < declared && 2 * listed != declared {
        return Err(end.of(Error::input(format!("the file is cut off: {counts}"))));
    }
    Ok(text.finish(vertices, (listed != declared).then_some(counts).into_iter().collect()))
}

pub(super) fn read_binary(input: Input) -> Result<Listing> {
    let (path, bytes) = input.into_parts();
    let (mut bytes, mut length, mut text) = (BufReader::new(bytes), String::new(), Text::default());
    bytes.read_line(&mut length).map_err(|error| Error::io(&path, error))?;
    let length = number(Some(length.trim()), "the preamble's length");
    let preamble = bytes.by_ref().take(length.map_err(|error| error.in_file(&path))?);
    let end = each_line(path, preamble, |_, line| text.take(line))?;
    let ((vertices, _), mut row) = (text.header(&end)?, Vec::new());
    let refuse = |cause: String| Error::input(cause).in_file(&end.0);
    for u in 0..vertices {
        row.resize(u as usize / 8 + 1, 0);
        bytes.read_exact(&mut row).map_err(|error| match error.kind() {
            std::io::ErrorKind::UnexpectedEof => {
                refuse(format!("the file is cut off in row {} of {vertices}", u + 1))
            }
            _ => Error::io(&end.0, error),
        })?;
        for (index, byte) in (0..).zip(&row).filter(|(_, byte)| **byte != 0) {
            let ends = (0..8).filter(|bit| byte << bit >= 128).map(|bit| 8 * index + bit);
            text.edges.extend(ends.filter(|&v| v <= u).map(|v| [u, v]));
        }
        check_size(0, text.edges.len() as u64).map_err(|error| error.in_file(&end.0))?;
    }
    // This also reaches a gzip stream's checksum.
    if !bytes.fill_buf().map_err(|error| Error::io(&end.0, error))?.is_empty() {
        return Err(refuse("there are bytes after the last row: was it copied as text?".into()));
    }
    Ok(text.finish(vertices, Vec::new()))
}

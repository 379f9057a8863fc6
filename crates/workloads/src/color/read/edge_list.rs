//! A list of edges between any labels, with or without a header.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use gpupool_runtime::{Error, Result};

use super::lines::{Input, Place, plain_number, plain_pair};
use super::rows::Rows;
use super::{Labels, Listing};
use crate::color::graph::check_size;
use crate::color::labels::TEXT;
use crate::text::{composed, is_number, show, split_lines};

/// The most rows of titles and headers.
const PREAMBLE: usize = 8;

/// More cells than this, under no header, are a matrix or a list of neighbors.
const WIDEST: usize = 4;

const HASHTAG: &str = "a comment or an edge: quote the label, or put a space after the mark";

/// What headers call an edge's ends.
const NAMES: [[&str; 2]; 10] = [
    ["source", "target"],
    ["from", "to"],
    ["src", "dst"],
    ["src", "dest"],
    ["source", "destination"],
    ["u", "v"],
    ["node1", "node2"],
    ["vertex1", "vertex2"],
    ["id1", "id2"],
    ["head", "tail"],
];

/// A header's cell without case, spaces, punctuation, or a last word such as `node` or `id`.
fn simple(cell: &str) -> String {
    let name = cell.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    ["id", "node", "vertex"].into_iter().fold(&*name, |name, word| name.trim_suffix(word)).into()
}

/// Which cells of a row are what.
#[derive(Clone, Copy)]
struct Columns {
    ends: [usize; 2],
    /// The first line of data.
    from: u64,
    /// Whether a header has said what the cells are.
    named: bool,
    /// Whether the first row of data may be a header after all.
    doubtful: bool,
}

impl Columns {
    fn of(head: &str, rows: &Rows, header: Option<bool>) -> Self {
        let lines = split_lines(head).zip(1..);
        let lines = lines
            .map(|(line, number)| (number, rows.cells(line)))
            .filter(|(_, cells)| !cells.is_empty());
        let first: Vec<(u64, Vec<Cow<str>>)> = lines.take(PREAMBLE + 32).collect();
        let plain = Self { ends: [0, 1], from: 0, named: false, doubtful: false };
        let by_name = |(number, cells): &(u64, Vec<Cow<str>>)| {
            let column = |name: &str| cells.iter().position(|cell| simple(cell) == name);
            let ends = NAMES.iter().find_map(|[u, v]| Some([column(u)?, column(v)?]))?;
            Some(Self { ends, from: number + 1, named: true, doubtful: false })
        };
        // Among single letters, u and v are as likely to be vertices.
        let is_lettered = first
            .iter()
            .all(|(_, cells)| cells.iter().take(2).all(|cell| cell.len() == 1 && !is_number(cell)));
        let is_text = |(_, cells): &&(u64, Vec<Cow<str>>)| {
            cells.len() < 2 || !cells[..2].iter().all(|cell| is_number(cell))
        };
        let texts = first.iter().take_while(is_text).count();
        let named = first
            .iter()
            .take(PREAMBLE.min(texts + 1))
            .find_map(by_name)
            .filter(|_| !is_lettered || header.is_some());
        // pandas and R put the rows' numbers in a first column that has no name.
        let is_indexed = |(_, cells): &&(u64, Vec<Cow<str>>)| {
            cells.len() > 2 && ["", "Unnamed: 0"].contains(&&*cells[0])
        };
        let indexed = first.first().filter(is_indexed).map(|(number, _)| Self {
            ends: [1, 2],
            from: number + 1,
            named: true,
            ..plain
        });
        match (header, named.or(indexed), &first[..]) {
            (Some(false), ..) | (_, _, []) => plain,
            (_, Some(named), _) => named,
            (Some(true), _, [(number, _), ..]) => Self { from: number + 1, ..plain },
            _ if (1..first.len().min(PREAMBLE + 1)).contains(&texts)
                && !first[texts..].iter().any(|row| is_text(&row))
                && !first[..texts].iter().any(|(_, cells)| {
                    cells.len() > 1 && cells[..2].iter().any(|cell| is_number(cell))
                }) =>
            {
                Self { from: first[texts].0, ..plain }
            }
            _ => Self { doubtful: texts > 0, ..plain },
        }
    }
}

#[derive(Default)]
struct List {
    edges: Vec<[u32; 2]>,
    /// The labels that are not numbers, as they were first written.
    texts: Vec<String>,
    codes: HashMap<String, u32>,
    /// The first row's line, and its number of cells.
    first: Option<(u64, usize)>,
    has_extras: bool,
}

impl List {
    fn label(&mut self, cell: Option<&Cow<str>>) -> Result<u32> {
        let cell = cell.filter(|cell| !cell.is_empty());
        let cell =
            cell.ok_or_else(|| Error::input("an edge needs two vertices, and one is missing"))?;
        if let Some(known) =
            plain_number(cell.as_bytes()).or_else(|| self.codes.get(&**cell).copied())
        {
            return Ok(known);
        }
        // Labels that differ only in such characters would pass for one vertex.
        if cell.contains(['\u{fffd}', '\0']) {
            return Err(Error::input(format!(
                "{} is not UTF-8 text: save the file as UTF-8",
                show(cell)
            )));
        }
        if cell.starts_with('#') && !crate::text::is_comment(cell) {
            return Err(Error::input(format!(
                "{} is a spreadsheet's error, and not a vertex",
                show(cell)
            )));
        }
        if is_number(cell.trim_matches(|c| "()[]{}:".contains(c))) && !is_number(cell) {
            return Err(Error::input(format!(
                "{} is a number with punctuation: write just the two vertices",
                show(cell)
            )));
        }
        let next = TEXT + check_size(self.texts.len() as u64, 0)?;
        let code = *self.codes.entry(composed(cell).into()).or_insert(next);
        self.texts.extend((code == next).then(|| cell.to_string()));
        if !cell.is_ascii() {
            self.codes.insert(cell.to_string(), code);
        }
        Ok(code)
    }

    fn take(&mut self, number: u64, cells: &[Cow<str>], columns: Columns) -> Result<()> {
        let edge =
            [self.label(cells.get(columns.ends[0]))?, self.label(cells.get(columns.ends[1]))?];
        let (line, width) = *self.first.get_or_insert((number, cells.len()));
        let cause = if columns.named || columns.from > 0 && cells.len() <= width {
            None
        } else if cells.len() != width {
            Some(format!("this row has {} cells, and line {line} has {width}", cells.len()))
        } else if width > WIDEST {
            Some(format!("this row has {width} cells"))
        } else {
            let text = cells[2..].iter().find(|cell| !is_number(cell));
            text.map(|cell| format!("{} follows the two vertices, and is not a weight", show(cell)))
        };
        if let Some(cause) = cause {
            return Err(Error::input(format!(
                "{cause}: a row is one edge; quote labels that have spaces, or name the columns in a `source,target` header"
            )));
        }
        self.has_extras |= cells.len() > 2;
        self.edges.push(edge);
        Ok(())
    }

    /// Why the first row may not be an edge.
    fn doubt(&self, columns: Columns) -> Option<&'static str> {
        let ((&[u, v], rest), (_, width)) = (self.edges.split_first()?, self.first?);
        let ends = rest.as_flattened();
        if columns.doubtful && !ends.iter().any(|end| [u, v].contains(end)) {
            Some("the first row could be an edge or a header")
        } else if v as usize == rest.len()
            && v < TEXT
            && rest.len() > 2
            && ends.iter().all(|&end| end <= u)
        {
            Some("the first row could be an edge, or the counts of vertices and edges")
        } else if width > 2
            && width == self.edges.len()
            && self.edges.as_flattened().iter().all(|&end| end <= 1)
        {
            Some(
                "this could be a matrix, which is read only from Matrix Market, or a list of edges",
            )
        } else {
            None
        }
    }

    fn finish(mut self, mut notices: Vec<String>) -> Result<Listing> {
        notices.extend(look_alikes(&self.texts, self.edges.as_flattened()));
        let (vertices, labels) = Labels::assign(&mut self.edges, self.texts)?;
        Ok(Listing { vertices, edges: self.edges, labels, notices })
    }
}

/// A notice of two labels that may have been meant as one.
fn look_alikes(texts: &[String], ends: &[u32]) -> Option<String> {
    let numbers: HashSet<_> =
        ends.iter().take_while(|_| !texts.is_empty()).filter(|&&end| end < TEXT).collect();
    let mut seen = HashMap::new();
    texts.iter().find_map(|text| {
        let number = text
            .parse::<f64>()
            .ok()
            .filter(|&it| f64::from(it as u32) == it && numbers.contains(&(it as u32)));
        let twin = seen.insert(text.trim_end_matches('.').to_lowercase(), text).cloned();
        let twin = twin.or(number.map(|number| number.to_string()))?;
        Some(format!("{} and {} are taken as different vertices", show(&twin), show(text)))
    })
}

pub(super) fn read(input: Input, header: Option<bool>) -> Result<Listing> {
    let head = input.head();
    let rows = Rows::of(&head);
    let (columns, mut list, mut skipped) = (Columns::of(&head, &rows, header), List::default(), 0);
    let (mut names, mut marked) = (String::new(), Vec::new());
    let end = input.each_line(|number, line| {
        let is_plain = columns.ends == [0, 1] && matches!(list.first, Some((_, 2)));
        match plain_pair(line, rows.separator).filter(|_| is_plain) {
            Some(edge) => list.edges.push(edge),
            None => match &rows.cells(line)[..] {
                // A comment among labels that are texts may be a label too, such as a hashtag.
                [] if line
                    .strip_prefix(['#', '%'])
                    .is_some_and(|rest| rest.starts_with(char::is_alphanumeric)) =>
                {
                    if !list.texts.is_empty() {
                        return Err(Error::input(format!("this could be {HASHTAG}")));
                    }
                    marked.push((number, rows.cells(&line[1..]).len()));
                    marked.truncate(PREAMBLE);
                }
                [] => {}
                cells if number < columns.from => {
                    (skipped, names) = (skipped + 1, cells.join("\n"))
                }
                // Files that were joined have the header again.
                cells if skipped > 0 && !is_number(&cells[0]) && cells.join("\n") == names => {}
                cells => list.take(number, cells, columns)?,
            },
        }
        check_size(0, list.edges.len() as u64).map(drop)
    })?;
    let Some((line, width)) = list.first else {
        return Err(end.of(Error::input("the file has no edges")));
    };
    if let Some(doubt) = list.doubt(columns).filter(|_| header.is_none()) {
        return Err(Place(end.0, line)
            .of(Error::input(format!("{doubt}: say which with --header or --no-header"))));
    }
    let counts_up =
        list.edges.len() > 2 && list.edges.windows(2).all(|pair| pair[0][0] + 1 == pair[1][0]);
    if skipped > 0 && !columns.named && list.has_extras && counts_up && list.edges[0][0] <= 1 {
        let cause = "the first column could be vertices or row numbers: name the edges' columns source and target";
        return Err(Place(end.0, line).of(Error::input(cause)));
    }
    let titles = (skipped > 1).then(|| format!("skipped the {skipped} rows above line {line}"));
    let extras = list.has_extras.then(|| "its weights or other columns are ignored".into());
    let comment = marked.iter().find(|(_, cells)| *cells == width && !list.texts.is_empty());
    let comment = comment.map(|(line, _)| format!("skipped line {line}, which could be {HASHTAG}"));
    list.finish(titles.into_iter().chain(comment).chain(extras).collect())
        .map_err(|error| end.of(error))
}

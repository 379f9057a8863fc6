//! Reads a graph from a file, in whichever format its contents show.

mod dimacs;
mod edge_list;
mod gzip;
mod lines;
mod matrix_market;
mod rows;

use std::collections::HashMap;
use std::path::Path;

use gpupool_runtime::{Error, Observer, Result};
use lines::{Input, plain_number};
use rows::Rows;

use super::Graph;
use super::labels::{Label, Labels};
use crate::text::{composed, is_number, show};

/// A header may count this many more vertices than the edges have ends. Each takes memory, though
/// nothing in the file stands for it.
const MAX_SPARE_VERTICES: u64 = 1 << 20;

/// How to read a graph's file.
#[derive(Clone, Copy, Debug, Default)]
pub struct GraphFile {
    /// Whether an edge list's first row names its columns. By default its contents decide.
    pub header: Option<bool>,
}

/// What a file holds.
struct Listing {
    vertices: u32,
    edges: Vec<[u32; 2]>,
    labels: Labels,
    notices: Vec<String>,
}

/// A whole number as DIMACS and Matrix Market write one.
fn number(cell: Option<&str>, what: &str) -> Result<u64> {
    let cell = cell.ok_or_else(|| Error::input(format!("{what} is missing")))?;
    cell.parse()
        .map_err(|_| Error::input(format!("{what} is {}, which is not a whole number", show(cell))))
}

/// An edge whose ends are counted from 1.
fn edge([u, v]: [u64; 2], vertices: u32) -> Result<[u32; 2]> {
    match [u, v].into_iter().find(|end| !(1..=vertices.into()).contains(end)) {
        None => Ok([u as u32 - 1, v as u32 - 1]),
        Some(0) => Err(Error::input(format!(
            "edge {u}-{v} names vertex 0, but vertices are counted from 1"
        ))),
        Some(end) => Err(Error::input(format!(
            "edge {u}-{v} names vertex {end}, but the header says {vertices} vertices"
        ))),
    }
}

impl Graph {
    /// Reads DIMACS text or binary, Matrix Market, or an edge list. Any of them may be gzipped.
    pub fn read(path: impl AsRef<Path>, file: GraphFile, observer: &Observer) -> Result<Self> {
        let path = path.as_ref();
        let input = Input::open(path)?;
        let Listing { vertices, edges, labels, notices } = match input.head() {
            head if dimacs::is_binary(&head) => dimacs::read_binary(input)?,
            head if matrix_market::is_text(&head) => matrix_market::read(input)?,
            head if dimacs::is_text(&head) => dimacs::read(input)?,
            _ => edge_list::read(input, file.header)?,
        };
        if u64::from(vertices) > 2 * edges.len() as u64 + MAX_SPARE_VERTICES {
            return Err(Error::input(format!(
                "the header says {vertices} vertices, and the limit is {MAX_SPARE_VERTICES} more than \
                 the {} ends of the edges",
                2 * edges.len()
            ))
            .in_file(path));
        }
        let notice = |text| observer.notice(format!("{}: {text}", path.display()));
        notices.into_iter().for_each(notice);
        let graph = Self::new(vertices, &edges, labels, notice)?;
        Ok(Self { name: Some(path.display().to_string()), ..graph })
    }

    /// What gives the vertex that has a label.
    fn finder(&self) -> impl Fn(&str) -> Option<u32> + use<> {
        // The numbers come first and ascend. A search among them misses the cache less than a map.
        let (mut numbers, mut texts) = (Vec::new(), HashMap::new());
        for vertex in 0..self.vertices() {
            match self.label(vertex) {
                Label::Number(number) => numbers.push(number),
                Label::Text(text) => _ = texts.insert(composed(text).into_owned(), vertex),
            }
        }
        move |label| {
            let place =
                plain_number(label.as_bytes()).and_then(|it| numbers.binary_search(&it).ok());
            place.map(|vertex| vertex as u32).or_else(|| texts.get(&*composed(label)).copied())
        }
    }

    /// Fixes the colors in a file of `vertex color` lines, as [`Graph::format_coloring`] writes them.
    pub fn fix_from(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let input = Input::open(path.as_ref())?;
        let find = self.finder();
        let (rows, mut started) = (Rows::of(&input.head()), false);
        let mut is_reversed = false;
        let is_color = |cell: &str| ["color", "colour"].contains(&&*cell.to_lowercase());
        input.each_line(|_, line| match &rows.cells(line)[..] {
            [] => Ok(()),
            [first, second] if !started && is_color(first) && !is_number(second) => {
                is_reversed = true;
                Ok(())
            }
            [label, color]
                if find(label).is_some() || started || is_reversed || is_number(color) =>
            {
                let (label, color) = if is_reversed { (color, label) } else { (label, color) };
                let unknown = || Error::input(format!("the graph has no vertex {}", show(label)));
                let vertex = find(label).ok_or_else(unknown)?;
                let color = number(Some(color), "the color")?
                    .checked_sub(1)
                    .and_then(|it| u32::try_from(it).ok());
                started = true;
                self.fix(vertex, color.ok_or_else(|| Error::input("colors are from 1 to 2^32"))?)
            }
            // A title or a header.
            cells if !started && find(&cells[0]).is_none() && !is_number(&cells[0]) => Ok(()),
            cells => Err(Error::input(format!(
                "a line is a vertex and its color, and this one has {} cells",
                cells.len()
            ))),
        })?;
        match started {
            true => Ok(()),
            false => Err(Error::input("it has no `vertex color` lines").in_file(path)),
        }
    }
}

//! A graph as its user knows it: edges, labels and fixed colors.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use gpupool_runtime::{Error, Observer, Result};

use super::adjacency::{Adjacency, MAX_EDGES, MAX_VERTICES, map_on_threads};
use super::labels::{Label, Labels, TEXT};
use crate::text::show;

/// An undirected graph, whose vertices are numbered from 0.
#[derive(Clone, Debug)]
pub struct Graph {
    pub(super) adjacency: Arc<Adjacency>,
    pub(super) labels: Labels,
    /// By vertex.
    pub(super) fixed: BTreeMap<u32, u32>,
    /// The file that it came from.
    pub(super) name: Option<String>,
}

/// Fails if a graph is over the limits.
pub(super) fn check_size(vertices: u64, edges: u64) -> Result<u32> {
    for (count, most, what) in [(vertices, MAX_VERTICES, "vertices"), (edges, MAX_EDGES, "edges")] {
        if count > most {
            return Err(Error::input(format!("{count} {what} are over the limit of {most}")));
        }
    }
    Ok(vertices as u32)
}

impl Graph {
    /// A graph of `vertices`. Repeated edges count once, and loops are dropped with a notice.
    pub fn from_edges(vertices: u64, edges: &[[u32; 2]], observer: &Observer) -> Result<Self> {
        let vertices = check_size(vertices, edges.len() as u64)?;
        if let Some(index) = edges.as_flattened().iter().position(|&end| end >= vertices) {
            let [u, v] = edges[index / 2];
            let cause = format!("{u}-{v} names vertex {}, but there are only {vertices}", u.max(v));
            return Err(Error::input(cause).at(format!("edge {}", index / 2)));
        }
        Self::new(vertices, edges, Labels::From(0), |text| observer.notice(text))
    }

    /// A graph whose vertices are the numbers in `edges`, which are below 2^31, in ascending order.
    pub fn from_labels(mut edges: Vec<[u32; 2]>, observer: &Observer) -> Result<Self> {
        check_size(0, edges.len() as u64)?;
        if let Some(index) = edges.as_flattened().iter().position(|&end| end >= TEXT) {
            return Err(Error::input("a label is 2^31 or more").at(format!("edge {}", index / 2)));
        }
        let (vertices, labels) = Labels::assign(&mut edges, Vec::new())?;
        Self::new(vertices, &edges, labels, |text| observer.notice(text))
    }

    /// A graph of edges that are known to be in range.
    pub(super) fn new(
        vertices: u32,
        edges: &[[u32; 2]],
        labels: Labels,
        notice: impl Fn(String),
    ) -> Result<Self> {
        match edges.iter().filter(|[u, v]| u == v).count() {
            0 => {}
            1 => notice("dropped 1 edge from a vertex to itself".into()),
            loops => notice(format!("dropped {loops} edges from a vertex to itself")),
        }
        let adjacency = Arc::new(Adjacency::new(vertices, edges)?);
        Ok(Self { adjacency, labels, fixed: BTreeMap::new(), name: None })
    }

    /// The number of vertices.
    pub fn vertices(&self) -> u32 {
        self.adjacency.vertices()
    }

    /// The number of distinct edges.
    pub fn edges(&self) -> u64 {
        self.adjacency.edges()
    }

    /// What the file calls a vertex. In a graph that came from no file, that is its number.
    ///
    /// # Panics
    /// It may, if there is no such vertex.
    pub fn label(&self, vertex: u32) -> Label<'_> {
        self.labels.get(vertex)
    }

    /// Gives each vertex a new label.
    pub fn rename(&mut self, labels: Vec<String>) -> Result<()> {
        if labels.len() != self.vertices() as usize {
            return Err(Error::input(format!(
                "{} labels were given for {} vertices",
                labels.len(),
                self.vertices()
            )));
        }
        self.labels = Labels::Listed(Vec::new(), labels);
        Ok(())
    }

    /// Gives a vertex a color, counted from 0, that every coloring keeps.
    pub fn fix(&mut self, vertex: u32, color: u32) -> Result<()> {
        if vertex >= self.vertices() {
            return Err(Error::input(format!("there is no vertex {vertex}")));
        }
        let name = |vertex| show(&self.label(vertex).to_string());
        let is_same = |neighbor: &&u32| self.fixed.get(neighbor) == Some(&color);
        let cause = if self.fixed.get(&vertex).is_some_and(|&other| other != color) {
            format!("vertex {} already has another color", name(vertex))
        } else if let Some(&other) = self.adjacency.of(vertex).iter().find(is_same) {
            format!(
                "vertices {} and {} are neighbors, and have the same color",
                name(other),
                name(vertex)
            )
        } else {
            self.fixed.insert(vertex, color);
            return Ok(());
        };
        Err(Error::input(cause))
    }

    /// A `vertex color` line for each vertex, in the graph's own labels, with colors from 1.
    pub fn format_coloring(&self, coloring: &[u32]) -> String {
        let mut text = String::new();
        for (&color, vertex) in coloring.iter().zip(0..) {
            let (is_special, color) = (
                |c: char| c.is_whitespace() || "\"#%/,;|{\u{feff}".contains(c),
                u64::from(color) + 1,
            );
            let _ = match self.label(vertex) {
                Label::Text(label) if label.contains(is_special) => {
                    writeln!(text, "\"{}\" {color}", label.replace('"', "\"\""))
                }
                label => writeln!(text, "{label} {color}"),
            };
        }
        text
    }

    pub(super) fn is_colored_by(&self, coloring: &[u32]) -> Result<bool> {
        const STRETCH: u32 = 1 << 12;
        let clashes = |first: u32| {
            (first..self.vertices().min(first + STRETCH))
                .any(|it| self.adjacency.clashes(it, coloring))
        };
        let firsts = (0..self.vertices()).step_by(STRETCH as usize).collect();
        Ok(coloring.len() == self.vertices() as usize
            && self.fixed.iter().all(|(&vertex, &color)| coloring[vertex as usize] == color)
            && !map_on_threads(self.edges(), firsts, clashes)?.contains(&true))
    }

    /// Names the graph's file in an error.
    pub(super) fn locate(&self, error: Error) -> Error {
        self.name.iter().fold(error, Error::at)
    }
}

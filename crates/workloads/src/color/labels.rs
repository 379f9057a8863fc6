//! What a user calls a graph's vertices.

use std::fmt::{self, Display};

use gpupool_runtime::Result;

use super::graph::check_size;

/// The code of a label that is a number is that number. A text's is this plus its place among the texts.
pub(super) const TEXT: u32 = 1 << 31;

/// A vertex's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Label<'a> {
    /// A whole number below 2^31, written with no sign or leading zero.
    Number(u32),
    /// Any other.
    Text(&'a str),
}

impl Display for Label<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) enum Labels {
    /// Numbers that count up from this one.
    From(u32),
    /// Some ascending numbers, and then some texts.
    Listed(Vec<u32>, Vec<String>),
}

impl Labels {
    /// Turns the codes in `edges` into vertices, and returns how many there are.
    pub fn assign(edges: &mut [[u32; 2]], texts: Vec<String>) -> Result<(u32, Self)> {
        let ends = edges.as_flattened_mut();
        let numbered = || ends.iter().copied().filter(|&end| end < TEXT);
        let bound = numbered().max().map_or(0, |highest| highest + 1);
        // A table is quicker than a search, but must not be much larger than the edges.
        let has_table = bound as usize <= 4 * ends.len();
        let mut numbers: Vec<u32>;
        if has_table {
            let mut seen = vec![false; bound as usize];
            numbered().for_each(|end| seen[end as usize] = true);
            numbers = (0..bound).filter(|&number| seen[number as usize]).collect();
        } else {
            numbers = numbered().collect();
            numbers.sort_unstable();
            numbers.dedup();
        }
        let vertices = check_size((numbers.len() + texts.len()) as u64, 0)?;
        let first = bound - numbers.len() as u32;
        if texts.is_empty() && numbers.first().is_none_or(|&lowest| lowest == first) {
            ends.iter_mut().for_each(|end| *end -= first);
            return Ok((vertices, Self::From(first)));
        }
        let mut table = vec![0; if has_table { bound as usize } else { 0 }];
        if has_table {
            numbers.iter().zip(0..).for_each(|(&number, vertex)| table[number as usize] = vertex);
        }
        for end in ends {
            *end = match end.checked_sub(TEXT) {
                Some(place) => numbers.len() as u32 + place,
                None if has_table => table[*end as usize],
                None => numbers.partition_point(|lower| lower < end) as u32,
            };
        }
        Ok((vertices, Self::Listed(numbers, texts)))
    }

    pub fn get(&self, vertex: u32) -> Label<'_> {
        match self {
            Self::From(first) => Label::Number(first + vertex),
            Self::Listed(numbers, texts) => match numbers.get(vertex as usize) {
                Some(&number) => Label::Number(number),
                None => Label::Text(&texts[vertex as usize - numbers.len()]),
            },
        }
    }
}

//! Cases that are given, as lines such as `3 5 -> 8 5`, and any cases as a device reads them.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use gpupool_kernels::circuit::planes::transpose;
use gpupool_kernels::circuit::task::Register;
use gpupool_kernels::modular::U256;
use gpupool_runtime::{Error, Result};
use num_bigint::BigUint;

use super::expression::literal;
use crate::text::{self, show};
use crate::whole_file::read_up_to;

/// More digits than the widest register needs.
const LONGEST_NUMBER: usize = 1 << 20;

const MAX_FILE_BYTES: usize = 1 << 30;

/// A table grows with the cases times the registers' widths, though neither file need be large.
const MAX_TABLE_BYTES: u64 = 4 << 30;

/// Inputs and the outputs that they must give, with one value for each register on each side.
#[derive(Clone, Debug)]
pub struct Cases {
    pub(super) text: String,
    /// The file that they were read from.
    path: Option<PathBuf>,
    /// The line of each case.
    lines: Vec<usize>,
    /// Each case's inputs, then its outputs.
    values: Vec<BigUint>,
}

impl Cases {
    /// Reads a file of lines such as `3 5 -> 8 5`.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = read_up_to(path, MAX_FILE_BYTES)?;
        let cases = text::decode(&bytes).parse().map_err(|why: Error| why.in_file(path))?;
        Ok(Self { path: Some(path.into()), ..cases })
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.lines.len()
    }

    pub(super) fn table(&self, registers: &[Register]) -> Result<CaseTable> {
        let per_case = self.values.len() / self.count();
        if per_case != 2 * registers.len() {
            let (given, count) = (per_case / 2, registers.len());
            return Err(Error::input(format!(
                "the cases have {given} registers, and the circuit has {count}"
            )));
        }
        let widths: Vec<u32> = registers.iter().chain(registers).map(|it| it.width).collect();
        let places: u64 = widths.iter().map(|&width| u64::from(width)).sum();
        if places * self.count() as u64 / 8 > MAX_TABLE_BYTES {
            return Err(Error::input(format!(
                "{} cases for registers this wide are over the limit of {} GiB",
                self.count(),
                MAX_TABLE_BYTES >> 30
            )));
        }
        let is_long = |index: &usize| self.values[*index].bits() > widths[index % per_case].into();
        if let Some(index) = (0..self.values.len()).find(is_long) {
            let (register, line) = (index % registers.len(), self.lines[index / per_case]);
            let (value, width) = (show(&self.values[index].to_string()), widths[register]);
            let why =
                Error::input(format!("{value} does not fit r{register}, whose width is {width}"));
            return Err(match &self.path {
                Some(path) => why.at_line(line as u64).in_file(path),
                None => why.at(format!("line {line} of the cases")),
            });
        }
        let limb = |index: usize, limb| self.values[index].iter_u32_digits().nth(limb).unwrap_or(0);
        Ok(CaseTable::new(&widths, self.count(), limb))
    }
}

impl FromStr for Cases {
    type Err = Error;

    fn from_str(source: &str) -> Result<Self> {
        let spaced = source.replace('\u{2192}', "->").replace("->", " -> ");
        let mut cases =
            Self { text: source.into(), path: None, lines: Vec::new(), values: Vec::new() };
        for line in text::lines(&spaced) {
            let words = line.cells.iter().flat_map(|cell| cell.split_whitespace());
            cases
                .push(&words.collect::<Vec<_>>(), line.number)
                .map_err(|why| why.at_line(line.number as u64))?;
        }
        if cases.lines.is_empty() { Err(Error::input("there are no cases")) } else { Ok(cases) }
    }
}

impl Cases {
    fn push(&mut self, words: &[&str], line: usize) -> Result<()> {
        if words.is_empty() {
            return Ok(());
        }
        let (inputs, outputs) = match words.iter().position(|&word| word == "->") {
            Some(arrow) => (&words[..arrow], &words[arrow + 1..]),
            None => {
                return Err(Error::input(
                    "write a case as inputs, an arrow and outputs: 3 5 -> 8 5",
                ));
            }
        };
        let registers =
            self.values.len().checked_div(2 * self.count()).unwrap_or(inputs.len().max(1));
        if [inputs.len(), outputs.len()] != [registers; 2] {
            let (inputs, outputs) = (inputs.len(), outputs.len());
            return Err(Error::input(format!(
                "it has {inputs} inputs and {outputs} outputs, and should have {registers} of each"
            )));
        }
        for word in inputs.iter().chain(outputs) {
            let refused = |why: &str| Error::input(format!("{} {why}", show(word)));
            if word.len() > LONGEST_NUMBER {
                return Err(refused(&format!("is over the limit of {LONGEST_NUMBER} digits")));
            }
            let value = literal(word).ok_or_else(|| refused("is not a whole number from 0 up"));
            self.values.push(value?);
        }
        self.lines.push(line);
        Ok(())
    }
}

/// See [`gpupool_kernels::circuit::task::Cases`].
pub struct CaseTable {
    pub words: Vec<u32>,
    pub stride: usize,
    pub count: usize,
}

impl CaseTable {
    /// `count` cases of one value for each of `widths`. `limb(index, n)` is the `n`-th 32 bits of a
    /// value, whose index runs through one case after the other.
    fn new(widths: &[u32], count: usize, limb: impl Fn(usize, usize) -> u32) -> Self {
        let stride = count.div_ceil(32) + 1;
        let mut words = vec![0; stride * widths.iter().sum::<u32>() as usize];
        let mut rest = &mut words[..];
        for (register, &width) in widths.iter().enumerate() {
            let planes;
            (planes, rest) = rest.split_at_mut(stride * width as usize);
            for (number, rows) in planes.chunks_mut(32 * stride).enumerate() {
                for word in 0..stride {
                    let index = |case: usize| (32 * word + case) % count * widths.len() + register;
                    let mut square = std::array::from_fn(|case| limb(index(case), number));
                    transpose(&mut square);
                    rows.chunks_mut(stride).zip(square).for_each(|(row, bits)| row[word] = bits);
                }
            }
        }
        Self { words, stride, count }
    }

    /// Cases of `values`, which are cut to their widths. There is at least one width and one case.
    pub fn from_wide(widths: &[u32], values: &[U256]) -> Self {
        let limbs: &[[u32; 8]] = bytemuck::cast_slice(values);
        let limb = |index: usize, limb: usize| limbs[index].get(limb).copied().unwrap_or(0);
        Self::new(widths, values.len() / widths.len(), limb)
    }
}

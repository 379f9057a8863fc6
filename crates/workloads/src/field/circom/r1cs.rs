//! Rank-1 constraint systems. The rows stay as the file has them, and only where each starts is noted.

use std::collections::HashMap;
use std::path::Path;

use gpupool_kernels::field::ELEMENT_BYTES;
use gpupool_kernels::field::constraint::TERM_WORDS;
use gpupool_kernels::field::cpu::InMemory;
use gpupool_runtime::buffer::{Buffer, Place};
use gpupool_runtime::{Error, Result};

use super::container::{Container, Reader};
use super::sym;
use crate::field::{Prime, number};

const HEADER: u32 = 1;
const CONSTRAINTS: u32 = 2;
const LABELS: u32 = 3;
const CUSTOM_GATES: [u32; 2] = [4, 5];

/// A `.r1cs` file that has been checked: each row is whole, and names only wires that exist.
pub struct R1cs {
    pub(in crate::field) prime: Prime,
    pub(in crate::field) wires: u32,
    /// With 32-byte coefficients.
    pub(in crate::field) rows: Buffer,
    /// A u64 for each row and for their end, which counts 32-bit words.
    pub(in crate::field) starts: Buffer,
    pub(in crate::field) names: Option<HashMap<u32, String>>,
}

impl R1cs {
    /// Reads a `.r1cs` file. One with custom gates is refused, since nothing here could check them.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::parse(&Buffer::of_file(path)?.copy_to(Place::Host)?)
            .map_err(|error| error.in_file(path))
    }

    /// As [`R1cs::read`], but the rows stay in the file, which must not change while they are in use.
    /// That is quicker for a circuit that is used once.
    pub fn view(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::parse(&Buffer::of_file(path)?).map_err(|error| error.in_file(path))
    }

    /// Adds the signal names of the `.sym` file that circom wrote with it.
    pub fn with_names(self, path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self { names: Some(sym::read(path.as_ref(), self.wires)?), ..self })
    }

    fn parse(file: &Buffer) -> Result<Self> {
        let container = Container::open(file.host_bytes(), b"r1cs", 1)?;
        let (mut header, _) = container.section(HEADER, "the header")?;
        let ((width, prime), wires) = (header.field()?, header.u32()?);
        // The counts of outputs, public inputs, private inputs and labels.
        header.bytes(20)?;
        let count = header.u32()?;
        header.finish()?;
        if wires == 0 {
            return Err(Error::input("it has no wires, not even the constant 1"));
        }
        for kind in CUSTOM_GATES.into_iter().filter(|&kind| container.has(kind)) {
            let (mut gates, _) = container.section(kind, "a section of custom gates")?;
            if gates.u32()? > 0 {
                let why = "it has custom gates, which gpupool cannot check, so no witness would be proved right";
                return Err(Error::input(why));
            }
            gates.finish()?;
        }
        if container.has(LABELS) {
            let (mut labels, _) = container.section(LABELS, "the section of labels")?;
            labels.bytes(8 * u64::from(wires))?;
            labels.finish()?;
        }
        let (section, range) = container.section(CONSTRAINTS, "the section of constraints")?;
        let mut scan = Scan { section, prime, wires, width, words: 0, widened: Vec::new() };
        // An empty row has 12 bytes, so a false count reserves no more than the file could need.
        let mut starts = Vec::with_capacity((count as usize).min(range.len() / 12) + 1);
        starts.push(0);
        for row in 0..count {
            let scanned = (0..3).try_for_each(|_| scan.combination());
            scanned.map_err(|error| error.at(format!("row {row}")))?;
            starts.push(scan.words);
        }
        scan.section.finish()?;
        let rows =
            if width == ELEMENT_BYTES { file.slice(range) } else { Buffer::from_vec(scan.widened) };
        Ok(Self { prime, wires, rows, starts: Buffer::from_vec(starts), names: None })
    }

    /// The prime of its field.
    pub fn prime(&self) -> &Prime {
        &self.prime
    }

    /// The number of rows.
    pub fn constraints(&self) -> u64 {
        self.starts().len() as u64 - 1
    }

    pub(in crate::field) fn starts(&self) -> &[u64] {
        bytemuck::cast_slice(self.starts.host_bytes())
    }

    /// The wires in `row`, in rising order, without the constant 1.
    ///
    /// # Panics
    /// If there is no such row.
    pub fn wires_in(&self, row: u64) -> Vec<u32> {
        let rows = InMemory { rows: self.rows.host_bytes(), witness: &[] };
        let (starts, mut wires) = (&self.starts()[..self.starts().len() - 1], Vec::new());
        rows.for_each_wire(starts[row as usize], |wire| wires.push(wire));
        wires.retain(|&wire| wire != 0);
        wires.sort_unstable();
        wires.dedup();
        wires
    }

    /// The names of those wires. One that has none is called `w[N]`.
    pub fn signals_in(&self, row: u64) -> Vec<String> {
        let name = |wire| self.names.as_ref().and_then(|names| names.get(&wire)).cloned();
        let wires = self.wires_in(row).into_iter();
        wires.map(|wire| name(wire).unwrap_or_else(|| format!("w[{wire}]"))).collect()
    }
}

struct Scan<'a> {
    section: Reader<'a>,
    prime: Prime,
    wires: u32,
    width: usize,
    /// The length of the rows so far, once their coefficients have 32 bytes.
    words: u64,
    /// Those rows, if the file's coefficients are narrower.
    widened: Vec<u8>,
}

impl Scan<'_> {
    fn combination(&mut self) -> Result<()> {
        let (count, term_bytes) = (self.section.u32()?, 4 + self.width);
        let terms = self.section.bytes(u64::from(count) * term_bytes as u64)?;
        let is_narrow = self.width < ELEMENT_BYTES;
        if is_narrow {
            self.widened.extend(count.to_le_bytes());
        }
        for term in 0..count as usize {
            let (wire, coefficient) = terms[term * term_bytes..][..term_bytes].split_at(4);
            let (number, coefficient) =
                (bytemuck::pod_read_unaligned::<u32>(wire), number::widen(coefficient));
            if number >= self.wires {
                let why = format!("it names wire {number}, and there are {} wires", self.wires);
                return Err(Error::input(why));
            }
            if !self.prime.0.holds(coefficient) {
                return Err(Error::input("a coefficient is not below the prime"));
            }
            if is_narrow {
                self.widened.extend(wire.iter().chain(&coefficient.to_le_bytes()));
            }
        }
        self.words += 1 + u64::from(count) * TERM_WORDS;
        Ok(())
    }
}

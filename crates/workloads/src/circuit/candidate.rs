//! A circuit that is ready to run, and where one comes from.

use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gpupool_runtime::{Error, Result, folders};
use serde::{Deserialize, Serialize};

use super::compile::{Compiled, Listing, compile};
use super::op::Op;
use super::{files, official};
use crate::shake::Shake;

/// A circuit that has been read and compiled. Clones share it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Circuit(Arc<Contents>);

#[derive(Serialize, Deserialize)]
struct Contents {
    name: String,
    ops: u64,
    compiled: Compiled,
    /// The stream of the official evaluation, if it was read for that.
    official: Option<Shake>,
    digest: [u8; 32],
}

impl Circuit {
    /// Reads a `.kmx`, `.kmb` or `ops.bin` file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Candidate::from(path.as_ref()).load(false, &|| false)
    }

    /// Compiles `ops`.
    pub fn from_ops(name: impl Into<String>, ops: impl IntoIterator<Item = Op>) -> Result<Self> {
        let (mut listing, mut count) = (Listing::default(), 0);
        for op in ops {
            let listed = op.validate().and_then(|()| listing.push(&op));
            listed.map_err(|why| why.at(format!("op {count}")))?;
            count += 1;
        }
        Self::new(name.into(), count, listing, None)
    }

    fn new(name: String, ops: u64, listing: Listing, official: Option<Shake>) -> Result<Self> {
        let (listed_bytes, digest) = (listing.bytes(), listing.digest());
        let compiled = compile(listing)?;
        let (steps, slots) = (compiled.program.steps(), compiled.program.slots);
        tracing::debug!(name, ops, listed_bytes, steps, slots, "compiled");
        Ok(Self(Arc::new(Contents { name, ops, compiled, official, digest })))
    }

    /// What results call it.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The ops of its file.
    pub fn ops(&self) -> u64 {
        self.0.ops
    }

    /// The highest number of a qubit in its file, plus one.
    pub fn qubits(&self) -> u64 {
        self.0.compiled.qubits.into()
    }

    /// The width of each register.
    pub fn widths(&self) -> Vec<u32> {
        self.0.compiled.registers.iter().map(|register| register.width).collect()
    }

    /// How many booleans a shot holds at once, after renumbering.
    pub fn state_bits(&self) -> u32 {
        self.0.compiled.program.slots
    }

    pub(super) fn compiled(&self) -> &Compiled {
        &self.0.compiled
    }

    pub(super) fn official(&self) -> Option<&Shake> {
        self.0.official.as_ref()
    }

    /// All that decides what is found of it. That leaves out the gates that are known to be active.
    pub(super) fn fingerprint(&self) -> impl Serialize {
        let Contents { compiled, official, digest, .. } = &*self.0;
        (digest, official, compiled.program.toffoli, compiled.program.clifford)
    }
}

/// A circuit to simulate.
#[derive(Clone)]
pub enum Candidate {
    /// A file.
    File(PathBuf),
    /// What to call it, and the contents of a file.
    Bytes(String, Arc<[u8]>),
    /// One that has been read already.
    Circuit(Circuit),
}

impl Candidate {
    /// What results call it.
    pub fn name(&self) -> String {
        match self {
            Self::File(path) => path.display().to_string(),
            Self::Bytes(name, _) => name.clone(),
            Self::Circuit(circuit) => circuit.name().into(),
        }
    }

    pub(super) fn path(&self) -> Option<&Path> {
        if let Self::File(path) = self { Some(path) } else { None }
    }

    fn try_load(&self, official: bool, stop: &dyn Fn() -> bool) -> Result<Circuit> {
        match self {
            Self::Circuit(circuit) => return Ok(circuit.clone()),
            // The hash starts with the count of the ops, and a pipe cannot be read twice.
            Self::File(path) if official && (path == "-" || !path.is_file()) => {
                let mut bytes = Vec::new();
                self.open()?.read_to_end(&mut bytes)?;
                return Self::Bytes(self.name(), bytes.into()).try_load(official, stop);
            }
            _ => {}
        }
        let (mut listing, mut count) = (Listing::default(), 0u32);
        let mut list = |op: &Op| {
            count = count.wrapping_add(1);
            if count.is_multiple_of(1 << 18) && stop() {
                Err(Error::interrupted())
            } else {
                listing.push(op)
            }
        };
        let (ops, stream) = match official {
            true => {
                official::read(&|| self.open(), list).map(|(ops, stream)| (ops, Some(stream)))?
            }
            false => (files::read(&mut *self.open()?, &mut list)?, None),
        };
        if count == 0 {
            return Err(Error::input("the file has no ops"));
        }
        Circuit::new(self.name(), ops, listing, stream)
    }

    /// Reads and compiles it, unless it is to `stop`. One that is read for the `official`
    /// evaluation can have any other too.
    pub fn load(&self, official: bool, stop: &dyn Fn() -> bool) -> Result<Circuit> {
        self.try_load(official, stop).map_err(|why| why.in_file(self.name()))
    }

    fn open(&self) -> Result<Box<files::Input<'_>>> {
        Ok(match self {
            Self::File(path) => {
                Box::new(BufReader::with_capacity(1 << 16, folders::open_input(path)?))
            }
            Self::Bytes(_, bytes) => Box::new(&**bytes),
            Self::Circuit(_) => Box::new(std::io::empty()),
        })
    }
}

impl<P: AsRef<Path> + ?Sized> From<&P> for Candidate {
    fn from(path: &P) -> Self {
        Self::File(path.as_ref().into())
    }
}

impl From<PathBuf> for Candidate {
    fn from(path: PathBuf) -> Self {
        Self::File(path)
    }
}

impl From<Circuit> for Candidate {
    fn from(circuit: Circuit) -> Self {
        Self::Circuit(circuit)
    }
}

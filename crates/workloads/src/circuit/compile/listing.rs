//! A circuit's ops in compact form: a byte for the gate, and mostly two for each operand.

use gpupool_runtime::{Error, Result, wire};
use serde::Serialize;

use super::wires::Wires;
use crate::circuit::op::{ABSENT, Gate, Op};

const MOST_REGISTERS: u32 = 1 << 16;
const MOST_PLACES: usize = 1 << 20;

/// Marks a gate that has a condition of its own.
pub const CONDITIONAL: u8 = 0x80;

/// A place of a register, by its wire's number.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
pub enum Place {
    Qubit(u32),
    Bit(u32),
}

impl Place {
    pub fn qubit(self) -> Option<u32> {
        if let Self::Qubit(wire) = self { Some(wire) } else { None }
    }

    pub fn bit(self) -> Option<u32> {
        if let Self::Bit(wire) = self { Some(wire) } else { None }
    }
}

/// Ops as they are read.
#[derive(Default)]
pub struct Listing {
    /// Only those that act.
    pub(super) gates: Vec<u8>,
    pub(super) qubits: Wires,
    /// An op's condition comes before its target.
    pub(super) bits: Wires,
    pub(super) angles: Vec<u128>,
    pub(super) registers: Vec<Vec<Place>>,
    /// The highest id of a qubit, plus one.
    pub(super) qubit_count: u32,
    places: usize,
    depth: u64,
}

impl Listing {
    /// Adds an op that is valid.
    #[inline]
    pub fn push(&mut self, op: &Op) -> Result<()> {
        self.qubit_count =
            op.qubits.iter().fold(self.qubit_count, |end, id| id.wrapping_add(1).max(end));
        match op.gate {
            Gate::Register | Gate::AppendToRegister | Gate::DebugPrint | Gate::InfoTag => {
                return self.declare(op);
            }
            Gate::PushCondition => self.depth += 1,
            Gate::PopCondition => self.depth = self.depth.saturating_sub(1),
            Gate::ZPow => self.angles.push(op.angle),
            _ => {}
        }
        let is_conditional = op.condition != ABSENT;
        self.gates.push(op.gate as u8 | if is_conditional { CONDITIONAL } else { 0 });
        if is_conditional {
            self.bits.mention(op.condition, false)?;
        }
        if op.gate.writes_bit() {
            let overwrites = op.gate != Gate::BitInvert && !is_conditional && self.depth == 0;
            self.bits.mention(op.bit, overwrites)?;
        }
        op.qubits[3 - op.gate.qubits()..].iter().try_for_each(|&id| self.qubits.mention(id, false))
    }

    fn declare(&mut self, op: &Op) -> Result<()> {
        if op.register == ABSENT {
            return Ok(());
        }
        if op.register >= MOST_REGISTERS {
            return Err(Error::input(format!("registers go up to r{}", MOST_REGISTERS - 1)));
        }
        self.registers.resize(self.registers.len().max(op.register as usize + 1), Vec::new());
        if op.gate == Gate::AppendToRegister {
            self.places += 1;
            if self.places > MOST_PLACES {
                return Err(Error::input(format!(
                    "the registers have more than {MOST_PLACES} places"
                )));
            }
            self.registers[op.register as usize].push(match op.bit {
                ABSENT => Place::Qubit(self.qubits.number(op.qubits[2])?),
                bit => Place::Bit(self.bits.number(bit)?),
            });
        }
        Ok(())
    }

    fn arrays(&self) -> [&[u8]; 4] {
        [&self.gates, self.qubits.bytes(), self.bits.bytes(), bytemuck::cast_slice(&self.angles)]
    }

    /// The memory that the ops take.
    pub fn bytes(&self) -> usize {
        self.arrays().iter().map(|array| array.len()).sum()
    }

    /// A hash of what the circuit does. Checkpoints hold it, so the arrays are a stored format.
    pub fn digest(&self) -> [u8; 32] {
        let hashes: [[u8; 32]; 4] = self.arrays().map(|array| blake3::hash(array).into());
        blake3::hash(&wire::encode(&(hashes, &self.registers))).into()
    }
}

#[test]
fn an_op_takes_under_12_bytes() {
    let mut listing = Listing::default();
    for id in 0..100_000 {
        let qubits = [0, 1, 2].map(|step| 1_000_000 * ((id + step) % 4000));
        listing.push(&Op { condition: 40_000 * id, ..Op::new(Gate::Ccx, &qubits) }).unwrap();
    }
    assert!((1_000_000..=1_100_000).contains(&listing.bytes()));
}

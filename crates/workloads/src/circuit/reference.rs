//! A plain simulator of one shot, which judges the compiler and both fast paths.

use std::collections::HashMap;

use gpupool_kernels::circuit::planes::Purpose;
use gpupool_kernels::threefry::threefry;
use num_bigint::BigUint;

use super::op::{ABSENT, Gate, Op};

/// How a shot ends.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Ending {
    /// Each register's value.
    pub outputs: Vec<BigUint>,
    /// In units of 2^-128 of a turn.
    pub phase: u128,
    /// Whether a qubit outside the registers is true.
    pub dirty: bool,
    /// The Toffoli gates that were active.
    pub toffoli: u64,
    /// The Clifford gates and measurements that were active.
    pub clifford: u64,
}

/// A qubit, as `('q', id)`, or a bit.
type Wire = (char, u32);

fn registers(ops: &[Op]) -> Vec<Vec<Wire>> {
    let mut registers = Vec::new();
    for op in ops.iter().filter(|op| op.register != ABSENT) {
        registers.resize(registers.len().max(op.register as usize + 1), Vec::new());
        if op.gate == Gate::AppendToRegister {
            let wire = if op.bit == ABSENT { ('q', op.qubits[2]) } else { ('b', op.bit) };
            registers[op.register as usize].push(wire);
        }
    }
    registers
}

/// Bit `index` of one of the generator's streams, in one shot.
fn random(seed: u64, shot: u64, purpose: Purpose, register: u32, index: u64) -> bool {
    let key = [seed as u32, (seed >> 32) as u32, purpose as u32, 0];
    let counter = [(shot / 32) as u32, (shot >> 37) as u32, (index / 4) as u32, register];
    threefry(key, counter)[index as usize % 4] >> (shot % 32) & 1 == 1
}

/// The inputs that the generator gives a shot, if nothing bounds them.
pub fn inputs(ops: &[Op], seed: u64, shot: u64) -> Vec<BigUint> {
    let value = |(wires, register): (&Vec<Wire>, u32)| {
        number(
            (0..wires.len() as u64)
                .map(|place| random(seed, shot, Purpose::Input, register, place)),
        )
    };
    registers(ops).iter().zip(0..).map(value).collect()
}

fn number(bits: impl DoubleEndedIterator<Item = bool>) -> BigUint {
    bits.rfold(BigUint::ZERO, |high, bit| (high << 1u8) + u8::from(bit))
}

/// Runs a shot on `inputs`, with the measurements that the generator gives it.
pub fn run(ops: &[Op], inputs: &[BigUint], seed: u64, shot: u64) -> Ending {
    const HALF_TURN: u128 = 1 << 127;
    let (registers, mut wires) = (registers(ops), HashMap::<Wire, bool>::new());
    for (register, input) in registers.iter().zip(inputs) {
        wires.extend(register.iter().zip(0..).map(|(&wire, place)| (wire, input.bit(place))));
    }
    let (mut ending, mut stack, mut measurements) = (Ending::default(), Vec::new(), 0);
    for op in ops {
        let ([c2, c1, t], b) = (op.qubits.map(|id| ('q', id)), ('b', op.bit));
        // An operand that is left out counts as true.
        let get = |wire: Wire| wire.1 == ABSENT || wires.get(&wire) == Some(&true);
        let (condition, controls, target, bit) =
            (get(('b', op.condition)), get(c2) && get(c1), get(t), get(b));
        let measures = matches!(op.gate, Gate::R | Gate::Hmr);
        let m = measures && random(seed, shot, Purpose::Measurement, 0, measurements);
        measurements += u64::from(measures);
        match op.gate {
            Gate::PushCondition => stack.push(condition),
            Gate::PopCondition => drop(stack.pop()),
            _ if !condition || stack.contains(&false) => continue,
            Gate::X | Gate::Cx | Gate::Ccx => drop(wires.insert(t, target ^ controls)),
            Gate::Neg | Gate::Z | Gate::Cz | Gate::Ccz => {
                ending.phase ^= HALF_TURN * u128::from(target && controls)
            }
            Gate::ZPow => ending.phase = ending.phase.wrapping_add(op.angle * u128::from(target)),
            Gate::Swap => wires.extend([(t, controls), (c1, target)]),
            Gate::R | Gate::Hmr => {
                ending.phase ^= HALF_TURN * u128::from(target && m);
                wires.extend([(t, false), (b, m)]);
            }
            Gate::BitInvert => drop(wires.insert(b, !bit)),
            Gate::BitStore0 | Gate::BitStore1 => drop(wires.insert(b, op.gate == Gate::BitStore1)),
            Gate::Register | Gate::AppendToRegister | Gate::DebugPrint | Gate::InfoTag => {}
        }
        ending.toffoli += u64::from(matches!(op.gate, Gate::Ccx | Gate::Ccz));
        ending.clifford +=
            u64::from(measures || matches!(op.gate, Gate::Cx | Gate::Cz | Gate::Swap));
    }
    let value = |register: &Vec<Wire>| number(register.iter().map(|wire| wires[wire]));
    ending.outputs = registers.iter().map(value).collect();
    registers.concat().iter().for_each(|wire| _ = wires.remove(wire));
    ending.dirty = wires.iter().any(|(wire, &value)| wire.0 == 'q' && value);
    ending
}

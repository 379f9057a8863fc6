//! Turns ops into steps of one shape, on slots that are reused as lifetimes end.
//!
//! Conditions become operands, so the stack is gone at run time. What is known in every shot is
//! folded: a reset qubit takes no slot, and a swap takes no step.

mod emitter;
mod listing;
mod program;
mod wires;

use std::collections::HashSet;

pub use emitter::{Emitter, fold};
use gpupool_kernels::circuit::task::{FIRST_INPUT, ONE, Register, ZERO};
use gpupool_runtime::{Error, Result};
pub use listing::Listing;
use listing::{CONDITIONAL, Place};
pub use program::{Placer, Program};
use serde::{Deserialize, Serialize};

use super::op::Gate;

/// The bits of the phase that count. Angles are rounded, so a sum of them may miss 0 by a little.
pub const PHASE_BITS: usize = 64;

/// A register, as far as checks care.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shape {
    pub width: u32,
    /// How many of its places are qubits.
    pub qubits: u32,
}

/// All that is needed to run a circuit.
#[derive(Serialize, Deserialize)]
pub struct Compiled {
    pub program: Program,
    pub registers: Vec<Shape>,
    /// Whether any qubit or bit has two places.
    pub overlaps: bool,
    /// As the file numbers them, gaps included.
    pub qubits: u32,
    pub measurements: u64,
}

/// Where the planes of registers of these shapes lie.
pub fn layout(shapes: &[Shape]) -> Vec<Register> {
    let place = |end: &mut u32, shape: &Shape| {
        *end += shape.width;
        Some(Register { start: *end - shape.width, width: shape.width })
    };
    shapes.iter().scan(0, place).collect()
}

/// What each wire holds at one point of the circuit.
struct Compiler {
    emitter: Emitter,
    qubits: Vec<u32>,
    bits: Vec<u32>,
    /// Each entry is the AND of the conditions up to it.
    stack: Vec<u32>,
    /// An angle, whose highest bit is half a turn.
    phase: [u32; 128],
    dirty: u32,
    measurements: u64,
}

pub fn compile(listing: Listing) -> Result<Compiled> {
    let Listing { gates, qubits, bits, angles, registers, qubit_count, .. } = listing;
    let places = registers.concat();
    let mut compiler = Compiler {
        emitter: Emitter::new(places.len() as u32),
        qubits: vec![ZERO; qubits.count as usize],
        bits: vec![ZERO; bits.count as usize],
        stack: Vec::new(),
        phase: [ZERO; 128],
        dirty: ZERO,
        measurements: 0,
    };
    for (&place, input) in places.iter().zip(FIRST_INPUT..) {
        compiler.assign(place, input);
    }
    let kept = |wire: fn(&Place) -> Option<u32>| places.iter().filter_map(wire);
    let mut qubits = qubits.lifetimes(kept(|place| place.qubit()));
    let mut bits = bits.lifetimes(kept(|place| place.bit()));

    let (mut angles, mut toffolis) = (angles.into_iter(), 0);
    for block in gates.chunks(1 << 16) {
        for &code in block {
            let gate = Gate::from_code((code & !CONDITIONAL).into()).unwrap_or(Gate::ZPow);
            let condition = (code & CONDITIONAL != 0).then(|| bits.next()).flatten();
            let bit = gate.writes_bit().then(|| bits.next()).flatten();
            let mut next =
                |is_there: bool| is_there.then(|| qubits.next()).flatten().unwrap_or_default();
            let count = gate.qubits();
            let (c2, c1, t) = (next(count > 2), next(count > 1), next(count > 0));
            let angle = (gate == Gate::ZPow).then(|| angles.next()).flatten();
            let active = compiler.active(condition);
            let wires = [c2.0 as usize, c1.0 as usize, t.0 as usize];
            compiler.apply(gate, active, wires, bit.unwrap_or_default().0, angle.unwrap_or(0));
            compiler.emitter.release(active);
            if c2.1 | c1.1 | t.1 | bit.is_some() {
                compiler.retire(&[c2, c1, t], bit);
            }
            toffolis += u64::from(count == 3);
        }
        compiler.emitter.check_size()?;
    }
    if toffolis * u64::from(qubit_count) > 1 << 53 {
        return Err(Error::input("its Toffoli gates times its qubits are more than 2^53"));
    }

    let mut outputs: Vec<u32> = places.iter().map(|&place| *compiler.wire(place)).collect();
    outputs.extend([compiler.has_phase(), compiler.dirty]);
    let shape = |places: &Vec<Place>| Shape {
        width: places.len() as u32,
        qubits: places.iter().filter_map(|place| place.qubit()).count() as u32,
    };
    Ok(Compiled {
        program: compiler.emitter.finish(outputs)?,
        registers: registers.iter().map(shape).collect(),
        overlaps: places.iter().collect::<HashSet<_>>().len() < places.len(),
        qubits: qubit_count,
        measurements: compiler.measurements,
    })
}

impl Compiler {
    fn wire(&mut self, place: Place) -> &mut u32 {
        match place {
            Place::Qubit(wire) => &mut self.qubits[wire as usize],
            Place::Bit(wire) => &mut self.bits[wire as usize],
        }
    }

    /// Hands a hold on `value` to a wire.
    fn assign(&mut self, place: Place, value: u32) {
        let old = std::mem::replace(self.wire(place), value);
        self.emitter.release(old);
    }

    /// A hold on whether an op with this condition of its own is active.
    #[inline]
    fn active(&mut self, condition: Option<(u32, bool)>) -> u32 {
        let top = self.stack.last().copied().unwrap_or(ONE);
        let Some((bit, is_last)) = condition else { return self.emitter.hold(top) };
        let active = self.emitter.and(top, self.bits[bit as usize]);
        if is_last {
            self.assign(Place::Bit(bit), ZERO);
        }
        active
    }

    #[inline]
    fn apply(&mut self, gate: Gate, active: u32, [c2, c1, t]: [usize; 3], bit: u32, angle: u128) {
        if matches!(
            gate,
            Gate::Cx | Gate::Cz | Gate::Swap | Gate::R | Gate::Hmr | Gate::Ccx | Gate::Ccz
        ) {
            self.emitter.tally(active, gate.qubits() == 3);
        }
        let (emitter, q, flip) = (&mut self.emitter, &mut self.qubits, &mut self.phase[127]);
        match gate {
            Gate::X => q[t] = emitter.update(q[t], ONE, active),
            Gate::Cx => q[t] = emitter.update(q[t], q[c1], active),
            Gate::Ccx => q[t] = toggle(emitter, q[t], [q[c2], q[c1], active]),
            Gate::Neg => *flip = emitter.update(*flip, ONE, active),
            Gate::Z => *flip = emitter.update(*flip, q[t], active),
            Gate::Cz => *flip = toggle(emitter, *flip, [q[c1], q[t], active]),
            Gate::Ccz => {
                let control = emitter.and(q[c2], active);
                *flip = toggle(emitter, *flip, [q[c1], q[t], control]);
                emitter.release(control);
            }
            Gate::Swap if active == ONE => q.swap(c1, t),
            Gate::Swap => {
                q[t] = emitter.update(q[t], q[c1], ONE);
                q[c1] = emitter.update(q[c1], q[t], active);
                q[t] = emitter.update(q[t], q[c1], ONE);
            }
            Gate::R | Gate::Hmr => self.measure(t, active, (gate == Gate::Hmr).then_some(bit)),
            Gate::BitInvert => {
                self.bits[bit as usize] = emitter.update(self.bits[bit as usize], ONE, active);
            }
            Gate::BitStore0 => self.store(bit, ZERO, active),
            Gate::BitStore1 => self.store(bit, ONE, active),
            Gate::PushCondition => self.stack.push(emitter.hold(active)),
            Gate::PopCondition => emitter.release(self.stack.pop().unwrap_or(ONE)),
            Gate::ZPow => self.rotate(t, active, angle),
            Gate::Register | Gate::AppendToRegister | Gate::DebugPrint | Gate::InfoTag => {}
        }
    }

    fn measure(&mut self, qubit: usize, active: u32, bit: Option<u32>) {
        let (value, number) = (self.qubits[qubit], self.measurements);
        self.measurements += 1;
        if value == ZERO && bit.is_none() {
            return;
        }
        let random = self.emitter.draw(number);
        self.phase[127] = toggle(&mut self.emitter, self.phase[127], [value, random, active]);
        self.qubits[qubit] = self.emitter.update(value, value, active);
        if let Some(bit) = bit {
            self.store(bit, random, active);
        }
        self.emitter.release(random);
    }

    fn store(&mut self, bit: u32, value: u32, active: u32) {
        let old = self.bits[bit as usize];
        let cleared = self.emitter.update(old, old, active);
        self.bits[bit as usize] = self.emitter.update(cleared, value, active);
    }

    /// Adds `angle` to the phase where the qubit is true.
    fn rotate(&mut self, qubit: usize, active: u32, angle: u128) {
        let emitter = &mut self.emitter;
        let (control, mut carry) = (emitter.and(self.qubits[qubit], active), ZERO);
        for (place, digit) in self.phase.iter_mut().enumerate().skip(angle.trailing_zeros() as _) {
            // A carry is true only where the control is, so at most one of them changes this place.
            let (change, sure) = match angle >> place & 1 {
                0 => (carry, ZERO),
                _ => (emitter.hold(control), carry),
            };
            let change = emitter.update(change, sure, ONE);
            carry = emitter.update(sure, *digit, change);
            *digit = emitter.update(*digit, change, ONE);
            emitter.release(change);
        }
        emitter.release(carry);
        emitter.release(control);
    }

    /// Frees the wires that an op was the last to use. An ancilla is checked at that point.
    #[inline]
    fn retire(&mut self, qubits: &[(u32, bool); 3], bit: Option<(u32, bool)>) {
        for &(qubit, _) in qubits.iter().filter(|&&(_, is_last)| is_last) {
            self.dirty = self.emitter.or(self.dirty, self.qubits[qubit as usize]);
            self.assign(Place::Qubit(qubit), ZERO);
        }
        if let Some((bit, true)) = bit {
            self.assign(Place::Bit(bit), ZERO);
        }
    }

    /// Whether the high bits of the phase are neither all zeros nor all ones.
    fn has_phase(&mut self) -> u32 {
        if self.phase[..127].iter().all(|&digit| digit == ZERO) {
            return self.phase[127];
        }
        let mut differs = ZERO;
        for place in 128 - PHASE_BITS..127 {
            let change = self.emitter.update(self.phase[place], self.phase[127], ONE);
            differs = self.emitter.or(differs, change);
            self.emitter.release(change);
        }
        differs
    }
}

/// Trades a hold on `target` for one on it, flipped where all of `controls` are true.
#[inline]
fn toggle(emitter: &mut Emitter, target: u32, [a, b, c]: [u32; 3]) -> u32 {
    let both = emitter.and(b, c);
    let toggled = emitter.update(target, a, both);
    emitter.release(both);
    toggled
}

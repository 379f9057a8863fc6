//! Circuits as lists of gates that can be undone, on ancillas that are borrowed and given back.

use std::ops::Range;

use crate::circuit::op::{ABSENT, Gate, Op};

/// How an AND is taken back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Uncompute {
    /// By measuring it, which takes no Toffoli gate. Adders are Gidney's, with an ancilla for each bit.
    #[default]
    Measured,
    /// By a second Toffoli gate. Adders are Cuccaro's, with one ancilla.
    Unitary,
}

/// The last qubit of each is its target.
#[derive(Clone, Copy)]
pub enum Move {
    X(u32),
    Cx(u32, u32),
    Ccx(u32, u32, u32),
    Swap(u32, u32),
    /// On a target that is 0.
    And(u32, u32, u32),
    /// On a target that is the AND of the others.
    Unand(u32, u32, u32),
    /// Flips a qubit if a bit is true.
    Load(u32, u32),
    /// Any other gate, with its qubit and its bit. It is never undone.
    Other(Gate, u32, u32),
}

impl Move {
    fn inverse(self) -> Self {
        match self {
            Self::And(a, b, t) => Self::Unand(a, b, t),
            Self::Unand(a, b, t) => Self::And(a, b, t),
            own_inverse => own_inverse,
        }
    }
}

pub struct Builder {
    pub uncompute: Uncompute,
    pub moves: Vec<Move>,
    declarations: Vec<Op>,
    registers: u32,
    /// The qubits and bits that are in use.
    qubits: u32,
    bits: u32,
}

impl Builder {
    pub fn new(uncompute: Uncompute) -> Self {
        Self {
            uncompute,
            moves: Vec::new(),
            declarations: Vec::new(),
            registers: 0,
            qubits: 0,
            bits: 0,
        }
    }

    pub fn qubits(&mut self, count: usize) -> Vec<u32> {
        self.qubits += count as u32;
        (self.qubits - count as u32..self.qubits).collect()
    }

    pub fn bits(&mut self, count: usize) -> Vec<u32> {
        self.bits += count as u32;
        (self.bits - count as u32..self.bits).collect()
    }

    pub fn register(&mut self, width: usize, is_classical: bool) -> Vec<u32> {
        let wires = if is_classical { self.bits(width) } else { self.qubits(width) };
        for &wire in &wires {
            let (qubit, bit) = if is_classical { (ABSENT, wire) } else { (wire, ABSENT) };
            let op = Op::new(Gate::AppendToRegister, &[qubit]);
            self.declarations.push(Op { bit, register: self.registers, ..op });
        }
        self.registers += 1;
        wires
    }

    /// Lends `body` ancillas, which it must leave at 0.
    pub fn borrow(&mut self, count: usize, body: impl FnOnce(&mut Self, &[u32])) {
        let ancillas = self.qubits(count);
        body(self, &ancillas);
        self.qubits -= count as u32;
    }

    pub fn extend(&mut self, moves: impl IntoIterator<Item = Move>) {
        self.moves.extend(moves);
    }

    /// XORs `from` into `to`.
    pub fn copy(&mut self, from: &[u32], to: &[u32]) {
        self.extend(from.iter().zip(to).map(|(&from, &to)| Move::Cx(from, to)));
    }

    /// Does what undoes `body`.
    pub fn backward(&mut self, body: impl FnOnce(&mut Self)) {
        let start = self.moves.len();
        body(self);
        self.moves[start..].reverse();
        self.moves[start..].iter_mut().for_each(|it| *it = it.inverse());
    }

    /// Does `outer`, then `inner`, then undoes `outer`.
    pub fn around(&mut self, outer: impl FnOnce(&mut Self), inner: impl FnOnce(&mut Self)) {
        let start = self.moves.len();
        outer(self);
        let done = start..self.moves.len();
        inner(self);
        self.undo(done);
    }

    fn undo(&mut self, moves: Range<usize>) {
        self.backward(|this| this.moves.extend_from_within(moves));
    }

    fn toffolis(&self, it: Move) -> u64 {
        let is_unitary = self.uncompute == Uncompute::Unitary;
        u64::from(
            matches!(it, Move::Ccx(..) | Move::And(..))
                || is_unitary && matches!(it, Move::Unand(..)),
        )
    }

    /// Does and undoes stretches of the circuit so far, until it has as many Toffoli gates as it can
    /// without passing `wanted`.
    pub fn pad(&mut self, wanted: u64) {
        let (own, mut count) =
            (self.moves.len(), self.moves.iter().map(|&it| self.toffolis(it)).sum::<u64>());
        loop {
            let (before, mut end) = (count, 0);
            while end < own {
                let both_ways =
                    self.toffolis(self.moves[end]) + self.toffolis(self.moves[end].inverse());
                if count + both_ways > wanted {
                    break;
                }
                (count, end) = (count + both_ways, end + 1);
            }
            if count == before {
                return;
            }
            self.moves.extend_from_within(..end);
            self.undo(0..end);
        }
    }

    pub fn ops(&self) -> impl Iterator<Item = Op> {
        let mut next_bit = self.bits;
        let lower = move |&it: &Move| {
            let one = |op: Op| [Some(op), None, None, None];
            let when = |condition: u32, op: Op| Op { condition, ..op };
            match it {
                Move::X(t) => one(Op::new(Gate::X, &[t])),
                Move::Cx(c, t) => one(Op::new(Gate::Cx, &[c, t])),
                Move::Swap(c, t) => one(Op::new(Gate::Swap, &[c, t])),
                Move::Load(bit, t) => one(when(bit, Op::new(Gate::X, &[t]))),
                Move::Unand(a, b, t) if self.uncompute == Uncompute::Measured => {
                    let bit = next_bit;
                    next_bit += 1;
                    let (push, pop) =
                        (Op::new(Gate::PushCondition, &[]), Op::new(Gate::PopCondition, &[]));
                    [
                        Op { bit, ..Op::new(Gate::Hmr, &[t]) },
                        when(bit, push),
                        Op::new(Gate::Cz, &[a, b]),
                        pop,
                    ]
                    .map(Some)
                }
                Move::Ccx(a, b, t) | Move::And(a, b, t) | Move::Unand(a, b, t) => {
                    one(Op::new(Gate::Ccx, &[a, b, t]))
                }
                Move::Other(gate, t, bit) if gate.writes_bit() => {
                    one(Op { bit, ..Op::new(gate, &[t]) })
                }
                Move::Other(gate, t, bit) => one(when(bit, Op::new(gate, &[t]))),
            }
        };
        self.declarations.iter().copied().chain(self.moves.iter().flat_map(lower).flatten())
    }
}

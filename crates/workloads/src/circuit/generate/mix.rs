//! A circuit that is shaped like an entry of the ecdsa.fail challenge, but whose result is simple.
//!
//! It has such an entry's registers, shares of gates, live state and long chains of dependent gates.
//! Each round adds r1 to r0, then scrambles all the qubits and unscrambles them.

use super::builder::Builder;
use super::builder::Move::{self, Ccx, Cx, Load, Other, Swap, X};
use crate::circuit::op::{ABSENT, Gate};

const WIDTH: usize = 256;
const QUBITS: usize = 1150;

/// Bits that are measured at the start and used at the end.
const LASTING_BITS: usize = 1064;

/// The rounds that make 9 million ops.
pub const ROUNDS: u32 = 2060;

// What a round has, on its way into the scramble.
const ANCILLAS: usize = 242;
const TOFFOLIS: usize = 183;
const CNOTS: usize = 227;
const NOTS: usize = 160;
const SWAPS: usize = 69;

/// Toffoli gates that act only if a bit is true.
const CONDITIONAL: usize = 24;

pub fn build(circuit: &mut Builder, rounds: u32) {
    let [x, y, x_bits, y_bits] =
        [false, false, true, true].map(|classical| circuit.register(WIDTH, classical));
    let (held, lasting) = (circuit.qubits(QUBITS - 3 * WIDTH + 1), circuit.bits(LASTING_BITS));
    // r1 comes back as it is, so the phase of measuring a copy of it can be mended at the end.
    let measured = || y.iter().cycle().zip(&lasting);
    circuit.extend(
        measured().flat_map(|(&qubit, &bit)| [Cx(qubit, held[0]), Other(Gate::Hmr, held[0], bit)]),
    );

    let (mut random, wires) = (fastrand::Rng::with_seed(0), [&*x, &y, &held].concat());
    let load = |this: &mut Builder| {
        this.extend(
            x_bits
                .iter()
                .chain(&y_bits)
                .zip(held.iter().cycle())
                .map(|(&bit, &qubit)| Load(bit, qubit)),
        );
    };
    circuit.around(load, |this| {
        for round in 0..rounds as usize {
            this.add(&y, &x);
            this.borrow(ANCILLAS, |this, ancillas| {
                let scramble = scramble(&mut random, &wires, ancillas);
                this.around(
                    |this| this.extend(scramble),
                    |this| {
                        this.extend([Other(
                            Gate::PushCondition,
                            ABSENT,
                            lasting[round % LASTING_BITS],
                        )]);
                        let ladder = ancillas
                            .windows(3)
                            .take(CONDITIONAL)
                            .map(|it| Ccx(it[0], it[1], it[2]));
                        this.around(|this| this.extend(ladder), |_| {});
                        this.extend([Other(Gate::PopCondition, ABSENT, ABSENT)]);
                    },
                );
                this.extend(ancillas.iter().map(|&qubit| Other(Gate::R, qubit, ABSENT)));
            });
        }
    });
    circuit.extend(measured().map(|(&qubit, &bit)| Other(Gate::Z, qubit, bit)));
}

/// Gates that each use what the last one wrote, and that between them write every ancilla.
fn scramble(random: &mut fastrand::Rng, wires: &[u32], ancillas: &[u32]) -> Vec<Move> {
    let mut kinds = [vec![3; TOFFOLIS], vec![2; CNOTS], vec![1; NOTS], vec![0; SWAPS]].concat();
    random.shuffle(&mut kinds);
    let (mut walk, mut fresh) =
        (wires.iter().cycle().skip(random.usize(..wires.len())), ancillas.iter());
    let mut next = move || walk.next().copied().unwrap_or_default();
    let mut last = next();
    let gate = |kind| {
        let control = last;
        if kind > 1 {
            last = fresh.next().copied().unwrap_or_else(&mut next);
        }
        match kind {
            3 => Ccx(control, next(), last),
            2 => Cx(control, last),
            1 => X(last),
            _ => Swap(next(), last),
        }
    };
    kinds.into_iter().map(gate).collect()
}

//! Circuits for tests, examples and benchmarks.

mod arithmetic;
mod builder;
mod mix;
mod point_adder;

use std::io::{self, Write};

use builder::Builder;
pub use builder::Uncompute;
use gpupool_runtime::{Error, Result};
use num_bigint::BigUint;
pub use point_adder::Inversion;

use super::check::{self, Check, Curve};
use super::{Circuit, Format, Op};
use crate::text::choices;

const WIDEST_ADDER: u32 = 1 << 16;
const MOST_TOFFOLIS: u64 = 1 << 26;

/// A circuit that is right by construction, and the check that shows it.
pub struct Generated {
    builder: Builder,
    check: Check,
    /// Whether all of its gates can be undone.
    is_reversible: bool,
}

impl Generated {
    /// The rounds of [`Generated::mix`] that make 9 million ops.
    pub const MIX_ROUNDS: u32 = mix::ROUNDS;

    /// `r0 += r1`, on registers of this `width`.
    pub fn adder(width: u32, uncompute: Uncompute) -> Result<Self> {
        if !(1..=WIDEST_ADDER).contains(&width) {
            return Err(Error::input(format!(
                "the width must be from 1 to {WIDEST_ADDER}, not {width}"
            )));
        }
        let mut builder = Builder::new(uncompute);
        let [sum, addend] = [(); 2].map(|()| builder.register(width as usize, false));
        builder.add(&addend, &sum);
        Self::expecting(builder, "r0 = r0 + r1")
    }

    /// `r2 += r0 * r1` modulo an odd number, which may be written as `2^255 - 19`.
    pub fn multiplier(modulus: &str, uncompute: Uncompute) -> Result<Self> {
        let fits = |p: &BigUint| p.bit(0) && (2..=256).contains(&p.bits());
        let p = check::constant(modulus)?.to_biguint().filter(fits);
        let p = p.ok_or_else(|| Error::input("the modulus must be odd, and from 3 to 2^256"))?;
        let mut builder = Builder::new(uncompute);
        let [a, b, c] = [(); 3].map(|()| builder.register(p.bits() as usize, false));
        builder.multiply_modulo(&a, &b, &c, &p);
        Self::expecting(builder, &format!("r2 = r2 + r0 * r1 mod {p}"))
    }

    /// Adds the point in the bits of r2 and r3 to that in the qubits of r0 and r1.
    pub fn point_adder(curve: &Curve, inversion: Inversion, uncompute: Uncompute) -> Result<Self> {
        if curve.p.bits() > if inversion == Inversion::Lookup { 16 } else { 32 } {
            return Err(Error::input(
                "p must be below 2^16 for a lookup, and below 2^32 for Fermat",
            ));
        }
        let mut builder = Builder::new(uncompute);
        point_adder::build(&mut builder, curve, inversion);
        Ok(Self { builder, check: Check::PointAdd(curve.clone()), is_reversible: true })
    }

    /// `r0 += rounds * r1`, with the 1,150 qubits, the registers and the mix of gates of an entry of
    /// the ecdsa.fail challenge. A round has about 4,400 ops.
    pub fn mix(rounds: u32) -> Result<Self> {
        if !(1..=1 << 16).contains(&rounds) {
            return Err(Error::input(format!("the rounds must be from 1 to 65536, not {rounds}")));
        }
        let mut builder = Builder::new(Uncompute::Measured);
        mix::build(&mut builder, rounds);
        Self::expecting(builder, &format!("r0 = r0 + {rounds} * r1"))
            .map(|it| Self { is_reversible: false, ..it })
    }

    fn expecting(builder: Builder, expectation: &str) -> Result<Self> {
        Ok(Self { builder, check: Check::Expect(expectation.parse()?), is_reversible: true })
    }

    /// Adds gates that cancel, up to so many Toffoli gates or one fewer.
    pub fn padded(mut self, toffolis: u64) -> Result<Self> {
        if !self.is_reversible || toffolis > MOST_TOFFOLIS {
            return Err(Error::input(format!(
                "only arithmetic can be padded, to at most {MOST_TOFFOLIS} Toffoli gates"
            )));
        }
        self.builder.pad(toffolis);
        Ok(self)
    }

    /// The check that it passes.
    pub fn check(&self) -> &Check {
        &self.check
    }

    /// Its ops.
    pub fn ops(&self) -> impl Iterator<Item = Op> {
        self.builder.ops()
    }

    /// Compiles it.
    pub fn circuit(&self, name: &str) -> Result<Circuit> {
        Circuit::from_ops(name, self.ops())
    }

    /// Writes it as a file.
    pub fn write(&self, format: Format, to: impl Write) -> io::Result<()> {
        format.write(|| self.ops(), to)
    }
}

choices!(Uncompute, "a way to uncompute" { Measured = "measured", Unitary = "unitary" });

choices!(Inversion, "a way to invert" { Lookup = "lookup", Fermat = "fermat" });

/// Random ops of every gate, on `qubits` qubits. Three registers of qubits and bits overlap.
pub fn random_ops(count: usize, qubits: u32, seed: u64) -> Vec<Op> {
    use super::Gate::{self, *};
    let mut random = fastrand::Rng::with_seed(seed);
    let bits = qubits / 2 + 1;
    let place = |random: &mut fastrand::Rng, register| match random.u8(..4) {
        0 => Op { bit: random.u32(..bits), register, ..Op::new(AppendToRegister, &[]) },
        _ => Op { register, ..Op::new(AppendToRegister, &[random.u32(..qubits)]) },
    };
    let mut ops: Vec<Op> = (0..2 * qubits).map(|index| place(&mut random, index % 3)).collect();
    let gates: [Gate; 22] = [
        Neg,
        BitInvert,
        BitStore0,
        BitStore1,
        X,
        X,
        Z,
        Cx,
        Cx,
        Cx,
        Cz,
        Swap,
        R,
        Hmr,
        Hmr,
        Ccx,
        Ccx,
        Ccz,
        PushCondition,
        PopCondition,
        PopCondition,
        ZPow,
    ];
    for _ in 0..count {
        let (gate, first, stride) =
            (gates[random.usize(..gates.len())], random.u32(..qubits), random.u32(1..=qubits / 3));
        let mut op =
            Op::new(gate, &[0, 1, 2].map(|i| (first + i * stride) % qubits)[..gate.qubits()]);
        if gate.writes_bit() {
            op.bit = random.u32(..bits);
        }
        if gate == PushCondition || gate != PopCondition && random.u8(..4) == 0 {
            op.condition = random.u32(..bits);
        }
        // Few angles, and coarse ones, so that some shots end with no phase.
        op.angle = if gate == ZPow { random.u128(..) & (u128::MAX << (126 + seed % 2)) } else { 0 };
        ops.push(op);
    }
    ops
}

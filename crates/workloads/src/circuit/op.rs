//! An op as a file has it, and the rules that it must keep.

use std::fmt;

use gpupool_runtime::{Error, Result};

/// An operand that is left out.
pub const ABSENT: u32 = u32::MAX;

/// What an op does. Up to `DebugPrint`, the values are the codes of `ops.bin`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "they are the format's own names")]
pub enum Gate {
    Neg,
    Register,
    AppendToRegister,
    BitInvert,
    BitStore0,
    BitStore1,
    X,
    Z,
    Cx,
    Cz,
    Swap,
    R,
    Hmr,
    Ccx,
    Ccz,
    PushCondition,
    PopCondition,
    DebugPrint,
    ZPow,
    InfoTag,
}

// Sets of operands, by their places in a record.
const T: u8 = 1 << 2;
const TWO: u8 = 1 << 1 | T;
const THREE: u8 = 1 | TWO;
const B: u8 = 1 << 3;
const K: u8 = 1 << 4;
const REGISTER: u8 = 1 << 5;
const OPERANDS: [&str; 6] =
    ["second control", "control", "target qubit", "target bit", "condition", "register"];

/// Each gate, its name, the operands that it needs, and those that it may have besides.
static GATES: [(Gate, &str, u8, u8); 20] = [
    (Gate::Neg, "NEG", 0, K),
    (Gate::Register, "REGISTER", REGISTER, 0),
    (Gate::AppendToRegister, "APPEND_TO_REGISTER", REGISTER, T | B),
    (Gate::BitInvert, "BIT_INVERT", B, K),
    (Gate::BitStore0, "BIT_STORE0", B, K),
    (Gate::BitStore1, "BIT_STORE1", B, K),
    (Gate::X, "X", T, K),
    (Gate::Z, "Z", T, K),
    (Gate::Cx, "CX", TWO, K),
    (Gate::Cz, "CZ", TWO, K),
    (Gate::Swap, "SWAP", TWO, K),
    (Gate::R, "R", T, K),
    (Gate::Hmr, "HMR", T | B, K),
    (Gate::Ccx, "CCX", THREE, K),
    (Gate::Ccz, "CCZ", THREE, K),
    (Gate::PushCondition, "PUSH_CONDITION", K, 0),
    (Gate::PopCondition, "POP_CONDITION", 0, 0),
    (Gate::DebugPrint, "DEBUG_PRINT", 0, u8::MAX),
    (Gate::ZPow, "Z_POW", T, K),
    (Gate::InfoTag, "INFO_TAG", 0, 0),
];

impl Gate {
    /// The gate with this code in `ops.bin`.
    pub fn from_code(code: u32) -> Option<Self> {
        GATES[..=Self::DebugPrint as usize].get(code as usize).map(|row| row.0)
    }

    /// The gate of this name, in any letter case.
    #[inline]
    pub fn named(name: &[u8]) -> Option<Self> {
        match name {
            // Nearly every line of a circuit is one of these.
            b"CX" => Some(Self::Cx),
            b"CCX" => Some(Self::Ccx),
            _ => GATES
                .iter()
                .find(|row| row.1.as_bytes().eq_ignore_ascii_case(name))
                .map(|row| row.0),
        }
    }

    /// Its name in a `.kmx` file.
    pub fn name(self) -> &'static str {
        GATES[self as usize].1
    }

    /// How many qubits it acts on.
    #[inline]
    pub(super) fn qubits(self) -> usize {
        (GATES[self as usize].2 & THREE).count_ones() as usize
    }

    /// Whether it writes a bit.
    pub(super) fn writes_bit(self) -> bool {
        GATES[self as usize].2 & B != 0
    }
}

/// A gate and its operands, any of which may be [`ABSENT`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Op {
    /// What it does.
    pub gate: Gate,
    /// The second control, the control and the target.
    pub qubits: [u32; 3],
    /// The bit that it writes.
    pub bit: u32,
    /// The bit that must be true for it to act.
    pub condition: u32,
    /// The register that it declares.
    pub register: u32,
    /// The angle of `Z_POW`, in units of 2^-128 of a turn.
    pub angle: u128,
}

impl Op {
    /// `gate` on `qubits`, the last of which is the target.
    #[inline]
    pub fn new(gate: Gate, qubits: &[u32]) -> Self {
        let mut all = [ABSENT; 3];
        all[3 - qubits.len()..].copy_from_slice(qubits);
        Self { gate, qubits: all, bit: ABSENT, condition: ABSENT, register: ABSENT, angle: 0 }
    }

    /// The operands, in the order of a record of `ops.bin`.
    pub(super) fn operands(&self) -> [u32; 6] {
        let [c2, c1, t] = self.qubits;
        [c2, c1, t, self.bit, self.condition, self.register]
    }

    /// The same, as that format writes them.
    pub(super) fn wide_operands(&self) -> [u64; 6] {
        self.operands().map(|id| if id == ABSENT { u64::MAX } else { id.into() })
    }

    /// Whether it has the operands that its gate takes, and no qubit twice.
    #[inline]
    pub(super) fn validate(&self) -> Result<()> {
        let (_, _, needed, optional) = GATES[self.gate as usize];
        let operands = self.operands();
        let present = (0..6).fold(0, |set, i| set | u8::from(operands[i] != ABSENT) << i);
        let [c2, c1, t] = self.qubits;
        let repeats = (c2 != ABSENT) & ((c2 == c1) | (c2 == t)) | (c1 != ABSENT) & (c1 == t);
        let undecided =
            self.gate == Gate::AppendToRegister && (present & (T | B)).count_ones() != 1;
        if present & !optional == needed && !repeats && !undecided {
            return Ok(());
        }
        Err(self.explain(needed & !present, present & !(needed | optional), repeats))
    }

    #[cold]
    fn explain(&self, missing: u8, extra: u8, repeats: bool) -> Error {
        let (name, first) = (self.gate.name(), |set: u8| OPERANDS[set.trailing_zeros() as usize]);
        let count = self.qubits.iter().filter(|&&qubit| qubit != ABSENT).count();
        Error::input(match self.gate.qubits() {
            wanted if (missing | extra) & THREE != 0 && wanted > 0 && wanted != count => {
                format!(
                    "{name} takes {wanted} qubit{}, not {count}",
                    if wanted > 1 { "s" } else { "" }
                )
            }
            _ if missing != 0 => format!("{name} needs a {}", first(missing)),
            _ if extra != 0 => format!("{name} takes no {}", first(extra)),
            _ if repeats => format!("{self} names a qubit twice"),
            _ => format!("{name} takes one qubit or one bit"),
        })
    }
}

/// The number of a qubit, bit or register as an operand.
#[inline]
pub(super) fn operand(id: u64) -> Result<u32> {
    if id < ABSENT.into() { Ok(id as u32) } else { Err(too_high(&id)) }
}

#[cold]
pub(super) fn too_high(id: &dyn fmt::Display) -> Error {
    Error::input(format!("the number {id} is too high: qubits and bits go up to {}", ABSENT - 1))
}

/// As a line of a `.kmx` file.
impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.gate.name())?;
        let [c2, c1, t] = self.qubits;
        for (letter, id) in [('q', c2), ('q', c1), ('q', t), ('b', self.bit), ('r', self.register)]
        {
            if id != ABSENT {
                write!(f, " {letter}{id}")?;
            }
        }
        match self.gate {
            // Half a turn is 2^127, and 10^127 / 2^127 is 5^127.
            Gate::ZPow => {
                let digits =
                    format!("{:0128}", num_bigint::BigUint::from(5u8).pow(127) * self.angle);
                write!(f, " {}.{:0<1}", &digits[..1], digits[1..].trim_end_matches('0'))?;
            }
            Gate::InfoTag => f.write_str(" \"\"")?,
            _ => {}
        }
        if self.condition == ABSENT { Ok(()) } else { write!(f, " if b{}", self.condition) }
    }
}

//! What to encode as, and the rules that a request and its rows must keep.

use std::str::FromStr;

use gpupool_kernels::encode::{Formula, MAX_QUBITS, Scheme};
use gpupool_runtime::{Error, Result};

use crate::Element;
use crate::table::Table;
use crate::text::{choices, show};

/// Each layer costs a transform and adds its rounding.
const MAX_REPS: u32 = 100;

/// Defines an enum whose variants are known by their names.
macro_rules! named {
    ($(#[$doc:meta])* $type:ident, $what:literal { $($(#[$each:meta])* $variant:ident = $name:literal $(| $alias:literal)*,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $type {
            $($(#[$each])* #[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl $type {
            /// All of them.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name that users type.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }

        choices!($type, $what { $($variant = $name $(| $alias)*),* });
    };
}

named! {
    /// A way to turn a row of numbers into a state.
    Encoding, "an encoding" {
        Amplitude = "amplitude",
        Angle = "angle",
        Basis = "basis",
        Phase = "phase",
        IqpZ = "iqp-z",
        Iqp = "iqp",
        ZFeatureMap = "z-feature-map",
        ZzFeatureMap = "zz-feature-map",
        AngleEmbedding = "angle-embedding",
        IqpEmbedding = "iqp-embedding",
    }
}

named! {
    /// The type of each part of an amplitude.
    Precision, "a precision" {
        Single = "float32" | "f32" | "complex64",
        Double = "float64" | "f64" | "complex128",
    }
}

named! {
    /// The axis of `angle-embedding`.
    Rotation, "a rotation" {
        X = "x",
        Y = "y",
        Z = "z",
    }
}

/// The pairs of features that interact. Their gates commute, so their order does not matter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entanglement {
    /// All pairs.
    Full,
    /// Neighbours. Qiskit's `reverse_linear` and `pairwise` are the same pairs.
    Linear,
    /// Neighbours, and the last with the first. So is Qiskit's `sca`.
    Circular,
    /// These, each once.
    Pairs(Vec<(u32, u32)>),
}

impl FromStr for Entanglement {
    type Err = Error;

    /// One of Qiskit's names, or pairs such as `0-1,2-3`.
    fn from_str(text: &str) -> Result<Self> {
        let pair = |pair: &str| {
            pair.split_once('-').and_then(|(i, j)| i.trim().parse().ok().zip(j.trim().parse().ok()))
        };
        match &*text.trim().to_lowercase().replace('-', "_") {
            "full" => Ok(Self::Full),
            "linear" | "reverse_linear" | "pairwise" => Ok(Self::Linear),
            "circular" | "sca" => Ok(Self::Circular),
            _ => text.split(',').map(pair).collect::<Option<_>>().map(Self::Pairs).ok_or_else(|| {
                let names = "full, linear, reverse_linear, pairwise, circular, sca, or pairs such as 0-1,2-3";
                Error::input(format!("{} is not an entanglement: use {names}", show(text)))
            }),
        }
    }
}

impl Entanglement {
    pub(super) fn pairs(&self, qubits: u32) -> Vec<(u32, u32)> {
        let neighbors = (1..qubits).map(|i| (i - 1, i));
        match self {
            Self::Full => (0..qubits).flat_map(|i| (i + 1..qubits).map(move |j| (i, j))).collect(),
            Self::Linear => neighbors.collect(),
            Self::Circular => neighbors.chain((qubits > 2).then(|| (qubits - 1, 0))).collect(),
            Self::Pairs(pairs) => pairs.clone(),
        }
    }
}

/// What to encode rows as. Options that are left out have the defaults of Qiskit and PennyLane.
#[derive(Clone, Debug)]
pub struct Encode {
    /// From 1 to 30.
    pub qubits: u32,
    /// The encoding.
    pub encoding: Encoding,
    /// complex64 states, or complex128.
    pub precision: Precision,
    /// Layers of `z-feature-map` and `zz-feature-map` (2) and of `iqp-embedding` (1).
    pub reps: Option<u32>,
    /// The pairs of `zz-feature-map` and `iqp-embedding` (all).
    pub entanglement: Option<Entanglement>,
    /// The axis of `angle-embedding` (X).
    pub rotation: Option<Rotation>,
}

impl Encode {
    /// complex64 states, with no other options.
    pub fn new(qubits: u32, encoding: Encoding) -> Self {
        Self {
            qubits,
            encoding,
            precision: Precision::Single,
            reps: None,
            entanglement: None,
            rotation: None,
        }
    }

    /// Checks the request against `table`, and puts that in a form that the kernels read.
    pub(super) fn scheme(&self, table: &mut Table) -> Result<Scheme> {
        use Encoding::*;
        let (formula, default_reps) = match (self.encoding, self.rotation.unwrap_or(Rotation::X)) {
            (Amplitude, _) => (Formula::Amplitude, None),
            (Angle, _) => (Formula::Angle, None),
            (Basis, _) => (Formula::Basis, None),
            (Phase, _) => (Formula::Phase, None),
            (IqpZ, _) => (Formula::IqpZ, None),
            (Iqp, _) => (Formula::Iqp, None),
            (ZFeatureMap, _) => (Formula::ZFeatureMap, Some(2)),
            (ZzFeatureMap, _) => (Formula::ZzFeatureMap, Some(2)),
            (IqpEmbedding, _) => (Formula::IqpEmbedding, Some(1)),
            (AngleEmbedding, Rotation::X) => (Formula::RotationX, None),
            (AngleEmbedding, Rotation::Y) => (Formula::RotationY, None),
            (AngleEmbedding, Rotation::Z) => (Formula::RotationZ, None),
        };
        let entangles = matches!(self.encoding, ZzFeatureMap | IqpEmbedding);
        for (option, given, applies) in [
            ("reps", self.reps.is_some(), default_reps.is_some()),
            ("entanglement", self.entanglement.is_some(), entangles),
            ("rotation", self.rotation.is_some(), self.encoding == AngleEmbedding),
        ] {
            if given && !applies {
                return Err(Error::input(format!("{} has no {option}", self.encoding.name())));
            }
        }
        let mut scheme = Scheme {
            partners: [0; 32],
            width: 1,
            reps: self.reps.or(default_reps).unwrap_or(1),
            qubits: self.qubits,
            formula: formula as u8,
            element: Element::F32 as u8,
            double: (self.precision == Precision::Double).into(),
        };
        check_sizes(&scheme)?;
        if entangles {
            scheme.partners =
                partners(self.entanglement.as_ref().unwrap_or(&Entanglement::Full), self.qubits)?;
        }

        match self.encoding {
            Basis => table.flat_to_column(),
            Amplitude => table.convert_to_floats()?,
            _ => {}
        }
        scheme.element = table.element() as u8;
        // With no rows, no row has the wrong length.
        scheme.width = if table.rows() == 0 {
            *widths(&scheme).end()
        } else {
            table.width().try_into().unwrap_or(u32::MAX)
        };
        check_rows(&scheme, self.encoding.name()).map_err(|why| table.locate(0, why))?;
        Ok(scheme)
    }
}

fn partners(entanglement: &Entanglement, qubits: u32) -> Result<[u32; 32]> {
    let mut partners = [0; 32];
    for (i, j) in entanglement.pairs(qubits) {
        if i == j || i.max(j) >= qubits || partners[i as usize] >> j & 1 == 1 {
            return Err(Error::input(format!(
                "pair ({i}, {j}): a pair is two different qubits below {qubits}, and is listed once"
            )));
        }
        partners[i as usize] |= 1 << j;
        partners[j as usize] |= 1 << i;
    }
    Ok(partners)
}

pub(super) fn check_sizes(scheme: &Scheme) -> Result<()> {
    let fewest = if scheme.formula() == Formula::ZzFeatureMap { 2 } else { 1 };
    if !(fewest..=MAX_QUBITS as u32).contains(&scheme.qubits) {
        return Err(Error::input(format!(
            "qubits must be from {fewest} to {MAX_QUBITS}, not {}",
            scheme.qubits
        )));
    }
    if !(1..=MAX_REPS).contains(&scheme.reps) {
        return Err(Error::input(format!(
            "reps must be from 1 to {MAX_REPS}, not {}",
            scheme.reps
        )));
    }
    Ok(())
}

/// The lengths that a row may have.
pub(super) fn widths(scheme: &Scheme) -> std::ops::RangeInclusive<u32> {
    let n = scheme.qubits;
    match scheme.formula() {
        Formula::Amplitude => 1..=1 << n,
        Formula::Basis => 1..=1,
        Formula::Iqp => n * (n + 1) / 2..=n * (n + 1) / 2,
        Formula::RotationX | Formula::RotationY | Formula::RotationZ => 1..=n,
        _ => n..=n,
    }
}

pub(super) fn check_rows(scheme: &Scheme, name: &str) -> Result<()> {
    let (widths, element) = (widths(scheme), scheme.element());
    if !widths.contains(&scheme.width) {
        let (least, most) = widths.into_inner();
        let wanted = if least == most { least.to_string() } else { format!("{least} to {most}") };
        let cause = format!(
            "it has {} values, and {name} on {} qubits takes {wanted}",
            scheme.width, scheme.qubits
        );
        return Err(Error::input(cause));
    }
    let floats = matches!(element.parts().0, Element::F32 | Element::F64);
    if if scheme.formula() == Formula::Amplitude { !floats } else { element.is_complex() } {
        return Err(Error::input(format!("{name} does not take {}", element.name())));
    }
    Ok(())
}

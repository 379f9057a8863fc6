//! Adds up a problem's terms exactly, and turns them into whole multiples of one unit.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, Signed, ToPrimitive, Zero};
use gpupool_runtime::{Error, Result};
use num_integer::Integer;

use super::model::{Form, MAX_TOTAL_BITS, MAX_VARIABLES, Model};
use crate::search::Score;
use crate::search::problem::{Scale, Spec, Statement};

/// Where a weight came from.
#[derive(Clone, Copy)]
pub(super) enum Place {
    Line(usize),
    Entry(i64, i64),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(number) => write!(f, "line {number}"),
            Self::Entry(i, j) => write!(f, "entry ({i}, {j})"),
        }
    }
}

pub(super) fn check_count(variables: usize) -> Result<()> {
    if variables <= MAX_VARIABLES {
        return Ok(());
    }
    Err(Error::input(format!(
        "that makes {variables} variables, and a search takes at most {MAX_VARIABLES}"
    )))
}

#[derive(Default)]
pub(super) struct Terms {
    labels: BTreeSet<i64>,
    /// By (higher label, lower label).
    weights: BTreeMap<(i64, i64), Score>,
    /// The entries that are to blame if the sums do not fit.
    largest: Option<(Score, Place)>,
    smallest: Option<(Score, Place)>,
}

impl Terms {
    pub fn declare(&mut self, label: i64) -> Result<()> {
        self.labels.insert(label);
        check_count(self.labels.len())
    }

    pub fn add(&mut self, i: i64, j: i64, weight: Score, place: Place) -> Result<()> {
        self.declare(i)?;
        self.declare(j)?;
        if !weight.0.is_zero() {
            let size = weight.0.abs();
            if self.largest.as_ref().is_none_or(|(other, _)| size > other.0.abs()) {
                self.largest = Some((weight.clone(), place));
            }
            if self.smallest.as_ref().is_none_or(|(other, _)| size < other.0.abs()) {
                self.smallest = Some((weight.clone(), place));
            }
            self.weights.entry((i.max(j), i.min(j))).or_default().0 += weight.0;
        }
        Ok(())
    }

    pub fn finish(self, form: Form, title: &str) -> Result<Statement> {
        let labels: Vec<i64> = self.labels.iter().copied().collect();
        if labels.is_empty() {
            return Err(Error::input("there are no variables"));
        }
        let places = self
            .weights
            .values()
            .map(|weight| weight.0.fractional_digit_count())
            .max()
            .unwrap_or(0);
        let whole: Vec<BigInt> =
            self.weights.values().map(|weight| weight.shifted(places)).collect();
        // Dividing out the common factor also turns floats back into binary fixed point.
        let factor = whole.iter().fold(BigInt::zero(), |factor, weight| {
            if factor.is_zero() { weight.abs() } else { factor.gcd(&(weight % &factor)) }
        });
        let factor = factor.max(1.into());
        if (whole.iter().map(BigInt::abs).sum::<BigInt>() / &factor).bits() > MAX_TOTAL_BITS.into()
        {
            return Err(self.too_wide());
        }

        let mut weights = vec![0; labels.len() * labels.len()];
        let index = |label| labels.partition_point(|other| other < label);
        for ((i, j), weight) in self.weights.keys().zip(whole) {
            weights[index(i) * labels.len() + index(j)] =
                (weight / &factor).to_i128().expect("the total fits");
        }
        Ok(Statement {
            title: format!("{title} ({} variables)", labels.len()),
            spec: Spec::Quadratic(Arc::new(Model::new(form, labels.len(), weights))),
            bits: labels.len() as u32,
            spare_bits: Some((form == Form::Cut).into()),
            scale: Scale::Unit(Score(BigDecimal::new(factor, places))),
            maximize: form == Form::Cut,
            clear: Some(if form == Form::Spin { -1 } else { 0 }),
            variables: Some(labels),
        })
    }

    fn too_wide(&self) -> Error {
        let describe = |entry: &Option<(Score, Place)>| {
            entry
                .as_ref()
                .map_or(String::new(), |(weight, place)| format!("{:e} ({place})", weight.to_f64()))
        };
        Error::input(format!(
            "the weights have too many digits for exact 128-bit sums, from {} down to the last digit of {}: \
             round them to fewer decimals, which turns tiny ones into zeros",
            describe(&self.largest),
            describe(&self.smallest),
        ))
    }
}

//! An expression as a list of steps on stored values. It is what travels, and what a checkpoint names.

use gpupool_kernels::field::program::Operation;
use gpupool_runtime::{Error, Result};
use serde::{Deserialize, Serialize};

/// The most arrays in one expression. An alarm's cause has room for twice as many.
const MOST_INPUTS: u32 = 1024;
const MOST_STEPS: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Value {
    Input(u32),
    Constant([u64; 4]),
    /// The result of an earlier step.
    Step(u32),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Step {
    Copy(Value),
    Add(Value, Value),
    Subtract(Value, Value),
    /// Montgomery's product.
    Multiply(Value, Value),
    /// An input, which raises an alarm if it is not below the prime.
    Screen(u32),
    /// The inverse in Montgomery form.
    Invert {
        of: Value,
        refuses_zero: bool,
    },
}

/// How all rows' results become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Fold {
    Sum,
    Product,
}

/// The last step gives a row's result.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Program {
    pub inputs: u32,
    pub steps: Vec<Step>,
    pub fold: Option<Fold>,
}

impl Fold {
    pub fn operation(fold: Option<Self>) -> Operation {
        match fold {
            None => Operation::COPY,
            Some(Self::Sum) => Operation::ADD,
            Some(Self::Product) => Operation::MULTIPLY,
        }
    }
}

impl Step {
    pub fn operands(self) -> impl Iterator<Item = Value> {
        let (first, second) = match self {
            Self::Copy(a) | Self::Invert { of: a, .. } => (a, None),
            Self::Screen(input) => (Value::Input(input), None),
            Self::Add(a, b) | Self::Subtract(a, b) | Self::Multiply(a, b) => (a, Some(b)),
        };
        [first].into_iter().chain(second)
    }

    pub fn is_inversion(&self) -> bool {
        matches!(self, Self::Invert { .. })
    }
}

pub(super) fn too_large(what: String) -> Error {
    Error::input(format!("an expression may have at most {what}: evaluate a part of it first"))
}

impl Program {
    pub fn check_size(&self) -> Result<()> {
        if self.inputs > MOST_INPUTS {
            return Err(too_large(format!("{MOST_INPUTS} arrays")));
        }
        if self.steps.len() > MOST_STEPS {
            return Err(too_large(format!("{MOST_STEPS} operations")));
        }
        Ok(())
    }

    /// Makes sure that it reads only what is there. It may have come from another host.
    pub fn check(&self) -> Result<()> {
        let is_sound = |(step, index): (&Step, u32)| {
            step.operands().all(|operand| match operand {
                Value::Input(input) => input < self.inputs,
                Value::Constant(_) => !step.is_inversion(),
                Value::Step(earlier) => earlier < index,
            })
        };
        let ends =
            self.steps.last().is_some_and(|last| self.fold.is_none() || !last.is_inversion());
        if ends && self.steps.iter().zip(0..).all(is_sound) {
            self.check_size()
        } else {
            Err(Error::input("the expression is malformed"))
        }
    }

    /// What a row costs, in products.
    pub fn work(&self) -> f64 {
        let cost = |step: &Step| match step {
            Step::Multiply(..) => 1.0,
            Step::Invert { .. } => 5.0,
            _ => 0.25,
        };
        self.steps.iter().map(cost).sum::<f64>() + f64::from(self.fold == Some(Fold::Product))
    }
}

//! Turns an expression's graph into a program, with as few changes of form as it can.
//!
//! With R = 2^256, a value x is stored as x R^k. Its scale k is 0 if it is plain and 1 in Montgomery
//! form. A product has scale k1 + k2 - 1, and only sums need equal scales. So nothing is converted
//! until it must be: `a + b` on plain values takes no product, and `a * b + c` takes two.

use std::collections::HashMap;

use bytemuck::cast;
use gpupool_kernels::modular::{Modulus, Montgomery, U256, power};
use gpupool_runtime::{Error, Result};

use super::AtZero;
use super::array::{Kind, Node};
use super::program::{Fold, Program, Step, Value};

/// Repeated squares double a scale's distance from 1. Beyond this, it goes back there.
const LARGEST_SCALE: i32 = 1 << 16;

/// What is wanted of an expression.
#[derive(Clone, Copy)]
pub(super) enum Goal {
    Plain,
    Montgomery,
    Fold(Fold),
}

pub(super) struct Lowered<'a> {
    pub program: Program,
    /// The leaves that its inputs stand for.
    pub inputs: Vec<&'a Kind>,
    /// What makes a fold's total plain.
    pub unscale: Montgomery,
}

#[derive(Clone, Copy)]
enum Term {
    /// A scalar, which can be had at any scale for nothing.
    Known(Montgomery),
    Stored(Value, i32),
}

struct Lowering<'a> {
    modulus: &'a Modulus,
    program: Program,
    inputs: Vec<&'a Kind>,
    /// The scale that the result is to have.
    wanted: i32,
}

pub(super) fn lower<'a>(root: &'a Node, modulus: &'a Modulus, goal: Goal) -> Result<Lowered<'a>> {
    let wanted = i32::from(matches!(goal, Goal::Montgomery | Goal::Fold(Fold::Product)));
    let mut lowering =
        Lowering { modulus, program: Program::default(), inputs: Vec::new(), wanted };
    let result = lowering.walk(root)?;
    let scale = match (goal, result) {
        (Goal::Fold(Fold::Sum), Term::Stored(_, scale)) => scale,
        _ => wanted,
    };
    let (value, fold) = (
        lowering.at_scale(result, scale),
        if let Goal::Fold(fold) = goal { Some(fold) } else { None },
    );
    let steps = &lowering.program.steps;
    let is_last = value == Value::Step((steps.len() as u32).wrapping_sub(1));
    if !is_last || fold.is_some() && steps.last().is_some_and(Step::is_inversion) {
        lowering.push(Step::Copy(value));
    }
    let unscale = lowering.radix_power(-scale);
    Ok(Lowered { program: Program { fold, ..lowering.program }, inputs: lowering.inputs, unscale })
}

impl<'a> Lowering<'a> {
    /// Lowers each node once, after its operands. A loop, since a graph may be a million deep.
    fn walk(&mut self, root: &'a Node) -> Result<Term> {
        let (mut terms, mut path) = (HashMap::<*const Node, Term>::new(), vec![root]);
        while let Some(&node) = path.last() {
            let operands = node.operands.iter().map(|operand| &**operand);
            let due = operands.clone().rev().filter(|&it| !terms.contains_key(&(it as _)));
            if let Some(deepest) = due.max_by_key(|operand| operand.depth) {
                path.push(deepest);
                continue;
            }
            let operands: Vec<_> = operands.map(|operand| terms[&(operand as _)]).collect();
            terms.insert(node, self.term(&node.kind, &operands)?);
            self.program.check_size()?;
            path.pop();
        }
        Ok(terms[&(root as _)])
    }

    fn term(&mut self, kind: &'a Kind, operands: &[Term]) -> Result<Term> {
        Ok(match kind {
            Kind::Invalid(error) => return Err(error.clone()),
            Kind::Scalar(value) => Term::Known(self.modulus.to_montgomery(*value)),
            Kind::Resident(_) => Term::Stored(Value::Input(self.input(kind)), 1),
            Kind::View(values) => {
                let input = self.input(kind);
                match values.reduce {
                    true => Term::Stored(self.times_radix(Value::Input(input), 1), 1),
                    false => Term::Stored(self.push(Step::Screen(input)), 0),
                }
            }
            Kind::Add => self.linear(operands, Step::Add, Modulus::add),
            Kind::Subtract => self.linear(operands, Step::Subtract, Modulus::sub),
            Kind::Multiply => self.multiply(operands[0], operands[1]),
            Kind::Power(exponent) => {
                let base = match operands[0] {
                    base @ Term::Stored(..) if exponent.bits() > 8 => {
                        Term::Stored(self.at_scale(base, 1), 1)
                    }
                    base => base,
                };
                power(Term::Known(self.modulus.one()), base, *exponent, |a, b| self.multiply(a, b))
            }
            Kind::Inverse(at_zero) => {
                let refuses_zero = *at_zero == AtZero::Error;
                match operands[0] {
                    Term::Known(value) if value.is_zero() && refuses_zero => {
                        return Err(Error::input("division by a scalar that is zero"));
                    }
                    Term::Known(value) => Term::Known(self.modulus.inverse(value)),
                    Term::Stored(of, scale) => {
                        Term::Stored(self.push(Step::Invert { of, refuses_zero }), 2 - scale)
                    }
                }
            }
        })
    }

    fn input(&mut self, leaf: &'a Kind) -> u32 {
        self.inputs.push(leaf);
        self.program.inputs += 1;
        self.program.inputs - 1
    }

    fn push(&mut self, step: Step) -> Value {
        self.program.steps.push(step);
        Value::Step(self.program.steps.len() as u32 - 1)
    }

    /// R to any power.
    fn radix_power(&self, exponent: i32) -> Montgomery {
        let radix = match exponent {
            0.. => self.modulus.to_montgomery(cast(self.modulus.one())),
            _ => cast(U256::ONE),
        };
        self.modulus.pow(radix, u64::from(exponent.unsigned_abs()).into())
    }

    /// The residue of `value` times R^`exponent`.
    fn times_radix(&mut self, value: Value, exponent: i32) -> Value {
        self.push(Step::Multiply(value, Value::Constant(cast(self.radix_power(exponent)))))
    }

    fn at_scale(&mut self, term: Term, wanted: i32) -> Value {
        match term {
            Term::Known(value) => {
                Value::Constant(cast(self.modulus.mul(self.radix_power(wanted - 1), value)))
            }
            Term::Stored(value, scale) if scale == wanted => value,
            Term::Stored(value, scale) => self.times_radix(value, wanted - scale),
        }
    }

    fn linear(
        &mut self,
        operands: &[Term],
        step: fn(Value, Value) -> Step,
        known: fn(&Modulus, Montgomery, Montgomery) -> Montgomery,
    ) -> Term {
        let scale = match (operands[0], operands[1]) {
            (Term::Known(a), Term::Known(b)) => return Term::Known(known(self.modulus, a, b)),
            (Term::Stored(_, scale), Term::Known(_)) | (Term::Known(_), Term::Stored(_, scale)) => {
                scale
            }
            (Term::Stored(_, a), Term::Stored(_, b)) => {
                std::cmp::min_by_key(a, b, |scale| scale.abs_diff(self.wanted))
            }
        };
        let (a, b) = (self.at_scale(operands[0], scale), self.at_scale(operands[1], scale));
        Term::Stored(self.push(step(a, b)), scale)
    }

    fn multiply(&mut self, a: Term, b: Term) -> Term {
        let (a, b, scale) = match (a, b) {
            (Term::Known(a), Term::Known(b)) => return Term::Known(self.modulus.mul(a, b)),
            (Term::Stored(a, a_scale), Term::Stored(b, b_scale)) => (a, b, a_scale + b_scale - 1),
            (Term::Stored(value, from), known) | (known, Term::Stored(value, from)) => {
                let scale = from.clamp(0, 1);
                (value, self.at_scale(known, scale + 1 - from), scale)
            }
        };
        let product = Term::Stored(self.push(Step::Multiply(a, b)), scale);
        if scale.abs() > LARGEST_SCALE {
            Term::Stored(self.at_scale(product, 1), 1)
        } else {
            product
        }
    }
}

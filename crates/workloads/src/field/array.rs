//! Fields and their arrays. An array is an expression, which nothing computes until it is needed.

use std::ops::Range;
use std::sync::Arc;

use gpupool_kernels::modular::U256;
use gpupool_runtime::shards::{Shard, Thresholds};
use gpupool_runtime::{Error, Options, Pool, Result};

use super::{Operand, Prime, Values};

/// Below the first a GPU's launch takes longer than a CPU's work, and below the others a second
/// device saves less than it takes to wake it.
const THRESHOLDS: Thresholds =
    Thresholds { leaving_cpu: 1 << 13, cpu_shard: 1 << 17, gpu_shard: 1 << 22 };

/// A prime field on a pool.
#[derive(Clone)]
pub struct Field(pub(super) Arc<Setting>);

pub(super) struct Setting {
    pub pool: Arc<Pool>,
    pub prime: Prime,
    pub thresholds: Thresholds,
}

/// What the inverse of 0 is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AtZero {
    /// An error, which names the first such index.
    #[default]
    Error,
    /// 0.
    Zero,
}

impl AtZero {
    /// [`AtZero::Zero`] if a zero is `allowed`, and otherwise [`AtZero::Error`].
    pub fn allowed(allowed: bool) -> Self {
        if allowed { Self::Zero } else { Self::Error }
    }
}

impl Field {
    /// The integers modulo `prime`, on the devices of `pool`.
    pub fn new(pool: Arc<Pool>, prime: Prime) -> Self {
        Self(Arc::new(Setting { pool, prime, thresholds: THRESHOLDS }))
    }

    /// The same field, whose arrays take one more device for each so many `elements`. The defaults
    /// suit short expressions; long ones gain from several devices sooner.
    #[must_use]
    pub fn with_smallest_shard(&self, elements: u64) -> Self {
        let thresholds = Thresholds { leaving_cpu: 0, cpu_shard: elements, gpu_shard: elements };
        Self(Arc::new(Setting { pool: self.0.pool.clone(), prime: self.0.prime, thresholds }))
    }

    /// Its prime.
    pub fn prime(&self) -> &Prime {
        &self.0.prime
    }

    /// Checks `values`, and copies them to the devices.
    pub fn array(&self, values: impl Into<Values>, options: &Options) -> Result<FieldArray> {
        self.view(values).evaluate(options)
    }

    /// An array that leaves `values` where they are. Each use reads and checks them anew.
    pub fn view(&self, values: impl Into<Values>) -> FieldArray {
        let values = values.into();
        self.leaf(Some(values.count()), Kind::View(values))
    }

    /// A value that stands for itself at every index.
    pub(super) fn scalar(&self, value: U256) -> FieldArray {
        match self.0.prime.0.holds(value) {
            true => self.leaf(None, Kind::Scalar(value)),
            false => self.invalid(format!("a scalar is not below the prime of {}", self.prime())),
        }
    }

    pub(super) fn leaf(&self, len: Option<u64>, kind: Kind) -> FieldArray {
        let node = Arc::new(Node { kind, operands: Vec::new(), depth: 0 });
        FieldArray { field: self.clone(), len, node }
    }

    fn invalid(&self, cause: String) -> FieldArray {
        self.leaf(None, Kind::Invalid(Error::input(cause)))
    }
}

/// Elements of a field: on the devices, or an expression that is still to be computed.
///
/// `+`, `-`, `*` and `/` take arrays and scalars, and only extend the expression. What is wrong
/// with it, such as lengths that differ, is reported when it is computed.
#[derive(Clone)]
pub struct FieldArray {
    pub(super) field: Field,
    /// A scalar has none.
    pub(super) len: Option<u64>,
    pub(super) node: Arc<Node>,
}

pub(super) struct Node {
    pub kind: Kind,
    pub operands: Vec<Arc<Node>>,
    /// Of two operands, the deeper is computed first, which keeps the fewest values waiting.
    pub depth: u64,
}

pub(super) enum Kind {
    /// In Montgomery form.
    Resident(Vec<Shard>),
    View(Values),
    Scalar(U256),
    Invalid(Error),
    Add,
    Subtract,
    Multiply,
    Power(U256),
    Inverse(AtZero),
}

/// Frees a long chain without a call for each link, which would overflow the stack.
impl Drop for Node {
    fn drop(&mut self) {
        while let Some(operand) = self.operands.pop() {
            if let Some(mut last) = Arc::into_inner(operand) {
                self.operands.append(&mut last.operands);
            }
        }
    }
}

impl FieldArray {
    /// The number of elements.
    pub fn len(&self) -> u64 {
        self.len.unwrap_or(0)
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Its field.
    pub fn field(&self) -> &Field {
        &self.field
    }

    /// The indices that each device holds, by its id. An expression has none until it is evaluated.
    pub fn shards(&self) -> Vec<(Range<u64>, &str)> {
        let Kind::Resident(shards) = &self.node.kind else { return Vec::new() };
        shards.iter().map(|shard| (shard.part.rows.clone(), &*shard.part.device)).collect()
    }

    /// Fails now if the operands of the expression do not go together.
    pub fn check(&self) -> Result<()> {
        if let Kind::Invalid(error) = &self.node.kind { Err(error.clone()) } else { Ok(()) }
    }

    /// Each element times itself.
    pub fn square(&self) -> Self {
        self * self
    }

    /// Each element to the power `exponent`. 0 to the power 0 is 1.
    pub fn pow(&self, exponent: impl Into<U256>) -> Self {
        self.extend(Kind::Power(exponent.into()), None)
    }

    /// The inverse of each element.
    pub fn inverse(&self, at_zero: AtZero) -> Self {
        self.extend(Kind::Inverse(at_zero), None)
    }

    /// Each element times the inverse of its `divisor`.
    pub fn divide(&self, divisor: impl Operand, at_zero: AtZero) -> Self {
        self * divisor.in_field(&self.field).inverse(at_zero)
    }

    pub(super) fn extend(&self, kind: Kind, other: Option<&Self>) -> Self {
        let operands = || [self].into_iter().chain(other);
        if let Some(invalid) = operands().find(|operand| operand.check().is_err()) {
            return invalid.clone();
        }
        if let Some(cause) = other.and_then(|other| self.mismatch(other)) {
            return self.field.invalid(cause);
        }
        // An inversion ends a pass, so whatever waited for it would have to go to memory.
        let weight = if matches!(kind, Kind::Inverse(_)) { 1 << 24 } else { 1 };
        let depth = operands().map(|operand| operand.node.depth).max().unwrap_or(0) + weight;
        let nodes = operands().map(|operand| operand.node.clone()).collect();
        Self {
            field: self.field.clone(),
            len: operands().find_map(|operand| operand.len),
            node: Arc::new(Node { kind, operands: nodes, depth }),
        }
    }

    fn mismatch(&self, other: &Self) -> Option<String> {
        let (ours, theirs) = (&self.field.0, &other.field.0);
        if ours.prime != theirs.prime {
            return Some(format!("the arrays are in {} and in {}", ours.prime, theirs.prime));
        }
        if !Arc::ptr_eq(&ours.pool, &theirs.pool) {
            return Some("the arrays belong to different pools".into());
        }
        let (a, b) = self.len.zip(other.len).filter(|(a, b)| a != b)?;
        Some(format!("the arrays have {a} and {b} elements"))
    }
}

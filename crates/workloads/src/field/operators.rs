//! Rust's operators on field arrays.

use std::ops::{Add, Div, Mul, Neg, Sub};

use gpupool_kernels::modular::U256;

use super::array::Kind;
use super::{AtZero, Field, FieldArray};

/// An array, or a scalar below the prime.
pub trait Operand {
    /// Itself, as part of an expression in `field`.
    fn in_field(self, field: &Field) -> FieldArray;
}

impl Operand for FieldArray {
    fn in_field(self, _: &Field) -> FieldArray {
        self
    }
}

impl Operand for &FieldArray {
    fn in_field(self, _: &Field) -> FieldArray {
        self.clone()
    }
}

impl Operand for U256 {
    fn in_field(self, field: &Field) -> FieldArray {
        field.scalar(self)
    }
}

impl Operand for u64 {
    fn in_field(self, field: &Field) -> FieldArray {
        field.scalar(self.into())
    }
}

macro_rules! binary {
    ($array:ty, $trait:ident::$method:ident, $kind:ident) => {
        impl<T: Operand> $trait<T> for $array {
            type Output = FieldArray;
            fn $method(self, other: T) -> FieldArray {
                self.extend(Kind::$kind, Some(&other.in_field(&self.field)))
            }
        }
    };
}

macro_rules! operators {
    ($($array:ty),*) => {$(
        binary!($array, Add::add, Add);
        binary!($array, Sub::sub, Subtract);
        binary!($array, Mul::mul, Multiply);

        impl<T: Operand> Div<T> for $array {
            type Output = FieldArray;
            fn div(self, divisor: T) -> FieldArray {
                self.divide(divisor, AtZero::Error)
            }
        }

        impl Neg for $array {
            type Output = FieldArray;
            fn neg(self) -> FieldArray {
                self.field.scalar(U256::ZERO).sub(self)
            }
        }
    )*};
}
operators!(FieldArray, &FieldArray);

//! Adders, and arithmetic modulo an odd number. Registers are slices of qubits, low first.

use num_bigint::BigUint;

use super::builder::Move::{And, Ccx, Cx, Swap, Unand, X};
use super::builder::{Builder, Uncompute};

impl Builder {
    /// `b += a`, which wraps at the width of `b`. `a` may be narrower.
    pub fn add(&mut self, a: &[u32], b: &[u32]) {
        self.borrow(b.len() - a.len(), |this, padding| {
            let a = [a, padding].concat();
            match this.uncompute {
                _ if b.len() == 1 => this.copy(&a, b),
                Uncompute::Measured => {
                    this.borrow(b.len() - 1, |this, carries| this.gidney(&a, b, carries))
                }
                Uncompute::Unitary => this.borrow(1, |this, zero| this.cuccaro(&a, b, zero[0])),
            }
        });
    }

    /// `carries[i]` is the carry out of place `i`.
    fn gidney(&mut self, a: &[u32], b: &[u32], carries: &[u32]) {
        let top = carries.len();
        self.extend([And(a[0], b[0], carries[0])]);
        for i in 1..top {
            let (carry, next) = (carries[i - 1], carries[i]);
            self.extend([Cx(carry, a[i]), Cx(carry, b[i]), And(a[i], b[i], next), Cx(carry, next)]);
        }
        self.extend([Cx(carries[top - 1], b[top]), Cx(a[top], b[top])]);
        for i in (1..top).rev() {
            let (carry, next) = (carries[i - 1], carries[i]);
            self.extend([
                Cx(carry, next),
                Unand(a[i], b[i], next),
                Cx(carry, a[i]),
                Cx(a[i], b[i]),
            ]);
        }
        self.extend([Unand(a[0], b[0], carries[0]), Cx(a[0], b[0])]);
    }

    /// Each place of `a` holds its carry for a while.
    fn cuccaro(&mut self, a: &[u32], b: &[u32], zero: u32) {
        let (top, carry) = (b.len() - 1, |i: usize| if i == 0 { zero } else { a[i - 1] });
        for i in 0..top {
            self.extend([Cx(a[i], b[i]), Cx(a[i], carry(i)), Ccx(carry(i), b[i], a[i])]);
        }
        self.extend([Cx(carry(top), b[top]), Cx(a[top], b[top])]);
        for i in (0..top).rev() {
            self.extend([Ccx(carry(i), b[i], a[i]), Cx(a[i], carry(i)), Cx(carry(i), b[i])]);
        }
    }

    /// XORs `value` into `to`, if the `control` is true or there is none.
    pub fn set(&mut self, control: Option<u32>, value: &BigUint, to: &[u32]) {
        let ones = to.iter().zip(0..).filter(|(_, place)| value.bit(*place));
        self.extend(ones.map(|(&qubit, _)| control.map_or(X(qubit), |control| Cx(control, qubit))));
    }

    /// Lends `body` a register that is `a` if `control` is true, and 0 if not.
    pub fn masked(&mut self, control: u32, a: &[u32], body: impl FnOnce(&mut Self, &[u32])) {
        self.borrow(a.len(), |this, row| {
            let and =
                |(&from, &to)| if from == control { Cx(from, to) } else { And(control, from, to) };
            this.around(|this| this.extend(a.iter().zip(row).map(and)), |this| body(this, row));
        });
    }

    /// Takes a value below `2p` below `p`. Its top qubit ends up true if it was below `p` already.
    fn reduce(&mut self, wide: &[u32], p: &BigUint) {
        let (&top, low) = wide.split_last().expect("a register is not empty");
        self.borrow(low.len(), |this, constant| {
            this.around(
                |this| this.set(None, p, constant),
                |this| this.backward(|this| this.add(constant, wide)),
            );
            this.around(|this| this.set(Some(top), p, constant), |this| this.add(constant, low));
        });
    }

    /// `b += a` modulo `p`.
    pub fn add_modulo(&mut self, a: &[u32], b: &[u32], p: &BigUint) {
        self.borrow(1, |this, top| {
            let wide = [b, top].concat();
            this.add(a, &wide);
            this.reduce(&wide, p);
            // The sum wrapped exactly if it is now below `a`.
            this.backward(|this| this.add(a, &wide));
            this.extend([X(top[0])]);
            this.add(a, b);
        });
    }

    pub fn subtract_modulo(&mut self, a: &[u32], b: &[u32], p: &BigUint) {
        self.backward(|this| this.add_modulo(a, b, p));
    }

    fn double_modulo(&mut self, a: &[u32], p: &BigUint) {
        self.borrow(1, |this, top| {
            let wide = [a, top].concat();
            this.extend(wide.windows(2).rev().map(|pair| Swap(pair[0], pair[1])));
            this.reduce(&wide, p);
            // It wrapped exactly if it is now odd.
            this.extend([Cx(a[0], top[0]), X(top[0])]);
        });
    }

    /// `c += a * b` modulo `p`. `a` and `b` may be the same register.
    pub fn multiply_modulo(&mut self, a: &[u32], b: &[u32], c: &[u32], p: &BigUint) {
        // Horner's rule doubles `c` along with the product, so it is halved first.
        (1..a.len()).for_each(|_| self.backward(|this| this.double_modulo(c, p)));
        for (place, &bit) in a.iter().enumerate().rev() {
            self.masked(bit, b, |this, row| this.add_modulo(row, c, p));
            if place > 0 {
                self.double_modulo(c, p);
            }
        }
    }
}

//! Adds a classical point to a quantum one, on a curve over a small field.

use num_bigint::BigUint;

use super::builder::Builder;
use super::builder::Move::{And, Cx, Load, Swap, X};
use crate::circuit::Curve;

/// How a point adder inverts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Inversion {
    /// By a table of all inverses.
    #[default]
    Lookup,
    /// By raising to the power p - 2.
    Fermat,
}

struct Adder<'a> {
    p: &'a BigUint,
    inversion: Inversion,
}

/// Right for any two points that differ in x.
pub fn build(circuit: &mut Builder, Curve { p, a, .. }: &Curve, inversion: Inversion) {
    let (width, adder) = (p.bits() as usize, Adder { p, inversion });
    let [x, y, x_bits, y_bits] =
        [false, false, true, true].map(|classical| circuit.register(width, classical));
    let [ox, oy, slope] = [(); 3].map(|()| circuit.qubits(width));
    let load = |this: &mut Builder| {
        let pairs = x_bits.iter().chain(&y_bits).zip(ox.iter().chain(&oy));
        this.extend(pairs.map(|(&bit, &qubit)| Load(bit, qubit)));
    };
    circuit.around(load, |this| {
        this.subtract_modulo(&ox, &x, p);
        this.subtract_modulo(&oy, &y, p);
        adder.divide(this, &y, &x, &slope);
        this.backward(|this| this.multiply_modulo(&slope, &x, &y, p));
        // With (x3, y3) the sum, x becomes ox - x3 and y becomes y3 + oy, whose ratio is the slope.
        (0..3).for_each(|_| this.add_modulo(&ox, &x, p));
        this.backward(|this| this.multiply_modulo(&slope, &slope, &x, p));
        this.multiply_modulo(&slope, &x, &y, p);

        // Where both are 0, the line is the tangent at the offset, and that gives the ratio.
        this.borrow(width, |this, all_zero| {
            let tangent = |this: &mut Builder| {
                let is_tangent = all_zero[width - 1];
                let chain = (1..width).map(|i| And(all_zero[i - 1], x[i], all_zero[i]));
                this.extend(
                    x.iter().map(|&qubit| X(qubit)).chain([Cx(x[0], all_zero[0])]).chain(chain),
                );
                this.extend(x.iter().map(|&qubit| X(qubit)));
                this.masked(is_tangent, &oy, |this, oy| {
                    (0..2).for_each(|_| this.add_modulo(oy, &x, p))
                });
                this.set(Some(is_tangent), a, &y);
                this.masked(is_tangent, &ox, |this, ox| {
                    this.borrow(width, |this, square| {
                        let thrice = |this: &mut Builder| {
                            (0..3).for_each(|_| this.add_modulo(square, &y, p))
                        };
                        this.around(|this| this.multiply_modulo(ox, ox, square, p), thrice);
                    });
                });
            };
            this.around(tangent, |this| this.backward(|this| adder.divide(this, &y, &x, &slope)));
        });

        // The slope is 0 again, and makes room for ox - x.
        this.copy(&ox, &slope);
        this.subtract_modulo(&x, &slope, p);
        this.add_modulo(&slope, &x, p);
        this.copy(&ox, &x);
        this.extend(x.iter().zip(&slope).map(|(&x, &slope)| Swap(x, slope)));
        this.subtract_modulo(&oy, &y, p);
    });
}

impl Adder<'_> {
    /// `to += rise / run`
    fn divide(&self, circuit: &mut Builder, rise: &[u32], run: &[u32], to: &[u32]) {
        let (p, width, exponent) = (self.p, run.len(), self.p - 2u8);
        let products = match self.inversion {
            Inversion::Lookup => 1,
            Inversion::Fermat => (exponent.bits() + exponent.count_ones() - 2) as usize,
        };
        circuit.borrow(width * products, |this, ancillas| {
            let inverse = &ancillas[width * (products - 1)..];
            let invert = |this: &mut Builder| match self.inversion {
                Inversion::Lookup => self.look_up(this, None, run, 0, inverse),
                Inversion::Fermat => {
                    let (mut power, mut fresh) = (run, ancillas.chunks(width));
                    for place in (0..exponent.bits() - 1).rev() {
                        let factors = [Some(power), exponent.bit(place).then_some(run)];
                        for (factor, product) in factors.into_iter().flatten().zip(&mut fresh) {
                            this.multiply_modulo(power, factor, product, p);
                            power = product;
                        }
                    }
                }
            };
            this.around(invert, |this| this.multiply_modulo(rise, inverse, to, p));
        });
    }

    /// Unary iteration: `control` is true if the places above `address` spell `high`.
    fn look_up(
        &self,
        circuit: &mut Builder,
        control: Option<u32>,
        address: &[u32],
        high: u32,
        to: &[u32],
    ) {
        let Some((&top, rest)) = address.split_last() else {
            return circuit.set(
                control,
                &BigUint::from(high).modinv(self.p).unwrap_or_default(),
                to,
            );
        };
        circuit.borrow(1, |this, flag| {
            let select = control.map_or(Cx(top, flag[0]), |control| And(control, top, flag[0]));
            let other = control.map_or(X(flag[0]), |control| Cx(control, flag[0]));
            let half = |this: &mut Builder, high| self.look_up(this, Some(flag[0]), rest, high, to);
            this.around(
                |this| this.extend([select]),
                |this| {
                    half(this, 2 * high + 1);
                    this.around(|this| this.extend([other]), |this| half(this, 2 * high));
                },
            );
        });
    }
}

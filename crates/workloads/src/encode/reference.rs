//! Each encoding as its circuit, one gate at a time. It is slow, and it judges the kernels.

use std::f64::consts::{FRAC_1_SQRT_2, PI};

use gpupool_kernels::real::Complex;

use super::{Encode, Encoding, Entanglement, Rotation};

type Amplitude = Complex<f64>;

struct State(Vec<Amplitude>);

fn real(re: f64) -> Amplitude {
    Complex { re, im: 0.0 }
}

impl State {
    /// Applies the matrix `[[a, b], [c, d]]` to one bit of the index.
    fn gate(&mut self, bit: usize, [a, b, c, d]: [Amplitude; 4]) {
        for index in (0..self.0.len()).filter(|index| index >> bit & 1 == 0) {
            let (zero, one) = (self.0[index], self.0[index | 1 << bit]);
            (self.0[index], self.0[index | 1 << bit]) = (a * zero + b * one, c * zero + d * one);
        }
    }

    fn hadamards(&mut self) {
        for bit in 0..self.0.len().ilog2() as usize {
            self.gate(bit, [1.0, 1.0, 1.0, -1.0].map(|sign| real(sign * FRAC_1_SQRT_2)));
        }
    }

    /// Turns each amplitude by `angle(bit)`, where `bit(k)` is bit `k` of its index.
    fn phases(&mut self, angle: impl Fn(&dyn Fn(usize) -> f64) -> f64) {
        for (index, amplitude) in self.0.iter_mut().enumerate() {
            let (im, re) = angle(&|k| (index >> k & 1) as f64).sin_cos();
            *amplitude = *amplitude * Complex { re, im };
        }
    }
}

/// The state of a row of real numbers.
pub(super) fn state(request: &Encode, x: &[f64]) -> Vec<Amplitude> {
    let n = request.qubits as usize;
    let pairs = request.entanglement.clone().unwrap_or(Entanglement::Full).pairs(request.qubits);
    let pairs: Vec<_> = pairs.into_iter().map(|(i, j)| (i as usize, j as usize)).collect();
    let linear = |bit: &dyn Fn(usize) -> f64| (0..n).map(|k| x[k] * bit(k)).sum::<f64>();
    let mut state = State(vec![real(0.0); 1 << n]);
    state.0[if request.encoding == Encoding::Basis { x[0] as usize } else { 0 }] = real(1.0);
    match request.encoding {
        Encoding::Basis => {}
        Encoding::Amplitude => {
            let norm = x.iter().map(|value| value * value).sum::<f64>().sqrt();
            state
                .0
                .iter_mut()
                .zip(x)
                .for_each(|(amplitude, value)| *amplitude = real(value / norm));
        }
        Encoding::Angle => (0..n).for_each(|k| {
            state.gate(k, [x[k].cos(), -x[k].sin(), x[k].sin(), x[k].cos()].map(real))
        }),
        Encoding::Phase | Encoding::IqpZ | Encoding::Iqp => {
            let couplings = || pairs.iter().zip(&x[n..]);
            state.hadamards();
            state.phases(|bit| {
                linear(bit) + couplings().map(|(&(i, j), w)| w * bit(i) * bit(j)).sum::<f64>()
            });
            if request.encoding != Encoding::Phase {
                state.hadamards();
            }
        }
        Encoding::ZFeatureMap | Encoding::ZzFeatureMap => {
            let pairs = if request.encoding == Encoding::ZFeatureMap { &[] } else { &pairs[..] };
            for _ in 0..request.reps.unwrap_or(2) {
                state.hadamards();
                state.phases(|bit| {
                    let parity = |&(i, j): &(usize, usize)| {
                        (PI - x[i]) * (PI - x[j]) * (bit(i) - bit(j)).abs()
                    };
                    2.0 * linear(bit) + 2.0 * pairs.iter().map(parity).sum::<f64>()
                });
            }
        }
        Encoding::AngleEmbedding => {
            for (wire, value) in x.iter().enumerate() {
                let ((sin, cos), zero) = ((value / 2.0).sin_cos(), real(0.0));
                state.gate(
                    n - 1 - wire,
                    match request.rotation.unwrap_or(Rotation::X) {
                        Rotation::X => {
                            [real(cos), Complex::new(0.0, -sin), Complex::new(0.0, -sin), real(cos)]
                        }
                        Rotation::Y => [cos, -sin, sin, cos].map(real),
                        Rotation::Z => {
                            [Complex::new(cos, -sin), zero, zero, Complex::new(cos, sin)]
                        }
                    },
                );
            }
        }
        Encoding::IqpEmbedding => {
            for _ in 0..request.reps.unwrap_or(1) {
                state.hadamards();
                state.phases(|bit| {
                    let z = |wire: usize| x[wire] * (1.0 - 2.0 * bit(n - 1 - wire));
                    -((0..n).map(z).sum::<f64>()
                        + pairs.iter().map(|&(i, j)| z(i) * z(j)).sum::<f64>())
                        / 2.0
                });
            }
        }
    }
    state.0
}

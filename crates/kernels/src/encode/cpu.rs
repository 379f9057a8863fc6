//! The encodings' loops for the CPU, written for the compiler to vectorise.
//!
//! Each takes a stretch of a state that fits in the cache. Call them inside [`vectorized`].

use bytemuck::Zeroable;
use fearless_simd::{Level, dispatch};

use super::{MAX_QUBITS, amplitude, product, walsh};
use crate::real::{Complex, Real};

/// The low bits of an index whose part of a formula is tabulated.
const TABLE_BITS: usize = 9;

/// Runs `work`, compiled for the CPU's widest vectors. It must be `#[inline(always)]`.
#[inline(always)]
pub fn vectorized<T>(work: impl FnOnce() -> T) -> T {
    dispatch!(Level::new(), _simd => work())
}

/// The most amplitudes that one call of [`Product::expand`] writes.
pub const STRETCH: usize = 1 << 14;
const SIDE: usize = STRETCH.isqrt();

/// Every qubit's two factors.
pub type Factors<R> = [[Complex<R>; 2]; MAX_QUBITS];

/// Working room in which a product state is the outer product of two small tables.
pub struct Product<R> {
    low: [Complex<R>; SIDE],
    /// `low` times i, with which a complex product is two real ones in the same lanes.
    turned: [Complex<R>; SIDE],
    high: [Complex<R>; SIDE],
}

impl<R: Real> Default for Product<R> {
    fn default() -> Self {
        Self { low: Zeroable::zeroed(), turned: Zeroable::zeroed(), high: Zeroable::zeroed() }
    }
}

/// Fills `products` with `start` times the factors that each place's bits choose.
#[inline(always)]
fn tabulate<R: Real>(products: &mut [Complex<R>], start: Complex<R>, factors: &[[Complex<R>; 2]]) {
    products[0] = start;
    // Unrolled, so that each round's length is a constant.
    unrolled!(bit in 0..7 {
        if let Some(&[zero, one]) = factors.get(bit) {
            let (clear, set) = products[..2 << bit].split_at_mut(1 << bit);
            for (clear, set) in clear.iter_mut().zip(set) {
                (*clear, *set) = (*clear * zero, *clear * one);
            }
        }
    });
}

impl<R: Real> Product<R> {
    /// Writes the amplitudes from index `first`, which is a multiple of their number.
    #[inline(always)]
    pub fn expand(
        &mut self,
        factors: &Factors<R>,
        qubits: u32,
        first: usize,
        amplitudes: &mut [Complex<R>],
    ) {
        let (bits, one) = (amplitudes.len().ilog2() as usize, Complex::new(1.0, 0.0));
        if qubits <= 5 {
            return tabulate(amplitudes, one, &factors[..bits]);
        }
        let factor = |qubit: u32, bit: u32| factors[qubit as usize][bit as usize];
        let start = product::amplitude(one, factor, bits as u32..qubits, first as u32);
        let low_bits = bits.div_ceil(2);
        tabulate(&mut self.low, one, &factors[..low_bits]);
        tabulate(&mut self.high, start, &factors[low_bits..bits]);
        for (turned, low) in self.turned.iter_mut().zip(&self.low[..1 << low_bits]) {
            *turned = Complex { re: -low.im, im: low.re };
        }
        let [low, turned] =
            [&self.low, &self.turned].map(|table| bytemuck::cast_slice::<_, R>(table));
        for (block, &high) in amplitudes.chunks_exact_mut(1 << low_bits).zip(&self.high) {
            let parts = bytemuck::cast_slice_mut::<_, R>(block);
            for ((part, &low), &turned) in parts.iter_mut().zip(low).zip(turned) {
                *part = low * high.re + turned * high.im;
            }
        }
    }
}

/// The norm of at most one segment of values.
#[inline(always)]
pub fn norm<V: Real>(values: &[V]) -> f64 {
    #[inline(always)]
    fn in_lanes<V: Real, const LANES: usize>(
        blocks: &[[V; LANES]],
        step: impl Fn(f64, f64) -> f64,
        join: impl Fn(f64, f64) -> f64,
    ) -> Option<f64> {
        let (first, rest) = blocks.split_first()?;
        let mut lanes = [0.0; LANES];
        for lane in 0..LANES {
            lanes[lane] = step(0.0, first[lane].into());
        }
        for block in rest {
            for lane in 0..LANES {
                lanes[lane] = step(lanes[lane], block[lane].into());
            }
        }
        for &half in &[16, 8, 4, 2, 1] {
            for lane in 0..if half < LANES { half } else { 0 } {
                lanes[lane] = join(lanes[lane], lanes[lane + half]);
            }
        }
        Some(lanes[0])
    }
    #[inline(always)]
    fn fold<V: Real>(
        values: &[V],
        step: impl Fn(f64, f64) -> f64 + Copy,
        join: impl Fn(f64, f64) -> f64 + Copy,
    ) -> f64 {
        // Fixed numbers of sums, so that the result does not depend on the vectors' width.
        let (long, rest) = values.as_chunks::<32>();
        let (short, rest) = rest.as_chunks::<8>();
        let total = in_lanes(short, step, join).unwrap_or(0.0);
        let total = rest.iter().fold(total, |total, &value| step(total, value.into()));
        in_lanes(long, step, join).map_or(total, |lanes| join(total, lanes))
    }
    let larger = |a: f64, b: f64| if b > a { b } else { a };
    amplitude::norm::<V>(
        #[inline(always)]
        || fold(values, |largest, value| larger(largest, value.abs()), larger),
        #[inline(always)]
        |scale| fold(values, |sum, value| sum + (value * scale) * (value * scale), |a, b| a + b),
    )
}

/// Writes the quotients of `values`, which have `parts` for each amplitude, and then zeros.
#[inline(always)]
pub fn divide<V: Real, R: Real>(
    values: &[V],
    parts: usize,
    divisor: amplitude::Divisor,
    amplitudes: &mut [Complex<R>],
) {
    let (used, padding) = amplitudes.split_at_mut(values.len() / parts);
    if parts == 1 {
        for (amplitude, &value) in used.iter_mut().zip(values) {
            *amplitude = Complex { re: divisor.divide(value), im: R::zeroed() };
        }
    } else {
        for (part, &value) in bytemuck::cast_slice_mut::<_, R>(used).iter_mut().zip(values) {
            *part = divisor.divide(value);
        }
    }
    padding.fill(Complex::zeroed());
}

/// Working room for [`Diagonal::apply`].
pub struct Diagonal<R: Real> {
    /// The phase that an index's low bits add through their pairs.
    pairs: [R::Turn; 1 << TABLE_BITS],
    phases: [R::Turn; 1 << TABLE_BITS],
}

impl<R: Real> Default for Diagonal<R> {
    fn default() -> Self {
        Self { pairs: Zeroable::zeroed(), phases: Zeroable::zeroed() }
    }
}

/// Fills `sums` with `start` plus the `rises` of the bits that are set in each place.
#[inline(always)]
fn subset_sums<R: Real>(sums: &mut [R::Turn], start: R::Turn, rises: &[R::Turn]) {
    sums[0] = start;
    for (bit, &rise) in rises.iter().enumerate() {
        let (clear, set) = sums.split_at_mut(1 << bit);
        for (set, &clear) in set.iter_mut().zip(&*clear) {
            *set = clear + rise;
        }
    }
}

impl<R: Real> Diagonal<R> {
    /// Calls `update(amplitude, entry)` with the diagonal's entries from index `first` on.
    #[inline(always)]
    pub fn apply(
        &mut self,
        (table, qubits, magnitude): (&[R::Turn], u32, R),
        first: usize,
        amplitudes: &mut [Complex<R>],
        update: impl Fn(&mut Complex<R>, Complex<R>),
    ) {
        let low_bits = (qubits as usize).min(TABLE_BITS);
        for bit in 0..low_bits {
            subset_sums::<R>(
                &mut self.phases,
                Zeroable::zeroed(),
                &table[bit * qubits as usize..][..bit],
            );
            let (clear, set) = self.pairs.split_at_mut(1 << bit);
            for ((set, &clear), &rise) in set.iter_mut().zip(&*clear).zip(&self.phases) {
                *set = clear + rise;
            }
        }
        let bits: [u32; TABLE_BITS] = core::array::from_fn(|bit| bit.min(low_bits - 1) as u32);
        for (index, block) in amplitudes.chunks_exact_mut(1 << low_bits).enumerate() {
            let index = (first + (index << low_bits)) as u32;
            let (start, rises) =
                walsh::phase::<R, TABLE_BITS>(|entry| table[entry as usize], qubits, index, bits);
            subset_sums::<R>(&mut self.phases, start, &rises[..low_bits]);
            for ((amplitude, &phase), &pairs) in block.iter_mut().zip(&self.phases).zip(&self.pairs)
            {
                update(amplitude, R::cis(phase + pairs).scaled(magnitude));
            }
        }
    }
}

/// Transforms the two bits that tell four stretches apart.
#[inline(always)]
pub fn transform_across<R: Real>([a, b, c, d]: [&mut [Complex<R>]; 4]) {
    let [a, b, c, d] = [a, b, c, d].map(bytemuck::cast_slice_mut::<_, R>);
    for (((a, b), c), d) in a.iter_mut().zip(b).zip(c).zip(d) {
        let (sums, differences) = ((*a + *b, *c + *d), (*a - *b, *c - *d));
        (*a, *c) = (sums.0 + sums.1, sums.0 - sums.1);
        (*b, *d) = (differences.0 + differences.1, differences.0 - differences.1);
    }
}

/// The four quarters of `amplitudes`.
#[inline(always)]
pub fn quarters<T>(amplitudes: &mut [T]) -> [&mut [T]; 4] {
    let (low, high) = amplitudes.split_at_mut(amplitudes.len() / 2);
    let ((a, b), (c, d)) = (low.split_at_mut(low.len() / 2), high.split_at_mut(high.len() / 2));
    [a, b, c, d]
}

/// Transforms all bits within each block of `N` amplitudes.
#[inline(always)]
fn transform_blocks<R: Real, const N: usize>(amplitudes: &mut [Complex<R>]) {
    for block in amplitudes.as_chunks_mut::<N>().0 {
        let mut held = *block;
        unrolled!(bit in 0..4 {
            unrolled!(index in 0..16 {
                let other = index | 1 << bit;
                if other != index && other < N {
                    (held[index], held[other]) = walsh::butterfly(held[index], held[other]);
                }
            });
        });
        *block = held;
    }
}

/// The Walsh transform of `amplitudes`, not normalised.
#[inline(always)]
pub fn transform<R: Real>(amplitudes: &mut [Complex<R>]) {
    // The lowest bits lie within a vector. Take three or four, to leave an even number.
    let mut done = match amplitudes.len() {
        2 => return transform_blocks::<R, 2>(amplitudes),
        4 => return transform_blocks::<R, 4>(amplitudes),
        len if len.ilog2() % 2 == 1 => 8,
        _ => 16,
    };
    if done == 8 {
        transform_blocks::<R, 8>(amplitudes)
    } else {
        transform_blocks::<R, 16>(amplitudes)
    }
    while done < amplitudes.len() {
        done *= 4;
        for block in amplitudes.chunks_exact_mut(done) {
            transform_across(quarters(block));
        }
    }
}

//! Encodes rows on the CPU. Short rows are shared out whole, and a long one in stretches.

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use gpupool_kernels::encode::amplitude::{Divisor, SEGMENT};
use gpupool_kernels::encode::cpu::{self, Diagonal, Factors, Product, STRETCH, vectorized};
use gpupool_kernels::encode::{Scheme, product, walsh};
use gpupool_kernels::real::{Complex, Real};
use gpupool_runtime::rows::{LIGHT_PIECE, on_cpu};
use gpupool_runtime::{Cancel, Chunk, Cpu, Result, Runner};
use rayon::prelude::*;

use super::job::{EncodeJob, Family};
use crate::Element;

pub(super) struct CpuRunner {
    pub job: EncodeJob,
    pub cpu: Cpu,
}

impl Runner for CpuRunner {
    fn run(&mut self, chunk: &Chunk, cancel: &Cancel) -> Result<Vec<u8>> {
        let job = &self.job;
        let compute = |input: &[u8], output: &mut [u8]| match job.is_double() {
            true => encode::<f64>(job, cancel, input, cast_slice_mut(output)),
            false => encode::<f32>(job, cancel, input, cast_slice_mut(output)),
        };
        let run = || {
            on_cpu(&self.cpu, chunk, job.row_bytes(), LIGHT_PIECE, cancel, |_, input, output| {
                compute(input, output)
            })
        };
        // A long row is itself shared out.
        if job.row_bytes().output > LIGHT_PIECE / 2 { self.cpu.install(run)? } else { run() }
    }
}

/// Encodes rows up to the first bad one, whose index it returns.
fn encode<R: Real>(
    job: &EncodeJob,
    cancel: &Cancel,
    input: &[u8],
    states: &mut [Complex<R>],
) -> Option<usize> {
    let scheme = &job.scheme;
    let rows =
        input.chunks_exact(scheme.row_bytes()).zip(states.chunks_exact_mut(1 << scheme.qubits));
    match (job.family(), scheme.element().parts()) {
        (Family::Amplitude, (Element::F32, parts)) => first_bad(
            rows,
            #[inline(always)]
            |row, state| amplitude::<f32, R>(cast_slice(row), parts, state),
        ),
        (Family::Amplitude, (_, parts)) => first_bad(
            rows,
            #[inline(always)]
            |row, state| amplitude::<f64, R>(cast_slice(row), parts, state),
        ),
        (Family::Basis, _) => first_bad(
            rows,
            #[inline(always)]
            |row, state| basis(job, row, state),
        ),
        (Family::Product, _) => {
            let (mut factors, mut room) = (Factors::zeroed(), Product::default());
            first_bad(
                rows,
                #[inline(always)]
                |row, state| product_state(scheme, row, &mut factors, &mut room, state),
            )
        }
        (Family::Walsh, _) => {
            let mut table = vec![R::Turn::zeroed(); walsh::table_len(scheme.qubits) as usize];
            let mut diagonal = Diagonal::default();
            first_bad(
                rows,
                #[inline(always)]
                |row, state| walsh_state(scheme, cancel, row, &mut table, &mut diagonal, state),
            )
        }
    }
}

#[inline(always)]
fn first_bad<A, B>(
    rows: impl Iterator<Item = (A, B)>,
    mut encode: impl FnMut(A, B) -> Option<()>,
) -> Option<usize> {
    vectorized(
        #[inline(always)]
        || {
            for (index, (row, state)) in rows.enumerate() {
                if encode(row, state).is_none() {
                    return Some(index);
                }
            }
            None
        },
    )
}

/// Calls `work(first_index, stretch)` for a state's stretches, on all threads if there are several.
#[inline(always)]
fn each_stretch<T: Send>(state: &mut [T], work: impl Fn(usize, &mut [T]) + Sync) {
    if state.len() <= STRETCH {
        return work(0, state);
    }
    let stretches = state.par_chunks_mut(STRETCH).enumerate();
    stretches.for_each(|(index, stretch)| {
        vectorized(
            #[inline(always)]
            || work(index * STRETCH, stretch),
        )
    });
}

#[inline(always)]
fn amplitude<V: Real, R: Real>(values: &[V], parts: usize, state: &mut [Complex<R>]) -> Option<()> {
    let norm = if values.len() <= SEGMENT {
        cpu::norm(values)
    } else {
        let segments = values.par_chunks(SEGMENT).with_min_len(4);
        cpu::norm(
            &segments
                .map(|segment| {
                    vectorized(
                        #[inline(always)]
                        || cpu::norm(segment),
                    )
                })
                .collect::<Vec<_>>(),
        )
    };
    let divisor = Divisor::accepts(norm).then(|| Divisor::new(norm))?;
    each_stretch(
        state,
        #[inline(always)]
        |first, stretch| {
            let values = values.get(first * parts..).unwrap_or_default();
            cpu::divide(
                &values[..values.len().min(stretch.len() * parts)],
                parts,
                divisor,
                stretch,
            );
        },
    );
    Some(())
}

#[inline(always)]
fn basis<R: Real>(job: &EncodeJob, row: &[u8], state: &mut [Complex<R>]) -> Option<()> {
    let index = product::basis_index(&job.scheme, row)?;
    if !job.blank {
        each_stretch(
            state,
            #[inline(always)]
            |_, stretch| stretch.fill(Complex::zeroed()),
        );
    }
    state[index as usize] = Complex::new(1.0, 0.0);
    Some(())
}

#[inline(always)]
fn product_state<R: Real>(
    scheme: &Scheme,
    row: &[u8],
    factors: &mut Factors<R>,
    room: &mut Product<R>,
    state: &mut [Complex<R>],
) -> Option<()> {
    for qubit in 0..scheme.qubits {
        factors[qubit as usize] = product::factors(scheme, row, qubit)?;
    }
    if state.len() <= STRETCH {
        room.expand(factors, scheme.qubits, 0, state);
    } else {
        each_stretch(
            state,
            #[inline(always)]
            |first, stretch| Product::default().expand(factors, scheme.qubits, first, stretch),
        );
    }
    Some(())
}

#[inline(always)]
fn walsh_state<R: Real>(
    scheme: &Scheme,
    cancel: &Cancel,
    row: &[u8],
    table: &mut [R::Turn],
    room: &mut Diagonal<R>,
    state: &mut [Complex<R>],
) -> Option<()> {
    let n = scheme.qubits;
    for i in 0..n {
        for j in 0..=i {
            let angle = walsh::entry::<R>(scheme, row, i, j)?;
            (table[(i * n + j) as usize], table[(j * n + i) as usize]) = (angle, angle);
        }
    }
    table[(n * n) as usize] = walsh::entry::<R>(scheme, row, n, 0)?;

    let diagonal = (&*table, n, R::from_f64(walsh::magnitude(scheme)));
    let (transforms, repeats) = walsh::layers(scheme);
    for layer in 0..=if repeats { transforms } else { 0 } {
        cancel.check().ok()?;
        let step = Step { diagonal, first: layer == 0, transform: layer < transforms };
        if state.len() <= STRETCH {
            step.within(room, 0, state);
        } else {
            step.by_quarters(0, state);
        }
    }
    Some(())
}

/// The diagonal, and the transform that follows it.
struct Step<'a, R: Real> {
    diagonal: (&'a [R::Turn], u32, R),
    /// Whether the state starts here.
    first: bool,
    transform: bool,
}

impl<R: Real> Step<'_, R> {
    /// Does the part that lies within one stretch.
    #[inline(always)]
    fn within(&self, room: &mut Diagonal<R>, start: usize, stretch: &mut [Complex<R>]) {
        if self.first {
            room.apply(self.diagonal, start, stretch, |amplitude, entry| *amplitude = entry);
        } else {
            room.apply(self.diagonal, start, stretch, |amplitude, entry| {
                *amplitude = *amplitude * entry
            });
        }
        if self.transform {
            cpu::transform(stretch);
        }
    }

    /// Does each quarter of `part` while it is in the cache, then the two bits above them.
    fn by_quarters(&self, start: usize, part: &mut [Complex<R>]) {
        if part.len() <= STRETCH {
            return vectorized(
                #[inline(always)]
                || self.within(&mut Diagonal::default(), start, part),
            );
        }
        let quarter = part.len() / 4;
        part.par_chunks_mut(quarter)
            .enumerate()
            .for_each(|(index, part)| self.by_quarters(start + index * quarter, part));
        if self.transform {
            let [a, b, c, d] =
                cpu::quarters(part).map(|quarter| quarter.par_chunks_mut(STRETCH / 4));
            (a, b, c, d).into_par_iter().for_each(|(a, b, c, d)| {
                vectorized(
                    #[inline(always)]
                    || cpu::transform_across([a, b, c, d]),
                )
            });
        }
    }
}

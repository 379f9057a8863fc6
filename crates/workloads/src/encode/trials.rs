//! The encodings' cases for `gpupool selftest` and `gpupool bench`, and for a device's first job.

use gpupool_kernels::real::Complex;
use gpupool_runtime::buffer::{Output, Place};
use gpupool_runtime::{Cancel, Chunk, Error, Options, Pool, Processor, Result};

use super::job::EncodeJob;
use super::{Encode, Encoding, Entanglement, Precision, Rotation, reference};
use crate::rows::{Destination, RowRequest};
use crate::table::{Array, Table};
use crate::{Check, Measurement};

/// Seeded rows that suit `request`. Amplitude rows leave out `short` values.
fn sample(request: &Encode, rows: usize, short: usize) -> (Vec<f64>, usize) {
    let (n, mut random) = (request.qubits as usize, fastrand::Rng::with_seed(7));
    let width = match request.encoding {
        Encoding::Amplitude => ((1usize << n).saturating_sub(short)).max(1),
        Encoding::Basis => return ((0..rows).map(|_| random.u32(..1 << n).into()).collect(), 1),
        Encoding::Iqp => n * (n + 1) / 2,
        _ => n,
    };
    // Each is also exact as an f32.
    ((0..rows * width).map(|_| f64::from(6.0 * random.f32() - 3.0)).collect(), width)
}

fn array(values: &[f64], width: usize, single: bool) -> Result<Array> {
    match single {
        true => Array::from_vec(values.iter().map(|&value| value as f32).collect(), width),
        false => Array::from_vec(values.to_vec(), width),
    }
}

fn compare(request: &Encode, values: &[f64], width: usize, states: &Array) -> Result<()> {
    let states = states.to_host()?;
    let widen = |states: &[Complex<f32>]| {
        states.iter().map(|z| Complex::new(z.re.into(), z.im.into())).collect()
    };
    let (found, tolerance): (Vec<Complex<f64>>, _) = match states.as_slice() {
        Some(single) => (widen(single), 1e-5),
        None => (states.as_slice().unwrap_or_default().to_vec(), 1e-11),
    };
    for (row, values) in values.chunks(width).enumerate() {
        let expected =
            reference::state(request, values).into_iter().zip(&found[row << request.qubits..]);
        let error = expected
            .map(|(expected, &found)| expected - found)
            .map(|z| z.re * z.re + z.im * z.im)
            .sum::<f64>()
            .sqrt();
        if error.is_nan() || error > tolerance {
            return Err(Error::device(format!(
                "row {row} of {} qubits is off by {error:e}",
                request.qubits
            )));
        }
    }
    Ok(())
}

/// Has the device encode one small row with each family's kernels.
pub(super) fn ask_known_question(processor: &Processor) -> Result<()> {
    for encoding in [Encoding::Amplitude, Encoding::Phase, Encoding::Iqp] {
        let request = Encode::new(4, encoding);
        let (values, width) = sample(&request, 1, 0);
        let input = array(&values, width, true)?;
        let job = EncodeJob { scheme: request.scheme(&mut input.clone().into())?, blank: false };
        let output = Output::allocate(Place::Host, job.row_bytes().output)?;
        let states =
            Array { buffer: output.buffer().clone(), element: job.element(), shape: [1, 16] };
        let chunk = Chunk {
            units: 0..1,
            inputs: vec![input.buffer],
            outputs: vec![output],
            ..Chunk::default()
        };
        job.runner(processor)?.run(&chunk, &Cancel::default())?;
        compare(&request, &values, width, &states)?;
    }
    Ok(())
}

fn encode(pool: &Pool, input: &Array, request: &Encode) -> Result<Array> {
    let mut shards = request.to_memory(
        pool,
        &mut Table::from(input.clone()),
        Destination::Default,
        &Options::unsaved(),
    )?;
    Ok(shards.remove(0).1)
}

pub(super) fn selftest(pool: &Pool) -> Vec<Check> {
    let mut checks = Vec::new();
    for &precision in Precision::ALL {
        for &encoding in Encoding::ALL {
            let check = |(qubits, rows): (u32, usize)| {
                let mut request = Encode { precision, ..Encode::new(qubits, encoding) };
                match encoding {
                    Encoding::AngleEmbedding => request.rotation = Some(Rotation::ALL[rows % 3]),
                    Encoding::IqpEmbedding => request.reps = Some(1 + rows as u32 % 3),
                    Encoding::ZzFeatureMap if rows == 2 => {
                        request.entanglement = Some(Entanglement::Circular)
                    }
                    _ => {}
                }
                let (values, width) = sample(&request, rows, rows);
                compare(
                    &request,
                    &values,
                    width,
                    &encode(pool, &array(&values, width, qubits % 2 == 0)?, &request)?,
                )
            };
            // On each side of the sizes at which the kernels change their ways.
            let outcome =
                [(2, 1), (3, 700), (7, 35), (8, 17), (11, 3), (12, 2), (13, 3), (14, 1), (15, 2)]
                    .into_iter()
                    .try_for_each(check);
            checks.push(Check {
                case: format!("encode {}, {}", encoding.name(), precision.name()),
                outcome,
            });
        }
    }
    checks
}

pub(super) fn bench(pool: &Pool) -> Result<Vec<Measurement>> {
    let place = pool.local_gpus().first().map_or(Place::Host, |(_, gpu)| Place::Cuda(gpu.card()));
    let rows = if place == Place::Host { 256 } else { 1024 };
    let measure = |encoding: Encoding| {
        let request = Encode::new(16, encoding);
        let (values, width) = sample(&request, rows, 0);
        let input = Array::concatenate(&[array(&values, width, true)?], place)?;
        let seconds = crate::timing::median_seconds(7, || encode(pool, &input, &request))?;
        let case = format!("encode {}, 16 qubits x {rows}", encoding.name());
        Ok(Measurement { case, rate: (rows << 19) as f64 / seconds, unit: "B/s" })
    };
    [Encoding::Amplitude, Encoding::Angle, Encoding::Iqp, Encoding::ZzFeatureMap]
        .into_iter()
        .map(measure)
        .collect()
}

//! Runs a circuit whose inputs and measurements come from one SHAKE256 stream.
//!
//! The stream can only be made in order, and that takes far longer than the shots do. So one thread
//! makes the next stretch while the device runs the last.

use gpupool_kernels::modular::U256;
use gpupool_runtime::{Cancel, Error, ErrorKind, Result};

use super::check::CaseTable;
use super::engine::{Engine, Order, UNIT_SHOTS};
use super::findings::Findings;
use super::official;
use crate::shake::{Shake, Sponge};

/// A stretch has at most this much of the stream, unless one batch needs more. A GPU takes as long
/// for one batch as for hundreds.
const STRETCH_BYTES: u64 = 1 << 26;
const GPU_STRETCH_BYTES: u64 = 1 << 28;
const MOST_BATCHES: u64 = 1 << 10;

/// Runs all of `whole`, whose shots start at 0, or else the `official` ones.
pub fn run(
    engine: &Engine,
    whole: &Order,
    shake: &Shake,
    official: bool,
    cancel: &Cancel,
) -> Result<Findings> {
    let (mut stream, question) = (shake.open(), whole.question);
    let official = official.then(|| official::cases(&mut stream, &question.registers));
    let shots = official.as_ref().map_or(whole.shots.end, |cases| cases.count as u64);
    // Otherwise the inputs of all shots come first, and a second reader makes them as they are needed.
    let draws_inputs = official.is_none() && question.cases.is_none() && question.places > 0;
    let (mut inputs, widths) =
        (shake.open(), Vec::from_iter(question.registers.iter().map(|it| it.width)));
    let input_bytes = 32 * widths.len() as u64 * u64::from(draws_inputs);
    let mut skipped = [0; 1 << 12];
    for start in (0..shots * input_bytes).step_by(skipped.len()) {
        cancel.check()?;
        stream.squeeze(&mut skipped[..(shots * input_bytes - start).min(1 << 12) as usize]);
    }

    let measurements = whole.circuit.measurements;
    let budget = if matches!(engine, Engine::Cpu(_)) { STRETCH_BYTES } else { GPU_STRETCH_BYTES };
    let stretch =
        64 * (budget / (8 * measurements + 64 * input_bytes).max(1)).clamp(1, MOST_BATCHES);
    let stretch = if stretch > UNIT_SHOTS { stretch - stretch % UNIT_SHOTS } else { stretch };
    let range = |start: u64| start.min(shots)..shots.min(start + stretch);
    let words =
        |start: u64| ((range(start).end - range(start).start).div_ceil(64) * measurements) as usize;

    let (mut findings, [mut bits, mut next]) = (Findings::default(), [Vec::new(), Vec::new()]);
    refill(&mut stream, &mut bits, words(0), cancel)?;
    for start in (0..shots).step_by(stretch as usize) {
        let run = || {
            let shots = range(start);
            let drawn = draws_inputs.then(|| {
                let mut values = vec![U256::ZERO; (shots.end - start) as usize * widths.len()];
                inputs.squeeze(bytemuck::cast_slice_mut(&mut values));
                CaseTable::from_wide(&widths, &values)
            });
            let cases =
                official.as_ref().map(|cases| (cases, 0)).or(drawn.as_ref().map(|it| (it, start)));
            let counts_batches = official.is_some();
            engine.run(
                &[Order { shots, cases, measurements: &bits, counts_batches, ..whole.clone() }],
                cancel,
            )
        };
        let (refilled, found) =
            rayon::join(|| refill(&mut stream, &mut next, words(start + stretch), cancel), run);
        refilled.and(found)?.into_iter().for_each(|found| findings.merge(found));
        std::mem::swap(&mut bits, &mut next);
    }
    Ok(findings)
}

fn refill(stream: &mut Sponge, bits: &mut Vec<u64>, words: usize, cancel: &Cancel) -> Result<()> {
    bits.truncate(words);
    if bits.len() < words {
        let no_room =
            |()| Error::new(ErrorKind::OutOfMemory, "no memory for a batch's measurements");
        *bits = bytemuck::try_zeroed_vec(words).map_err(no_room)?;
    }
    bits.chunks_mut(1 << 20).try_for_each(|words| {
        cancel.check().map(|()| stream.squeeze(bytemuck::cast_slice_mut(words)))
    })
}

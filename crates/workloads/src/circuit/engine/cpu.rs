//! Shares the tiles of some orders among a CPU's threads.

use std::ops::Range;

use bytemuck::zeroed_vec;
use gpupool_kernels::circuit::cpu::{Line, WORDS, simulate};
use gpupool_runtime::{Cancel, Cpu, Error, Result};
use rayon::prelude::*;

use super::{Order, THREAD_UNITS, UNIT_SHOTS};
use crate::circuit::compile::Placer;
use crate::circuit::findings::Findings;
use crate::reduce::pieces;

/// The CPU reads arrays where they are.
struct InPlace;

impl Placer for InPlace {
    fn address(&mut self, bytes: &[u8], _lasting: bool) -> Result<u64> {
        Ok(bytes.as_ptr() as u64)
    }
}

pub fn run(cpu: &Cpu, orders: &[Order], cancel: &Cancel) -> Result<Vec<Findings>> {
    let units = |order: &Order| (order.shots.end - order.shots.start).div_ceil(UNIT_SHOTS);
    let is_busy = orders.iter().map(units).sum::<u64>() > cpu.threads() as u64;
    let run_order = |order: &Order| {
        let lines = if is_busy { THREAD_UNITS.min(units(order)) } else { 1 };
        let shot =
            |tile: u128| order.shots.end.min(order.shots.start + tile as u64 * lines * UNIT_SHOTS);
        pieces(cpu, 0..units(order).div_ceil(lines).into())
            .map(|tiles| {
                run_shots(order, shot(tiles.start)..shot(tiles.end), lines as usize, cancel)
            })
            .try_reduce(Findings::default, |mut findings, more| {
                findings.merge(more);
                Ok(findings)
            })
    };
    cpu.install(|| orders.par_iter().with_max_len(1).map(run_order).collect())?
}

/// Runs `shots` in tiles of one or two `lines`.
fn run_shots(order: &Order, shots: Range<u64>, lines: usize, cancel: &Cancel) -> Result<Findings> {
    let (task, mut findings) = (order.task(shots.clone(), &mut InPlace)?, Findings::default());
    let scratch_lines = order.question.scratch_bytes().div_ceil(size_of::<Line>());
    let sizes = [lines * task.planes() as usize, lines * order.slots() as usize, scratch_lines];
    let [mut planes, mut state, mut scratch] = sizes.map(zeroed_vec::<Line>);
    for start in shots.clone().step_by(lines * UNIT_SHOTS as usize) {
        let (memory, go_on) = ([&mut *planes, &mut state, &mut scratch], || cancel.check().is_ok());
        // SAFETY: the order outlives the task, its programs are sound, and the sizes are theirs.
        let counts = unsafe { simulate(&task, start, lines > 1, memory, &go_on) };
        let counts = counts.ok_or_else(Error::interrupted)?;
        let tile = start..shots.end.min(start + lines as u64 * UNIT_SHOTS);
        findings.count(tile.end - tile.start, counts);
        if order.wants_planes(&findings, &counts) {
            order.read_tile(&mut findings, tile, bytemuck::cast_slice(&planes), lines * WORDS)?;
        }
    }
    Ok(findings)
}

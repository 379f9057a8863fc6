//! Shares the tiles of some orders among a CPU's threads.

use std::ops::Range;

use bytemuck::zeroed_vec;
use gpupool_kernels::circuit::cpu::{Line, WORDS, simulate};
use gpupool_runtime::{Cancel, Cpu, Error, Result};
use rayon::prelude::*;

use super::{Order, UNIT_SHOTS};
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
    let run_order = |order: &Order| {
        let Range { start, end } = order.shots;
        let shot = |tile: u128| end.min(start + tile as u64 * UNIT_SHOTS);
        pieces(cpu, 0..(end - start).div_ceil(UNIT_SHOTS).into())
            .map(|tiles| run_shots(order, shot(tiles.start)..shot(tiles.end), cancel))
            .try_reduce(Findings::default, |mut findings, more| {
                findings.merge(more);
                Ok(findings)
            })
    };
    cpu.install(|| orders.par_iter().with_max_len(1).map(run_order).collect())?
}

fn run_shots(order: &Order, shots: Range<u64>, cancel: &Cancel) -> Result<Findings> {
    let (task, mut findings) = (order.task(shots.clone(), &mut InPlace)?, Findings::default());
    let scratch_lines = order.question.scratch_bytes().div_ceil(size_of::<Line>());
    let [mut planes, mut state, mut scratch] =
        [task.planes() as usize, order.slots() as usize, scratch_lines].map(zeroed_vec::<Line>);
    for start in shots.clone().step_by(UNIT_SHOTS as usize) {
        let (memory, go_on) = ([&mut *planes, &mut state, &mut scratch], || cancel.check().is_ok());
        // SAFETY: the order outlives the task, its programs are sound, and the sizes are theirs.
        let counts =
            unsafe { simulate(&task, start, memory, &go_on) }.ok_or_else(Error::interrupted)?;
        let tile = start..shots.end.min(start + UNIT_SHOTS);
        findings.count(tile.end - tile.start, counts);
        if order.wants_planes(&findings, &counts) {
            order.read_tile(&mut findings, tile, bytemuck::cast_slice(&planes), WORDS)?;
        }
    }
    Ok(findings)
}

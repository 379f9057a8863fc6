//! The ecdsa.fail evaluation: its stream, which is a hash of the ops, and its cases.

use gpupool_kernels::circuit::task::Register;
use gpupool_kernels::curve::{Point, add_all};
use gpupool_kernels::field::cpu::Multiplier;
use gpupool_kernels::modular::U256;
use gpupool_kernels::scalar::{Secp256k1, cpu::multiply_generator};
use gpupool_runtime::{Error, Result};
use rayon::prelude::*;

use super::check::CaseTable;
use super::compile::Shape;
use super::files::{self, Header};
use super::op::{Gate, Op};
use crate::shake::{Shake, Sponge};

/// The shots of the official evaluation.
pub const SHOTS: u64 = 9024;

const PREFIX: &[u8] = b"quantum_ecc-fiat-shamir-v2";
const BLOCK_BYTES: usize = 49 << 12;

/// Gives `take` each op of the file that `open` opens. Returns their count and their stream.
pub fn read<'a>(
    open: &dyn Fn() -> Result<Box<files::Input<'a>>>,
    mut take: impl FnMut(&Op) -> Result<()>,
) -> Result<(u64, Shake)> {
    let count = match Header::read(&mut *open()?)?.0 {
        Header::OpsBin { ops, .. } => ops,
        Header::Kmx => files::read(&mut *open()?, |_| Ok(()))?,
        Header::Kmb => {
            let why = "a .kmb file lacks the register ops that the official evaluation hashes";
            return Err(Error::input(why));
        }
    };
    // Hashing takes longer than all the rest of reading, so it has a thread of its own.
    let (blocks, to_hash) = crossbeam_channel::bounded::<Vec<u8>>(16);
    std::thread::scope(|scope| {
        let hasher = scope.spawn(move || {
            let mut sponge = Sponge::default();
            to_hash.into_iter().for_each(|block| sponge.absorb(&block));
            sponge.close()
        });
        let mut block = [PREFIX, &count.to_le_bytes()].concat();
        let ops = files::read(&mut *open()?, |op| {
            if Gate::from_code(op.gate as u32).is_none() {
                return Err(Error::input(format!(
                    "the official evaluation has no {}",
                    op.gate.name()
                )));
            }
            if block.len() >= BLOCK_BYTES {
                let _ = blocks.send(std::mem::replace(&mut block, Vec::with_capacity(BLOCK_BYTES)));
            }
            block.push(op.gate as u8);
            block.extend_from_slice(bytemuck::bytes_of(&op.wide_operands().map(u64::to_le)));
            take(op)
        });
        let _ = blocks.send(block);
        drop(blocks);
        match (ops?, hasher.join()) {
            (ops, Ok(stream)) if ops == count => Ok((ops, stream)),
            _ => Err(Error::input("the file changed while it was read")),
        }
    })
}

pub fn check_registers(registers: &[Shape]) -> Result<()> {
    if registers == [256, 256, 0, 0].map(|qubits| Shape { width: 256, qubits }) {
        return Ok(());
    }
    Err(Error::input(
        "the official evaluation needs four registers of width 256: r0 and r1 of qubits, and r2 and \
         r3 of bits",
    ))
}

/// Takes the scalars from `stream`, and makes the cases of those that are not dropped.
pub fn cases(stream: &mut Sponge, registers: &[Register]) -> CaseTable {
    let mut scalars = vec![U256::ZERO; 2 * SHOTS as usize];
    stream.squeeze(bytemuck::cast_slice_mut(&mut scalars));
    let some_cases = |scalars: &[U256]| {
        let points = multiply_generator(Multiplier::best(), scalars);
        let is_kept =
            |pair: &&[Point<U256>; 2]| matches!(pair, [Some([x1, _]), Some([x2, _])] if x1 != x2);
        let (targets, offsets): (Vec<_>, Vec<_>) =
            points.as_chunks().0.iter().filter(is_kept).map(|&[a, b]| (a, b)).unzip();
        let (mut sums, mut scratch) = (targets.clone(), vec![U256::ZERO; 2 * targets.len()]);
        add_all(&Secp256k1, U256::ZERO, &mut sums, &offsets, &mut scratch);
        let case =
            |index: usize| [targets[index], offsets[index], sums[index]].into_iter().flatten();
        (0..sums.len()).flat_map(case).flatten().collect::<Vec<_>>()
    };
    let values: Vec<U256> = scalars.par_chunks(1024).flat_map_iter(some_cases).collect();
    let widths: Vec<u32> = registers.iter().chain(&registers[..2]).map(|it| it.width).collect();
    CaseTable::from_wide(&widths, &values)
}

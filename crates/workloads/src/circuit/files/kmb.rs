//! `.kmb`: a header of counts, then packets, each of which holds one operand of many ops.

use std::io::{BufRead, Read};

use gpupool_runtime::{Error, Result};

use super::{check_count, unreadable};
use crate::circuit::op::{ABSENT, Gate, Op, operand};

pub const MAGIC: [u8; 16] = *b"\xd7\x50\xc7\xd5\xc3\x29\xd3\x26\xe3\xcc\x9f\x68\x34\xf2\xb8\xbf";

/// Marks a qubit among a register's places.
const QUBIT: u32 = 1 << 31;

struct Packets<'a>(&'a mut dyn BufRead);

impl Packets<'_> {
    /// Memory grows with what the file holds, and not with what it claims.
    fn bytes(&mut self, len: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.0.take(len).read_to_end(&mut bytes).map_err(unreadable)?;
        if bytes.len() as u64 == len { Ok(bytes) } else { Err(Error::input("the file ends early")) }
    }

    fn numbers<T: bytemuck::Pod>(&mut self) -> Result<T> {
        self.bytes(size_of::<T>() as u64).map(|bytes| bytemuck::pod_read_unaligned(&bytes))
    }

    /// The next packet, which must be of this `kind` and, if that is known, have `len` bytes.
    fn packet(&mut self, kind: u64, len: Option<u64>) -> Result<Vec<u8>> {
        let read = self.numbers().and_then(|[found, size]: [u64; 2]| match len {
            _ if found != kind => Err(Error::input(format!("one of type {found} is in its place"))),
            Some(len) if len != size => {
                Err(Error::input(format!("it has {size} bytes, but the header implies {len}")))
            }
            _ => self.bytes(size),
        });
        read.map_err(|why| why.at(format!("packet of type {kind}")))
    }
}

/// Takes a number off the front of a packet.
fn next<T: bytemuck::Pod>(packet: &mut &[u8]) -> Result<T> {
    let bytes = packet.split_off(..size_of::<T>());
    bytes
        .map(bytemuck::pod_read_unaligned)
        .ok_or_else(|| Error::input("a packet has too few entries"))
}

pub fn read(input: &mut dyn BufRead, mut take: impl FnMut(&Op) -> Result<()>) -> Result<u64> {
    let mut file = Packets(input);
    let [version, qubits, bits, registers] = file.numbers::<[u32; 4]>()?;
    if version != 2 {
        return Err(Error::input(format!(
            "this is version {version} of .kmb, and only 2 is known"
        )));
    }
    let counts = file.numbers::<[u64; 9]>()?;
    counts[..8].iter().try_for_each(|&count| check_count(count))?;
    let [ops, three, two, one, targets, conditions, angles, tags, tag_bytes] = counts;

    let mut seen = [0; 2];
    let mut take = |op: &Op| {
        let highest = |ids: &[u32]| ids.iter().fold(0, |end, id| id.wrapping_add(1).max(end));
        seen = [seen[0].max(highest(&op.qubits)), seen[1].max(highest(&[op.bit, op.condition]))];
        take(op)
    };
    for register in 0..registers {
        let declared =
            file.packet(0, None).and_then(|packet| declare(register, &packet, &mut take));
        declared.map_err(|why| why.at(format!("register {register}")))?;
    }
    let kinds = file.packet(1, Some(ops))?;
    let sizes = [three, three, three, two, two, one, targets, conditions, 4 * angles];
    let columns = (2..).zip(sizes).map(|(kind, count)| file.packet(kind, Some(4 * count)));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    check_tags(&file.packet(11, Some(tag_bytes.saturating_add(8 + 8 * tags)))?, tags, tag_bytes)?;
    if file.bytes(1).is_ok() {
        return Err(Error::input("the file goes on after its last packet"));
    }

    let (mut columns, mut tags_seen): (Vec<&[u8]>, _) =
        (columns.iter().map(|it| &**it).collect(), 0);
    for (number, &kind) in kinds.iter().enumerate() {
        let taken = decode(kind, &mut columns).and_then(|op| take(&op).map(|()| op.gate));
        tags_seen +=
            u64::from(taken.map_err(|why| why.at(format!("op {number}")))? == Gate::InfoTag);
    }
    if columns.iter().any(|column| !column.is_empty()) || tags_seen != tags {
        return Err(Error::input("the header counts more operands or tags than the ops have"));
    }
    if seen != [qubits, bits] {
        let [used_qubits, used_bits] = seen;
        return Err(Error::input(format!(
            "the header says {qubits} qubits and {bits} bits, but the ops have {used_qubits} and {used_bits}"
        )));
    }
    Ok(ops)
}

fn declare(
    register: u32,
    mut packet: &[u8],
    take: &mut impl FnMut(&Op) -> Result<()>,
) -> Result<()> {
    let [name_bytes, width] = next::<[u32; 2]>(&mut packet)?;
    if packet.len() as u64 != u64::from(name_bytes) + 4 * u64::from(width) {
        return Err(Error::input("its name and places do not fill its packet"));
    }
    take(&Op { register, ..Op::new(Gate::Register, &[]) })?;
    for &place in packet[name_bytes as usize..].as_chunks().0 {
        let id = u32::from_le_bytes(place);
        let (qubit, bit) = if id & QUBIT == 0 { (ABSENT, id) } else { (id ^ QUBIT, ABSENT) };
        take(&Op { bit, register, ..Op::new(Gate::AppendToRegister, &[qubit]) })?;
    }
    Ok(())
}

fn check_tags(mut packet: &[u8], tags: u64, tag_bytes: u64) -> Result<()> {
    let count: u64 = next(&mut packet)?;
    let ends = (0..tags).map(|_| next(&mut packet)).collect::<Result<Vec<u64>>>()?;
    if count == tags && ends.is_sorted() && ends.last().copied().unwrap_or(0) == tag_bytes {
        return Ok(());
    }
    Err(Error::input("its tags do not match the header").at("packet of type 11"))
}

/// `columns` are what is left of packets 2 to 10.
fn decode(kind: u8, columns: &mut [&[u8]]) -> Result<Op> {
    let gate = match kind & 0x7f {
        0x00 => Gate::Neg,
        0x01 if kind == 0x81 => Gate::PushCondition,
        0x01 => Gate::PopCondition,
        0x06 => Gate::InfoTag,
        0x07 | 0x17 | 0x47 => Gate::DebugPrint,
        0x10 => Gate::Z,
        0x11 => Gate::X,
        0x12 => Gate::R,
        0x13 => Gate::ZPow,
        0x20 => Gate::Cz,
        0x21 => Gate::Cx,
        0x22 => Gate::Swap,
        0x30 => Gate::Ccz,
        0x31 => Gate::Ccx,
        0x40 => Gate::BitStore0,
        0x41 => Gate::BitStore1,
        0x42 => Gate::BitInvert,
        0x50 => Gate::Hmr,
        _ => return Err(Error::input(format!("{kind:#04x} is not the code of a gate"))),
    };
    let (mut op, qubits) = (Op::new(gate, &[]), usize::from(kind >> 4 & 3));
    let mut id = |column: usize| operand(next::<u32>(&mut columns[column])?.into());
    for (qubit, column) in op.qubits[3 - qubits..].iter_mut().zip([0, 5, 3, 0][qubits]..) {
        *qubit = id(column)?;
    }
    op.bit = if kind & 0x40 == 0 { ABSENT } else { id(6)? };
    op.condition = if kind & 0x80 == 0 { ABSENT } else { id(7)? };
    op.angle = if gate == Gate::ZPow { next(&mut columns[8])? } else { 0 };
    Ok(op)
}

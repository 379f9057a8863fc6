//! `ops.bin`: a header, then records of 56 bytes, which may be compressed.

use std::io::{self, Read, Write};

use gpupool_runtime::{Error, Result};

use super::{Header, Input, check_count, unreadable};
use crate::circuit::op::{ABSENT, Gate, Op, too_high};

const RAW: &[u8] = b"QECCOPS1";
const COMPRESSED: &[u8] = b"QECCOPSZ";
const RECORD: usize = 56;
const BLOCK: usize = 2048 * RECORD;

/// Unpacking takes as long as the rest of reading. From so many ops it is worth a thread.
const THREADED_OPS: u64 = 1 << 15;

pub fn header(start: &[u8]) -> Result<Option<Header>> {
    if !start.starts_with(&RAW[..7]) {
        return Ok(None);
    }
    let Some((magic, count)) = start.split_last_chunk().filter(|(magic, _)| magic.len() == 8)
    else {
        return Err(Error::input("the file ends within its header"));
    };
    if magic != RAW && magic != COMPRESSED {
        return Err(Error::input(format!(
            "{} is an unknown version of ops.bin",
            magic.escape_ascii()
        )));
    }
    let ops = u64::from_le_bytes(*count);
    check_count(ops).map(|()| Some(Header::OpsBin { compressed: magic == COMPRESSED, ops }))
}

pub fn read(
    body: &mut Input,
    compressed: bool,
    ops: u64,
    take: impl FnMut(&Op) -> Result<()>,
) -> Result<u64> {
    if !compressed {
        return read_blocks(blocks(body), ops, take);
    }
    // The decoder refuses windows above 2^27 bytes, as the format does.
    let mut blocks = blocks(zstd::Decoder::with_buffer(body).map_err(unreadable)?);
    if ops < THREADED_OPS {
        return read_blocks(blocks, ops, take);
    }
    let (sender, unpacked) = crossbeam_channel::bounded(8);
    std::thread::scope(|scope| {
        scope.spawn(move || blocks.all(|block| sender.send(block).is_ok()));
        read_blocks(unpacked.into_iter(), ops, take)
    })
}

/// Whole blocks, then ever more that are short or empty.
fn blocks(mut records: impl Read) -> impl Iterator<Item = io::Result<Vec<u8>>> {
    std::iter::repeat_with(move || {
        let mut block = Vec::with_capacity(BLOCK);
        records.by_ref().take(BLOCK as u64).read_to_end(&mut block).map(|_| block)
    })
}

fn read_blocks(
    blocks: impl Iterator<Item = io::Result<Vec<u8>>>,
    ops: u64,
    mut take: impl FnMut(&Op) -> Result<()>,
) -> Result<u64> {
    let mut number = 0;
    for block in blocks {
        let block =
            block.map_err(|why| unreadable(why).at(format!("after op {number} of {ops}")))?;
        if number * RECORD as u64 + block.len() as u64 > ops * RECORD as u64 {
            return Err(Error::input(format!(
                "the file goes on after the {ops} ops of its header"
            )));
        }
        for record in block.as_chunks().0 {
            decode(record, &mut take).map_err(|why| why.at(format!("op {number}")))?;
            number += 1;
        }
        if block.len() < BLOCK {
            break;
        }
    }
    let short = || format!("the header says {ops} ops, but the file ends after {number}");
    if number == ops { Ok(ops) } else { Err(Error::input(short())) }
}

/// Returning the op in a `Result` would copy it in pieces that stall the CPU.
#[inline]
fn decode(record: &[u8; RECORD], take: &mut impl FnMut(&Op) -> Result<()>) -> Result<()> {
    let [code, ids @ ..] = bytemuck::cast::<_, [u64; 7]>(*record).map(u64::from_le);
    let unknown = || Error::input(format!("{} is not the code of a gate", code as u32));
    let gate = Gate::from_code(code as u32).ok_or_else(unknown)?;
    // An absent operand wraps to 0 here, and has all of its low bits set below.
    let is_high = |id: u64| id.wrapping_add(1) > ABSENT.into();
    if ids.iter().fold(false, |any, &id| any | is_high(id)) {
        return Err(too_high(&ids.into_iter().find(|&id| is_high(id)).unwrap_or_default()));
    }
    let [c2, c1, t, bit, condition, register] = ids.map(|id| id as u32);
    take(&Op { gate, qubits: [c2, c1, t], bit, condition, register, angle: 0 })
}

pub fn write(
    compressed: bool,
    count: usize,
    ops: impl Iterator<Item = Op>,
    to: &mut impl Write,
) -> io::Result<()> {
    to.write_all(if compressed { COMPRESSED } else { RAW })?;
    to.write_all(&(count as u64).to_le_bytes())?;
    if !compressed {
        return write_records(ops, to);
    }
    let mut encoder = zstd::Encoder::new(to, 3)?;
    write_records(ops, &mut encoder)?;
    encoder.finish().map(drop)
}

fn write_records(mut ops: impl Iterator<Item = Op>, to: &mut impl Write) -> io::Result<()> {
    let mut to = io::BufWriter::with_capacity(BLOCK, to);
    ops.try_for_each(|op| {
        let [a, b, c, d, e, f] = op.wide_operands();
        to.write_all(bytemuck::bytes_of(&[op.gate as u64, a, b, c, d, e, f].map(u64::to_le)))
    })?;
    to.flush()
}

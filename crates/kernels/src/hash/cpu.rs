//! Many short rows on a CPU thread, one to each lane of its vectors. The well-known crates fill
//! their vectors from one long input, and leave a short one a single lane.

use fearless_simd::{Level, dispatch, prelude::*, u32x4, u32x8, u32x16, u64x2, u64x4, u64x8};

use super::blake3::{BLOCK, CHUNK, CHUNK_END, CHUNK_START, IV, ROOT, compress};
use super::keccak::{RATE, SUFFIX, permute};
use super::{Word, Word32};

macro_rules! word {
    ($lane:ty: $($vector:ident)*) => {$(
        impl<S: Simd> Word for $vector<S> {
            type Lane = $lane;

            #[inline(always)]
            fn filled(self, lane: $lane) -> Self {
                Self::splat(self.simd, lane)
            }

            #[inline(always)]
            fn rotated(self, bits: u32) -> Self {
                self << bits | self >> (<$lane>::BITS - bits)
            }
        }
    )*};
}
word!(u32: u32x4 u32x8 u32x16);
word!(u64: u64x2 u64x4 u64x8);

/// Calls a method with the one of three vectors that fills a register. A state of wider ones would
/// spend its time being spilled.
macro_rules! in_registers {
    ($self:ident.$method:ident, $narrow:ident $middle:ident $wide:ident) => {
        dispatch!(Level::new(), simd => match register_bytes(simd) {
            64 => $self.$method::<_, $wide<_>>(simd),
            32 => $self.$method::<_, $middle<_>>(simd),
            _ => $self.$method::<_, $narrow<_>>(simd),
        })
    };
}

#[inline(always)]
fn register_bytes<S: Simd>(_: S) -> usize {
    S::u8s::LEN
}

/// A row, and where its digest goes.
pub type Task<'a> = (&'a [u8], &'a mut [u8]);

/// The states of some rows, word by word.
trait Lanes {
    /// Sets a lane up for the next block of `rest`, and says whether that is its last.
    fn feed(&mut self, lane: usize, rest: &mut &[u8], is_first: bool) -> bool;
    fn step(&mut self);
    fn digest(&self, lane: usize, to: &mut [u8]);
}

/// A lane that has finished its row takes the next, so rows may differ in length.
#[inline(always)]
fn run<'a, const N: usize>(mut lanes: impl Lanes, tasks: impl Iterator<Item = Task<'a>>) {
    let (mut held, mut tasks): ([Option<Task>; N], _) = ([const { None }; N], tasks.fuse());
    loop {
        let (mut busy, mut ending) = (false, [false; N]);
        for (lane, task) in held.iter_mut().enumerate() {
            let is_first = task.is_none();
            if is_first {
                *task = tasks.next();
            }
            if let Some((rest, _)) = task {
                (busy, ending[lane]) = (true, lanes.feed(lane, rest, is_first));
            }
        }
        if !busy {
            return;
        }
        lanes.step();
        for (lane, task) in held.iter_mut().enumerate() {
            if let Some((_, to)) = task.take_if(|_| ending[lane]) {
                lanes.digest(lane, to);
            }
        }
    }
}

/// A vector of `lanes`, from the `first`.
#[inline(always)]
fn read<S: Simd, V: SimdBase<S>>(simd: S, lanes: &[V::Element], first: usize) -> V {
    V::from_slice(simd, &lanes[first..][..V::LEN])
}

/// Takes up to `N` bytes, and pads them with zeros.
#[inline(always)]
fn take<const N: usize>(rest: &mut &[u8]) -> ([u8; N], usize) {
    if let Some((block, after)) = rest.split_first_chunk() {
        *rest = after;
        return (*block, N);
    }
    let (mut block, last) = ([0; N], core::mem::take(rest));
    block[..last.len()].copy_from_slice(last);
    (block, last.len())
}

/// Writes the first bytes of some words of `N` bytes.
#[inline(always)]
fn give<const N: usize>(to: &mut [u8], word: impl Fn(usize) -> [u8; N]) {
    let (whole, part) = to.as_chunks_mut();
    whole.iter_mut().enumerate().for_each(|(index, bytes)| *bytes = word(index));
    if !part.is_empty() {
        part.copy_from_slice(&word(whole.len())[..part.len()]);
    }
}

#[repr(C, align(64))]
struct Blake3 {
    /// The last output, which starts with the chaining value.
    state: [[u32; 16]; 16],
    block: [[u32; 16]; 16],
    lengths: [u32; 16],
    flags: [u32; 16],
}

impl Blake3 {
    #[inline(always)]
    fn compress<S: Simd, V: SimdInt<S, Element = u32> + Word32>(&mut self, simd: S) {
        for first in (0..16).step_by(V::LEN) {
            let (zero, flags) = (V::splat(simd, 0), read::<S, V>(simd, &self.flags, first));
            let (mut chain, mut block) = ([zero; 8], [zero; 16]);
            let is_going = (flags & zero.filled(CHUNK_START)).simd_eq(zero);
            unrolled!(index in 0..16 {
                block[index] = read(simd, &self.block[index], first);
                if index < 8 {
                    chain[index % 8] = is_going.select(read(simd, &self.state[index], first), zero.filled(IV[index % 8]));
                }
            });
            let words =
                compress(chain, block, [zero, zero, read(simd, &self.lengths, first), flags]);
            unrolled!(index in 0..16 {
                words[index].store_slice(&mut self.state[index][first..][..V::LEN]);
            });
        }
    }
}

impl Lanes for Blake3 {
    #[inline(always)]
    fn feed(&mut self, lane: usize, rest: &mut &[u8], is_first: bool) -> bool {
        let (block, len) = take::<BLOCK>(rest);
        for (words, bytes) in self.block.iter_mut().zip(block.as_chunks().0) {
            words[lane] = u32::from_le_bytes(*bytes);
        }
        self.lengths[lane] = len as u32;
        self.flags[lane] = if is_first { CHUNK_START } else { 0 }
            | if rest.is_empty() { CHUNK_END | ROOT } else { 0 };
        rest.is_empty()
    }

    fn step(&mut self) {
        in_registers!(self.compress, u32x4 u32x8 u32x16);
    }

    #[inline(always)]
    fn digest(&self, lane: usize, to: &mut [u8]) {
        give(to, |index| self.state[index][lane].to_le_bytes());
    }
}

#[repr(C, align(64))]
struct Shake256([[u64; 8]; 25]);

impl Shake256 {
    #[inline(always)]
    fn permute<S: Simd, V: SimdInt<S, Element = u64> + Word<Lane = u64>>(&mut self, simd: S) {
        for first in (0..8).step_by(V::LEN) {
            let mut state = [V::splat(simd, 0); 25];
            unrolled!(index in 0..25 {
                state[index] = read(simd, &self.0[index], first);
            });
            permute(&mut state);
            unrolled!(index in 0..25 {
                state[index].store_slice(&mut self.0[index][first..][..V::LEN]);
            });
        }
    }
}

impl Lanes for Shake256 {
    #[inline(always)]
    fn feed(&mut self, lane: usize, rest: &mut &[u8], is_first: bool) -> bool {
        if is_first {
            self.0.iter_mut().for_each(|words| words[lane] = 0);
        }
        let (block, len) = take::<RATE>(rest);
        for (words, bytes) in self.0.iter_mut().zip(block.as_chunks().0).take(len.div_ceil(8)) {
            words[lane] ^= u64::from_le_bytes(*bytes);
        }
        if len < RATE {
            self.0[len / 8][lane] ^= u64::from(SUFFIX) << (8 * (len % 8));
            self.0[RATE / 8 - 1][lane] ^= 1 << 63;
        }
        len < RATE
    }

    fn step(&mut self) {
        in_registers!(self.permute, u64x2 u64x4 u64x8);
    }

    #[inline(always)]
    fn digest(&self, lane: usize, to: &mut [u8]) {
        give(to, |index| self.0[index][lane].to_le_bytes());
    }
}

/// Whether [`blake3`] takes a task: one chunk in, and one block out.
pub fn suits_blake3((row, digest): &Task) -> bool {
    row.len() <= CHUNK && digest.len() <= BLOCK
}

/// Whether [`shake256`] takes a task: one block out.
pub fn suits_shake256((_, digest): &Task) -> bool {
    digest.len() <= RATE
}

/// Hashes rows with BLAKE3.
pub fn blake3<'a>(tasks: impl Iterator<Item = Task<'a>>) {
    run::<16>(
        Blake3 { state: [[0; 16]; 16], block: [[0; 16]; 16], lengths: [0; 16], flags: [0; 16] },
        tasks,
    );
}

/// Hashes rows with SHAKE256.
pub fn shake256<'a>(tasks: impl Iterator<Item = Task<'a>>) {
    run::<8>(Shake256([[0; 8]; 25]), tasks);
}

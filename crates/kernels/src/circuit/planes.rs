//! Words of shots, a tile's planes of them, and the way between planes and numbers.

use core::ops::{BitAnd, BitOr, Not};

use super::task::Register;
use crate::modular::U256;
use crate::threefry::{Lanes, threefry};

/// A boolean for each of the shots that one thread runs.
pub trait Word: Lanes + BitAnd<Output = Self> + BitOr<Output = Self> + Not<Output = Self> {
    /// The shots in which it is true.
    fn ones(self) -> u32;
    /// Applies `change` to each 32 bits.
    fn map(self, change: impl Fn(u32) -> u32) -> Self;
}

impl Word for u32 {
    #[inline(always)]
    fn ones(self) -> u32 {
        self.count_ones()
    }
    #[inline(always)]
    fn map(self, change: impl Fn(u32) -> u32) -> Self {
        change(self)
    }
}

/// One thread's part of a tile's planes.
pub trait Planes {
    /// Its part of one plane.
    type Word: Word;

    /// The word with `bits` for each 32 shots.
    fn splat(&self, bits: u32) -> Self::Word;
    /// The word with `bits(n)` for the shots from `32 * n`.
    fn gather(&self, bits: impl Fn(u64) -> u32) -> Self::Word;
    /// Reads a plane.
    fn get(&self, plane: u32) -> Self::Word;
    /// Writes a plane.
    fn set(&self, plane: u32, word: Self::Word);
}

/// What random bits are for. Each use has a stream of its own.
#[derive(Clone, Copy)]
pub enum Purpose {
    /// Measurements, by their number in the circuit.
    Measurement,
    /// Inputs, by register and place.
    Input,
    /// The choice of points, by shot.
    Point,
}

/// The generator, at one thread's shots.
#[derive(Clone, Copy)]
pub struct Random<W> {
    seed: u64,
    /// The low and high halves of the number of each 32 shots.
    position: [W; 2],
    zero: W,
}

impl<W: Word> Random<W> {
    /// The generator of `seed` at the shots of `planes`.
    #[inline(always)]
    pub fn new(planes: &impl Planes<Word = W>, seed: u64) -> Self {
        let position = [planes.gather(|n| n as u32), planes.gather(|n| (n >> 32) as u32)];
        Self { seed, position, zero: planes.splat(0) }
    }

    /// Four words, which depend on nothing but the seed, the shots and the arguments.
    #[inline(always)]
    pub fn words(&self, purpose: Purpose, attempt: u32, [a, b]: [u32; 2]) -> [W; 4] {
        let key = [self.seed as u32, (self.seed >> 32) as u32, purpose as u32, attempt];
        let [low, high] = self.position;
        threefry(key, [low, high, self.zero.plus_all(a), self.zero.plus_all(b)])
    }
}

/// The planes of 32 shots.
#[derive(Clone, Copy)]
pub struct Column {
    first: *mut u32,
    stride: usize,
    number: u64,
}

impl Column {
    /// The shots from `32 * number`, whose planes are `stride` words apart.
    ///
    /// # Safety
    /// Every plane that is used must be allocated, and this thread's alone.
    #[inline(always)]
    pub unsafe fn new(first: *mut u32, stride: usize, number: u64) -> Self {
        Self { first, stride, number }
    }

    /// Reads each shot's value of `register`, or its low 256 bits.
    #[inline(never)]
    pub(super) fn read(&self, Register { start, width }: Register, values: &mut [U256; 32]) {
        let limbs: &mut [[u32; 8]] = bytemuck::cast_slice_mut(values);
        for limb in 0..8 {
            let mut square = [0; 32];
            if 32 * limb < width {
                for (place, row) in (32 * limb..width).zip(&mut square) {
                    *row = self.get(start + place);
                }
                transpose(&mut square);
            }
            limbs.iter_mut().zip(&square).for_each(|(limbs, &word)| limbs[limb as usize] = word);
        }
    }

    /// Sets each shot's value of `register`.
    #[inline(never)]
    pub(super) fn write(&self, Register { start, width }: Register, values: &[U256; 32]) {
        let limbs: &[[u32; 8]] = bytemuck::cast_slice(values);
        for limb in 0..width.div_ceil(32) {
            let mut square = [0; 32];
            for (row, limbs) in square.iter_mut().zip(limbs) {
                *row = limbs.get(limb as usize).copied().unwrap_or(0);
            }
            transpose(&mut square);
            (32 * limb..width).zip(&square).for_each(|(place, &row)| self.set(start + place, row));
        }
    }
}

impl Planes for Column {
    type Word = u32;

    #[inline(always)]
    fn splat(&self, bits: u32) -> u32 {
        bits
    }
    #[inline(always)]
    fn gather(&self, bits: impl Fn(u64) -> u32) -> u32 {
        bits(self.number)
    }
    #[inline(always)]
    fn get(&self, plane: u32) -> u32 {
        // SAFETY: the promise of `new`.
        unsafe { *self.first.add(plane as usize * self.stride) }
    }
    #[inline(always)]
    fn set(&self, plane: u32, word: u32) {
        // SAFETY: the promise of `new`.
        unsafe { *self.first.add(plane as usize * self.stride) = word }
    }
}

/// Exchanges bit `j` of word `i` with bit `i` of word `j`.
#[inline(always)]
pub fn transpose(square: &mut [u32; 32]) {
    unrolled!(level in 0..5 {
        let (distance, mask) = (16 >> level, u32::MAX / ((1 << (16 >> level)) + 1));
        for block in (0..32).step_by(2 * distance) {
            for low in block..block + distance {
                let moved = (square[low] >> distance ^ square[low + distance]) & mask;
                square[low] ^= moved << distance;
                square[low + distance] ^= moved;
            }
        }
    });
}

//! Fills a tile's planes of inputs, and those that are expected unless a circuit computes them.

use super::planes::{Column, Planes, Purpose, Random, Word};
use super::task::{Cases, Register, Task};
use super::{formula, points};
use crate::curve::SmallPrime;
use crate::modular::U256;

/// The part that is done for all of a thread's shots at once.
#[inline(always)]
pub(super) fn pose_words<P: Planes>(planes: &P, task: &Task) {
    let question = &task.question;
    if question.cases.count > 0 {
        copy_cases(planes, &question.cases);
    } else if question.points.is_empty() {
        let random = Random::new(planes, task.seed);
        for (index, &register) in task.registers.get().iter().enumerate() {
            draw_register(planes, &random, index as u32, register, &question.bound);
        }
    }
    if !question.formula.is_empty() {
        (0..task.places).for_each(|place| planes.set(task.expected() + place, planes.get(place)));
    }
}

/// The part that is done shot by shot, after the other.
///
/// # Safety
/// `scratch` must be aligned to 8 bytes, and have what the task's formula or points need.
#[inline(always)]
pub(super) unsafe fn pose_shots(column: &Column, task: &Task, scratch: *mut u8) {
    let question = &task.question;
    // SAFETY: the caller's promise.
    unsafe {
        if !question.formula.is_empty() {
            formula::evaluate(column, task, scratch.cast());
        } else if !question.points.is_empty() {
            match SmallPrime::new(question.modulus.value()) {
                Some(field) => points::pose(&field, column, task, scratch.cast()),
                None => points::pose(&question.modulus, column, task, scratch.cast()),
            }
        }
    }
}

#[inline(always)]
fn copy_cases<P: Planes>(planes: &P, cases: &Cases) {
    let first = planes.gather(|n| ((32 * n - cases.origin) % cases.count) as u32);
    for (plane, row) in cases.words.get().chunks_exact(cases.stride as usize).enumerate() {
        let bits = |case: u32| {
            let word = case as usize / 32;
            ((u64::from(row[word]) | u64::from(row[word + 1]) << 32) >> (case % 32)) as u32
        };
        planes.set(plane as u32, first.map(bits));
    }
}

/// Draws a register's value, again and again in those shots in which it is not below `bound`.
#[inline(always)]
fn draw_register<P: Planes>(
    planes: &P,
    random: &Random<P::Word>,
    index: u32,
    Register { start, width }: Register,
    bound: &U256,
) {
    let (zero, bits) = (planes.splat(0), bound.bits());
    let bounded = (1..=width).contains(&bits);
    let drawn = if bounded { bits } else { width };
    (drawn..width).for_each(|place| planes.set(start + place, zero));
    let (mut pending, mut attempt) = (!zero, 0);
    loop {
        let mut below = zero;
        for group in 0..drawn.div_ceil(4) {
            let words = random.words(Purpose::Input, attempt, [group, index]);
            unrolled!(i in 0..4 {
                let (place, word) = (4 * group + i as u32, words[i]);
                if place < drawn {
                    let kept = if attempt == 0 { zero } else { planes.get(start + place) & !pending };
                    planes.set(start + place, kept | (word & pending));
                    if bounded {
                        below = if bound.bit(place) { below | !word } else { below & !word };
                    }
                }
            });
        }
        (pending, attempt) = (pending & !below, attempt + 1);
        if !bounded || pending.ones() == 0 {
            return;
        }
    }
}

//! Draws two points of a curve for each of 32 shots, and adds them.
//!
//! A small curve's table lists all its points. A large one's lists a sample, and a random point is
//! the sum of four of those: a scalar multiplication would take longer than most circuits do.

use bytemuck::Zeroable;

use super::planes::{Column, Purpose, Random};
use super::task::{Register, Task};
use crate::curve::{Field, Point, add_all};
use crate::modular::{Montgomery, U256};

/// Each array has the shots' targets, then their offsets.
pub(super) struct Scratch<E> {
    points: [Point<E>; 64],
    addends: [Point<E>; 64],
    picks: [[u32; 2]; 64],
    inverses: [E; 128],
    values: [U256; 32],
}

/// The scratch memory that a word needs.
pub const SCRATCH_BYTES: usize = size_of::<Scratch<Montgomery>>();

/// Fills the inputs of four registers, and what is expected of them.
///
/// # Safety
/// `scratch` must be allocated.
#[inline(never)]
pub(super) unsafe fn pose<F: Field>(
    field: &F,
    column: &Column,
    task: &Task,
    scratch: *mut Scratch<F::Element>,
) {
    // SAFETY: the caller's promise. The points get values before there is a reference to them, and
    // any bits will do for the rest.
    let Scratch { points, addends, picks, inverses, values } = unsafe {
        for index in 0..64 {
            (&raw mut (*scratch).points[index]).write(None);
            (&raw mut (*scratch).addends[index]).write(None);
        }
        &mut *scratch
    };
    let table: &[[F::Element; 2]] = bytemuck::cast_slice(task.question.points.get());
    let entry = |bits: u32| Some(table[((u64::from(bits) * table.len() as u64) >> 32) as usize]);
    let (a, random) = (field.element(task.question.curve_a), Random::new(column, task.seed));
    let terms = if size_of::<F::Element>() == size_of::<u32>() { 1 } else { 4 };

    // A shot is drawn again until its points are finite and differ in x.
    let (mut attempts, mut pending) = ([0u32; 32], u32::MAX);
    while pending != 0 {
        let is_pending = |index: usize| pending >> (index % 32) & 1 == 1;
        for shot in (0..32).filter(|&shot| is_pending(shot)) {
            let [a, b, c, d] = random.words(Purpose::Point, attempts[shot], [shot as u32, 0]);
            (picks[shot], picks[shot + 32]) = ([a, b], [c, d]);
            (points[shot], points[shot + 32]) = (entry(a), entry(c));
            attempts[shot] += 1;
        }
        for term in 1..terms {
            for (index, (addend, pick)) in addends.iter_mut().zip(&*picks).enumerate() {
                let bits = pick[term / 2].rotate_left(16 * (term as u32 % 2));
                *addend = entry(bits).filter(|_| is_pending(index));
            }
            add_all(field, a, points, addends, inverses);
        }
        pending = (0..32).fold(0, |pending, shot| {
            let fit = matches!((points[shot], points[shot + 32]), (Some([x1, _]), Some([x2, _])) if x1 != x2);
            pending | u32::from(!fit) << shot
        });
    }

    let (targets, offsets) = points.split_at_mut(32);
    for &first_plane in &[0, task.expected()] {
        for (index, register) in task.registers.get().iter().enumerate() {
            if first_plane > 0 && register.start >= task.checked {
                break;
            }
            let side = core::hint::black_box(if index < 2 { &*targets } else { &*offsets });
            for (value, point) in values.iter_mut().zip(side) {
                let [x, y] = point.unwrap_or(Zeroable::zeroed());
                *value = field.value(if index % 2 == 0 { x } else { y });
            }
            column.write(Register { start: first_plane + register.start, ..*register }, values);
        }
        if first_plane == 0 {
            add_all(field, a, targets, offsets, inverses);
        }
    }
}

//! Amplitude encoding on a GPU, which reads a long row a second time while it is still in the cache.

use super::array;
use crate::encode::amplitude::{Divisor, SEGMENT, norm};
use crate::encode::launch::{Normalize, SHORT_HELD, THREADS, stage};
use crate::intrinsics::{Global, block, global_thread, reduce, thread};
use crate::real::{Complex, Real};

/// What a segment's norm reads as until it is saved. [`norm`] never returns a NaN.
const UNSET: u64 = u64::MAX;

/// The norm of the values of a group of threads. `fold` takes one thread's values in turn.
#[inline(always)]
fn group_norm<V: Real>(group: u32, fold: impl Fn(&dyn Fn(f64, f64) -> f64) -> f64) -> f64 {
    norm::<V>(
        #[inline(always)]
        || reduce(group, fold(&|largest, value| largest.max(value.abs())), f64::max),
        #[inline(always)]
        |scale| {
            reduce(
                group,
                fold(&|sum, value| (value * scale).times_plus(value * scale, sum)),
                |a, b| a + b,
            )
        },
    )
}

/// A row's norm, once its segments' have been saved.
#[inline(always)]
fn combine(norms: Global<u64>, segments: u32) -> f64 {
    group_norm::<f64>(
        THREADS,
        #[inline(always)]
        |step| {
            (thread()..segments).step_by(THREADS as usize).fold(0.0, |total, segment| {
                loop {
                    let bits = norms.watch(segment.into());
                    if bits != UNSET {
                        break step(total, f64::from_bits(bits));
                    }
                }
            })
        },
    )
}

/// The segments' norms of `row`, then its own.
#[inline(always)]
fn norms_of(launch: &Normalize, row: u64) -> Global<u64> {
    array(launch.rows.scratch).from(row * ((1 << launch.segment_bits) + 1))
}

#[inline(always)]
pub fn normalize<V: Real, R: Real>(launch: &Normalize) {
    if launch.stage == stage::COMBINE {
        let (norms, segments) = (norms_of(launch, block().into()), 1 << launch.segment_bits);
        let norm = combine(norms, segments);
        if thread() == 0 {
            norms.publish(segments.into(), norm.to_bits());
        }
    } else if launch.group < THREADS {
        segment::<V, R, SHORT_HELD>(
            launch,
            stage::WHOLE,
            global_thread() >> launch.group.ilog2(),
            launch.group,
        );
    } else {
        // A block waits only for blocks with lower numbers, which start no later than it does.
        let (stage, task) = match (launch.stage, block() % 2) {
            (stage::INTERLEAVED, 0) => (stage::MEASURE, Some(block() / 2)),
            (stage::INTERLEAVED, _) => (stage::INTERLEAVED, (block() / 2).checked_sub(launch.lag)),
            (stage, _) => (stage, Some(block())),
        };
        if let Some(task) =
            task.filter(|&task| u64::from(task) < launch.rows.count << launch.segment_bits)
        {
            segment::<V, R, { SEGMENT / THREADS as usize }>(launch, stage, task.into(), THREADS);
        }
    }
}

/// Takes one segment of one row, with a `group` of threads that hold `HELD` values each.
#[inline(always)]
fn segment<V: Real, R: Real, const HELD: usize>(
    launch: &Normalize,
    stage: u32,
    task: u64,
    group: u32,
) {
    let Normalize { rows, span, segment_bits, .. } = launch;
    let (segments, parts) = (1u32 << segment_bits, rows.scheme.element().parts().1 as u32);
    let (row, segment) = (task >> segment_bits, task as u32 & (segments - 1));
    let (values, start) =
        (rows.scheme.width * parts, segment * SEGMENT as u32 + (thread() & (group - 1)));
    // Threads past the last row still take part in the reductions.
    let from_start = |count: u32| if row < rows.count { count.saturating_sub(start) } else { 0 };
    let (to_read, to_write) = (from_start(values), from_start(*span));

    let input = array::<V>(rows.input).from(row * u64::from(values) + u64::from(start));
    let mut held = [V::zeroed(); HELD];
    for (k, value) in held.iter_mut().enumerate() {
        *value = input.get_if(k as u32 * group < to_read, (k as u32 * group).into());
    }

    let norms = norms_of(launch, row);
    let norm = match stage {
        stage::DIVIDE => f64::from_bits(norms.get(segments.into())),
        stage::INTERLEAVED => combine(norms, segments),
        _ => group_norm::<V>(
            group,
            #[inline(always)]
            |step| held.iter().fold(0.0, |total, &value| step(total, value.into())),
        ),
    };
    if stage == stage::MEASURE {
        if thread() == 0 {
            norms.publish(segment.into(), norm.to_bits());
        }
        return;
    }
    if !Divisor::accepts(norm) && start == 0 && to_read > 0 {
        rows.refuse(row);
    }

    let divisor = Divisor::new(norm);
    let state = array::<Complex<R>>(rows.output).from(row << rows.scheme.qubits);
    if parts == 1 {
        let amplitudes = state.from(start.into());
        for (k, &value) in held.iter().enumerate() {
            let amplitude = Complex { re: divisor.divide(value), im: R::zeroed() };
            amplitudes.send_if(k as u32 * group < to_write, (k as u32 * group).into(), amplitude);
        }
    } else {
        let reals = state.cast::<R>().from(start.into());
        for (k, &value) in held.iter().enumerate() {
            reals.send_if(
                k as u32 * group < to_write,
                (k as u32 * group).into(),
                divisor.divide(value),
            );
        }
    }
}

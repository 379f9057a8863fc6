//! Hashes rows on a CPU: short ones side by side in vectors, and long ones with the usual crates.

use gpupool_kernels::hash::cpu::{self, Task};
use gpupool_runtime::rows::on_cpu;
use gpupool_runtime::{Cancel, Chunk, Cpu, Result, Runner};

use super::Algorithm;
use super::job::{HashJob, Ragged, spans};
use crate::shake::Sponge;

/// A piece that takes less than this is over before another thread could wake.
const LIGHT_SECONDS: f64 = 1e-4;

/// A BLAKE3 row of this much is worth all the threads.
const SHARED_BYTES: usize = 1 << 18;

/// How much of a long row is taken between looks for cancellation.
const STRIDE: usize = 64 << 20;

/// Fewer rows than this leave too many lanes empty.
const FEWEST_ROWS: usize = 3;

/// Hashes one row. It gives up if cancelled.
pub(super) fn plain(
    algorithm: Algorithm,
    (row, digest): Task,
    threads: Option<&Cpu>,
    cancel: &Cancel,
) {
    let parts = row.chunks(STRIDE).take_while(|_| cancel.check().is_ok());
    match algorithm {
        Algorithm::Blake3 => {
            let mut hasher = blake3::Hasher::new();
            parts.for_each(|part| {
                let shared =
                    threads.and_then(|cpu| cpu.install(|| _ = hasher.update_rayon(part)).ok());
                shared.unwrap_or_else(|| _ = hasher.update(part));
            });
            hasher.finalize_xof().fill(digest);
        }
        Algorithm::Shake256 => {
            let mut sponge = Sponge::default();
            parts.for_each(|part| sponge.absorb(part));
            sponge.close().read(digest);
        }
    }
}

/// Hashes `count` rows.
fn all<'a>(
    cpu: &Cpu,
    algorithm: Algorithm,
    tasks: impl Iterator<Item = Task<'a>>,
    count: usize,
    cancel: &Cancel,
) {
    let short = tasks.filter_map(|task| {
        let suits = match algorithm {
            Algorithm::Blake3 => cpu::suits_blake3(&task),
            Algorithm::Shake256 => cpu::suits_shake256(&task) && task.0.len() < SHARED_BYTES,
        };
        if suits && count >= FEWEST_ROWS {
            return Some(task);
        }
        let threads = (task.0.len() >= SHARED_BYTES).then_some(cpu);
        plain(algorithm, task, threads, cancel);
        None
    });
    match algorithm {
        Algorithm::Blake3 => cpu::blake3(short),
        Algorithm::Shake256 => cpu::shake256(short),
    }
}

pub(super) struct CpuRunner {
    pub cpu: Cpu,
    pub job: HashJob,
}

impl Runner for CpuRunner {
    fn run(&mut self, chunk: &Chunk, cancel: &Cancel) -> Result<Vec<u8>> {
        let (HashJob { hash, width }, bytes) = (self.job, self.job.bytes());
        let run = |chunk: &Chunk, mean: usize, compute: &(dyn Fn(&[u8], &mut [u8]) + Sync)| {
            let light = LIGHT_SECONDS / hash.seconds(mean)[0] * (bytes.input + bytes.output) as f64;
            on_cpu(
                &self.cpu,
                chunk,
                bytes,
                (light as usize).clamp(1, 1 << 20),
                cancel,
                |_, input, output| {
                    compute(input, output);
                    None
                },
            )
        };
        if let Some(width) = width {
            return run(chunk, width, &|input, output| {
                let (count, rows) =
                    (output.len() / hash.length, (0..).map(|row| &input[row * width..][..width]));
                let tasks = output
                    .chunks_exact_mut(hash.length)
                    .zip(rows)
                    .map(|(digest, row)| (row, digest));
                all(&self.cpu, hash.algorithm, tasks, count, cancel);
            });
        }
        let ragged = Ragged::new(chunk, hash.length)?;
        let (data, base) = (ragged.data.to_host()?, ragged.base);
        let data = data.host_bytes();
        // SAFETY: it is the only part.
        run(
            &unsafe { ragged.part(0..ragged.rows()) },
            data.len() / ragged.rows().max(1),
            &|input, output| {
                let rows = spans(input)
                    .map(|[start, end]| &data[(start - base) as usize..(end - base) as usize]);
                all(
                    &self.cpu,
                    hash.algorithm,
                    rows.zip(output.chunks_exact_mut(hash.length)),
                    input.len() / 16,
                    cancel,
                );
            },
        )
    }
}

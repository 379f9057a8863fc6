//! Checkpoint files, and what each kind of job restores from one.
#![no_main]

use std::ops::Range;
use std::sync::LazyLock;
use std::time::Duration;

use gpupool::runtime::wire;
use gpupool::{Checkpoint, Options};
use gpupool_fuzz::jobs::JOBS;
use gpupool_fuzz::{POOL, file, join, part, sow, vacant};

/// The magic, the version and the fingerprint.
const HEAD_BYTES: usize = 19 + 4 + 32;

/// What follows the head: the title, the units, those finished, the devices' shares and the time.
type Progress = (String, Range<u128>, Vec<Range<u128>>, Vec<(String, String, u128, f64)>, f64);

/// The input is the whole file. Otherwise it is the progress and the job's state, and the rest is right.
const RAW: u8 = 128;
/// The job goes on for a moment.
const RUNS: u8 = 64;

/// What each job leaves: its checkpoint, and any output.
static LEFT: LazyLock<Vec<[Vec<u8>; 2]>> = LazyLock::new(|| {
    let run = |job: &gpupool_fuzz::jobs::Job| {
        let (path, output) = (vacant("job"), vacant("out.npy"));
        let (checkpoint, time_limit) = (Checkpoint::File(path.clone()), Duration::from_secs(2));
        let options = Options { checkpoint, time_limit: Some(time_limit), ..Options::default() };
        job(&POOL, &options, output.clone()).unwrap();
        [std::fs::read(path).unwrap(), std::fs::read(output).unwrap_or_default()]
    };
    JOBS.iter().map(run).collect()
});

fn check(choice: u8, body: &[u8]) {
    let index = usize::from(choice & 63) % JOBS.len();
    let [saved, output] = &LEFT[index];
    let (progress, state) = part(body);
    let mut bytes = [&saved[..HEAD_BYTES], progress, &wire::encode(state.unwrap_or(&[]))].concat();
    bytes.extend(blake3::hash(&bytes).as_bytes());
    file("out.npy.partial", output);
    let options = Options {
        checkpoint: Checkpoint::File(file("job", if choice & RAW == 0 { &bytes } else { body })),
        time_limit: Some(Duration::from_millis(if choice & RUNS == 0 { 0 } else { 10 })),
        ..Options::default()
    };
    let ran = JOBS[index](&POOL, &options, vacant("out.npy"));
    assert!(ran.is_ok() || choice & RAW != 0 || bytes != *saved, "{ran:?}");
}

fn seeds() -> Vec<(u8, Vec<u8>)> {
    let body = |file: &[u8]| {
        let (progress, state): (Progress, &[u8]) =
            wire::decode(&file[HEAD_BYTES..file.len() - blake3::OUT_LEN]).unwrap();
        join(wire::encode(&progress), state)
    };
    let midway = include_bytes!("../../crates/gpupool/tests/v1/color.checkpoint");
    let others = [(2 | RUNS, body(midway)), (RAW, LEFT[0][0].clone())];
    (0..).zip(LEFT.iter().map(|[saved, _]| body(saved))).chain(others).collect()
}

libfuzzer_sys::fuzz_target!(init: sow("checkpoint", &seeds()), |input: &[u8]| {
    input.split_first().inspect(|(choice, rest)| check(**choice, rest));
});

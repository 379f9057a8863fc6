//! What crosses the wire: buffers of any size and place, the cache, and the worker's memory.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use gpupool_runtime::buffer::{Buffer, Output, Store};
use gpupool_runtime::device::Report;
use gpupool_runtime::{Chunk, Error, ErrorKind, Result};
use parking_lot::Mutex;
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::relay::Relay;
use crate::rig::*;

const MIB: usize = 1 << 20;

/// Stands for a file.
struct Stored(Mutex<Vec<u8>>);

impl Store for Stored {
    fn read(&self, offset: usize, to: &mut [u8]) -> Result<()> {
        to.copy_from_slice(&self.0.lock()[offset..][..to.len()]);
        Ok(())
    }

    fn write(&self, offset: usize, from: &[u8]) -> Result<()> {
        self.0.lock()[offset..][..from.len()].copy_from_slice(from);
        Ok(())
    }
}

fn buffer(bytes: Vec<u8>, stored: bool) -> Buffer {
    let len = bytes.len();
    if stored {
        Buffer::stored(Arc::new(Stored(bytes.into())), len)
    } else {
        Buffer::from_vec(bytes)
    }
}

fn claim(buffer: &Buffer) -> Output {
    // SAFETY: the tests read it only once its chunk is reported.
    unsafe { Output::new(buffer.clone()) }
}

fn reading(input: &Buffer) -> Chunk {
    Chunk { inputs: vec![input.clone()], ..Chunk::default() }
}

#[test]
fn buffers_of_any_size_and_place_arrive_whole_and_in_order() {
    let worker = worker(plain());
    let device = remote(worker.address());
    // Each side of the limits of a message, a piece, and several pieces.
    let edges = prop::sample::select(vec![1usize, 64 << 10, 256 << 10, 512 << 10, 1280 << 10]);
    let size = (edges, 0..3usize).prop_map(|(edge, step)| edge + step - 1);
    let buffers = prop::collection::vec((size.clone(), any::<[bool; 3]>()), 0..4);
    let chunks = prop::collection::vec((size, buffers), 1..4);
    let config = ProptestConfig {
        cases: 40,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..Default::default()
    };
    let tried = TestRunner::new(config).run(&chunks, |chunks| {
        let (mut hand, mut expected) = (ByHand::ready(&*device, Shift(vec![3])), Vec::new());
        for (id, (brief, buffers)) in chunks.into_iter().enumerate() {
            let mut chunk = Chunk { brief: noise(brief, id as u64), ..Chunk::default() };
            let mut outputs = Vec::new();
            for (seed, (size, [from_store, to_store, reused])) in buffers.into_iter().enumerate() {
                let bytes = noise(size, seed as u64);
                let (input, output) =
                    (buffer(bytes.clone(), from_store), buffer(vec![0; size], to_store));
                chunk.inputs.push(if reused { input.reused().unwrap() } else { input });
                chunk.outputs.push(claim(&output));
                outputs.push((output, shifted(&bytes, 3)));
            }
            expected.push((chunk.brief.clone(), outputs));
            hand.session.submit(id as u64, chunk);
        }
        for (brief, outputs) in expected {
            prop_assert!(hand.partial() == brief);
            for (output, wanted) in outputs {
                let mut found = vec![0; wanted.len()];
                output.read(0, &mut found).unwrap();
                prop_assert!(found == wanted);
            }
        }
        Ok(())
    });
    tried.unwrap();
}

#[test]
fn a_large_description_goes_once_for_all_sessions_and_clients() {
    let worker = worker(plain());
    let (relay, job) = (Relay::to(worker.address()), Shift(noise(4 * MIB, 2)));
    let clients = [remote(relay.address), remote(relay.address)];
    let at_once = [0, 0, 1].map(|client| ByHand::open(&*clients[client], job.clone()));
    assert!(at_once.iter().all(|hand| matches!(hand.report(), Report::Ready { .. })));
    ByHand::ready(&*remote(relay.address), job);
    assert_eq!(relay.sent.load(SeqCst) / MIB, 4);
}

#[test]
fn reused_inputs_go_once_until_the_cache_is_full() {
    let worker = worker_with(plain(), 1, Some(9 * MIB as u64));
    let relay = Relay::to(worker.address());
    let mut hand = ByHand::ready(&*remote(relay.address), Shift(vec![0]));
    let inputs = [0, 1, 2].map(|seed| Buffer::from_vec(noise(MIB, seed)).reused().unwrap());
    let mebibytes_sent = [0, 0, 1, 0, 2, 0, 1].map(|which| {
        let before = relay.sent.load(SeqCst);
        hand.session.submit(0, reading(&inputs[which]));
        assert!(hand.partial() == inputs[which].as_host().unwrap());
        (relay.sent.load(SeqCst) - before) / MIB
    });
    // The cache holds two, and drops the one that was used longest ago.
    assert_eq!(mebibytes_sent, [1, 0, 1, 0, 1, 0, 1]);
}

#[test]
fn bytes_that_do_not_match_their_hash_are_refused() {
    let worker = worker(plain());
    let mut hand = ByHand::ready(&*remote(worker.address()), Shift(vec![0]));
    let store = Arc::new(Stored(noise(MIB, 0).into()));
    let input = Buffer::stored(store.clone(), MIB).reused().unwrap();
    store.0.lock()[5] ^= 1;
    hand.session.submit(0, reading(&input));
    let Report::Failed { error, .. } = hand.report() else { panic!() };
    assert_eq!(error, Error::input("an input changed while the job was reading it"));

    store.0.lock()[5] ^= 1;
    hand.session.submit(1, reading(&input));
    assert!(hand.partial() == noise(MIB, 0));
}

#[test]
fn a_worker_with_little_memory_gets_smaller_chunks() {
    let worker = worker_with(plain(), 1, Some(MIB as u64));
    let device = remote(worker.address());
    let mut hand = ByHand::ready(&*device, Shift(vec![0]));
    hand.session.submit(0, reading(&Buffer::from_vec(noise(2 * MIB, 0))));
    let Report::Failed { error, .. } = hand.report() else { panic!() };
    assert_eq!(error.kind(), ErrorKind::OutOfMemory);

    assert!(Rows::new().run(&pool(vec![device]).0).unwrap().complete);
}

#[test]
fn chunks_that_fit_only_one_at_a_time_wait_their_turn() {
    let worker = worker_with(plain(), 1, Some(5 * MIB as u64));
    let device = remote(worker.address());
    let job = |seed: u64| {
        let mut hand = ByHand::ready(&*device, Shift(vec![1]));
        // Large and small, pushed and asked for, so that a later chunk could overtake or block one.
        let chunks = [2 * MIB, 2 * MIB, 10, 2 * MIB, MIB, 2 * MIB].into_iter().zip(0..);
        let submit = |(size, id)| {
            let (bytes, output) = (noise(size, seed + id), Buffer::zeros(size).unwrap());
            let (expected, input) = (shifted(&bytes, 1), Buffer::from_vec(bytes));
            let input = if id % 2 == 0 { input.reused().unwrap() } else { input };
            let (brief, outputs) = (noise(100 << 10, id), vec![claim(&output)]);
            hand.session.submit(id, Chunk { brief, outputs, ..reading(&input) });
            (id, output, expected)
        };
        for (id, output, expected) in chunks.map(submit).collect::<Vec<_>>() {
            assert!(hand.partial() == noise(100 << 10, id));
            assert!(output.as_host().unwrap() == expected);
        }
    };
    std::thread::scope(|scope| {
        for seed in 0..6 {
            scope.spawn(move || job(seed));
        }
    });
}

#[test]
fn a_job_that_is_dropped_gives_up_its_room_and_its_place_in_line() {
    let (device, has_chunk, release) = holding();
    let worker = worker_with(device, 1, Some(3 * MIB as u64));
    let device = remote(worker.address());
    let [mut running, mut waiting, mut last] =
        [0; 3].map(|_| ByHand::ready(&*device, Shift(vec![0])));
    let input = Buffer::from_vec(noise(2 * MIB, 0));
    running.session.submit(0, reading(&input));
    has_chunk.wait();
    waiting.session.submit(0, reading(&input));
    last.session.submit(0, reading(&input));
    // Time for the chunks to join the line. The test holds if they have not.
    std::thread::sleep(std::time::Duration::from_millis(50));
    drop(waiting);
    eventually(|| worker.sessions() == 2);
    drop(running);
    release.raise();
    assert!(last.partial() == noise(2 * MIB, 0));
}

#[test]
fn an_output_that_cannot_be_written_is_the_clients_error() {
    struct Full;
    impl Store for Full {
        fn write(&self, _: usize, _: &[u8]) -> Result<()> {
            Err(Error::new(ErrorKind::System, "the disk is full"))
        }
    }
    let worker = worker(plain());
    for size in [10, MIB] {
        let mut hand = ByHand::ready(&*remote(worker.address()), Shift(vec![0]));
        let outputs = vec![claim(&Buffer::stored(Arc::new(Full), size))];
        hand.session.submit(0, Chunk { outputs, ..reading(&Buffer::from_vec(noise(size, 0))) });
        let Report::Lost(error) = hand.report() else { panic!() };
        assert_eq!(error, Error::new(ErrorKind::System, "the disk is full"));
    }
}

#[test]
fn a_dropped_session_never_writes_again() {
    /// Notes a write that starts or ends after the session was dropped.
    #[derive(Default)]
    struct Watched {
        started: Flag,
        dropped: Flag,
        late: Flag,
    }
    impl Store for Watched {
        fn write(&self, _: usize, _: &[u8]) -> Result<()> {
            self.started.raise();
            std::thread::sleep(std::time::Duration::from_millis(150));
            if self.dropped.is_raised() {
                self.late.raise();
            }
            Ok(())
        }
    }
    let (worker, store) = (worker(plain()), Arc::new(Watched::default()));
    let device = remote(worker.address());
    let mut hand = ByHand::ready(&*device, Shift(vec![0]));
    let outputs = vec![claim(&Buffer::stored(store.clone(), 16 * MIB))];
    hand.session.submit(0, Chunk { outputs, ..reading(&Buffer::from_vec(noise(16 * MIB, 0))) });
    store.started.wait();
    drop(hand);
    store.dropped.raise();
    eventually(|| Arc::strong_count(&store) == 1);
    assert!(!store.late.is_raised());
}

#[test]
fn several_clients_share_a_device() {
    let worker = worker(plain());
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| Rows::new().run(&pool(vec![remote(worker.address())]).0).unwrap());
        }
    });
    eventually(|| worker.sessions() == 0);
}

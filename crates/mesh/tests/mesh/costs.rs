//! What the cost model hears of a link.

use std::sync::atomic::Ordering::SeqCst;
use std::thread::sleep;
use std::time::Duration;

use gpupool_runtime::Chunk;
use gpupool_runtime::device::Report;

use crate::relay::Relay;
use crate::rig::*;

#[test]
fn a_chunks_time_on_the_wire_counts_as_busy() {
    let worker = worker(plain());
    let relay = Relay::to(worker.address());
    let device = remote(relay.address);
    let mut hand = ByHand::ready(&*device, Shift(vec![0]));
    relay.silent.store(true, SeqCst);
    let sent = relay.sent.load(SeqCst);
    hand.session.submit(0, Chunk { brief: noise(1 << 20, 0), ..Chunk::default() });
    eventually(|| relay.sent.load(SeqCst) > sent + 100);
    sleep(device.latency() + Duration::from_millis(300));
    relay.silent.store(false, SeqCst);
    let Report::Finished { busy, .. } = hand.report() else { panic!() };
    assert!(busy >= Duration::from_millis(300));
}

#[test]
fn a_job_shorter_than_the_round_trip_stays_local() {
    let worker = worker(plain());
    let relay = Relay::to(worker.address());
    *relay.delay.lock() = Duration::from_millis(500);
    let far = remote(relay.address);
    assert!(far.latency() >= Duration::from_millis(500));
    *relay.delay.lock() = Duration::ZERO;

    let mut rows = Rows::new();
    rows.rate = Some(512.0);
    let run = rows.run(&pool(vec![plain(), far]).0).unwrap();
    assert_eq!([run.devices[0].units, run.devices[1].units], [256, 0]);
}

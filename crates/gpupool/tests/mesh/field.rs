//! Field arrays that stay on workers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use gpupool::{
    ErrorKind, Event, Key, KeySource, Observer, Options, Pool, U256, Worker, WorkerSettings,
};
use parking_lot::Mutex;

use crate::field_cases::agrees_with_arkworks;

type Notices = Arc<Mutex<Vec<String>>>;

/// A worker of `devices` in this process, and a pool of it and any `local` devices.
fn worker_and_pool(
    devices: &str,
    local: &str,
    memory_bytes: Option<u64>,
) -> (Worker, Pool, Notices) {
    let (key, notices) = (Key::generate().unwrap(), Notices::default());
    let settings =
        WorkerSettings { listen: ([127, 0, 0, 1], 0).into(), memory_bytes, sandbox: None };
    let worker = gpupool::serve(devices, &key, &settings, &Observer::quiet()).unwrap();
    let heard = notices.clone();
    let observer = Observer::new(move |event| {
        if let Event::Notice(text) = event {
            heard.lock().push(text.clone());
        }
    });
    let pool = Pool::with_key(
        &format!("{local}tcp://{}", worker.address()),
        KeySource::Key(key),
        observer,
    );
    (worker, pool.unwrap(), notices)
}

fn wait_until(mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < Duration::from_secs(60));
        std::thread::yield_now();
    }
}

fn counting(count: u64) -> Vec<U256> {
    (0..count).map(U256::from).collect()
}

#[test]
fn agrees_with_arkworks_on_a_worker() {
    let (_worker, pool, _) = worker_and_pool("cpu@1,cpu@1", "", None);
    // Around the bytes that fit in a message, and in a piece.
    agrees_with_arkworks(&pool, &[1 << 11, 1 << 14]);
}

#[test]
#[ignore = "needs an H100"]
fn agrees_with_arkworks_on_a_workers_gpu_slices() {
    let (_worker, pool, _) = worker_and_pool("cuda:0@64,cuda:0@32", "", None);
    agrees_with_arkworks(&pool, &[1 << 14]);
}

#[test]
fn shards_stay_on_the_worker_until_they_are_dropped() {
    let ((worker, pool, _), options) =
        (worker_and_pool("cpu@1", "cpu@1,", None), &Options::default());
    let field = pool.field("bn254").unwrap().with_smallest_shard(10);
    let a = field.array(counting(100), options).unwrap();
    let b = (&a * &a).evaluate(options).unwrap();
    assert_eq!(b.shards(), [(0..50, "cpu@1"), (50..100, &*pool.devices()[1].id)]);
    assert_eq!(worker.shards(), 2);
    drop(a);
    wait_until(|| worker.shards() == 1);
    assert_eq!(b.sum(options).unwrap(), 328_350.into());

    pool.remove_worker(&worker.address().to_string());
    assert!(b.sum(options).unwrap_err().to_string().contains("rows 50..100 of the array are lost"));
    drop((b, field, pool));
    wait_until(|| worker.shards() == 0);
}

#[test]
fn a_worker_that_restarts_has_lost_its_shards_and_takes_new_ones() {
    let (key, options) = (Key::generate().unwrap(), &Options::default());
    let start = |listen| {
        let settings = WorkerSettings { listen, ..WorkerSettings::default() };
        gpupool::serve("cpu@1", &key, &settings, &Observer::quiet())
    };
    let first = start(([127, 0, 0, 1], 0).into()).unwrap();
    let (address, source) = (first.address(), KeySource::Key(key.clone()));
    let pool = Pool::with_key(&format!("tcp://{address}"), source, Observer::quiet()).unwrap();
    let field = pool.field("bn254").unwrap();
    let old = field.array(counting(100), options).unwrap();
    drop(first);
    let mut second = None;
    wait_until(|| second.insert(start(address)).is_ok());

    let error = old.sum(options).unwrap_err();
    assert!(error.kind() == ErrorKind::Device && error.to_string().contains("lost"), "{error}");
    // It gets the number that the old one had.
    let new = field.array(counting(100), options).unwrap();
    assert!((&old + &new).sum(options).is_err());
    drop(old);
    assert_eq!(new.sum(options).unwrap(), 4950.into());
}

#[test]
fn new_arrays_leave_out_a_worker_that_is_gone() {
    let ((worker, pool, notices), options) =
        (worker_and_pool("cpu@1", "cpu@1,", None), &Options::default());
    let field = pool.field("bn254").unwrap().with_smallest_shard(10);
    assert_eq!(field.array(counting(100), options).unwrap().shards().len(), 2);
    drop(worker);
    let array = field.array(counting(100), options).unwrap();
    assert_eq!(array.shards(), [(0..100, "cpu@1")]);
    assert_eq!(array.sum(options).unwrap(), 4950.into());
    assert!(notices.lock().iter().any(|notice| notice.starts_with("an array leaves out tcp://")));
}

#[test]
fn shards_that_do_not_fit_on_the_worker_stay_with_the_client() {
    let ((worker, pool, notices), options) =
        (worker_and_pool("cpu@1", "", Some(1 << 20)), &Options::default());
    let field = pool.field("bn254").unwrap();
    let arrays = [(); 3].map(|()| field.array(counting(12_000), options).unwrap());
    assert_eq!(worker.shards(), 1);
    assert!(notices.lock()[0].contains("a shard stays in this host's memory"));
    let [a, b, c] = &arrays;
    assert_eq!((a + b - c).evaluate(options).unwrap().to_vec(options).unwrap(), counting(12_000));
}

//! A job whose every output byte depends on its inputs, and workers whose devices take orders.

use std::net::SocketAddr;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, mpsc};
use std::time::{Duration, Instant};

use gpupool_mesh::{Key, Mesh, Registry, Settings, Worker};
use gpupool_runtime::buffer::{Buffer, Output};
use gpupool_runtime::device::{self, LocalDevice, Report, Reporter, Session};
use gpupool_runtime::scheduler::{Cost, Work};
use gpupool_runtime::*;
use parking_lot::Mutex;

pub static KEY: LazyLock<Key> = LazyLock::new(|| Key::generate().unwrap());

/// Writes to each output the input at the same place, plus the description's first byte. The partial
/// result is the brief, and then the rest of the inputs.
#[derive(Clone)]
pub struct Shift(pub Vec<u8>);

impl Job for Shift {
    fn prepare(&self, _: &Processor) -> Result<Box<dyn Runner>> {
        Ok(Box::new(self.clone()))
    }

    fn description(&self) -> Option<Description> {
        Some(Description { workload: "shift".into(), bytes: self.0.clone() })
    }
}

impl Runner for Shift {
    fn run(&mut self, chunk: &Chunk, _: &Cancel) -> Result<Vec<u8>> {
        let mut inputs = chunk.inputs.iter().map(|input| input.as_host().unwrap());
        for (output, input) in chunk.outputs.iter().zip(&mut inputs) {
            // SAFETY: a chunk's outputs are its runner's alone.
            unsafe { output.part(0..input.len()) }.write(0, &shifted(input, self.0[0]))?;
        }
        Ok([&*chunk.brief].into_iter().chain(inputs).collect::<Vec<_>>().concat())
    }
}

pub fn shifted(bytes: &[u8], by: u8) -> Vec<u8> {
    bytes.iter().map(|byte| byte.wrapping_add(by)).collect()
}

pub fn noise(len: usize, seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

pub fn registry(version: u32) -> Registry {
    let rebuild = |description: &Description| -> Result<Arc<dyn Job>> {
        if description.bytes.is_empty() {
            return Err(Error::input("the shift is missing"));
        }
        Ok(Arc::new(Shift(description.bytes.clone())))
    };
    Registry { versions: [("shift".into(), version)].into(), rebuild }
}

/// Shifts 256 rows of 32 KiB by 7, in place, as the Rows shape does.
pub struct Rows {
    input: Buffer,
    output: Buffer,
    /// The rows per second that it expects of any device.
    pub rate: Option<f64>,
}

const ROW: usize = 32 << 10;

impl Rows {
    pub fn new() -> Self {
        Self {
            input: Buffer::from_vec(noise(256 * ROW, 1)),
            output: Buffer::zeros(256 * ROW).unwrap(),
            rate: None,
        }
    }

    /// Runs the job, and checks every byte.
    pub fn run(mut self, pool: &Pool) -> Result<Run> {
        let (run, _) = pool.run(&mut self, &Options::unsaved())?;
        assert!(self.output.as_host().unwrap() == shifted(self.input.as_host().unwrap(), 7));
        Ok(run)
    }
}

impl Plan for Rows {
    fn job(&self) -> Arc<dyn Job> {
        Arc::new(Shift(vec![7]))
    }

    fn work(&self) -> Work {
        Work { largest_chunk: 32, repeatable: false, ..Work::new(0..256) }
    }

    fn estimate(&self, _: &DeviceInfo) -> Option<Estimate> {
        self.rate.map(|rate| Estimate { key: "shift".into(), cost: Cost::with_rate(rate) })
    }

    fn chunk(&mut self, units: Range<u128>, _: &DeviceInfo) -> Result<Chunk> {
        let bytes = units.start as usize * ROW..units.end as usize * ROW;
        // SAFETY: the work is not repeatable.
        let outputs = vec![unsafe { Output::new(self.output.slice(bytes.clone())) }];
        Ok(Chunk { units, inputs: vec![self.input.slice(bytes)], outputs, brief: Vec::new() })
    }

    fn admit(&mut self, _: Range<u128>, _: &[u8]) -> Result<()> {
        Ok(())
    }
}

type Hook = Arc<dyn Fn(&Cancel) -> Result<()> + Send + Sync>;

/// A CPU device that calls a hook before each chunk.
pub struct Hooked {
    device: LocalDevice,
    hook: Hook,
    pub broken: AtomicBool,
}

pub fn hooked(hook: impl Fn(&Cancel) -> Result<()> + Send + Sync + 'static) -> Arc<Hooked> {
    let device = LocalDevice::new("cpu".into(), Processor::Cpu(Cpu::new(1)));
    Arc::new(Hooked { device, hook: Arc::new(hook), broken: AtomicBool::new(false) })
}

pub fn plain() -> Arc<Hooked> {
    hooked(|_| Ok(()))
}

struct Before<T>(Hook, T);

impl Device for Hooked {
    fn info(&self) -> &DeviceInfo {
        self.device.info()
    }

    fn open(&self, job: Arc<dyn Job>, reporter: Reporter) -> Box<dyn Session> {
        self.device.open(Arc::new(Before(self.hook.clone(), job)), reporter)
    }

    fn is_broken(&self) -> bool {
        self.broken.load(SeqCst)
    }
}

impl Job for Before<Arc<dyn Job>> {
    fn prepare(&self, processor: &Processor) -> Result<Box<dyn Runner>> {
        Ok(Box::new(Before(self.0.clone(), self.1.prepare(processor)?)))
    }
}

impl Runner for Before<Box<dyn Runner>> {
    fn run(&mut self, chunk: &Chunk, cancel: &Cancel) -> Result<Vec<u8>> {
        self.0(cancel).and_then(|()| self.1.run(chunk, cancel))
    }
}

/// Something that one thread waits for another to do.
#[derive(Clone, Default)]
pub struct Flag(Arc<AtomicBool>);

impl Flag {
    pub fn raise(&self) {
        self.0.store(true, SeqCst);
    }

    pub fn is_raised(&self) -> bool {
        self.0.load(SeqCst)
    }

    #[track_caller]
    pub fn wait(&self) {
        eventually(|| self.is_raised());
    }
}

/// A device that says when it has a chunk, and holds it until it is released or cancelled.
pub fn holding() -> (Arc<Hooked>, Flag, Flag) {
    let (has_chunk, release) = (Flag::default(), Flag::default());
    let flags = (has_chunk.clone(), release.clone());
    let device = hooked(move |cancel| {
        flags.0.raise();
        eventually(|| flags.1.is_raised() || cancel.check().is_err());
        cancel.check()
    });
    (device, has_chunk, release)
}

/// Only a broken test waits this long.
const FOREVER: Duration = Duration::from_secs(120);

#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < FOREVER, "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub fn worker(device: Arc<Hooked>) -> Worker {
    worker_with(device, 1, None)
}

pub fn worker_with(device: Arc<Hooked>, version: u32, memory_bytes: Option<u64>) -> Worker {
    let settings = Settings { listen: ([127, 0, 0, 1], 0).into(), memory_bytes, sandbox: None };
    Worker::start(vec![device], registry(version), &KEY, &settings, &Observer::default()).unwrap()
}

pub fn connect(key: &Key, list: &str) -> Result<Vec<Arc<dyn Device>>> {
    Mesh::new(key.clone(), &registry(1))?.connect(list.parse::<DeviceList>()?.workers())
}

pub fn remote(address: SocketAddr) -> Arc<dyn Device> {
    let entry = device::Worker { address: address.to_string(), device: None };
    Mesh::new(KEY.clone(), &registry(1)).unwrap().connect([&entry]).unwrap().remove(0)
}

/// A pool, and the notices that it has given.
pub fn pool(devices: Vec<Arc<dyn Device>>) -> (Pool, Arc<Mutex<String>>) {
    let notices = Arc::new(Mutex::new(String::new()));
    let sink = notices.clone();
    let observer = Observer::new(move |event| {
        if let Event::Notice(text) = event {
            *sink.lock() += &format!("{text}\n");
        }
    });
    (Pool::without_cache(devices, observer), notices)
}

/// A session with no scheduler.
pub struct ByHand {
    pub session: Box<dyn Session>,
    reports: mpsc::Receiver<Report>,
}

impl ByHand {
    pub fn open(device: &dyn Device, job: Shift) -> Self {
        let (sender, reports) = mpsc::channel();
        let reporter = Arc::new(move |report| drop(sender.send(report)));
        Self { session: device.open(Arc::new(job), reporter), reports }
    }

    #[track_caller]
    pub fn ready(device: &dyn Device, job: Shift) -> Self {
        let opened = Self::open(device, job);
        let report = opened.report();
        assert!(matches!(report, Report::Ready { granule: 1 }), "{report:?}");
        opened
    }

    #[track_caller]
    pub fn report(&self) -> Report {
        self.reports.recv_timeout(FOREVER).unwrap()
    }

    /// The next report's partial result.
    #[track_caller]
    pub fn partial(&self) -> Vec<u8> {
        match self.report() {
            Report::Finished { partial, .. } => partial,
            other => panic!("{other:?}"),
        }
    }
}

//! What the mesh costs, against a worker in another process on loopback.
//!
//! `cargo bench --bench mesh -- CASE...` runs some of `round-trip`, `bulk`, `encode`, `delay` and
//! `slices`, which needs an H100. With no case, it runs all but that.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use gpupool::runtime::buffer::{Buffer, Output, Place};
use gpupool::runtime::device::{Report, Worker as Entry};
use gpupool::runtime::rows::{self, RowBytes, RowsPlan, Source, Speed, Target};
use gpupool::runtime::{
    self, Cancel, Chunk, Cpu, Description, Device, DeviceList, Job, Processor, Runner,
};
use gpupool::{Array, Encode, Encoding};
use gpupool::{
    Key, KeySource, Observer, Options, Pool, Qubo, Result, Search, Worker, WorkerSettings,
};
use gpupool_mesh::{Mesh, Registry};
use gpupool_workloads::search::samples::{Weights, qubo};

const ROW_BYTES: usize = 4096;

/// Copies the first bytes of each row, and so costs next to nothing but moving them.
#[derive(Clone, Copy)]
struct CopyJob(RowBytes);

impl Job for CopyJob {
    fn prepare(&self, processor: &Processor) -> Result<Box<dyn Runner>> {
        let Processor::Cpu(cpu) = processor else { unreachable!("its worker serves the CPU") };
        Ok(Box::new(CopyRunner(self.0, cpu.clone())))
    }

    fn description(&self) -> Option<Description> {
        let bytes = runtime::wire::encode(&(self.0.input, self.0.output));
        Some(Description { workload: "copy".into(), bytes })
    }
}

struct CopyRunner(RowBytes, Cpu);

impl Runner for CopyRunner {
    fn run(&mut self, chunk: &Chunk, cancel: &Cancel) -> Result<Vec<u8>> {
        if chunk.units.is_empty() {
            return Ok(Vec::new());
        }
        let RowBytes { input, output } = self.0;
        rows::on_cpu(&self.1, chunk, self.0, rows::LIGHT_PIECE, cancel, |_, from, to| {
            let rows = from.chunks(input).zip(to.chunks_mut(output));
            rows.for_each(|(from, to)| to.copy_from_slice(&from[..output]));
            None
        })
    }
}

fn copy_registry() -> Registry {
    let rebuild = |description: &Description| -> Result<Arc<dyn Job>> {
        let (input, output) = runtime::wire::decode(&description.bytes)?;
        Ok(Arc::new(CopyJob(RowBytes { input, output })))
    };
    Registry { versions: [("copy".into(), 1)].into(), rebuild }
}

struct InMemory(Buffer);

impl Source for InMemory {
    fn row_bytes(&self) -> usize {
        ROW_BYTES
    }

    fn place(&self) -> Option<Place> {
        Some(Place::Host)
    }

    fn read(&mut self, rows: std::ops::Range<u64>) -> Result<Buffer> {
        Ok(self.0.slice(rows.start as usize * ROW_BYTES..rows.end as usize * ROW_BYTES))
    }
}

/// This program, run as a worker. It ends when its standard input closes.
struct Served {
    process: Child,
    address: SocketAddr,
    key: Key,
}

impl Served {
    /// `devices` for the built-in workloads, or `copy` for [`CopyJob`] on the CPU.
    fn start(devices: &str) -> Result<Self> {
        let key = Key::generate()?;
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["worker", devices]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().unwrap();
        write!(process.stdin.as_ref().unwrap(), "{}\0", key.reveal()).unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next();
        Ok(Self { process, address: line.unwrap().unwrap().parse().unwrap(), key })
    }

    fn be_the_worker(devices: &str) -> Result<()> {
        let mut input = std::io::stdin().lock().split(0);
        let key: Key = String::from_utf8(input.next().unwrap().unwrap()).unwrap().parse()?;
        let settings =
            WorkerSettings { listen: ([127, 0, 0, 1], 0).into(), ..WorkerSettings::default() };
        let worker = if devices == "copy" {
            let cpu = "cpu".parse::<DeviceList>()?.local_devices(&Observer::quiet())?;
            Worker::start(cpu, copy_registry(), &key, &settings, &Observer::quiet())?
        } else {
            gpupool::serve(devices, &key, &settings, &Observer::quiet())?
        };
        println!("{}", worker.address());
        input.next();
        signal_hook::low_level::exit(0)
    }

    fn copier(&self) -> Result<Arc<dyn Device>> {
        let entry = Entry { address: self.address.to_string(), device: None };
        Ok(Mesh::new(self.key.clone(), &copy_registry())?.connect([&entry])?.remove(0))
    }

    fn pool(&self, address: SocketAddr) -> Result<Pool> {
        Pool::with_key(
            &format!("tcp://{address}"),
            KeySource::Key(self.key.clone()),
            Observer::quiet(),
        )
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.process.wait().unwrap();
    }
}

/// The median seconds of `runs` calls, after a fifth as many to warm up.
fn median(runs: usize, mut work: impl FnMut()) -> f64 {
    let mut time = |_| {
        let started = Instant::now();
        work();
        started.elapsed().as_secs_f64()
    };
    let mut seconds: Vec<f64> = (0..runs + runs.div_ceil(5)).map(&mut time).collect();
    let seconds = &mut seconds[runs.div_ceil(5)..];
    seconds.sort_by(f64::total_cmp);
    seconds[runs / 2]
}

fn round_trip() -> Result<()> {
    let (served, (sender, reports)) = (Served::start("copy")?, mpsc::channel());
    let job = Arc::new(CopyJob(RowBytes { input: 0, output: 0 }));
    let mut session = served.copier()?.open(job, Arc::new(move |report| drop(sender.send(report))));
    assert!(matches!(reports.recv(), Ok(Report::Ready { .. })));
    let seconds = median(5000, || {
        session.submit(0, Chunk::default());
        assert!(matches!(reports.recv(), Ok(Report::Finished { .. })));
    });
    println!("an empty chunk's round trip: {:.1} us", seconds * 1e6);
    Ok(())
}

/// Seconds to copy `from` into `to` over one plain TCP connection.
fn plain_copy(from: &[u8], to: &mut [u8]) -> f64 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut sending = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let mut receiving = listener.accept().unwrap().0;
    median(5, || {
        std::thread::scope(|scope| {
            scope.spawn(|| sending.write_all(from).unwrap());
            receiving.read_exact(to).unwrap();
        })
    })
}

fn bulk() -> Result<()> {
    let mut bytes = vec![0; 1 << 30];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    let plain = bytes.len() as f64 / plain_copy(&bytes, &mut vec![1; bytes.len()]);
    println!("a plain TCP copy: {:.2} GB/s", plain / 1e9);

    let (served, input) = (Served::start("copy")?, Buffer::from_vec(bytes));
    let pool = runtime::Pool::without_cache(vec![served.copier()?], Observer::quiet());
    let rows = input.len() / ROW_BYTES;
    for (case, output_bytes) in [("rows to a worker", 8), ("rows there and back", ROW_BYTES)] {
        let output = Buffer::from_vec(vec![1u8; rows * output_bytes]);
        let seconds = median(5, || {
            let mut plan = RowsPlan {
                has_rivals: false,
                job: Arc::new(CopyJob(RowBytes { input: ROW_BYTES, output: output_bytes })),
                source: &mut InMemory(input.clone()),
                rows: 0..rows as u64,
                // SAFETY: it is read only between runs.
                target: Target::Memory(unsafe { Output::new(output.clone()) }),
                output_bytes,
                speed: Some(Speed { key: "copy".into(), gpu: 1e10, cpu: 1e10 }),
                devices: &|_| true,
                identity: None,
                bad_row: None,
            };
            pool.run(&mut plan, &Options::unsaved()).unwrap().1.delivered();
        });
        let from = input.as_host().unwrap().chunks(ROW_BYTES);
        let to = output.as_host().unwrap().chunks(output_bytes);
        assert!(from.zip(to).all(|(from, to)| from.starts_with(to)));
        let rate = (input.len() + output.len()) as f64 / seconds;
        println!(
            "{case}: {:.2} GB/s, {:.0}% of that (target 50%)",
            rate / 1e9,
            100.0 * rate / plain
        );
    }
    Ok(())
}

/// An address that leads to `worker`, with `delay` added in each direction.
fn delayed(worker: SocketAddr, delay: Duration) -> SocketAddr {
    let relay = move |mut from: TcpStream, mut to: TcpStream| {
        let (sender, queue) = mpsc::channel::<(Instant, Vec<u8>)>();
        to.set_nodelay(true).unwrap();
        std::thread::spawn(move || {
            let mut block = [0; 1 << 16];
            while let Ok(len @ 1..) = from.read(&mut block) {
                drop(sender.send((Instant::now() + delay, block[..len].into())));
            }
        });
        std::thread::spawn(move || {
            queue.into_iter().try_for_each(|(due, bytes)| {
                std::thread::sleep(due - Instant::now());
                to.write_all(&bytes)
            })
        });
    };
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let far = TcpStream::connect(worker).unwrap();
            relay(near.try_clone().unwrap(), far.try_clone().unwrap());
            relay(far, near);
        }
    });
    address
}

/// A job that moves more than it computes: through a worker, and with one that is far away.
fn encode() -> Result<()> {
    let (mut random, request) = (fastrand::Rng::with_seed(1), Encode::new(14, Encoding::Amplitude));
    let rows = Array::from_vec((0..1 << 25).map(|_| random.f32()).collect(), 1 << 14)?;
    let served = Served::start("cpu")?;
    let far = delayed(served.address, Duration::from_millis(20));
    let near = format!("tcp://{}", served.address);
    let cases = [
        ("here", "cpu".into()),
        ("here, with a worker 20 ms away", format!("cpu,tcp://{far}")),
        ("on a worker alone", near),
    ];
    let expected =
        Pool::with_observer("cpu", Observer::quiet())?.encode(rows.clone(), &request, None)?;
    for (case, devices) in cases {
        let pool = Pool::with_key(&devices, KeySource::Key(served.key.clone()), Observer::quiet())?;
        let states = || pool.encode(rows.clone(), &request, None).unwrap();
        assert!(states().buffer().as_host() == expected.buffer().as_host());
        println!("encoding 14 qubits x 2048 {case}: {:.1} ms", 1e3 * median(9, || drop(states())));
    }
    Ok(())
}

/// The keys that `pool` searches in about `seconds`, once all its devices are warm.
fn keys_for(pool: &Pool, problem: &Qubo, seconds: f64) -> Result<u128> {
    let briefly = Options { time_limit: Some(Duration::from_millis(500)), ..Options::unsaved() };
    let trial = || pool.search(problem, &Search::default(), &briefly).map(|outcome| outcome.run);
    while trial()?.devices.iter().any(|device| device.units == 0) {}
    let devices = trial()?.devices;
    let rates = devices.iter().map(|device| device.units as f64 / device.busy_seconds);
    Ok((rates.sum::<f64>() * seconds) as u128)
}

/// Keys per second over a whole job, with checkpoints.
fn search_rate(pool: &Pool, problem: &Qubo, keys: u128) -> Result<f64> {
    let (search, started) = (Search { range: Some(0..keys), ..Search::default() }, Instant::now());
    pool.search(problem, &search, &Options::default())?;
    Ok(keys as f64 / started.elapsed().as_secs_f64())
}

fn delay(problem: &Qubo) -> Result<()> {
    let device = if runtime::cuda::cards().is_ok() { "cuda:0" } else { "cpu@1" };
    let (here, served) = (Pool::with_observer(device, Observer::quiet())?, Served::start(device)?);
    let near = served.pool(served.address)?;
    let far = served.pool(delayed(served.address, Duration::from_millis(20)))?;
    let keys = keys_for(&here, problem, 5.0)?;
    let rate = |pool| keys_for(pool, problem, 0.0).and_then(|_| search_rate(pool, problem, keys));
    let (here, near, far) = (search_rate(&here, problem, keys)?, rate(&near)?, rate(&far)?);
    println!("{device}: {here:.4e}/s here, {near:.4e}/s on a worker, {far:.4e}/s 20 ms away");
    println!("that is {:.1}% of the quicker (target 95%)", 100.0 * far / here.max(near));
    Ok(())
}

fn slices(problem: &Qubo) -> Result<()> {
    let slices = ["cuda:0@64", "cuda:0@32", "cuda:0@16"];
    let rate = |pool: Pool| search_rate(&pool, problem, keys_for(&pool, problem, 4.0)?);
    let solo = |slice: &&str| rate(Pool::with_observer(slice, Observer::quiet())?);
    let alone = slices.iter().map(solo).sum::<Result<f64>>()?;
    let served = Served::start(&slices.join(","))?;
    let together = rate(served.pool(served.address)?)?;
    let share = 100.0 * together / alone;
    println!(
        "slices: {alone:.4e}/s alone, {together:.4e}/s on one worker: {share:.1}% (target 95%)"
    );
    Ok(())
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let cases = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["worker", devices] => return Served::be_the_worker(devices),
        [] => vec!["round-trip", "bulk", "encode", "delay"],
        ref cases => cases.to_vec(),
    };
    let problem = qubo(56, Weights::Integer, 2);
    cases.into_iter().try_for_each(|case| match case {
        "round-trip" => round_trip(),
        "bulk" => bulk(),
        "encode" => encode(),
        "delay" => delay(&problem),
        "slices" => slices(&problem),
        _ => Err(gpupool::Error::input("there is no such case").at(case)),
    })
}

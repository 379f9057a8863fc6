//! A device in this process: one thread that takes every job's chunks in turn.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use crossbeam_channel::Sender;
use parking_lot::Mutex;

use super::{Device, DeviceInfo, Processor, Report, Reporter, Session};
use crate::eager::briefly;
use crate::{Cancel, Chunk, Error, ErrorKind, Job, Result, Runner, Vitals};

type Task = Box<dyn FnOnce() + Send>;

/// A GPU or CPU of this host.
pub struct LocalDevice {
    info: DeviceInfo,
    processor: Processor,
    queue: OnceLock<Sender<Task>>,
}

impl LocalDevice {
    /// A device called `id`.
    pub fn new(id: String, processor: Processor) -> Self {
        let info = match &processor {
            Processor::Cpu(cpu) => cpu.info(id),
            Processor::Gpu(gpu) => gpu.info(id),
        };
        Self { info, processor, queue: OnceLock::new() }
    }

    fn start_thread(&self) -> Sender<Task> {
        let (queue, tasks) = crossbeam_channel::unbounded::<Task>();
        let thread = std::thread::Builder::new().name(format!("gpupool-{}", self.info.id));
        // If it does not start, the queue is closed, and `open` reports that.
        let _ = thread.spawn(move || {
            while let Some(task) = briefly(|| tasks.try_recv().ok()).or_else(|| tasks.recv().ok()) {
                task();
            }
        });
        queue
    }
}

impl Device for LocalDevice {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn open(&self, job: Arc<dyn Job>, reporter: Reporter) -> Box<dyn Session> {
        let queue = self.queue.get_or_init(|| self.start_thread()).clone();
        let shared =
            Arc::new(Shared { runner: Mutex::new(None), cancel: Cancel::default(), reporter });
        let (processor, state) = (self.processor.clone(), shared.clone());
        if queue.send(Box::new(move || state.prepare(&*job, &processor))).is_err() {
            (shared.reporter)(Report::Lost(Error::device("cannot start the device's thread")));
        }
        Box::new(LocalSession { queue, shared })
    }

    fn is_warm(&self) -> bool {
        match &self.processor {
            Processor::Cpu(_) => true,
            Processor::Gpu(gpu) => gpu.is_warm(),
        }
    }

    fn is_broken(&self) -> bool {
        // After a fatal error, such as an illegal address, every call in the context fails.
        let Processor::Gpu(gpu) = &self.processor else { return false };
        let probe = || gpu.stream().and_then(|stream| stream.synchronize());
        gpu.is_warm() && probe().is_err_and(|error| error.kind() == ErrorKind::Device)
    }

    fn vitals(&self) -> Option<Vitals> {
        let Processor::Gpu(gpu) = &self.processor else { return None };
        gpu.card().vitals()
    }

    fn processor(&self) -> Option<&Processor> {
        Some(&self.processor)
    }
}

struct Shared {
    runner: Mutex<Option<Box<dyn Runner>>>,
    cancel: Cancel,
    reporter: Reporter,
}

impl Shared {
    fn prepare(&self, job: &dyn Job, processor: &Processor) {
        let prepared = self.cancel.check().and_then(|()| contain(|| job.prepare(processor)));
        (self.reporter)(match prepared {
            Ok(runner) => Report::Ready { granule: self.runner.lock().insert(runner).granule() },
            Err(error) => Report::Lost(error),
        });
    }

    fn run(&self, id: u64, chunk: Chunk) {
        let started = Instant::now();
        let partial = self.cancel.check().and_then(|()| {
            let mut runner = self.runner.lock();
            let runner = runner.as_mut().ok_or_else(|| Error::device("the job is not set up"))?;
            contain(|| runner.run(&chunk, &self.cancel))
        });
        drop(chunk);
        // The job is about to give this device's other chunks away, so they must not start to write.
        if partial.as_ref().is_err_and(|error| error.kind() == ErrorKind::Device) {
            self.cancel.cancel();
        }
        (self.reporter)(match partial {
            Ok(partial) => Report::Finished { id, partial, busy: started.elapsed() },
            Err(error) => Report::Failed { id, error },
        });
    }
}

/// Turns a panic in a job's code into an error, so that the device's thread lives on.
pub(crate) fn contain<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(Error::new(ErrorKind::Fault, format!("the job panicked: {text}")))
    })
}

struct LocalSession {
    queue: Sender<Task>,
    shared: Arc<Shared>,
}

impl Session for LocalSession {
    fn submit(&mut self, id: u64, chunk: Chunk) {
        let shared = self.shared.clone();
        // A closed queue was reported by `open`.
        let _ = self.queue.send(Box::new(move || shared.run(id, chunk)));
    }
}

impl Drop for LocalSession {
    fn drop(&mut self) {
        self.shared.cancel.cancel();
        // Freeing a runner may wait for the GPU, so the device's own thread does it.
        let shared = self.shared.clone();
        let _ = self.queue.send(Box::new(move || drop(shared.runner.lock().take())));
    }
}

//! A set of devices, and what has been learned about them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::{Mutex, RwLock};

use crate::cost_book::CostBook;
use crate::cuda::Gpu;
use crate::{
    Device, DeviceInfo, DeviceList, Error, Kind, Observer, Options, Plan, Processor, Receipt,
    Result, Run, event, folders,
};

/// Saving the costs would take longer than so little work did.
const WORTH_SAVING_SECONDS: f64 = 0.005;

/// Devices that run jobs together. Several threads may run jobs on one pool at once.
pub struct Pool {
    /// One that has left leaves a gap, since running jobs count how many they have seen.
    devices: RwLock<Vec<Option<Arc<dyn Device>>>>,
    pub(crate) costs: Mutex<CostBook>,
    /// Seconds that this pool has spent on jobs.
    pub(crate) age: Mutex<f64>,
    observer: Observer,
    pub(crate) process: u32,
    last_run: Mutex<Option<Run>>,
    auto: bool,
    /// The list whose GPUs have not been looked for yet.
    dormant: Mutex<Option<DeviceList>>,
    /// Whether a job has been given the devices.
    is_in_use: AtomicBool,
}

impl Pool {
    /// A pool that remembers its devices' speeds in the user's cache folder.
    pub fn new(devices: Vec<Arc<dyn Device>>, observer: Observer) -> Self {
        let pool = Self::without_cache(devices, observer);
        *pool.costs.lock() = CostBook::open(folders::cache());
        pool
    }

    /// A pool of the devices of `list` that are on this host. For `auto`, it looks for GPUs only
    /// when a job is long enough for them, or when somebody asks what its devices are.
    pub fn dormant(list: &DeviceList, observer: Observer) -> Result<Self> {
        let cpu = list.cpu_before_gpus();
        let dormant = cpu.is_some().then(|| list.clone());
        let pool = Self::new(cpu.map_or_else(|| list.local_devices(&observer), Ok)?, observer);
        *pool.dormant.lock() = dormant;
        Ok(pool.with_auto(list.is_auto()))
    }

    pub(crate) fn is_dormant(&self) -> bool {
        self.dormant.lock().is_some()
    }

    /// Looks for the GPUs, if that has been put off.
    pub fn wake(&self) {
        let mut dormant = self.dormant.lock();
        let Some(list) = dormant.take() else { return };
        let mut found = list
            .local_devices(&self.observer)
            .expect("`auto` names no device that could be missing");
        // The new CPU device leaves a core for each GPU, but a job may hold the old one.
        if self.is_in_use.load(Relaxed) {
            found.retain(|device| device.info().kind != Kind::Cpu);
        } else {
            self.remove(|device| device.host.is_none());
        }
        found.into_iter().for_each(|device| self.add(device));
    }

    /// A pool that starts from guesses, and forgets what it measures.
    pub fn without_cache(devices: Vec<Arc<dyn Device>>, observer: Observer) -> Self {
        devices.iter().for_each(|device| event::watch(device, &observer));
        Self {
            last_run: Mutex::default(),
            devices: RwLock::new(devices.into_iter().map(Some).collect()),
            costs: Mutex::default(),
            age: Mutex::default(),
            observer,
            process: std::process::id(),
            auto: false,
            dormant: Mutex::default(),
            is_in_use: AtomicBool::default(),
        }
    }

    /// Says whether the user left the choice of hardware to gpupool.
    #[must_use]
    pub fn with_auto(mut self, auto: bool) -> Self {
        self.auto = auto;
        self
    }

    /// Whether the user left the choice of hardware to gpupool.
    pub fn is_auto(&self) -> bool {
        self.auto
    }

    /// The devices, in the order in which they joined.
    pub fn devices(&self) -> Vec<Arc<dyn Device>> {
        self.wake();
        self.devices_at_hand()
    }

    /// The same without the GPUs that a [`dormant`](Self::dormant) pool has not looked for.
    pub fn devices_at_hand(&self) -> Vec<Arc<dyn Device>> {
        self.devices.read().iter().flatten().cloned().collect()
    }

    pub(crate) fn devices_from(&self, first: usize) -> Vec<Option<Arc<dyn Device>>> {
        self.is_in_use.store(true, Relaxed);
        self.devices.read()[first..].to_vec()
    }

    /// What each device is.
    pub fn infos(&self) -> Vec<crate::DeviceInfo> {
        self.devices().iter().map(|device| device.info().clone()).collect()
    }

    /// The GPUs and slices that are in this process.
    pub fn local_gpus(&self) -> Vec<(String, Gpu)> {
        let gpu = |device: &Arc<dyn Device>| match device.processor()? {
            Processor::Gpu(gpu) => Some((device.info().id.clone(), gpu.clone())),
            Processor::Cpu(_) => None,
        };
        self.devices().iter().filter_map(gpu).collect()
    }

    /// Adds a device, which also joins the jobs that are running.
    pub fn add(&self, device: Arc<dyn Device>) {
        event::watch(&device, &self.observer);
        self.devices.write().push(Some(device));
    }

    /// Keeps the devices that are `unwanted` out of later jobs.
    pub fn remove(&self, unwanted: impl Fn(&DeviceInfo) -> bool) {
        for place in self.devices.write().iter_mut() {
            place.take_if(|device| unwanted(device.info()));
        }
    }

    /// Who hears of this pool's events.
    pub fn observer(&self) -> &Observer {
        &self.observer
    }

    /// Fails in a forked process, which has neither the pool's threads nor its GPU contexts.
    pub fn check_process(&self) -> Result<()> {
        if self.process == std::process::id() {
            return Ok(());
        }
        Err(Error::device(
            "this pool was made before the process forked: start child processes with the \
             'spawn' method, and make a pool in each",
        ))
    }

    /// Runs `plan` until it is complete, its time is up or it is interrupted.
    pub fn run(&self, plan: &mut dyn Plan, options: &Options) -> Result<(Run, Receipt)> {
        self.check_process()?;
        let (run, receipt) = crate::run::run(self, plan, options)?;
        *self.last_run.lock() = Some(run.clone());
        Ok((run, receipt))
    }

    /// How the job that ended last without an error ran.
    pub fn last_run(&self) -> Option<Run> {
        self.last_run.lock().clone()
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if self.check_process().is_ok() {
            if *self.age.get_mut() > WORTH_SAVING_SECONDS {
                self.costs.get_mut().save();
            }
        } else {
            // Their threads, and any lock that those held, stayed in the parent.
            std::mem::forget(std::mem::take(self.devices.get_mut()));
        }
    }
}

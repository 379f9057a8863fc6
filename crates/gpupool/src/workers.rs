//! Both ends of the mesh, for the built-in workloads: serving devices, and adding workers to a pool.

use std::ffi::OsString;
use std::path::PathBuf;

use gpupool_mesh::{Key, Mesh, Registry, Settings, Worker};
use gpupool_runtime::DeviceList;
use gpupool_runtime::device::Sandbox;
use gpupool_workloads::{WORKLOADS, rebuild};
use parking_lot::Mutex;

use crate::{DeviceInfo, Error, Observer, Pool, Result};

/// Where a pool finds its key. It looks only once it needs a worker.
#[derive(Clone, Debug, Default)]
pub enum KeySource {
    /// The file that `GPUPOOL_KEY` names, or else the one at [`Key::default_path`].
    #[default]
    Default,
    /// A file.
    File(PathBuf),
    /// The key itself.
    Key(Key),
}

impl KeySource {
    /// The key.
    pub fn load(&self) -> Result<Key> {
        match self {
            Self::Default => {
                match std::env::var_os("GPUPOOL_KEY").filter(|path| !path.is_empty()) {
                    Some(path) => Key::read(path.as_ref()),
                    None => Key::read(&Key::default_path()?),
                }
            }
            Self::File(path) => Key::read(path),
            Self::Key(key) => Ok(key.clone()),
        }
    }
}

/// A pool's way to its workers. A pool without any starts no network threads.
pub(crate) struct Workers {
    key: KeySource,
    mesh: Mutex<Option<Mesh>>,
}

impl Workers {
    pub fn new(key: KeySource) -> Self {
        Self { key, mesh: Mutex::default() }
    }

    fn mesh(&self) -> Result<Mesh> {
        let mut mesh = self.mesh.lock();
        match &*mesh {
            Some(started) => Ok(started.clone()),
            None => Ok(mesh.insert(Mesh::new(self.key.load()?, &registry())?).clone()),
        }
    }
}

fn registry() -> Registry {
    let versions = WORKLOADS.iter().map(|workload| (workload.name.into(), workload.version));
    Registry { versions: versions.collect(), rebuild }
}

/// The place for a worker's users' kernels, if `command` starts the `gpupool` command: its path,
/// say, or `python -m gpupool`.
pub fn sandbox(command: &[OsString]) -> Sandbox {
    let mut words = command.iter().cloned();
    Sandbox(words.next().unwrap_or("gpupool".into()), words.chain(["sandbox".into()]).collect())
}

/// Starts a worker that serves this host's `devices`, such as `auto`, to every holder of `key`.
pub fn serve(devices: &str, key: &Key, settings: &Settings, observer: &Observer) -> Result<Worker> {
    let list: DeviceList = devices.parse()?;
    if let Some(other) = list.workers().next() {
        let why = "a worker serves only its own host's devices: name those with --devices";
        return Err(Error::input(why).at(format!("tcp://{}", other.address)));
    }
    Worker::start(list.local_devices(observer)?, registry(), key, settings, observer)
}

impl Pool {
    /// Adds the devices of `workers`, such as `tcp://a,tcp://b/cuda:0`, and returns them. They also
    /// join the jobs that are running. If one is missing, none is added.
    pub fn add_workers(&self, workers: &str) -> Result<Vec<DeviceInfo>> {
        let list: DeviceList = workers.parse()?;
        if list.has_local_devices() {
            return Err(Error::input("only tcp:// entries can be added to a pool").at(workers));
        }
        self.connect(&list)
    }

    /// Keeps the devices that `worker` names, such as `tcp://a` or `tcp://a/cuda:0`, out of later
    /// jobs. It returns them, and so nothing if the pool has no such device.
    pub fn remove_worker(&self, worker: &str) -> Vec<DeviceInfo> {
        let worker = worker.trim().to_lowercase();
        let entry = format!("tcp://{}", worker.trim_start_matches("tcp://"));
        let Ok(list) = entry.parse::<DeviceList>() else { return Vec::new() };
        let is_named = |device: &DeviceInfo| list.workers().any(|entry| Mesh::names(entry, device));
        let removed = self.devices().into_iter().filter(is_named).collect();
        self.runtime().remove(is_named);
        removed
    }

    pub(crate) fn connect(&self, list: &DeviceList) -> Result<Vec<DeviceInfo>> {
        self.runtime().check_process()?;
        if list.workers().next().is_none() {
            return Ok(Vec::new());
        }
        let devices = self.workers.mesh()?.connect(list.workers())?;
        let added: Vec<_> = devices.iter().map(|device| device.info().clone()).collect();
        let known = self.devices();
        if let Some(again) = added.iter().find(|new| known.iter().any(|old| old.id == new.id)) {
            return Err(Error::input("the pool has this device already").at(&again.id));
        }
        devices.into_iter().for_each(|device| self.runtime().add(device));
        Ok(added)
    }
}

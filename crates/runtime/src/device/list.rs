//! The `--devices` syntax, and the local devices that a list names.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::sync::Arc;

use super::{Cpu, Device, LocalDevice, Processor};
use crate::cuda::{self, Card, Gpu};
use crate::{Error, Observer, Result};

const MAX_THREADS: u32 = 4096;
const FORMS: &str = "use auto, cpu, cpu@THREADS, cuda:0, cuda:0-3, cuda:all, cuda:GPU-UUID, \
                     cuda:0@MULTIPROCESSORS or tcp://HOST";

/// A parsed list of devices, such as `cuda:0-3,cpu@2`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceList(Vec<Entry>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Entry {
    Auto,
    Cpu { threads: Option<u32> },
    Cuda { cards: Cards, multiprocessors: Option<u32> },
    Worker(Worker),
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Cards {
    All,
    Ordinals(RangeInclusive<usize>),
    /// The start of a UUID, without its `GPU-` or `MIG-`.
    Uuid(String),
}

/// A `tcp://` entry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Worker {
    /// The host, and the port if one was given.
    pub address: String,
    /// The one device that is wanted, or else all.
    pub device: Option<String>,
}

impl FromStr for DeviceList {
    type Err = Error;

    fn from_str(list: &str) -> Result<Self> {
        let entries = list.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        let parse = |text: &str| {
            Entry::parse(&text.to_lowercase())
                .ok_or_else(|| Error::input(format!("{text:?} is not a device: {FORMS}")))
        };
        let entries = entries.map(parse).collect::<Result<Vec<_>>>()?;
        if entries.is_empty() {
            return Err(Error::input(format!("the list of devices is empty: {FORMS}")));
        }
        Ok(Self(entries))
    }
}

impl Entry {
    fn parse(text: &str) -> Option<Self> {
        if let Some(rest) = text.strip_prefix("tcp://") {
            let (address, device) = rest.split_once('/').unwrap_or((rest, ""));
            let device = (!device.is_empty()).then(|| device.into());
            return (!address.is_empty())
                .then(|| Self::Worker(Worker { address: address.into(), device }));
        }
        let (name, size) = match text.split_once('@') {
            Some((name, size)) => (name, Some(size.parse().ok().filter(|&size| size > 0)?)),
            None => (text, None),
        };
        let cards = match name {
            "auto" if size.is_none() => return Some(Self::Auto),
            "cpu" if size <= Some(MAX_THREADS) => return Some(Self::Cpu { threads: size }),
            "cuda:all" | "cuda:*" => Cards::All,
            _ => Cards::parse(name.strip_prefix("cuda:")?)?,
        };
        Some(Self::Cuda { cards, multiprocessors: size })
    }
}

impl Cards {
    fn parse(text: &str) -> Option<Self> {
        if let Some(uuid) = text.strip_prefix("gpu-").or(text.strip_prefix("mig-")) {
            return (!uuid.is_empty()).then(|| Self::Uuid(uuid.into()));
        }
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let ordinals = first.parse().ok()?..=last.parse().ok()?;
        (!ordinals.is_empty()).then_some(Self::Ordinals(ordinals))
    }

    fn find(&self) -> Result<Vec<&'static Card>> {
        let (cards, name) = (cuda::cards(), self.to_string());
        let cards = cards.map_err(|error| error.at(&name))?;
        let found: Vec<_> = match self {
            Self::All => cards.iter().collect(),
            Self::Ordinals(ordinals) => {
                cards.get(ordinals.clone()).unwrap_or_default().iter().collect()
            }
            Self::Uuid(start) => {
                cards.iter().filter(|card| card.uuid()[4..].starts_with(start)).collect()
            }
        };
        let problem = match (self, found.len()) {
            (_, 0) => "no such GPU",
            (Self::Uuid(_), 2..) => "several GPUs' UUIDs start so",
            _ => return Ok(found),
        };
        let known: Vec<_> = cards.iter().map(|card| format!("{card} ({})", card.uuid())).collect();
        Err(Error::device(format!("{problem}; this host has {}", known.join(", "))).at(name))
    }
}

impl std::fmt::Display for Cards {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::All => write!(f, "cuda:all"),
            Self::Ordinals(n) if n.start() == n.end() => write!(f, "cuda:{}", n.start()),
            Self::Ordinals(n) => write!(f, "cuda:{}-{}", n.start(), n.end()),
            Self::Uuid(uuid) => write!(f, "cuda:GPU-{uuid}"),
        }
    }
}

impl DeviceList {
    /// Whether the list has `auto`, which leaves the choice of hardware to gpupool.
    pub fn is_auto(&self) -> bool {
        self.0.contains(&Entry::Auto)
    }

    /// The CPU of a list that is just `auto`, if the search for its GPUs is worth putting off.
    pub(crate) fn cpu_before_gpus(&self) -> Option<Vec<Arc<dyn Device>>> {
        (self.0 == [Entry::Auto] && cuda::may_have_cards()).then(|| {
            let mut found = Found::default();
            found.add_cpu(None);
            found.devices
        })
    }

    /// Whether any entry is for this host.
    pub fn has_local_devices(&self) -> bool {
        self.workers().count() < self.0.len()
    }

    /// The `tcp://` entries.
    pub fn workers(&self) -> impl Iterator<Item = &Worker> {
        self.0.iter().filter_map(|entry| match entry {
            Entry::Worker(worker) => Some(worker),
            _ => None,
        })
    }

    /// The list's devices on this host. Those that it names come first, then those of `auto`.
    pub fn local_devices(&self, observer: &Observer) -> Result<Vec<Arc<dyn Device>>> {
        let mut found = Found::default();
        for entry in &self.0 {
            match entry {
                Entry::Cpu { threads } => found.add_cpu(*threads),
                Entry::Cuda { cards, multiprocessors } => {
                    for card in cards.find()? {
                        found.add_gpu(card, *multiprocessors)?;
                    }
                }
                Entry::Auto | Entry::Worker(_) => {}
            }
        }
        if self.is_auto() {
            found.add_the_rest(observer);
        }
        Ok(found.devices)
    }
}

#[derive(Default)]
struct Found {
    devices: Vec<Arc<dyn Device>>,
    /// Multiprocessors given out, by card.
    taken: HashMap<usize, u32>,
    names: HashMap<String, usize>,
}

impl Found {
    fn add(&mut self, name: String, processor: Processor) {
        let count = self.names.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
        let id = if *count == 1 { name } else { format!("{name}#{count}") };
        self.devices.push(Arc::new(LocalDevice::new(id, processor)));
    }

    fn add_cpu(&mut self, threads: Option<u32>) {
        let name = threads.map_or("cpu".into(), |threads| format!("cpu@{threads}"));
        let threads = threads.map_or_else(Cpu::available_threads, |threads| threads as usize);
        self.add(name, Processor::Cpu(Cpu::new(threads)));
    }

    fn add_gpu(&mut self, card: &'static Card, multiprocessors: Option<u32>) -> Result<()> {
        let name = multiprocessors.map_or(card.to_string(), |size| format!("{card}@{size}"));
        let first = self.taken.get(&card.ordinal()).copied().unwrap_or(0);
        let gpu = match multiprocessors {
            None if first == 0 => Gpu::whole(card),
            None => Err(Error::input("the list names this GPU twice")),
            Some(size) => Gpu::slice(card, first..first.saturating_add(size)),
        };
        let gpu = gpu.map_err(|error| error.at(&name))?;
        self.taken.insert(card.ordinal(), first + gpu.multiprocessors());
        self.add(name, Processor::Gpu(gpu));
        Ok(())
    }

    fn add_the_rest(&mut self, observer: &Observer) {
        let cards =
            cuda::cards().inspect_err(|why| observer.notice(format!("found no GPU: {why}")));
        for card in cards.unwrap_or_default() {
            if !self.taken.contains_key(&card.ordinal())
                && let Err(error) = self.add_gpu(card, None)
            {
                observer.notice(format!("leaving out {error}"));
            }
        }
        let rented = std::env::var("RUNPOD_GPU_COUNT")
            .ok()
            .and_then(|count| count.trim().parse::<usize>().ok());
        if let Some(rented) = rented.filter(|&rented| rented != self.taken.len()) {
            observer.warn(format!(
                "RUNPOD_GPU_COUNT is {rented}, but {} can be used: check nvidia-smi and CUDA_VISIBLE_DEVICES",
                self.taken.len()
            ));
        }
        if self.devices.iter().all(|device| device.info().kind != super::Kind::Cpu) {
            // Each GPU's thread needs a core, or the GPU would wait for its next launch.
            let threads = Cpu::available_threads().saturating_sub(self.devices.len());
            self.add("cpu".into(), Processor::Cpu(Cpu::new(threads)));
        }
    }
}

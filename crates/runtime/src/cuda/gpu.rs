//! A card, or a slice of one, and its context.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use cudarc::driver::sys;
use parking_lot::Mutex;

use super::kernel::Module;
use super::lease::Shelf;
use super::slice::Slice;
use super::transfer::Ring;
use super::{Card, Handle, answer, check};
use crate::device::Passed;
use crate::{DeviceInfo, Error, Kind, Result};

/// A card, or a slice of one.
#[derive(Clone)]
pub struct Gpu {
    card: &'static Card,
    pub(super) slice: Option<Slice>,
    multiprocessors: Range<u32>,
    pub(super) resources: Arc<Resources>,
}

/// What one context keeps from job to job, for all pools.
#[derive(Default)]
pub(super) struct Resources {
    /// By the address of the PTX.
    pub modules: Mutex<HashMap<usize, Arc<Module>>>,
    /// Users' latest modules with their code, oldest first.
    pub recent: Mutex<Vec<(Vec<u8>, Arc<Module>)>>,
    pub ring: Ring,
    pub shelf: Shelf,
    passed: Passed,
}

impl Gpu {
    /// All of a card. Its context is made on first use.
    pub fn whole(card: &'static Card) -> Result<Self> {
        let (major, minor) = card.compute_capability;
        if (major, minor) < (6, 1) {
            return Err(Error::device(format!(
                "{} has compute capability {major}.{minor}, and 6.1 or later is needed",
                card.name
            )));
        }
        Ok(Self {
            card,
            slice: None,
            multiprocessors: 0..card.multiprocessors,
            resources: card.resources.clone(),
        })
    }

    /// Some of a card's multiprocessors.
    pub fn slice(card: &'static Card, multiprocessors: Range<u32>) -> Result<Self> {
        let whole = Self::whole(card)?;
        let (slice, resources) = card.slices.get(card, multiprocessors.clone())?;
        Ok(Self { slice: Some(slice), multiprocessors, resources, ..whole })
    }

    /// The card.
    pub fn card(&self) -> &'static Card {
        self.card
    }

    /// The multiprocessors that run this device's kernels.
    pub fn multiprocessors(&self) -> u32 {
        self.multiprocessors.len() as u32
    }

    /// Which of the card's multiprocessors it has, if it is a slice.
    pub(crate) fn share(&self) -> Option<Range<u32>> {
        self.slice.map(|_| self.multiprocessors.clone())
    }

    pub(crate) fn passed(&self) -> &Passed {
        &self.resources.passed
    }

    pub(crate) fn is_warm(&self) -> bool {
        self.card.primary.get().is_some()
    }

    pub(crate) fn info(&self, id: String) -> DeviceInfo {
        let (major, minor) = self.card.compute_capability;
        DeviceInfo {
            id,
            name: self.card.name.clone(),
            kind: Kind::Cuda,
            uuid: Some(self.card.uuid().into()),
            pci_bus_id: Some(self.card.pci_bus_id.clone()),
            memory_bytes: self.card.memory_bytes,
            compute_capability: Some(format!("{major}.{minor}")),
            processors: self.multiprocessors(),
            host: None,
        }
    }

    pub(super) fn context(&self) -> Result<Context> {
        self.slice.map_or_else(|| self.card.context(), |slice| Ok(Context(slice.context)))
    }
}

impl Card {
    pub(super) fn context(&self) -> Result<Context> {
        self.primary_context().map(Context)
    }
}

/// A context that lives as long as the process.
#[derive(Clone, Copy)]
pub(super) struct Context(pub Handle<sys::CUctx_st>);

impl Context {
    /// Makes driver calls in this context, and leaves the thread's current one as it was.
    pub fn with<T>(self, calls: impl FnOnce() -> Result<T>) -> Result<T> {
        // SAFETY: the context is alive.
        check(unsafe { sys::cuCtxPushCurrent_v2(self.0.0) })?;
        let result = calls();
        // SAFETY: this pops what was just pushed, and writes its answer.
        let popped = unsafe { answer(|context| sys::cuCtxPopCurrent_v2(context)) };
        result.and_then(|value| popped.map(|_| value))
    }
}

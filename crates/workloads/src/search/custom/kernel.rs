//! A search whose score is a user's CUDA kernel.

use std::ops::Range;
use std::sync::Arc;

use gpupool_runtime::cuda::Memory;
use gpupool_runtime::{DeviceInfo, Error, Processor, Result};
use serde::{Deserialize, Serialize};

use super::{Direction, Number, Order};
use crate::kernel::{self, Kernel, Loaded, Program};
use crate::search::leaders::{Entry, Leaders};
use crate::search::problem::{Problem, Spec, Statement};
use crate::search::sieve::{Crowding, Sieve};

/// Keys that one launch can report.
const CAPACITY: usize = 1 << 15;

/// A search with a [`Kernel`]'s `score`. It needs a range, and a pool with a GPU.
#[derive(Clone)]
pub struct KernelSearch(pub Kernel, pub Direction);

impl Problem for KernelSearch {
    fn statement(&self, devices: &dyn Fn() -> Vec<DeviceInfo>) -> Result<Statement> {
        let Self(kernel, direction) = self;
        let program = kernel.program(kernel::Entry::Search, &devices())?;
        let number = match program.arguments() {
            "x" | "l" => Number::Signed,
            "y" | "m" => Number::Unsigned,
            "d" => Number::Float,
            _ => {
                return Err(Error::input("a score is long long, unsigned long long or double")
                    .at(kernel.name()));
            }
        };
        let order = Order(number, *direction);
        let spec = KernelSpec {
            program,
            data: kernel.data().clone(),
            order,
            fingerprint: kernel.fingerprint(),
        };
        Ok(order.statement(format!("search kernel {}", kernel.name()), Spec::Kernel(spec)))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(in crate::search) struct KernelSpec {
    program: Arc<Program>,
    data: Arc<[u8]>,
    pub order: Order,
    /// Of the source, which unlike the program is the same for every pool.
    pub fingerprint: [u8; 32],
}

impl KernelSpec {
    pub fn sieve(&self, processor: &Processor) -> Result<Box<dyn Sieve>> {
        let gpu = processor.gpu()?;
        let loaded = self.program.load(gpu, &self.data, self.order.1 == Direction::Maximize)?;
        let found = gpu.card().allocate(8 + 16 * CAPACITY)?;
        loaded.stream.write(&found, 0, &[0u64])?;
        Ok(Box::new(KernelSieve { loaded, found, order: self.order }))
    }
}

struct KernelSieve {
    // Dropped first, which waits for any kernel that still uses the memory.
    loaded: Loaded,
    /// A count, which is zero between launches, then pairs of key and score.
    found: Memory,
    order: Order,
}

impl KernelSieve {
    /// How many keys passed, and as many of them as there was room for.
    fn launch(&self, keys: &Range<u128>, limit: i128) -> Result<(u64, Vec<[u64; 2]>)> {
        let (stream, maximize) = (&self.loaded.stream, self.order.1 == Direction::Maximize);
        let rest = [self.order.bits(limit), maximize.into(), self.found.address(), CAPACITY as u64];
        // SAFETY: the list has this capacity, and the read waits for the kernel.
        unsafe {
            self.loaded.launch(stream, keys.start as u64, (keys.end - keys.start) as u64, rest)?
        };
        let mut count = [0u64];
        stream.read(&self.found, 0, &mut count)?;
        let mut pairs = vec![[0; 2]; CAPACITY.min(count[0] as usize)];
        if !pairs.is_empty() {
            stream.read(&self.found, 8, &mut pairs)?;
            stream.write(&self.found, 0, &[0u64])?;
        }
        Ok((count[0], pairs))
    }
}

impl Sieve for KernelSieve {
    fn granule(&self) -> u128 {
        self.loaded.granule()
    }

    fn longest(&self) -> u128 {
        self.loaded.longest()
    }

    fn sift(&mut self, keys: Range<u128>, limit: i128, leaders: &mut Leaders) -> Result<Crowding> {
        let (count, pairs) = if self.order.is_beyond(limit) {
            Default::default()
        } else {
            self.launch(&keys, limit).map_err(Loaded::blame)?
        };
        // A kernel that works in whole blocks may go past the end.
        for [key, bits] in pairs.into_iter().filter(|[key, _]| keys.contains(&(*key).into())) {
            self.order
                .energy(bits)
                .into_iter()
                .for_each(|energy| leaders.offer(Entry { energy, key }));
        }
        Ok(Crowding::of(count as usize, CAPACITY))
    }
}

//! Finding the driver and the host's cards.

use std::ffi::{CStr, c_char};
use std::fmt;
use std::sync::{Arc, LazyLock, OnceLock};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};

use parking_lot::Mutex;

use super::gpu::Resources;
use super::{Handle, Memory, answer, check, slice::Slices};
use crate::{Error, Result};

/// CUDA 11.4 has all that gpupool calls, slices apart. cudarc panics on a missing symbol.
const OLDEST_DRIVER: i32 = 11_040;

/// A physical GPU, or a MIG instance.
pub struct Card {
    ordinal: usize,
    pub(super) device: sys::CUdevice,
    pub(super) driver_version: i32,
    pub(super) name: String,
    uuid: String,
    pub(super) pci_bus_id: String,
    pub(super) memory_bytes: u64,
    pub(super) compute_capability: (i32, i32),
    pub(super) multiprocessors: u32,
    pub(super) primary: OnceLock<Handle<sys::CUctx_st>>,
    pub(super) memory_pool: OnceLock<Option<super::memory::MemoryPool>>,
    /// Memory that other libraries have given back, and may still have work queued on.
    pub(super) returned: Mutex<Vec<Memory>>,
    pub(super) resources: Arc<Resources>,
    pub(super) slices: Slices,
}

/// The cards that this process may use, or the reason why there are none.
pub fn cards() -> Result<&'static [Card]> {
    static FOUND: LazyLock<(u32, Result<Vec<Card>>)> =
        LazyLock::new(|| (std::process::id(), discover()));
    let (process, cards) = &*FOUND;
    let cards = cards.as_deref().map_err(Error::clone)?;
    if *process != std::process::id() {
        return Err(Error::device("CUDA does not survive a fork: use the 'spawn' start method"));
    }
    Ok(cards)
}

/// Whether there is a driver that may find a card. Unlike [`cards`], this does not start it, which
/// takes a sixth of a second.
pub(crate) fn may_have_cards() -> bool {
    let are_hidden =
        std::env::var_os("CUDA_VISIBLE_DEVICES").is_some_and(|it| it.is_empty() || it == "-1");
    !are_hidden && DRIVER_VERSION.is_ok()
}

static DRIVER_VERSION: LazyLock<Result<i32>> = LazyLock::new(driver_version);

fn driver_version() -> Result<i32> {
    // SAFETY: the library is NVIDIA's, the call is in all its versions, and it writes its answer.
    let version = unsafe {
        if !sys::is_culib_present() {
            return Err(Error::device("the NVIDIA driver (libcuda) is not installed"));
        }
        answer(|version| sys::cuDriverGetVersion(version))?
    };
    if version < OLDEST_DRIVER {
        return Err(Error::device(format!(
            "the NVIDIA driver is for CUDA {}.{}, and 11.4 (driver 470) or later is needed",
            version / 1000,
            version % 1000 / 10
        )));
    }
    Ok(version)
}

fn discover() -> Result<Vec<Card>> {
    let version = DRIVER_VERSION.clone()?;
    // SAFETY: the driver is there, and the second call writes its answer.
    let count = unsafe {
        check(sys::cuInit(0))?;
        answer(|count| sys::cuDeviceGetCount(count))?
    };
    if count == 0 {
        return Err(Error::device("the NVIDIA driver reports no device"));
    }
    (0..count).map(|ordinal| Card::describe(ordinal, version)).collect()
}

/// The text that `call` writes into a buffer of the given size.
fn text(call: impl FnOnce(*mut c_char, i32) -> sys::CUresult) -> Result<String> {
    let mut buffer = [0u8; 256];
    check(call(buffer.as_mut_ptr().cast(), 255))?;
    Ok(CStr::from_bytes_until_nul(&buffer).unwrap_or_default().to_string_lossy().into())
}

fn attribute(device: sys::CUdevice, which: Attribute) -> Result<i32> {
    // SAFETY: the call writes its answer.
    unsafe { answer(|value| sys::cuDeviceGetAttribute(value, which, device)) }
}

impl Card {
    fn describe(ordinal: i32, driver_version: i32) -> Result<Self> {
        // SAFETY: each call writes its answer, and no more text than it has room for.
        unsafe {
            let device = answer(|device| sys::cuDeviceGet(device, ordinal))?;
            let name = text(|to, room| sys::cuDeviceGetName(to, room, device))?;
            let uuid = answer(|uuid| sys::cuDeviceGetUuid_v2(uuid, device))?;
            let uuid = uuid::Uuid::from_bytes(bytemuck::cast(uuid.bytes));
            Ok(Self {
                ordinal: ordinal as usize,
                device,
                driver_version,
                uuid: format!("{}-{uuid}", if name.contains(" MIG ") { "MIG" } else { "GPU" }),
                name,
                pci_bus_id: text(|to, room| sys::cuDeviceGetPCIBusId(to, room, device))?,
                memory_bytes: answer(|bytes| sys::cuDeviceTotalMem_v2(bytes, device))? as u64,
                compute_capability: (
                    attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
                    attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
                ),
                multiprocessors: attribute(
                    device,
                    Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                )? as u32,
                primary: OnceLock::new(),
                memory_pool: OnceLock::new(),
                returned: Mutex::default(),
                resources: Arc::default(),
                slices: Slices::default(),
            })
        }
    }

    /// The card's number, after `CUDA_VISIBLE_DEVICES`.
    pub fn ordinal(&self) -> usize {
        self.ordinal
    }

    /// The compute capability, as 86 for 8.6.
    pub fn architecture(&self) -> u32 {
        (10 * self.compute_capability.0 + self.compute_capability.1) as u32
    }

    /// The UUID, with its `GPU-` or `MIG-`.
    pub fn uuid(&self) -> &str {
        &self.uuid
    }

    /// All of its memory.
    pub fn memory_bytes(&self) -> u64 {
        self.memory_bytes
    }

    /// The most shared memory that one block can ask for.
    pub fn shared_bytes(&self) -> Result<u32> {
        let most = Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN;
        let usual = Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK;
        Ok(self.attribute(most)?.max(self.attribute(usual)?) as u32)
    }

    /// Whether the system ends any kernel that runs for a few seconds, as it does under a display.
    pub fn has_watchdog(&self) -> Result<bool> {
        Ok(self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT)? != 0)
    }

    pub(super) fn attribute(&self, which: Attribute) -> Result<i32> {
        attribute(self.device, which)
    }

    /// The context that PyTorch and others also use. It is kept until the process ends.
    pub(super) fn primary_context(&self) -> Result<Handle<sys::CUctx_st>> {
        if let Some(context) = self.primary.get() {
            return Ok(*context);
        }
        // SAFETY: the call writes its answer. Two threads that race get the same context.
        let context =
            unsafe { answer(|context| sys::cuDevicePrimaryCtxRetain(context, self.device))? };
        Ok(*self.primary.get_or_init(|| Handle(context)))
    }
}

impl PartialEq for Card {
    fn eq(&self, other: &Self) -> bool {
        self.ordinal == other.ordinal
    }
}

impl Eq for Card {}

impl fmt::Display for Card {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cuda:{}", self.ordinal)
    }
}

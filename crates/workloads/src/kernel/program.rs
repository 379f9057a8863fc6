//! A kernel once it is compiled, which is the form in which it travels, and once it is on a GPU.

use std::ffi::CString;
use std::sync::atomic::AtomicU64;

use gpupool_runtime::cuda::{self, Gpu, Grid, Lease, Memory, Stream};
use gpupool_runtime::{DeviceInfo, Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use super::Entry;

/// Waves of blocks in a launch whose blocks loop. Many keep the last, half-empty one short.
const WAVES: u64 = 64;

/// `code` as the driver takes it, if it is a cubin, a fat binary or PTX.
pub(super) fn image(code: &[u8]) -> Result<Option<Vec<u8>>> {
    let field = |at: usize, len: usize| {
        let bytes = code.get(at..at + len).unwrap_or(&[0xff; 4]);
        bytes.iter().rev().fold(0, |number, &byte| number << 8 | u128::from(byte))
    };
    // The driver is given no length, and reads as far as the header says.
    let end = if code.starts_with(b"\x7fELF") {
        let table = |offset, entry| field(offset, 8) + field(entry, 2) * field(entry + 2, 2);
        table(32, 54).max(table(40, 58))
    } else if code.starts_with(b"\x50\xed\x55\xba") {
        field(6, 2) + field(8, 8)
    } else {
        let text = crate::text::decode(code);
        let directive = |name| text.lines().any(|line| line.trim_start().starts_with(name));
        return Ok(
            (directive(".version ") && directive(".target ")).then(|| text.as_bytes().into())
        );
    };
    if end > code.len() as u128 {
        return Err(Error::input(format!("the binary is cut off after {} bytes", code.len())));
    }
    Ok(Some(code.into()))
}

/// A GPU's compute capability, as 86 for 8.6.
pub(super) fn architecture(device: &DeviceInfo) -> Option<u32> {
    device.compute_capability.as_ref()?.replace('.', "").parse().ok()
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Program {
    cubins: Vec<(u32, Vec<u8>)>,
    /// For any other architecture.
    general: Vec<u8>,
    /// The entry's C++ name, and the template's arguments in it.
    symbol: String,
    arguments: String,
    /// The variable that holds the launch shape.
    shape: CString,
    /// The units a second of its latest chunk in this process.
    #[serde(skip)]
    pub pace: AtomicU64,
}

impl Program {
    pub(super) fn new(entry: Entry, cubins: Vec<(u32, Vec<u8>)>, general: Vec<u8>) -> Result<Self> {
        let (prefix, declaration) = match entry {
            Entry::Search => {
                ("_Z14gpupool_search12gpupool_keysI", "gpupool_search(gpupool_keys<Score>)")
            }
            Entry::Map => ("_Z11gpupool_map12gpupool_rowsI", "gpupool_map(gpupool_rows<In, Out>)"),
        };
        let words = general.split(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_');
        let named = words.clone().filter_map(|word| word.strip_circumfix(prefix.as_bytes(), b"E"));
        let arguments = named.min_by_key(|arguments| arguments.len()).ok_or_else(|| {
            Error::input(format!("it has no `__global__ void {declaration}`, which must not be static or extern \"C\""))
        })?;
        let arguments = String::from_utf8_lossy(arguments).into_owned();
        let shapes = [format!("{}_launch", entry.name()), "gpupool_launch".into()];
        let shape =
            shapes.into_iter().find(|name| words.clone().any(|word| word == name.as_bytes()));
        let shape = shape.ok_or_else(|| {
            Error::input("it has no GPUPOOL_LAUNCH(threads, shared_bytes, units_per_block)")
        })?;
        let (symbol, shape) = (format!("{prefix}{arguments}E"), CString::new(shape));
        Ok(Self {
            symbol,
            arguments,
            shape: shape.map_err(Error::input)?,
            pace: AtomicU64::new(0),
            cubins,
            general,
        })
    }

    /// The types that the entry takes, as the C++ ABI spells them.
    pub fn arguments(&self) -> &str {
        &self.arguments
    }

    pub(super) fn image_for(&self, architecture: u32) -> &[u8] {
        self.cubins
            .iter()
            .find(|(built, _)| *built == architecture)
            .map_or(&self.general, |(_, cubin)| cubin)
    }

    /// Puts the code and its data on a GPU.
    pub fn load(&self, gpu: &Gpu, data: &[u8], maximize: bool) -> Result<Loaded> {
        let suggest = |why: Error, guess: &str| match why.kind() {
            ErrorKind::OutOfMemory => why,
            _ => why.at(guess),
        };
        let stream =
            gpu.lease(|| gpu.stream()).and_then(|stream| stream.synchronize().map(|()| stream));
        let stream = stream
            .map_err(|why| suggest(why, "if a kernel has faulted, CUDA needs a new process"))?;
        // SAFETY: the user vouches for their own code.
        let module = unsafe { gpu.load_again(self.image_for(gpu.card().architecture())) };
        let module = module.map_err(|why| {
            suggest(why, "the kernel does not load, perhaps being for another card or a later driver (NVRTC 12 needs driver 525, and 13 needs 580)")
        })?;
        // The entry in `search.cu` only minimises, and has a twin.
        let has_twin = *self.shape == *c"gpupool_search_launch";
        let symbol = if maximize && has_twin { "gpupool_maximize" } else { &self.symbol };
        let kernel = module.kernel(&CString::new(symbol).map_err(Error::input)?)?;
        let [threads, shared_bytes, units_per_block] = module.constant(&self.shape)?;
        if !(1..=1024).contains(&threads) {
            return Err(Error::input(format!(
                "GPUPOOL_LAUNCH asks for {threads} threads, and a block has 1 to 1024"
            )));
        }
        kernel
            .allow_shared(shared_bytes)
            .map_err(|why| why.at(format!("{shared_bytes} bytes of shared memory")))?;
        let memory = (!data.is_empty()).then(|| gpu.card().allocate(data.len())).transpose()?;
        memory.iter().try_for_each(|memory| stream.write(memory, 0, data))?;
        let wave = (kernel.occupancy(threads, shared_bytes)? * gpu.multiprocessors()).into();
        Ok(Loaded { stream, kernel, data: memory, threads, shared_bytes, units_per_block, wave })
    }
}

/// A user's kernel on one GPU.
pub(crate) struct Loaded {
    pub stream: Lease<Stream>,
    kernel: cuda::Kernel,
    data: Option<Memory>,
    threads: u32,
    shared_bytes: u32,
    /// Zero if blocks loop.
    units_per_block: u32,
    /// Blocks that run at once.
    wave: u64,
}

impl Loaded {
    fn block_units(&self) -> u64 {
        if self.units_per_block == 0 { self.threads } else { self.units_per_block }.into()
    }

    /// The units that fill the device once.
    pub fn granule(&self) -> u128 {
        (self.wave * self.block_units()).into()
    }

    /// The most units in one launch.
    pub fn longest(&self) -> u128 {
        u128::from(self.block_units()) << 30
    }

    /// Queues the kernel on `count` units from `first`. `rest` is its parameter's other fields.
    ///
    /// # Safety
    /// Any addresses in `rest` must be as the entry needs them, until `stream` is waited for.
    pub unsafe fn launch(
        &self,
        stream: &Stream,
        first: u64,
        count: u64,
        rest: [u64; 4],
    ) -> Result<()> {
        let most = if self.units_per_block == 0 { WAVES * self.wave } else { u64::MAX };
        let grid = Grid::new(
            count.div_ceil(self.block_units()).min(most),
            self.threads,
            self.shared_bytes,
        );
        let [a, b, c, d] = rest;
        let data = self.data.as_ref().map_or(0, Memory::address);
        // SAFETY: the caller's promise.
        unsafe { self.kernel.launch(stream, grid, [[first, count, data, a, b, c, d]]) }
    }

    /// Blames a device's failure on the kernel, so that it is not tried on the next device.
    pub fn blame(error: Error) -> Error {
        if error.kind() != ErrorKind::Device {
            return error;
        }
        Error::new(
            ErrorKind::Fault,
            format!("the kernel failed: {error}; after a fault, CUDA needs a new process"),
        )
    }
}

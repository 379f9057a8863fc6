//! Users' own CUDA code: reading it, compiling it, and loading it on a GPU.

mod cache;
mod nvrtc;
mod program;
mod source;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use gpupool_runtime::{DeviceInfo, Error, Kind, Result};
pub use nvrtc::look_in_python_path;
pub(crate) use program::{Loaded, Program};
use serde::{Deserialize, Serialize};
use source::{Source, Unit};

use crate::whole_file::read_up_to;

/// The most that a kernel's code may have, and its data.
const MAX_CODE_BYTES: usize = 64 << 20;
const MAX_DATA_BYTES: usize = 16 << 30;

/// The job that a kernel is compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Entry {
    /// It has `score`, or `gpupool_search`.
    Search,
    /// It has `map`, or `gpupool_map`.
    Map,
}

impl Entry {
    fn name(self) -> &'static str {
        match self {
            Self::Search => "gpupool_search",
            Self::Map => "gpupool_map",
        }
    }
}

/// The compiler's options.
#[derive(Clone, Debug, Default)]
pub struct Build {
    /// Macros, each `NAME` or `NAME=VALUE`.
    pub defines: Vec<String>,
    /// Where includes are looked for, after the folder of the file that has them.
    pub include_dirs: Vec<PathBuf>,
}

#[derive(Serialize)]
enum Code {
    Source(Source),
    /// PTX or a cubin.
    Compiled(Vec<u8>),
}

/// By entry and architectures.
type Programs = HashMap<(Entry, Vec<u32>), Arc<Program>>;

/// CUDA code of your own. Its includes are read when it is made. Clones share what was compiled.
#[derive(Clone)]
pub struct Kernel {
    name: String,
    code: Arc<Code>,
    programs: Arc<Mutex<Programs>>,
    data: Arc<[u8]>,
}

impl Kernel {
    /// A file of CUDA C++, PTX, or a cubin.
    pub fn read(path: impl AsRef<Path>, build: &Build) -> Result<Self> {
        let path = path.as_ref();
        Self::named(path, &read_up_to(path, MAX_CODE_BYTES)?, build)
    }

    /// CUDA C++, PTX, or a cubin. Includes are looked for in the current folder.
    pub fn new(code: impl AsRef<[u8]>, build: &Build) -> Result<Self> {
        Self::named("kernel.cu".as_ref(), code.as_ref(), build)
    }

    fn named(path: &Path, bytes: &[u8], build: &Build) -> Result<Self> {
        let code = match program::image(bytes).map_err(|why| why.in_file(path))? {
            None => Code::Source(Source::gather(path, bytes, build)?),
            Some(image) if build.defines.is_empty() => Code::Compiled(image),
            Some(_) => {
                let why = "it is already compiled, so it takes no definitions";
                return Err(Error::input(why).in_file(path));
            }
        };
        Ok(Self {
            name: path.display().to_string(),
            code: Arc::new(code),
            programs: Arc::default(),
            data: Arc::default(),
        })
    }

    /// The same code, whose `data` points at a copy of these bytes on each device.
    #[must_use]
    pub fn with_data(&self, data: impl Into<Arc<[u8]>>) -> Self {
        Self { data: data.into(), ..self.clone() }
    }

    /// The same with the bytes of a file, as they are.
    pub fn with_data_from(&self, path: &Path) -> Result<Self> {
        Ok(self.with_data(read_up_to(path, MAX_DATA_BYTES)?))
    }

    /// The cubin for a compute capability, such as 86. It needs NVRTC, but no GPU.
    /// Code that is already compiled comes back as it is.
    pub fn compile(&self, entry: Entry, architecture: u32) -> Result<Vec<u8>> {
        Ok(self.build(entry, vec![architecture])?.image_for(architecture).into())
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn data(&self) -> &Arc<[u8]> {
        &self.data
    }

    /// A hash of the source, its includes, the definitions and the data.
    pub(crate) fn fingerprint(&self) -> [u8; 32] {
        let code = blake3::hash(&gpupool_runtime::wire::encode(&*self.code));
        blake3::Hasher::new().update(code.as_bytes()).update(&self.data).finalize().into()
    }

    /// The code for every GPU among `devices`.
    pub(crate) fn program(&self, entry: Entry, devices: &[DeviceInfo]) -> Result<Arc<Program>> {
        let gpus = devices.iter().filter(|device| device.kind == Kind::Cuda);
        let mut architectures: Vec<u32> = gpus.filter_map(program::architecture).collect();
        architectures.sort_unstable();
        architectures.dedup();
        if architectures.is_empty() {
            return Err(Error::device("a CUDA kernel runs only on GPUs, and this pool has none"));
        }
        self.build(entry, architectures)
    }

    fn build(&self, entry: Entry, architectures: Vec<u32>) -> Result<Arc<Program>> {
        let mut programs = self.programs.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(program) = programs.get(&(entry, architectures.clone())) {
            return Ok(program.clone());
        }
        let program = match &*self.code {
            Code::Compiled(image) => Program::new(entry, Vec::new(), image.clone()),
            Code::Source(source) => {
                let harnessed = || compile(&source.unit(Some(entry)), entry, &architectures);
                match source.mentions(entry) {
                    false => harnessed()?,
                    true => compile(&source.unit(None), entry, &architectures)?
                        .or_else(|why| harnessed().unwrap_or(Err(why))),
                }
            }
        };
        let program = Arc::new(program.map_err(|why| why.at(&self.name))?);
        programs.insert((entry, architectures), program.clone());
        Ok(program)
    }
}

/// The outer error is the compiler's, and the inner one says what the compiled code lacks.
fn compile(unit: &Unit, entry: Entry, architectures: &[u32]) -> Result<Result<Program>> {
    let compiled = architectures.iter().map(|&architecture| cache::compile(unit, architecture));
    let compiled = compiled.collect::<Result<Vec<_>>>()?;
    // The oldest architecture's PTX serves any newer card that joins later.
    let ptx = compiled[0].ptx.clone();
    let cubins = compiled.into_iter().map(|compiled| compiled.cubin);
    Ok(Program::new(entry, architectures.iter().copied().zip(cubins).collect(), ptx))
}

//! Finding NVIDIA's run-time compiler, and calling it.

use std::collections::HashMap;
use std::env;
use std::ffi::{CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};

use gpupool_runtime::{Error, ErrorKind, Result};
use libloading::Library;
use serde::{Deserialize, Serialize};

use super::source::{PRELUDE, Unit};

/// Version 12 first: its code runs under both drivers, and on cards that 13 has dropped.
const NAMES: [&str; 2] = ["libnvrtc.so.12", "libnvrtc.so.13"];

const ADVICE: &str = "get it with `pip install nvidia-cuda-nvrtc-cu12`, or install the CUDA toolkit 12 or 13, \
                      or set GPUPOOL_NVRTC to the path of libnvrtc";

static PYTHON_PATH: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Has NVRTC looked for among the packages of the Python that this process is.
pub fn look_in_python_path(folders: Vec<PathBuf>) {
    let _ = PYTHON_PATH.set(folders);
}

/// What the compiler makes for one architecture.
#[derive(Serialize, Deserialize)]
pub(super) struct Compiled {
    pub cubin: Vec<u8>,
    pub ptx: Vec<u8>,
}

fn children(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut found: Vec<_> = entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
        .map(|entry| entry.path())
        .collect();
    found.sort();
    found
}

/// The libraries to try, in order. The last are names for the system's loader to find.
pub(super) fn candidates() -> Vec<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    if let Some(chosen) = variable("GPUPOOL_NVRTC") {
        return vec![chosen];
    }
    let on_path: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let with = |program| {
        on_path.iter().find(|folder| folder.join(program).exists())?.parent().map(PathBuf::from)
    };
    let pythons = [
        variable("VIRTUAL_ENV"),
        variable("CONDA_PREFIX"),
        with("python3"),
        variable("HOME").map(|home| home.join(".local")),
    ];
    let installed =
        pythons.iter().flatten().flat_map(|prefix| children(&prefix.join("lib"), "python3"));
    let packages =
        installed.flat_map(|python| [python.join("site-packages"), python.join("dist-packages")]);
    let packages = PYTHON_PATH.get().into_iter().flatten().cloned().chain(packages);
    let mut folders: Vec<_> = packages
        .flat_map(|site| ["nvidia/cuda_nvrtc/lib", "nvidia/cu13/lib"].map(|lib| site.join(lib)))
        .collect();
    let toolkits =
        [variable("CUDA_HOME"), variable("CUDA_PATH"), variable("CONDA_PREFIX"), with("nvcc")];
    let toolkits = toolkits.into_iter().flatten().chain(children("/usr/local".as_ref(), "cuda"));
    folders.extend(toolkits.flat_map(|toolkit| [toolkit.join("lib64"), toolkit.join("lib")]));
    let files = NAMES.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
    files.filter(|file| file.is_file()).chain(NAMES.map(PathBuf::from)).collect()
}

/// The library at `path`, which stays loaded.
fn load(path: &Path) -> Option<&'static Library> {
    static LOADED: LazyLock<Mutex<HashMap<PathBuf, Option<&'static Library>>>> =
        LazyLock::new(Mutex::default);
    let open = |path: &Path| {
        // SAFETY: the libraries are NVIDIA's, or the one that the user named.
        let library = unsafe { Library::new(path) }.ok()?;
        Some(&*Box::leak(Box::new(library)))
    };
    *LOADED.lock().unwrap_or_else(PoisonError::into_inner).entry(path.into()).or_insert_with(|| {
        // NVRTC asks the loader for this by name, which knows nothing of pip's folders.
        for builtins in
            path.parent().map_or(Vec::new(), |folder| children(folder, "libnvrtc-builtins.so."))
        {
            open(&builtins);
        }
        open(path)
    })
}

/// Calls an NVRTC function, whose status it returns.
macro_rules! call {
    ($library:expr, $name:ident($($argument:expr => $type:ty),*)) => {{
        let function = $library.get::<unsafe extern "C" fn($($type),*) -> c_int>(stringify!($name));
        if let Ok(function) = function { function($($argument),*) } else { -1 }
    }};
}

fn supports(library: &Library, architecture: u32) -> bool {
    let mut count = 0;
    // SAFETY: these are the functions' signatures, and the list has the room that was asked for.
    unsafe {
        call!(library, nvrtcGetNumSupportedArchs(&mut count => *mut c_int));
        let mut list = vec![0; count as usize];
        call!(library, nvrtcGetSupportedArchs(list.as_mut_ptr() => *mut u32));
        list.contains(&architecture)
    }
}

/// Compiles `unit` with the first NVRTC among `candidates` that knows `architecture`.
pub(super) fn compile(candidates: &[PathBuf], unit: &Unit, architecture: u32) -> Result<Compiled> {
    let mut loaded = candidates.iter().filter_map(|path| Some((path, load(path)?))).peekable();
    let missing = match loaded.peek() {
        Some(_) => format!("no NVRTC on this host compiles for sm_{architecture}"),
        None => "a kernel's source needs NVIDIA's compiler NVRTC, which was not found".into(),
    };
    let (path, library) = loaded
        .find(|(_, library)| supports(library, architecture))
        .ok_or_else(|| Error::new(ErrorKind::System, format!("{missing}: {ADVICE}")))?;
    tracing::info!(nvrtc = %path.display(), architecture, "compiling {}", unit.main.0);

    let fixed = ["--std=c++17", "--device-as-default-execution-space", "--no-source-include"];
    let mut options: Vec<String> = fixed.map(String::from).into();
    options.push(format!("--gpu-architecture=sm_{architecture}"));
    options.push(format!("--pre-include={PRELUDE}"));
    // CUDA's own headers, such as cuda_fp16.h, lie beside the library.
    let root = path.ancestors().nth(2).filter(|_| path.is_absolute());
    let headers = root.into_iter().flat_map(|root| {
        ["include", "include/cccl", "../cuda_runtime/include"].map(|folder| root.join(folder))
    });
    options.extend(
        headers.filter(|folder| folder.is_dir()).map(|folder| format!("-I{}", folder.display())),
    );
    run(library, unit, &options)
}

fn run(library: &Library, unit: &Unit, options: &[String]) -> Result<Compiled> {
    let strings = |texts: &mut dyn Iterator<Item = &String>| {
        let owned = texts
            .map(|text| CString::new(&**text).map_err(Error::input))
            .collect::<Result<Vec<_>>>()?;
        let pointers: Vec<*const c_char> = owned.iter().map(|text| text.as_ptr()).collect();
        Ok::<_, Error>((owned, pointers))
    };
    let files = || [&unit.main].into_iter().chain(&unit.headers);
    let (_names, names) = strings(&mut files().map(|(name, _)| name))?;
    let (_texts, texts) = strings(&mut files().map(|(_, text)| text))?;
    let (_options, options) = strings(&mut options.iter())?;
    let mut program: *mut c_void = std::ptr::null_mut();
    macro_rules! fetch {
        ($size:ident, $bytes:ident) => {{
            let mut size = 0;
            call!(library, $size(program => *mut c_void, &mut size => *mut usize));
            let mut bytes = vec![0u8; size];
            call!(library, $bytes(program => *mut c_void, bytes.as_mut_ptr() => *mut u8));
            bytes
        }};
    }
    // SAFETY: these are the functions' signatures, the strings outlive the calls, and each buffer
    // has the size that was asked for.
    let (status, log, compiled) = unsafe {
        call!(library, nvrtcCreateProgram(
            &mut program => *mut *mut c_void, texts[0] => *const c_char, names[0] => *const c_char,
            unit.headers.len() as c_int => c_int,
            texts[1..].as_ptr() => *const *const c_char, names[1..].as_ptr() => *const *const c_char
        ));
        let status = call!(library, nvrtcCompileProgram(
            program => *mut c_void, options.len() as c_int => c_int, options.as_ptr() => *const *const c_char
        ));
        let log = fetch!(nvrtcGetProgramLogSize, nvrtcGetProgramLog);
        let compiled = (status == 0).then(|| Compiled {
            cubin: fetch!(nvrtcGetCUBINSize, nvrtcGetCUBIN),
            ptx: fetch!(nvrtcGetPTXSize, nvrtcGetPTX),
        });
        call!(library, nvrtcDestroyProgram(&mut program => *mut *mut c_void));
        (status, log, compiled)
    };
    compiled.ok_or_else(|| {
        let log = String::from_utf8_lossy(&log);
        let hint = match log.contains("open source file \"cuda") {
            true => "\nCUDA's headers come with `pip install nvidia-cuda-runtime-cu12`",
            false => "",
        };
        Error::input(format!(
            "it does not compile (NVRTC status {status}):\n{}{hint}",
            log.trim_end_matches(['\0', '\n'])
        ))
        .at(&unit.main.0)
    })
}

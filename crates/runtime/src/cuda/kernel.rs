//! Loading PTX, and launching its kernels.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::ptr::null_mut;
use std::sync::Arc;

use bytemuck::Pod;
use cudarc::driver::sys;
use parking_lot::Mutex;

use super::gpu::Context;
use super::{Gpu, Handle, Stream, answer, check};
use crate::{Error, Result};

/// Compiled code in one context.
pub struct Module {
    context: Context,
    handle: Handle<sys::CUmod_st>,
    constants: Mutex<HashMap<CString, [u32; 3]>>,
}

impl Module {
    /// The entry point `name`.
    pub fn kernel(self: &Arc<Self>, name: &CStr) -> Result<Kernel> {
        // SAFETY: the module is loaded, and the call writes its answer.
        let find =
            || unsafe { answer(|to| sys::cuModuleGetFunction(to, self.handle.0, name.as_ptr())) };
        Ok(Kernel { handle: Handle(self.context.with(find)?), module: self.clone() })
    }

    /// The three words of the variable `name`, as they were when it was first asked for.
    pub fn constant(&self, name: &CStr) -> Result<[u32; 3]> {
        if let Some(value) = self.constants.lock().get(name) {
            return Ok(*value);
        }
        let (mut address, mut bytes, mut value) = (0, 0, [0; 3]);
        // SAFETY: the module is loaded, and no more is copied than both sides have.
        self.context.with(|| unsafe {
            check(sys::cuModuleGetGlobal_v2(
                &mut address,
                &mut bytes,
                self.handle.0,
                name.as_ptr(),
            ))?;
            check(sys::cuMemcpyDtoH_v2(
                (&raw mut value).cast(),
                address,
                bytes.min(size_of_val(&value)),
            ))
        })?;
        self.constants.lock().insert(name.into(), value);
        Ok(value)
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: every kernel holds its module, so none is left.
        let _ = self.context.with(|| check(unsafe { sys::cuModuleUnload(self.handle.0) }));
    }
}

/// An entry point, for the device that loaded it.
#[derive(Clone)]
pub struct Kernel {
    module: Arc<Module>,
    handle: Handle<sys::CUfunc_st>,
}

/// The shape of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    /// Blocks, fewer than 2^31.
    pub blocks: u64,
    /// Threads in a block.
    pub threads: u32,
    /// Shared memory for a block.
    pub shared_bytes: u32,
}

impl Grid {
    /// A launch of this shape.
    pub fn new(blocks: u64, threads: u32, shared_bytes: u32) -> Self {
        Self { blocks, threads, shared_bytes }
    }
}

impl Gpu {
    /// Loads PTX or a cubin.
    ///
    /// # Safety
    /// The driver trusts a cubin's own sizes, so it must be well formed.
    pub unsafe fn load(&self, code: &[u8]) -> Result<Arc<Module>> {
        // PTX ends at a zero.
        let (context, code) = (self.context()?, [code, &[0]].concat());
        // SAFETY: the caller's promise, and the call writes its answer.
        let handle = context
            .with(|| unsafe { answer(|to| sys::cuModuleLoadData(to, code.as_ptr().cast())) })?;
        Ok(Arc::new(Module { context, handle: Handle(handle), constants: Mutex::default() }))
    }

    /// As [`Gpu::load`], but it reuses a recent module of the same code that nothing else holds.
    /// That one's variables are as its last user left them.
    ///
    /// # Safety
    /// As for [`Gpu::load`].
    pub unsafe fn load_again(&self, code: &[u8]) -> Result<Arc<Module>> {
        const KEPT: usize = 4;
        let idle = |(kept, module): &&(Vec<u8>, Arc<Module>)| {
            Arc::strong_count(module) == 1 && kept == code
        };
        if let Some((_, module)) = self.resources.recent.lock().iter().find(idle) {
            return Ok(module.clone());
        }
        // SAFETY: the caller's promise.
        let module = unsafe { self.load(code)? };
        let mut recent = self.resources.recent.lock();
        recent.push((code.into(), module.clone()));
        let oldest = (recent.len() > KEPT).then(|| recent.remove(0));
        // Unloading waits for the GPU, so it comes after the lock is released.
        drop((recent, oldest));
        Ok(module)
    }

    /// The entry point `name`. The driver compiles `ptx` the first time.
    pub fn kernel(&self, ptx: &'static str, name: &CStr) -> Result<Kernel> {
        match self.resources.modules.lock().entry(ptx.as_ptr() as usize) {
            std::collections::hash_map::Entry::Occupied(loaded) => loaded.get().kernel(name),
            // SAFETY: the driver checks PTX.
            vacant => vacant.or_insert(unsafe { self.load(ptx.as_bytes())? }).kernel(name),
        }
    }
}

impl Kernel {
    /// Lets launches have this much shared memory, which above 48 KiB must be asked for.
    pub fn allow_shared(&self, bytes: u32) -> Result<()> {
        let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the kernel is loaded.
        self.module
            .context
            .with(|| check(unsafe { sys::cuFuncSetAttribute(self.handle.0, limit, bytes as i32) }))
    }

    /// How many blocks of this shape one multiprocessor runs at once.
    pub fn occupancy(&self, threads: u32, shared_bytes: u32) -> Result<u32> {
        // SAFETY: the kernel is loaded, and the call writes its answer.
        let blocks = self.module.context.with(|| unsafe {
            answer(|to| {
                sys::cuOccupancyMaxActiveBlocksPerMultiprocessor(
                    to,
                    self.handle.0,
                    threads as i32,
                    shared_bytes as usize,
                )
            })
        })?;
        Ok(blocks.max(1) as u32)
    }

    /// Queues the kernel on a stream of the device that loaded it.
    ///
    /// # Safety
    /// `arguments` must start with the kernel's parameters, in order, and the memory that they
    /// point to must stay allocated, and unused by others, until the kernel has finished.
    pub unsafe fn launch<T: Pod, const N: usize>(
        &self,
        stream: &Stream,
        grid: Grid,
        mut arguments: [T; N],
    ) -> Result<()> {
        let Grid { blocks, threads, shared_bytes: shared } = grid;
        let blocks = i32::try_from(blocks).map_err(|_| Error::device("too many blocks"))? as u32;
        let mut pointers = arguments.each_mut().map(|argument| std::ptr::from_mut(argument).cast());
        let (kernel, arguments) = (self.handle.0, pointers.as_mut_ptr());
        // SAFETY: the caller's promise. The driver copies the arguments before it returns.
        stream.call(|stream| unsafe {
            sys::cuLaunchKernel(
                kernel,
                blocks,
                1,
                1,
                threads,
                1,
                1,
                shared,
                stream,
                arguments,
                null_mut(),
            )
        })
    }
}

//! Loading PTX, and launching its kernels.

use std::ffi::{CStr, CString};
use std::ptr::null_mut;
use std::sync::Arc;

use bytemuck::Pod;
use cudarc::driver::sys;

use super::gpu::Context;
use super::{Gpu, Handle, Stream, answer, check};
use crate::{Error, Result};

/// Compiled code in one context.
pub(super) struct Module {
    context: Context,
    handle: Handle<sys::CUmod_st>,
}

impl Module {
    fn load(context: Context, ptx: &str) -> Result<Self> {
        let ptx = CString::new(ptx).map_err(Error::device)?;
        // SAFETY: PTX is a C string, and the call writes its answer.
        let load = || unsafe { answer(|to| sys::cuModuleLoadData(to, ptx.as_ptr().cast())) };
        Ok(Self { context, handle: Handle(context.with(load)?) })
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
    /// Shared memory for a block, up to 48 KiB.
    pub shared_bytes: u32,
}

impl Grid {
    /// A launch of this shape.
    pub fn new(blocks: u64, threads: u32, shared_bytes: u32) -> Self {
        Self { blocks, threads, shared_bytes }
    }
}

impl Gpu {
    /// The entry point `name`. The driver compiles `ptx` the first time.
    pub fn kernel(&self, ptx: &'static str, name: &CStr) -> Result<Kernel> {
        let module = match self.resources.modules.lock().entry(ptx.as_ptr() as usize) {
            std::collections::hash_map::Entry::Occupied(loaded) => loaded.get().clone(),
            vacant => vacant.or_insert(Arc::new(Module::load(self.context()?, ptx)?)).clone(),
        };
        // SAFETY: the module is loaded, and the call writes its answer.
        let find =
            || unsafe { answer(|to| sys::cuModuleGetFunction(to, module.handle.0, name.as_ptr())) };
        Ok(Kernel { handle: Handle(module.context.with(find)?), module })
    }
}

impl Kernel {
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

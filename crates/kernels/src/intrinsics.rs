//! The GPU's thread indices, barriers and shared memory.

use core::arch::{asm, global_asm, nvptx};

use bytemuck::Pod;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: a trap ends the kernel, and the host sees an error.
    unsafe { nvptx::trap() }
}

macro_rules! special_register {
    ($(#[$doc:meta])* $name:ident, $read:ident) => {
        $(#[$doc])*
        #[inline(always)]
        pub fn $name() -> u32 {
            // SAFETY: reading a special register has no effect.
            unsafe { nvptx::$read() as u32 }
        }
    };
}
special_register!(/** This thread's index in its block. */ thread, _thread_idx_x);
special_register!(/** Threads in a block. */ threads, _block_dim_x);
special_register!(/** This block's index in the grid. */ block, _block_idx_x);

/// Waits for the whole block, and orders its shared memory accesses.
#[inline(always)]
pub fn barrier() {
    // SAFETY: every kernel reaches its barriers with all of a block's threads.
    unsafe { nvptx::_syncthreads() }
}

global_asm!(".extern .shared .align 16 .b8 block_memory[];");

/// A place in the block's shared memory, whose size the launch sets.
///
/// A Rust pointer would give generic loads, which are slower. The hardware checks the bounds.
#[derive(Clone, Copy)]
pub struct Shared(u32);

impl Shared {
    #[inline(always)]
    pub fn start() -> Self {
        let address;
        // SAFETY: this only takes an address.
        unsafe {
            asm!("mov.u32 {}, block_memory;", out(reg32) address, options(pure, nomem, nostack));
        }
        Self(address)
    }

    /// The place `bytes` further on.
    #[inline(always)]
    pub fn offset(self, bytes: u32) -> Self {
        Self(self.0 + bytes)
    }

    /// Reads a value whose size and place are multiples of 16 bytes.
    #[inline(always)]
    pub fn load<T: Pod>(self) -> T {
        let mut value = T::zeroed();
        let quads: &mut [[u32; 4]] = bytemuck::cast_slice_mut(core::slice::from_mut(&mut value));
        for (index, [a, b, c, d]) in quads.iter_mut().enumerate() {
            // SAFETY: no Rust reference points into shared memory, and any bits make a `Pod`.
            unsafe {
                asm!(
                    "ld.shared.v4.b32 {{{}, {}, {}, {}}}, [{}];",
                    out(reg32) *a, out(reg32) *b, out(reg32) *c, out(reg32) *d,
                    in(reg32) self.0 + 16 * index as u32,
                    options(nostack),
                );
            }
        }
        value
    }

    /// Writes a value whose size and place are multiples of 16 bytes.
    #[inline(always)]
    pub fn store<T: Pod>(self, value: T) {
        let quads: &[[u32; 4]] = bytemuck::cast_slice(core::slice::from_ref(&value));
        for (index, &[a, b, c, d]) in quads.iter().enumerate() {
            // SAFETY: no Rust reference points into shared memory.
            unsafe {
                asm!(
                    "st.shared.v4.b32 [{}], {{{}, {}, {}, {}}};",
                    in(reg32) self.0 + 16 * index as u32,
                    in(reg32) a, in(reg32) b, in(reg32) c, in(reg32) d,
                    options(nostack),
                );
            }
        }
    }
}

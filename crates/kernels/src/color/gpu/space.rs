//! The two memories in which a board may lie.

use bytemuck::Pod;

use crate::intrinsics::{Global, Shared};

/// A place in a memory. Sizes and alignments are as for [`Shared`].
pub(super) trait Space: Copy {
    /// The batches of a vertex's counters that are loaded together. More of them hide a longer wait.
    const BATCHES: u32;

    fn at(self, bytes: u32) -> Self;
    fn get<T: Pod>(self) -> T;
    fn set<T: Pod>(self, value: T);
    fn byte(self) -> u32;
    fn set_byte(self, value: u32);
}

impl Space for Shared {
    const BATCHES: u32 = 1;

    #[inline(always)]
    fn at(self, bytes: u32) -> Self {
        self.offset(bytes)
    }

    #[inline(always)]
    fn get<T: Pod>(self) -> T {
        self.load()
    }

    #[inline(always)]
    fn set<T: Pod>(self, value: T) {
        self.store(value);
    }

    #[inline(always)]
    fn byte(self) -> u32 {
        self.load_byte()
    }

    #[inline(always)]
    fn set_byte(self, value: u32) {
        self.store_byte(value);
    }
}

/// The board's layout keeps every access inside the scratch that the host allocated.
impl Space for *mut u8 {
    const BATCHES: u32 = 3;

    #[inline(always)]
    fn at(self, bytes: u32) -> Self {
        self.wrapping_add(bytes as usize)
    }

    #[inline(always)]
    fn get<T: Pod>(self) -> T {
        // SAFETY: see above.
        unsafe { Global::at(self as u64) }.get(0)
    }

    #[inline(always)]
    fn set<T: Pod>(self, value: T) {
        // SAFETY: see above.
        unsafe { Global::at(self as u64) }.set(0, value);
    }

    #[inline(always)]
    fn byte(self) -> u32 {
        // SAFETY: see above.
        unsafe { self.read() }.into()
    }

    #[inline(always)]
    fn set_byte(self, value: u32) {
        // SAFETY: see above.
        unsafe { self.write(value as u8) }
    }
}

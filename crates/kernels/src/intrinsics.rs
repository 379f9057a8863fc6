//! The GPU's thread indices, barriers, memories and arithmetic.

use core::arch::{asm, global_asm, nvptx};
use core::marker::PhantomData;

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
special_register!(
    /** This thread's index in its block. */
    thread,
    _thread_idx_x
);
special_register!(
    /** Threads in a block. */
    threads,
    _block_dim_x
);
special_register!(
    /** This block's index in the grid. */
    block,
    _block_idx_x
);
special_register!(
    /** Blocks in the grid. */
    blocks,
    _grid_dim_x
);

/// This thread's index in the grid.
#[inline(always)]
pub fn global_thread() -> u64 {
    u64::from(block()) * u64::from(threads()) + u64::from(thread())
}

/// Waits for the whole block, and orders its shared memory accesses.
#[inline(always)]
pub fn barrier() {
    // SAFETY: every kernel reaches its barriers with all of a block's threads.
    unsafe { nvptx::_syncthreads() }
}

/// The same for `threads` threads of whole warps, at a barrier whose `number` is from 1 to 15.
#[inline(always)]
pub fn barrier_of(number: u32, threads: u32) {
    // SAFETY: every kernel reaches such a barrier with that many threads.
    unsafe { asm!("barrier.sync {}, {};", in(reg32) number, in(reg32) threads, options(nostack)) }
}

/// The same for a warp.
#[inline(always)]
pub fn sync_warp() {
    // SAFETY: the whole warp is here.
    unsafe { asm!("bar.warp.sync -1;", options(nostack)) }
}

/// The value of the thread whose index is this one's XOR `distance`. The whole warp must call it.
#[inline(always)]
pub fn trade(value: u32, distance: u32) -> u32 {
    let other;
    // SAFETY: the whole warp is here.
    unsafe {
        asm!("shfl.sync.bfly.b32 {}, {}, {}, 31, -1;", out(reg32) other, in(reg32) value, in(reg32) distance, options(nostack));
    }
    other
}

macro_rules! warp_reduction {
    ($(#[$doc:meta])* $name:ident, $operation:literal) => {
        $(#[$doc])* ///
        /// The whole warp must call it.
        #[inline(always)]
        pub fn $name(mut value: u32) -> u32 {
            // SAFETY: the whole warp is here.
            unsafe {
                asm!(
                    "{{ .reg .b32 all, other; mov.b32 all, {0};",
                    shuffles!($operation),
                    "mov.b32 {0}, all; }}",
                    inout(reg32) value, options(nostack),
                );
            }
            value
        }
    };
}
warp_reduction!(
    /** The least of the warp's values. */
    warp_min,
    "min"
);
warp_reduction!(
    /** The sum of the warp's values. */
    warp_sum,
    "add"
);

/// A bit for each thread of the warp that says yes. The whole warp must call it.
#[inline(always)]
pub fn ballot(yes: bool) -> u32 {
    let lanes;
    // SAFETY: the whole warp is here.
    unsafe {
        asm!("{{ .reg .pred p; setp.ne.u32 p, {1}, 0; vote.sync.ballot.b32 {0}, p, -1; }}", out(reg32) lanes, in(reg32) u32::from(yes), options(nostack));
    }
    lanes
}

/// The card's clock.
#[inline(always)]
pub fn nanoseconds() -> u64 {
    let now;
    // SAFETY: reading a special register has no effect.
    unsafe { asm!("mov.u64 {}, %globaltimer;", out(reg64) now, options(nomem, nostack)) };
    now
}

macro_rules! arithmetic {
    ($name:ident($($operand:ident),*): $type:ty, $class:ident, $instruction:literal) => {
        #[doc = concat!("`", $instruction, "`")]
        #[inline(always)]
        pub fn $name($($operand: $type),*) -> $type {
            let result;
            // SAFETY: arithmetic on registers has no other effect.
            unsafe { asm!($instruction, out($class) result, $(in($class) $operand,)* options(pure, nomem, nostack)) };
            result
        }
    };
}
arithmetic!(fmaf(a, b, c): f32, reg32, "fma.rn.f32 {}, {}, {}, {};");
arithmetic!(fma(a, b, c): f64, reg64, "fma.rn.f64 {}, {}, {}, {};");
arithmetic!(sqrt(a): f64, reg64, "sqrt.rn.f64 {}, {};");

/// Joins the values of each `group` of neighbouring threads, and gives all of them the result.
///
/// The whole block must call it. `group` is a power of two, and above 32 it needs 8 bytes of shared
/// memory for each warp. `join` must be commutative; the order is the same each time.
#[inline(always)]
pub fn reduce(group: u32, mut value: f64, join: impl Fn(f64, f64) -> f64) -> f64 {
    let mut distance = 1;
    while distance < group.min(32) {
        let other = bytemuck::cast::<f64, [u32; 2]>(value).map(|half| trade(half, distance));
        (value, distance) = (join(value, bytemuck::cast(other)), 2 * distance);
    }
    if group <= 32 {
        return value;
    }
    let slot = |warp: u32| Shared::start().offset(8 * warp);
    barrier();
    if thread() % 32 == 0 {
        slot(thread() / 32).store(value);
    }
    barrier();
    let first = (thread() & !(group - 1)) / 32;
    (first + 1..first + group / 32)
        .fold(slot(first).load(), |total, warp| join(total, slot(warp).load()))
}

/// Moves `value` to or from `address` in one state space, as 4 or 8 bytes or in pieces of 16.
macro_rules! access {
    (load $space:literal, $class:ident $address:expr) => {{
        let mut value = T::zeroed();
        match bytemuck::cast_slice_mut::<T, u32>(core::slice::from_mut(&mut value)) {
            [a] => asm!(concat!("ld.", $space, ".b32 {}, [{}];"), out(reg32) *a, in($class) $address, options(nostack)),
            [a, b] => asm!(
                concat!("ld.", $space, ".v2.b32 {{{}, {}}}, [{}];"),
                out(reg32) *a, out(reg32) *b, in($class) $address, options(nostack),
            ),
            words => {
                let mut address = $address;
                for [a, b, c, d] in words.as_chunks_mut().0 {
                    asm!(
                        concat!("ld.", $space, ".v4.b32 {{{}, {}, {}, {}}}, [{}];"),
                        out(reg32) *a, out(reg32) *b, out(reg32) *c, out(reg32) *d,
                        in($class) address, options(nostack),
                    );
                    address += 16;
                }
            }
        }
        value
    }};
    (store $space:literal, $class:ident $address:expr, $value:expr) => {
        match bytemuck::cast_slice::<T, u32>(core::slice::from_ref(&$value)) {
            &[a] => asm!(concat!("st.", $space, ".b32 [{}], {};"), in($class) $address, in(reg32) a, options(nostack)),
            &[a, b] => asm!(
                concat!("st.", $space, ".v2.b32 [{}], {{{}, {}}};"),
                in($class) $address, in(reg32) a, in(reg32) b, options(nostack),
            ),
            words => {
                let mut address = $address;
                for &[a, b, c, d] in words.as_chunks().0 {
                    asm!(
                        concat!("st.", $space, ".v4.b32 [{}], {{{}, {}, {}, {}}};"),
                        in($class) address, in(reg32) a, in(reg32) b, in(reg32) c, in(reg32) d,
                        options(nostack),
                    );
                    address += 16;
                }
            }
        }
    };
}

global_asm!(".extern .shared .align 16 .b8 block_memory[];");

/// A place in the block's shared memory, whose size the launch sets.
///
/// A Rust pointer would give generic loads, which are slower. The hardware checks the bounds.
/// A value has 4 or 8 bytes or a multiple of 16, and lies at a multiple of its size or of 16.
#[derive(Clone, Copy)]
pub struct Shared(u32);

impl Shared {
    #[inline(always)]
    pub fn start() -> Self {
        let address;
        // SAFETY: this only takes an address.
        unsafe {
            asm!("mov.u32 {}, block_memory;", out(reg32) address, options(pure, nomem, nostack))
        };
        Self(address)
    }

    /// The place `bytes` further on.
    #[inline(always)]
    pub fn offset(self, bytes: u32) -> Self {
        Self(self.0 + bytes)
    }

    #[inline(always)]
    pub fn load<T: Pod>(self) -> T {
        // SAFETY: no Rust reference points into shared memory, and any bits make a `Pod`.
        unsafe { access!(load "shared", reg32 self.0) }
    }

    #[inline(always)]
    pub fn store<T: Pod>(self, value: T) {
        // SAFETY: no Rust reference points into shared memory.
        unsafe { access!(store "shared", reg32 self.0, value) }
    }

    /// A load that the assembler keeps in its place among the others of its kind.
    #[inline(always)]
    pub fn load_in_order<T: Pod>(self) -> T {
        // SAFETY: as for `load`.
        unsafe { access!(load "volatile.shared", reg32 self.0) }
    }

    /// The same for a store.
    #[inline(always)]
    pub fn store_in_order<T: Pod>(self, value: T) {
        // SAFETY: as for `store`.
        unsafe { access!(store "volatile.shared", reg32 self.0, value) }
    }

    #[inline(always)]
    pub fn load_byte(self) -> u32 {
        let byte;
        // SAFETY: no Rust reference points into shared memory.
        unsafe {
            asm!("ld.shared.u8 {}, [{}];", out(reg32) byte, in(reg32) self.0, options(nostack))
        };
        byte
    }

    #[inline(always)]
    pub fn store_byte(self, byte: u32) {
        // SAFETY: as above.
        unsafe {
            asm!("st.shared.u8 [{}], {};", in(reg32) self.0, in(reg32) byte, options(nostack))
        }
    }
}

/// An array in the card's memory, whose elements are moved whole. Their sizes are as for [`Shared`].
#[derive(Clone, Copy)]
pub struct Global<T>(u64, PhantomData<T>);

impl<T: Pod> Global<T> {
    /// # Safety
    /// Every element that is used must be allocated and aligned.
    #[inline(always)]
    pub unsafe fn at(address: u64) -> Self {
        Self(address, PhantomData)
    }

    /// The elements from `index` on.
    #[inline(always)]
    pub fn from(self, index: u64) -> Self {
        Self(self.0 + index * size_of::<T>() as u64, PhantomData)
    }

    #[inline(always)]
    pub fn get(self, index: u64) -> T {
        // SAFETY: the promise of `at`.
        unsafe { access!(load "global", reg64 self.from(index).0) }
    }

    #[inline(always)]
    pub fn set(self, index: u64, value: T) {
        // SAFETY: the promise of `at`.
        unsafe { access!(store "global", reg64 self.from(index).0, value) }
    }
}

impl<T: Pod> Global<T> {
    /// The same memory as an array of another type.
    #[inline(always)]
    pub fn cast<U>(self) -> Global<U> {
        Global(self.0, PhantomData)
    }

    /// An element if it is `wanted`, and zeros if not.
    #[inline(always)]
    pub fn get_if(self, wanted: bool, index: u64) -> T {
        let element = self.from(index);
        if wanted { element.get(0) } else { T::zeroed() }
    }

    /// Writes an element if it is `wanted`, and has the cache drop it before anything else.
    #[inline(always)]
    pub fn send_if(self, wanted: bool, index: u64, value: T) {
        let element = self.from(index);
        if wanted {
            // SAFETY: the promise of `at`.
            unsafe { access!(store "global.cs", reg64 element.0, value) }
        }
    }
}

impl Global<u64> {
    /// Reads a word that another block of this launch may have published.
    #[inline(always)]
    pub fn watch(self, index: u64) -> u64 {
        // SAFETY: the promise of `at`. On a GPU a volatile word is a relaxed atomic.
        unsafe { (self.from(index).0 as *const u64).read_volatile() }
    }

    /// Writes a word for other blocks of this launch to watch.
    #[inline(always)]
    pub fn publish(self, index: u64, value: u64) {
        // SAFETY: as above.
        unsafe { (self.from(index).0 as *mut u64).write_volatile(value) }
    }
}

/// Reports a bad row.
///
/// # Safety
/// `alarm` must be the address that the runtime gave for the piece.
#[inline(always)]
pub unsafe fn raise_alarm(alarm: u64, row: u64) {
    use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
    // SAFETY: the caller's promise.
    unsafe {
        let (lowest, flag) =
            (AtomicU64::from_ptr(alarm as *mut u64), *((alarm + 8) as *const *mut u32));
        if lowest.fetch_min(row, Relaxed) == u64::MAX {
            flag.write_volatile(1);
        }
    }
}

impl Shared {
    /// Adds one to a counter that other threads may add to.
    #[inline(always)]
    pub fn tally(self) {
        // SAFETY: no Rust reference points into shared memory.
        unsafe { asm!("red.shared.add.u32 [{}], 1;", in(reg32) self.0, options(nostack)) }
    }
}

impl Global<u32> {
    /// Adds to a counter that all blocks share, and returns what it was.
    #[inline(always)]
    pub fn add(self, index: u64, amount: u32) -> u32 {
        let before;
        // SAFETY: the promise of `at`.
        unsafe {
            asm!("atom.global.add.u32 {}, [{}], {};", out(reg32) before, in(reg64) self.from(index).0, in(reg32) amount, options(nostack))
        };
        before
    }
}

impl<T: Pod> Global<T> {
    /// Starts to bring an element's line into the card's cache.
    #[inline(always)]
    pub fn prefetch(self, index: u64) {
        // SAFETY: the promise of `at`.
        unsafe { asm!("prefetch.global.L2 [{}];", in(reg64) self.from(index).0, options(nostack)) }
    }
}

/// A bit for each thread of the warp whose `value` agrees with this one's in the bit `mask`. The
/// whole warp must call it.
#[inline(always)]
pub fn agreeing(value: u32, mask: u32) -> u32 {
    let lanes;
    // SAFETY: the whole warp is here.
    unsafe {
        asm!(
            "{{ .reg .pred p; and.b32 {0}, {1}, {2}; setp.ne.u32 p, {0}, 0; vote.sync.ballot.b32 {0}, p, -1; @!p not.b32 {0}, {0}; }}",
            out(reg32) lanes, in(reg32) value, in(reg32) mask, options(nostack),
        );
    }
    lanes
}

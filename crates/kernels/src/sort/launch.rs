//! What the host and the GPU's kernels agree on.

use bytemuck::{Pod, Zeroable};

/// The values of a digit, which is a byte.
pub const DIGITS: u32 = 256;

/// Threads in a block of the census.
pub const CENSUS_THREADS: u32 = 1024;

/// The keys that each of them reads at once.
pub const CENSUS_KEYS: usize = 16;

/// The keys that each thread of a pass holds.
pub const fn thread_keys(key_bytes: usize, indexed: bool) -> usize {
    match (key_bytes, indexed) {
        (4, false) => 32,
        (8, true) => 12,
        _ => 16,
    }
}

/// The shared memory of a pass, before its warps' counters: a place for each digit, and a few sums.
pub const FIXED_BYTES: u32 = 4 * DIGITS + 64;

/// All the shared memory of a pass.
pub const fn pass_bytes(key_bytes: usize, indexed: bool, threads: u32) -> u32 {
    let item = key_bytes + if indexed { 4 } else { 0 };
    FIXED_BYTES
        + threads / 32 * 4 * DIGITS
        + threads * (item * thread_keys(key_bytes, indexed)) as u32
}

/// What a sort's kernels tell each other and the host. It starts as zeros.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Ledger {
    /// For each byte of the keys' order, how many keys have each value.
    pub counts: [[u32; DIGITS as usize]; 8],
    /// The tiles that each pass has started.
    pub tickets: [u32; 8],
}

/// The parameters of the kernel that counts every digit of every key.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Census {
    /// The keys.
    pub keys: u64,
    /// The [`Ledger`].
    pub ledger: u64,
    /// The number of keys, at most 2^31.
    pub count: u32,
    /// 1 for floats and signed integers.
    pub signed: u32,
    /// A block has this many copies of each counter, a power of two up to 32.
    pub copies: u32,
    /// Padding.
    pub unused: u32,
}

/// The parameters of the kernel that sorts by one digit.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Pass {
    /// The keys.
    pub keys: u64,
    /// Where they go, or 0 in the last pass of an argsort, which writes 64-bit indices alone.
    pub keys_out: u64,
    /// Their 32-bit indices, or 0 in the first pass.
    pub indices: u64,
    /// Where those go.
    pub indices_out: u64,
    /// What the last pass writes in place of each index, or 0.
    pub labels: u64,
    /// The [`Ledger`].
    pub ledger: u64,
    /// A word for each digit of each tile, and of one more. They are zeros before the first pass.
    pub chain: u64,
    /// The number of keys, at most 2^31.
    pub count: u32,
    /// 1 for floats and signed integers.
    pub signed: u32,
    /// Which byte of the order is the digit. It rises from pass to pass.
    pub byte: u32,
    /// A block prefetches the keys that lie this far after its own.
    pub ahead: u32,
}

//! How much memory the host has, or the container if that is less.

/// The host's memory in bytes, as it was when it was read.
#[derive(Clone, Copy, Debug)]
pub struct Ram {
    /// All of it.
    pub installed: u64,
    /// What can still be had, swap included.
    pub free: u64,
}

impl Ram {
    /// Nothing where the system does not say, as without `/proc`.
    pub fn read() -> Option<Self> {
        let mut system = sysinfo::System::new().ok()?;
        system.refresh_memory();
        let mut ram = Self {
            installed: system.total_memory(),
            free: system.available_memory() + system.free_swap(),
        };
        if let Some(container) = system.cgroup_limits() {
            ram.installed = container.total_memory;
            ram.free = ram.free.min(container.total_memory.saturating_sub(container.rss));
        }
        (ram.installed > 0).then_some(ram)
    }
}

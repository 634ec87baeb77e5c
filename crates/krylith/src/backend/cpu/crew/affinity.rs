//! The cores that a thread may run on.
//!
//! Helpers start late, perhaps after a runtime such as OpenMP has pinned their caller to one core. They must not inherit that.

#[derive(Clone, Copy)]
pub(crate) struct Affinity(#[cfg(target_os = "linux")] rustix::thread::CpuSet);

#[cfg(target_os = "linux")]
impl Affinity {
    pub fn of_this_thread() -> Option<Self> {
        rustix::thread::sched_getaffinity(None).ok().map(Affinity)
    }

    pub fn bound_cores() -> Option<usize> {
        Self::of_this_thread().map(|own| own.0.count() as usize)
    }

    /// If the system refuses, the thread stays where it is.
    pub(super) fn adopt(&self) {
        _ = rustix::thread::sched_setaffinity(None, &self.0);
    }
}

/// On Windows a new thread gets the cores of the process, not of its parent. macOS does not pin threads.
#[cfg(not(target_os = "linux"))]
impl Affinity {
    pub fn of_this_thread() -> Option<Self> {
        None
    }

    pub fn bound_cores() -> Option<usize> {
        None
    }

    pub(super) fn adopt(&self) {}
}

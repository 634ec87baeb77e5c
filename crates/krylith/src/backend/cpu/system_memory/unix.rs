//! Memory on Linux and macOS. The files that are read exist on Linux only.

use std::fs::File;
use std::io::Read;
use std::sync::OnceLock;

fn limit(resource: libc::c_int) -> Option<usize> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: it writes only to `limit`.
    unsafe { libc::getrlimit(resource as _, &mut limit) };
    (limit.rlim_cur != libc::RLIM_INFINITY).then_some(limit.rlim_cur as usize)
}

pub(super) fn ceiling() -> usize {
    // SAFETY: it has no preconditions.
    let machine = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES).saturating_mul(libc::sysconf(libc::_SC_PAGESIZE)) };
    let container = std::fs::read_to_string("/sys/fs/cgroup/memory.max").ok().and_then(|text| text.trim().parse().ok());
    [limit(libc::RLIMIT_AS as _), container].into_iter().flatten().fold(machine as usize, usize::min)
}

pub(super) fn has_limit() -> bool {
    static IS_STRICT: OnceLock<bool> = OnceLock::new();
    let is_strict = || {
        let mut mode = [0];
        let read = File::open("/proc/sys/vm/overcommit_memory").and_then(|mut file| file.read_exact(&mut mode));
        read.is_ok() && mode == *b"2"
    };
    limit(libc::RLIMIT_AS as _).is_some()
        || limit(libc::RLIMIT_DATA as _).is_some()
        || *IS_STRICT.get_or_init(is_strict)
}

fn address(mapped: *mut libc::c_void) -> Option<usize> {
    (mapped != libc::MAP_FAILED).then_some(mapped as usize)
}

pub(super) fn map(len: usize) -> Option<usize> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: the system picks a free address.
    address(unsafe { libc::mmap(std::ptr::null_mut(), len, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) })
}

/// # Safety
/// As for [`remap`](super::remap).
pub(super) unsafe fn unmap(start: usize, len: usize) -> bool {
    // SAFETY: the caller's promise.
    unsafe { libc::munmap(start as *mut _, len) == 0 }
}

/// # Safety
/// As for [`remap`](super::remap).
#[cfg(target_os = "linux")]
pub(super) unsafe fn resize(start: usize, old: usize, new: usize) -> Option<usize> {
    // SAFETY: the caller's promise.
    address(unsafe { libc::mremap(start as *mut _, old, new, libc::MREMAP_MAYMOVE) })
}

/// Without `mremap`, growing needs room for both lengths for a moment.
///
/// # Safety
/// As for [`remap`](super::remap).
#[cfg(not(target_os = "linux"))]
pub(super) unsafe fn resize(start: usize, old: usize, new: usize) -> Option<usize> {
    if new < old {
        // SAFETY: the caller's promise.
        return unsafe { unmap(start + new, old - new) }.then_some(start);
    }
    let moved = map(new)?;
    // SAFETY: the caller's promise.
    unsafe { unmap(start, old) };
    Some(moved)
}

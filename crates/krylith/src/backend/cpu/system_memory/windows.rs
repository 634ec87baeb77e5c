//! Memory on Windows, where limits are set on a job object and count committed pages.

use std::ptr::{null, null_mut};
use windows_sys::Win32::System::JobObjects::{
    JOB_OBJECT_LIMIT_JOB_MEMORY, JOB_OBJECT_LIMIT_PROCESS_MEMORY, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JobObjectExtendedLimitInformation, QueryInformationJobObject,
};
use windows_sys::Win32::System::Memory::{
    MEM_COMMIT, MEM_DECOMMIT, MEM_RELEASE, MEM_RESERVE, PAGE_READWRITE, VirtualAlloc, VirtualFree,
};
use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};

/// A mapping cannot move, so each gets this many addresses to grow into. Addresses alone count against no limit.
const SPAN: usize = 1 << 40;

fn job_limit() -> Option<usize> {
    let mut job = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    let size = size_of_val(&job) as u32;
    // SAFETY: the record has this type and size. A null handle is the process's own job; with none, no flag is set.
    unsafe {
        QueryInformationJobObject(
            null_mut(),
            JobObjectExtendedLimitInformation,
            (&raw mut job).cast(),
            size,
            null_mut(),
        )
    };
    let limit = |flag, bytes| (job.BasicLimitInformation.LimitFlags & flag != 0).then_some(bytes);
    let limits = [
        limit(JOB_OBJECT_LIMIT_PROCESS_MEMORY, job.ProcessMemoryLimit),
        limit(JOB_OBJECT_LIMIT_JOB_MEMORY, job.JobMemoryLimit),
    ];
    limits.into_iter().flatten().min()
}

pub(super) fn ceiling() -> usize {
    let mut status = MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    // SAFETY: the record states its size.
    let is_known = unsafe { GlobalMemoryStatusEx(&mut status) } != 0;
    let machine = if is_known { status.ullTotalPhys as usize } else { usize::MAX };
    job_limit().map_or(machine, |limit| limit.min(machine))
}

/// Outside a job the page file grows as needed.
pub(super) fn has_limit() -> bool {
    job_limit().is_some()
}

pub(super) fn map(len: usize) -> Option<usize> {
    // SAFETY: the system picks free addresses, and nothing else knows them.
    unsafe {
        let start =
            Some(VirtualAlloc(null(), SPAN, MEM_RESERVE, PAGE_READWRITE) as usize).filter(|&start| start != 0)?;
        let mapped = resize(start, 0, len);
        if mapped.is_none() {
            unmap(start, 0);
        }
        mapped
    }
}

/// # Safety
/// As for [`remap`](super::remap).
pub(super) unsafe fn unmap(start: usize, _len: usize) -> bool {
    // SAFETY: the caller's promise.
    unsafe { VirtualFree(start as *mut _, 0, MEM_RELEASE) != 0 }
}

/// # Safety
/// As for [`remap`](super::remap).
pub(super) unsafe fn resize(start: usize, old: usize, new: usize) -> Option<usize> {
    // SAFETY: the caller's promise, and both ranges lie in the mapping's span.
    let is_done = unsafe {
        if new < old {
            VirtualFree((start + new) as *mut _, old - new, MEM_DECOMMIT) != 0
        } else {
            new <= SPAN && !VirtualAlloc((start + old) as *const _, new - old, MEM_COMMIT, PAGE_READWRITE).is_null()
        }
    };
    is_done.then_some(start)
}

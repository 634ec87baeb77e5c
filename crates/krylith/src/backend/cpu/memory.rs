//! Large host buffers: refused with an error when memory is short, and on huge pages.
//!
//! An ordinary allocation is safe only within the headroom that its operation has claimed, which is a few
//! copies of the matrix. Whatever can outgrow that, such as fill, must come from here.

use super::allocator::without_reserve;
use super::reserve::{Claim, refill};
use crate::base::error::{Error, ErrorKind, Result};

pub(crate) use super::system_memory::ceiling;

fn exhausted<T>(len: usize) -> Error {
    let megabytes = len as f64 * size_of::<T>() as f64 / 1e6;
    Error::new(ErrorKind::OutOfMemory, format!("out of memory: could not allocate {megabytes:.0} MB"))
}

/// Fails if ordinary allocations have used up the memory. A loop that keeps making them must call it.
pub(crate) fn check() -> Result<()> {
    if refill() { Ok(()) } else { Err(Error::new(ErrorKind::OutOfMemory, "out of memory")) }
}

/// Lets ordinary allocations take this many bytes between two calls of this module, while the result is held.
pub(crate) fn headroom(bytes: usize) -> Result<Claim> {
    Claim::new(bytes).ok_or_else(|| exhausted::<u8>(bytes))
}

/// Runs code whose ordinary allocations take at most `bytes`.
pub(crate) fn with_room<R>(bytes: usize, code: impl FnOnce() -> R) -> Result<R> {
    let claim = headroom(bytes)?;
    let result = code();
    drop(claim);
    check().map(|()| result)
}

/// Runs code that turns each failed allocation into an error of its own.
pub(crate) fn fallible<R>(code: impl FnOnce() -> R) -> Result<R> {
    check().map(|()| without_reserve(code))
}

/// Fresh small pages cost a fault each, and many TLB misses afterwards.
fn prefer_huge_pages<T>(buffer: &Vec<T>) {
    #[cfg(target_os = "linux")]
    {
        const HUGE: usize = 2 << 20;
        let start = buffer.as_ptr() as usize;
        let first = start.next_multiple_of(HUGE);
        let end = (start + buffer.capacity() * size_of::<T>()) / HUGE * HUGE;
        if first < end {
            // SAFETY: the range lies in the buffer, and this advice does not change its contents.
            unsafe { libc::madvise(first as *mut _, end - first, libc::MADV_HUGEPAGE) };
        }
    }
    #[cfg(not(target_os = "linux"))]
    let _ = buffer;
}

/// Zeros. A large buffer's pages are first touched by whichever thread writes them.
pub(crate) fn zeroed<T: bytemuck::Zeroable>(len: usize) -> Result<Vec<T>> {
    let buffer = fallible(|| bytemuck::try_zeroed_vec(len))?.map_err(|()| exhausted::<T>(len))?;
    prefer_huge_pages(&buffer);
    Ok(buffer)
}

/// The same for a task's scratch space, where an error could not be returned.
pub(crate) fn scratch<T: bytemuck::Zeroable>(len: usize) -> Vec<T> {
    let buffer = bytemuck::zeroed_vec(len);
    prefer_huge_pages(&buffer);
    buffer
}

/// Returns to the system the memory that the allocator has kept of freed buffers. A large buffer that follows would
/// not reuse it, and so add to the peak.
pub(crate) fn release_freed() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Items from the start of a cache line, so that no vector load straddles two. The buffer grows as needed.
pub(crate) fn aligned<T: bytemuck::Zeroable>(buffer: &mut Vec<T>, len: usize) -> Result<&mut [T]> {
    const LINE: usize = 64;
    let spare = LINE / size_of::<T>();
    if buffer.len() < len + spare {
        *buffer = Vec::new();
        *buffer = zeroed(len + spare)?;
    }
    let skipped = buffer.as_ptr().align_offset(LINE).min(spare);
    Ok(&mut buffer[skipped..][..len])
}

pub(crate) fn with_capacity<T>(len: usize) -> Result<Vec<T>> {
    let mut buffer = Vec::new();
    fallible(|| buffer.try_reserve_exact(len))?.map_err(|_| exhausted::<T>(len))?;
    prefer_huge_pages(&buffer);
    Ok(buffer)
}

/// The items in a `Vec`, or an error if there is too little memory.
pub fn collected<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut buffer = with_capacity(items.len())?;
    buffer.extend(items);
    Ok(buffer)
}

/// Makes room for `more` items in a buffer that grows.
pub(crate) fn reserve<T>(buffer: &mut Vec<T>, more: usize) -> Result<()> {
    if buffer.capacity() - buffer.len() >= more {
        return Ok(());
    }
    let step = more.max(buffer.len() / 2);
    fallible(|| buffer.try_reserve_exact(step))?.map_err(|_| exhausted::<T>(buffer.len() + step))
}

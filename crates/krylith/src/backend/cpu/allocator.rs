//! The global allocator of programs that must outlive a lack of memory.

use super::reserve;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    /// Whether this thread is in [`without_reserve`].
    static MAY_FAIL: Cell<bool> = const { Cell::new(false) };
}

/// The system's allocator, with a reserve of address space for when that refuses.
///
/// Under a limit such as `ulimit -v`, Rust aborts the process if an ordinary allocation fails. With this allocator
/// it succeeds, and the library's call then ends with [`OutOfMemory`](crate::ErrorKind::OutOfMemory).
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: krylith::memory::Allocator = krylith::memory::Allocator;
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Allocator;

/// Runs code that survives a refused allocation.
pub(super) fn without_reserve<R>(code: impl FnOnce() -> R) -> R {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            MAY_FAIL.set(self.0);
        }
    }
    let _restore = Restore(MAY_FAIL.replace(true));
    code()
}

#[inline]
fn insisting(bytes: usize, allocate: impl Fn() -> *mut u8) -> *mut u8 {
    reserve::open();
    // Code that can fail must not go on to use up the reserve.
    if reserve::is_short() && MAY_FAIL.get() && !reserve::refill() {
        return std::ptr::null_mut();
    }
    let block = allocate();
    if block.is_null() {
        return if MAY_FAIL.get() { block } else { reserve::draw(bytes, allocate) };
    }
    reserve::keep_slack(bytes);
    block
}

// SAFETY: every call is refused or passed on unchanged, and is repeated only after it has failed, which changes nothing.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises.
        insisting(layout.size(), || unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises.
        insisting(layout.size(), || unsafe { System.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promises.
        insisting(size, || unsafe { System.realloc(block, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises.
        unsafe { System.dealloc(block, layout) }
    }
}

//! The global allocator of programs that must outlive a lack of memory.

use super::reserve;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    /// The `spared` of [`without_reserve`], while this thread is in it.
    static SPARED: Cell<Option<usize>> = const { Cell::new(None) };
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

/// Runs code that survives a refused allocation, unless that is an array of up to `spared` words.
pub(super) fn without_reserve<R>(spared: usize, code: impl FnOnce() -> R) -> R {
    struct Restore(Option<usize>);
    impl Drop for Restore {
        fn drop(&mut self) {
            SPARED.set(self.0);
        }
    }
    let _restore = Restore(SPARED.replace(Some(spared)));
    code()
}

#[inline]
fn insisting(bytes: usize, align: usize, allocate: impl Fn() -> *mut u8) -> *mut u8 {
    let may_fail =
        || SPARED.get().is_some_and(|words| align != align_of::<usize>() || bytes > words * size_of::<usize>());
    reserve::open();
    // Code that can fail must not go on to use up the reserve.
    if reserve::is_short() && may_fail() && !reserve::refill() {
        return std::ptr::null_mut();
    }
    let block = allocate();
    if block.is_null() {
        return if may_fail() { block } else { reserve::draw(bytes, allocate) };
    }
    reserve::keep_slack(bytes);
    block
}

// SAFETY: every call is refused or passed on unchanged, and is repeated only after it has failed, which changes nothing.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises.
        insisting(layout.size(), layout.align(), || unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises.
        insisting(layout.size(), layout.align(), || unsafe { System.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promises.
        insisting(size, layout.align(), || unsafe { System.realloc(block, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises.
        unsafe { System.dealloc(block, layout) }
    }
}

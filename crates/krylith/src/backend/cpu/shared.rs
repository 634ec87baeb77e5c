//! A buffer that several threads write, each in places of its own.

use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::NonNull;

pub(super) struct Shared<'a, T> {
    items: NonNull<[T]>,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: items are reached only by unsafe code, whose callers rule out races.
unsafe impl<T: Send> Sync for Shared<'_, T> {}

impl<'a, T> Shared<'a, T> {
    pub fn new(items: &'a mut [T]) -> Self {
        Shared { items: items.into(), borrow: PhantomData }
    }

    #[inline(always)]
    pub fn at(&self, index: usize) -> *mut T {
        self.items.as_ptr().cast::<T>().wrapping_add(index)
    }

    /// # Safety
    /// Nothing writes these items while the slice lives.
    #[inline(always)]
    pub unsafe fn read(&self, range: Range<usize>) -> &'a [T]
    where
        T: Sync,
    {
        assert!(range.start <= range.end && range.end <= self.items.len());
        // SAFETY: the range is within the buffer, and the caller promises the rest.
        unsafe { std::slice::from_raw_parts(self.at(range.start), range.len()) }
    }

    /// # Safety
    /// Nothing else reads or writes these items while the slice lives.
    #[inline(always)]
    pub unsafe fn write(&self, range: Range<usize>) -> &'a mut [T] {
        assert!(range.start <= range.end && range.end <= self.items.len());
        // SAFETY: as in `read`.
        unsafe { std::slice::from_raw_parts_mut(self.at(range.start), range.len()) }
    }
}

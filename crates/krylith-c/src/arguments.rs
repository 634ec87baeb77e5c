//! From C's pointers and sizes to checked Rust values.

use krylith::{Context, Error, ErrorKind, Layout, Result, Scalar, Vector};
use std::ffi::{CStr, c_char, c_void};
use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

pub fn required<T>(given: Option<T>, name: &str) -> Result<T> {
    given.ok_or_else(|| invalid(format!("`{name}` is a null pointer")))
}

pub fn not_null<T>(pointer: *const T, name: &str) -> Result<()> {
    required((!pointer.is_null()).then_some(()), name)
}

pub fn size(given: i64, name: &str) -> Result<usize> {
    given.try_into().map_err(|_| invalid(format!("`{name}` is {given}, but cannot be negative")))
}

pub fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// # Safety
/// `given` is null, or a string that ends in a zero byte and outlives the result.
pub unsafe fn text<'a>(given: *const c_char, name: &str) -> Result<Option<&'a str>> {
    // SAFETY: the caller's promise.
    let bytes = (!given.is_null()).then(|| unsafe { CStr::from_ptr(given) });
    bytes.map(|bytes| bytes.to_str().map_err(|_| invalid(format!("`{name}` is not UTF-8 text")))).transpose()
}

/// Stores a result, unless the caller does not want it.
///
/// # Safety
/// `out` is null or writable.
pub unsafe fn give<T>(out: *mut T, value: T) {
    if !out.is_null() {
        // SAFETY: the caller's promise.
        unsafe { out.write_unaligned(value) }
    }
}

/// An array of the caller's in columns, whose type the handle knows. It lives for one call.
#[derive(Clone, Copy)]
pub struct Array {
    pointer: *mut c_void,
    rows: i64,
    columns: i64,
    name: &'static str,
}

impl Array {
    /// # Safety
    /// While the result exists, `pointer` is null or leads to `rows` times `columns` items of the type
    /// that they are read as, which nothing else changes.
    pub unsafe fn new<T>(name: &'static str, pointer: *const T, rows: i64, columns: i64) -> Self {
        Array { pointer: pointer.cast_mut().cast(), rows, columns, name }
    }

    /// # Safety
    /// As for [`new`](Self::new), with one item.
    pub unsafe fn one<T>(name: &'static str, pointer: *const T) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Array::new(name, pointer, 1, 1) }
    }

    /// # Safety
    /// As for [`new`](Self::new), with `rows` + 1 starts, and `entries` columns and values.
    pub unsafe fn csr<I>(
        rows: i64,
        entries: i64,
        starts: *const I,
        columns: *const I,
        values: *const c_void,
    ) -> [Self; 3] {
        // SAFETY: the caller's promise.
        unsafe {
            [
                Array::new("starts", starts, rows.saturating_add(1), 1),
                Array::new("columns", columns, entries, 1),
                Array::new("values", values, entries, 1),
            ]
        }
    }

    fn checked<T>(&self) -> Result<*mut [T]> {
        let Array { pointer, rows, columns, name } = *self;
        let len = rows.checked_mul(columns).filter(|len| rows >= 0 && columns >= 0 && *len < 1 << 56);
        let len = len.ok_or_else(|| invalid(format!("`{name}` cannot have {rows} by {columns} items")))? as usize;
        let pointer = if len == 0 { std::ptr::dangling_mut() } else { pointer.cast::<T>() };
        not_null(pointer, name)?;
        match pointer.is_aligned() {
            true => Ok(std::ptr::slice_from_raw_parts_mut(pointer, len)),
            false => Err(invalid(format!("`{name}` is not aligned for its type"))),
        }
    }

    pub fn is_null(&self) -> bool {
        self.pointer.is_null()
    }

    pub fn rows(&self) -> usize {
        self.rows as usize
    }

    pub fn columns(&self) -> usize {
        self.columns as usize
    }

    /// Fails unless it is a sound array with this many rows.
    pub fn check<T>(&self, rows: usize) -> Result<()> {
        self.checked::<T>()?;
        match self.rows as usize == rows {
            true => Ok(()),
            false => Err(invalid(format!("`{}` has {} rows, but the matrix has {rows}", self.name, self.rows))),
        }
    }

    pub fn overlaps<T>(&self, other: &Array) -> Result<bool> {
        let span = |items: *mut [T]| items.addr()..items.addr() + items.len() * size_of::<T>();
        let (mine, theirs) = (span(self.checked()?), span(other.checked()?));
        Ok(mine.start < theirs.end && theirs.start < mine.end)
    }

    pub fn read<T>(&self) -> Result<&[T]> {
        // SAFETY: the promise made to `new`.
        Ok(unsafe { &*self.checked()? })
    }

    /// The item of an array from [`one`](Self::one).
    pub fn value<T: Copy>(&self) -> Result<T> {
        Ok(self.read()?[0])
    }

    /// Its items, which need not have been initialised.
    pub fn memory<T>(&self) -> Result<NonNull<[T]>> {
        required(NonNull::new(self.checked()?), self.name)
    }

    /// Copies of its columns, in the layout of a matrix's rows. Collective.
    pub fn vectors<T: Scalar>(&self, context: &Context, layout: &Layout, name: &str) -> Result<Vec<Vector<T>>> {
        let rows = layout.local_len();
        context.communicator().agree(self.check::<T>(rows))?;
        let mut copies = Vector::zero_columns(context, layout, self.columns(), name)?;
        for (copy, items) in copies.iter_mut().zip(self.read()?.chunks(rows.max(1))) {
            copy.as_mut_slice()?.copy_from_slice(items);
        }
        Ok(copies)
    }

    /// Overwrites it with as many items as it has. It need not have been initialised.
    ///
    /// # Safety
    /// The array is writable, and no slice of it is in use.
    pub unsafe fn store<T: Copy>(&self, items: &[T]) -> Result<()> {
        assert_eq!(self.checked::<T>()?.len(), items.len());
        // SAFETY: the caller's promise.
        unsafe { self.store_at(0, items) }
    }

    /// The same for its items from `first` on.
    ///
    /// # Safety
    /// As for [`store`](Self::store).
    pub unsafe fn store_at<T: Copy>(&self, first: usize, items: &[T]) -> Result<()> {
        let own = self.checked::<T>()?;
        assert!(first + items.len() <= own.len());
        // SAFETY: the promises made here and to `new`.
        unsafe { own.cast::<T>().add(first).copy_from_nonoverlapping(items.as_ptr(), items.len()) };
        Ok(())
    }
}

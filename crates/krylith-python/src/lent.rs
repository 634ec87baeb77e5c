//! The caller's arrays, on the host or on a GPU, lent to the library without a copy.

use crate::context::Space;
use crate::errors::invalid;
use bytemuck::Pod;
use krylith::{DeviceMemory, Result, Scalar, Vector};
use std::marker::PhantomData;
use std::ops::Range;

/// The most columns that are put side by side for an operator.
const GROUP: usize = 16;

/// Contiguous items, which need no GIL. The callers see to it that one that is written overlaps no other in use.
pub struct Lent<'a> {
    address: usize,
    len: usize,
    item_size: usize,
    is_writable: bool,
    /// The stream that the work is ordered with, if they are on a GPU.
    stream: Option<u64>,
    owner: PhantomData<&'a ()>,
}

impl<'a> Lent<'a> {
    /// # Safety
    /// The items stay there for `'a`: on the host, or with a `stream` on a CUDA device.
    pub unsafe fn new(address: usize, len: usize, item_size: usize, is_writable: bool, stream: Option<u64>) -> Self {
        Lent { address, len, item_size, is_writable, stream, owner: PhantomData }
    }

    /// The first `len` items, or all if there are fewer.
    pub fn head(self, len: usize) -> Self {
        Lent { len: self.len.min(len), ..self }
    }

    pub fn is_on_host(&self) -> bool {
        self.stream.is_none()
    }

    fn as_bytes(&self) -> Self {
        Lent { len: self.len * self.item_size, item_size: 1, ..*self }
    }

    fn pointer<T>(&self, writes: bool) -> Result<*mut T> {
        if !self.is_on_host() {
            return Err(invalid("an array on the GPU was given for the host"));
        }
        let pointer: *mut T = match self.len {
            0 => std::ptr::dangling_mut(),
            _ => std::ptr::with_exposed_provenance_mut(self.address),
        };
        let fits = self.item_size == size_of::<T>() && pointer.is_aligned() && (self.is_writable || !writes);
        fits.then_some(pointer).ok_or_else(|| invalid("an array cannot be lent"))
    }

    pub fn host<T: Pod>(&self) -> Result<&'a [T]> {
        // SAFETY: the promise made to `new`; the items are aligned, and any bits are a `T`.
        Ok(unsafe { std::slice::from_raw_parts(self.pointer(false)?, self.len) })
    }

    pub fn host_mut<T: Pod>(&mut self) -> Result<&mut [T]> {
        // SAFETY: as in `host`; they are writable, and overlap no others that are in use.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.pointer(true)?, self.len) })
    }

    pub fn bytes(&self) -> Result<&'a [u8]> {
        self.as_bytes().host()
    }

    pub fn bytes_mut(&mut self) -> Result<&mut [u8]> {
        let bytes = self.as_bytes();
        // SAFETY: as in `host_mut`.
        Ok(unsafe { std::slice::from_raw_parts_mut(bytes.pointer(true)?, bytes.len) })
    }

    pub fn device<T>(&self) -> Result<DeviceMemory<T>> {
        if self.is_on_host() || self.item_size != size_of::<T>() {
            return Err(invalid("an array cannot be lent to the GPU"));
        }
        // SAFETY: the promise made to `new`; the device has been checked to be the context's.
        Ok(unsafe { DeviceMemory::new(self.address as u64, self.len, self.stream) })
    }

    fn column(&self, space: &Space, column: usize) -> Result<Self> {
        let len = space.rows();
        if (column + 1) * len > self.len {
            return Err(invalid("an array is too short for its columns"));
        }
        Ok(Lent { address: self.address + column * len * self.item_size, len, ..*self })
    }

    /// Lends a column as a vector.
    pub fn read<T: Scalar, R>(
        &self,
        space: &Space,
        column: usize,
        scope: impl FnOnce(&Vector<T>) -> Result<R>,
    ) -> Result<R> {
        let Space { context, layout } = space;
        let items = self.column(space, column)?;
        match self.is_on_host() {
            true => Vector::with_slice(context, layout, items.host()?, scope)?,
            false => Vector::with_device_memory(context, layout, &items.device()?, |vector| scope(vector))?,
        }
    }

    /// Lends a column as a vector that may be changed.
    pub fn write<T: Scalar, R>(
        &mut self,
        space: &Space,
        column: usize,
        scope: impl FnOnce(&mut Vector<T>) -> Result<R>,
    ) -> Result<R> {
        let Space { context, layout } = space;
        let mut items = self.column(space, column)?;
        match self.is_on_host() {
            true => Vector::with_slice_mut(context, layout, items.host_mut()?, scope)?,
            false => Vector::with_device_memory(context, layout, &items.device()?, scope)?,
        }
    }

    /// Copies of some columns. Collective.
    pub fn copies<T: Scalar>(&self, space: &Space, columns: Range<usize>, name: &str) -> Result<Vec<Vector<T>>> {
        let mut copies = Vector::zero_columns(&space.context, &space.layout, columns.len(), name)?;
        for (column, copy) in columns.zip(&mut copies) {
            self.read(space, column, |vector| copy.copy_from(vector))?;
        }
        Ok(copies)
    }

    /// Overwrites the columns from `first` on.
    pub fn store<T: Scalar>(&mut self, space: &Space, first: usize, vectors: &[Vector<T>]) -> Result<()> {
        (first..).zip(vectors).try_for_each(|(column, vector)| self.write(space, column, |own| own.copy_from(vector)))
    }

    /// Overwrites `count` columns with the images of those of `x`, which `map` takes side by side. `x` may be
    /// the same items. Collective.
    pub fn store_images<T: Scalar>(
        &mut self,
        space: &Space,
        x: &Lent,
        count: usize,
        map: impl Fn(&Vector<T>, &mut Vector<T>) -> Result<()>,
    ) -> Result<()> {
        for first in (0..count).step_by(GROUP) {
            let group = Vector::from_columns(&x.copies(space, first..count.min(first + GROUP), "the vectors")?)?;
            let mut images = group.zeros_like()?;
            map(&group, &mut images)?;
            self.store(space, first, &images.to_columns()?)?;
        }
        Ok(())
    }
}

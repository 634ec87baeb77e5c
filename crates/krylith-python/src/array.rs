//! The caller's arrays, on the host or on a GPU, lent to the library without a copy.

use crate::calls::invalid;
use crate::handle::Space;
use bytemuck::Pod;
use krylith::{DeviceMemory, Result, Scalar, Vector};
use pyo3::buffer::PyUntypedBuffer;
use pyo3::prelude::*;
use std::ops::Range;

/// Contiguous items. The package sees to their type, and that one that is written overlaps no other in use.
pub enum Array {
    Host(PyUntypedBuffer),
    Device(OnDevice),
}

#[derive(FromPyObject)]
pub struct OnDevice {
    address: u64,
    size: usize,
    itemsize: usize,
    stream: u64,
    #[pyo3(attribute("owner"))]
    _owner: Py<PyAny>,
}

impl FromPyObject<'_, '_> for Array {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match object.hasattr("stream")? {
            true => object.extract().map(Array::Device),
            false => PyUntypedBuffer::get(&object).map(Array::Host),
        }
    }
}

impl Array {
    pub fn item_size(&self) -> usize {
        match self {
            Array::Host(buffer) => buffer.item_size(),
            Array::Device(array) => array.itemsize,
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Array::Host(buffer) => buffer.item_count(),
            Array::Device(array) => array.size,
        }
    }

    fn pointer<T>(&self, writes: bool) -> Result<*mut T> {
        let Array::Host(buffer) = self else { return Err(invalid("an array on the GPU was given for the host")) };
        let pointer = if self.len() == 0 { std::ptr::dangling_mut() } else { buffer.buf_ptr().cast::<T>() };
        let fits = buffer.item_size() == size_of::<T>() && buffer.is_c_contiguous() && pointer.is_aligned();
        (fits && !(writes && buffer.readonly())).then_some(pointer).ok_or_else(|| invalid("an array cannot be lent"))
    }

    pub fn host<T: Pod>(&self) -> Result<&[T]> {
        // SAFETY: the buffer keeps this many aligned items in place, and any bits are a `T`.
        Ok(unsafe { std::slice::from_raw_parts(self.pointer(false)?, self.len()) })
    }

    pub fn host_mut<T: Pod>(&mut self) -> Result<&mut [T]> {
        // SAFETY: as in `host`; the buffer is writable, and overlaps no other that is in use.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.pointer(true)?, self.len()) })
    }

    fn device_part<T>(&self, items: Range<usize>) -> Result<DeviceMemory<T>> {
        match self {
            Array::Device(array) if array.itemsize == size_of::<T>() => {
                let address = array.address + (items.start * size_of::<T>()) as u64;
                // SAFETY: the items are in a CuPy array on the context's device, which `_owner` keeps alive.
                Ok(unsafe { DeviceMemory::new(address, items.len(), Some(array.stream)) })
            }
            _ => Err(invalid("an array cannot be lent to the GPU")),
        }
    }

    pub fn device<T>(&self) -> Result<DeviceMemory<T>> {
        self.device_part(0..self.len())
    }

    fn span(&self, space: &Space, column: usize) -> Result<Range<usize>> {
        let rows = space.layout.local_len();
        let span = column * rows..(column + 1) * rows;
        (span.end <= self.len()).then_some(span).ok_or_else(|| invalid("an array is too short for its columns"))
    }

    /// Lends a column as a vector.
    pub fn read<T: Scalar, R>(
        &self,
        space: &Space,
        column: usize,
        scope: impl FnOnce(&Vector<T>) -> Result<R>,
    ) -> Result<R> {
        let (Space { context, layout }, span) = (space, self.span(space, column)?);
        match self {
            Array::Host(_) => Vector::with_slice(context, layout, &self.host()?[span], scope)?,
            Array::Device(_) => Vector::with_device_memory(context, layout, &self.device_part(span)?, |v| scope(v))?,
        }
    }

    /// Lends a column as a vector that may be changed.
    pub fn write<T: Scalar, R>(
        &mut self,
        space: &Space,
        column: usize,
        scope: impl FnOnce(&mut Vector<T>) -> Result<R>,
    ) -> Result<R> {
        let (Space { context, layout }, span) = (space, self.span(space, column)?);
        match self {
            Array::Host(_) => Vector::with_slice_mut(context, layout, &mut self.host_mut()?[span], scope)?,
            Array::Device(_) => Vector::with_device_memory(context, layout, &self.device_part(span)?, scope)?,
        }
    }

    /// Copies of the first `count` columns, or zeros if there is no array. Collective.
    pub fn columns<T: Scalar>(given: Option<&Self>, space: &Space, count: usize, name: &str) -> Result<Vec<Vector<T>>> {
        let mut copies = Vector::zero_columns(&space.context, &space.layout, count, name)?;
        if let Some(array) = given {
            for (column, copy) in copies.iter_mut().enumerate() {
                array.read(space, column, |vector| copy.copy_from(vector))?;
            }
        }
        Ok(copies)
    }
}

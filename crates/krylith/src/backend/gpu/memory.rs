//! Device memory, and the copies that the host waits for.

use super::Gpu;
use super::drivers::{Driver, Handle};
use crate::backend::cpu;
use crate::base::error::{Error, ErrorKind, Result, ensure};
use bytemuck::Pod;
use std::sync::Arc;

/// Whatever keeps a caller's memory alive.
pub(crate) type Keeper = Box<dyn Send + Sync>;

/// Bytes on a device.
pub(crate) struct Buffer {
    driver: Arc<dyn Driver>,
    handle: Handle,
    bytes: usize,
    /// Present if the memory is the caller's.
    keeper: Option<Keeper>,
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.keeper.is_none() {
            // SAFETY: the memory is this driver's, and is freed once.
            unsafe { self.driver.free(self.handle) }
        }
    }
}

impl Buffer {
    pub fn handle(&self) -> Handle {
        self.handle
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The caller's same memory, with another keeper.
    pub fn alias(&self, keeper: Keeper) -> Buffer {
        assert!(self.keeper.is_some());
        Buffer { driver: self.driver.clone(), handle: self.handle, bytes: self.bytes, keeper: Some(keeper) }
    }

    /// Panics unless it holds `len` items: kernels check nothing.
    pub fn holding<T>(&self, len: usize) -> &Self {
        assert!(len * size_of::<T>() <= self.bytes, "a device array is too short");
        self
    }
}

/// Lets the caller's memory go only when the queued commands are done with it.
struct AfterQueue {
    driver: Arc<dyn Driver>,
    _owner: Keeper,
}

impl Drop for AfterQueue {
    fn drop(&mut self) {
        self.driver.finish().ok();
    }
}

impl Gpu {
    /// Room for `len` items, with any contents. It counts as an array, even if it is the device's copy of one.
    pub fn allocate<T>(&self, len: usize) -> Result<Buffer> {
        let bytes = len.saturating_mul(size_of::<T>());
        let exhausted = || {
            let (name, asked, all) = (self.info.name(), bytes as f64 / 1e6, self.info.memory() as f64 / 1e6);
            let message =
                format!("out of device memory: could not allocate {asked:.0} MB of the {all:.0} MB on {name}");
            Error::new(ErrorKind::OutOfMemory, message)
        };
        self.tally.arrays.add(1);
        // Neither driver allocates zero bytes.
        let handle = self.driver.allocate(bytes.max(16));
        let handle =
            handle.map_err(|cause| if cause.kind() == ErrorKind::OutOfMemory { exhausted() } else { cause })?;
        Ok(Buffer { driver: self.driver.clone(), handle, bytes, keeper: None })
    }

    pub fn zeroed<T>(&self, len: usize) -> Result<Buffer> {
        let buffer = self.allocate::<T>(len)?;
        self.clear(&buffer)?;
        Ok(buffer)
    }

    /// The buffer that `kept` holds, after replacing it with zeros if it is absent or smaller.
    pub fn room_in<'a>(&self, kept: &'a mut Option<Buffer>, bytes: usize) -> Result<&'a Buffer> {
        let buffer = kept.take().filter(|buffer| buffer.bytes >= bytes);
        Ok(kept.insert(buffer.map_or_else(|| self.zeroed::<u8>(bytes), Ok)?))
    }

    pub fn clear(&self, buffer: &Buffer) -> Result<()> {
        if buffer.bytes == 0 {
            return Ok(());
        }
        self.tally.launches.add(1);
        // SAFETY: the range is the whole buffer.
        unsafe { self.driver.zero(buffer.handle, buffer.bytes) }
    }

    /// The caller's memory. Dropping the buffer drops `keeper`, and waits for nothing.
    ///
    /// # Safety
    /// `handle` is device memory for `len` items, which stays valid while commands use it.
    pub unsafe fn borrow<T>(&self, handle: Handle, len: usize, keeper: Keeper) -> Result<Buffer> {
        let bytes = len.saturating_mul(size_of::<T>());
        if bytes > 0 {
            ensure!(handle != 0, "the device address is null");
            // SAFETY: the caller's promise.
            unsafe { self.driver.check_foreign(handle, bytes, size_of::<T>()) }?;
        }
        let handle = if bytes > 0 { handle } else { 0 };
        Ok(Buffer { driver: self.driver.clone(), handle, bytes, keeper: Some(keeper) })
    }

    /// A keeper that drops `owner` only once the device is idle.
    pub fn outlasting_queue(&self, owner: Keeper) -> Keeper {
        Box::new(AfterQueue { driver: self.driver.clone(), _owner: owner })
    }

    /// Overwrites the start of `to`.
    pub fn upload<T: Pod>(&self, items: &[T], to: &Buffer) -> Result<()> {
        if items.is_empty() {
            return Ok(());
        }
        self.count_transfer(size_of_val(items));
        let to = to.holding::<T>(items.len()).handle;
        // SAFETY: the range was checked, and `items` is borrowed until the copy has finished.
        unsafe { self.driver.upload(items.as_ptr().cast(), to, 0, size_of_val(items)) }?;
        self.finish()
    }

    pub fn uploaded<T: Pod>(&self, items: &[T]) -> Result<Buffer> {
        let buffer = self.allocate::<T>(items.len())?;
        self.upload(items, &buffer)?;
        Ok(buffer)
    }

    fn fetch<T: Pod>(&self, from: &Buffer, first: usize, items: &mut [T]) -> Result<()> {
        let (from, offset) = (from.holding::<T>(first + items.len()).handle, first * size_of::<T>());
        // SAFETY: the range was checked, and `items` is borrowed until the copy has finished.
        unsafe { self.driver.download(from, offset, items.as_mut_ptr().cast(), size_of_val(items)) }?;
        self.finish()
    }

    /// Fills `items` from item `first` of the buffer on.
    pub fn download<T: Pod>(&self, from: &Buffer, first: usize, items: &mut [T]) -> Result<()> {
        if items.is_empty() {
            return Ok(());
        }
        self.count_transfer(size_of_val(items));
        self.fetch(from, first, items)
    }

    pub fn downloaded<T: Pod>(&self, from: &Buffer, range: std::ops::Range<usize>) -> Result<Vec<T>> {
        let mut items = cpu::memory::zeroed(range.len())?;
        self.download(from, range.start, &mut items)?;
        Ok(items)
    }

    /// One item, such as a total or a verdict, which does not count as the transfer of an array.
    pub fn item<T: Pod>(&self, from: &Buffer, index: usize) -> Result<T> {
        let mut item = T::zeroed();
        self.fetch(from, index, std::slice::from_mut(&mut item))?;
        Ok(item)
    }

    /// Overwrites the start of `to` with all of `from`.
    pub fn copy(&self, from: &Buffer, to: &Buffer) -> Result<()> {
        let to = to.holding::<u8>(from.bytes).handle;
        if from.bytes == 0 {
            return Ok(());
        }
        self.tally.launches.add(1);
        // SAFETY: the range was checked.
        unsafe { self.driver.copy(from.handle, to, from.bytes) }
    }
}

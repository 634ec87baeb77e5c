//! Device memory, and the copies that the host waits for.

use super::drivers::Handle;
use super::pool::Block;
use super::queue::Queue;
use super::staging::CHUNK_BYTES;
use super::{Gpu, scope};
use crate::backend::cpu;
use crate::base::error::{Error, ErrorKind, Result, ensure};
use bytemuck::Pod;
use num_complex::{Complex32, Complex64};
use std::any::TypeId;
use std::sync::Arc;

/// Whatever keeps a caller's memory alive.
pub(crate) type Keeper = Box<dyn Send + Sync>;

/// These bytes are NaN in either precision.
pub(super) const NAN_BYTE: u8 = 0xff;

/// Whether NaN can stand for items that a failed device has lost. Nothing can for counts and indices.
pub(super) fn has_nan<T: Pod>() -> bool {
    [TypeId::of::<f32>(), TypeId::of::<f64>(), TypeId::of::<Complex32>(), TypeId::of::<Complex64>()]
        .contains(&TypeId::of::<T>())
}

enum Owner {
    Pool(Arc<Queue>, Block),
    Caller {
        _keeper: Keeper,
    },
    /// The device has failed, so no command will use the buffer.
    Nobody,
}

/// Bytes on a device.
pub(crate) struct Buffer {
    handle: Handle,
    bytes: usize,
    owner: Owner,
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Owner::Pool(queue, block) = std::mem::replace(&mut self.owner, Owner::Nobody) {
            queue.free(block);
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
        assert!(matches!(self.owner, Owner::Caller { .. }));
        Buffer { handle: self.handle, bytes: self.bytes, owner: Owner::Caller { _keeper: keeper } }
    }

    /// Panics unless it holds `len` items: kernels check nothing.
    pub fn holding<T>(&self, len: usize) -> &Self {
        assert!(len * size_of::<T>() <= self.bytes, "a device array is too short");
        self
    }
}

/// Lets the caller's memory go only when the queued commands are done with it.
struct AfterQueue {
    queue: Arc<Queue>,
    _owner: Keeper,
}

impl Drop for AfterQueue {
    fn drop(&mut self) {
        self.queue.wait(|driver| driver.finish()).ok();
    }
}

impl Gpu {
    fn block(&self, bytes: usize) -> Result<Block> {
        let exhausted = |limit: String| {
            let asked = bytes as f64 / 1e6;
            let message =
                format!("out of device memory: could not allocate {asked:.0} MB {limit} on {}", self.info.name());
            Error::new(ErrorKind::OutOfMemory, message)
        };
        let largest = self.driver.largest_allocation();
        if bytes > largest {
            return Err(exhausted(format!("in one piece, since {:.0} MB is the most", largest as f64 / 1e6)));
        }
        // Neither driver allocates zero bytes.
        self.queue.allocate(bytes.max(16)).map_err(|cause| match cause.kind() {
            ErrorKind::OutOfMemory => exhausted(format!("of the {:.0} MB", self.info.memory() as f64 / 1e6)),
            _ => cause,
        })
    }

    fn buffer(&self, bytes: usize, block: Result<Block>) -> Result<Buffer> {
        Ok(match self.queue.tolerate(block)? {
            Some(block) => Buffer { handle: block.handle, bytes, owner: Owner::Pool(self.queue.clone(), block) },
            None => Buffer { handle: 0, bytes, owner: Owner::Nobody },
        })
    }

    /// Room for `len` items, with any contents. It counts as an array unless the pool had it.
    pub fn allocate<T>(&self, len: usize) -> Result<Buffer> {
        let bytes = len.saturating_mul(size_of::<T>());
        match self.block(bytes) {
            Err(cause) if cause.kind() == ErrorKind::OutOfMemory => Err(cause),
            block => self.buffer(bytes, block),
        }
    }

    /// The same where ranks do not agree on the outcome. Among several, too little memory is the device's failure.
    pub fn allocate_in_passing<T>(&self, len: usize) -> Result<Buffer> {
        let bytes = len.saturating_mul(size_of::<T>());
        self.buffer(bytes, self.block(bytes))
    }

    pub fn zeroed<T>(&self, len: usize) -> Result<Buffer> {
        let buffer = self.allocate::<T>(len)?;
        self.clear(&buffer)?;
        Ok(buffer)
    }

    /// The buffer that `kept` holds, after replacing it with zeros if it is absent or smaller.
    pub fn room_in<'a>(&self, kept: &'a mut Option<Buffer>, bytes: usize) -> Result<&'a Buffer> {
        let buffer = kept.take().filter(|buffer| buffer.bytes >= bytes);
        if let Some(buffer) = buffer {
            return Ok(kept.insert(buffer));
        }
        let buffer = self.allocate_in_passing::<u8>(bytes)?;
        self.clear(&buffer)?;
        Ok(kept.insert(buffer))
    }

    pub fn clear(&self, buffer: &Buffer) -> Result<()> {
        if buffer.bytes == 0 {
            return Ok(());
        }
        self.tally.launches.add(1);
        // SAFETY: the range is the whole buffer.
        self.command(|driver| unsafe { driver.zero(buffer.handle, buffer.bytes) })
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
        Ok(Buffer { handle, bytes, owner: Owner::Caller { _keeper: keeper } })
    }

    /// A keeper that drops `owner` only once the device is idle.
    pub fn outlasting_queue(&self, owner: Keeper) -> Keeper {
        Box::new(AfterQueue { queue: self.queue.clone(), _owner: owner })
    }

    /// Overwrites the start of `to`. `items` is free again at once.
    pub fn upload<T: Pod>(&self, items: &[T], to: &Buffer) -> Result<()> {
        self.begin_upload(bytemuck::cast_slice(items), to, 0)
    }

    pub fn uploaded<T: Pod>(&self, items: &[T]) -> Result<Buffer> {
        let buffer = self.allocate::<T>(items.len())?;
        self.upload(items, &buffer)?;
        Ok(buffer)
    }

    /// The caller has checked the range.
    fn fetch_bytes(&self, from: Handle, offset: usize, to: &mut [u8]) -> Result<()> {
        let bytes = to.len();
        if bytes > CHUNK_BYTES {
            return self.fetch_in_chunks(from, offset, to);
        }
        let to = to.as_mut_ptr();
        // SAFETY: the ranges fit, and `to` is borrowed until the copy has finished.
        self.queue.run(|driver| unsafe { driver.download(from, offset, to, bytes) })?;
        self.drain()
    }

    fn fetch<T: Pod>(&self, from: &Buffer, first: usize, items: &mut [T]) -> Result<()> {
        let from = from.holding::<T>(first + items.len()).handle;
        let fetched = self.fetch_bytes(from, first * size_of::<T>(), bytemuck::cast_slice_mut(items));
        if !(scope::carries_on() && has_nan::<T>()) {
            return fetched;
        }
        if self.queue.tolerate(fetched)?.is_none() {
            bytemuck::cast_slice_mut(items).fill(NAN_BYTE);
        }
        Ok(())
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
        self.command(|driver| unsafe { driver.copy(from.handle, to, from.bytes) })
    }
}

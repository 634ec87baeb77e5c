//! Copies through pinned memory, during which the host goes on: halos, and the results of reductions.

use super::drivers::{Driver, Handle};
use super::memory::Buffer;
use super::{Gpu, Mark};
use crate::base::error::Result;
use crate::base::lock;
use bytemuck::Pod;
use std::sync::Arc;

/// Pinned host memory. Pinning is slow, so the device keeps it for reuse.
pub(super) struct Pinned {
    driver: Arc<dyn Driver>,
    handle: Handle,
    address: *mut u8,
    bytes: usize,
    /// Follows the last copy that uses the memory.
    idle_from: Option<Mark>,
}

// SAFETY: the memory belongs to this value alone.
unsafe impl Send for Pinned {}
// SAFETY: nothing is written through a shared reference.
unsafe impl Sync for Pinned {}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: the memory is this driver's, and is released once.
        unsafe { self.driver.unpin(self.handle, self.address) }
    }
}

/// A copy to the host that has been queued.
pub(crate) struct Arrival {
    gpu: Arc<Gpu>,
    /// Absent if there is nothing to copy.
    pinned: Option<Pinned>,
    bytes: usize,
}

impl Arrival {
    /// Waits for this copy, but not for what was queued after it.
    pub fn wait<T: Pod>(&self) -> Result<&[T]> {
        let Some(Pinned { address, idle_from: Some(mark), .. }) = &self.pinned else { return Ok(&[]) };
        self.gpu.reach(mark)?;
        // SAFETY: the copy has filled these bytes, and no other uses the memory while `self` holds it.
        Ok(bytemuck::cast_slice(unsafe { std::slice::from_raw_parts(*address, self.bytes) }))
    }
}

impl Drop for Arrival {
    fn drop(&mut self) {
        lock(&self.gpu.stages).extend(self.pinned.take());
    }
}

impl Gpu {
    fn stage(&self, bytes: usize) -> Result<Pinned> {
        let bytes = bytes.next_power_of_two().max(4096);
        let mut stages = lock(&self.stages);
        if let Some(longest_idle) = stages.iter().position(|stage| stage.bytes == bytes) {
            return Ok(stages.remove(longest_idle));
        }
        self.tally.arrays.add(1);
        let (handle, address) = self.driver.pin(bytes)?;
        Ok(Pinned { driver: self.driver.clone(), handle, address, bytes, idle_from: None })
    }

    /// Queues a copy of a buffer's first bytes, such as the results of a reduction.
    pub(super) fn begin_fetch(self: &Arc<Self>, from: &Buffer, bytes: usize) -> Result<Arrival> {
        if bytes == 0 {
            return Ok(Arrival { gpu: self.clone(), pinned: None, bytes });
        }
        let mut pinned = self.stage(bytes)?;
        // SAFETY: both ranges fit. Earlier copies with this memory are earlier in the queue.
        unsafe { self.driver.download(from.holding::<u8>(bytes).handle(), 0, pinned.address, bytes) }?;
        pinned.idle_from = Some(self.mark()?);
        Ok(Arrival { gpu: self.clone(), pinned: Some(pinned), bytes })
    }

    /// The same for the bytes of an array.
    pub fn begin_download(self: &Arc<Self>, from: &Buffer, bytes: usize) -> Result<Arrival> {
        if bytes > 0 {
            self.count_transfer(bytes);
        }
        self.begin_fetch(from, bytes)
    }

    /// Queues a copy into an array from byte `offset` on. `bytes` is free again at once.
    pub fn begin_upload(&self, bytes: &[u8], to: &Buffer, offset: usize) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        self.count_transfer(bytes.len());
        self.begin_store(bytes, to, offset)
    }

    /// The same for a kernel's few parameters.
    pub(super) fn begin_store(&self, bytes: &[u8], to: &Buffer, offset: usize) -> Result<()> {
        let (mut pinned, to) = (self.stage(bytes.len())?, to.holding::<u8>(offset + bytes.len()).handle());
        pinned.idle_from.iter().try_for_each(|mark| self.reach(mark))?;
        // SAFETY: both ranges fit, no copy uses the memory now, and the mark keeps the host from it until
        // this one has run.
        unsafe {
            pinned.address.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            self.driver.upload(pinned.address, to, offset, bytes.len())?;
        }
        pinned.idle_from = Some(self.mark()?);
        lock(&self.stages).push(pinned);
        Ok(())
    }
}

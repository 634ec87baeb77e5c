//! Copies through pinned memory, during which the host goes on: uploads, halos, and the results of reductions.

use super::drivers::{Driver, Handle};
use super::memory::{Buffer, NAN_BYTE, has_nan};
use super::{Gpu, Mark};
use crate::base::error::Result;
use crate::base::lock;
use bytemuck::Pod;
use std::sync::{Arc, OnceLock};

/// A large array goes up in chunks, so that the host fills one while the device reads another.
pub(super) const CHUNK_BYTES: usize = 4 << 20;
/// A thread's share of a chunk.
const PIECE_BYTES: usize = 128 << 10;
/// The uploads of one size that may be under way before the host waits for the first.
const MOST_UNDER_WAY: usize = 4;
const MOST_HALOS_UNDER_WAY: usize = 16;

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

impl Pinned {
    fn room(&mut self) -> &mut [u8] {
        assert!(self.idle_from.is_none());
        // SAFETY: it has these bytes, and no copy uses them.
        unsafe { std::slice::from_raw_parts_mut(self.address, self.bytes) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: the memory is this driver's, and is released once.
        unsafe { self.driver.unpin(self.handle, self.address) }
    }
}

/// A copy to the host that has been queued.
pub(crate) struct Arrival {
    gpu: Arc<Gpu>,
    /// Absent if there is nothing to copy, or the device has failed.
    pinned: Option<Pinned>,
    bytes: usize,
    /// What stands for the items after a failure.
    lost: OnceLock<Vec<u64>>,
}

impl Arrival {
    /// Whether [`wait`](Self::wait) would return at once.
    pub(super) fn has_come(&self) -> bool {
        self.pinned.iter().flat_map(|pinned| &pinned.idle_from).all(|mark| self.gpu.has_reached(mark))
    }

    fn reach(&self) -> Result<&[u8]> {
        let Some(Pinned { address, idle_from: Some(mark), .. }) = &self.pinned else {
            return self.gpu.check().map(|()| &[][..]);
        };
        self.gpu.reach(mark)?;
        // SAFETY: the copy has filled these bytes, and no other uses the memory while `self` holds it.
        Ok(unsafe { std::slice::from_raw_parts(*address, self.bytes) })
    }

    /// Waits for this copy, but not for what was queued after it. Among several ranks, the numbers from a device
    /// that has failed are NaN.
    pub fn wait<T: Pod>(&self) -> Result<&[T]> {
        if self.bytes == 0 {
            return Ok(&[]);
        }
        let arrived = if has_nan::<T>() { self.gpu.queue.tolerate(self.reach())? } else { Some(self.reach()?) };
        let nans = || vec![u64::from_ne_bytes([NAN_BYTE; 8]); self.bytes.div_ceil(8)];
        let bytes = arrived.unwrap_or_else(|| &bytemuck::cast_slice(self.lost.get_or_init(nans))[..self.bytes]);
        Ok(bytemuck::cast_slice(bytes))
    }
}

impl Drop for Arrival {
    fn drop(&mut self) {
        lock(&self.gpu.stages).extend(self.pinned.take());
    }
}

impl Gpu {
    /// Pinned memory that no copy is using, or else, if there are `enough` of its size, the one that is free first.
    fn stage(&self, bytes: usize, enough: usize) -> Result<Pinned> {
        let bytes = bytes.next_power_of_two().max(4096);
        let mut stages = lock(&self.stages);
        let fitting = || (0..stages.len()).filter(|&k| stages[k].bytes == bytes);
        let idle = fitting().find(|&k| stages[k].idle_from.iter().all(|mark| self.has_reached(mark)));
        if let Some(chosen) = idle.or_else(|| fitting().next().filter(|_| fitting().count() >= enough)) {
            return Ok(stages.remove(chosen));
        }
        self.tally.arrays.add(1);
        let (handle, address) = self.queue.run(|driver| driver.pin(bytes))?;
        Ok(Pinned { driver: self.driver.clone(), handle, address, bytes, idle_from: None })
    }

    fn fetch_pinned(&self, from: Handle, offset: usize, bytes: usize) -> Result<Pinned> {
        let mut pinned = self.stage(bytes, 1)?;
        // SAFETY: both ranges fit. Earlier copies with this memory are earlier in the queue.
        self.queue.run(|driver| unsafe { driver.download(from, offset, pinned.address, bytes) })?;
        pinned.idle_from = Some(self.mark()?);
        Ok(pinned)
    }

    /// Queues a copy of a buffer's first bytes, such as the results of a reduction.
    pub(super) fn begin_fetch(self: &Arc<Self>, from: &Buffer, bytes: usize) -> Result<Arrival> {
        let from = from.holding::<u8>(bytes).handle();
        let pinned = if bytes == 0 { None } else { self.queue.tolerate(self.fetch_pinned(from, 0, bytes))? };
        Ok(Arrival { gpu: self.clone(), pinned, bytes, lost: OnceLock::new() })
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

    /// The same for items that `fill` writes straight into pinned memory.
    pub fn begin_upload_with<T: Pod>(
        &self,
        to: &Buffer,
        items: std::ops::Range<usize>,
        fill: impl FnOnce(&mut [T]) -> Result<()>,
    ) -> Result<()> {
        let bytes = items.len() * size_of::<T>();
        if bytes == 0 {
            return fill(&mut []);
        }
        self.count_transfer(bytes);
        let to = to.holding::<T>(items.end).handle();
        // `fill` may be an exchange, for which other ranks wait even if this device has failed.
        let Some(mut pinned) = self.queue.tolerate(self.writable_stage(bytes, MOST_HALOS_UNDER_WAY))? else {
            return fill(&mut vec![T::zeroed(); items.len()]);
        };
        fill(bytemuck::cast_slice_mut(&mut pinned.room()[..bytes]))?;
        self.queue.tolerate(self.send_stage(pinned, to, items.start * size_of::<T>(), bytes)).map(drop)
    }

    /// The same for a kernel's few parameters.
    pub(super) fn begin_store(&self, bytes: &[u8], to: &Buffer, offset: usize) -> Result<()> {
        let to = to.holding::<u8>(offset + bytes.len()).handle();
        let mut chunks = bytes.chunks(CHUNK_BYTES).zip((offset..).step_by(CHUNK_BYTES));
        let stored = chunks.try_for_each(|(chunk, offset)| self.store_chunk(chunk, to, offset));
        self.queue.tolerate(stored).map(drop)
    }

    /// One thread copies at a fraction of the link's speed.
    fn copy_on_host(&self, from: &[u8], to: &mut [u8]) {
        self.team.for_pieces(to, PIECE_BYTES, |range, piece| piece.copy_from_slice(&from[range]));
    }

    /// Fills `to` from byte `offset` of a buffer on. The device sends the next chunk while the host takes one.
    pub(super) fn fetch_in_chunks(&self, from: Handle, offset: usize, to: &mut [u8]) -> Result<()> {
        let take = |pinned: Pinned, chunk: &mut [u8]| {
            let mut pinned = self.idle(pinned)?;
            self.copy_on_host(&pinned.room()[..chunk.len()], chunk);
            lock(&self.stages).push(pinned);
            Ok(())
        };
        let mut earlier = None;
        for (chunk, offset) in to.chunks_mut(CHUNK_BYTES).zip((offset..).step_by(CHUNK_BYTES)) {
            let pinned = self.fetch_pinned(from, offset, chunk.len())?;
            earlier.replace((pinned, chunk)).map_or(Ok(()), |(pinned, chunk)| take(pinned, chunk))?;
        }
        earlier.map_or(Ok(()), |(pinned, chunk)| take(pinned, chunk))
    }

    fn store_chunk(&self, chunk: &[u8], to: Handle, offset: usize) -> Result<()> {
        let mut pinned = self.writable_stage(chunk.len(), MOST_UNDER_WAY)?;
        self.copy_on_host(chunk, &mut pinned.room()[..chunk.len()]);
        self.send_stage(pinned, to, offset, chunk.len())
    }

    fn writable_stage(&self, bytes: usize, enough: usize) -> Result<Pinned> {
        self.idle(self.stage(bytes, enough)?)
    }

    /// Waits for its last copy.
    fn idle(&self, mut pinned: Pinned) -> Result<Pinned> {
        pinned.idle_from.take().iter().try_for_each(|mark| self.reach(mark))?;
        Ok(pinned)
    }

    fn send_stage(&self, mut pinned: Pinned, to: Handle, offset: usize, bytes: usize) -> Result<()> {
        // SAFETY: the callers check both ranges, and the mark keeps the host from the memory until the copy has run.
        self.queue.run(|driver| unsafe { driver.upload(pinned.address, to, offset, bytes) })?;
        pinned.idle_from = Some(self.mark()?);
        lock(&self.stages).push(pinned);
        Ok(())
    }
}

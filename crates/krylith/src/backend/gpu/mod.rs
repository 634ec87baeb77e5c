//! Kernels on a GPU. Each is written once, in the C of `kernels/prelude.h`, and compiled at run time
//! as CUDA or OpenCL.
//!
//! A device runs its commands in order, and the host goes on without waiting until it needs a result.

mod algebra;
mod arrange;
pub(super) mod blocks;
pub(crate) mod bsr;
mod cache;
pub(super) mod coarsening;
pub(super) mod columns;
pub(super) mod csr;
pub(crate) mod drivers;
mod factor_pattern;
pub(super) mod factors;
pub(super) mod field;
mod figures;
pub(super) mod ghosts;
pub(super) mod indexed;
pub(super) mod launch;
pub(super) mod memory;
mod outside;
pub(super) mod product;
pub(super) mod program;
mod sort;
pub(super) mod staging;
pub(super) mod survey;
pub(crate) mod ties;
pub(super) mod triangle;
pub(super) mod wide_rows;

#[cfg(all(test, feature = "opencl"))]
mod tests;

use super::executor::Device;
use crate::base::counters::Tally;
use crate::base::error::{Result, ensure};
use crate::base::lock;
use drivers::{Choice, DeviceInfo, Driver, Handle};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

/// The threads of every group; `GROUP` in the prelude.
const GROUP: usize = 256;
/// The threads that share a slice of the product's rows, or one step of a reduction; `LANES` in the prelude.
const LANES: usize = 32;

/// An open device.
pub(crate) struct Gpu {
    driver: Arc<dyn Driver>,
    pub index: usize,
    pub info: DeviceInfo,
    /// The threads that share a long row of a triangle: 32 or 64.
    warp: usize,
    tally: Arc<Tally>,
    kernels: Mutex<launch::Loaded>,
    passes: Mutex<program::Passes>,
    stages: Mutex<Vec<staging::Pinned>>,
    /// Where the peaks of columns are found.
    peaks: Mutex<Option<memory::Buffer>>,
    /// How many marks have been set, and the last that is known to be reached.
    marks: Mutex<u64>,
    reached: AtomicU64,
}

/// A place in the device's queue.
struct Mark {
    driver: Arc<dyn Driver>,
    event: Handle,
    number: u64,
}

impl Drop for Mark {
    fn drop(&mut self) {
        // SAFETY: the event is this driver's, and is released once.
        unsafe { self.driver.forget(self.event) }
    }
}

impl Gpu {
    pub fn open(device: Device, choice: Choice, tally: &Arc<Tally>) -> Result<Arc<Self>> {
        let (driver, index, info) = drivers::open(device, choice)?;
        Ok(Arc::new(Gpu {
            warp: driver.warp(),
            driver,
            index,
            info,
            tally: tally.clone(),
            kernels: Mutex::default(),
            passes: Mutex::default(),
            stages: Mutex::default(),
            peaks: Mutex::default(),
            marks: Mutex::default(),
            reached: AtomicU64::new(0),
        }))
    }

    fn mark(&self) -> Result<Mark> {
        let mut marks = lock(&self.marks);
        *marks += 1;
        Ok(Mark { driver: self.driver.clone(), event: self.driver.mark()?, number: *marks })
    }

    /// Costs nothing if the host has already waited for a later mark.
    fn reach(&self, mark: &Mark) -> Result<()> {
        if self.reached.load(Ordering::Acquire) < mark.number {
            self.tally.device_waits.add(1);
            // SAFETY: the mark holds its event.
            unsafe { self.driver.wait(mark.event) }?;
            self.reached.fetch_max(mark.number, Ordering::Release);
        }
        Ok(())
    }

    /// Waits for all commands so far.
    pub fn finish(&self) -> Result<()> {
        let marks = *lock(&self.marks);
        self.tally.device_waits.add(1);
        self.driver.finish()?;
        self.reached.fetch_max(marks, Ordering::Release);
        Ok(())
    }

    pub fn stream(&self) -> Handle {
        self.driver.stream()
    }

    /// Makes later commands wait for what the caller's stream holds now, if there is one.
    ///
    /// # Safety
    /// The stream is alive, and belongs to this device's context.
    pub unsafe fn follow(&self, stream: Option<Handle>) -> Result<()> {
        // SAFETY: the caller's promise.
        stream.map_or(Ok(()), |stream| unsafe { self.driver.follow(stream) })
    }

    /// Makes the caller's stream, or else the host, wait for all commands so far.
    ///
    /// # Safety
    /// As for [`follow`](Self::follow).
    pub unsafe fn precede(&self, stream: Option<Handle>) -> Result<()> {
        // SAFETY: the caller's promise.
        stream.map_or_else(|| self.finish(), |stream| unsafe { self.driver.precede(stream) })
    }

    /// Fails unless `other`, where some data lives, is this device.
    pub fn check_holds(self: &Arc<Self>, other: Option<&Arc<Gpu>>) -> Result<()> {
        let same = other.is_some_and(|other| Arc::ptr_eq(self, other));
        ensure!(same, "vectors and matrices that work together on a device must come from the same context");
        Ok(())
    }

    fn count_transfer(&self, bytes: usize) {
        self.tally.transfers.add(1);
        self.tally.transfer_bytes.add(bytes);
    }
}

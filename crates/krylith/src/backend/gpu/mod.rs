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
pub(crate) mod launch;
pub(super) mod memory;
mod outside;
mod pool;
pub(super) mod product;
pub(super) mod program;
mod programs;
mod queue;
pub(crate) mod scope;
mod sort;
pub(super) mod staging;
pub(super) mod survey;
mod symbolic;
pub(crate) mod ties;
pub(super) mod triangle;
pub(super) mod wide_rows;

#[cfg(all(test, feature = "opencl"))]
mod tests;

use super::cpu::team::Team;
use super::executor::Device;
use crate::base::counters::Tally;
use crate::base::error::{Result, ensure};
use crate::base::lock;
use drivers::{Choice, DeviceInfo, Driver, Handle};
use queue::Queue;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

/// The threads of every group; `GROUP` in the prelude.
const GROUP: usize = 256;
/// The threads that share a slice of the product's rows, or one step of a reduction; `LANES` in the prelude.
const LANES: usize = 32;

/// An open device.
pub(crate) struct Gpu {
    driver: Arc<dyn Driver>,
    queue: Arc<Queue>,
    pub index: usize,
    pub info: DeviceInfo,
    /// The threads that share a long row of a triangle: 32 or 64.
    warp: usize,
    /// How often a group polls for another's rows before it gives up; `None` if the other is sure to come.
    patience: Option<usize>,
    /// Whether a group has given up, so that triangles take a launch for each level.
    has_stalled: AtomicBool,
    /// It fills and empties pinned memory.
    team: Arc<Team>,
    tally: Arc<Tally>,
    compilers: programs::Compilers,
    kernels: Mutex<launch::Known>,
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
    pub fn open(device: Device, choice: Choice, team: &Arc<Team>, tally: &Arc<Tally>) -> Result<Arc<Self>> {
        let (driver, index, info) = drivers::open(device, choice)?;
        Ok(Arc::new(Gpu {
            warp: driver.warp(),
            patience: (!driver.promises_progress()).then(|| triangle::patience(&info)),
            has_stalled: AtomicBool::new(false),
            queue: Arc::new(Queue::new(&driver, tally, pool::Pool::for_device(info.memory())?)),
            driver,
            index,
            info,
            team: team.clone(),
            tally: tally.clone(),
            compilers: Default::default(),
            kernels: Mutex::default(),
            passes: Mutex::default(),
            stages: Mutex::default(),
            peaks: Mutex::default(),
            marks: Mutex::default(),
            reached: AtomicU64::new(0),
        }))
    }

    /// Says that other ranks will wait for this device's results, so that its failure must not stop this one.
    pub fn note_partners(&self) {
        self.queue.note_partners();
    }

    /// Fails if the device has. It does not wait.
    pub fn check(&self) -> Result<()> {
        self.queue.check()
    }

    fn mark(&self) -> Result<Mark> {
        let mut marks = lock(&self.marks);
        let event = self.queue.run(|driver| driver.mark())?;
        *marks += 1;
        Ok(Mark { driver: self.driver.clone(), event, number: *marks })
    }

    /// Whether the host has waited for it, or for something later.
    fn has_reached(&self, mark: &Mark) -> bool {
        self.reached.load(Ordering::Acquire) >= mark.number
    }

    fn reach(&self, mark: &Mark) -> Result<()> {
        if self.has_reached(mark) {
            return self.check();
        }
        self.tally.device_waits.add(1);
        // SAFETY: the mark holds its event.
        self.queue.wait(|driver| unsafe { driver.wait(mark.event) })?;
        self.reached.fetch_max(mark.number, Ordering::Release);
        Ok(())
    }

    fn drain(&self) -> Result<()> {
        let marks = *lock(&self.marks);
        self.tally.device_waits.add(1);
        self.queue.wait(|driver| driver.finish())?;
        self.reached.fetch_max(marks, Ordering::Release);
        Ok(())
    }

    /// The outcome of a wait, unless the rank must carry on.
    fn waited(&self, outcome: Result<()>) -> Result<()> {
        if scope::carries_on() { self.queue.tolerate(outcome).map(drop) } else { outcome }
    }

    /// Waits for all commands so far.
    pub fn finish(&self) -> Result<()> {
        self.waited(self.drain())
    }

    /// Queues a command that gives no result.
    fn command(&self, command: impl Fn(&dyn Driver) -> Result<()>) -> Result<()> {
        self.queue.tolerate(self.queue.run(command)).map(drop)
    }

    /// Queues `kernels`, and runs `other` once the commands before them have ended. In it, another library may
    /// use the device's addresses. Says whether it ran, which it does not once the device has failed.
    pub fn share_beside(
        &self,
        kernels: impl FnOnce() -> Result<()>,
        mut other: impl FnMut() -> Result<()>,
    ) -> Result<bool> {
        let mark = self.mark();
        kernels()?;
        let is_sound =
            self.queue.tolerate(mark.and_then(|mark| self.reach(&mark)).and_then(|()| self.check()))?.is_some();
        if is_sound {
            self.driver.share(&mut other)?;
        }
        Ok(is_sound)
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
        stream.map_or(Ok(()), |stream| self.command(|driver| unsafe { driver.follow(stream) }))
    }

    /// Makes the caller's stream, or else the host, wait for all commands so far.
    ///
    /// # Safety
    /// As for [`follow`](Self::follow).
    pub unsafe fn precede(&self, stream: Option<Handle>) -> Result<()> {
        let Some(stream) = stream else { return self.finish() };
        // SAFETY: the caller's promise.
        self.waited(self.queue.wait(|driver| unsafe { driver.precede(stream) }))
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

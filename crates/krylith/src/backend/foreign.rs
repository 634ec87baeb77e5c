//! Device memory that belongs to the caller.

use super::array::Array;
use super::executor::Executor;
use super::gpu::Gpu;
use super::gpu::memory::{Buffer, Keeper};
use crate::base::error::{Result, ensure};
use bytemuck::Pod;
use std::marker::PhantomData;
use std::sync::Arc;

/// Names an array of `T` that the caller holds on a device, so that a [`Vector`](crate::Vector) or a
/// [`Matrix`](crate::Matrix) can use it there.
#[derive(Clone, Copy, Debug)]
pub struct DeviceMemory<T> {
    address: u64,
    len: usize,
    stream: Option<u64>,
    items: PhantomData<T>,
}

impl<T> DeviceMemory<T> {
    /// `len` items at a CUDA device address, or at the start of an OpenCL `cl_mem`.
    ///
    /// With a `stream` (a `CUstream`, where 0 is the default stream, or a `cl_command_queue`), a call that
    /// uses the memory runs after what the stream holds, and the stream's later work runs after the call's.
    /// Without one the data must be ready, and the call waits for the device before it returns.
    ///
    /// # Safety
    /// The memory holds `len` items. It and the stream belong to the CUDA primary context or the OpenCL
    /// context of the [`Context`](crate::Context) that is to use them, and stay valid while it does. Meanwhile
    /// nothing else writes the memory, or reads it if Krylith writes.
    pub unsafe fn new(address: u64, len: usize, stream: Option<u64>) -> Self {
        DeviceMemory { address, len, stream, items: PhantomData }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// A buffer for commands that run after those now in the caller's stream.
    pub(super) fn buffer(&self, gpu: &Gpu, keeper: Keeper) -> Result<Buffer> {
        // SAFETY: the promise made to `new`.
        unsafe { gpu.follow(self.stream).and_then(|()| gpu.borrow::<T>(self.address, self.len, keeper)) }
    }

    /// Runs `scope`, and then lets the caller go on behind its commands, even if it failed.
    pub(super) fn visit<R>(&self, gpu: &Gpu, scope: impl FnOnce(&Buffer) -> Result<R>) -> Result<R> {
        let outcome = scope(&self.buffer(gpu, Box::new(()))?);
        // SAFETY: the promise made to `new`.
        let handed_back = unsafe { gpu.precede(self.stream) };
        outcome.and_then(|value| handed_back.map(|()| value))
    }
}

impl<T: Pod + Send + Sync> DeviceMemory<T> {
    /// An array in this memory, until [`take_back`](Self::take_back).
    pub(crate) fn array(&self, executor: &Arc<Executor>) -> Result<Array<T>> {
        Ok(Array::on_device(executor, self.buffer(executor.needed_gpu()?, Box::new(()))?))
    }

    /// Leaves the array's items in this memory, and lets the caller go on behind its commands.
    pub(crate) fn take_back(&self, array: &Array<T>) -> Result<()> {
        let gpu = array.executor().needed_gpu()?;
        let last = array.device(gpu)?;
        if self.len > 0 && last.handle() != self.address {
            ensure!(array.len() == self.len, "a borrowed vector was replaced by one of another length");
            return self.visit(gpu, |own| gpu.copy(last, own));
        }
        // SAFETY: the promise made to `new`.
        unsafe { gpu.precede(self.stream) }
    }
}

//! The memory that kernels work on.

use super::cpu::memory;
use super::executor::Executor;
use super::foreign::DeviceMemory;
use super::gpu::Gpu;
use super::gpu::memory::{Buffer, Keeper};
use super::loan::{Token, with_loan};
use super::replica::Replica;
use crate::backend::cpu::cuts::take_front;
use crate::base::error::{Result, ensure};
use bytemuck::Pod;
use std::ptr::NonNull;
use std::sync::Arc;

enum Host<T> {
    /// The items, after so many that only align them.
    Owned(Vec<T>, usize),
    /// The caller's buffer. The token tells the lender whether the array still exists.
    Lent { buffer: NonNull<[T]>, _token: Token },
}

// SAFETY: a lent buffer stands for the `&mut [T]` or `&[T]` that it was made from.
unsafe impl<T: Send> Send for Host<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Host<T> {}

impl<T> Host<T> {
    fn items(&self) -> &[T] {
        match self {
            Host::Owned(items, skip) => &items[*skip..],
            // SAFETY: the loan keeps the buffer borrowed for as long as the array exists.
            Host::Lent { buffer, .. } => unsafe { buffer.as_ref() },
        }
    }

    fn items_mut(&mut self) -> &mut [T] {
        match self {
            Host::Owned(items, skip) => &mut items[*skip..],
            // SAFETY: as above. An array from `lend` is never written, nor outdated and then refreshed.
            Host::Lent { buffer, .. } => unsafe { buffer.as_mut() },
        }
    }
}

/// Items on an executor. At least one side's copy is current, and asking for the other brings it up to date.
pub(crate) struct Array<T> {
    executor: Arc<Executor>,
    rows: usize,
    /// The columns, which lie side by side within a row, and the most that there is room for.
    columns: usize,
    most_columns: usize,
    host: Replica<Host<T>>,
    device: Replica<Buffer>,
    /// Whether the device holds the zeros that it was made with, which need not travel.
    is_blank: bool,
}

const REPLACED: &str = "a borrowed vector was replaced by one of another length";

impl<T: Pod + Send + Sync> Array<T> {
    fn from_sides(executor: &Arc<Executor>, rows: usize, host: Replica<Host<T>>, device: Replica<Buffer>) -> Self {
        Array { executor: executor.clone(), rows, columns: 1, most_columns: 1, host, device, is_blank: false }
    }

    fn on_host(executor: &Arc<Executor>, host: Host<T>) -> Self {
        Self::from_sides(executor, host.items().len(), host.into(), Replica::default())
    }

    pub(super) fn on_device(executor: &Arc<Executor>, buffer: Buffer) -> Self {
        Self::from_sides(executor, buffer.bytes() / size_of::<T>(), Replica::default(), buffer.into())
    }

    pub fn zeroed(executor: &Arc<Executor>, len: usize) -> Result<Self> {
        let Some(gpu) = &executor.gpu else { return Ok(Self::from_vec(executor, memory::zeroed(len)?)) };
        executor.tally.arrays.add(1);
        Ok(Array { is_blank: true, ..Self::on_device(executor, gpu.zeroed::<T>(len)?) })
    }

    /// Zeros from the start of a cache line, so that a row of several columns spans as few as it can.
    fn aligned_zeros(executor: &Arc<Executor>, len: usize) -> Result<Self> {
        if executor.gpu.is_some() {
            return Self::zeroed(executor, len);
        }
        let spare = 64 / size_of::<T>();
        let mut items: Vec<T> = memory::zeroed(len.saturating_add(spare))?;
        let skip = items.as_ptr().align_offset(64).min(spare);
        items.truncate(skip + len);
        executor.tally.arrays.add(1);
        Ok(Self::on_host(executor, Host::Owned(items, skip)))
    }

    pub fn from_vec(executor: &Arc<Executor>, items: Vec<T>) -> Self {
        executor.tally.arrays.add(1);
        Self::on_host(executor, Host::Owned(items, 0))
    }

    /// # Safety
    /// `buffer` stays borrowed for as long as the array exists, and exclusively if that is written.
    pub unsafe fn in_host_memory(executor: &Arc<Executor>, buffer: NonNull<[T]>) -> Self {
        Self::on_host(executor, Host::Lent { buffer, _token: Token::unwatched() })
    }

    /// Takes over the caller's memory. `owner` is dropped once no command uses it.
    pub fn from_device(executor: &Arc<Executor>, memory: &DeviceMemory<T>, owner: Keeper) -> Result<Self> {
        let gpu = executor.needed_gpu()?;
        Ok(Self::on_device(executor, memory.buffer(gpu, gpu.outlasting_queue(owner))?))
    }

    pub fn copied_from(executor: &Arc<Executor>, memory: &DeviceMemory<T>) -> Result<Self> {
        let gpu = executor.needed_gpu()?;
        let copy = gpu.allocate::<T>(memory.len())?;
        memory.visit(gpu, |given| gpu.copy(given, &copy))?;
        Ok(Self::on_device(executor, copy))
    }

    /// Lends `buffer` to `scope` as an array inside `wrap`'s result. Afterwards `buffer` holds the
    /// array's contents.
    pub fn lend_mut<W: AsMut<Self>, R>(
        executor: &Arc<Executor>,
        buffer: &mut [T],
        wrap: impl FnOnce(Self) -> W,
        scope: impl FnOnce(&mut W) -> R,
    ) -> Result<R> {
        let lent = NonNull::from(buffer);
        let mut replacement = None;
        let outcome = with_loan(|_token| -> Result<R> {
            let mut wrapped = wrap(Self::on_host(executor, Host::Lent { buffer: lent, _token }));
            let outcome = scope(&mut wrapped);
            let array = wrapped.as_mut();
            let len = array.host()?.len();
            if let Some(Host::Owned(items, skip)) = array.host.current_mut() {
                ensure!(len == lent.len(), "{REPLACED}");
                items.drain(..*skip);
                replacement = Some(std::mem::take(items));
            }
            Ok(outcome)
        })?;
        // The scope assigned another array, whose contents it expects to find in the buffer.
        if let Some(items) = replacement {
            // SAFETY: the loan has ended, so nothing else refers to the buffer.
            unsafe { &mut *lent.as_ptr() }.copy_from_slice(&items[..lent.len()]);
        }
        Ok(outcome)
    }

    /// The same for memory on the device.
    pub fn lend_device<W: AsMut<Self>, R>(
        executor: &Arc<Executor>,
        memory: &DeviceMemory<T>,
        wrap: impl FnOnce(Self) -> W,
        scope: impl FnOnce(&mut W) -> R,
    ) -> Result<R> {
        let gpu = executor.needed_gpu()?;
        memory.visit(gpu, |lent| {
            with_loan(|token| {
                let mut wrapped = wrap(Self::on_device(executor, lent.alias(Box::new(token))));
                let outcome = scope(&mut wrapped);
                let last = wrapped.as_mut().device(gpu)?;
                if last.handle() != lent.handle() {
                    ensure!(last.bytes() == lent.bytes(), "{REPLACED}");
                    gpu.copy(last, lent)?;
                }
                Ok(outcome)
            })
        })
    }

    /// The same for reading a buffer on the host. `wrap` must not write to the array.
    pub fn lend<W, R>(
        executor: &Arc<Executor>,
        buffer: &[T],
        wrap: impl FnOnce(Self) -> W,
        scope: impl FnOnce(&W) -> R,
    ) -> R {
        with_loan(|_token| scope(&wrap(Self::on_host(executor, Host::Lent { buffer: buffer.into(), _token }))))
    }

    /// Both at once, for `count` arrays of one length in each buffer. `scope` must not replace any.
    pub fn lend_columns<W, R>(
        executor: &Arc<Executor>,
        count: usize,
        (inputs, outputs): (&[T], &mut [T]),
        wrap: impl Fn(Self) -> W,
        unwrap: impl Fn(&W) -> &Self,
        scope: impl FnOnce(&[W], &mut [W]) -> R,
    ) -> Result<R> {
        let rows = inputs.len().checked_div(count).unwrap_or(0);
        with_loan(|token| {
            let lend = |buffer| wrap(Self::on_host(executor, Host::Lent { buffer, _token: token.clone() }));
            if count == 1 {
                let mut output = lend(outputs.into());
                let outcome = scope(std::slice::from_ref(&lend(inputs.into())), std::slice::from_mut(&mut output));
                return unwrap(&output).host().map(|_| outcome);
            }
            let mut rest = outputs;
            let mut lent = memory::with_capacity(count.saturating_mul(2))?;
            lent.extend((0..count).map(|column| lend(inputs[column * rows..][..rows].into())));
            lent.extend((0..count).map(|_| lend(take_front(&mut rest, rows).into())));
            let (inputs, outputs) = lent.split_at_mut(count);
            let outcome = scope(inputs, outputs);
            outputs.iter().try_for_each(|output| unwrap(output).host().map(drop))?;
            Ok(outcome)
        })
    }

    pub fn executor(&self) -> &Arc<Executor> {
        &self.executor
    }

    /// The items in all columns.
    pub fn len(&self) -> usize {
        self.rows * self.columns
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    pub fn most_columns(&self) -> usize {
        self.most_columns
    }

    /// The items that each side has room for.
    fn capacity(&self) -> usize {
        self.rows * self.most_columns
    }

    /// For a work array, whose items are lost if the number changes. It keeps the room that it has.
    pub fn set_columns(&mut self, columns: usize) -> Result<()> {
        if columns > self.most_columns {
            *self = self.zeros_with(columns)?;
        }
        self.columns = columns;
        Ok(())
    }

    /// Zeros with its rows, and this many columns.
    pub fn zeros_with(&self, columns: usize) -> Result<Self> {
        let items = Self::aligned_zeros(&self.executor, self.rows.saturating_mul(columns))?;
        Ok(Array { rows: self.rows, columns, most_columns: columns, ..items })
    }

    pub fn is_on_host(&self) -> bool {
        self.host.current().is_some()
    }

    /// The device and its copy, if that is current.
    pub(super) fn resident(&self) -> Option<(&Arc<Gpu>, &Buffer)> {
        self.executor.gpu.as_ref().zip(self.device.current())
    }

    #[inline]
    pub fn host(&self) -> Result<&[T]> {
        let download = |host: &mut Host<T>| {
            let (gpu, buffer) = self.resident().expect("one side is current");
            if self.is_blank { Ok(()) } else { gpu.download(buffer, 0, &mut host.items_mut()[..self.len()]) }
        };
        let host =
            self.host.refreshed(|| memory::zeroed(self.capacity()).map(|items| Host::Owned(items, 0)), download)?;
        Ok(&host.items()[..self.len()])
    }

    #[inline]
    pub fn host_mut(&mut self) -> Result<&mut [T]> {
        self.host()?;
        self.device.outdate();
        self.is_blank = false;
        let len = self.len();
        Ok(&mut self.host.current_mut().expect("it was just refreshed").items_mut()[..len])
    }

    /// The copy on `gpu`, which must be this array's.
    pub fn device(&self, gpu: &Arc<Gpu>) -> Result<&Buffer> {
        gpu.check_holds(self.executor.gpu.as_ref())?;
        self.device.refreshed(
            || gpu.allocate_in_passing::<T>(self.rows * self.most_columns),
            |buffer| gpu.upload(self.host()?, buffer),
        )
    }

    /// The same for a kernel that writes it, and overwrites so many leading items without reading them.
    pub fn device_output(&mut self, gpu: &Arc<Gpu>, overwritten: usize) -> Result<&Buffer> {
        if overwritten >= self.len() {
            gpu.check_holds(self.executor.gpu.as_ref())?;
            self.device.or_made(|| gpu.allocate_in_passing::<T>(self.rows * self.most_columns))?;
        }
        self.device(gpu)?;
        self.host.outdate();
        self.is_blank = false;
        self.device(gpu)
    }

    /// Overwrites the items from `at` on, wherever the array is.
    pub fn write_at(&mut self, at: usize, items: &[T]) -> Result<()> {
        match self.resident().map(|resident| resident.0.clone()) {
            Some(gpu) => {
                gpu.begin_upload(bytemuck::cast_slice(items), self.device_output(&gpu, 0)?, at * size_of::<T>())
            }
            None => self.host_mut().map(|host| host[at..][..items.len()].copy_from_slice(items)),
        }
    }

    /// The same for `len` items that `fill` writes: in place, or into the pinned memory that they travel from.
    pub fn write_with(&mut self, at: usize, len: usize, fill: impl FnOnce(&mut [T]) -> Result<()>) -> Result<()> {
        match self.resident().map(|resident| resident.0.clone()) {
            Some(gpu) => gpu.begin_upload_with(self.device_output(&gpu, 0)?, at..at + len, fill),
            None => fill(&mut self.host_mut()?[at..][..len]),
        }
    }

    /// Copies out the items from `at` on, wherever the array is.
    pub fn read_into(&self, at: usize, items: &mut [T]) -> Result<()> {
        match self.resident().filter(|_| !self.is_on_host()) {
            Some((gpu, buffer)) => gpu.download(buffer, at, items),
            None => self.host().map(|host| items.copy_from_slice(&host[at..][..items.len()])),
        }
    }

    pub(super) fn into_device(self, gpu: &Arc<Gpu>) -> Result<Buffer> {
        self.device(gpu)?;
        Ok(self.device.into_current().expect("it was just refreshed"))
    }

    pub fn into_vec(self) -> Result<Vec<T>> {
        let len = self.host()?.len();
        match self.host.into_current().expect("it was just refreshed") {
            Host::Owned(mut items, skip) => {
                items.drain(..skip);
                items.truncate(len);
                Ok(items)
            }
            lent => memory::collected(lent.items().iter().copied()),
        }
    }
}

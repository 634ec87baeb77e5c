//! The frame around a call that works on a device: its kernels start in runs, and its failure reaches every rank.

use super::context::Context;
use crate::backend::gpu::{Gpu, scope};
use crate::base::error::Result;

impl Context {
    fn gpu(&self) -> Option<&Gpu> {
        self.executor().gpu.as_deref()
    }

    /// Fails on every rank if the device of any has failed. Collective.
    pub(crate) fn agree_on_devices(&self) -> Result<()> {
        let Some(gpu) = self.gpu() else { return Ok(()) };
        let ranks = self.communicator();
        match ranks.size() {
            1 => gpu.check(),
            _ => ranks.agree(gpu.check().map_err(|failure| failure.within(format_args!("rank {}", ranks.rank())))),
        }
    }

    /// The same after a reduction has given NaN, as a failed device makes it. Within [`in_step`](Self::in_step)
    /// that waits for the end, since other ranks than this reduction's may be waiting.
    pub(super) fn explain_nan(&self) -> Result<()> {
        if scope::carries_on() { Ok(()) } else { self.agree_on_devices() }
    }

    /// Runs a set-up or a solve. A rank whose device fails keeps sending its messages, with NaN for the numbers,
    /// which soon ends any iteration. All ranks then get the failure in place of the outcome. Collective.
    #[inline]
    pub(crate) fn in_step<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        let Some(gpu) = self.gpu().filter(|_| !scope::carries_on()) else { return work() };
        let outcome = scope::carrying_on(work);
        gpu.join_compilers();
        self.agree_on_devices().and(outcome)
    }

    /// Runs work whose kernels may be held back, and replayed as graphs. All have been queued when it returns.
    #[inline]
    pub(crate) fn recording<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        match self.gpu() {
            Some(gpu) => gpu.recording(work),
            None => work(),
        }
    }

    /// Runs the caller's code, for which each call queues its kernels before it returns.
    #[inline]
    pub(crate) fn calling_back<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        match self.gpu() {
            Some(gpu) => gpu.not_recording(work),
            None => work(),
        }
    }
}

//! The kernels of multigrid's set-up; see `backend/coarsening`.

pub(crate) mod aggregation;
pub(crate) mod candidates;
pub(crate) mod diagonal;
pub(crate) mod galerkin;
pub(crate) mod prolongator;

use super::bsr::DeviceBsr;
use super::launch::{Source, arguments, source};
use crate::base::error::Result;

pub(super) const COARSENING: Source = source!(
    "offsets.h",
    "bsr.h",
    "figures.h",
    "random.h",
    "sizes.h",
    "diagonal.c",
    "coupling.c",
    "candidates.c",
    "prolongator.c"
);

impl DeviceBsr {
    /// The arguments `SQUARE` of these kernels.
    fn square(&self) -> [u64; 5] {
        assert!(self.tile.height == self.tile.width && self.pattern.rows <= self.pattern.width);
        arguments![self.pattern.rows, self.tile.height, self.pattern.starts, self.pattern.columns, self.values]
    }

    /// Queues one of these kernels in its scalar, with the arguments in parts.
    ///
    /// # Safety
    /// As for `Gpu::launch`.
    unsafe fn coarsen(&self, kernel: &'static str, threads: usize, arguments: &[&[u64]]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.gpu().launch(COARSENING.of(self.kind), kernel, threads, &arguments.concat()) }
    }
}

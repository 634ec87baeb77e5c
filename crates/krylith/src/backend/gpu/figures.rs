//! Sums and maxima over rows, for set-up; see `kernels/figures.h`.

use super::Gpu;
use super::launch::{Source, arguments, source};
use crate::base::error::Result;

pub(super) const FIGURES: Source = source!("figures.c");
const MOST_THREADS: usize = 1 << 17;
/// The values that one thread joins.
const SHARE: usize = 64;

impl Gpu {
    /// Runs a kernel that reports `N` figures, of which the first `sums` are sums and the others maxima.
    ///
    /// # Safety
    /// As for [`launch`](Self::launch), with the arguments after `FIGURES`.
    pub(super) unsafe fn figures<const N: usize>(
        &self,
        source: Source,
        name: &'static str,
        rows: usize,
        sums: usize,
        arguments: &[u64],
    ) -> Result<[f64; N]> {
        let mut len = rows.clamp(1, MOST_THREADS);
        let mut partials = self.allocate::<f64>(N * len)?;
        // SAFETY: the caller's promise, and there is room for each thread's figures.
        unsafe { self.launch(source, name, len, &[&arguments![len, partials], arguments].concat()) }?;
        while len > 1 {
            let fewer = len.div_ceil(SHARE);
            let joined = self.allocate::<f64>(N * fewer)?;
            // SAFETY: both have these lengths.
            unsafe {
                self.launch(FIGURES, "join_figures", N * fewer, &arguments![N, sums, len, fewer, partials, joined])
            }?;
            partials = joined;
            len = fewer;
        }
        self.item(&partials, 0)
    }
}

//! The submatrix of a run of a rank's own rows, which a device cuts out without lists from the host.

use super::Matrix;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::layout::Layout;
use std::ops::Range;

impl<T: Scalar> Matrix<T> {
    /// A\[`rows`, `rows`\] of a square matrix, for this rank alone, which owns those global rows. Collective.
    pub(crate) fn diagonal_block(&self, rows: Range<usize>) -> Result<Self> {
        let ranks = self.context().communicator();
        if !self.context().has_gpu() {
            return self.local_submatrix(&Vec::from_iter(rows));
        }
        let cut_out = || {
            let first = self.layout().owned().start;
            let entries = self.entries.diagonal_block(rows.start - first..rows.end - first)?;
            let context = self.context().local();
            let layout = Layout::even(context.communicator(), rows.len(), 1)?;
            Self::from_entries(&context, &layout, &layout, entries, Vec::new())
        };
        ranks.agree(cut_out())
    }
}

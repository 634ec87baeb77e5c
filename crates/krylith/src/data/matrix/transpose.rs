//! Forms the transpose, whose rows are then summed like any others.

use super::Matrix;
use super::bsr::DistributedBsr;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::numbering::Numbering;

impl<T: Scalar> Matrix<T> {
    /// Aᵀ as a new matrix, with the two layouts exchanged. Collective.
    pub fn transpose(&self) -> Result<Self> {
        self.transposed(false)
    }

    /// The conjugate transpose Aᴴ as a new matrix, with the two layouts exchanged. Collective.
    pub fn adjoint(&self) -> Result<Self> {
        self.transposed(true)
    }

    pub(crate) fn transposed(&self, conjugate: bool) -> Result<Self> {
        let context = self.context();
        let ranks = context.communicator();
        let rows = self.column_layout();
        let columns = self.layout();
        let flipped = ranks.agree(self.entries.transposed(conjugate))?;
        let transpose = if ranks.size() == 1 {
            Self::from_entries(context, rows, columns, flipped, Vec::new())?
        } else {
            // The rows that were ghost columns go to their owners.
            let partial = ranks.agree(flipped.in_place())?;
            let whole =
                DistributedBsr::deliver(context, partial, &self.column_numbering(), &Numbering::new(columns, []))?;
            let entries = ranks.agree(whole.local.into_entries(context.executor()))?;
            Self::from_entries(context, rows, columns, entries, whole.columns.ghosts)?
        };
        transpose.with_block_size(self.block_size)
    }
}

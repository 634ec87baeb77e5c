//! Matrices made from matrices: product, sum, scaling, submatrix, and zeroed rows and columns.
//!
//! These files find the columns of a result and move rows between ranks; the kernels are `backend::algebra`.

mod arithmetic;
mod diagonal_block;
mod dirichlet;
mod neighbourhood;
mod submatrix;

#[cfg(test)]
mod tests;

use super::Matrix;
use super::bsr::DistributedBsr;
use crate::backend::algebra::{ExtendedColumns, LocalRows};
use crate::base::csr::Csr;
use crate::base::error::{Result, invalid};
use crate::base::scalar::Scalar;
use crate::comm::halo::Halo;
use crate::comm::layout::Layout;
use crate::comm::numbering::Numbering;

impl<T: Scalar> Matrix<T> {
    /// How the columns of [`local`](Self::local) are numbered.
    pub(crate) fn column_numbering(&self) -> Numbering {
        Numbering::new(self.column_layout(), self.halo().ghosts.iter().copied())
    }

    /// The rows of a halo's ghosts, and the columns that they and its own rows have. Collective.
    fn fetch_rows(&self, halo: &Halo) -> Result<(Csr<T>, ExtendedColumns)> {
        let ranks = self.context().communicator();
        let _headroom = ranks.agree((!halo.is_idle()).then(|| self.headroom()).transpose())?;
        let local = ranks.agree(self.entries.in_place())?;
        let whole = DistributedBsr { local, rows: self.layout().clone(), columns: self.column_numbering() };
        let (rows, columns) = whole.ghost_rows(ranks, halo)?;
        ranks.agree(columns.sorted.check_len())?;
        Ok((rows.into_csr(), columns))
    }

    /// A matrix in the same context from each rank's outcome of a kernel. Collective.
    fn result(&self, rows: &Layout, columns: &Layout, local: Result<LocalRows<T>>) -> Result<Self> {
        let LocalRows { entries, ghosts } = self.context().communicator().agree(local)?;
        Self::from_entries(self.context(), rows, columns, entries, ghosts)
    }

    /// Checks a caller's global indices of `what`, and numbers them. Collective.
    fn number_indices(&self, layout: &Layout, indices: &[usize], what: &str) -> Result<Numbering> {
        let ranks = self.context().communicator();
        let len = layout.global_len();
        let numbering = match indices.iter().find(|&&index| index >= len) {
            Some(index) if ranks.size() > 1 => {
                Err(invalid!("{what} index {index}, given on rank {}, is outside 0..{len}", ranks.rank()))
            }
            Some(index) => Err(invalid!("{what} index {index} is outside 0..{len}")),
            None => Ok(Numbering::new(layout, indices.iter().copied())),
        };
        ranks.agree(numbering.and_then(|numbering| numbering.check_len().map(|()| numbering)))
    }
}

//! Brings a whole matrix to one rank.

use super::Matrix;
use crate::backend::cpu::memory;
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::scalar::Scalar;

impl<T: Scalar> Matrix<T> {
    /// A copy of all rows on the first rank, with global columns, which must fit 32 bits. The others get no rows.
    /// Collective.
    pub(crate) fn gathered(&self) -> Result<Csr<T>> {
        let ranks = self.context().communicator();
        let local = ranks.agree(self.local())?;
        // The first rank holds the parts and their concatenation.
        let bytes =
            2 * (self.entry_count() * (size_of::<u32>() + size_of::<T>()) + 2 * self.shape().0 * size_of::<usize>());
        let _headroom = ranks.agree(memory::headroom(if ranks.rank() == 0 { bytes } else { 0 }))?;
        let lengths = ranks.gather((0..local.rows()).map(|row| local.span(row).len()).collect(), 0)?;
        let columns =
            ranks.gather(local.columns().iter().map(|&column| self.global_column(column) as u32).collect(), 0)?;
        let values = ranks.gather(local.values().to_vec(), 0)?;
        let mut starts = vec![0];
        lengths.into_iter().for_each(|length: usize| starts.push(starts[starts.len() - 1] + length));
        Ok(Csr::new(self.shape().1, starts, columns, values))
    }
}

//! A diagonal block of a permuted and scaled matrix, read in place.

use crate::base::csr::Csr;
use crate::base::scalar::Scalar;

/// The block's rows, or with the transpose for `matrix` its columns.
#[derive(Clone, Copy)]
pub(crate) struct Lines<'a, T> {
    pub matrix: &'a Csr<T>,
    /// The matrix's row at each of the block's lines.
    pub order: &'a [u32],
    /// The place of each of the matrix's columns, of which the block's begin at `first`.
    pub places: &'a [u32],
    pub first: u32,
    pub row_scales: &'a [f64],
    pub column_scales: &'a [f64],
}

impl<T: Scalar> Lines<'_, T> {
    /// Gives `visit` the place and the value of each nonzero of a line whose place is at least `from`.
    #[inline(always)]
    pub fn visit(&self, line: usize, from: usize, mut visit: impl FnMut(usize, T)) {
        let row = self.order[line] as usize;
        let scale = self.row_scales[row];
        let start = self.first + from as u32;
        let len = (self.order.len() - from) as u32;
        for (column, value) in self.matrix.pairs(row) {
            let offset = self.places[column as usize].wrapping_sub(start);
            if offset < len && value != T::ZERO {
                visit(from + offset as usize, value.times(scale).times(self.column_scales[column as usize]));
            }
        }
    }
}

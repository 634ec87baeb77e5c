//! A diagonal block of a permuted and scaled matrix, read in place.

use crate::backend::cpu::simd::prefetch;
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
    /// Lines are visited in turn, but their rows lie all over the matrix.
    #[inline(always)]
    fn look_ahead(&self, line: usize) {
        const AHEAD: usize = 6;
        let Some(&[near, .., far]) = self.order.get(line + AHEAD..line + 2 * AHEAD) else { return };
        prefetch(&self.matrix.starts()[far as usize]);
        prefetch(&self.row_scales[far as usize]);
        let (columns, values) = self.matrix.row(near as usize);
        prefetch(columns.as_ptr());
        prefetch(values.as_ptr());
        prefetch(values.as_ptr_range().end);
        prefetch(self.places.as_ptr().wrapping_add(near as usize));
    }

    /// Gives `visit` the place and the value of each nonzero of a line whose place is at least `from`.
    #[inline(always)]
    pub fn visit(&self, line: usize, from: usize, mut visit: impl FnMut(usize, T)) {
        self.look_ahead(line);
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

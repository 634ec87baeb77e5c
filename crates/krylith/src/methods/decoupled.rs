//! Restores the symmetry that rows with only a diagonal entry hide.
//!
//! Codes often fix an unknown by replacing its row and leaving its column. Such rows are solved by
//! a division; a symmetric method then works on the matrix with their columns cleared.

use crate::backend::rows::RowSummary;
use crate::base::error::Result;
use crate::base::scalar::{Op, Scalar};
use crate::data::fused::Fused;
use crate::data::matrix::Matrix;
use crate::data::vector::Vector;

pub(crate) struct Decoupled<T> {
    pub matrix: Matrix<T>,
    /// The reciprocal of the diagonal in the fixed rows, and zero in the others.
    inverse_diagonal: Vector<T>,
}

impl<T: Scalar> Decoupled<T> {
    /// Collective.
    pub fn new(a: &Matrix<T>) -> Result<Self> {
        let inverse_diagonal = a.summarise(RowSummary::FixingInverse)?;
        Ok(Decoupled { matrix: a.with_columns_cleared(&inverse_diagonal)?, inverse_diagonal })
    }

    /// Changes the fixed unknowns so that their rows' part of the residual `r` vanishes.
    pub fn solve_fixed_rows(&self, op: Op, r: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        let mut pass = Fused::new();
        let x = pass.write(x);
        let r = pass.read(r);
        let inverse = pass.read_as(op, &self.inverse_diagonal);
        let step = pass.temporary();
        pass.multiply(step, inverse, r);
        pass.axpy(x, 1.0, step);
        pass.run()
    }
}

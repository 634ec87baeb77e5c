//! ILU(0) and IC(0), on each rank's own rows and their overlap.

#[cfg(test)]
mod tests;

use super::dense_blocks;
use super::schwarz::{LocalFactors, Overlap, Schwarz};
use crate::backend::array::Array;
use crate::backend::factors::{Factorisation, Factors};
use crate::base::csr::Csr;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::report::Reason;
use crate::base::scalar::{Op, Scalar};
use crate::data::matrix::Matrix;
use crate::data::operator::Operator;

/// Powers of two, from this one on, keep the shifted diagonal exact under scaling.
const FIRST_SHIFT: f64 = 1.0 / 1024.0;

struct Incomplete<T> {
    factors: Factors<T>,
    /// The fraction of the diagonal that IC(0) had to add to it.
    shift: f64,
}

impl<T: Scalar> LocalFactors<T> for Incomplete<T> {
    fn prepare(&self, op: Op) -> Result<()> {
        self.factors.prepare(op)
    }

    fn solve(&self, op: Op, x: &Array<T>, y: &mut Array<T>) -> Result<()> {
        self.factors.solve(op, x, y)
    }

    fn refresh(&mut self, local: &Csr<T>) -> Result<()> {
        self.shift = 0.0;
        loop {
            match self.factors.factor(local, self.shift) {
                Err(error) if error.kind() == ErrorKind::NotSolved(Reason::IndefiniteMatrix) => {
                    // By now a definite matrix, scaled to a unit diagonal, would be dominated by it.
                    if self.shift > local.rows() as f64 {
                        let message = "IC(0) breaks down here with any shift, so the matrix is not definite";
                        return Err(
                            Error::not_solved(Reason::IndefiniteMatrix, message).at_row(error.row().unwrap_or(0))
                        );
                    }
                    self.shift = FIRST_SHIFT.max(2.0 * self.shift);
                }
                outcome => return outcome,
            }
        }
    }

    fn notes(&self) -> Vec<String> {
        let note = || format!("IC(0) broke down, so its diagonal was shifted by {:.2e} times itself", self.shift);
        (self.shift > 0.0).then(note).into_iter().collect()
    }
}

fn build<T: Scalar>(a: &Matrix<T>, overlap: Overlap, kind: Factorisation) -> Result<Box<dyn Operator<T>>> {
    Ok(Box::new(Schwarz::new(a, overlap, |local| {
        let mut incomplete = Incomplete { factors: Factors::analyse(a.context().executor(), local, kind)?, shift: 0.0 };
        incomplete.refresh(local).map(|()| incomplete)
    })?))
}

/// Exact ILU(0), by blocks of the matrix's block size. Collective.
pub(crate) fn ilu0<T: Scalar>(a: &Matrix<T>, overlap: Overlap) -> Result<Box<dyn Operator<T>>> {
    dense_blocks::check(a, "ilu0", 33)?;
    build(a, overlap, Factorisation::Lu { block: a.block_size() })
}

/// IC(0) of the Hermitian matrix with this lower triangle, shifted if it breaks down. Collective.
pub(crate) fn ic0<T: Scalar>(a: &Matrix<T>, overlap: Overlap) -> Result<Box<dyn Operator<T>>> {
    build(a, overlap, Factorisation::Cholesky)
}

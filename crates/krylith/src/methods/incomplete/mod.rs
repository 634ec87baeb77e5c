//! ILU(k) and IC(0) of a matrix on one process. On ranks they are [Schwarz's factors](super::schwarz::Solvers).

mod fill;

#[cfg(test)]
mod tests;

use super::dense_blocks;
use crate::backend::entries::Entries;
use crate::backend::factors::{Factorisation, Factors};
use crate::base::csr::Pattern;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::report::Reason;
use crate::base::scalar::{Op, Scalar};
use crate::comm::layout::Layout;
use crate::data::matrix::Matrix;
use crate::data::operator::{Operator, square_operator};
use crate::data::vector::Vector;
use std::sync::Arc;

/// Powers of two, from this one on, keep the shifted diagonal exact under scaling.
const FIRST_SHIFT: f64 = 1.0 / 1024.0;

pub(crate) struct Incomplete<T> {
    layout: Layout,
    /// The factors' pattern, if it is not the matrix's.
    fill: Option<Arc<Pattern>>,
    factors: Factors<T>,
    /// The fraction of the diagonal that IC(0) had to add to it.
    shift: f64,
}

/// `a` on the factors' pattern, if that is not its own.
fn with_fill<T: Scalar>(a: &Matrix<T>, fill: Option<&Arc<Pattern>>) -> Result<Option<Entries<T>>> {
    fill.map(|pattern| Ok(Entries::new(a.context().executor(), fill::padded(a.local()?, pattern)?))).transpose()
}

impl<T: Scalar> Incomplete<T> {
    /// Exact ILU(`level`), by blocks of the matrix's block size. Its fill may take up to `most_bytes`.
    pub fn lu(a: &Matrix<T>, level: u32, most_bytes: usize) -> Result<Self> {
        dense_blocks::check(a, if level == 0 { "ilu0" } else { "iluk" }, 33)?;
        let block = a.block_size();
        // The padded matrix and the factors each have a value and an index.
        let most_entries = most_bytes / (2 * (size_of::<T>() + size_of::<u32>()));
        let fill = (level > 0).then(|| fill::filled_pattern(a.local()?, block, level, most_entries)).transpose()?;
        Self::new(a, fill.map(Arc::new), Factorisation::Lu { block })
    }

    /// IC(0) of the Hermitian matrix with this lower triangle, shifted if it breaks down.
    pub fn cholesky(a: &Matrix<T>) -> Result<Self> {
        Self::new(a, None, Factorisation::Cholesky)
    }

    fn new(a: &Matrix<T>, fill: Option<Arc<Pattern>>, kind: Factorisation) -> Result<Self> {
        let padded = with_fill(a, fill.as_ref())?;
        let entries = padded.as_ref().unwrap_or(a.entries());
        let factors = Factors::analyse(entries, kind)?;
        let mut incomplete = Incomplete { layout: a.layout().clone(), fill, factors, shift: 0.0 };
        incomplete.factor(entries)?;
        Ok(incomplete)
    }

    fn factor(&mut self, a: &Entries<T>) -> Result<()> {
        self.shift = 0.0;
        loop {
            match self.factors.factor(a, self.shift) {
                Err(error) if error.kind() == ErrorKind::NotSolved(Reason::IndefiniteMatrix) => {
                    // By now a definite matrix, scaled to a unit diagonal, would be dominated by it.
                    if self.shift > self.layout.local_len() as f64 {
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
}

impl<T: Scalar> Operator<T> for Incomplete<T> {
    square_operator!(|this| &this.layout);

    fn apply_op(&self, op: Op, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        self.factors.solve(op, b.array(), x.array_mut())
    }

    fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        let padded = with_fill(a, self.fill.as_ref())?;
        self.factor(padded.as_ref().unwrap_or(a.entries()))
    }

    fn notes(&self) -> Vec<String> {
        let note = || format!("IC(0) broke down, so its diagonal was shifted by {:.2e} times itself", self.shift);
        (self.shift > 0.0).then(note).into_iter().collect()
    }
}

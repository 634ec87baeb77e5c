//! The matrix of the normal equations, from which preconditioners are built.

use super::problem::{Problem, by_rows};
use crate::backend::cpu::memory;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;

/// What is added to the diagonal, so that the matrix is definite whatever the rank and the rounding.
const SHIFT: f64 = 1e-12;
/// The same if dense rows are left out, which may be all that makes it definite.
const SHIFT_WITHOUT_ROWS: f64 = 1e-10;
/// No row up to this length counts as dense.
const LONGEST_SPARSE_ROW: f64 = 1000.0;
/// An even shift differs between columns by no more than the square of this.
const WIDEST_RANGE: f64 = 100.0;

/// CᴴC, perhaps without the dense rows of C.
pub(crate) struct NormalMatrix<T> {
    product: Matrix<T>,
    /// Global, and the same on all ranks.
    pub dense_rows: Vec<usize>,
}

/// What it may cost.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub bytes: usize,
    pub flops: f64,
}

impl<T: Scalar> NormalMatrix<T> {
    /// Collective.
    pub fn new(problem: &Problem<T>, keeps_dense_rows: bool, limits: Limits) -> Result<Self> {
        let c = problem.c.entries()?;
        let ranks = c.context().communicator();
        let lengths =
            c.local().and_then(|rows| memory::collected((0..rows.rows()).map(|row| rows.span(row).len() as f64)));
        let lengths = ranks.agree(lengths)?;
        let longest = LONGEST_SPARSE_ROW.max(2.0 * (c.entry_count() as f64).sqrt());
        let is_kept = |length: f64| keeps_dense_rows || length <= longest;
        let own = c.layout().owned().zip(&lengths).filter_map(|(row, &length)| (!is_kept(length)).then_some(row));
        let dense_rows = ranks.broadcast(ranks.gather(own.collect(), 0)?, 0)?;
        let squares = by_rows(&problem.c, &lengths, |length| if is_kept(length) { length * length } else { 0.0 })?;
        let too_large = |what: String| Error::new(ErrorKind::OutOfMemory, format!("the normal equations need {what}"));
        let flops = 2.0 * squares.sum()?.real();
        if flops > limits.flops {
            return Err(too_large(format!("{flops:.1e} operations, and were allowed {:.1e}", limits.flops)));
        }
        let sparse = match dense_rows.len() {
            0 => c.clone(),
            _ => c
                .scaled(Some(&by_rows(&problem.c, &lengths, |length| is_kept(length).into())?), None)?
                .without_zeros()?,
        };
        let adjoint = if dense_rows.is_empty() { problem.c_adjoint.entries()?.clone() } else { sparse.adjoint()? };
        // There is the product, and its shifted copy.
        let most_entries = limits.bytes / (2 * (size_of::<T>() + size_of::<u32>()));
        let product = adjoint.multiply_within(&sparse, most_entries)?.ok_or_else(|| {
            too_large(format!("more than their limit (the option memory_budget_mb) of {} MB", limits.bytes / 1_000_000))
        })?;
        Ok(NormalMatrix { product, dense_rows })
    }

    /// With Λ² and a shift. An `even` shift is the same for all columns before they were scaled, as far as that is safe,
    /// so that solves keep nearly orthogonal to the null space. Collective.
    pub fn shifted(&self, problem: &Problem<T>, is_even: bool) -> Result<Matrix<T>> {
        let shift = if self.dense_rows.is_empty() { SHIFT } else { SHIFT_WITHOUT_ROWS };
        let mut diagonal = problem.zero_y()?;
        // An empty column gets 1.
        diagonal.fill(T::ONE)?;
        diagonal.axpy(-T::ONE, &problem.mask)?;
        diagonal.axpy(T::from_real(shift), &problem.even_diagonal(if is_even { WIDEST_RANGE } else { 1.0 })?)?;
        problem.damping.iter().try_for_each(|damping| diagonal.axpy(T::ONE, damping))?;
        self.product.add(T::ONE, &Matrix::from_diagonal(&diagonal)?)
    }
}

//! Restores the symmetry that rows with only a diagonal entry hide.
//!
//! Codes often fix an unknown by replacing its row and leaving its column. Such rows are solved by
//! a division; a symmetric method then works on the matrix with their columns cleared.

use crate::backend::cpu::memory;
use crate::base::csr::Csr;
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

/// The diagonal entry, if it is the row's only nonzero.
#[inline]
pub(crate) fn fixing_entry<T: Scalar>(local: &Csr<T>, row: usize) -> Option<T> {
    let mut nonzeros = local.pairs(row).filter(|entry| entry.1 != T::ZERO);
    nonzeros.next().filter(|entry| entry.0 as usize == row && nonzeros.next().is_none()).map(|entry| entry.1)
}

impl<T: Scalar> Decoupled<T> {
    pub fn new(a: &Matrix<T>) -> Result<Self> {
        let (context, local) = (a.context(), a.local()?);
        let buffers =
            memory::zeroed(local.rows()).and_then(|inverse| Ok((inverse, memory::with_capacity(local.entries())?)));
        let (mut inverse, mut values) = context.communicator().agree(buffers)?;
        context.team().fill(&mut inverse, |row| fixing_entry(local, row).map_or(T::ZERO, |entry| T::ONE.over(entry)));
        let ghosts = a.halo().fetch(&inverse)?;
        let fixed = |column: usize| *inverse.get(column).unwrap_or_else(|| &ghosts[column - inverse.len()]) != T::ZERO;
        for row in 0..local.rows() {
            let kept = |(column, value): (u32, T)| {
                if column as usize != row && fixed(column as usize) { T::ZERO } else { value }
            };
            values.extend(local.pairs(row).map(kept));
        }
        Ok(Decoupled {
            matrix: a.refilled(values)?,
            inverse_diagonal: Vector::from_local(context, a.layout(), inverse),
        })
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

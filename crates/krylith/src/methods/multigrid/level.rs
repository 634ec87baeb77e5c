//! A level during the set-up: by nodes, and in double precision.

use super::settings::Symmetry;
use crate::backend::array::Array;
use crate::backend::coarsening::diagonal::Diagonal;
use crate::backend::cpu::memory;
use crate::base::error::{Error, Result};
use crate::base::report::Reason;
use crate::base::scalar::Scalar;
use crate::data::context::Context;
use crate::data::matrix::Matrix;
use crate::data::matrix::bsr::DistributedBsr;

/// The relative rounding errors of the given matrix.
#[derive(Clone, Copy)]
pub(super) struct Noise {
    /// In a sum of its entries.
    pub sums: f64,
    /// On the last level, whose small pivots are the matrix's slowest modes and must be kept if they are real.
    pub coarsest: f64,
}

impl Noise {
    pub fn of<T: Scalar>() -> Self {
        Noise {
            sums: if T::IS_SINGLE { T::EPSILON } else { 64.0 * T::EPSILON },
            // Half a unit for the given entries, and the Galerkin products' own.
            coarsest: 0.5 * T::EPSILON + 2.0 * f64::EPSILON,
        }
    }
}

/// All that the coarsening, the smoother and the coarse solver are told of a level.
pub(super) struct SetupLevel<'a, D: Scalar> {
    pub context: &'a Context,
    /// The finest is 0.
    pub number: usize,
    pub a: &'a DistributedBsr<'a, D>,
    pub diagonal: Diagonal<D>,
    /// The greatest modulus on the diagonal, on any rank.
    pub largest: f64,
    /// For each row, roughly the sum of the finest level's entries that cancel in it.
    pub magnitudes: &'a Array<f64>,
    pub noise: Noise,
    /// A level of a general matrix may be nearly symmetric.
    pub symmetry: Symmetry,
    /// What the stored matrix is multiplied by.
    pub factor: f64,
}

impl<D: Scalar> SetupLevel<'_, D> {
    /// Fails if a diagonal block has entries but no inverse. Collective.
    pub fn check_diagonal(&self) -> Result<()> {
        let fault = self.diagonal.first_singular.map(|node| self.singular_block(node));
        self.context.communicator().agree(fault.map_or(Ok(()), Err))
    }

    fn singular_block(&self, node: usize) -> Error {
        let size = self.diagonal.block_size;
        let row = (self.a.rows.owned().start + node) * size;
        let error = if size == 1 {
            let message = format!("the diagonal entry of row {} is zero, but multigrid must invert it", row + 1);
            Error::not_solved(Reason::ZeroPivot, message)
        } else {
            let rows = format!("rows {} to {}", row + 1, row + size);
            let message = format!("the diagonal block of {rows} is singular, but multigrid must invert it");
            Error::not_solved(Reason::SingularBlock, message)
        };
        error.at_row(row)
    }

    /// `stored` with a diagonal entry in each row that holds nothing but rounding errors, so that it can be
    /// factored. An aggregate too small for all the near-null vectors leaves such rows, and so does a floating
    /// piece that has shrunk to a node. No residual reaches them. Collective.
    pub fn with_empty_rows_fixed<S: Scalar>(&self, stored: Matrix<S>) -> Result<Matrix<S>> {
        let ranks = self.context.communicator();
        let magnitudes = ranks.agree(self.magnitudes.host())?;
        let noise = |row: usize| self.noise.sums * magnitudes[row] * self.factor;
        let diagonal = stored.diagonal()?;
        let entries = ranks.agree(diagonal.as_slice())?;
        let suspects = || (0..entries.len()).filter(|&row| entries[row].modulus() <= noise(row));
        let rows = ranks.agree(stored.entries().excerpt(suspects()))?;
        let is_empty = |&row: &usize| rows.pairs(row).all(|(_, value)| value.modulus() <= noise(row));
        let empty_rows: Vec<usize> = suspects().filter(is_empty).collect();
        drop(rows);
        if !ranks.any(!empty_rows.is_empty())? {
            return Ok(stored);
        }
        let local = ranks.agree(stored.local())?;
        // A definite matrix stays so.
        let sign = if diagonal.sum()?.real() < 0.0 { -1.0 } else { 1.0 };
        let mut values = ranks.agree(memory::collected(local.values().iter().copied()))?;
        for row in empty_rows {
            let entry = S::from_real(sign * self.largest.max(magnitudes[row]) * self.factor);
            for at in local.span(row) {
                values[at] = if local.columns()[at] as usize == row { entry } else { S::ZERO };
            }
        }
        ranks.agree(stored.with_local_values(values))
    }
}

//! Brings what the factors tell from the first rank to all. Every call is collective.

use super::{Direct, Factor};
use crate::backend::cpu::memory;
use crate::backend::cpu::supernodal::ZERO_PIVOT;
use crate::base::error::Result;
use crate::base::scalar::{Field, Scalar};
use crate::data::assembly::Assembly;
use crate::data::matrix::Matrix;
use crate::data::vector::Vector;
use bytemuck::Pod;

impl Direct {
    fn told<V: Pod, const N: usize>(&self, values: [V; N]) -> Result<[V; N]> {
        let values = self.context.communicator().broadcast(values.to_vec(), 0)?;
        Ok(std::array::from_fn(|at| values[at]))
    }

    /// The determinant's sign or phase, and the logarithm of its modulus.
    pub fn log_determinant<T: Scalar>(&self) -> Result<(T, f64)> {
        let (phase, logarithm) = self.on_first_rank(|solver| solver.log_determinant(self.context.team()))?;
        let [re, im, logarithm] = self.told([phase.re, phase.im, logarithm])?;
        Ok((T::from_parts(re, im), logarithm))
    }

    /// The numbers of positive, negative and zero eigenvalues.
    pub fn inertia(&self) -> Result<[usize; 3]> {
        self.told(self.on_first_rank(|solver| solver.inertia(self.context.team()))?)
    }

    /// Whether a pivot was zero to rounding, and whether one was so exactly.
    pub fn zero_pivots(&self) -> Result<[bool; 2]> {
        let pivots =
            self.on_first_rank(|solver| Ok(solver.summary().map(|summary| summary.pivots)))?.unwrap_or_default();
        let has_zero = pivots.zero > 0 || pivots.least <= ZERO_PIVOT;
        Ok(self.told([has_zero, pivots.has_exact_zero].map(u8::from))?.map(|flag| flag > 0))
    }

    pub fn condition(&self) -> Result<f64> {
        Ok(self.told([self.on_first_rank(|solver| solver.condition(self.context.team()))?])?[0])
    }

    pub fn inverse_diagonal<T: Scalar>(&self) -> Result<Vector<T>> {
        let whole = self.on_first_rank(|solver| {
            memory::collected(solver.inverse_diagonal(self.context.team())?.into_iter().map(Field::cast::<T>))
        })?;
        Ok(Vector::from_local(&self.context, &self.layout, self.scattered(&whole, 1)?))
    }

    pub fn factor<T: Scalar>(&self, factor: Factor) -> Result<Matrix<T>> {
        let mut assembly = Assembly::new(&self.context, &self.layout);
        self.on_first_rank(|solver| {
            solver.visit(self.context.team(), factor, &mut |row, column, value| assembly.add(row, column, value.cast()))
        })?;
        assembly.into_matrix()
    }

    /// This rank's part of the order of the rows (`LOWER`) or the columns.
    pub fn order(&self, side: usize) -> Result<Vec<usize>> {
        let whole = self.on_first_rank(|solver| Ok(solver.arrangement(self.context.team(), side)?.0.to_vec()))?;
        Ok(self.scattered(&whole, 1)?.into_iter().map(|line| line as usize).collect())
    }

    /// This rank's part of their scales.
    pub fn scales(&self, side: usize) -> Result<Vec<f64>> {
        self.scattered(&self.on_first_rank(|solver| Ok(solver.arrangement(self.context.team(), side)?.1.to_vec()))?, 1)
    }
}

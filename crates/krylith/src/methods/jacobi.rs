//! The Jacobi preconditioner.

use crate::base::error::{Error, Result};
use crate::base::report::Reason;
use crate::base::scalar::{Op, Scalar};
use crate::data::fused::Fused;
use crate::data::matrix::Matrix;
use crate::data::operator::{Operator, square_operator};
use crate::data::vector::Vector;

pub(crate) struct Jacobi<T> {
    inverse: Vector<T>,
    definite: bool,
}

impl<T: Scalar> Jacobi<T> {
    /// With `definite` it divides by the diagonal's moduli, as MINRES needs.
    pub fn new(a: &Matrix<T>, definite: bool) -> Result<Self> {
        let mut inverse = a.diagonal()?;
        if definite && (T::IS_COMPLEX || inverse.minimum()?.real() < 0.0) {
            inverse.as_mut_slice()?.iter_mut().for_each(|entry| *entry = T::from_real(entry.modulus()));
        }
        let mut pass = Fused::new();
        let out = pass.write(&mut inverse);
        let one = pass.temporary();
        pass.fill(one, 1.0.into());
        pass.divide(out, one, out);
        pass.run()?;
        if !inverse.norm_inf()?.is_finite() {
            let row = inverse.position(|entry| !entry.modulus().is_finite())?.unwrap_or(0);
            let message = format!(
                "the diagonal entry in row {} is zero, missing or too small, and Jacobi scaling divides by it",
                row + 1
            );
            return Err(Error::not_solved(Reason::ZeroPivot, message).at_row(row));
        }
        Ok(Jacobi { inverse, definite })
    }

    pub fn inverse(&self) -> &Vector<T> {
        &self.inverse
    }
}

impl<T: Scalar> Operator<T> for Jacobi<T> {
    square_operator!(|this| this.inverse.layout());

    fn apply_op(&self, op: Op, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        let mut pass = Fused::new();
        let y = pass.write(y);
        let x = pass.read(x);
        let weights = pass.read_as(op, &self.inverse);
        pass.multiply(y, weights, x);
        pass.run()
    }

    fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        *self = Self::new(a, self.definite)?;
        Ok(())
    }

    fn weights(&self) -> Option<&Vector<T>> {
        Some(&self.inverse)
    }
}

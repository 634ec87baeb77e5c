//! Gauss-Seidel and its symmetric form, with over-relaxation, as triangular solves.
//!
//! With A = L + D + U, a forward sweep from zero is (D/ω + L)⁻¹, and a symmetric one is
//! (D/ω + U)⁻¹ (2 − ω) D/ω (D/ω + L)⁻¹.

use super::triangular::{Triangle, TriangularSolve};
use crate::base::error::Result;
use crate::base::lock;
use crate::base::scalar::{Op, Scalar};
use crate::comm::layout::Layout;
use crate::data::fused::Fused;
use crate::data::matrix::Matrix;
use crate::data::operator::{Operator, square_operator};
use crate::data::pool::Pool;
use crate::data::vector::Vector;
use std::sync::Mutex;

pub(crate) struct Sor<T> {
    layout: Layout,
    omega: f64,
    lower: TriangularSolve<T>,
    backward: Option<Backward<T>>,
}

/// The second half of a symmetric sweep.
struct Backward<T> {
    diagonal: Vector<T>,
    upper: TriangularSolve<T>,
    work: Mutex<Pool<T>>,
}

/// L + D/ω + U
fn relaxed<T: Scalar>(a: &Matrix<T>, omega: f64) -> Result<Matrix<T>> {
    if omega == 1.0 {
        return Ok(a.clone());
    }
    a.add(T::from_real(omega.recip() - 1.0), &Matrix::from_diagonal(&a.diagonal()?)?)
}

impl<T: Scalar> Sor<T> {
    /// Collective.
    pub fn new(a: &Matrix<T>, omega: f64, symmetric: bool) -> Result<Self> {
        let a = relaxed(a, omega)?;
        let lower = TriangularSolve::new(&a, Triangle::Lower)?;
        let backward = || {
            let upper = TriangularSolve::new(&a, Triangle::Upper)?;
            let work = Mutex::new(Pool::new(a.context(), a.layout()));
            Result::<_>::Ok(Backward { diagonal: a.diagonal()?, upper, work })
        };
        Ok(Sor { layout: a.layout().clone(), omega, lower, backward: symmetric.then(backward).transpose()? })
    }
}

impl<T: Scalar> Operator<T> for Sor<T> {
    square_operator!(|this| &this.layout);

    fn apply_op(&self, op: Op, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        let Some(Backward { diagonal, upper, work }) = &self.backward else { return self.lower.apply_op(op, b, x) };
        let [first, second] = if op == Op::Plain { [&self.lower, upper] } else { [upper, &self.lower] };
        let mut work = lock(work);
        let [half_way] = work.take_columns(b.columns())?;
        first.apply_op(op, b, half_way)?;
        let mut pass = Fused::new();
        let scaled = pass.write(half_way);
        let diagonal = pass.read_as(op, diagonal);
        pass.multiply(scaled, diagonal, scaled);
        pass.run()?;
        second.solve(op, T::from_real(2.0 - self.omega), half_way, x)
    }

    fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        let a = relaxed(a, self.omega)?;
        self.lower.refresh(&a)?;
        if let Some(backward) = &mut self.backward {
            backward.upper.refresh(&a)?;
            backward.diagonal = a.diagonal()?;
        }
        Ok(())
    }
}

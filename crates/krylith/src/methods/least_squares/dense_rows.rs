//! Gives a preconditioner back the dense rows that its matrix was formed without, by Sherman and Morrison's formula.

use super::problem::Problem;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::data::operator::{Node, Operator};
use crate::data::vector::Vector;

/// Applies (M + Σ u uᴴ)⁻¹.
pub(crate) struct WithDenseRows<T> {
    sparse: Node<T>,
    updates: Vec<Update<T>>,
}

struct Update<T> {
    /// The adjoint of the row.
    u: Vector<T>,
    /// z / (1 + uᴴz), where z is what the preconditioner so far makes of u.
    gain: Vector<T>,
}

impl<T: Scalar> WithDenseRows<T> {
    /// For these global rows of C. Collective.
    pub fn new(problem: &Problem<T>, sparse: Node<T>, rows: &[usize]) -> Result<Self> {
        let mut whole = WithDenseRows { sparse, updates: Vec::new() };
        for &row in rows {
            let mut unit = problem.zero_s()?;
            let owned = unit.layout().owned();
            if owned.contains(&row) {
                unit.array_mut().write_at(row - owned.start, &[T::ONE])?;
            }
            let mut u = problem.zero_y()?;
            problem.c_adjoint.apply(&unit, &mut u)?;
            let mut gain = problem.zero_y()?;
            whole.apply(&u, &mut gain)?;
            gain.scale(T::ONE.over(T::ONE + u.dot(&gain)?))?;
            whole.updates.push(Update { u, gain });
        }
        Ok(whole)
    }
}

impl<T: Scalar> Operator<T> for WithDenseRows<T> {
    fn apply(&self, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        self.sparse.apply(x, y)?;
        self.updates.iter().try_for_each(|Update { u, gain }| y.axpy(-u.dot(y)?, gain))
    }
}

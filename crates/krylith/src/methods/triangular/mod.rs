//! The public triangular solve.

mod relay;

#[cfg(test)]
mod tests;

use crate::backend::triangle::{Analysis, Side};
use crate::base::error::{Result, ensure};
use crate::base::lock;
use crate::base::scalar::{Op, Scalar};
use crate::data::matrix::Matrix;
use crate::data::operator::Operator;
use crate::data::vector::Vector;
use relay::Relay;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

/// The part of a square matrix that a [`TriangularSolve`] uses. The rest is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Triangle {
    /// The entries on and below the diagonal.
    Lower,
    /// The entries on and above the diagonal.
    Upper,
    /// The entries below the diagonal, and ones on it.
    UnitLower,
    /// The entries above the diagonal, and ones on it.
    UnitUpper,
}

impl Triangle {
    /// Where its entries lie in op(A).
    fn side(self, op: Op) -> Side {
        let lower = matches!(self, Triangle::Lower | Triangle::UnitLower);
        if lower == (op == Op::Plain) { Side::Lower } else { Side::Upper }
    }

    fn is_unit(self) -> bool {
        matches!(self, Triangle::UnitLower | Triangle::UnitUpper)
    }
}

/// Solves op(T) y = αx for a triangle T of a square matrix. Every solve is collective.
///
/// The result has the same bits for any threads and ranks. As an [`Operator`] it is T⁻¹.
///
/// ```
/// use krylith::{Context, Matrix, Op, Triangle, TriangularSolve};
///
/// let triplets = [(0, 0, 2.0), (0, 1, 9.0), (1, 0, 1.0), (1, 1, 4.0)];
/// let a = Matrix::from_triplets(&Context::default(), (2, 2), triplets)?;
/// let lower = TriangularSolve::new(&a, Triangle::Lower)?;
/// let mut y = a.vector_from(&[2.0, 9.0])?;
/// lower.solve_in_place(Op::Plain, 1.0, &mut y)?;
/// assert_eq!(y.as_slice()?, [1.0, 2.0]);
/// assert_eq!(lower.levels(), 2);
/// # Ok::<(), krylith::Error>(())
/// ```
pub struct TriangularSolve<T> {
    matrix: Matrix<T>,
    triangle: Triangle,
    analysis: Analysis,
    /// The forms that have been asked for.
    forms: Mutex<HashMap<Op, Arc<Relay<T>>>>,
}

impl<T: Scalar> TriangularSolve<T> {
    /// Analyses the triangle's pattern and stores its values. Collective.
    ///
    /// Unless the diagonal is a unit one, the smallest row whose diagonal entry is missing or zero
    /// gives an error with [`MissingDiagonal`](crate::Reason::MissingDiagonal) or
    /// [`ZeroPivot`](crate::Reason::ZeroPivot).
    pub fn new(a: &Matrix<T>, triangle: Triangle) -> Result<Self> {
        a.check_square()?;
        let _headroom = a.context().communicator().agree(a.headroom())?;
        let plain = Relay::new(a, triangle.side(Op::Plain), triangle.is_unit())?;
        let analysis = plain.analysis(a)?;
        let forms = Mutex::new(HashMap::from([(Op::Plain, Arc::new(plain))]));
        Ok(TriangularSolve { matrix: a.clone(), triangle, analysis, forms })
    }

    /// Takes the values of a matrix with the same pattern, and keeps the analysis. Collective. On an
    /// error nothing changes.
    pub fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        ensure!(self.matrix.same_pattern(a)?, "the new matrix has another pattern than the one that was analysed");
        let _headroom = a.context().communicator().agree(a.headroom())?;
        let mut forms = lock(&self.forms);
        let mut refreshed = HashMap::new();
        for op in [Op::Plain, Op::Transpose, Op::Adjoint] {
            if let Some(old) = forms.get(&op) {
                refreshed.insert(op, Arc::new(old.with_values(a.form(op)?)?));
            }
        }
        (*forms, self.matrix) = (refreshed, a.clone());
        Ok(())
    }

    /// The number of rows in the longest chain of rows that wait for each other, over all ranks.
    pub fn levels(&self) -> usize {
        self.analysis.levels
    }

    /// The most entries in any row of the triangle. The diagonal counts as one, stored or not.
    pub fn longest_row(&self) -> usize {
        self.analysis.longest_row
    }

    /// Solves op(T) y = αx. The first transposed or adjoint solve stores that triangle.
    pub fn solve(&self, op: Op, alpha: T, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        self.matrix.layout().check_same(x.layout(), "the right-hand side")?;
        self.run(op, alpha, Some(x), std::slice::from_mut(y))
    }

    /// The same where `y` holds x at first.
    pub fn solve_in_place(&self, op: Op, alpha: T, y: &mut Vector<T>) -> Result<()> {
        self.run(op, alpha, None, std::slice::from_mut(y))
    }

    /// Solves in place for each column. A rank goes on to the next column while others finish one.
    /// It is an error if the ranks give different numbers of columns.
    pub fn solve_columns(&self, op: Op, alpha: T, columns: &mut [Vector<T>]) -> Result<()> {
        self.matrix.context().communicator().agree_on_columns(Ok(columns.len()), "the right-hand sides")?;
        self.run(op, alpha, None, columns)
    }

    fn run(&self, op: Op, alpha: T, x: Option<&Vector<T>>, columns: &mut [Vector<T>]) -> Result<()> {
        columns.iter().try_for_each(|y| self.matrix.layout().check_same(y.layout(), "the vector for the solution"))?;
        self.form(op)?.solve(alpha, x, columns)
    }

    fn form(&self, op: Op) -> Result<Arc<Relay<T>>> {
        let op = if op == Op::Adjoint && !T::IS_COMPLEX { Op::Transpose } else { op };
        let mut forms = lock(&self.forms);
        if let Some(form) = forms.get(&op) {
            return Ok(form.clone());
        }
        let _headroom = self.matrix.context().communicator().agree(self.matrix.headroom())?;
        let form = Relay::new(self.matrix.form(op)?, self.triangle.side(op), self.triangle.is_unit())?;
        Ok(forms.entry(op).or_insert(Arc::new(form)).clone())
    }
}

impl<T: Scalar> Operator<T> for TriangularSolve<T> {
    fn apply(&self, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        self.solve(Op::Plain, T::ONE, x, y)
    }

    fn apply_op(&self, op: Op, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        self.solve(op, T::ONE, x, y)
    }
}

impl<T> std::fmt::Debug for TriangularSolve<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "TriangularSolve({:?}, {} levels)", self.triangle, self.analysis.levels)
    }
}

//! The public triangular solve.

mod relay;

#[cfg(test)]
mod tests;

use crate::backend::gpu::scope::carrying_on;
use crate::backend::triangle::{Analysis, Side};
use crate::base::error::{Result, ensure};
use crate::base::forms::Forms;
use crate::base::lock;
use crate::base::scalar::{Op, Scalar};
use crate::data::matrix::Matrix;
use crate::data::operator::{Operator, square_operator};
use crate::data::pool::Pool;
use crate::data::vector::Vector;
use relay::Relay;
use std::sync::Mutex;

/// The most vectors that are solved for side by side. More would only take more memory.
const BATCH: usize = 16;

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
    forms: Forms<Relay<T>>,
    /// For a batch of vectors side by side.
    work: Mutex<Pool<T>>,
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
        let work = Mutex::new(Pool::new(a.context(), a.layout()));
        Ok(TriangularSolve { matrix: a.clone(), triangle, analysis, forms: Forms::new(plain), work })
    }

    /// Takes the values of a matrix with the same pattern, and keeps the analysis. Collective. On an
    /// error nothing changes.
    pub fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        ensure!(self.matrix.same_pattern(a)?, "the new matrix has another pattern than the one that was analysed");
        let _headroom = a.context().communicator().agree(a.headroom())?;
        self.forms = self.forms.try_map(|op, old| old.with_values(a.form(op)?))?;
        self.matrix = a.clone();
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

    /// Solves op(T) y = αx, in each [column](Vector::columns). The first transposed or adjoint solve stores that triangle.
    pub fn solve(&self, op: Op, alpha: T, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        self.matrix.layout().check_same(x.layout(), "the right-hand side")?;
        self.run(op, alpha, Some(x), y)
    }

    /// The same where `y` holds x at first.
    pub fn solve_in_place(&self, op: Op, alpha: T, y: &mut Vector<T>) -> Result<()> {
        self.run(op, alpha, None, y)
    }

    /// Solves in place for each vector, reading the triangle once for up to 16 of them.
    /// It is an error if the ranks give different numbers of vectors.
    pub fn solve_columns(&self, op: Op, alpha: T, columns: &mut [Vector<T>]) -> Result<()> {
        let check = |y: &Vector<T>| self.check_solution(y).and_then(|()| y.check_one_column("each right-hand side"));
        let count = columns.iter().try_for_each(check).map(|()| columns.len());
        self.matrix.context().communicator().agree_on_columns(count, "the right-hand sides")?;
        for batch in columns.chunks_mut(BATCH) {
            if let [y] = batch {
                return self.run(op, alpha, None, y);
            }
            let mut work = lock(&self.work);
            let [all] = work.take_columns(batch.len().next_power_of_two())?;
            all.pack_slice(batch)?;
            self.run(op, alpha, None, all)?;
            all.unpack_slice(batch)?;
        }
        Ok(())
    }

    fn check_solution(&self, y: &Vector<T>) -> Result<()> {
        self.matrix.layout().check_same(y.layout(), "the vector for the solution")
    }

    fn run(&self, op: Op, alpha: T, x: Option<&Vector<T>>, y: &mut Vector<T>) -> Result<()> {
        self.check_solution(y)?;
        let op = op.for_scalar::<T>();
        let form = self.forms.get_or_make(op, || {
            let _headroom = self.matrix.context().communicator().agree(self.matrix.headroom())?;
            Relay::new(self.matrix.form(op)?, self.triangle.side(op), self.triangle.is_unit())
        })?;
        carrying_on(|| form.solve(alpha, x, y))
    }
}

impl<T: Scalar> Operator<T> for TriangularSolve<T> {
    square_operator!(|this| this.matrix.layout());

    fn apply_op(&self, op: Op, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        self.solve(op, T::ONE, x, y)
    }

    fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        TriangularSolve::refresh(self, a)
    }
}

impl<T> std::fmt::Debug for TriangularSolve<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "TriangularSolve({:?}, {} levels)", self.triangle, self.analysis.levels)
    }
}

//! The factors of threshold ILU, as an object.

use super::{Factors, IlutOptions, Threshold};
use crate::backend::gpu::scope::carrying_on;
use crate::base::error::{Error, Result, ensure};
use crate::base::report::Reason;
use crate::base::scalar::{Op, Scalar};
use crate::data::matrix::Matrix;
use crate::data::operator::{Operator, square_operator};
use crate::data::vector::Vector;

/// A threshold ILU `A[rows, columns] ≈ L U` of a matrix on one process. L has a unit diagonal.
///
/// As an [`Operator`] it is the preconditioner `ilut`.
///
/// ```
/// use krylith::{Context, IlutOptions, IncompleteFactors, Matrix};
///
/// let a = Matrix::from_triplets(&Context::default(), (2, 2), [(0, 1, 2.0), (1, 0, 4.0)])?;
/// let factors = IncompleteFactors::new(&a, &IlutOptions::default())?;
/// assert_ne!(factors.row_order(), factors.column_order());
/// assert_eq!(factors.triangles()?.entry_count(), 2);
/// # Ok::<(), krylith::Error>(())
/// ```
pub struct IncompleteFactors<T: Scalar> {
    matrix: Matrix<T>,
    threshold: Threshold<T>,
}

impl<T: Scalar> IncompleteFactors<T> {
    /// It is an error if the matrix is singular by its pattern alone.
    pub fn new(a: &Matrix<T>, options: &IlutOptions) -> Result<Self> {
        ensure!(a.layout().ranks() == 1, "incomplete factors are made on one process: on ranks, use a Preconditioner");
        a.check_square()?;
        let _headroom = a.headroom()?;
        let threshold = a.context().in_step(|| Threshold::new(a, options))?;
        let this = IncompleteFactors { matrix: a.clone(), threshold };
        if !this.factors().has_matching {
            let message = "the matrix is singular: no order of its rows leaves the diagonal free of zeros";
            return Err(Error::not_solved(Reason::ZeroPivot, message));
        }
        Ok(this)
    }

    fn factors(&self) -> &Factors<T> {
        &self.threshold.built.as_ref().expect("it is never refreshed").0
    }

    /// The one that was factored.
    pub fn matrix(&self) -> &Matrix<T> {
        &self.matrix
    }

    /// A copy of L below the diagonal, and of U from the diagonal on.
    pub fn triangles(&self) -> Result<Matrix<T>> {
        let rows = self.factors().entries.host()?;
        Matrix::from_csr(self.matrix.context(), rows.width(), rows.starts(), rows.columns(), rows.values())
    }

    /// For each row of the factors, the matrix's row that stands there.
    pub fn row_order(&self) -> &[u32] {
        &self.factors().rows
    }

    /// The same for the columns.
    pub fn column_order(&self) -> &[u32] {
        &self.factors().columns
    }
}

impl<T: Scalar> Operator<T> for IncompleteFactors<T> {
    square_operator!(|this| this.matrix.layout());

    fn apply_op(&self, op: Op, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        let layout = self.matrix.layout();
        [x, y].iter().try_for_each(|vector| layout.check_same(vector.layout(), "the factors' vector"))?;
        ensure!(x.columns() == y.columns(), "x has {} columns, but y has {}", x.columns(), y.columns());
        // A transpose is set up here.
        let _headroom = self.matrix.headroom()?;
        carrying_on(|| self.threshold.apply_op(op, x, y))
    }

    fn notes(&self) -> Vec<String> {
        self.threshold.notes()
    }
}

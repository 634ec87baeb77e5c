//! One solve in one call.

use super::options::Options;
use super::solver::Solver;
use crate::base::error::{Error, Result};
use crate::base::report::Report;
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;
use crate::data::vector::Vector;
use std::fmt;

/// A verified solution, or one at the limit of precision.
#[derive(Debug)]
#[non_exhaustive]
pub struct Solution<T> {
    /// The solution.
    pub x: Vector<T>,
    /// How it was found.
    pub report: Report,
}

impl<T> Solution<T> {
    pub(super) fn of(x: Vector<T>, outcome: Result<Report>) -> Result<Self, SolveError<T>> {
        match outcome {
            Ok(report) => Ok(Solution { x, report }),
            Err(error) => Err(SolveError { iterate: error.report().map(|_| Box::new(x)), error }),
        }
    }
}

/// Why [`solve`] failed, with the best iterate that it reached. `?` turns it into an [`Error`].
pub struct SolveError<T> {
    error: Error,
    iterate: Option<Box<Vector<T>>>,
}

impl<T> SolveError<T> {
    /// The cause, which has the report and history if an iteration failed.
    pub fn error(&self) -> &Error {
        &self.error
    }

    /// The best iterate of all attempts, if an iteration failed.
    pub fn iterate(&self) -> Option<&Vector<T>> {
        self.iterate.as_deref()
    }
}

impl<T> From<Error> for SolveError<T> {
    fn from(error: Error) -> Self {
        SolveError { error, iterate: None }
    }
}

impl<T> From<SolveError<T>> for Error {
    fn from(failure: SolveError<T>) -> Self {
        failure.error
    }
}

impl<T> fmt::Display for SolveError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.error, f)
    }
}

impl<T> fmt::Debug for SolveError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.error, f)
    }
}

impl<T> std::error::Error for SolveError<T> {}

/// Solves A x = b, choosing the method and the preconditioner from the matrix. Collective.
///
/// ```
/// use krylith::{Context, Matrix};
///
/// let triplets = [(0, 0, 4.0), (0, 1, 1.0), (1, 0, 2.0), (1, 1, 3.0)];
/// let a = Matrix::from_triplets(&Context::default(), (2, 2), triplets)?;
/// let solution = krylith::solve(&a, &a.vector_from(&[6.0, 8.0])?)?;
/// assert!(f64::abs(solution.x.as_slice()?[1] - 2.0) < 1e-8);
/// println!("{}", solution.report);
/// # Ok::<(), krylith::Error>(())
/// ```
pub fn solve<T: Scalar>(a: &Matrix<T>, b: &Vector<T>) -> Result<Solution<T>, SolveError<T>> {
    solve_with(a, b, &Options::default())
}

/// The same with options.
pub fn solve_with<T: Scalar>(a: &Matrix<T>, b: &Vector<T>, options: &Options) -> Result<Solution<T>, SolveError<T>> {
    a.layout().check_same(b.layout(), "the right-hand side")?;
    let solver = Solver::new(a, options)?;
    let mut x = a.zero_vector()?;
    x.set_columns(b.columns())?;
    let outcome = solver.solve(b, &mut x);
    Solution::of(x, outcome)
}

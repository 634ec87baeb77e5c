//! The reusable least-squares solver, and one solve in one call.

use super::engine::Inputs;
use super::fallbacks::{Fallbacks, Outcome};
use super::options::LeastSquaresOptions;
use super::reporting::Summary;
use crate::auto::options::LeastSquaresPreconditioner as Pc;
use crate::auto::solution::{Solution, SolveError};
use crate::base::error::{Result, ensure};
use crate::base::report::{Reason, Report, StageName};
use crate::base::scalar::{Field, Scalar};
use crate::data::context::Context;
use crate::data::matrix::Matrix;
use crate::data::operator::Operator;
use crate::data::vector::Vector;
use crate::methods::least_squares::map::Map;
use crate::methods::least_squares::problem::Problem;
use crate::methods::stopwatch::Stopwatch;
use std::sync::Arc;

/// Minimises ‖b − Ax‖ for a matrix of any shape and rank, and of all such x gives that of least norm.
///
/// It chooses and builds a preconditioner in its first solve, and keeps that for later ones. All its calls are
/// collective. It computes in double precision, whatever the scalar type.
///
/// ```
/// use krylith::{Context, LeastSquares, LeastSquaresOptions, Matrix, Vector};
///
/// let a = Matrix::from_triplets(&Context::default(), (1, 2), [(0, 0, 3.0), (0, 1, 4.0)])?;
/// let mut solver = LeastSquares::new(&a, &LeastSquaresOptions::default())?;
/// let mut x = Vector::zeros(a.context(), a.column_layout())?;
/// assert!(solver.solve(&a.vector_from(&[25.0])?, &mut x)?.converged());
/// assert!(f64::abs(x.as_slice()?[1] - 4.0) < 1e-12);
/// # Ok::<(), krylith::Error>(())
/// ```
pub struct LeastSquares<T: Scalar> {
    fallbacks: Fallbacks<T::Double>,
    watch: Stopwatch,
}

impl<T: Scalar> LeastSquares<T> {
    /// Scales the matrix, and forms its adjoint.
    pub fn new(a: &Matrix<T>, options: &LeastSquaresOptions) -> Result<Self> {
        let context = a.context();
        let _headroom = context.communicator().agree(options.validate().and_then(|()| a.headroom()))?;
        Self::set_up(context, options, || a.converted(1.0).map(Map::Stored))
    }

    /// For an operator in double precision that has an adjoint, a [domain](Operator::domain) and a range.
    ///
    /// It tests the adjoint. There is no preconditioner and no scaling, so `pc` must be `auto`.
    pub fn from_operator(
        context: &Context,
        a: impl Operator<T> + 'static,
        options: &LeastSquaresOptions,
    ) -> Result<Self>
    where
        T: Scalar<Double = T>,
    {
        let check = || {
            ensure!(options.pc == Pc::Auto, "pc = {} needs the entries of the matrix, not an operator", options.pc);
            options.validate()
        };
        context.communicator().agree(check())?;
        Self::set_up(context, options, || Map::of_operator(context, Arc::new(a)))
    }

    fn set_up(
        context: &Context,
        options: &LeastSquaresOptions,
        a: impl FnOnce() -> Result<Map<T::Double>>,
    ) -> Result<Self> {
        let watch = Stopwatch::new(context);
        watch.enter(StageName::Setup);
        let problem = context.in_step(|| Problem::new(a()?, options.damp, T::EPSILON))?;
        watch.pause();
        let inputs =
            Inputs { problem, options: options.clone(), rtol: options.common().rtol_for::<T>(), interrupt: None };
        Ok(LeastSquares { fallbacks: Fallbacks::new(inputs), watch })
    }

    /// A test that ends a solve, as [that of a square system](crate::ScopedBuilder::interrupt) does.
    pub fn with_interrupt(mut self, test: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        self.fallbacks.inputs.interrupt = Some(Arc::new(test));
        self
    }

    /// Overwrites `x`, which has the layout of the matrix's columns, and as many [columns](Vector::columns) as `b`.
    ///
    /// It returns `Ok` if the answer is verified or is at the limit of precision. Otherwise the error carries the
    /// report, and `x` the best iterate.
    pub fn solve(&mut self, b: &Vector<T>, x: &mut Vector<T>) -> Result<Report> {
        let mut columns = x.to_columns()?;
        let outcome = self.solve_many(&b.to_columns()?, &mut columns);
        x.pack_slice(&columns)?;
        outcome
    }

    /// The same for each right-hand side in turn. If some are not solved, the error is that of the first.
    pub fn solve_many(&mut self, b: &[Vector<T>], x: &mut [Vector<T>]) -> Result<Report> {
        let a = self.fallbacks.inputs.problem.a.clone();
        let ranks = a.context().communicator();
        let count = || {
            ensure!(b.len() == x.len(), "there are {} right-hand sides but {} solutions", b.len(), x.len());
            b.iter().chain(&*x).try_for_each(|vector| vector.check_one_column("each vector"))?;
            Ok(b.len())
        };
        ranks.agree_on_columns(count(), "the right-hand sides")?;
        for (b, x) in b.iter().zip(&*x) {
            a.layout().check_same(b.layout(), "the right-hand side")?;
            a.column_layout().check_same(x.layout(), "the solution")?;
            b.finite_size("the right-hand side")?;
        }
        let _headroom = ranks.agree(a.as_matrix().map(Matrix::headroom).transpose())?;
        let outcome = a.context().in_step(|| {
            let mut summary = Summary::default();
            for (column, (b, x)) in b.iter().zip(x).enumerate() {
                match self.solve_column(b, x) {
                    Ok(outcome) => outcome.into_iter().for_each(|outcome| summary.add(column, outcome)),
                    Err(error) if error.reason() == Some(Reason::Stopped) => {
                        summary.stop(column);
                        break;
                    }
                    Err(error) => return Err(error),
                }
            }
            summary.finish(&self.fallbacks, b.len(), &self.watch)
        });
        self.watch.pause();
        outcome
    }

    /// There is no outcome for b = 0.
    fn solve_column(&mut self, b: &Vector<T>, x: &mut Vector<T>) -> Result<Option<Outcome<T::Double>>> {
        x.fill(T::ZERO)?;
        if b.norm_inf()? == 0.0 {
            return Ok(None);
        }
        let mut load = Vector::zeros(b.context(), b.layout())?;
        load.convert_from(b)?;
        let mut outcome = self.fallbacks.solve(&load, &self.watch)?;
        x.convert_from(&outcome.answer.x)?;
        if T::IS_SINGLE {
            // The verdict is on what is delivered.
            self.watch.enter(StageName::Verify);
            let Inputs { problem, rtol, .. } = &self.fallbacks.inputs;
            let answer = &mut outcome.answer;
            let exact = answer.x.duplicate()?;
            answer.x.convert_from(x)?;
            answer.residuals = problem.residuals(&load, &answer.x)?;
            answer.x.axpy(-T::Double::ONE, &exact)?;
            answer.rounding_error += answer.x.norm_inf()? / exact.norm_inf()?.max(f64::MIN_POSITIVE);
            if outcome.reason.is_delivered() && !(answer.residuals.normal <= *rtol && answer.error() < 0.01) {
                outcome.reason = answer.reason(*rtol);
            }
        }
        Ok(Some(outcome))
    }
}

/// The x of least norm that minimises ‖b − Ax‖, verified by its residual and an estimate of its error. Collective.
///
/// ```
/// use krylith::{Context, Matrix};
///
/// // The line that comes closest to the points (0, 1), (1, 2) and (2, 5).
/// let a = Matrix::from_csr(&Context::default(), 2, &[0, 1, 3, 5], &[0, 0, 1, 0, 1], &[1.0, 1.0, 1.0, 1.0, 2.0])?;
/// let solution = krylith::lstsq(&a, &a.vector_from(&[1.0, 2.0, 5.0])?)?;
/// assert!(f64::abs(solution.x.as_slice()?[1] - 2.0) < 1e-12);
/// # Ok::<(), krylith::Error>(())
/// ```
pub fn lstsq<T: Scalar>(a: &Matrix<T>, b: &Vector<T>) -> Result<Solution<T>, SolveError<T>> {
    lstsq_with(a, b, &LeastSquaresOptions::default())
}

/// The same with options.
pub fn lstsq_with<T: Scalar>(
    a: &Matrix<T>,
    b: &Vector<T>,
    options: &LeastSquaresOptions,
) -> Result<Solution<T>, SolveError<T>> {
    a.layout().check_same(b.layout(), "the right-hand side")?;
    let mut solver = LeastSquares::new(a, options)?;
    let mut x = Vector::zeros(a.context(), a.column_layout())?;
    x.set_columns(b.columns())?;
    let outcome = solver.solve(b, &mut x);
    Solution::of(x, outcome)
}

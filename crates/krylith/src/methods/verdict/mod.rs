//! The verdict on a solve: the one place that decides whether an answer is right, for every method,
//! rank count and device.
//!
//! The residual tests come first. Then the error is estimated, and the iteration goes on until that
//! is small too, or until rounding bounds it.

mod compensated;
mod conditioning;
mod estimate;
mod fields;
mod knowledge;
mod load;
mod probe;
mod shelf;
mod singular;
mod solve;
mod substitution;
mod watcher;

pub(crate) use fields::Fields;
pub(crate) use knowledge::Knowledge;
pub(crate) use singular::loaded_empty_row;
pub(crate) use substitution::Residual;

use super::krylov::control::Control;
use super::krylov::equations::{Equations, Norms, ratio};
use super::krylov::legs::Workspace;
use crate::base::error::{Error, Result};
use crate::base::report::Reason;
use crate::base::scalar::Scalar;
use crate::comm::layout::Layout;
use crate::data::context::Context;
use crate::data::pool::Pool;
use crate::data::vector::Vector;
use solve::Solve;

/// The scaled residual and the error may be this many times the tolerance.
const ALLOWANCE: f64 = 100.0;

/// What the caller asks of a solution.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rule {
    pub rtol: f64,
    pub atol: f64,
    pub scaled_test: bool,
    pub error_test: bool,
    /// Whether x holds a guess that must be improved.
    pub improves_guess: bool,
    /// Whether a failure is worth a search for null vectors, and whether that may use the adjoint.
    pub explains_failure: bool,
    pub transposable: bool,
}

impl Rule {
    /// The tolerance as a share of ‖b‖. Zero asks for all the precision there is.
    fn relative<T: Scalar>(&self, b_norm: f64) -> f64 {
        self.rtol.max(ratio(self.atol, b_norm)).max(T::EPSILON * T::EPSILON)
    }

    /// The residual tests, for a b with these norms.
    fn targets<T: Scalar>(&self, b: Norms) -> Norms {
        let relative = self.relative::<T>(b.plain);
        Norms {
            plain: (relative * b.plain).max(self.atol),
            scaled: if self.scaled_test { ALLOWANCE * relative * b.scaled } else { f64::INFINITY },
        }
    }
}

/// A solver, and all that its answers are judged by.
#[derive(Clone, Copy)]
pub(crate) struct Judge<'a, T: Scalar> {
    pub equations: Equations<'a, T>,
    pub rule: Rule,
    pub fields: &'a Fields<T>,
    pub knowledge: &'a Knowledge<T>,
    /// Its number within the call.
    pub column: usize,
}

impl<T: Scalar> Judge<'_, T> {
    /// Solves from the guess in `x`. Only a fault of the machinery is an `Err`.
    pub async fn solve(
        &self,
        b: &Vector<T>,
        x: &mut Vector<T>,
        memory: &mut Memory<T>,
        control: Control<'_, T>,
    ) -> Result<Outcome> {
        Solve::new(self, b, memory, control)?.run(x).await
    }
}

/// The vectors that one column keeps from one solve to the next.
pub(crate) struct Memory<T> {
    work: Workspace<T>,
    corrections: Pool<T>,
    /// An iterate that passed the residual tests, in case going on spoils it.
    passed: Pool<T>,
}

impl<T: Scalar> Memory<T> {
    pub fn new(context: &Context, layout: &Layout) -> Self {
        Memory {
            work: Workspace::new(context, layout),
            corrections: Pool::new(context, layout),
            passed: Pool::new(context, layout),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Outcome {
    pub reason: Reason,
    pub iterations: usize,
    pub relative_residual: f64,
    pub scaled_residual: Option<f64>,
    pub error_estimate: Option<f64>,
    /// Whether the matrix is known to have a null space.
    pub singular: bool,
    /// Whether x is delivered, but another solver might find a better one.
    pub improvable: bool,
    /// Why no other solver could succeed, if that is known.
    pub hopeless: Option<Error>,
    /// The iterations that it was heading for, if it was given up for a cheaper solver.
    pub outpaced: Option<f64>,
}

impl Outcome {
    pub fn is_delivered(&self) -> bool {
        self.reason.is_delivered()
    }
}

//! When LSQR and LSMR stop, and what they tell.

use crate::base::error::{Error, Result, ensure};
use crate::base::report::Reason;
use crate::base::scalar::Scalar;
use crate::data::operator::Operator;
use crate::data::vector::Vector;
use std::fmt;
use std::ops::ControlFlow;

/// The arguments of [`lsqr`](crate::lsqr) and [`lsmr`](crate::lsmr), with SciPy's names and defaults.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct LsqrOptions {
    /// What is minimised is ‖b − Ax‖² + `damp`² ‖x − x₀‖², where x₀ is the guess. Default 0.
    pub damp: f64,
    /// The relative error of A. Default 1e-6.
    pub atol: f64,
    /// The relative error of b. Default 1e-6.
    pub btol: f64,
    /// The iteration stops once its estimate of the condition number passes this; 0 for never. Default 1e8.
    pub conlim: f64,
    /// By default twice the columns for LSQR, and the lesser of the rows and the columns for LSMR.
    pub max_iters: Option<usize>,
    /// Whether one rank's CPU may read a large irregular matrix once for both products, and store no adjoint. That is
    /// faster, but gives other bits than several ranks do. Default `false`.
    pub one_pass: bool,
}

impl Default for LsqrOptions {
    fn default() -> Self {
        LsqrOptions { damp: 0.0, atol: 1e-6, btol: 1e-6, conlim: 1e8, max_iters: None, one_pass: false }
    }
}

/// Why LSQR or LSMR stopped. As a number it is SciPy's `istop`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LsqrStop {
    /// No rule has applied: the guess was exact, or no iteration was allowed.
    #[default]
    AtGuess = 0,
    /// ‖r‖ ≤ `btol` ‖b‖ + `atol` ‖A‖ ‖x‖
    Solution = 1,
    /// ‖Aᴴr‖ ≤ `atol` ‖A‖ ‖r‖
    LeastSquares = 2,
    /// The estimate of the condition number has passed `conlim`.
    ConditionLimit = 3,
    /// As `Solution`, with the unit roundoff for the tolerances.
    SolutionAtPrecision = 4,
    /// As `LeastSquares`, with the unit roundoff for `atol`.
    LeastSquaresAtPrecision = 5,
    /// The estimate of the condition number has passed the reciprocal of the unit roundoff.
    ConditionAtPrecision = 6,
    /// The iterations ran out.
    IterationLimit = 7,
}

impl fmt::Display for LsqrStop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            LsqrStop::AtGuess => "no iteration was made",
            LsqrStop::Solution => "x solves A x = b within the tolerances",
            LsqrStop::LeastSquares => "x minimises the residual within the tolerance",
            LsqrStop::ConditionLimit => "the estimated condition number has passed its limit",
            LsqrStop::SolutionAtPrecision => "x solves A x = b as far as rounding allows",
            LsqrStop::LeastSquaresAtPrecision => "x minimises the residual as far as rounding allows",
            LsqrStop::ConditionAtPrecision => "the estimated condition number is too large for this precision",
            LsqrStop::IterationLimit => "the iteration limit was reached",
        })
    }
}

/// The state of LSQR or LSMR. Its norms come from the recurrences, and are not verified.
///
/// Ā is A with `damp` times the identity below it, and r̄ is the residual of that system.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct LsqrReport {
    /// Why it stopped.
    pub stop: LsqrStop,
    /// The iterations done.
    pub iterations: usize,
    /// ‖b − Ax‖ for LSQR, where cancellation can make it negative if there is damping. For LSMR it is ‖r̄‖.
    pub residual_norm: f64,
    /// ‖r̄‖
    pub damped_residual_norm: f64,
    /// ‖Āᴴr̄‖
    pub normal_residual_norm: f64,
    /// The Frobenius norm of the bidiagonal matrix so far, as an estimate of that of Ā.
    pub matrix_norm: f64,
    /// An estimate of the condition number of Ā.
    pub condition: f64,
    /// ‖x − x₀‖ for LSQR, and ‖x‖ for LSMR.
    pub solution_norm: f64,
}

pub(super) type Observer<'a> = &'a mut dyn FnMut(&LsqrReport) -> ControlFlow<()>;

/// Applies the stopping rules.
pub(super) struct Monitor<'a, T> {
    options: LsqrOptions,
    b: &'a Vector<T>,
    observer: Option<Observer<'a>>,
    pub max_iters: usize,
    pub b_norm: f64,
    pub has_guess: bool,
}

impl<'a, T: Scalar> Monitor<'a, T> {
    /// Checks the arguments. Collective.
    pub fn new(
        a: &dyn Operator<T>,
        b: &'a Vector<T>,
        x: &Vector<T>,
        options: &LsqrOptions,
        default_iters: usize,
        observer: Option<Observer<'a>>,
    ) -> Result<Self> {
        let LsqrOptions { damp, atol, btol, conlim, max_iters, .. } = *options;
        let check = || {
            ensure!(damp >= 0.0 && damp.is_finite(), "damp must be finite and not negative, but is {damp}");
            for (name, value) in [("atol", atol), ("btol", btol), ("conlim", conlim)] {
                ensure!(value >= 0.0, "{name} must be a number that is not negative, but is {value}");
            }
            b.check_one_column("the right-hand side")?;
            x.check_one_column("the solution")
        };
        b.context().communicator().agree(check())?;
        a.range().map_or(Ok(()), |rows| rows.check_same(b.layout(), "the right-hand side"))?;
        a.domain().map_or(Ok(()), |columns| columns.check_same(x.layout(), "the solution"))?;
        let b_norm = b.norm2()?;
        if !b_norm.is_finite() {
            b.finite_size("the right-hand side")?;
        }
        let has_guess = x.finite_size("the initial guess")? > 0.0;
        Ok(Monitor { options: *options, b, observer, max_iters: max_iters.unwrap_or(default_iters), b_norm, has_guess })
    }

    /// The first that applies.
    fn rule(&self, report: &LsqrReport, normal_share: f64) -> Option<LsqrStop> {
        let LsqrOptions { atol, btol, conlim, .. } = self.options;
        let roundoff = T::EPSILON / 2.0;
        let residual = report.damped_residual_norm;
        let image = report.matrix_norm * report.solution_norm;
        let normal = normal_share / residual;
        let rules = [
            (residual <= btol * self.b_norm + atol * image, LsqrStop::Solution),
            (normal <= atol, LsqrStop::LeastSquares),
            (conlim > 0.0 && report.condition >= conlim, LsqrStop::ConditionLimit),
            (residual <= roundoff * (self.b_norm + image), LsqrStop::SolutionAtPrecision),
            (normal <= roundoff, LsqrStop::LeastSquaresAtPrecision),
            (report.condition * roundoff >= 1.0, LsqrStop::ConditionAtPrecision),
            (report.iterations >= self.max_iters, LsqrStop::IterationLimit),
        ];
        rules.into_iter().find_map(|(applies, stop)| applies.then_some(stop))
    }

    /// Takes the state after an iteration, and says whether that was the last. Collective.
    ///
    /// `normal_share` is ‖Āᴴr̄‖ / ‖Ā‖, which stays in range where its numerator does not.
    pub fn stops(&mut self, report: &mut LsqrReport, normal_share: f64) -> Result<bool> {
        let rule = self.rule(report, normal_share);
        report.stop = rule.unwrap_or_default();
        if let Some(observer) = &mut self.observer
            && self.b.context().communicator().any(observer(report).is_break())?
        {
            return Err(Error::not_solved(Reason::Stopped, Reason::Stopped.to_string()));
        }
        Ok(rule.is_some())
    }
}

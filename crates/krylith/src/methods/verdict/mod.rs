//! The verdict on a solve: the one place that decides whether an answer is right, for every method,
//! rank count and device.
//!
//! The residual tests come first. Then the error is estimated, and the iteration goes on until that
//! is small too, or until rounding bounds it.

mod compensated;
mod estimate;
mod fields;
mod probe;
mod singular;
mod watcher;

pub(crate) use fields::Fields;
pub(crate) use probe::Conditioning;
pub(crate) use singular::loaded_empty_row;

use super::krylov::Pool;
use super::krylov::equations::{Equations, NEAR_FLOOR, Norms, ratio};
use super::krylov::legs::{Stop, Task, Workspace, reach};
use super::krylov::monitor::Course;
use crate::base::error::{Error, Result};
use crate::base::report::Reason;
use crate::base::scalar::Scalar;
use crate::comm::layout::Layout;
use crate::data::context::Context;
use crate::data::vector::Vector;
use singular::load_in_null_space;

/// The scaled residual and the error may be this many times the tolerance.
const ALLOWANCE: f64 = 100.0;
/// A solution has at most this error, unless the tolerance allows more.
const SOLVED: f64 = 0.01;
/// Up to this error it has correct digits, and is delivered even if the residual tests fail.
const HAS_DIGITS: f64 = 0.1;
/// The least that the residual of an initial guess falls by.
const IMPROVEMENT: f64 = 100.0;
/// Rounds of iterating on, after the residual tests hold.
const MOST_ROUNDS: usize = 10;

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
}

/// The vectors that a solver keeps from one solve to the next.
pub(crate) struct Memory<T> {
    pub work: Workspace<T>,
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
    pub history: Vec<f64>,
    pub relative_residual: f64,
    pub scaled_residual: Option<f64>,
    pub error_estimate: Option<f64>,
    /// Whether the matrix is known to have a null space.
    pub singular: bool,
    /// The share of b that was removed, since it lay in the null space.
    pub projected: f64,
    /// Whether x is delivered, but another solver might find a better one.
    pub improvable: bool,
    /// Why no other solver could succeed, if that is known.
    pub hopeless: Option<Error>,
}

impl Outcome {
    pub fn is_delivered(&self) -> bool {
        matches!(self.reason, Reason::Converged | Reason::PrecisionLimit)
    }
}

/// One solve by one solver.
pub(crate) struct Solve<'a, 'c, T: Scalar> {
    equations: Equations<'a, T>,
    rule: Rule,
    fields: &'a Fields<T>,
    b: &'a Vector<T>,
    memory: &'a mut Memory<T>,
    conditioning: &'a mut Option<Conditioning<T>>,
    course: Course<'c, T>,
    b_norms: Norms,
    targets: Norms,
    error_target: f64,
    /// The norms of the workspace's residual, and why the iteration last stopped.
    residual: Norms,
    stop: Stop,
    /// Whether the caller stopped one of the solves that check this one.
    interrupted: bool,
}

/// What the probe found, without the vectors.
#[derive(Clone, Copy)]
struct Findings {
    unresolved: Option<(f64, Reason)>,
    rounding: Option<f64>,
    noise: Option<f64>,
    singular: bool,
}

impl<'a, 'c, T: Scalar> Solve<'a, 'c, T> {
    pub fn new(
        (equations, rule, fields): (Equations<'a, T>, Rule, &'a Fields<T>),
        b: &'a Vector<T>,
        (memory, conditioning): (&'a mut Memory<T>, &'a mut Option<Conditioning<T>>),
        mut course: Course<'c, T>,
    ) -> Result<Self> {
        course.enter("verify");
        let b_norms = equations.norms(b)?;
        let relative = rule.relative::<T>(b_norms.plain);
        let targets = Norms {
            plain: (relative * b_norms.plain).max(rule.atol),
            scaled: if rule.scaled_test { ALLOWANCE * relative * b_norms.scaled } else { f64::INFINITY },
        };
        conditioning.take_if(|found| found.tolerance > 10.0 * relative);
        Ok(Solve {
            equations,
            rule,
            fields,
            b,
            memory,
            conditioning,
            course,
            b_norms,
            targets,
            error_target: ALLOWANCE * relative,
            residual: b_norms,
            stop: Stop::Reached,
            interrupted: false,
        })
    }

    fn holds(&self) -> bool {
        self.residual.within(self.targets) && self.b_norms.plain.is_finite()
    }

    fn verify(&mut self, x: &mut Vector<T>) -> Result<()> {
        self.residual = self.memory.work.verify(&self.equations, Some(self.b), x)?;
        self.second_look(x)
    }

    /// Runs the probe, unless an earlier solve has.
    fn probe(&mut self, x: &mut Vector<T>) -> Result<Findings> {
        if self.conditioning.is_none() {
            let tolerance = self.error_target / ALLOWANCE;
            *self.conditioning = Some(probe::probe(&self.equations, tolerance, &mut self.memory.work, &self.course)?);
            self.verify(x)?;
        }
        let found = self.conditioning.as_ref().expect("just made");
        self.interrupted |= found.unresolved.is_some_and(|(_, reason)| reason == Reason::Stopped);
        Ok(Findings {
            unresolved: found.unresolved,
            rounding: found.rounding,
            noise: found.noise,
            singular: found.null_space.is_some(),
        })
    }

    fn iterate(&mut self, x: &mut Vector<T>, targets: Norms, margin: f64) -> Result<()> {
        let equations = match self.conditioning.as_ref().filter(|_| self.stop == Stop::Floor) {
            Some(found) => found.deflated(&self.equations),
            None => self.equations,
        };
        let task = Task { b: Some(self.b), reference: self.b_norms.plain, targets, margin };
        let passed = self.holds().then_some(self.residual);
        if passed.is_some() {
            self.memory.passed.first(1)?[0].copy_from(x)?;
        }
        (self.stop, self.residual) =
            reach(&equations, task, (x, self.residual), &mut self.memory.work, &mut self.course)?;
        let has_failed = matches!(self.stop, Stop::Failed(reason) if reason != Reason::Stopped);
        if passed.is_some_and(|before| has_failed && !self.residual.within(before.times(NEAR_FLOOR).min(self.targets)))
        {
            x.copy_from(&self.memory.passed.first(1)?[0])?;
            return self.verify(x);
        }
        self.second_look(x)
    }

    /// A huge x can cancel to a zero residual by chance, even where there is no solution. Then the
    /// residual without that rounding counts.
    fn second_look(&mut self, x: &Vector<T>) -> Result<()> {
        let scaled_target = self.error_target * self.b_norms.scaled;
        if self.equations.matrix.is_none() || !self.holds() || T::EPSILON * x.norm2()? <= scaled_target {
            return Ok(());
        }
        let (r, pool) = self.memory.work.split()?;
        let [exact] = pool.take()?;
        self.equations.exact_residual(Some(self.b), x, exact)?;
        let norms = self.equations.norms(exact)?;
        if !norms.within(self.targets.times(NEAR_FLOOR)) {
            r.copy_from(exact)?;
            self.residual = norms;
            self.stop = Stop::Floor;
        }
        Ok(())
    }

    /// Solves from the guess in `x`. Only a fault of the machinery is an `Err`.
    pub fn run(mut self, x: &mut Vector<T>) -> Result<Outcome> {
        if self.b_norms.plain == 0.0 {
            x.fill(T::ZERO)?;
            self.course.history.push(0.0);
            let estimate = self.rule.error_test.then_some(0.0);
            return Ok(self.outcome(Reason::Converged, estimate));
        }
        self.equations.leave_null_space(x)?;
        self.verify(x)?;
        self.course.history.push(self.residual.plain / self.b_norms.plain);
        if let Some(space) = self.equations.null_space.filter(|space| space.is_left)
            && let Some(cause) = load_in_null_space(space, self.b, self.targets.plain)?
        {
            return Ok(self.hopeless(cause));
        }
        if self.rule.improves_guess && self.residual.plain > 0.0 {
            // The scaled residual usually follows, and is asked for less so that it costs no leg of its own.
            let improved =
                Norms { plain: self.residual.plain / IMPROVEMENT, scaled: self.residual.scaled / IMPROVEMENT.sqrt() };
            let margin = if improved.scaled < self.targets.scaled { IMPROVEMENT.sqrt() } else { ALLOWANCE };
            self.iterate(x, self.targets.min(improved), margin)?;
        } else {
            // Stopping at the edge of the allowance would leave a hundredfold error behind a penalty.
            self.iterate(x, self.targets, ALLOWANCE)?;
        }
        let outcome = self.conclude(x)?;
        if self.interrupted {
            *self.conditioning = None;
            return Ok(Outcome { reason: Reason::Stopped, error_estimate: None, hopeless: None, ..outcome });
        }
        Ok(outcome)
    }

    /// Estimates the error, and iterates on while that is too large.
    fn conclude(&mut self, x: &mut Vector<T>) -> Result<Outcome> {
        let mut last = f64::INFINITY;
        let mut reduction = 1.0;
        for round in 1.. {
            match self.stop {
                Stop::Failed(Reason::Stopped) => return Ok(self.outcome(Reason::Stopped, None)),
                Stop::Failed(reason) if !self.holds() => return self.fail(x, reason, None),
                _ if self.holds() && !self.rule.error_test => return Ok(self.outcome(Reason::Converged, None)),
                _ => {}
            }
            if !self.holds() && self.probe(x)?.singular {
                if let Some(cause) = self.inconsistency(x)? {
                    return Ok(self.hopeless(cause));
                }
                // Rounding may have let x drift along the null space, and so raised the floor.
                self.leave_found_null_space(x)?;
                if let Stop::Failed(reason) = self.stop {
                    return self.fail(x, reason, None);
                }
            }
            let estimate = self.estimate(x)?;
            if estimate <= self.error_target || (self.holds() && self.error_target >= 1.0) || self.interrupted {
                return self.deliver(x, estimate);
            }
            if self.stop == Stop::Floor || self.residual.plain == 0.0 {
                self.stop = Stop::Floor;
                let estimate = self.polish(x)?;
                return self.deliver(x, estimate);
            }
            if self.stop != Stop::Reached || round == MOST_ROUNDS {
                return self.deliver(x, estimate);
            }
            // The error may lie in a mode or a field whose residual is far below the rest.
            let needed = (0.3 * self.error_target / estimate).clamp(T::EPSILON.sqrt(), 0.3);
            reduction = if estimate < 0.5 * last { needed } else { (needed * reduction).max(T::EPSILON) };
            last = estimate;
            let aim = self.residual.times(reduction);
            self.iterate(x, Norms { scaled: (3.0 * aim.scaled).min(0.5 * self.residual.scaled), ..aim }, 3.0)?;
        }
        unreachable!("the last round delivers")
    }

    fn leave_found_null_space(&mut self, x: &mut Vector<T>) -> Result<()> {
        let found = self.conditioning.as_ref().expect("the probe has run");
        found.deflated(&self.equations).leave_null_space(x)?;
        self.verify(x)?;
        self.iterate(x, self.targets, ALLOWANCE)
    }

    /// The verdict on an iterate that will not be improved further.
    fn deliver(&mut self, x: &mut Vector<T>, estimate: f64) -> Result<Outcome> {
        let at_floor = self.stop == Stop::Floor;
        let unresolved = self.conditioning.as_ref().and_then(|found| found.unresolved);
        let is_solved = estimate <= SOLVED.max(self.error_target) || self.error_target >= 1.0;
        let reason = if self.holds() && is_solved {
            Reason::Converged
        } else if at_floor && (self.holds() || estimate < HAS_DIGITS) {
            Reason::PrecisionLimit
        } else {
            let own = if let Stop::Failed(reason) = self.stop { Some(reason) } else { None };
            let reason = own.or(unresolved.map(|(_, reason)| reason)).unwrap_or(Reason::Stagnation);
            return self.fail(x, reason, Some(estimate));
        };
        // Factors are exact where an iteration's preconditioner is not, and are held in double precision.
        let is_bounded = at_floor && unresolved.is_none() && (self.equations.factored || is_solved);
        let improvable = estimate > self.error_target && self.error_target < 1.0 && !is_bounded;
        // The estimate of a zero x is infinite, though its error is 1.
        let estimate = if estimate.is_finite() { estimate } else { 1.0 };
        Ok(Outcome { improvable, ..self.outcome(reason, Some(estimate)) })
    }

    fn inconsistency(&mut self, x: &mut Vector<T>) -> Result<Option<Error>> {
        let found = self.conditioning.as_ref().expect("the probe has run");
        let load = (self.b, self.targets.plain);
        let transposable = self.rule.transposable;
        let cause = self.equations.inconsistency(found, load, transposable, &mut self.memory.work, &self.course)?;
        self.verify(x)?;
        Ok(cause)
    }

    /// Looks for a cause that no other solver could change.
    fn fail(&mut self, x: &mut Vector<T>, reason: Reason, estimate: Option<f64>) -> Result<Outcome> {
        if self.holds() || !self.b_norms.plain.is_finite() {
            return Ok(self.outcome(reason, estimate));
        }
        let residual = self.residual;
        let pool = &mut self.memory.work.inner;
        let mut cause = self.equations.net_source(self.b, self.targets.plain, pool)?;
        if cause.is_none() && self.equations.matrix.is_none() && residual.plain < 0.1 * self.b_norms.plain {
            cause = self.equations.own_noise(x, residual.plain, pool)?;
        }
        if cause.is_none() && self.rule.explains_failure && reason != Reason::IterationLimit {
            self.probe(x)?;
            cause = self.inconsistency(x)?;
            self.residual = residual;
        }
        Ok(match cause {
            Some(cause) => self.hopeless(cause),
            None => self.outcome(reason, estimate),
        })
    }

    fn hopeless(&mut self, cause: Error) -> Outcome {
        let reason = cause.reason().expect("the cause of a failure to solve");
        Outcome { hopeless: Some(cause), ..self.outcome(reason, None) }
    }

    fn outcome(&mut self, reason: Reason, error_estimate: Option<f64>) -> Outcome {
        let is_scaled = self.rule.scaled_test && self.equations.row_weights.is_some();
        let found = self.conditioning.as_ref().is_some_and(|found| found.null_space.is_some());
        Outcome {
            reason,
            iterations: self.course.iterations,
            history: std::mem::take(&mut self.course.history),
            relative_residual: ratio(self.residual.plain, self.b_norms.plain),
            scaled_residual: is_scaled.then(|| ratio(self.residual.scaled, self.b_norms.scaled)),
            error_estimate,
            singular: found || self.equations.null_space.is_some(),
            projected: 0.0,
            improvable: false,
            hopeless: None,
        }
    }
}

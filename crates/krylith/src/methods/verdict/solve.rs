//! One solve by one solver: iterates, estimates, and decides.

use super::conditioning::Conditioning;
use super::singular::load_in_null_space;
use super::{ALLOWANCE, Fields, Judge, Knowledge, Memory, Outcome, Rule};
use crate::base::error::{Error, Result};
use crate::base::report::{Reason, StageName};
use crate::base::scalar::{Scalar, larger};
use crate::data::vector::Vector;
use crate::methods::krylov::control::Control;
use crate::methods::krylov::equations::{Equations, NEAR_FLOOR, Norms, ratio};
use crate::methods::krylov::legs::{Start, Stop, Task, reach};
use std::sync::Arc;

/// A solution has at most this error, unless the tolerance allows more.
const SOLVED: f64 = 0.01;
/// Up to this error it has correct digits, and is delivered even if the residual tests fail.
const HAS_DIGITS: f64 = 0.1;
/// The least that the residual of an initial guess falls by.
const IMPROVEMENT: f64 = 100.0;
/// Rounds of iterating on, after the residual tests hold.
const MOST_ROUNDS: usize = 10;

/// One solve by one solver.
pub(super) struct Solve<'a, 'c, T: Scalar> {
    pub(super) equations: Equations<'a, T>,
    pub(super) rule: Rule,
    pub(super) fields: &'a Fields<T>,
    pub(super) b: &'a Vector<T>,
    pub(super) memory: &'a mut Memory<T>,
    pub(super) knowledge: &'a Knowledge<T>,
    column: usize,
    /// What this solve goes by: what earlier calls found, or else what it has asked for itself.
    pub(super) conditioning: Option<Arc<Conditioning<T>>>,
    /// What rounding did to the last solution for which that was found.
    pub(super) noise: Option<f64>,
    pub(super) control: Control<'c, T>,
    pub(super) b_norms: Norms,
    pub(super) targets: Norms,
    pub(super) error_target: f64,
    /// The norms of the workspace's residual, and why the iteration last stopped.
    pub(super) residual: Norms,
    pub(super) stop: Stop,
    /// Whether the caller stopped one of the solves that check this one.
    pub(super) interrupted: bool,
}

/// What the probe found, without the vectors.
#[derive(Clone, Copy, Default)]
pub(super) struct Findings {
    pub(super) unresolved: Option<(f64, Reason)>,
    pub(super) rounding: Option<f64>,
    pub(super) singular: bool,
    pub(super) is_vast: bool,
}

impl<'a, 'c, T: Scalar> Solve<'a, 'c, T> {
    pub fn new(
        judge: &Judge<'a, T>,
        b: &'a Vector<T>,
        memory: &'a mut Memory<T>,
        control: Control<'c, T>,
    ) -> Result<Self> {
        let Judge { equations, rule, fields, knowledge, column } = *judge;
        control.enter(StageName::Verify);
        let b_norms = equations.norms(b)?;
        let relative = rule.relative::<T>(b_norms.plain);
        let known = knowledge.known(relative);
        Ok(Solve {
            equations,
            rule,
            fields,
            b,
            memory,
            knowledge,
            column,
            conditioning: known.map(|known| known.conditioning.clone()),
            noise: known.and_then(|known| known.noise),
            control,
            b_norms,
            targets: rule.targets::<T>(b_norms),
            error_target: ALLOWANCE * relative,
            residual: b_norms,
            stop: Stop::Reached,
            interrupted: false,
        })
    }

    pub(super) fn holds(&self) -> bool {
        self.residual.within(self.targets) && self.b_norms.plain.is_finite()
    }

    pub(super) async fn verify(&mut self, x: &mut Vector<T>) -> Result<()> {
        self.residual = self.memory.work.verify_in(self.control.lane, &self.equations, Some(self.b), x).await?;
        self.second_look(x)
    }

    /// Runs the probe, unless an earlier solve has.
    pub(super) async fn probe(&mut self, x: &mut Vector<T>) -> Result<Findings> {
        if self.conditioning.is_none() {
            let relative = self.error_target / ALLOWANCE;
            let found = self.knowledge.probe(&self.equations, relative, &mut self.memory.work, &self.control)?;
            self.noise = found.noise;
            self.conditioning = Some(found);
            self.verify(x).await?;
        }
        let found = self.findings();
        self.interrupted |= found.unresolved.is_some_and(|(_, reason)| reason == Reason::Stopped);
        Ok(found)
    }

    /// Nothing, if the probe has not run.
    fn findings(&self) -> Findings {
        self.conditioning.as_ref().map_or_else(Findings::default, |found| Findings {
            unresolved: found.unresolved,
            rounding: found.rounding,
            singular: found.null_space.is_some(),
            is_vast: found.is_vast,
        })
    }

    async fn iterate(&mut self, x: &mut Vector<T>, targets: Norms, margin: f64) -> Result<()> {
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
            reach(&equations, task, Start { x, residual: self.residual }, &mut self.memory.work, &mut self.control)
                .await?;
        let has_failed = matches!(self.stop, Stop::Failed(reason) if reason != Reason::Stopped);
        if passed.is_some_and(|before| has_failed && !self.residual.within(before.times(NEAR_FLOOR).min(self.targets)))
        {
            x.copy_from(&self.memory.passed.first(1)?[0])?;
            return self.verify(x).await;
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
    pub async fn run(&mut self, x: &mut Vector<T>) -> Result<Outcome> {
        if self.b_norms.plain == 0.0 {
            x.fill(T::ZERO)?;
            self.control.note(0.0);
            let estimate = self.rule.error_test.then_some(0.0);
            return Ok(self.outcome(Reason::Converged, estimate));
        }
        self.equations.leave_null_space(x)?;
        self.verify(x).await?;
        self.control.note(self.residual.plain / self.b_norms.plain);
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
            self.iterate(x, self.targets.min(improved), margin).await?;
        } else {
            // Stopping at the edge of the allowance would leave a hundredfold error behind a penalty.
            self.iterate(x, self.targets, ALLOWANCE).await?;
        }
        let outcome = self.conclude(x).await?;
        if self.interrupted {
            return Ok(Outcome { reason: Reason::Stopped, error_estimate: None, hopeless: None, ..outcome });
        }
        if let Some(conditioning) = self.conditioning.take() {
            self.knowledge.learn(self.column, conditioning, self.noise);
        }
        Ok(outcome)
    }

    /// Estimates the error, and iterates on while that is too large.
    async fn conclude(&mut self, x: &mut Vector<T>) -> Result<Outcome> {
        let mut last = f64::INFINITY;
        let mut reduction = 1.0;
        for round in 1.. {
            match self.stop {
                Stop::Failed(Reason::Stopped) => return Ok(self.outcome(Reason::Stopped, None)),
                Stop::Failed(reason) if !self.holds() => return self.fail(x, reason, None).await,
                _ if self.holds() && !self.rule.error_test => return Ok(self.outcome(Reason::Converged, None)),
                _ => {}
            }
            let found = if self.holds() { Findings::default() } else { self.probe(x).await? };
            // Along a null space that is not all known, x can be so large as to excuse any residual.
            if found.is_vast && self.residual.plain > T::EPSILON.sqrt() * self.b_norms.plain {
                return self.fail(x, Reason::Stagnation, None).await;
            }
            if found.singular && !found.is_vast {
                if let Some(cause) = self.inconsistency(x).await? {
                    return Ok(self.hopeless(cause));
                }
                // Rounding may have let x drift along the null space, and so raised the floor.
                self.leave_found_null_space(x).await?;
                if let Stop::Failed(reason) = self.stop {
                    return self.fail(x, reason, None).await;
                }
            }
            let estimate = self.estimate(x).await?;
            if estimate <= self.error_target || self.interrupted || self.findings().is_vast {
                return self.deliver(x, estimate).await;
            }
            if self.stop == Stop::Floor || self.residual.plain == 0.0 {
                self.stop = Stop::Floor;
                let estimate = self.polish(x).await?;
                return self.deliver(x, estimate).await;
            }
            if self.stop != Stop::Reached || round == MOST_ROUNDS {
                return self.deliver(x, estimate).await;
            }
            // The error may lie in a mode or a field whose residual is far below the rest.
            let needed = (0.3 * self.error_target / estimate).clamp(T::EPSILON.sqrt(), 0.3);
            reduction = if estimate < 0.5 * last { needed } else { (needed * reduction).max(T::EPSILON) };
            last = estimate;
            let aim = self.residual.times(reduction);
            self.iterate(x, Norms { scaled: (3.0 * aim.scaled).min(0.5 * self.residual.scaled), ..aim }, 3.0).await?;
        }
        unreachable!("the last round delivers")
    }

    async fn leave_found_null_space(&mut self, x: &mut Vector<T>) -> Result<()> {
        let found = self.conditioning.as_ref().expect("the probe has run");
        found.deflated(&self.equations).leave_null_space(x)?;
        self.verify(x).await?;
        self.iterate(x, self.targets, ALLOWANCE).await
    }

    /// The verdict on an iterate that will not be improved further.
    async fn deliver(&mut self, x: &mut Vector<T>, estimate: f64) -> Result<Outcome> {
        let at_floor = self.stop == Stop::Floor;
        let Findings { singular, unresolved, is_vast, .. } = self.findings();
        // A part of x in the null space raises the floor and shrinks the estimate, but does no good.
        let least = if singular && !self.holds() { ratio(self.residual.scaled, self.b_norms.scaled) } else { 0.0 };
        let estimate = larger(estimate, least);
        let is_solved = estimate <= SOLVED.max(self.error_target);
        let reason = if self.holds() && is_solved {
            Reason::Converged
        } else if at_floor && (self.holds() || estimate < HAS_DIGITS) {
            Reason::PrecisionLimit
        } else {
            let reason = self.stop.failure().or(unresolved.map(|(_, reason)| reason)).unwrap_or(Reason::Stagnation);
            return self.fail(x, reason, Some(estimate)).await;
        };
        // Factors are exact where an iteration's preconditioner is not, and are held in double precision.
        let is_bounded = at_floor && unresolved.is_none() && !is_vast && (self.equations.factored || is_solved);
        let improvable = estimate > self.error_target && !is_bounded;
        Ok(Outcome { improvable, ..self.outcome(reason, Some(estimate)) })
    }

    async fn inconsistency(&mut self, x: &mut Vector<T>) -> Result<Option<Error>> {
        let found = self.conditioning.as_ref().expect("the probe has run");
        let load = (self.b, self.targets.plain);
        let transposable = self.rule.transposable;
        let cause = self.equations.inconsistency(found, load, transposable, &mut self.memory.work, &self.control)?;
        self.verify(x).await?;
        Ok(cause)
    }

    /// Looks for a cause that no other solver could change.
    async fn fail(&mut self, x: &mut Vector<T>, reason: Reason, estimate: Option<f64>) -> Result<Outcome> {
        if self.holds() || !self.b_norms.plain.is_finite() {
            return Ok(self.outcome(reason, estimate));
        }
        let residual = self.residual;
        let pool = self.memory.work.free();
        let mut cause = self.equations.net_source(self.b, self.targets.plain, pool)?;
        if cause.is_none() && self.equations.matrix.is_none() && residual.plain < 0.1 * self.b_norms.plain {
            cause = self.equations.own_noise(x, residual.plain, pool)?;
        }
        let is_cut_short = reason == Reason::IterationLimit || self.control.was_only_slow();
        if cause.is_none() && self.rule.explains_failure && !is_cut_short {
            self.probe(x).await?;
            cause = self.inconsistency(x).await?;
            self.residual = residual;
        }
        Ok(match cause {
            Some(cause) => self.hopeless(cause),
            None => self.outcome(reason, estimate),
        })
    }

    fn hopeless(&self, cause: Error) -> Outcome {
        let reason = cause.reason().expect("the cause of a failure to solve");
        Outcome { hopeless: Some(cause), ..self.outcome(reason, None) }
    }

    fn outcome(&self, reason: Reason, error_estimate: Option<f64>) -> Outcome {
        let is_scaled = self.rule.scaled_test && self.equations.row_weights.is_some();
        Outcome {
            reason,
            iterations: self.control.iterations,
            relative_residual: ratio(self.residual.plain, self.b_norms.plain),
            scaled_residual: is_scaled.then(|| ratio(self.residual.scaled, self.b_norms.scaled)),
            error_estimate,
            singular: self.findings().singular || self.equations.null_space.is_some(),
            improvable: false,
            hopeless: None,
            outpaced: self.control.outpaced,
        }
    }
}

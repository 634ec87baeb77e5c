//! Tries the plans in turn on each right-hand side.

use super::engine::{Engine, Inputs};
use super::plans::{Plan, plans};
use crate::auto::options::LeastSquaresPreconditioner as Pc;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::report::{Reason, StageName};
use crate::base::scalar::Scalar;
use crate::data::vector::Vector;
use crate::methods::golub_kahan::lsqr::lsqr_observed;
use crate::methods::golub_kahan::stopping::{LsqrOptions, LsqrReport};
use crate::methods::least_squares::refinement::Answer;
use crate::methods::stopwatch::Stopwatch;
use std::collections::VecDeque;
use std::ops::ControlFlow;

pub(super) struct Fallbacks<T: Scalar> {
    pub inputs: Inputs<T>,
    /// That of the first plan that is left, once it is built.
    pub engine: Option<Engine<T>>,
    plans: VecDeque<Plan>,
    /// Why the earlier ones were given up.
    pub failures: Vec<(Pc, Error)>,
}

/// What has become of a right-hand side.
pub(super) struct Outcome<T> {
    pub answer: Answer<T>,
    pub reason: Reason,
    /// `None` if the answer is LSQR's.
    pub pc: Option<Pc>,
}

/// Whether another plan might do better.
fn is_own_failure(error: &Error) -> bool {
    error.kind() == ErrorKind::OutOfMemory || error.reason().is_some_and(|reason| reason != Reason::Stopped)
}

impl<T: Scalar> Fallbacks<T> {
    pub fn new(inputs: Inputs<T>) -> Self {
        let plans = plans(&inputs.problem.a, &inputs.options).into();
        Fallbacks { inputs, engine: None, plans, failures: Vec::new() }
    }

    /// Starts again from the first plan, if all have failed.
    fn rewind(&mut self) {
        if self.plans.is_empty() {
            self.plans = plans(&self.inputs.problem.a, &self.inputs.options).into();
            self.failures.clear();
        }
    }

    fn give_up(&mut self, plan: Plan, error: Error) {
        self.engine = None;
        self.plans.pop_front();
        // Factors that did not suffice leave hope only in better factors, or in more iterations with them.
        if plan.pc == Pc::Cholesky && error.kind() != ErrorKind::OutOfMemory {
            let was_slow = error.reason() == Some(Reason::IterationLimit);
            self.plans.retain(|later| {
                later.pc == Pc::Qr || (later.pc == Pc::Cholesky && later.patience.is_none() && was_slow)
            });
        }
        self.failures.push((plan.pc, error));
    }

    fn attempt(&mut self, plan: Plan, b: &Vector<T>, watch: &Stopwatch) -> Result<Answer<T>> {
        if self.engine.is_none() {
            self.engine = Some(Engine::new(&self.inputs, plan, watch)?);
        }
        watch.enter(StageName::Iterate);
        self.engine.as_ref().expect("it has been built").solve(&self.inputs, b)
    }

    /// For a b that is not zero. Collective.
    pub fn solve(&mut self, b: &Vector<T>, watch: &Stopwatch) -> Result<Outcome<T>> {
        self.rewind();
        let rtol = self.inputs.rtol;
        let mut best: Option<Outcome<T>> = None;
        while let Some(&plan) = self.plans.front() {
            match self.attempt(plan, b, watch) {
                Ok(answer) => {
                    let outcome = Outcome { reason: answer.reason(rtol), answer, pc: Some(plan.pc) };
                    // Only factors show the error at the floor as it is; the others' bounds may be far too high.
                    let is_settled =
                        plan.is_factored() && outcome.answer.is_final(rtol) && !outcome.answer.is_cut_short;
                    if outcome.reason == Reason::Converged || is_settled {
                        return Ok(outcome);
                    }
                    let message =
                        format!("{}, with an estimated error of {:.1e}", outcome.reason, outcome.answer.error());
                    self.give_up(plan, Error::not_solved(outcome.reason, message));
                    if best.as_ref().is_none_or(|best| outcome.answer.error() < best.answer.error()) {
                        best = Some(outcome);
                    }
                }
                Err(error) if is_own_failure(&error) => self.give_up(plan, error),
                Err(error) => return Err(error),
            }
        }
        best.map_or_else(|| self.unverified(b, watch), Ok)
    }

    /// If no probe has come to an end, LSQR still gives an iterate.
    fn unverified(&self, b: &Vector<T>, watch: &Stopwatch) -> Result<Outcome<T>> {
        let ran = self.failures.iter().rev().find_map(|(_, error)| error.reason());
        let Some(mut reason) = ran else { return Err(self.failures[self.failures.len() - 1].1.clone()) };
        watch.enter(StageName::Iterate);
        let Inputs { problem, options, rtol, interrupt } = &self.inputs;
        let max_iters = Some(options.max_iters);
        let options = LsqrOptions {
            damp: options.damp,
            atol: rtol / 100.0,
            btol: rtol / 100.0,
            conlim: 0.0,
            max_iters,
            one_pass: false,
        };
        let mut x = problem.adjoint.zero_vector()?;
        let b_norm = b.norm2()?;
        let mut history = vec![1.0];
        let observer = |state: &LsqrReport| {
            history.push(state.damped_residual_norm / b_norm);
            if interrupt.as_ref().is_some_and(|test| test()) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        lsqr_observed(&problem.a, b, &mut x, &options, None, observer)?;
        let residuals = problem.residuals(b, &x)?;
        let mut answer =
            Answer { x, residuals, iteration_error: f64::INFINITY, rounding_error: 0.0, history, is_cut_short: true };
        // The singular values reach down to rounding, and Cholesky's factors could not find a gap in them.
        let is_deficient = |(pc, error): &(Pc, Error)| *pc == Pc::Qr && error.reason() == Some(Reason::Breakdown);
        if self.failures.len() > 1 && self.failures.iter().any(is_deficient) {
            answer = Answer { iteration_error: 0.0, rounding_error: 1.0, is_cut_short: false, ..answer };
            reason = answer.reason(*rtol);
        }
        Ok(Outcome { answer, reason, pc: None })
    }
}

//! Keeps the best iterate of the solvers that are tried on one right-hand side.

use super::engine::Engine;
use crate::base::error::Result;
use crate::base::report::Reason;
use crate::base::scalar::{Scalar, larger};
use crate::data::pool::Pool;
use crate::data::vector::Vector;
use crate::methods::verdict::Outcome;

/// An earlier attempt, whose iterate is kept.
struct Best<T: Scalar> {
    outcome: Outcome,
    /// The solver, if its iterate can be delivered.
    engine: Option<Engine<T>>,
}

pub(super) struct Attempts<'a, T: Scalar> {
    /// The caller's guess, and the best iterate.
    pool: &'a mut Pool<T>,
    has_guess: bool,
    best: Option<Best<T>>,
}

/// Less is better: a delivered solution first, then one that passes the residual tests.
fn rank(outcome: &Outcome) -> (u8, f64) {
    let residual = larger(outcome.relative_residual, outcome.scaled_residual.unwrap_or(0.0));
    match outcome.error_estimate {
        Some(estimate) if outcome.is_delivered() => (0, estimate),
        _ if outcome.is_delivered() => (0, 0.0),
        Some(estimate) if estimate < 1.0 => (1, estimate),
        _ if residual.is_nan() => (2, f64::INFINITY),
        _ => (2, residual),
    }
}

impl<'a, T: Scalar> Attempts<'a, T> {
    pub fn new(pool: &'a mut Pool<T>, guess: Option<&Vector<T>>) -> Result<Self> {
        if let Some(guess) = guess {
            pool.first(1)?[0].copy_from(guess)?;
        }
        Ok(Attempts { pool, has_guess: guess.is_some(), best: None })
    }

    /// Each fallback starts from the caller's guess, so that naming it gives the same result.
    pub fn restart(&mut self, x: &mut Vector<T>) -> Result<()> {
        if self.has_guess { x.copy_from(&self.pool.first(1)?[0]) } else { x.fill(T::ZERO) }
    }

    fn is_beaten(&self, outcome: &Outcome) -> bool {
        self.best.as_ref().is_some_and(|best| rank(&best.outcome) < rank(outcome))
    }

    pub fn has_solution(&self) -> bool {
        self.best.as_ref().is_some_and(|best| best.outcome.is_delivered())
    }

    /// Notes an attempt that another will follow.
    pub fn note(&mut self, engine: Engine<T>, outcome: &Outcome, x: &Vector<T>) -> Result<()> {
        if !self.is_beaten(outcome) {
            self.pool.first(2)?[1].copy_from(x)?;
            self.best = Some(Best { outcome: outcome.clone(), engine: outcome.is_delivered().then_some(engine) });
        }
        Ok(())
    }

    /// Puts the best iterate in `x`, which holds that of the `last` attempt. Gives its outcome, and its
    /// solver if it is an earlier one's solution. A failure keeps its last reason.
    pub fn settle(mut self, last: Outcome, x: &mut Vector<T>) -> Result<(Outcome, Option<Engine<T>>)> {
        if last.reason == Reason::Stopped {
            return Ok((last, None));
        }
        let is_only = self.best.is_none();
        let mut outcome = last;
        if let Some(best) = self.best.take().filter(|best| rank(&best.outcome) <= rank(&outcome)) {
            x.copy_from(&self.pool.first(2)?[1])?;
            if best.engine.is_some() {
                return Ok((best.outcome, best.engine));
            }
            outcome.relative_residual = best.outcome.relative_residual;
            outcome.scaled_residual = best.outcome.scaled_residual;
            outcome.error_estimate = best.outcome.error_estimate;
        }
        // CG lowers the error even while its residual grows, so a caller who limits it gets where it stands.
        let was_cut_short = is_only && outcome.reason == Reason::IterationLimit;
        let at_start = outcome.history.first().copied().unwrap_or(1.0);
        let has_gained = outcome.relative_residual <= at_start;
        if rank(&outcome).0 == 2 && !was_cut_short && !has_gained {
            self.restart(x)?;
            outcome.relative_residual = at_start;
            outcome.scaled_residual = None;
            outcome.error_estimate = None;
        }
        Ok((outcome, None))
    }
}

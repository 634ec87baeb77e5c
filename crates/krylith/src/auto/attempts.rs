//! Keeps the best iterate of the solvers that are tried on one right-hand side.

use super::lane::Record;
use super::plan::Plan;
use crate::base::error::Result;
use crate::base::report::Reason;
use crate::base::scalar::{Scalar, larger};
use crate::data::vector::Vector;
use crate::methods::verdict::Outcome;

#[derive(Clone)]
pub(super) struct Attempt {
    pub plan: Plan,
    /// Which of a call's engines made it, from zero.
    pub round: usize,
    pub record: Record,
}

pub(super) struct Attempts<T> {
    pub last: Attempt,
    pub best: Attempt,
    best_iterate: Vector<T>,
    count: usize,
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

impl<T: Scalar> Attempts<T> {
    /// The `earlier` ones and one more, which left `x`.
    pub fn with(earlier: Option<Box<Self>>, attempt: Attempt, x: &Vector<T>) -> Result<Box<Self>> {
        let Some(mut attempts) = earlier else {
            return Ok(Box::new(Attempts {
                best: attempt.clone(),
                last: attempt,
                best_iterate: x.duplicate()?,
                count: 1,
            }));
        };
        if rank(&attempt.record.outcome) < rank(&attempts.best.record.outcome) {
            attempts.best_iterate.copy_from(x)?;
            attempts.best = attempt.clone();
        }
        attempts.last = attempt;
        attempts.count += 1;
        Ok(attempts)
    }

    pub fn has_solution(&self) -> bool {
        self.best.record.outcome.is_delivered()
    }

    /// Puts the best iterate in `x`, which holds the guess, and gives its attempt. A failure keeps its last reason.
    pub fn settle(self, x: &mut Vector<T>) -> Result<Attempt> {
        if self.has_solution() {
            x.copy_from(&self.best_iterate)?;
            return Ok(self.best);
        }
        let best = &self.best.record.outcome;
        let mut last = self.last;
        let Record { outcome, history, .. } = &mut last.record;
        let at_start = history.first().copied().unwrap_or(1.0);
        // CG lowers the error even while its residual grows, so a caller who limits it gets where it stands.
        let was_cut_short = self.count == 1 && outcome.reason == Reason::IterationLimit;
        if rank(best).0 < 2 || was_cut_short || best.relative_residual <= at_start {
            x.copy_from(&self.best_iterate)?;
            outcome.relative_residual = best.relative_residual;
            outcome.scaled_residual = best.scaled_residual;
            outcome.error_estimate = best.error_estimate;
        } else {
            outcome.relative_residual = at_start;
            outcome.scaled_residual = None;
            outcome.error_estimate = None;
        }
        Ok(last)
    }
}

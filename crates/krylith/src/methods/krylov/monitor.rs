//! Decides, after each iteration of any method, whether its leg goes on.

use super::control::{Control, Correction, Iterate};
use crate::base::error::Result;
use crate::base::report::{Reason, StageName};
use crate::base::scalar::Scalar;
use crate::data::vector::Vector;

/// Why a leg ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum End {
    /// The method's estimate reached the leg's target.
    Reached,
    /// The method wants to go on from the true residual.
    Restart,
    Failed(Reason),
}

/// Where a leg starts, and where it should end.
pub(super) struct Goal<'a, T> {
    /// The iterate so far, to which `scale` times the leg's solution is added.
    pub start: &'a Vector<T>,
    pub scale: f64,
    /// The measure of the leg's right-hand side, and the share of it to reach.
    pub norm: f64,
    pub reduction: f64,
    /// The relative residual, and how many times too large it is, at the start.
    pub relative: f64,
    pub excess: f64,
    pub drifts: bool,
}

pub(super) struct Monitor<'a, 'c, T: Scalar> {
    goal: Goal<'a, T>,
    control: &'a mut Control<'c, T>,
    /// The last estimate and the least, as shares of the first.
    pub estimate: f64,
    pub best: f64,
    /// The factor by which the last iteration changed the estimate.
    rate: f64,
    steps: usize,
    best_step: usize,
}

impl<'a, 'c, T: Scalar> Monitor<'a, 'c, T> {
    pub fn new(goal: Goal<'a, T>, control: &'a mut Control<'c, T>) -> Self {
        Monitor { goal, control, estimate: 1.0, best: 1.0, rate: 1.0, steps: 0, best_step: 0 }
    }

    /// The measure of the last residual.
    pub fn last_norm(&self) -> f64 {
        self.estimate * self.goal.norm
    }

    pub fn would_end(&self, norm: f64) -> bool {
        norm / self.goal.norm <= self.goal.reduction
    }

    /// Whether a quickly falling residual is likely to reach the target in the next iteration.
    pub fn is_about_to_end(&self) -> bool {
        self.rate < 0.5 && self.would_end(0.5 * self.rate * self.last_norm())
    }

    /// Records an iteration that left a residual of this measure.
    pub fn step(&mut self, norm: f64, correction: Correction<T>) -> Result<Option<End>> {
        let Goal { start, scale, relative, excess, drifts, .. } = self.goal;
        self.rate = norm / self.last_norm();
        self.estimate = norm / self.goal.norm;
        self.steps += 1;
        if self.estimate < self.best {
            self.best = self.estimate;
            self.best_step = self.steps;
        }
        // Another column may have gone on to be verified.
        self.control.enter(StageName::Iterate);
        let is_stopped = self.control.record(self.estimate * relative, Iterate { start, scale, correction })?;
        let stagnates = self.control.loses_patience(self.estimate * excess);
        Ok(Some(if !norm.is_finite() {
            End::Failed(Reason::NonFinite)
        } else if is_stopped {
            End::Failed(Reason::Stopped)
        } else if self.would_end(norm) {
            End::Reached
        } else if self.control.is_spent() {
            End::Failed(Reason::IterationLimit)
        } else if stagnates || self.control.is_outpaced(self.estimate * excess)? {
            End::Failed(Reason::Stagnation)
        } else if drifts && self.estimate > self.best / T::EPSILON {
            // Rounding at this size has wiped out all that was gained.
            End::Failed(Reason::Breakdown)
        } else if drifts && self.best < T::EPSILON.powf(0.25) && self.steps > 100 + 2 * self.best_step {
            End::Restart
        } else {
            return Ok(None);
        }))
    }
}

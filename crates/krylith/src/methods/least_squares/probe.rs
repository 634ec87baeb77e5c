//! Solves C y = 0 from a random y, so that each iterate is its own error. What will not go is a null vector.

use super::cg::{Cg, Goal};
use super::problem::randomise;
use crate::base::error::{Error, Result};
use crate::base::report::Reason;
use crate::base::scalar::Scalar;
use crate::data::operator::Operator;
use crate::data::vector::Vector;

/// A vector that [C; Λ] shrinks by so much is a null vector. This settles the numerical rank.
pub(crate) const RANK_TOLERANCE: f64 = 64.0 * f64::EPSILON;
/// A random start has less than this in some direction once in a million times.
const VANISHED: f64 = 1e-6;
/// Further on, a round would reach the rounding errors that the preconditioner has amplified in the null space.
const REDUCTION: f64 = 1e-8;
/// An eigenvalue that is so far under a probe's least one has escaped it.
const UNSEEN: f64 = 1e-4;
/// A preconditioner may amplify some nearly null vectors so much less than others.
const UNEVEN_GAIN: f64 = 1e-2;
const MOST_ROUNDS: usize = 12;

pub(crate) struct Probe<T> {
    /// The start's part in the null space, unless it has none.
    pub null_vector: Option<Vector<T>>,
    /// About the least eigenvalue of M⁻¹G apart from the null space.
    pub least_eigenvalue: f64,
}

impl<T: Scalar> Cg<'_, T> {
    /// Fails if the iteration cannot tell whether there is a null vector. Collective.
    pub fn probe(&self, seed: u64, max_iters: usize) -> Result<Probe<T>> {
        let mut start = self.problem.mask.duplicate()?;
        randomise(&mut start, seed)?;
        self.null_part(start, VANISHED, max_iters)
    }

    /// Whether the null vector `y` has a part along a singular value above the tolerance. Beside a large null space
    /// that part hardly shows in C y, but G y weighs it by the square of the singular value. `least_eigenvalue` is what
    /// the probe has seen. Collective.
    pub fn hides_singular_value(&self, y: &Vector<T>, least_eigenvalue: f64, max_iters: usize) -> Result<bool> {
        let mut g = self.problem.zero_y()?;
        self.problem.gradient(None, None, y, &mut self.problem.zero_s()?, &mut g)?;
        let mut vanished = RANK_TOLERANCE.powi(2);
        if self.filters {
            // M⁻¹ amplifies the iteration's rounding in the null space, so it must amplify that part too.
            let mut amplified = y.zeros_like()?;
            self.pc.apply(y, &mut amplified)?;
            vanished *= UNEVEN_GAIN * amplified.norm2()? / y.norm2()?;
            self.pc.apply(&g, &mut amplified)?;
            g = amplified;
        }
        match self.null_part(g, vanished, max_iters) {
            Ok(probe) => Ok(probe.least_eigenvalue < UNSEEN * least_eigenvalue),
            Err(error) if error.reason() == Some(Reason::Stagnation) => Ok(true),
            Err(error) => Err(error),
        }
    }

    /// The same as a probe from any start, whose part in the null space counts as none if its norm is under `vanished`.
    pub(super) fn null_part(&self, mut y: Vector<T>, vanished: f64, max_iters: usize) -> Result<Probe<T>> {
        let problem = self.problem;
        let mut s = problem.zero_s()?;
        let mut g = problem.zero_y()?;
        let mut trial = problem.zero_y()?;
        let mut least_eigenvalue = 1.0_f64;
        let mut last_image = f64::INFINITY;
        for _ in 0..MOST_ROUNDS {
            let norm = y.norm2()?;
            if norm <= vanished {
                return Ok(Probe { null_vector: None, least_eigenvalue });
            }
            problem.gradient(None, None, &y, &mut s, &mut g)?;
            let image = problem.image_norm(&y, &s)?;
            // A null vector is taken on to its rounding floor, which shows when it stops improving.
            let mut last_share = image / norm;
            if last_share <= RANK_TOLERANCE {
                return Ok(Probe { null_vector: Some(y), least_eigenvalue });
            }
            if image > 0.5 * last_image {
                break;
            }
            last_image = image;
            let mut is_decided = |d: &Vector<T>| {
                trial.waxpy(T::ONE, d, &y)?;
                problem.c.apply(&trial, &mut s)?;
                let norm = trial.norm2()?;
                let share = problem.image_norm(&trial, &s)? / norm;
                let has_stalled = share > 0.9 * std::mem::replace(&mut last_share, share);
                Ok(norm <= vanished || share <= RANK_TOLERANCE * if has_stalled { 0.5 } else { 1.0 / 32.0 })
            };
            let goal = Goal { reduction: REDUCTION, max_iters, least_quotient: 0.0 };
            let correction = self.solve(&g, goal, Some(&mut is_decided))?;
            if correction.is_cut_short {
                let message = format!("{max_iters} iterations are too few to show the rank of the matrix");
                return Err(Error::not_solved(Reason::IterationLimit, message));
            }
            least_eigenvalue = least_eigenvalue.min(correction.least_quotient);
            y.axpy(T::ONE, &correction.d)?;
        }
        Err(Error::not_solved(Reason::Stagnation, "the iteration stalled before it showed the rank of the matrix"))
    }
}

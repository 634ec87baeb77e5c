//! The usual end of a solve with factors: one substitution leaves a residual at its rounding floor.
//!
//! On one rank's CPU a single pass over the matrix shows that, where the general verdict takes a dozen. The tests
//! are the same, and whatever does not clearly pass them is left to it.

use super::estimate::from_sample;
use super::{ALLOWANCE, Judge, Memory, Outcome};
use crate::backend::cpu::sparse::bsr::squared;
use crate::backend::executor::Device;
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::report::{Reason, StageName};
use crate::base::scalar::Scalar;
use crate::data::vector::Vector;
use crate::methods::krylov::control::Control;
use crate::methods::krylov::equations::{NEAR_FLOOR, Norms};

/// Plain sums of squares are accurate for norms in this range, even that of a residual.
const SAFE_NORMS: std::ops::Range<f64> = 1e-100..1e100;

/// A substitution that was too little is wasted, so this many solves pass before the next try.
const PAUSE: usize = 32;

struct Residual {
    of_b: Norms,
    norms: Norms,
    x_norm: f64,
    /// Whether each row's is within a few roundings of |A||x|.
    is_at_floor: bool,
}

fn residual<T: Scalar>(a: &Csr<T>, weights: &[T], b: &[T], x: &[T]) -> Residual {
    // This is cheaper than the modulus, and less than it by at most √2.
    let size = |value: T| if T::IS_COMPLEX { value.real().abs().max(value.imag().abs()) } else { value.real().abs() };
    let mut squares = [0.0; 5];
    let mut is_at_floor = true;
    for row in 0..a.rows() {
        let mut sum = T::ZERO;
        let mut magnitude = 0.0;
        for (column, value) in a.pairs(row) {
            let term = value * x[column as usize];
            sum += term;
            magnitude += size(term);
        }
        let r = b[row] - sum;
        is_at_floor &= r.modulus() <= NEAR_FLOOR * T::EPSILON * magnitude;
        let terms = [b[row], weights[row] * b[row], r, weights[row] * r, x[row]];
        squares = std::array::from_fn(|k| squares[k] + squared(terms[k]));
    }
    let [b_plain, b_scaled, plain, scaled, x_norm] = squares.map(f64::sqrt);
    Residual { of_b: Norms { plain: b_plain, scaled: b_scaled }, norms: Norms { plain, scaled }, x_norm, is_at_floor }
}

impl<T: Scalar> Judge<'_, T> {
    /// Solves for an `x` that is zero, and leaves it so if it gives no outcome.
    pub fn substitute(
        &self,
        b: &Vector<T>,
        x: &mut Vector<T>,
        memory: &mut Memory<T>,
        control: &mut Control<T>,
    ) -> Result<Option<Outcome>> {
        let equations = &self.equations;
        let (Some(matrix), Some(factors), Some(weights)) =
            (equations.matrix, equations.preconditioner, equations.row_weights)
        else {
            return Ok(None);
        };
        let is_on_host = b.layout().ranks() == 1 && b.context().device() == Device::Cpu;
        let is_plain = equations.has_own_factors() && self.fields.is_single() && control.callback.is_none();
        if !(is_on_host && is_plain) || control.is_spent() || control.is_interrupted() {
            return Ok(None);
        }
        let refined_solves = &self.knowledge.refined_solves;
        if refined_solves.replace(refined_solves.get().saturating_sub(1)) > 0 {
            return Ok(None);
        }
        control.enter(StageName::Iterate);
        factors.apply_op(equations.op, b, x)?;
        control.enter(StageName::Verify);
        let matrix = matrix.form(equations.op)?;
        let a = matrix.local()?;
        let found = residual(a, weights.as_slice()?, b.as_slice()?, x.as_slice()?);
        let bytes = a.entries() * (4 + size_of::<T>()) + 3 * a.rows() * size_of::<T>();
        b.context().executor().tally.kernel::<T>(2 * a.entries(), bytes);

        let is_in_range =
            [found.of_b.plain, found.of_b.scaled, found.x_norm].iter().all(|norm| SAFE_NORMS.contains(norm));
        let outcome = if is_in_range { self.judge_substitution(&found, memory, control)? } else { None };
        match &outcome {
            Some(outcome) => {
                control.note(1.0);
                control.note(outcome.relative_residual);
            }
            None => {
                refined_solves.set(if is_in_range { PAUSE } else { 0 });
                x.fill(T::ZERO)?;
            }
        }
        Ok(outcome)
    }

    fn judge_substitution(
        &self,
        found: &Residual,
        memory: &mut Memory<T>,
        control: &Control<T>,
    ) -> Result<Option<Outcome>> {
        let relative = self.rule.relative::<T>(found.of_b.plain);
        let error_target = ALLOWANCE * relative;
        let may_have_cancelled = T::EPSILON * found.x_norm > error_target * found.of_b.scaled;
        if !found.is_at_floor || !found.norms.within(self.rule.targets::<T>(found.of_b)) || may_have_cancelled {
            return Ok(None);
        }
        let mut error_estimate = None;
        if self.rule.error_test {
            let sample = match self.knowledge.known(relative) {
                Some(known) => known.conditioning.regular_rounding(),
                None => {
                    let found = self.knowledge.probe(&self.equations, relative, &mut memory.work, control)?;
                    let sample = found.regular_rounding();
                    if sample.is_some() {
                        self.knowledge.learn(self.column, found, None);
                    }
                    sample
                }
            };
            error_estimate = sample.and_then(|sample| from_sample::<T>(sample, 1.0, error_target));
            if error_estimate.is_none() {
                return Ok(None);
            }
        }
        Ok(Some(Outcome {
            reason: Reason::Converged,
            iterations: 1,
            relative_residual: found.norms.plain / found.of_b.plain,
            scaled_residual: self.rule.scaled_test.then_some(found.norms.scaled / found.of_b.scaled),
            error_estimate,
            ..Outcome::default()
        }))
    }
}

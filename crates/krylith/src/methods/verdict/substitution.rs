//! The usual end of a solve with factors: one substitution leaves a residual at its rounding floor.
//!
//! On one rank's CPU a single pass over the matrix shows that, where the general verdict takes a dozen. The tests
//! are the same, and whatever does not clearly pass them is left to it.

use super::estimate::from_sample;
use super::{ALLOWANCE, Judge, Memory, Outcome};
use crate::backend::cpu::simd::{one_step_at_a_time, widest};
use crate::backend::cpu::sparse::bsr::squared;
use crate::backend::cpu::sparse::residual::row_residual;
use crate::backend::cpu::supernodal::{FEW, MANY};
use crate::backend::cpu::team::Team;
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::report::{Reason, StageName};
use crate::base::scalar::Scalar;
use crate::data::vector::Vector;
use crate::methods::krylov::control::Control;
use crate::methods::krylov::equations::{Norms, is_at_floor};
use crate::methods::lockstep::PerLane;
use crate::methods::stopwatch::Stopwatch;

/// Plain sums of squares are accurate for norms in this range, even that of a residual.
const SAFE_NORMS: std::ops::Range<f64> = 1e-100..1e100;

/// The general verdict sums in another order, and must agree with whatever is accepted here.
const MARGIN: f64 = 1.001;

/// The rows are summed in at most so many pieces, of at least so many rows.
const MOST_PIECES: usize = 32;
const LEAST_PIECE: usize = 4096;

/// What one substitution has left.
#[derive(Clone, Copy)]
pub(crate) struct Residual {
    of_b: Norms,
    norms: Norms,
    x_norm: f64,
    /// Those of |A||x|, and the largest |r| / |A||x| of a row.
    magnitudes: Norms,
    backward_error: f64,
}

/// For each column: the squares of b, r and |A||x|, both plain and scaled, and of x. Last is the backward error.
type Sums<const W: usize> = [[f64; W]; 8];
const ERROR: usize = 7;

fn residuals<T: Scalar, const W: usize>(team: &Team, a: &Csr<T>, weights: &[T], b: &[T], x: &[T]) -> [Residual; W] {
    let b = b.as_chunks::<W>().0;
    let x = x.as_chunks::<W>().0;
    let sum = |rows: std::ops::Range<usize>| {
        widest(
            #[inline(always)]
            || {
                let mut sums: Sums<W> = [[0.0; W]; 8];
                for row in rows {
                    one_step_at_a_time();
                    let (r, magnitudes) = row_residual(a, row, b[row], x);
                    let weight = weights[row].real();
                    for (k, terms) in [b[row], r, magnitudes.map(T::from_real)].into_iter().enumerate() {
                        (0..W).for_each(|w| sums[k][w] += squared(terms[w]));
                        (0..W).for_each(|w| sums[3 + k][w] += squared(terms[w].times(weight)));
                    }
                    for w in 0..W {
                        sums[6][w] += squared(x[row][w]);
                        // 0 / 0 is passed over. Any other NaN shows in the sums.
                        let error = r[w].modulus() / magnitudes[w];
                        sums[ERROR][w] = if error > sums[ERROR][w] { error } else { sums[ERROR][w] };
                    }
                }
                sums
            },
        )
    };
    let rows = a.rows();
    let sums = match (rows / LEAST_PIECE).min(MOST_PIECES) {
        0 | 1 => sum(0..rows),
        count => {
            let mut parts = [[[0.0; W]; 8]; MOST_PIECES];
            team.for_pieces(&mut parts[..count], 1, |at, part| {
                part[0] = sum(rows * at.start / count..rows * at.end / count)
            });
            let merged = |k: usize, w: usize| {
                let terms = parts[..count].iter().map(|part| part[k][w]);
                if k == ERROR { terms.fold(0.0, f64::max) } else { terms.sum() }
            };
            std::array::from_fn(|k| std::array::from_fn(|w| merged(k, w)))
        }
    };
    std::array::from_fn(|w| {
        let [of_b, norms, magnitudes] =
            [0, 1, 2].map(|k| Norms { plain: sums[k][w].sqrt(), scaled: sums[3 + k][w].sqrt() });
        Residual { of_b, norms, magnitudes, x_norm: sums[6][w].sqrt(), backward_error: sums[ERROR][w] }
    })
}

impl<T: Scalar> Judge<'_, T> {
    /// Whether a solve from a zero guess, without a callback, begins with [`substitute`](Self::substitute).
    pub fn substitutes(&self) -> bool {
        self.equations.has_own_factors()
            && self.equations.matrix.is_some_and(|matrix| matrix.context().is_one_host())
            && self.fields.is_single()
    }

    /// Solves once with the factors, for 1, [`FEW`] or [`MANY`] columns.
    pub fn substitute(
        &self,
        b: &Vector<T>,
        x: &mut Vector<T>,
        watch: &Stopwatch,
        found: &mut PerLane<Residual>,
    ) -> Result<()> {
        let equations = &self.equations;
        let (Some(matrix), Some(factors), Some(weights)) =
            (equations.matrix, equations.preconditioner, equations.row_weights)
        else {
            unreachable!("factors are those of a matrix");
        };
        watch.enter(StageName::Iterate);
        factors.apply_op(equations.op, b, x)?;
        watch.enter(StageName::Verify);
        let a = matrix.form(equations.op)?.local()?;
        let context = b.context();
        let columns = b.columns();
        let bytes = a.entries() * (4 + size_of::<T>()) + (1 + 2 * columns) * a.rows() * size_of::<T>();
        context.executor().tally.kernel::<T>(2 * columns * a.entries(), bytes);
        let [weights, b, x] = [weights.as_slice()?, b.as_slice()?, x.as_slice()?];
        match columns {
            1 => found.extend(residuals::<T, 1>(context.team(), a, weights, b, x)),
            FEW => found.extend(residuals::<T, FEW>(context.team(), a, weights, b, x)),
            _ => found.extend(residuals::<T, MANY>(context.team(), a, weights, b, x)),
        }
        Ok(())
    }

    /// The verdict on a substitution that has left `x`. If it gives none, `x` is zero again, and the general
    /// solve with this `control` takes that substitution for its first.
    pub fn accept(
        &self,
        found: &Residual,
        x: &mut Vector<T>,
        memory: &mut Memory<T>,
        control: &mut Control<T>,
    ) -> Result<Option<Outcome>> {
        let is_in_range = [found.of_b.plain, found.of_b.scaled, found.x_norm, found.magnitudes.plain]
            .iter()
            .all(|norm| SAFE_NORMS.contains(norm));
        let may_end = is_in_range && !control.is_spent() && !control.is_interrupted();
        let outcome = if may_end { self.judge_substitution(found, memory, control)? } else { None };
        match &outcome {
            Some(outcome) => {
                control.note(1.0);
                control.note(outcome.relative_residual);
            }
            None => {
                memory.work.keep_first_correction(x, control)?;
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
        let excess = || Ok(MARGIN * found.norms.excess(found.magnitudes));
        let is_at_floor = is_at_floor::<T>(MARGIN * found.backward_error, excess)?;
        if !is_at_floor || !found.norms.within(self.rule.targets::<T>(found.of_b)) || may_have_cancelled {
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

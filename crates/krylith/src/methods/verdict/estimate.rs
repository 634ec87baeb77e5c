//! Estimates the error of an iterate, as cheaply as the evidence allows.

use super::fields::Sizes;
use super::load::Load;
use super::solve::Solve;
use crate::base::error::Result;
use crate::base::report::Reason;
use crate::base::scalar::{Scalar, larger};
use crate::data::fused::Fused;
use crate::data::vector::Vector;
use crate::methods::krylov::equations::{NEAR_FLOOR, ratio};
use crate::methods::krylov::legs::{Start, Stop, Task, reach};
use num_complex::Complex64;

/// The probe sees the amplification from below.
const SAFETY: f64 = 3.0;
/// One sample of what rounding does to a solution, times this, bounds the next.
const SAMPLE_SAFETY: f64 = 30.0;
/// Within this factor of its floor, a residual may by chance show less than rounding has done.
const NOISY: f64 = 1000.0;
/// Rows of a uniform mesh round alike, so this share of the noise has one sign.
const BIAS: f64 = 0.01;
/// The residual's share of the load is a bound, which only a residual with the load's own shape attains.
const SHARE_OF_BOUND: f64 = 0.25;
const MOST_CORRECTIONS: usize = 30;

/// The estimate for a solution from factors, if a `sample` of what rounding does shows it to be far below the target.
pub(super) fn from_sample<T: Scalar>(sample: f64, contrast: f64, target: f64) -> Option<f64> {
    Some(SAMPLE_SAFETY * sample.max(T::EPSILON) * contrast).filter(|&estimate| estimate <= 0.01 * target)
}

impl<'a, T: Scalar> Solve<'a, '_, T> {
    /// Whether the residual is within so many times its floor. With scaled rows that is about ε‖x‖.
    fn is_near_floor(&mut self, x: &Vector<T>, factor: f64) -> Result<bool> {
        if self.equations.row_weights.is_some() {
            return Ok(self.residual.scaled <= factor * T::EPSILON * x.norm2()?);
        }
        Ok(self.residual.plain <= factor * self.equations.floor(x, self.memory.work.free())?.plain)
    }

    /// The estimate, if the load makes the probe needless. A little over the target is accepted, since a few
    /// more iterations cost less than the probe.
    fn estimate_from_load(&mut self, x: &Vector<T>, sizes: &Sizes<'_>) -> Result<Option<f64>> {
        let Some(matrix) = self.equations.matrix else { return Ok(None) };
        if self.is_near_floor(x, NEAR_FLOOR)? {
            return Ok(None);
        }
        let Some(load) = Load::new(&self.equations, self.b)? else { return Ok(None) };
        let most = self.error_target.max(100.0 * self.error_target.min(1e-6));
        let (r, pool) = self.memory.work.split()?;
        let share = SHARE_OF_BOUND * load.residual_share(r, pool)?;
        if share > most {
            return Ok(None);
        }
        let diagonal = self.knowledge.diagonal(matrix)?;
        if load.is_random(diagonal, pool)? {
            // Where x has both signs, a field may be small by cancellation, and still have the others' error.
            let may_cancel = !self.fields.is_single() && x.minimum()?.real() < 0.0 && x.maximum()?.real() > 0.0;
            let contrast = if may_cancel { self.fields.contrast(sizes, x.context().communicator())? } else { 1.0 };
            if contrast * share <= most {
                return Ok(Some(contrast * share));
            }
        }
        Ok(load.shows_m_matrix(diagonal, [x, r], pool)?.then_some(share))
    }

    /// The sizes of the fields of `x`, with those that vanish raised.
    fn raised_sizes(&mut self, x: &Vector<T>) -> Result<Sizes<'a>> {
        let mut sizes = self.fields.sizes(x)?;
        if !self.fields.is_single() {
            let [magnitudes, spare] = self.memory.work.free().take()?;
            let matrix = self.equations.matrix.map(|matrix| matrix.form(self.equations.op)).transpose()?;
            self.equations.magnitudes(x, magnitudes, spare)?;
            self.fields.raise_vanishing(&mut sizes, self.b, matrix.map(|matrix| (matrix, &*magnitudes)))?;
        }
        Ok(sizes)
    }

    /// A bound on the measure of A⁻¹r, for the workspace's residual.
    async fn bound(&mut self, sizes: &Sizes<'_>) -> Result<f64> {
        let found = self.conditioning.as_ref().expect("the probe has run");
        let (r, pool) = self.memory.work.split()?;
        let [z] = pool.take()?;
        found.precondition(self.control.lane, &self.equations, r, z).await?;
        self.fields.measure(sizes, SAFETY * found.amplification, z)
    }

    /// Sets the first correction vector to what rounding adds to b − A x. With `exact` entries only b was rounded.
    fn fill_noise(&mut self, x: &Vector<T>, exact: bool, seed: u64) -> Result<()> {
        let [noise, spare] = self.memory.corrections.take()?;
        if exact {
            noise.copy_from(self.b)?
        } else {
            self.equations.magnitudes(x, noise, spare)?
        }
        let mut pass = Fused::new();
        let noise = pass.write(noise);
        let factor = pass.temporary();
        let mean = pass.temporary();
        pass.random(factor, 3 + seed);
        pass.fill(mean, Complex64::new(0.5 - 0.5 * BIAS, 0.5));
        pass.combine(factor, [(2.0 * T::EPSILON, factor), (-2.0 * T::EPSILON, mean)]);
        pass.multiply(noise, noise, factor);
        pass.run()
    }

    /// Solves for the second correction vector from the first, until the bound on what is missing is under
    /// `enough`. Gives that bound, and overwrites the workspace's residual.
    async fn correct(&mut self, sizes: &Sizes<'_>, enough: f64) -> Result<f64> {
        let [load, d] = self.memory.corrections.take()?;
        d.fill(T::ZERO)?;
        let residual = self.memory.work.verify_in(self.control.lane, &self.equations, Some(load), d).await?;
        let bound = self.bound(sizes).await?;
        if bound == 0.0 {
            return Ok(0.0);
        }
        let found = self.conditioning.as_ref().expect("the probe has run");
        let [load, d] = self.memory.corrections.take()?;
        let targets = residual.times((0.1 * enough / bound).clamp(T::EPSILON.powf(0.75), 0.01));
        let task = Task { b: Some(&*load), reference: residual.plain, targets, margin: 1.0 };
        let equations = found.deflated(&self.equations);
        let (stop, _) =
            reach(&equations, task, Start { x: d, residual }, &mut self.memory.work, &mut self.control.aside()).await?;
        self.interrupted |= stop == Stop::Failed(Reason::Stopped);
        self.bound(sizes).await
    }

    /// A sample of what rounding the data and the residual does to the solution.
    async fn rounding_error(&mut self, x: &Vector<T>, sizes: &Sizes<'_>, exact: bool, seed: u64) -> Result<f64> {
        self.fill_noise(x, exact, seed)?;
        let found = self.conditioning.as_ref().expect("the probe has run");
        let [noise, z] = self.memory.corrections.take()?;
        found.precondition(self.control.lane, &self.equations, noise, z).await?;
        let bound = self.fields.measure(sizes, found.amplification, z)?;
        if bound <= self.error_target || found.amplification <= SAFETY || found.unresolved.is_some() {
            return Ok(bound);
        }
        // The bound takes all the noise for the worst mode, which gets only its share.
        let missing = self.correct(sizes, 0.01 * bound).await?;
        let [_, d] = self.memory.corrections.take()?;
        Ok(self.fields.measure(sizes, 1.0, d)? + missing.min(bound))
    }

    /// The estimate for `x`, whose residual is the workspace's and stays so.
    pub(super) async fn estimate(&mut self, x: &mut Vector<T>) -> Result<f64> {
        let ranks = self.b.context().communicator();
        let mut sizes = self.fields.sizes(x)?;
        if sizes.whole == 0.0 {
            return Ok(1.0);
        }
        if self.conditioning.is_none()
            && !self.equations.factored
            && self.holds()
            && let Some(estimate) = self.estimate_from_load(x, &sizes)?
        {
            return Ok(estimate);
        }
        let found = self.probe(x).await?;
        if found.is_vast {
            // The factors' corrections are lost in the null space, so they tell nothing. The rest of the
            // matrix is taken to be no worse conditioned than 1 / √ε.
            return Ok(ratio(self.residual.scaled, self.b_norms.scaled).max(T::EPSILON) / T::EPSILON.sqrt());
        }
        if let Some(sample) = found.rounding.filter(|_| self.stop == Stop::Floor && self.holds())
            && let Some(estimate) = from_sample::<T>(sample, self.fields.contrast(&sizes, ranks)?, self.error_target)
        {
            return Ok(estimate);
        }
        let has_fields = !self.fields.is_single();
        let may_vanish = has_fields && sizes.may_vanish(ranks)?;
        let mut estimate = if may_vanish { f64::INFINITY } else { self.bound(&sizes).await? };
        if may_vanish || (has_fields && estimate > self.error_target) {
            sizes = self.raised_sizes(x)?;
            estimate = self.bound(&sizes).await?;
        }
        if estimate <= self.error_target {
            let known = self.noise;
            let noise = match known {
                Some(noise) if !self.is_near_floor(x, NOISY)? => noise,
                _ => self.renew_noise(x, &sizes).await?,
            };
            estimate = larger(estimate, noise);
        }
        Ok(larger(estimate, found.unresolved.map_or(0.0, |(share, _)| share).max(T::EPSILON)))
    }

    async fn renew_noise(&mut self, x: &mut Vector<T>, sizes: &Sizes<'_>) -> Result<f64> {
        let noise = self.rounding_error(x, sizes, false, 0).await?;
        self.noise = Some(noise).filter(|&noise| noise <= self.error_target);
        self.verify(x).await.map(|()| noise)
    }

    fn is_exact_solution(&mut self, x: &Vector<T>) -> Result<bool> {
        let [r] = self.memory.corrections.take()?;
        self.equations.exact_residual(Some(self.b), x, r)?;
        Ok(r.norm_inf()? == 0.0)
    }

    /// At the floor the residual is mostly rounding, which hides what is left of the error. This removes that by
    /// corrections from compensated residuals, and gives the estimate after them.
    pub(super) async fn polish(&mut self, x: &mut Vector<T>) -> Result<f64> {
        let mut error = f64::INFINITY;
        let mut sizes = self.raised_sizes(x)?;
        for _ in 0..MOST_CORRECTIONS {
            let [r] = self.memory.corrections.take()?;
            self.equations.exact_residual(Some(self.b), x, r)?;
            let missing = self.correct(&sizes, self.error_target.min(0.01)).await?;
            let [_, d] = self.memory.corrections.take()?;
            let step = self.fields.measure(&sizes, 1.0, d)?;
            // A correction that may be wrong by more than its size does no good.
            if self.interrupted || !(missing < error && step.is_finite()) || missing > step.max(self.error_target) {
                error = error.min(step + missing);
                break;
            }
            x.axpy(T::ONE, d)?;
            sizes = self.raised_sizes(x)?;
            let before = std::mem::replace(&mut error, missing);
            if error <= self.error_target.min(0.01 * step).max(T::EPSILON) || error > 0.7 * before {
                break;
            }
            if error <= 0.01 * self.error_target {
                break;
            }
        }
        self.verify(x).await?;
        // If the residual tests hold, b may be a product with x, whose rounding the caller sees as error.
        let exact = (!self.holds() || self.is_exact_solution(x)?) && self.equations.has_exact_entries()?;
        // If one mode dominates, a single sample may by chance have little of it.
        let first = self.rounding_error(x, &sizes, exact, 0).await?;
        let rounding = larger(first, self.rounding_error(x, &sizes, exact, 1).await?);
        self.verify(x).await?;
        let unresolved = self.probe(x).await?.unresolved.map_or(0.0, |(share, _)| share);
        Ok(larger(larger(error, rounding), unresolved.max(T::EPSILON)))
    }
}

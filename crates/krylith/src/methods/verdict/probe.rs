//! Learns how large an error the solver can hide behind a small residual.
//!
//! The solve itself cannot tell: a mode that the preconditioner M is blind to stays out of the
//! iteration, and so out of its coefficients, exactly when it does harm. So the solver is set to
//! A e = 0 from a known start, where each iterate is its own error. A blind mode then shows as an
//! error that stays while its residual falls, and a null vector as one that stays for good.

use super::conditioning::Conditioning;
use super::watcher::Watcher;
use crate::base::error::Result;
use crate::base::report::Reason;
use crate::base::scalar::Scalar;
use crate::data::fused::{Fused, Reduction};
use crate::data::pool::Pool;
use crate::data::vector::Vector;
use crate::methods::krylov::control::{Control, Progress};
use crate::methods::krylov::equations::{Equations, NEAR_FLOOR, Norms};
use crate::methods::krylov::legs::{Start, Stop, Task, Workspace, reach_alone};
use crate::methods::krylov::null_space::NullSpace;
use num_complex::Complex64;
use std::ops::ControlFlow;

/// The start has about 1 / √n of any mode, and the error must fall to this share of that.
const SHARE_OF_A_MODE: f64 = 0.01;
const SHALLOWEST: f64 = 1e-4;
const CONSTANT_OVER_DEPTH: f64 = 500.0;
/// Up to this share of the diagonal, the rest of a row leaves a bound that needs no probe.
const DOMINANT: f64 = 0.95;
const MOST_ROUNDS: usize = 16;
const MOST_FAILED_ROUNDS: usize = 3;
/// An error that lags this far behind its residual may be amplified far more, if the rows' sizes differ by as much.
const DOUBTFUL: f64 = 30.0;
/// Factors magnify rounding along the null space, so it must be known; and they find it cheaply.
const MOST_NULL_VECTORS: u64 = 12;

enum Descent {
    Vanished,
    Null,
    Stuck(Reason),
}

/// Whether a change of the entries by their rounding could make the matrix map `e` to zero. Its
/// residual, whose norms are given, is the workspace's.
fn is_null<T: Scalar>(equations: &Equations<T>, e: &Vector<T>, residual: Norms, pool: &mut Pool<T>) -> Result<bool> {
    if !residual.within(equations.floor(e, pool)?.times(3.0 * NEAR_FLOOR)) {
        return Ok(false);
    }
    // Each row's rounding hides more than a small eigenvalue adds, but it averages out in eᴴA e.
    equations.has_no_energy(e, pool)
}

/// Takes one step, if it removes so much of `e` that this can be no null vector. With `exact` entries the
/// residual is compensated, and shows a matrix to be regular even beyond its precision.
fn contracts<T: Scalar>(equations: &Equations<T>, e: &mut Vector<T>, exact: bool, pool: &mut Pool<T>) -> Result<bool> {
    let [r, z] = pool.take()?;
    if exact {
        equations.exact_residual(None, e, r)?
    } else {
        equations.residual(None, e, r)?
    }
    equations.precondition(r, z)?;
    z.axpy(T::ONE, e)?;
    // Rounding alone changes a null vector by a random factor.
    let contracts = z.norm_inf()? < if exact { 0.5 } else { 1e-4 } * e.norm_inf()?;
    if contracts {
        e.copy_from(z)?;
    }
    Ok(contracts)
}

struct Probe<'a, 'c, T: Scalar> {
    work: &'a mut Workspace<T>,
    control: &'a Control<'c, T>,
    depth: f64,
}

impl<T: Scalar> Probe<'_, '_, T> {
    /// Iterates on A e = 0, until `e` has all but vanished or will not.
    fn descend(&mut self, equations: &Equations<T>, e: &mut Vector<T>) -> Result<(Descent, Watcher<T>)> {
        let mut residual = self.work.verify(equations, None, e)?;
        let first = residual;
        let start = e.norm_inf()?;
        let mut size = start;
        let mut watcher = Watcher::new(equations, e, self.depth)?;
        if size == 0.0 {
            return Ok((Descent::Vanished, watcher));
        }
        let mut failures = 0;
        let mut iterations = 0;
        let mut targets = residual.times(2.0 * NEAR_FLOOR * T::EPSILON);
        let mut reason = Reason::Stagnation;
        for _ in 0..MOST_ROUNDS {
            let mut fault = Ok(());
            let mut look = |progress: &Progress<T>| {
                fault = watcher.look(equations, progress);
                if watcher.done || fault.is_err() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            };
            let mut control = self.control.aside();
            control.iterations = iterations;
            control.callback = Some(&mut look);
            let task = Task { b: None, reference: first.plain, targets, margin: 1.0 };
            let (stop, left) = reach_alone(equations, task, Start { x: e, residual }, self.work, &mut control)?;
            iterations = control.iterations;
            fault?;
            let size_before = std::mem::replace(&mut size, e.norm_inf()?);
            if watcher.done || size <= watcher.depth {
                return Ok((Descent::Vanished, watcher));
            }
            reason = stop.failure().unwrap_or(Reason::Stagnation);
            if matches!(reason, Reason::Stopped | Reason::NonFinite) {
                return Ok((Descent::Stuck(reason), watcher));
            }
            // An empty column has no rounding to compare with.
            if left.within(first.times(T::EPSILON * T::EPSILON)) {
                return Ok((Descent::Null, watcher));
            }
            if is_null(equations, e, left, self.work.free())? {
                let exact = equations.has_exact_entries()?;
                if !contracts(equations, e, exact, self.work.free())? {
                    // Far more than the start held is rounding that has grown, as along a steep recurrence.
                    if size * T::EPSILON.sqrt() > start {
                        break;
                    }
                    return Ok((Descent::Null, watcher));
                }
                while e.norm_inf()? > watcher.depth && contracts(equations, e, exact, self.work.free())? {}
                size = e.norm_inf()?;
            }
            let gained = size < 0.5 * size_before || left.plain < 0.1 * residual.plain;
            failures += usize::from(stop.failure().is_some());
            if !(gained || left.scaled < 0.1 * residual.scaled) || failures == MOST_FAILED_ROUNDS {
                break;
            }
            residual = self.work.verify(equations, None, e)?;
            targets = equations.floor(e, self.work.free())?.times(2.0).min(residual.times(0.1));
            targets = targets.max(residual.times(T::EPSILON));
        }
        if size <= watcher.depth {
            return Ok((Descent::Vanished, watcher));
        }
        watcher.sample_of(equations, e)?;
        Ok((Descent::Stuck(reason), watcher))
    }

    /// A slow mode in large rows has a far smaller M A e than what the method leaves in the small rows, and
    /// so seemed less amplified than it is. One step of inverse iteration on it gives the whole.
    fn whole_amplification(&mut self, equations: &Equations<T>, watcher: &mut Watcher<T>) -> Result<Option<f64>> {
        let seen = watcher.amplification_above(0.0);
        let is_consistent = equations.null_space.is_none_or(|space| space.is_left);
        if seen.max(watcher.lag()) <= DOUBTFUL || !is_consistent || !has_unlike_rows(equations)? {
            return Ok(Some(seen));
        }
        let [slowest, load, y] = watcher.slowest_and_spares()?;
        match equations.row_weights {
            Some(weights) => load.pointwise_quotient(slowest, weights)?,
            None => load.copy_from(slowest)?,
        }
        equations.enter_range(load)?;
        y.fill(T::ZERO)?;
        let residual = self.work.verify(equations, Some(load), y)?;
        let task = Task { b: Some(&*load), reference: residual.plain, targets: residual.times(0.1), margin: 1.0 };
        let (stop, left) =
            reach_alone(equations, task, Start { x: y, residual }, self.work, &mut self.control.aside())?;
        if stop == Stop::Failed(Reason::Stopped) {
            return Ok(None);
        }
        if !left.plain.is_finite() {
            return Ok(Some(seen));
        }
        equations.apply(y, load)?;
        equations.precondition(load, slowest)?;
        Ok(Some(seen.max(y.norm_inf()? / slowest.norm_inf()?)))
    }

    /// Whether constants are null vectors, as is most common, and takes one product to see.
    fn floats(&mut self, equations: &Equations<T>, ones: &mut Vector<T>) -> Result<bool> {
        if equations.row_weights.is_none() || equations.null_space.is_some() {
            return Ok(false);
        }
        ones.fill(T::ONE)?;
        let (r, pool) = self.work.split()?;
        equations.apply(ones, r)?;
        let image = equations.norms(r)?;
        let is_small = image.scaled <= T::EPSILON.sqrt() * (ones.layout().global_len() as f64).sqrt();
        if !is_small || !is_null(equations, ones, image, pool)? {
            return Ok(false);
        }
        Ok(image.plain == 0.0 || !equations.has_exact_entries()?)
    }
}

/// The most that a row's other entries add up to beside its diagonal, if that is well under 1.
fn off_diagonal_share<T: Scalar>(
    equations: &Equations<T>,
    ones: &mut Vector<T>,
    pool: &mut Pool<T>,
) -> Result<Option<f64>> {
    let (Some(matrix), Some(weights)) = (equations.matrix, equations.row_weights) else { return Ok(None) };
    if equations.factored {
        return Ok(None);
    }
    let [sums, shares] = pool.take()?;
    ones.fill(T::ONE)?;
    equations.magnitudes(ones, sums, shares)?;
    // This much shows without the diagonal, whose entries are at most their rows' largest.
    shares.pointwise_product(sums, weights)?;
    if shares.norm_inf()? > 1.0 + DOMINANT {
        return Ok(None);
    }
    shares.pointwise_quotient(sums, &matrix.diagonal()?)?;
    Ok(Some(shares.norm_inf()? - 1.0).filter(|&share| share <= DOMINANT))
}

/// Without entries, a preconditioner may be what evens out the rows.
fn has_unlike_rows<T: Scalar>(equations: &Equations<T>) -> Result<bool> {
    let Some(weights) = equations.row_weights else { return Ok(equations.preconditioner.is_some()) };
    let mut pass = Fused::new();
    let weights = pass.read(weights);
    pass.reduce(Reduction::Minimum(weights));
    pass.reduce(Reduction::Maximum(weights));
    pass.values().map(|[least, most]| most.re > DOUBTFUL * least.re)
}

/// Noise, which has some of any mode, plus a `constant` up to 1, which has as much of every smooth or local one.
fn fill_start<T: Scalar>(e: &mut Vector<T>, seed: u64, constant: f64) -> Result<()> {
    let mut pass = Fused::new();
    let e = pass.write(e);
    let offset = pass.temporary();
    pass.random(e, 0x5eed + seed);
    pass.fill(offset, Complex64::new(constant - 0.5, 0.5 * (constant - 1.0)));
    pass.axpy(e, 1.0, offset);
    pass.run()
}

/// The null space with one more vector.
fn extended<T: Scalar>(equations: &Equations<T>, vector: &Vector<T>, pool: &mut Pool<T>) -> Result<NullSpace<T>> {
    let known = equations.null_space.map_or(&[][..], |space| space.basis());
    let mut space = NullSpace::new(known.iter().chain([vector]).map(Vector::duplicate).collect::<Result<_>>()?)?;
    space.examine(equations.operator, equations.op, pool)?;
    Ok(space)
}

/// The share of its start that the probe must get the error down to, if the tolerance does not stop it.
fn full_depth(rows: usize) -> f64 {
    (SHARE_OF_A_MODE / (rows as f64).sqrt()).min(SHALLOWEST)
}

/// What stops the probe short for a solve with this relative tolerance, or zero. It is a power of two, so that
/// right-hand sides of like size share a probe.
pub(super) fn limiting_tolerance(relative: f64, rows: usize) -> f64 {
    let rounded = relative.min(0.1).log2().floor().exp2();
    if relative > full_depth(rows) && rounded > full_depth(rows) { rounded } else { 0.0 }
}

/// The share of a known error that one solve with the factors leaves.
fn left_by_one_solve<T: Scalar>(equations: &Equations<T>, work: &mut Workspace<T>) -> Result<f64> {
    let (r, pool) = work.split()?;
    let [e, z] = pool.take()?;
    fill_start(e, 0, 1.0)?;
    equations.apply(e, r)?;
    equations.precondition(r, z)?;
    z.axpy(-T::ONE, e)?;
    Ok(z.norm_inf()? / e.norm_inf()?)
}

/// `tolerance` is a [limiting one](limiting_tolerance). It overwrites the workspace's residual. Collective.
pub(super) fn probe<T: Scalar>(
    equations: &Equations<T>,
    tolerance: f64,
    work: &mut Workspace<T>,
    control: &Control<T>,
) -> Result<Conditioning<T>> {
    let depth = full_depth(work.free().layout().global_len());
    let mut found = Conditioning {
        amplification: 1.0,
        is_dominant: false,
        noise: None,
        unresolved: None,
        rounding: None,
        null_space: None,
        is_vast: false,
        tolerance,
    };
    if equations.has_own_factors() {
        // Far from the depth, nothing that follows could tell more.
        let known = equations.rounding.filter(|_| !T::IS_SINGLE);
        let left = known.map_or_else(|| left_by_one_solve(equations, work), Ok)?;
        if left <= T::EPSILON.sqrt().min(depth) {
            return Ok(Conditioning { rounding: Some(left), ..found });
        }
    }
    let mut e = work.split()?.0.zeros_like()?;
    let depth = depth.max(tolerance);
    // Smooth modes are the slowest to go, so a weak preconditioner is given no more of them than it takes to show them.
    let constant =
        if equations.factored || equations.has_multigrid() { 1.0 } else { (CONSTANT_OVER_DEPTH * depth).min(1.0) };
    let mut probe = Probe { work, control, depth: depth * 1.5 / (0.5 + constant) };
    if let Some(share) = off_diagonal_share(equations, &mut e, probe.work.free())? {
        let amplification = (1.0 - share).recip();
        let noise = Some(amplification * T::EPSILON);
        return Ok(Conditioning { amplification, is_dominant: true, noise, tolerance: 0.0, ..found });
    }
    if probe.floats(equations, &mut e)? {
        found.null_space = Some(extended(equations, &e, probe.work.free())?);
    }
    for seed in 0..if equations.factored { MOST_NULL_VECTORS } else { 1 } {
        let equations = &Equations { null_space: found.null_space.as_ref().or(equations.null_space), ..*equations };
        if equations.null_space.is_some_and(|space| space.basis().len() == e.layout().global_len()) {
            break;
        }
        fill_start(&mut e, seed, constant)?;
        equations.leave_null_space(&mut e)?;
        let start = e.norm_inf()?;
        let (descent, mut watcher) = probe.descend(equations, &mut e)?;
        if seed > 0 && matches!(descent, Descent::Stuck(reason) if reason != Reason::Stopped) {
            found.is_vast = true;
            break;
        }
        if !matches!(descent, Descent::Null) {
            found.amplification = watcher.amplification_above(0.0);
            found.rounding =
                watcher.first_size.filter(|_| equations.factored && equations.is_own).map(|size| size / start);
            if let Descent::Stuck(reason) = descent {
                found.unresolved = Some(((e.norm_inf()? / (constant * start)).min(1.0), reason));
            } else if let Some(whole) = probe.whole_amplification(equations, &mut watcher)? {
                found.amplification = whole;
            } else {
                found.unresolved = Some((1.0, Reason::Stopped));
            }
            break;
        }
        let null_space = extended(equations, &e, probe.work.free())?;
        if !equations.factored {
            // What the method removed has no part in the null space, however large that is.
            let [removed] = probe.work.free().take()?;
            fill_start(removed, seed, constant)?;
            equations.leave_null_space(removed)?;
            e.aypx(-T::ONE, removed)?;
            let (descent, watcher) = probe.descend(equations, &mut e)?;
            // Rounding may have moved what is left along the null space since it was sampled.
            let is_null = matches!(descent, Descent::Null);
            let left = if is_null { e.norm_inf()?.max(watcher.size_of_most_amplified()) } else { 0.0 };
            found.amplification = watcher.amplification_above(4.0 * left);
            if let Descent::Stuck(reason) = descent {
                found.unresolved = Some(((e.norm_inf()? / (constant * start)).min(1.0), reason));
            }
        }
        found.null_space = Some(null_space);
        found.is_vast = seed + 1 == MOST_NULL_VECTORS;
    }
    Ok(found)
}

//! Runs a method leg by leg, until the recomputed residual meets its targets or stops falling.

mod refinement;

use super::control::Control;
use super::equations::{Equations, NEAR_FLOOR, Norms, ratio};
use super::monitor::{End, Goal, Monitor};
use super::system::{System, Weighting, weigh};
use super::{Leg, ONE, Storage, ZERO, unit_for};
use crate::base::error::Result;
use crate::base::report::{Reason, StageName};
use crate::base::scalar::{Scalar, power_of_two_near};
use crate::comm::layout::Layout;
use crate::data::context::Context;
use crate::data::pool::Pool;
use crate::data::vector::Vector;
use crate::methods::lockstep::{Lane, alone};
use std::cell::Cell;

/// Legs in a row that may gain nothing.
const MOST_IDLE_LEGS: usize = 4;

pub(crate) struct Workspace<T> {
    /// The residual and the correction, then what weighted legs need.
    outer: Pool<T>,
    inner: Storage<T>,
}

impl<T: Scalar> Workspace<T> {
    pub fn new(context: &Context, layout: &Layout) -> Self {
        Workspace { outer: Pool::new(context, layout), inner: Storage::new(context, layout) }
    }

    /// The residual, and the vectors that are free between legs.
    pub fn split(&mut self) -> Result<(&mut Vector<T>, &mut Pool<T>)> {
        let [r] = self.outer.take()?;
        Ok((r, &mut self.inner.vectors))
    }

    /// The method's vectors, which are free between legs.
    pub fn free(&mut self) -> &mut Pool<T> {
        &mut self.inner.vectors
    }

    /// Recomputes the residual.
    pub async fn verify_in(
        &mut self,
        lane: Lane<'_, T>,
        equations: &Equations<'_, T>,
        b: Option<&Vector<T>>,
        x: &mut Vector<T>,
    ) -> Result<Norms> {
        equations.verify(lane, b, x, self.split()?.0).await
    }

    /// The same without waiting for other columns.
    pub fn verify(&mut self, equations: &Equations<T>, b: Option<&Vector<T>>, x: &mut Vector<T>) -> Result<Norms> {
        alone(self.verify_in(Lane::ALONE, equations, b, x))
    }
}

/// A right-hand side, and how small its residual should become.
#[derive(Clone, Copy)]
pub(crate) struct Task<'a, T> {
    /// `None` is zero.
    pub b: Option<&'a Vector<T>>,
    /// What the history's residuals are relative to.
    pub reference: f64,
    pub targets: Norms,
    /// Legs that must attend to the scaled target aim this many times below it.
    pub margin: f64,
}

/// Why the legs ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    Reached,
    /// Rounding explains what is left of the residual.
    Floor,
    Failed(Reason),
}

impl Stop {
    pub fn failure(self) -> Option<Reason> {
        if let Stop::Failed(reason) = self { Some(reason) } else { None }
    }
}

/// The legs so far.
struct Trend {
    least_excess: f64,
    idle: usize,
    breakdowns: u64,
    /// Below 1 once an estimate has proved too hopeful.
    caution: f64,
    weighted: bool,
}

enum Run {
    /// With the last estimate.
    Kept(End, f64),
    /// With the best estimate, which was far better than the last. The iterate is as it was.
    Overshot(End, f64),
}

struct Legs<'a, 'c, T: Scalar> {
    equations: &'a Equations<'a, T>,
    task: Task<'a, T>,
    work: &'a mut Workspace<T>,
    control: &'a mut Control<'c, T>,
    /// The norms of the workspace's residual.
    residual: Norms,
    trend: Trend,
}

impl<T: Scalar> Task<'_, T> {
    /// Sets weights w such that ‖w ∘ r‖ ≤ the returned target implies both targets.
    fn combined_weights(&self, row_weights: &Vector<T>, weights: &mut Vector<T>) -> Result<f64> {
        let of_rows = self.margin * self.targets.plain / self.targets.scaled;
        let unit = power_of_two_near((1.0 + of_rows * row_weights.norm_inf()?).sqrt()).recip();
        weights.fill(T::from_real(unit))?;
        weights.combine(ONE, [((unit * of_rows).into(), row_weights)])?;
        Ok(unit * self.targets.plain)
    }
}

impl<T: Scalar> Legs<'_, '_, T> {
    async fn verify(&mut self, x: &mut Vector<T>) -> Result<()> {
        self.control.enter(StageName::Verify);
        self.residual = self.work.verify_in(self.control.lane, self.equations, self.task.b, x).await?;
        Ok(())
    }

    /// Improves `x`. Returns the method's last estimate too.
    ///
    /// On a singular matrix CG passes its best iterate and then diverges. Keeping that iterate would
    /// slow every solve, so the rare leg that ends so is run again, up to there.
    async fn leg(&mut self, x: &mut Vector<T>) -> Result<(End, f64)> {
        match self.run(x, 0.0).await? {
            Run::Kept(end, estimate) => Ok((end, estimate)),
            Run::Overshot(end, 1.0) => Ok((end, 1.0)),
            Run::Overshot(end, best) => {
                self.verify(x).await?;
                Ok(match self.run(x, best).await? {
                    Run::Kept(End::Reached, estimate) => (end, estimate),
                    Run::Kept(end, estimate) => (end, estimate),
                    Run::Overshot(end, _) => (end, 1.0),
                })
            }
        }
    }

    /// Runs the method until the targets should hold, or its estimate has fallen to `enough`.
    async fn run(&mut self, x: &mut Vector<T>, enough: f64) -> Result<Run> {
        self.control.enter(StageName::Iterate);
        let equations = self.equations;
        let row_weights = equations.row_weights.filter(|_| self.trend.weighted);
        let [r, d, extra @ ..] = self.work.outer.first(if row_weights.is_some() { 4 } else { 2 })? else {
            unreachable!()
        };
        equations.enter_range(r)?;
        let mut scale = unit_for::<T>(self.residual.plain);
        r.combine(scale.recip().into(), [])?;
        // The scaled test usually follows from the plain one, which costs less to aim for.
        let mut weighting = Weighting::None;
        let mut norm = self.residual.plain / scale;
        let mut needed = self.task.targets.plain / scale;
        if let (Some(row_weights), [weights, spare]) = (row_weights, extra) {
            needed = self.task.combined_weights(row_weights, weights)? / scale;
            if equations.method.needs_symmetry() {
                spare.pointwise_product(weights, r)?;
                norm = spare.norm2()?;
                weighting = Weighting::Measured(weights);
            } else {
                weigh(r, weights)?;
                norm = r.norm2()?;
                let unit = unit_for::<T>(norm);
                r.combine(unit.recip().into(), [])?;
                norm /= unit;
                needed /= unit;
                scale *= unit;
                weighting = Weighting::Scaled { weights, spare: Cell::new(Some(spare)) };
            }
        }
        d.combine(ZERO, [])?;
        let system = System {
            lane: self.control.lane,
            operator: equations.decoupled.map_or(equations.operator, |decoupled| &decoupled.matrix),
            preconditioner: equations.preconditioner,
            op: equations.op,
            null_space: equations.null_space,
            weighting,
        };
        let goal = Goal {
            start: x,
            scale,
            norm,
            reduction: (self.trend.caution * needed / norm).max(4.0 * T::EPSILON).max(enough),
            relative: self.residual.plain / self.task.reference,
            excess: norm / needed,
            drifts: equations.method.drifts(),
        };
        let monitor = &mut Monitor::new(goal, self.control);
        let storage = &mut self.work.inner;
        let leg = Leg { system: &system, r, x: d, storage, monitor, breakdowns: self.trend.breakdowns };
        let end = equations.method.run(leg).await?;
        let estimate = monitor.estimate;
        let lost_sign = matches!(end, End::Failed(Reason::IndefiniteMatrix | Reason::IndefinitePreconditioner));
        if lost_sign && estimate > 2.0 * monitor.best {
            return Ok(Run::Overshot(end, monitor.best));
        }
        // A drifting method that broke down far from the answer is better restarted from where it began.
        let useless =
            end == End::Failed(Reason::NonFinite) || (end == End::Failed(Reason::Breakdown) && estimate > 1e3);
        if !useless {
            x.combine(ONE, [(scale.into(), &*d)])?;
            equations.leave_null_space(x)?;
        }
        Ok(Run::Kept(end, estimate))
    }

    /// Why to stop after a leg that missed the targets, or `None` to go on.
    fn judge(&mut self, end: End, estimate: f64, x: &Vector<T>) -> Result<Option<Stop>> {
        let excess = self.aimed_excess();
        let targets = self.task.targets;
        let trend = &mut self.trend;
        let gain = excess / trend.least_excess;
        trend.least_excess = trend.least_excess.min(excess);
        let failure = if let End::Failed(reason) = end { Some(reason) } else { None };
        if failure == Some(Reason::NonFinite) || !excess.is_finite() {
            return Ok(Some(Stop::Failed(Reason::NonFinite)));
        }
        trend.breakdowns += u64::from(failure == Some(Reason::Breakdown));
        if end == End::Reached {
            trend.caution = 0.5;
        }
        // Slow progress counts, as long as it is at least half of what the method claims, in digits.
        let gained = gain < estimate.sqrt().clamp(0.5, 1.0 - T::EPSILON.sqrt());
        trend.idle = if gained { 0 } else { trend.idle + 1 };
        let plain = ratio(self.residual.plain, targets.plain);
        if !trend.weighted && ratio(self.residual.scaled, targets.scaled) > plain && (!gained || plain <= 1.0) {
            trend.weighted = true;
            trend.idle = 0;
            trend.least_excess = self.residual.excess(targets);
            self.control.renew_patience();
        }
        let ends = match failure {
            None | Some(Reason::Breakdown) => {
                (trend.idle >= MOST_IDLE_LEGS).then_some(failure.unwrap_or(Reason::Stagnation))
            }
            // Close to the answer, rounding alone can give a quadratic form the wrong sign.
            Some(Reason::IndefiniteMatrix | Reason::IndefinitePreconditioner) if gain < 1e-3 => None,
            Some(reason) => Some(reason),
        };
        let stopped_falling = trend.idle > 0 || ends.is_some_and(|reason| reason != Reason::IterationLimit);
        if stopped_falling && self.at_floor(x)? {
            // With the targets this close, another leg may yet land under them.
            let worth_a_try = ends.is_none() && self.residual.excess(targets) < 2.0;
            return Ok((!worth_a_try).then_some(Stop::Floor));
        }
        Ok(ends.map(Stop::Failed))
    }

    /// Whether rounding explains each target that is missed.
    fn at_floor(&mut self, x: &Vector<T>) -> Result<bool> {
        let floor = self.equations.floor(x, self.work.free())?;
        Ok(self.residual.within(floor.times(NEAR_FLOOR).max(self.task.targets)))
    }

    /// The excess over the targets that the legs aim for.
    fn aimed_excess(&self) -> f64 {
        let scaled = if self.trend.weighted { self.residual.scaled } else { 0.0 };
        Norms { scaled, ..self.residual }.excess(self.task.targets)
    }

    async fn iterate(&mut self, x: &mut Vector<T>) -> Result<Stop> {
        self.trend.weighted = self.residual.plain <= self.task.targets.plain;
        self.trend.least_excess = self.aimed_excess();
        self.control.renew_patience();
        let mut stop = (!self.trend.least_excess.is_finite()).then_some(Stop::Failed(Reason::NonFinite));
        while !self.residual.within(self.task.targets) {
            if let Some(stop) = stop.or(self.control.is_spent().then_some(Stop::Failed(Reason::IterationLimit))) {
                return Ok(stop);
            }
            let (end, estimate) = self.leg(x).await?;
            self.verify(x).await?;
            if end == End::Failed(Reason::Stopped) {
                return Ok(Stop::Failed(Reason::Stopped));
            }
            if !self.residual.within(self.task.targets) {
                stop = self.judge(end, estimate, x)?;
            }
        }
        Ok(Stop::Reached)
    }
}

/// An iterate, and the norms of its residual, which is the workspace's.
pub(crate) struct Start<'a, T> {
    pub x: &'a mut Vector<T>,
    pub residual: Norms,
}

/// Improves the iterate, and leaves its residual in the workspace. Gives the norms of that.
pub(crate) async fn reach<T: Scalar>(
    equations: &Equations<'_, T>,
    task: Task<'_, T>,
    Start { x, residual }: Start<'_, T>,
    work: &mut Workspace<T>,
    control: &mut Control<'_, T>,
) -> Result<(Stop, Norms)> {
    let trend = Trend { least_excess: 0.0, idle: 0, breakdowns: 0, caution: 1.0, weighted: false };
    let mut legs = Legs { equations, task, work, control, residual, trend };
    let refined = if equations.factored { legs.refine(x).await? } else { None };
    let stop = match refined {
        Some(stop) => stop,
        None => legs.iterate(x).await?,
    };
    Ok((stop, legs.residual))
}

/// The same without waiting for other columns.
pub(crate) fn reach_alone<T: Scalar>(
    equations: &Equations<T>,
    task: Task<T>,
    start: Start<T>,
    work: &mut Workspace<T>,
    control: &mut Control<T>,
) -> Result<(Stop, Norms)> {
    control.lane = Lane::ALONE;
    alone(reach(equations, task, start, work, control))
}

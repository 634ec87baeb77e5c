//! Decides, after each iteration of any method, whether its leg goes on.

use crate::base::error::Result;
use crate::base::report::Reason;
use crate::base::scalar::Scalar;
use crate::data::vector::Vector;
use crate::methods::stopwatch::Stopwatch;
use std::ops::ControlFlow;

/// Why a leg ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    /// The method's estimate reached the leg's target.
    Reached,
    /// The method wants to go on from the true residual.
    Restart,
    Failed(Reason),
}

/// Writes a leg's present solution into a vector.
pub(super) type Correction<'a, T> = &'a dyn Fn(&mut Vector<T>) -> Result<()>;

pub(crate) type Callback<'a, T> = &'a mut dyn FnMut(&Progress<T>) -> ControlFlow<()>;

/// Says whether the caller wants the solve to end.
pub(crate) type Interrupt = dyn Fn() -> bool + Send + Sync;

/// The state of a solve after an iteration, as a callback sees it.
pub struct Progress<'a, T> {
    iteration: usize,
    relative_residual: f64,
    start: &'a Vector<T>,
    scale: f64,
    correction: Correction<'a, T>,
}

impl<T: Scalar> Progress<'_, T> {
    /// The iterations done for this right-hand side, by the present method.
    pub fn iteration(&self) -> usize {
        self.iteration
    }

    /// The method's own estimate of ‖b − Ax‖₂ / ‖b‖₂, which is not yet verified.
    pub fn relative_residual(&self) -> f64 {
        self.relative_residual
    }

    /// Forms the present iterate. Collective, and as costly as an iteration.
    pub fn iterate(&self) -> Result<Vector<T>> {
        let mut x = self.start.zeros_like()?;
        self.write_iterate(&mut x).map(|()| x)
    }

    pub(crate) fn write_iterate(&self, x: &mut Vector<T>) -> Result<()> {
        (self.correction)(x)?;
        x.combine(self.scale.into(), [(1.0.into(), self.start)])
    }
}

/// What lasts over all the legs for one right-hand side.
pub(crate) struct Course<'a, T> {
    pub iterations: usize,
    pub history: Vec<f64>,
    pub max_iters: usize,
    /// If set, the solve gives up unless the residual falls tenfold in so many iterations.
    pub patience: Option<usize>,
    pub callback: Option<Callback<'a, T>>,
    /// Whether any rank has a callback.
    pub observed: bool,
    /// On all ranks or on none.
    pub interrupt: Option<&'a Interrupt>,
    pub watch: Option<&'a mut Stopwatch>,
    /// The iteration of the last tenfold gain, and the excess over the tolerance then.
    milestone: (usize, f64),
}

impl<'a, T: Scalar> Course<'a, T> {
    pub fn new(max_iters: usize) -> Self {
        Course {
            iterations: 0,
            history: Vec::new(),
            max_iters,
            patience: None,
            callback: None,
            observed: false,
            interrupt: None,
            watch: None,
            milestone: (0, f64::INFINITY),
        }
    }

    /// For a solve that checks this one. The caller's callback and history do not see it.
    pub fn aside<'b>(&self) -> Course<'b, T>
    where
        'a: 'b,
    {
        const LEAST_ITERATIONS: usize = 200;
        const LEAST_PATIENCE: usize = 2000;
        let patience = self.patience.unwrap_or(self.iterations.max(LEAST_PATIENCE));
        let max_iters = self.max_iters.max(LEAST_ITERATIONS);
        Course { patience: Some(patience), interrupt: self.interrupt, ..Course::new(max_iters) }
    }

    pub fn is_spent(&self) -> bool {
        self.iterations >= self.max_iters
    }

    pub fn enter(&mut self, stage: &'static str) {
        self.watch.iter_mut().for_each(|watch| watch.enter(stage));
    }

    pub(super) fn renew_patience(&mut self) {
        self.milestone = (self.iterations, f64::INFINITY);
    }

    /// Counts an iteration that led to `start` + `scale` × the correction, and says whether to stop.
    pub(super) fn record(
        &mut self,
        relative_residual: f64,
        start: &Vector<T>,
        scale: f64,
        correction: Correction<T>,
    ) -> Result<bool> {
        self.iterations += 1;
        self.history.push(relative_residual);
        if !self.observed && self.interrupt.is_none() {
            return Ok(false);
        }
        let progress = Progress { iteration: self.iterations, relative_residual, start, scale, correction };
        let stop = self.callback.as_mut().is_some_and(|callback| callback(&progress).is_break());
        start.context().communicator().any(stop || self.interrupt.is_some_and(|interrupt| interrupt()))
    }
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

pub(crate) struct Monitor<'a, 'c, T> {
    goal: Goal<'a, T>,
    course: &'a mut Course<'c, T>,
    /// The last estimate, as a share of the first.
    pub(super) estimate: f64,
    steps: usize,
    /// The step with the least estimate, and that estimate.
    pub(super) best: (usize, f64),
}

impl<'a, 'c, T: Scalar> Monitor<'a, 'c, T> {
    pub(super) fn new(goal: Goal<'a, T>, course: &'a mut Course<'c, T>) -> Self {
        Monitor { goal, course, estimate: 1.0, steps: 0, best: (0, 1.0) }
    }

    /// The measure of the leg's right-hand side.
    pub(super) fn first_norm(&self) -> f64 {
        self.goal.norm
    }

    pub(super) fn would_end(&self, norm: f64) -> bool {
        norm / self.goal.norm <= self.goal.reduction
    }

    /// Records an iteration that left a residual of this measure.
    pub(super) fn step(&mut self, norm: f64, correction: Correction<T>) -> Result<Option<End>> {
        let (reached, goal, course) = (self.would_end(norm), &self.goal, &mut *self.course);
        self.estimate = norm / goal.norm;
        self.steps += 1;
        let stopped = course.record(self.estimate * goal.relative, goal.start, goal.scale, correction)?;
        let iteration = course.iterations;
        if self.estimate < self.best.1 {
            self.best = (self.steps, self.estimate);
        }
        if self.estimate * goal.excess <= 0.1 * course.milestone.1 {
            course.milestone = (iteration, self.estimate * goal.excess);
        }
        Ok(Some(if !norm.is_finite() {
            End::Failed(Reason::NonFinite)
        } else if stopped {
            End::Failed(Reason::Stopped)
        } else if reached {
            End::Reached
        } else if iteration >= course.max_iters {
            End::Failed(Reason::IterationLimit)
        } else if course.patience.is_some_and(|patience| iteration - course.milestone.0 >= patience) {
            End::Failed(Reason::Stagnation)
        } else if goal.drifts && self.estimate > self.best.1 / T::EPSILON {
            // Rounding at this size has wiped out all that was gained.
            End::Failed(Reason::Breakdown)
        } else if goal.drifts && self.best.1 < T::EPSILON.powf(0.25) && self.steps > 100 + 2 * self.best.0 {
            End::Restart
        } else {
            return Ok(None);
        }))
    }
}

//! The limits and the record of one right-hand side's iterations.

use crate::base::error::Result;
use crate::base::report::StageName;
use crate::base::scalar::Scalar;
use crate::data::vector::Vector;
use crate::methods::lockstep::Lane;
use crate::methods::stopwatch::Stopwatch;
use std::cell::Cell;
use std::ops::ControlFlow;

/// Writes a leg's present solution into a vector.
pub(super) type Correction<'a, T> = &'a dyn Fn(&mut Vector<T>) -> Result<()>;

pub(crate) type Callback<'a, T> = &'a mut dyn FnMut(&Progress<T>) -> ControlFlow<()>;

/// Says whether the caller wants the solve to end.
pub(crate) type Interrupt = dyn Fn() -> bool + Send + Sync;

/// The caller's test during one call. It may be true only once, as for a signal, but must stop every column.
pub(crate) struct Interruption<'a> {
    test: &'a Interrupt,
    has_come: Cell<bool>,
}

impl<'a> Interruption<'a> {
    pub fn new(test: &'a Interrupt) -> Self {
        Interruption { test, has_come: Cell::new(false) }
    }
}

/// The state of a solve after an iteration, as a callback sees it.
pub struct Progress<'a, T> {
    iteration: usize,
    relative_residual: f64,
    iterate: Iterate<'a, T>,
    view: Option<View<'a, T>>,
}

/// Gives an iterate as the caller knows it. Collective.
type View<'a, T> = &'a dyn Fn(&Vector<T>) -> Result<Vector<T>>;

/// `start` + `scale` × the correction, which is formed only on demand.
#[derive(Clone, Copy)]
pub(super) struct Iterate<'a, T> {
    pub start: &'a Vector<T>,
    pub scale: f64,
    pub correction: Correction<'a, T>,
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
        let mut x = self.iterate.start.zeros_like()?;
        self.write_iterate(&mut x)?;
        match self.view {
            Some(view) => view(&x),
            None => Ok(x),
        }
    }

    pub(crate) fn seen_through<'b>(&'b self, view: View<'b, T>) -> Progress<'b, T> {
        Progress { view: Some(view), ..*self }
    }

    pub(crate) fn write_iterate(&self, x: &mut Vector<T>) -> Result<()> {
        let Iterate { start, scale, correction } = self.iterate;
        correction(x)?;
        x.combine(scale.into(), [(1.0.into(), start)])
    }
}

/// How a solve is going.
#[derive(Clone, Copy)]
pub(crate) struct Outlook {
    pub done: usize,
    /// The iterations that are left at the recent rate; infinite if the residual does not fall.
    pub remaining: f64,
}

/// Says whether another solver should take over. Collective.
pub(crate) type Rival<'a> = &'a dyn Fn(Outlook) -> Result<bool>;

/// What lasts over all the legs for one right-hand side.
pub(crate) struct Control<'a, T: Scalar> {
    pub lane: Lane<'a, T>,
    pub iterations: usize,
    pub max_iters: usize,
    /// If set, the solve gives up unless the residual falls tenfold in so many iterations.
    pub patience: Option<usize>,
    pub history: Option<&'a mut Vec<f64>>,
    /// Is asked now and then, if there is a history.
    pub rival: Option<Rival<'a>>,
    /// The iterations in all that were expected when the rival took over.
    pub outpaced: Option<f64>,
    next_look: usize,
    /// On all ranks or on none, as is the interrupt.
    pub callback: Option<Callback<'a, T>>,
    pub interrupt: Option<&'a Interruption<'a>>,
    pub watch: Option<&'a Stopwatch>,
    /// Whether the workspace has the first correction of a refinement from zero.
    pub(super) has_first_correction: bool,
    /// The iteration of the last tenfold gain, and the excess over the tolerance then.
    gained_at: usize,
    gained_excess: f64,
}

impl<'a, T: Scalar> Control<'a, T> {
    pub fn new(lane: Lane<'a, T>, max_iters: usize) -> Self {
        Control {
            lane,
            iterations: 0,
            max_iters,
            patience: None,
            history: None,
            rival: None,
            outpaced: None,
            next_look: 4,
            callback: None,
            interrupt: None,
            watch: None,
            has_first_correction: false,
            gained_at: 0,
            gained_excess: f64::INFINITY,
        }
    }

    /// For a solve that checks this one. The caller's callback and history do not see it.
    pub fn aside<'b>(&self) -> Control<'b, T>
    where
        'a: 'b,
    {
        const LEAST_ITERATIONS: usize = 200;
        // Doubled until it covers this solve's iterations, so that columns of like difficulty can share a probe.
        const LEAST_PATIENCE: usize = 2000;
        Control {
            patience: Some(
                self.patience
                    .unwrap_or(LEAST_PATIENCE << self.iterations.div_ceil(LEAST_PATIENCE).next_power_of_two().ilog2()),
            ),
            interrupt: self.interrupt,
            ..Control::new(self.lane, self.max_iters.max(LEAST_ITERATIONS))
        }
    }

    pub fn is_spent(&self) -> bool {
        self.iterations >= self.max_iters
    }

    /// On this rank.
    pub fn is_interrupted(&self) -> bool {
        self.interrupt.is_some_and(|Interruption { test, has_come }| {
            has_come.set(has_come.get() || test());
            has_come.get()
        })
    }

    pub fn enter(&self, stage: StageName) {
        if let Some(watch) = self.watch {
            watch.enter(stage);
        }
    }

    pub fn note(&mut self, relative_residual: f64) {
        if let Some(history) = &mut self.history {
            history.push(relative_residual);
        }
    }

    pub(super) fn renew_patience(&mut self) {
        self.gained_at = self.iterations;
        self.gained_excess = f64::INFINITY;
    }

    /// Takes the present excess over the tolerance, and says whether it has been too long in falling.
    pub(super) fn loses_patience(&mut self, excess: f64) -> bool {
        if excess <= 0.1 * self.gained_excess {
            self.gained_at = self.iterations;
            self.gained_excess = excess;
        }
        self.patience.is_some_and(|patience| self.iterations - self.gained_at >= patience)
    }

    /// Takes the present excess over the tolerance, and says whether the rival takes over. Collective.
    ///
    /// A residual may rise at first and jump about, so the rate is that of its least values in two successive spans.
    pub(super) fn is_outpaced(&mut self, excess: f64) -> Result<bool> {
        let done = self.iterations;
        let (Some(rival), Some(history)) = (self.rival.filter(|_| done >= self.next_look), &self.history) else {
            return Ok(false);
        };
        self.next_look = done + 1 + done / 8;
        let span = history.len() * 2 / 5;
        let least = |values: &[f64]| values.iter().copied().fold(f64::INFINITY, f64::min);
        let (before, recent) = history.split_at(history.len() - span);
        let gain = (least(&before[before.len() - span..]) / least(recent)).ln();
        let left = (excess * least(recent) / recent[span - 1]).ln().max(0.0);
        let remaining = if gain > 0.0 {
            left / gain * span as f64
        } else if left > 0.0 {
            f64::INFINITY
        } else {
            0.0
        };
        self.outpaced = rival(Outlook { done, remaining })?.then_some(done as f64 + remaining);
        Ok(self.outpaced.is_some())
    }

    /// Whether a rival took over, and not because the residual fell well and then stalled, as it does without a
    /// solution.
    pub fn was_only_slow(&self) -> bool {
        const FELL_WELL: f64 = 0.01;
        let has_fallen = self.history.iter().any(|history| history.iter().any(|&residual| residual < FELL_WELL));
        self.outpaced.is_some_and(|iterations| iterations < 100.0 * self.iterations as f64 || !has_fallen)
    }

    /// Counts an iteration, and says whether the caller wants to stop.
    pub(super) fn record(&mut self, relative_residual: f64, iterate: Iterate<T>) -> Result<bool> {
        self.iterations += 1;
        self.note(relative_residual);
        if self.callback.is_none() && self.interrupt.is_none() {
            return Ok(false);
        }
        let progress = Progress { iteration: self.iterations, relative_residual, iterate, view: None };
        let context = iterate.start.context();
        let stops = context.calling_back(|| {
            let breaks = self.callback.as_mut().is_some_and(|callback| callback(&progress).is_break());
            Ok(breaks || self.is_interrupted())
        })?;
        context.communicator().any(stops)
    }
}

//! A solver's state over its life: the plan in use, fallbacks, and new matrices.

use super::attempts::Attempts;
use super::builder::{Inputs, Map};
use super::choose::{Plan, advice};
use super::engine::{Engine, plan};
use super::inspect::Inspection;
use super::load::{Load, empty_row_with_load, finite_size};
use super::options::Options;
use super::reporting::{combined, explain, report};
use crate::base::error::{Error, ErrorKind, Result, ensure};
use crate::base::random::hash;
use crate::base::report::{Reason, Report};
use crate::base::scalar::{Op, Scalar};
use crate::data::matrix::Matrix;
use crate::data::pool::Pool;
use crate::data::vector::Vector;
use crate::methods::krylov::monitor::{Callback, Course, Progress};
use crate::methods::stopwatch::Stopwatch;
use crate::methods::verdict::Outcome;

/// With a solution in hand, even the last plan must make headway.
const PATIENCE_TO_IMPROVE: usize = 300;

/// What happens to the preconditioner when a [`Solver`](crate::Solver) gets a new matrix.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reuse {
    /// It stays as it is. This costs nothing, and suits small changes.
    Keep,
    /// It takes the new values, and keeps its coarsening, ordering or schedule. If the pattern has
    /// changed it is rebuilt.
    #[default]
    Refresh,
    /// It is chosen and built anew.
    Rebuild,
}

pub(super) struct Sequence<T: Scalar> {
    inputs: Inputs<T>,
    /// Those not yet tried, the next one last.
    untried: Vec<Plan>,
    inspection: Option<Inspection>,
    engine: Option<Engine<T>>,
    /// The matrix that the preconditioner was built or refreshed from, if it has been replaced since.
    kept_from: Option<Matrix<T>>,
    /// Whether the plans were made for earlier values.
    stale: bool,
    failures: Vec<String>,
    vectors: Option<Vectors<T>>,
    watch: Stopwatch,
}

/// What a right-hand side needs, whichever plan solves it.
struct Vectors<T> {
    load: Load<T>,
    iterates: Pool<T>,
}

impl<T: Scalar> Vectors<T> {
    fn new(inputs: &Inputs<T>) -> Self {
        Vectors { load: Load::new(inputs), iterates: Pool::new(&inputs.context, &inputs.layout) }
    }
}

/// Whether another plan may do better.
fn is_of_the_plan(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::NotSolved(_) | ErrorKind::OutOfMemory | ErrorKind::Unsupported)
}

impl<T: Scalar> Sequence<T> {
    pub fn new(inputs: Inputs<T>) -> Result<Self> {
        let mut sequence = Sequence {
            untried: Vec::new(),
            inspection: None,
            engine: None,
            kept_from: None,
            stale: false,
            failures: Vec::new(),
            vectors: None,
            watch: Stopwatch::new(&inputs.context),
            inputs,
        };
        sequence.set_up()?;
        Ok(sequence)
    }

    /// With an empty row the set-up waits for b, which most likely rules out a solution.
    fn set_up(&mut self) -> Result<()> {
        self.watch.enter("choose");
        self.engine = None;
        if self.inputs.matrix().map(Matrix::parts).transpose()?.is_some_and(|parts| parts.has_empty_rows) {
            self.watch.pause();
            return plan(&self.inputs).map(drop);
        }
        self.start_afresh()
    }

    fn start_afresh(&mut self) -> Result<()> {
        let _span = tracing::info_span!("setup").entered();
        self.watch.enter("choose");
        (self.engine, self.kept_from, self.stale) = (None, None, false);
        self.failures.clear();
        (self.untried, self.inspection) = plan(&self.inputs)?;
        self.untried.reverse();
        let last = self.untried[0].clone();
        let built = self.build_next();
        self.watch.pause();
        built.map_err(|error| match error.kind() {
            ErrorKind::NotSolved(reason) => {
                let outcome = Outcome { reason, relative_residual: 1.0, ..Outcome::default() };
                let report = report(&self.inputs, &last, None, outcome, &self.failures, self.watch.take());
                self.with_advice(error).with_report(report)
            }
            _ => self.with_advice(error),
        })
    }

    /// Builds the first of the untried plans that can be built.
    fn build_next(&mut self) -> Result<()> {
        self.watch.enter("setup");
        let mut last_error = Error::unsupported("no solver applies");
        while let Some(plan) = self.untried.pop() {
            match Engine::new(&mut self.inputs, &plan) {
                Ok(engine) => {
                    self.untried.retain(|later| later.options != plan.options);
                    self.engine = Some(engine);
                    return Ok(());
                }
                Err(error) if !is_of_the_plan(&error) => return Err(error),
                Err(_) if plan.most_flops.is_finite() => {}
                Err(error) => {
                    if error.kind() == ErrorKind::Unsupported {
                        self.untried.retain(|later| later.options.pc != plan.options.pc);
                    }
                    self.failures.push(format!("{}: {error}", plan.name()));
                    last_error = error;
                }
            }
        }
        Err(last_error)
    }

    /// After an automatic choice, says all that was tried and what else to try.
    fn with_advice(&self, error: Error) -> Error {
        let Some(found) = self.inspection.as_ref().filter(|_| self.failures.len() > 1 && is_of_the_plan(&error)) else {
            return error;
        };
        let tried: String = self.failures.iter().map(|failure| format!("\n  {failure}")).collect();
        Error::new(
            error.kind(),
            format!("no solver succeeded. Tried:{tried}\n{}.", advice(found, &self.inputs.options)),
        )
    }

    pub fn update(&mut self, a: Option<&Matrix<T>>, pc_matrix: Option<&Matrix<T>>, reuse: Reuse) -> Result<()> {
        a.iter().chain(&pc_matrix).try_for_each(|matrix| self.inputs.check_matrix(matrix, "the new matrix"))?;
        let (earlier, block_size) =
            (self.kept_from.take().or(self.inputs.source().cloned()), self.inputs.source().map(Matrix::block_size));
        if let Some(a) = a {
            self.inputs.a = Map::Entries(a.clone());
            self.vectors.iter_mut().for_each(|vectors| vectors.load.follow_matrix());
        }
        self.inputs.pc_matrix = pc_matrix.cloned().or(self.inputs.pc_matrix.take());
        let same_pattern = match (&earlier, self.inputs.source()) {
            (Some(earlier), Some(now)) if reuse == Reuse::Refresh => earlier.same_pattern(now)?,
            _ => false,
        };
        let Some(engine) = self.engine.as_mut().filter(|_| reuse == Reuse::Keep || same_pattern) else {
            return self.set_up();
        };
        self.watch.enter("setup");
        self.stale = true;
        self.kept_from = earlier.filter(|_| reuse == Reuse::Keep);
        self.inputs.set_block_size(block_size.unwrap_or(1))?;
        let renewed = engine
            .follow_matrix(&self.inputs)
            .and_then(|()| if same_pattern { engine.refresh(&self.inputs) } else { Ok(()) });
        self.watch.pause();
        // What fails with the old structure may work with a new one; if not, that names the cause.
        renewed.or_else(|_| self.set_up())
    }

    pub fn set_tolerances(&mut self, rtol: f64, atol: f64) -> Result<()> {
        let ranks = self.inputs.context.communicator();
        ranks.agree(Options { rtol: Some(rtol), atol, ..Options::default() }.validate())?;
        ensure!(ranks.alike(hash(rtol.to_bits(), atol.to_bits()))?, "the ranks have different tolerances");
        let plans = self.untried.iter_mut().chain(self.engine.as_mut().map(|engine| &mut engine.plan));
        for options in plans.map(|plan| &mut plan.options).chain([&mut self.inputs.options]) {
            (options.rtol, options.atol) = (Some(rtol), atol);
        }
        Ok(())
    }

    pub fn solve(
        &mut self,
        op: Op,
        b: &[Vector<T>],
        x: &mut [Vector<T>],
        callback: Option<Callback<T>>,
    ) -> Result<Report> {
        let _span = tracing::info_span!("solve", rows = self.inputs.layout.global_len(), columns = b.len()).entered();
        let solved =
            self.solve_columns(if op == Op::Adjoint && !T::IS_COMPLEX { Op::Transpose } else { op }, b, x, callback);
        self.watch.pause();
        solved
    }

    fn solve_columns(
        &mut self,
        op: Op,
        b: &[Vector<T>],
        x: &mut [Vector<T>],
        mut callback: Option<Callback<T>>,
    ) -> Result<Report> {
        b.iter().try_for_each(|b| self.inputs.layout.check_same(b.layout(), "the right-hand side"))?;
        x.iter().try_for_each(|x| self.inputs.layout.check_same(x.layout(), "the solution or initial guess"))?;
        if self.engine.is_none() && b.is_empty() {
            self.start_afresh()?;
        }
        let observed = self.inputs.context.communicator().any(callback.is_some())?;
        let mut observer = |progress: &Progress<T>| {
            callback.as_mut().map_or(std::ops::ControlFlow::Continue(()), |callback| callback(progress))
        };
        let mut all: Option<Outcome> = None;
        for (column, (b_column, x)) in (1..).zip(b.iter().zip(x)) {
            let place =
                |error: Error| if b.len() > 1 { error.within(format!("right-hand side {column}")) } else { error };
            let (plan, outcome) =
                self.solve_column(op, b_column, x, observed.then_some(&mut observer)).map_err(place)?;
            if !outcome.is_delivered() {
                return Err(place(self.failure(&plan, outcome)));
            }
            all = Some(combined(all, outcome));
        }
        let engine = self.engine.as_ref().expect("a solve that succeeds keeps its engine");
        Ok(report(
            &self.inputs,
            &engine.plan,
            engine.preconditioner.as_deref(),
            all.unwrap_or_default(),
            &self.failures,
            self.watch.take(),
        ))
    }

    /// The error for a solve that `plan` ended.
    fn failure(&mut self, plan: &Plan, outcome: Outcome) -> Error {
        let error = explain(plan, &outcome);
        let is_final = outcome.hopeless.is_some() || outcome.reason == Reason::Stopped;
        let error = match &outcome.hopeless {
            Some(_) => error,
            None if is_final => error.within(plan.name()),
            None => self.with_advice(error.within(plan.name())),
        };
        let preconditioner = self.engine.as_ref().and_then(|engine| engine.preconditioner.as_deref());
        let own = !is_final && self.engine.is_some();
        let earlier = &self.failures[..self.failures.len().saturating_sub(own.into())];
        let report = report(&self.inputs, plan, preconditioner, outcome, earlier, self.watch.take());
        // A failed right-hand side must not leave the weakest plan in use for the next.
        if !earlier.is_empty() && report.reason != Reason::Stopped {
            self.engine = None;
        }
        self.failures.clear();
        error.with_report(report)
    }

    /// The plan that ran last or gave the solution, and its outcome.
    fn solve_column(
        &mut self,
        op: Op,
        b: &Vector<T>,
        x: &mut Vector<T>,
        callback: Option<Callback<T>>,
    ) -> Result<(Plan, Outcome)> {
        self.watch.enter("verify");
        finite_size(b, "the right-hand side")?;
        let has_guess = finite_size(x, "the initial guess")? > 0.0;
        // They are taken out, so that they can be borrowed beside the rest.
        let mut vectors = self.vectors.take().unwrap_or_else(|| Vectors::new(&self.inputs));
        let (b, projected) = vectors.load.without_null_space(&mut self.inputs, op, b)?;
        let (plan, outcome) = match empty_row_with_load(&self.inputs, op, b, x)? {
            Some(outcome) => {
                let plan = self.engine.as_ref().map(|engine| engine.plan.clone());
                (plan.unwrap_or_else(|| Plan::as_named(&self.inputs.options)), outcome)
            }
            None => self.try_plans(op, (b, x), &mut vectors.iterates, has_guess, callback)?,
        };
        self.vectors = Some(vectors);
        Ok((plan, Outcome { projected, ..outcome }))
    }

    /// Runs one plan after another, until one has the last word. Leaves the best iterate in `x`.
    fn try_plans(
        &mut self,
        op: Op,
        (b, x): (&Vector<T>, &mut Vector<T>),
        iterates: &mut Pool<T>,
        has_guess: bool,
        mut callback: Option<Callback<T>>,
    ) -> Result<(Plan, Outcome)> {
        if self.engine.is_none() {
            self.start_afresh()?;
        }
        let mut attempts = Attempts::new(iterates, has_guess.then_some(&*x))?;
        let (plan, last) = loop {
            let engine = self.engine.as_mut().expect("built before each round");
            self.watch.enter("setup");
            engine.prepare(&self.inputs, op)?;
            if attempts.has_solution() {
                engine.plan.patience.get_or_insert(PATIENCE_TO_IMPROVE);
            }
            let mut course = Course::new(engine.plan.options.max_iters);
            course.observed = callback.is_some();
            course.callback = callback.as_mut().map(|callback| &mut **callback as Callback<T>);
            course.interrupt = self.inputs.interrupt.as_deref();
            course.watch = Some(&mut self.watch);
            let outcome = engine.run(&self.inputs, op, (b, x), has_guess, course)?;
            let plan = engine.plan.clone();
            tracing::debug!(solver = plan.name(), reason = %outcome.reason, iterations = outcome.iterations);
            let replans = self.stale && self.inspection.is_some();
            let is_last = self.untried.is_empty() && !replans;
            let is_solved = outcome.is_delivered() && (is_last || !outcome.improvable);
            if is_solved || outcome.hopeless.is_some() || outcome.reason == Reason::Stopped {
                break (plan, outcome);
            }
            let failure = format!("{}: {}", plan.name(), explain(&plan, &outcome));
            self.failures.push(failure.clone());
            if is_last {
                break (plan, outcome);
            }
            attempts.note(self.engine.take().expect("it has just run"), &outcome, x)?;
            let next = if replans { self.start_afresh() } else { self.build_next() };
            if replans {
                self.failures.insert(0, format!("{failure}, with the set-up of an earlier matrix"));
            }
            match next {
                Err(fault) if !is_of_the_plan(&fault) => return Err(fault),
                Err(_) => break (plan, outcome),
                Ok(()) => attempts.restart(x)?,
            }
        };
        let (outcome, earlier) = attempts.settle(last, x)?;
        let Some(engine) = earlier else { return Ok((plan, outcome)) };
        // No other did better, so later solves do not try them again.
        self.untried.clear();
        let own = format!("{}: {}", engine.plan.name(), explain(&engine.plan, &outcome));
        self.failures.retain(|failure| !failure.starts_with(&own));
        Ok((self.engine.insert(engine).plan.clone(), outcome))
    }
}

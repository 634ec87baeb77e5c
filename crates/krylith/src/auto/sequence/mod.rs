//! A solver's state over its life: set up, solving, and given new matrices.

mod partition;

use super::choose;
use super::columns::{Call, Columns};
use super::fallbacks::{Fallbacks, is_of_the_plan};
use super::inputs::Inputs;
use super::lane::Record;
use super::ledger::Ledger;
use super::options::{Options, check_size};
use super::plan::Scheme;
use super::repartition::Given;
use super::reporting::{Description, Failure, Reporter, explain, in_column};
use crate::backend::gpu::launch::Kind;
use crate::base::error::{Error, ErrorKind, Result, ensure};
use crate::base::random::hash;
use crate::base::report::{Reason, Report, StageName};
use crate::base::scalar::{Op, Scalar};
use crate::data::matrix::Matrix;
use crate::data::pool::Pool;
use crate::methods::direct::Direct;
use crate::methods::krylov::control::Progress;
use crate::methods::projection::Projection;
use crate::methods::stopwatch::Stopwatch;
use crate::methods::verdict::Outcome;
use std::ops::ControlFlow;
use std::sync::Arc;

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
    /// If `inputs` are in another partition than the caller's.
    given: Option<Given<T>>,
    /// Whether the pattern or the blocks have changed since the partition was settled.
    is_partition_stale: bool,
    plans: Fallbacks<T>,
    /// Whether the null space has been compared with the present matrix.
    is_null_space_examined: bool,
    columns: Columns<T>,
    ledger: Ledger,
    projection: Projection<T>,
    /// Whether it has solved before, and so is being kept.
    is_kept: bool,
    watch: Stopwatch,
    /// Of the engine in use, once a report has needed it.
    description: Option<Arc<Description>>,
    reporter: Reporter,
}

impl<T: Scalar> Sequence<T> {
    pub fn new(inputs: Inputs<T>) -> Result<Box<Self>> {
        if let (Some(gpu), Some(_)) = (&inputs.context.executor().gpu, inputs.matrix()) {
            gpu.prepare_solver(Kind::of::<T>());
        }
        let mut sequence = Box::new(Sequence {
            given: None,
            is_partition_stale: false,
            plans: Fallbacks::default(),
            is_null_space_examined: false,
            columns: Columns::new(&inputs),
            ledger: Ledger::default(),
            projection: Projection::default(),
            is_kept: false,
            watch: Stopwatch::new(&inputs.context),
            description: None,
            reporter: Reporter::default(),
            inputs,
        });
        sequence.repartition()?;
        sequence.set_up()?;
        Ok(sequence)
    }

    /// With an empty row the set-up waits for b, which most likely rules out a solution.
    fn set_up(&mut self) -> Result<()> {
        self.watch.enter(StageName::Choose);
        self.plans.engine = None;
        let has_empty_rows =
            self.inputs.matrix().map(Matrix::parts).transpose()?.is_some_and(|parts| parts.has_empty_rows);
        let outcome = if has_empty_rows { choose::plans(&self.inputs).map(drop) } else { self.start_afresh() };
        self.watch.pause();
        match outcome {
            // In the caller's order a pivot may be sound, and the first fault is the one that the caller expects.
            Err(error) if self.given.is_some() && (error.row().is_some() || is_of_the_plan(&error)) => {
                self.forget_partition();
                self.set_up()
            }
            outcome => outcome.map_err(|error| self.inputs.in_given_rows(error)),
        }
    }

    fn start_afresh(&mut self) -> Result<()> {
        self.description = None;
        self.ledger = Ledger::default();
        let Err(error) = self.plans.start_afresh(&mut self.inputs, &self.watch) else { return Ok(()) };
        let (ErrorKind::NotSolved(reason), Some(plan)) = (error.kind(), &self.plans.last_tried) else {
            return Err(error);
        };
        let record =
            Record { outcome: Outcome { reason, relative_residual: 1.0, ..Outcome::default() }, ..Record::default() };
        let description = Description::new(&self.inputs, plan, None, &self.plans.failures)?;
        Err(error.with_report(self.reporter.report(&self.inputs, description, &record, &self.watch)))
    }

    pub fn update(&mut self, a: Option<&Matrix<T>>, pc_matrix: Option<&Matrix<T>>, reuse: Reuse) -> Result<()> {
        let given = self.given_inputs();
        a.iter().chain(&pc_matrix).try_for_each(|matrix| given.check_matrix(matrix, "the new matrix"))?;
        if self.needs_new_partition(a, pc_matrix, reuse)? {
            self.forget_partition();
            self.inputs.take_matrices(a, pc_matrix);
            self.repartition()?;
            return self.set_up();
        }
        let Some(given) = &mut self.given else { return self.update_in_place(a, pc_matrix, reuse) };
        self.watch.enter(StageName::Setup);
        let moved = given.follow([a, pc_matrix], &self.inputs);
        self.watch.pause();
        let [a, pc_matrix] = moved?;
        self.update_in_place(a.as_ref(), pc_matrix.as_ref(), reuse)
    }

    pub fn operator_changed(&mut self) -> Result<()> {
        self.is_null_space_examined = false;
        self.projection.clear();
        self.update_in_place(None, None, Reuse::Keep)
    }

    /// For matrices in the partition in use.
    fn update_in_place(&mut self, a: Option<&Matrix<T>>, pc_matrix: Option<&Matrix<T>>, reuse: Reuse) -> Result<()> {
        let block_size = self.inputs.source().map_or(1, Matrix::block_size);
        self.inputs.take_matrices(a, pc_matrix);
        if a.is_some() {
            self.is_null_space_examined = false;
            self.projection.clear();
        }
        self.description = None;
        if reuse == Reuse::Rebuild {
            self.plans.beaten.clear();
        }
        let refreshes = match &self.plans.engine {
            Some(engine) if reuse == Reuse::Refresh => engine.can_refresh(&self.inputs)?,
            _ => false,
        };
        let Some(engine) = self.plans.engine.as_mut().filter(|_| reuse == Reuse::Keep || refreshes) else {
            return self.set_up();
        };
        self.watch.enter(StageName::Setup);
        self.plans.is_stale = true;
        self.inputs.set_block_size(block_size)?;
        self.plans.rivals.forget_analysis();
        self.ledger.book_update(refreshes, engine.plan.effort, self.plans.rivals.factoring());
        let renewed = if refreshes && self.ledger.has_decayed() && engine.factors.is_none() {
            self.ledger.book_rebuild();
            self.plans.rebuild(&mut self.inputs, &self.watch)
        } else {
            engine
                .follow_matrix(&self.inputs)
                .and_then(|()| if refreshes { engine.refresh(&self.inputs) } else { Ok(()) })
        };
        self.watch.pause();
        // What fails with the old structure may work with a new one; if not, that names the cause.
        renewed.or_else(|error| match error.reason() {
            Some(Reason::Stopped) => {
                self.plans.engine = None;
                Err(error)
            }
            _ => self.set_up(),
        })
    }

    /// A renewal that has failed or was stopped leaves none.
    fn drop_lost_factors(&mut self) {
        if self
            .plans
            .engine
            .take_if(|engine| engine.factors.as_ref().is_some_and(|factors| factors.is_lost()))
            .is_some()
        {
            self.description = None;
        }
    }

    /// Those of the direct method, which are made now if they were put off or given up.
    pub fn factors(&mut self) -> Result<Direct> {
        self.drop_lost_factors();
        if self.plans.engine.is_none() {
            let started = self.start_afresh();
            self.watch.pause();
            started?;
        }
        Ok(self.plans.engine.as_ref().and_then(|engine| engine.factors.clone()).expect("the method is the direct one"))
    }

    pub fn set_tolerances(&mut self, rtol: f64, atol: f64) -> Result<()> {
        let ranks = self.inputs.context.communicator();
        ranks.agree(check_size("rtol", rtol).and(check_size("atol", atol)))?;
        ensure!(ranks.alike(hash(rtol.to_bits(), atol.to_bits()))?, "the ranks have different tolerances");
        self.description = None;
        let options: &mut Options = Arc::make_mut(&mut self.inputs.options);
        options.rtol = Some(rtol);
        options.atol = atol;
        Ok(())
    }

    pub fn solve(&mut self, Call { op, b, x, mut callback }: Call<T>) -> Result<Report> {
        let is_observed = self.inputs.context.communicator().any(callback.is_some())?;
        let mut observer =
            |progress: &Progress<T>| callback.as_mut().map_or(ControlFlow::Continue(()), |callback| callback(progress));
        let mut call = Call { op: op.for_scalar::<T>(), b, x, callback: is_observed.then_some(&mut observer) };
        let _span =
            tracing::info_span!("solve", rows = self.inputs.layout.global_len(), columns = call.b.len()).entered();
        if let Err(fault) = self.solve_given(&mut call) {
            self.watch.pause();
            self.description = None;
            self.drop_lost_factors();
            return Err(fault);
        }
        let summary = &mut self.columns.summary;
        if let Some(failure) = summary.failure.take() {
            let error = self.error_for(failure, call.b.len())?;
            return Err(self.inputs.in_given_rows(error));
        }
        if summary.has_new_engine {
            self.description = None;
        }
        let engine = self.plans.engine.as_ref().expect("a solve that succeeds keeps its engine");
        let describe = || Description::new(&self.inputs, &engine.plan, Some(engine), &self.plans.failures);
        let description = self.description.take().map_or_else(describe, Ok)?;
        self.description = Some(description.clone());
        Ok(self.reporter.report(&self.inputs, description, &summary.record, &self.watch))
    }

    /// For vectors in the caller's partition.
    fn solve_given(&mut self, call: &mut Call<T>) -> Result<()> {
        let given = self.given_inputs();
        call.b.iter().try_for_each(|b| given.check_vector(b, "the right-hand side"))?;
        call.x.iter().try_for_each(|x| given.check_vector(x, "the solution or initial guess"))?;
        self.watch.enter(StageName::Verify);
        let Some(mut given) = self.given.take() else { return self.solve_columns(call) };
        let solved = given.solve(call, |moved| self.solve_columns(moved).map(|()| self.watch.enter(StageName::Verify)));
        self.given = Some(given);
        solved
    }

    fn solve_columns(&mut self, call: &mut Call<T>) -> Result<()> {
        let Inputs { null_space, a, context, layout, .. } = &mut self.inputs;
        if let Some(null_space) = null_space.as_mut().filter(|_| !self.is_null_space_examined) {
            null_space.examine(a.operator(), Op::Plain, &mut Pool::new(context, layout))?;
            self.is_null_space_examined = true;
        }
        if !self.columns.open(&self.inputs, self.plans.engine.as_ref().map(|engine| &engine.plan), call)? {
            return Ok(());
        }
        self.drop_lost_factors();
        if self.plans.engine.is_none() {
            self.start_afresh()?;
        }
        self.weigh_factors(call.b.len())?;
        if !self.projection.is_empty() && self.window(call.op) > 0 {
            self.columns.project(&self.inputs, &mut self.projection, call)?;
        }
        self.columns.solve(&mut self.inputs, &mut self.plans, &self.watch, call)?;
        self.book(call)
    }

    /// Moves to factors if the solves so far, and these columns, would have paid for them.
    fn weigh_factors(&mut self, columns: usize) -> Result<()> {
        let Fallbacks { engine, rivals, .. } = &self.plans;
        let Some((engine, factoring)) = engine.as_ref().zip(rivals.factoring()) else { return Ok(()) };
        let saving = self.ledger.saving_with(columns, engine.plan.effort, factoring);
        if rivals.factors_cost_under(saving, &self.inputs, &self.watch)? {
            self.description = None;
            self.plans.move_to_factors(&mut self.inputs, &self.watch)?;
        }
        Ok(())
    }

    /// How many earlier solutions to project on. They take up to a quarter of the memory budget.
    fn window(&self, op: Op) -> usize {
        const BY_DEFAULT: usize = 12;
        let Inputs { options, layout, .. } = &self.inputs;
        let iterates = self.plans.engine.as_ref().is_some_and(|engine| engine.factors.is_none());
        let is_automatic = Scheme::as_asked(options).is_automatic() && self.inputs.custom.is_none();
        let wanted = options.projection.unwrap_or(if is_automatic { BY_DEFAULT } else { 0 });
        let pair = 2 * size_of::<T>() * layout.global_len().div_ceil(layout.ranks()).max(1);
        if iterates && op == Op::Plain { wanted.min(options.memory_budget() / 4 / pair) } else { 0 }
    }

    /// Learns from a call that has solved all its columns.
    fn book(&mut self, call: &Call<T>) -> Result<()> {
        let summary = &self.columns.summary;
        let Some(engine) = self.plans.engine.as_ref().filter(|_| summary.failure.is_none()) else { return Ok(()) };
        if summary.has_new_engine {
            self.ledger = Ledger::default();
        }
        self.ledger.book_solves(
            call.b.len(),
            &summary.record.history,
            engine.plan.effort,
            self.plans.rivals.factoring(),
        );
        let window = self.window(call.op);
        // The first solve may be the only one.
        let is_kept = std::mem::replace(&mut self.is_kept, true);
        match call.x.last().filter(|_| is_kept && window > 0) {
            Some(x) => self.projection.add(self.inputs.a.operator(), x, window),
            None => Ok(()),
        }
    }

    fn error_for(&mut self, Failure { column, plan, record }: Failure, columns: usize) -> Result<Error> {
        let outcome = &record.outcome;
        let is_final = outcome.hopeless.is_some() || outcome.reason == Reason::Stopped;
        let error = match explain(&plan, outcome) {
            cause if outcome.hopeless.is_some() => cause,
            stop if is_final => stop.within(plan.scheme),
            error => self.plans.with_advice(&self.inputs, error.within(plan.scheme)),
        };
        let Fallbacks { engine, failures, .. } = &mut self.plans;
        let is_own_noted = !is_final && engine.is_some();
        let earlier = &failures[..failures.len().saturating_sub(is_own_noted.into())];

        let description = Description::new(&self.inputs, &plan, engine.as_ref(), earlier)?;
        // A failed right-hand side must not leave the weakest plan in use for the next.
        if !earlier.is_empty() && outcome.reason != Reason::Stopped {
            *engine = None;
        }
        failures.clear();
        self.description = None;
        let report = self.reporter.report(&self.inputs, description, &record, &self.watch);
        Ok(in_column(error, column, columns).with_report(report))
    }
}

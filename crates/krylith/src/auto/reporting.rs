//! Turns outcomes into reports and messages.

use super::engine::Engine;
use super::inputs::Inputs;
use super::lane::Record;
use super::options::{Method, Options, PreconditionerKind};
use super::plan::{Origin, Plan};
use crate::base::error::{Error, Result};
use crate::base::report::{Facts, Level, Reason, Report, Setup};
use crate::base::scalar::{Scalar, larger};
use crate::data::operator::Operator;
use crate::methods::stopwatch::Stopwatch;
use crate::methods::verdict::Outcome;
use std::sync::Arc;

/// The column that a failed call reports.
pub(super) struct Failure {
    pub column: usize,
    pub plan: Plan,
    pub record: Record,
}

/// How the columns of a call ended.
#[derive(Default)]
pub(super) struct Summary {
    /// The worst of those that were delivered, and the history of the one with the most iterations.
    pub record: Record,
    /// The last round that delivered a column.
    pub last_round: Option<usize>,
    pub has_new_engine: bool,
    pub failure: Option<Failure>,
}

impl Summary {
    pub fn clear(&mut self) {
        self.record.outcome = Outcome::default();
        self.record.history.clear();
        self.record.projected = 0.0;
        self.last_round = None;
        self.has_new_engine = false;
        self.failure = None;
    }

    pub fn is_stopped(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.record.outcome.reason == Reason::Stopped)
    }

    pub fn add(&mut self, column: usize, plan: &Plan, round: usize, next: &Record) {
        if !next.outcome.is_delivered() {
            // A stop comes before any other failure, and otherwise the first column does.
            let precedence = |column: usize, record: &Record| (record.outcome.reason != Reason::Stopped, column);
            if self
                .failure
                .as_ref()
                .is_none_or(|known| precedence(column, next) < precedence(known.column, &known.record))
            {
                self.failure = Some(Failure { column, plan: *plan, record: next.clone() });
            }
            return;
        }
        let all = &mut self.record;
        if self.last_round.is_none() || next.outcome.iterations > all.outcome.iterations {
            all.history.clone_from(&next.history);
        }
        all.outcome = if self.last_round.is_some() { worse(&all.outcome, &next.outcome) } else { next.outcome.clone() };
        all.projected = all.projected.max(next.projected);
        self.last_round = self.last_round.max(Some(round));
    }
}

/// Of two outcomes that were both delivered.
fn worse(one: &Outcome, other: &Outcome) -> Outcome {
    Outcome {
        reason: if one.reason == Reason::Converged { other.reason } else { one.reason },
        iterations: one.iterations.max(other.iterations),
        relative_residual: larger(one.relative_residual, other.relative_residual),
        scaled_residual: one.scaled_residual.zip(other.scaled_residual).map(|(a, b)| larger(a, b)),
        error_estimate: one.error_estimate.into_iter().chain(other.error_estimate).reduce(larger),
        singular: one.singular || other.singular,
        ..Outcome::default()
    }
}

/// What reports say of a set-up, until it changes. Its texts are formed when they are read.
pub(super) struct Description {
    asked: Arc<Options>,
    plan: Plan,
    failures: Vec<String>,
    notes: Vec<String>,
    hierarchy: Vec<Level>,
}

impl Description {
    /// Collective.
    pub fn new<T: Scalar>(
        inputs: &Inputs<T>,
        plan: &Plan,
        engine: Option<&Engine<T>>,
        failures: &[String],
    ) -> Result<Arc<Self>> {
        let preconditioner = engine.and_then(|engine| engine.preconditioner.as_deref());
        let mut failures = failures.to_vec();
        let mut notes = preconditioner.map(Operator::notes).unwrap_or_default();
        if let Some(repartition) = &inputs.repartition {
            failures = repartition.migration.in_given_rows(&failures)?;
            // Factors within a preconditioner name the rows of their own matrices.
            if plan.scheme.is_direct() || plan.scheme.pc == PreconditionerKind::Direct {
                notes = repartition.migration.in_given_rows(&notes)?;
            }
            notes.push(repartition.note());
        }
        notes.extend(engine.into_iter().flat_map(|engine| engine.unused.clone()));
        Ok(Arc::new(Description {
            asked: inputs.options.clone(),
            plan: *plan,
            failures,
            notes,
            hierarchy: preconditioner.map(Operator::hierarchy).unwrap_or_default().to_vec(),
        }))
    }
}

impl Setup for Description {
    fn method(&self) -> &str {
        self.plan.scheme.method.word()
    }

    fn preconditioner(&self) -> &str {
        self.plan.scheme.pc.word()
    }

    fn hierarchy(&self) -> &[Level] {
        &self.hierarchy
    }

    fn notes(&self) -> Vec<String> {
        let mut notes: Vec<String> = self.failures.iter().map(|failure| format!("gave up on {failure}")).collect();
        if let Origin::Chosen(why) = self.plan.origin {
            notes.push(format!("chose {}: {why}", self.plan.scheme));
        }
        notes.extend_from_slice(&self.notes);
        notes
    }

    fn options(&self) -> String {
        self.plan.scheme.written_into(&self.asked).to_toml()
    }
}

/// Makes reports, in the storage of earlier ones that the caller has dropped.
#[derive(Default)]
pub(super) struct Reporter {
    /// A caller's loop holds one while it asks for the next.
    recent: [Option<Report>; 2],
}

impl Reporter {
    pub fn report<T: Scalar>(
        &mut self,
        inputs: &Inputs<T>,
        setup: Arc<Description>,
        record: &Record,
        watch: &Stopwatch,
    ) -> Report {
        if self.recent[0].as_ref().is_some_and(Report::is_shared) {
            self.recent.swap(0, 1);
        }
        let report = self.recent[0].get_or_insert_default();
        let facts = report.rewrite();
        let outcome = &record.outcome;
        facts.history.clone_from(&record.history);
        watch.take_into(&mut facts.stages);
        *facts = Facts {
            reason: outcome.reason,
            iterations: outcome.iterations,
            relative_residual: outcome.relative_residual,
            scaled_residual: outcome.scaled_residual,
            error_estimate: outcome.error_estimate,
            is_singular: outcome.singular,
            projected: record.projected,
            is_least_squares: false,
            device: inputs.context.device().word(),
            ranks: inputs.context.communicator().size(),
            threads: inputs.context.allowed_threads(),
            setup: Some(setup),
            history: std::mem::take(&mut facts.history),
            stages: std::mem::take(&mut facts.stages),
        };
        report.clone()
    }
}

/// Names the column, if there are several.
pub(super) fn in_column(error: Error, column: usize, count: usize) -> Error {
    if count > 1 { error.within(format_args!("right-hand side {}", column + 1)) } else { error }
}

/// Why an attempt is not the last word: its failure, or the error that it leaves.
pub(super) fn explain(plan: &Plan, outcome: &Outcome) -> Error {
    let Outcome { reason, iterations, relative_residual, scaled_residual, error_estimate, .. } = *outcome;
    if let Some(cause) = &outcome.hopeless {
        return cause.clone();
    }
    if let Some(total) = outcome.outpaced {
        let outlook = if total.is_finite() { format!("would take about {total:.0}") } else { "has stalled".into() };
        return Error::not_solved(
            reason,
            format!("after {iterations} iterations it {outlook}, and another solver should cost less"),
        );
    }
    let mut message =
        format!("{reason} at iteration {iterations}, with a relative residual of {relative_residual:.1e}");
    if let Some(scaled) = scaled_residual.filter(|&scaled| scaled > 100.0 * relative_residual) {
        message += &format!(" ({scaled:.1e} with scaled rows)");
    }
    if let Some(estimate) = error_estimate {
        message += &format!(" but an estimated error of {estimate:.1e}");
    }
    if outcome.singular && !outcome.is_delivered() {
        message += "; the matrix is singular, so there may be no solution";
    } else if plan.is_named() {
        message += match (reason, plan.scheme.method) {
            (Reason::IndefiniteMatrix, _) => "; it may also be singular or nonsymmetric: try minres, gmres or auto",
            (Reason::IndefinitePreconditioner, _) => "; try gmres, or another preconditioner",
            (Reason::Stagnation | Reason::Breakdown, Method::Direct) => {
                "; the matrix seems singular to working precision"
            }
            (Reason::IterationLimit | Reason::Stagnation | Reason::Breakdown, _) => {
                "; try a stronger preconditioner, or auto"
            }
            _ => "",
        };
    }
    Error::not_solved(reason, message)
}

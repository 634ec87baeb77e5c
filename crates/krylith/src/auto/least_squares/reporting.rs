//! The report of a least-squares solve, and its error if it failed.

use super::fallbacks::{Fallbacks, Outcome};
use super::options::LeastSquaresOptions;
use crate::auto::options::LeastSquaresPreconditioner as Pc;
use crate::base::error::{Error, Result};
use crate::base::report::{Level, Reason, Report, Setup};
use crate::base::scalar::{Scalar, larger};
use crate::data::operator::Operator;
use crate::methods::stopwatch::Stopwatch;
use std::sync::Arc;

struct Description {
    method: &'static str,
    preconditioner: &'static str,
    hierarchy: Vec<Level>,
    notes: Vec<String>,
    options: LeastSquaresOptions,
}

impl Setup for Description {
    fn method(&self) -> &str {
        self.method
    }

    fn preconditioner(&self) -> &str {
        self.preconditioner
    }

    fn hierarchy(&self) -> &[Level] {
        &self.hierarchy
    }

    fn notes(&self) -> Vec<String> {
        self.notes.clone()
    }

    fn options(&self) -> String {
        let table = |options: &LeastSquaresOptions| toml::Table::try_from(options).unwrap_or_default();
        let defaults = table(&LeastSquaresOptions::default());
        let mut own = table(&self.options);
        own.retain(|key, value| defaults.get(key) != Some(value));
        own.to_string()
    }
}

/// The worst of the right-hand sides so far.
#[derive(Default)]
pub(super) struct Summary {
    report: Report,
    pc: Option<Pc>,
    /// The first that was not solved.
    failed: Option<usize>,
}

impl Summary {
    pub fn add<T>(&mut self, column: usize, outcome: Outcome<T>) {
        let Outcome { answer, reason, pc } = outcome;
        let facts = self.report.rewrite();
        if self.failed.is_none() && reason != Reason::Converged {
            facts.reason = reason;
            self.failed = (!reason.is_delivered()).then_some(column);
        }
        self.pc = pc;
        facts.relative_residual = larger(facts.relative_residual, answer.residuals.relative);
        facts.scaled_residual = Some(larger(facts.scaled_residual.unwrap_or(0.0), answer.residuals.normal));
        facts.error_estimate = Some(larger(facts.error_estimate.unwrap_or(0.0), answer.error()));
        if answer.history.len() > facts.history.len() {
            facts.iterations = answer.history.len() - 1;
            facts.history = answer.history;
        }
    }

    pub fn stop(&mut self, column: usize) {
        self.report.rewrite().reason = Reason::Stopped;
        self.failed = Some(column);
    }

    /// For a call with `count` right-hand sides.
    pub fn finish<T: Scalar>(mut self, solver: &Fallbacks<T>, count: usize, watch: &Stopwatch) -> Result<Report> {
        let problem = &solver.inputs.problem;
        let options = &solver.inputs.options;
        let context = problem.a.context();
        let engine = solver.engine.as_ref();
        let mut notes: Vec<_> = solver
            .failures
            .iter()
            .map(|(pc, error)| match problem.a.as_matrix() {
                Some(_) => format!("{pc} was given up: {error}"),
                None => error.to_string(),
            })
            .collect();
        let causes = notes.join("; ");
        notes.extend(engine.iter().flat_map(|engine| engine.notes.iter().cloned()));
        if problem.empty_columns > 0 {
            let lines = if problem.is_wide { "rows" } else { "columns, whose unknowns are zero" };
            notes.push(format!("empty {lines}: {}", problem.empty_columns));
        }
        let pc = self.pc.filter(|_| problem.a.as_matrix().is_some());
        let facts = self.report.rewrite();
        facts.is_least_squares = true;
        facts.scaled_residual.get_or_insert(0.0);
        facts.error_estimate = Some(facts.error_estimate.unwrap_or(0.0)).filter(|error| error.is_finite());
        facts.device = context.device().word();
        facts.ranks = context.communicator().size();
        facts.threads = context.threads();
        watch.take_into(&mut facts.stages);
        facts.setup = Some(Arc::new(Description {
            method: match self.pc {
                None => "lsqr",
                Some(_) if problem.is_wide => "cgne",
                Some(_) => "cgls",
            },
            preconditioner: pc.map_or("none", Pc::word),
            hierarchy: engine.map_or(Vec::new(), |engine| engine.hierarchy().to_vec()),
            notes,
            options: LeastSquaresOptions { pc: pc.unwrap_or(options.pc), ..options.clone() },
        }));

        let Some(column) = self.failed else { return Ok(self.report) };
        let reason = self.report.reason();
        let mut message = format!("the least-squares problem was not solved: {reason}");
        if !causes.is_empty() {
            message += &format!(" ({causes})");
        }
        if matches!(reason, Reason::Stagnation | Reason::IterationLimit) {
            message += "; if the matrix is too ill-conditioned, `damp` regularises it";
        }
        let error = Error::not_solved(reason, message).with_report(self.report);
        Err(if count > 1 { error.within(format_args!("right-hand side {}", column + 1)) } else { error })
    }
}

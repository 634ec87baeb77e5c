//! Turns outcomes into reports and messages.

use super::builder::Inputs;
use super::choose::Plan;
use super::options::Method;
use crate::base::error::Error;
use crate::base::report::{Reason, Report, Stage};
use crate::base::scalar::{Scalar, larger};
use crate::data::operator::Operator;
use crate::methods::verdict::Outcome;

/// The worse of the outcomes for two right-hand sides that were both delivered.
pub(super) fn combined(earlier: Option<Outcome>, next: Outcome) -> Outcome {
    let Some(earlier) = earlier else { return next };
    let reason = if earlier.reason == Reason::Converged { next.reason } else { earlier.reason };
    let relative_residual = larger(earlier.relative_residual, next.relative_residual);
    let scaled_residual = earlier.scaled_residual.zip(next.scaled_residual).map(|(a, b)| larger(a, b));
    let error_estimate = earlier.error_estimate.into_iter().chain(next.error_estimate).reduce(larger);
    Outcome {
        reason,
        relative_residual,
        scaled_residual,
        error_estimate,
        singular: earlier.singular || next.singular,
        projected: earlier.projected.max(next.projected),
        ..if next.iterations > earlier.iterations { next } else { earlier }
    }
}

pub(super) fn report<T: Scalar>(
    inputs: &Inputs<T>,
    plan: &Plan,
    preconditioner: Option<&dyn Operator<T>>,
    outcome: Outcome,
    failures: &[String],
    stages: Vec<Stage>,
) -> Report {
    let mut notes: Vec<String> = failures.iter().map(|failure| format!("gave up on {failure}")).collect();
    notes.extend((!plan.why.is_empty()).then(|| format!("chose {}: {}", plan.name(), plan.why)));
    notes.extend(preconditioner.into_iter().flat_map(Operator::notes));
    if outcome.projected > 0.0 {
        notes.push(format!("removed {:.1e} of b, which lay in the null space", outcome.projected));
    }
    if outcome.singular && outcome.is_delivered() {
        notes.push(
            "the matrix is singular, so x is not the only solution; its error is taken apart from the null space"
                .into(),
        );
    }
    let hierarchy = preconditioner.map_or_else(Vec::new, |m| m.hierarchy().to_vec());
    let seconds = |names: [&str; 2]| {
        stages.iter().filter(|stage| names.contains(&stage.name)).fold(0.0, |sum, stage| sum + stage.seconds)
    };
    Report {
        converged: outcome.reason == Reason::Converged,
        reason: outcome.reason,
        iterations: outcome.iterations,
        relative_residual: outcome.relative_residual,
        scaled_residual: outcome.scaled_residual,
        error_estimate: outcome.error_estimate,
        method: plan.options.method.to_string(),
        preconditioner: if inputs.custom.is_some() { "custom".into() } else { plan.options.pc.kind.to_string() },
        device: inputs.context.device().to_string(),
        ranks: inputs.context.communicator().size(),
        threads: inputs.context.threads(),
        levels: hierarchy.len(),
        setup_seconds: seconds(["choose", "setup"]),
        solve_seconds: seconds(["iterate", "verify"]),
        flops: stages.iter().map(|stage| stage.counters.flops()).sum(),
        bytes: stages.iter().map(|stage| stage.counters.bytes()).sum(),
        notes,
        options: plan.options.to_toml(),
        hierarchy,
        stages,
        history: outcome.history,
    }
}

/// Why an attempt is not the last word: its failure, or the error that it leaves.
pub(super) fn explain(plan: &Plan, outcome: &Outcome) -> Error {
    let Outcome { reason, iterations, relative_residual, scaled_residual, error_estimate, .. } = *outcome;
    if let Some(cause) = &outcome.hopeless {
        return cause.clone();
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
    } else if plan.why.is_empty() {
        message += match (reason, plan.options.method) {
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

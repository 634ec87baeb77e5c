//! What a solve did, and why it ended.

mod text;

use super::counters::Counters;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::panic::RefUnwindSafe;
use std::sync::{Arc, OnceLock};

/// Why a solve or a factorisation ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// The recomputed residual meets the tolerance, and the estimated error is small.
    #[default]
    Converged,
    /// Rounding keeps the residual above the tolerance, or the estimated error above 1%. The solution is delivered.
    PrecisionLimit,
    /// The iterations ran out.
    IterationLimit,
    /// The residual stopped falling, far above its rounding floor.
    Stagnation,
    /// The method had to divide by zero, and restarting did not help.
    Breakdown,
    /// The method needs a definite matrix.
    IndefiniteMatrix,
    /// The method needs a definite preconditioner.
    IndefinitePreconditioner,
    /// A NaN or an infinity turned up.
    NonFinite,
    /// The caller's callback asked to stop.
    Stopped,
    /// A diagonal entry or a pivot is zero.
    ZeroPivot,
    /// A diagonal entry is not stored.
    MissingDiagonal,
    /// A diagonal block has no inverse.
    SingularBlock,
    /// The matrix is singular, and b is outside its range.
    Singular,
}

impl Reason {
    pub(crate) fn is_delivered(self) -> bool {
        matches!(self, Reason::Converged | Reason::PrecisionLimit)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Reason::Converged => "solved",
            Reason::PrecisionLimit => "at the limit of precision",
            Reason::IterationLimit => "the iteration limit was reached",
            Reason::Stagnation => "the residual stopped falling",
            Reason::Breakdown => "the method broke down",
            Reason::IndefiniteMatrix => "the matrix is indefinite",
            Reason::IndefinitePreconditioner => "the preconditioner is indefinite",
            Reason::NonFinite => "a value is not finite (NaN or infinity)",
            Reason::Stopped => "stopped at the caller's request",
            Reason::ZeroPivot => "a pivot is zero",
            Reason::MissingDiagonal => "a diagonal entry is missing",
            Reason::SingularBlock => "a diagonal block is singular",
            Reason::Singular => "the matrix is singular, and there is no solution",
        })
    }
}

/// The global size of one level of a multigrid hierarchy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Level {
    pub(crate) rows: usize,
    pub(crate) entries: usize,
}

impl Level {
    /// The rows of this level's matrix.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Its stored entries.
    pub fn entries(&self) -> usize {
        self.entries
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum StageName {
    Choose,
    Setup,
    Iterate,
    Verify,
}

/// The time and work of one stage of a solve, on this rank.
#[derive(Clone, Debug, Serialize)]
pub struct Stage {
    pub(crate) name: StageName,
    pub(crate) seconds: f64,
    #[serde(flatten)]
    pub(crate) counters: Counters,
}

impl Stage {
    /// `choose`, `setup`, `iterate` or `verify`. The direct solver's first analysis is part of `choose`.
    pub fn name(&self) -> &str {
        ["choose", "setup", "iterate", "verify"][self.name as usize]
    }

    /// Wall-clock time.
    pub fn seconds(&self) -> f64 {
        self.seconds
    }

    /// Flops, bytes, messages and transfers.
    pub fn counters(&self) -> &Counters {
        &self.counters
    }
}

/// What ran, how it ended and what it cost. It prints as a summary, and serialises with the keys
/// of `krylith solve --json`.
///
/// With several right-hand sides it gives the worst outcome, residuals and error, the most iterations,
/// the history of the column that took them, and the total cost.
#[derive(Clone, Default)]
pub struct Report(Arc<Contents>);

/// The texts are formed when they are first read.
#[derive(Default)]
struct Contents {
    facts: Facts,
    notes: OnceLock<Vec<String>>,
    options: OnceLock<String>,
}

#[derive(Default)]
pub(crate) struct Facts {
    pub reason: Reason,
    pub iterations: usize,
    pub relative_residual: f64,
    pub scaled_residual: Option<f64>,
    pub error_estimate: Option<f64>,
    pub is_singular: bool,
    /// The scaled residual is then that of the normal equations.
    pub is_least_squares: bool,
    /// The share of b that was removed, since it lay in the null space.
    pub projected: f64,
    pub device: &'static str,
    pub ranks: usize,
    pub threads: usize,
    pub setup: Option<Arc<dyn Setup>>,
    pub stages: Vec<Stage>,
    pub history: Vec<f64>,
}

/// What all the reports of one set-up have in common.
pub(crate) trait Setup: Send + Sync + RefUnwindSafe {
    fn method(&self) -> &str;
    fn preconditioner(&self) -> &str;
    fn hierarchy(&self) -> &[Level];
    fn notes(&self) -> Vec<String>;
    fn options(&self) -> String;
}

impl Facts {
    fn notes(&self) -> Vec<String> {
        let mut notes = self.setup.as_deref().map(Setup::notes).unwrap_or_default();
        if self.projected > 0.0 {
            notes.push(format!("removed {:.1e} of b, which lay in the null space", self.projected));
        }
        if self.is_singular && self.reason.is_delivered() {
            let note =
                "the matrix is singular, so x is not the only solution; its error is taken apart from the null space";
            notes.push(note.into());
        }
        notes
    }
}

impl Report {
    pub(crate) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// For another solve. It keeps its storage unless that is shared.
    pub(crate) fn rewrite(&mut self) -> &mut Facts {
        if self.is_shared() {
            *self = Report::default();
        }
        let contents = Arc::get_mut(&mut self.0).expect("no other has it");
        contents.notes.take();
        contents.options.take();
        &mut contents.facts
    }

    fn setup(&self) -> Option<&dyn Setup> {
        self.0.facts.setup.as_deref()
    }

    fn seconds(&self, names: [StageName; 2]) -> f64 {
        self.stages().iter().filter(|stage| names.contains(&stage.name)).fold(0.0, |sum, stage| sum + stage.seconds)
    }

    /// Whether the recomputed residual meets the tolerance, and the estimated error is small.
    pub fn converged(&self) -> bool {
        self.reason() == Reason::Converged
    }

    /// Why the solve ended.
    pub fn reason(&self) -> Reason {
        self.0.facts.reason
    }

    /// Iterations of the method that ran last; for `direct`, solves with the factors.
    pub fn iterations(&self) -> usize {
        self.0.facts.iterations
    }

    /// ‖b − Ax‖₂ / ‖b‖₂, recomputed from the delivered x.
    pub fn relative_residual(&self) -> f64 {
        self.0.facts.relative_residual
    }

    /// The same after dividing each row by its largest entry, if that test applied. For least squares, the largest
    /// entry of Aᴴr − `damp`² x, each over the norms of its column and of b.
    pub fn scaled_residual(&self) -> Option<f64> {
        self.0.facts.scaled_residual
    }

    /// An estimate of the error of x: relative, in the maximum norm, and the worst over the fields.
    /// There is none if the error test is off, or if the iteration failed short of the tolerance.
    pub fn error_estimate(&self) -> Option<f64> {
        self.0.facts.error_estimate
    }

    /// The method that ran, in the words of [`Method`](crate::Method).
    pub fn method(&self) -> &str {
        self.setup().map_or("", Setup::method)
    }

    /// The preconditioner that ran; `custom` for the caller's own.
    pub fn preconditioner(&self) -> &str {
        self.setup().map_or("", Setup::preconditioner)
    }

    /// Where it ran: `cpu`, `cuda` or `opencl`.
    pub fn device(&self) -> &str {
        self.0.facts.device
    }

    /// The ranks that took part.
    pub fn ranks(&self) -> usize {
        self.0.facts.ranks
    }

    /// The threads of this rank.
    pub fn threads(&self) -> usize {
        self.0.facts.threads
    }

    /// Multigrid levels, or 0 without multigrid.
    pub fn levels(&self) -> usize {
        self.hierarchy().len()
    }

    /// Time to choose and to build preconditioners since the last solve, failed ones too.
    pub fn setup_seconds(&self) -> f64 {
        self.seconds([StageName::Choose, StageName::Setup])
    }

    /// Time to iterate and verify, failed attempts too.
    pub fn solve_seconds(&self) -> f64 {
        self.seconds([StageName::Iterate, StageName::Verify])
    }

    /// Floating-point operations in this rank's kernels.
    pub fn flops(&self) -> u64 {
        self.stages().iter().map(|stage| stage.counters.flops()).sum()
    }

    /// The least bytes that those kernels had to move.
    pub fn bytes(&self) -> u64 {
        self.stages().iter().map(|stage| stage.counters.bytes()).sum()
    }

    /// What was chosen and why, shifted pivots, and fallbacks.
    pub fn notes(&self) -> &[String] {
        self.0.notes.get_or_init(|| self.0.facts.notes())
    }

    /// The options that repeat this solve, as TOML.
    pub fn options(&self) -> &str {
        self.0.options.get_or_init(|| self.setup().map(Setup::options).unwrap_or_default())
    }

    /// The multigrid levels, finest first.
    pub fn hierarchy(&self) -> &[Level] {
        self.setup().map_or(&[], Setup::hierarchy)
    }

    /// Time and work by stage.
    pub fn stages(&self) -> &[Stage] {
        &self.0.facts.stages
    }

    /// The method's own estimate of the relative residual, at the start and after each iteration.
    pub fn history(&self) -> &[f64] {
        &self.0.facts.history
    }

    /// What to tell people of a solution at the limit of precision.
    pub fn warning(&self) -> Option<String> {
        (self.reason() == Reason::PrecisionLimit).then(|| {
            let (kind, residual) = match self.scaled_residual().filter(|_| self.0.facts.is_least_squares) {
                Some(normal) => ("normal equations'", normal),
                None => ("relative", self.relative_residual()),
            };
            let error =
                self.error_estimate().map_or(String::new(), |error| format!(", and an estimated error of {error:.1e}"));
            format!("the solve stopped at the limit of this precision, with a {kind} residual of {residual:.1e}{error}")
        })
    }
}

//! What a solve did, and why it ended.

use super::counters::Counters;
use serde::{Deserialize, Serialize};
use std::fmt;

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

/// The time and work of one stage of a solve, on this rank.
#[derive(Clone, Debug, Serialize)]
pub struct Stage {
    pub(crate) name: &'static str,
    pub(crate) seconds: f64,
    #[serde(flatten)]
    pub(crate) counters: Counters,
}

impl Stage {
    /// `choose`, `setup`, `iterate` or `verify`.
    pub fn name(&self) -> &str {
        self.name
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
#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    pub(crate) converged: bool,
    pub(crate) reason: Reason,
    pub(crate) iterations: usize,
    pub(crate) relative_residual: f64,
    pub(crate) scaled_residual: Option<f64>,
    pub(crate) error_estimate: Option<f64>,
    pub(crate) method: String,
    pub(crate) preconditioner: String,
    pub(crate) device: String,
    pub(crate) ranks: usize,
    pub(crate) threads: usize,
    pub(crate) levels: usize,
    pub(crate) setup_seconds: f64,
    pub(crate) solve_seconds: f64,
    pub(crate) flops: u64,
    pub(crate) bytes: u64,
    pub(crate) notes: Vec<String>,
    pub(crate) options: String,
    pub(crate) hierarchy: Vec<Level>,
    pub(crate) stages: Vec<Stage>,
    pub(crate) history: Vec<f64>,
}

macro_rules! getters {
    ($($(#[$doc:meta])* $name:ident: $type:ty,)*) => {$($(#[$doc])* pub fn $name(&self) -> $type { self.$name })*};
    (& $($(#[$doc:meta])* $name:ident: $type:ty,)*) => {$($(#[$doc])* pub fn $name(&self) -> &$type { &self.$name })*};
}

impl Report {
    getters! {
        /// Whether the recomputed residual meets the tolerance, and the estimated error is small.
        converged: bool,
        /// Why the solve ended.
        reason: Reason,
        /// Iterations of the method that ran last; for `direct`, solves with the factors.
        iterations: usize,
        /// ‖b − Ax‖₂ / ‖b‖₂, recomputed from the delivered x.
        relative_residual: f64,
        /// The same after dividing each row by its largest entry, if that test applied.
        scaled_residual: Option<f64>,
        /// An estimate of the error of x: relative, in the maximum norm, and the worst over the fields.
        /// There is none if the error test is off, or if the iteration failed short of the tolerance.
        error_estimate: Option<f64>,
        /// The ranks that took part.
        ranks: usize,
        /// The threads of this rank.
        threads: usize,
        /// Multigrid levels, or 0 without multigrid.
        levels: usize,
        /// Time to choose and to build preconditioners since the last solve, failed ones too.
        setup_seconds: f64,
        /// Time to iterate and verify, failed attempts too.
        solve_seconds: f64,
        /// Floating-point operations in this rank's kernels.
        flops: u64,
        /// The least bytes that those kernels had to move.
        bytes: u64,
    }
    getters! {&
        /// The method that ran, in the words of [`Method`](crate::Method).
        method: str,
        /// The preconditioner that ran; `custom` for the caller's own.
        preconditioner: str,
        /// Where it ran: `cpu`, `cuda` or `opencl`.
        device: str,
        /// What was chosen and why, shifted pivots, and fallbacks.
        notes: [String],
        /// The options that repeat this solve, as TOML.
        options: str,
        /// The multigrid levels, finest first.
        hierarchy: [Level],
        /// Time and work by stage.
        stages: [Stage],
        /// The method's own estimate of the relative residual, at the start and after each iteration.
        history: [f64],
    }

    /// What to tell people of a solution at the limit of precision.
    pub fn warning(&self) -> Option<String> {
        (self.reason == Reason::PrecisionLimit).then(|| {
            let residual = self.relative_residual;
            let error =
                self.error_estimate.map_or(String::new(), |error| format!(", and an estimated error of {error:.1e}"));
            format!(
                "the solve stopped at the limit of this precision, with a relative residual of {residual:.1e}{error}"
            )
        })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = |n: usize, noun: &str| format!("{n} {noun}{}", if n == 1 { "" } else { "s" });
        let delivered = matches!(self.reason, Reason::Converged | Reason::PrecisionLimit);
        let verdict = if delivered { "" } else { "not solved: " };
        writeln!(f, "{verdict}{}, after {}", self.reason, count(self.iterations, "iteration"))?;
        write!(f, "  residual  {:.2e} relative", self.relative_residual)?;
        if let Some(scaled) = self.scaled_residual {
            write!(f, ", {scaled:.2e} with scaled rows")?;
        }
        if let Some(estimate) = self.error_estimate {
            write!(f, "\n  error     {estimate:.1e} relative, estimated")?;
        }
        write!(f, "\n  solver    {}", self.method)?;
        if self.method != "direct" {
            write!(f, " + {}", self.preconditioner)?;
        }
        if self.levels > 0 {
            write!(f, " ({})", count(self.levels, "level"))?;
        }
        writeln!(f, " on {}, {} of {}", self.device, count(self.ranks, "rank"), count(self.threads, "thread"))?;
        writeln!(f, "  time      {:.3} s set-up, {:.3} s solve", self.setup_seconds, self.solve_seconds)?;
        write!(f, "  work      {:.2e} flops, {:.2e} bytes", self.flops as f64, self.bytes as f64)?;
        self.notes.iter().try_for_each(|note| write!(f, "\n  note      {note}"))
    }
}

//! What the caller asks for: the one definition of the options, for Rust, TOML, the command line, Python and C.

mod preconditioner;
mod shorthand;
mod text;
mod words;

pub use preconditioner::*;
pub use words::LeastSquaresPreconditioner;
pub use words::{Combination, FactorPrecision, Method, PreconditionerKind, SchurApproximation, SchurForm, Symmetry};

use crate::base::error::{Result, ensure};
use crate::base::scalar::Scalar;
use serde::{Deserialize, Serialize};

pub(super) const DEFAULT_RESTART: usize = 30;
pub(super) const DEFAULT_SHADOW_VECTORS: usize = 4;

/// How to solve. The fields are the keys of the TOML form.
///
/// ```
/// use krylith::{Method, Options, PreconditionerKind};
///
/// let mut options = Options::default();
/// options.method = Method::Gmres;
/// options.pc.kind = PreconditionerKind::Ilu0;
/// assert_eq!(options, Options::from_toml("method = 'gmres'\npc = 'ilu0'")?);
/// # Ok::<(), krylith::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Options {
    /// The method. One that is named is never replaced.
    pub method: Method,
    /// The tolerance on ‖b − Ax‖₂ / ‖b‖₂: by default 1e-8, or 1e-4 in single precision.
    pub rtol: Option<f64>,
    /// The tolerance on ‖b − Ax‖₂ itself; the larger of the two holds. Default 0.
    pub atol: f64,
    /// The most iterations (not restarts) for each method and right-hand side. Default 10,000.
    pub max_iters: usize,
    /// The iterations between GMRES restarts. Default 30.
    pub restart: usize,
    /// The s of IDR(s), from 1 to 64. Default 4.
    pub shadow_vectors: usize,
    /// Whether the tolerance must also hold, within a factor of 100, after each row is divided by
    /// its largest entry. Default true.
    pub scaled_test: bool,
    /// Whether the error is estimated, and the iteration goes on until that is under 100 times the
    /// tolerance. Default true.
    pub error_test: bool,
    /// Whether the residual of an initial guess must fall a hundredfold, even if it meets the tolerance.
    /// Default true.
    pub improve_guess: bool,
    /// Whether `cg` stops when it finds the matrix or the preconditioner indefinite. If not it goes on, and may yet
    /// converge. Default true.
    pub definite_test: bool,
    /// Whether the part of b that lies in the declared null space is removed. Default false.
    pub project_rhs: bool,
    /// Whether parts of the preconditioner may be held in single precision, which is linear to only seven digits.
    /// Default true.
    pub mixed_precision: bool,
    /// The matrix's symmetry, if the caller knows it.
    pub symmetry: Symmetry,
    /// The unknowns per node. By default the matrix's own; multigrid and `auto` look for one.
    pub block_size: Option<usize>,
    /// Solves rows that hold only a diagonal entry separately, and clears their columns, so that a
    /// symmetric method applies to the rest. `auto`, `amg`, `schur` and the symmetric methods set it
    /// where it is needed. Default false.
    pub decouple_fixed_rows: bool,
    /// The most memory, in MB, for the factors of the direct solver, of ILU(k) or of a fallback, and for the vectors
    /// of right-hand sides that are solved together. Default 4096.
    pub memory_budget_mb: usize,
    /// What the direct method holds its dense factors in. The answer is as accurate in either.
    pub factor_precision: FactorPrecision,
    /// Whether the direct method uses a pivot that is as small as rounding errors, as LAPACK does, and replaces only
    /// exact zeros. The factors are then those of A however nearly singular it is, as inverse iteration needs.
    /// Default false.
    pub keep_tiny_pivots: bool,
    /// On how many earlier solutions a kept solver projects each right-hand side, for a start; up to 64. By default 12
    /// where both the method and the preconditioner are chosen automatically, and else none.
    pub projection: Option<usize>,
    /// Whether the solver may move the rows of a badly ordered matrix to other ranks; the caller's vectors keep their
    /// order and layout. By default it may, except for the direct method and for preconditioners whose bits do not
    /// depend on the ranks.
    pub repartition: Option<bool>,
    /// The preconditioner. In TOML, `pc = "amg"` is short for `pc.kind = "amg"`.
    #[serde(deserialize_with = "shorthand::one")]
    pub pc: PreconditionerOptions,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            method: Method::Auto,
            rtol: None,
            atol: 0.0,
            max_iters: 10_000,
            restart: DEFAULT_RESTART,
            shadow_vectors: DEFAULT_SHADOW_VECTORS,
            scaled_test: true,
            error_test: true,
            improve_guess: true,
            definite_test: true,
            project_rhs: false,
            mixed_precision: true,
            symmetry: Symmetry::Auto,
            block_size: None,
            decouple_fixed_rows: false,
            memory_budget_mb: 4096,
            factor_precision: FactorPrecision::Auto,
            keep_tiny_pivots: false,
            projection: None,
            repartition: None,
            pc: PreconditionerOptions::default(),
        }
    }
}

pub(super) fn check_size(name: &str, size: f64) -> Result<()> {
    ensure!(size >= 0.0 && size.is_finite(), "{name} must be finite and not negative, but is {size}");
    Ok(())
}

impl Options {
    pub(crate) fn rtol_for<T: Scalar>(&self) -> f64 {
        self.rtol.unwrap_or(if T::IS_SINGLE { 1e-4 } else { 1e-8 })
    }

    pub(crate) fn memory_budget(&self) -> usize {
        self.memory_budget_mb.saturating_mul(1_000_000)
    }

    pub(crate) fn validate(&self) -> Result<()> {
        check_size("rtol", self.rtol.unwrap_or(0.0))?;
        check_size("atol", self.atol)?;
        ensure!(self.restart > 0, "restart must be at least 1");
        ensure!(
            (1..=64).contains(&self.shadow_vectors),
            "shadow_vectors must be from 1 to 64, not {}",
            self.shadow_vectors
        );
        ensure!(self.block_size != Some(0), "the block size must be at least 1");
        let projection = self.projection.unwrap_or(0);
        ensure!(projection <= 64, "projection must be at most 64, not {projection}");
        check_size("pc.damping", self.pc.damping)?;
        self.pc.check_suits(self.method)
    }
}

//! The one definition of the options, for Rust, TOML, the command line, Python and C.

use crate::base::error::{Error, Result, ensure};
use crate::base::scalar::Scalar;
use crate::methods::chebyshev::ChebyshevOptions;
use crate::methods::krylov::Krylov;
use crate::methods::threshold::IlutOptions;
use serde::{Deserialize, Serialize};

/// An enum whose variants have one lower-case word in every front end.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$meta:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$meta])* #[serde(rename = $word)] $variant,)*
        }

        impl $name {
            /// The words that it is parsed from and printed as.
            pub const NAMES: &[&str] = &[$($word),*];
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(match self { $(Self::$variant => $word,)* })
            }
        }

        impl std::str::FromStr for $name {
            type Err = Error;
            fn from_str(word: &str) -> Result<Self> {
                match word {
                    $($word => Ok(Self::$variant),)*
                    _ => Err(super::config::unknown("name", word, Self::NAMES)),
                }
            }
        }
    };
}

words! {
    /// How a system is solved.
    Method {
        /// Chosen from the matrix, with fallbacks.
        #[default]
        Auto = "auto",
        /// Conjugate gradients, for Hermitian definite matrices.
        Cg = "cg",
        /// Pipelined CG, whose one reduction an iteration overlaps the product.
        PipeCg = "pipecg",
        /// For Hermitian matrices that may be indefinite, with a definite preconditioner.
        Minres = "minres",
        /// For any matrix, in little memory.
        BiCgStab = "bicgstab",
        /// Restarted GMRES, for any matrix.
        Gmres = "gmres",
        /// Flexible GMRES, for a preconditioner that changes from one application to the next.
        Fgmres = "fgmres",
        /// IDR(s), for any matrix; sturdier than BiCGStab.
        Idr = "idr",
        /// A sparse factorisation with refinement, on one rank's CPU.
        Direct = "direct",
    }
}

words! {
    /// Which preconditioner is built.
    PreconditionerKind {
        /// Chosen from the matrix, with fallbacks.
        #[default]
        Auto = "auto",
        /// The identity.
        None = "none",
        /// The inverse of the diagonal.
        Jacobi = "jacobi",
        /// The inverses of the diagonal blocks.
        PointBlockJacobi = "pbjacobi",
        /// A polynomial in the Jacobi-scaled matrix.
        Chebyshev = "chebyshev",
        /// Incomplete LU without fill, by blocks if there is a block size.
        Ilu0 = "ilu0",
        /// Incomplete Cholesky without fill.
        Ic0 = "ic0",
        /// Threshold ILU, after scaling, matching and reordering.
        Ilut = "ilut",
        /// Algebraic multigrid.
        Amg = "amg",
        /// A block factorisation of a saddle-point matrix.
        Schur = "schur",
    }
}

words! {
    /// How a matrix relates to its transpose.
    Symmetry {
        /// Found by a test, where it matters.
        #[default]
        Auto = "auto",
        /// None.
        General = "general",
        /// A = Aᵀ. For complex scalars this is not Hermitian, and CG does not apply.
        Symmetric = "symmetric",
        /// A = Aᴴ, which for real scalars is the same as symmetric.
        Hermitian = "hermitian",
    }
}

impl Symmetry {
    pub(crate) fn is_hermitian<T: Scalar>(self) -> bool {
        self == Symmetry::Hermitian || (self == Symmetry::Symmetric && !T::IS_COMPLEX)
    }
}

impl Method {
    pub(crate) fn needs_symmetry(self) -> bool {
        matches!(self, Method::Cg | Method::PipeCg | Method::Minres)
    }

    /// Factors that plain refinement cannot mend, as with perturbed pivots, go on with flexible GMRES.
    pub(crate) fn krylov(self, restart: usize, shadows: usize) -> Krylov {
        match self {
            Method::Cg => Krylov::Cg,
            Method::PipeCg => Krylov::PipeCg,
            Method::Minres => Krylov::Minres,
            Method::BiCgStab => Krylov::BiCgStab,
            Method::Idr => Krylov::Idr { shadows },
            Method::Gmres => Krylov::Gmres { restart, flexible: false },
            Method::Fgmres | Method::Direct | Method::Auto => Krylov::Gmres { restart, flexible: true },
        }
    }
}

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
    /// Whether the part of b that lies in the declared null space is removed. Default false.
    pub project_rhs: bool,
    /// The matrix's symmetry, if the caller knows it.
    pub symmetry: Symmetry,
    /// The unknowns per node. By default the matrix's own; multigrid and `auto` look for one.
    pub block_size: Option<usize>,
    /// Solves rows that hold only a diagonal entry separately, and clears their columns, so that a
    /// symmetric method applies to the rest. `auto`, `amg`, `schur` and the symmetric methods set it
    /// where it is needed. Default false.
    pub decouple_fixed_rows: bool,
    /// The most memory, in MB, for the factors of the direct solver or of a fallback. Default 4096.
    pub memory_budget_mb: usize,
    /// The preconditioner. In TOML, `pc = "amg"` is short for `pc.kind = "amg"`.
    #[serde(deserialize_with = "super::config::table_or_kind")]
    pub pc: PreconditionerOptions,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            method: Method::Auto,
            rtol: None,
            atol: 0.0,
            max_iters: 10_000,
            restart: 30,
            shadow_vectors: 4,
            scaled_test: true,
            error_test: true,
            improve_guess: true,
            project_rhs: false,
            symmetry: Symmetry::Auto,
            block_size: None,
            decouple_fixed_rows: false,
            memory_budget_mb: 4096,
            pc: PreconditionerOptions::default(),
        }
    }
}

/// The preconditioner, and the options of each kind. Only those of the kind that is built apply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct PreconditionerOptions {
    /// The kind. One that is named is never replaced.
    pub kind: PreconditionerKind,
    /// The layers of other ranks' rows that each rank's ILU or IC also covers. Default 0.
    pub overlap: usize,
    /// For a wave equation K − k²M: builds it from the matrix plus this multiple of k²M, which the
    /// rows' sums give. The multiple is imaginary for complex scalars, unless the method needs a
    /// Hermitian matrix. `auto` sets it where it is needed. Default 0.
    pub damping: f64,
    /// For `chebyshev`.
    pub chebyshev: ChebyshevOptions,
    /// For `amg`.
    pub amg: AmgOptions,
    /// For `ilut`.
    pub ilut: IlutOptions,
    /// For `schur`.
    pub schur: SchurOptions,
}

/// The settings of algebraic multigrid.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct AmgOptions {
    /// A coupling is strong if it is at least this share, from 0 to 1, of the largest in its row.
    /// Higher values follow anisotropy more closely, with larger coarse levels. `None` chooses by level.
    pub strength: Option<f64>,
    /// The smoother's sweeps before and after each coarse correction, from 1 to 8. `None` leaves the choice to Krylith.
    pub sweeps: Option<usize>,
    /// A level of at most this many rows, from 1 to 2000, is inverted.
    pub coarse_rows: usize,
    /// Whether to store the hierarchy in single precision where that does no harm.
    pub single_precision: bool,
}

impl Default for AmgOptions {
    fn default() -> Self {
        AmgOptions { strength: None, sweeps: None, coarse_rows: 200, single_precision: true }
    }
}

/// The solvers inside the saddle-point preconditioner. Each is chosen from its block by default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SchurOptions {
    /// For the block of the primary unknowns, such as velocities.
    pub primary: Option<Box<InnerOptions>>,
    /// For the Schur complement. Its preconditioner is built from a sparse approximation.
    pub complement: Option<Box<InnerOptions>>,
}

/// A rough solve inside a preconditioner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct InnerOptions {
    /// The method; by default the preconditioner is applied once.
    pub method: Option<Method>,
    /// Where the method stops. Default 0.01.
    pub rtol: f64,
    /// The most iterations of the method. Default 20.
    pub max_iters: usize,
    /// Its preconditioner.
    #[serde(deserialize_with = "super::config::table_or_kind")]
    pub pc: PreconditionerOptions,
}

impl Default for InnerOptions {
    fn default() -> Self {
        InnerOptions { method: None, rtol: 0.01, max_iters: 20, pc: PreconditionerOptions::default() }
    }
}

impl Options {
    pub(crate) fn rtol_for<T: Scalar>(&self) -> f64 {
        self.rtol.unwrap_or(if T::IS_SINGLE { 1e-4 } else { 1e-8 })
    }

    pub(crate) fn memory_budget(&self) -> usize {
        self.memory_budget_mb.saturating_mul(1_000_000)
    }

    pub(crate) fn validate(&self) -> Result<()> {
        for (name, tolerance) in
            [("rtol", self.rtol.unwrap_or(0.0)), ("atol", self.atol), ("pc.damping", self.pc.damping)]
        {
            ensure!(
                tolerance >= 0.0 && tolerance.is_finite(),
                "{name} must be finite and not negative, but is {tolerance}"
            );
        }
        ensure!(self.restart > 0, "restart must be at least 1");
        ensure!(
            (1..=64).contains(&self.shadow_vectors),
            "shadow_vectors must be from 1 to 64, not {}",
            self.shadow_vectors
        );
        ensure!(self.block_size != Some(0), "the block size must be at least 1");
        let unpreconditioned = matches!(self.pc.kind, PreconditionerKind::Auto | PreconditionerKind::None);
        ensure!(
            self.method != Method::Direct || unpreconditioned,
            "the direct method takes no preconditioner, but `{}` was named",
            self.pc.kind
        );
        Ok(())
    }
}

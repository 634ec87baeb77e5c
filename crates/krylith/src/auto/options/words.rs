//! The options that are one of a few words.

use crate::base::error::{Error, Result, invalid};
use crate::base::scalar::Scalar;
use crate::methods::krylov::Krylov;
use serde::{Deserialize, Serialize};

/// The error for a word that is none of the known ones, with the nearest of them.
pub(super) fn unknown(what: &str, word: &str, known: &[&str]) -> Error {
    let likeness = |name: &&&str| (1e6 * strsim::jaro_winkler(&word.to_lowercase(), name)) as u64;
    let nearest = known.iter().max_by_key(likeness).map_or(String::new(), |name| format!("; did you mean `{name}`?"));
    invalid!("unknown {what} `{word}`{nearest} (known: {})", known.join(", "))
}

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

            pub(crate) fn word(self) -> &'static str {
                Self::NAMES[self as usize]
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.word())
            }
        }

        impl std::str::FromStr for $name {
            type Err = Error;
            fn from_str(word: &str) -> Result<Self> {
                match word {
                    $($word => Ok(Self::$variant),)*
                    _ => Err(unknown("name", word, Self::NAMES)),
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
        /// Conjugate orthogonal CG, for complex symmetric matrices and preconditioners.
        Cocg = "cocg",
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
        /// Incomplete LU with levels of fill.
        Iluk = "iluk",
        /// Incomplete Cholesky without fill.
        Ic0 = "ic0",
        /// Threshold ILU, after scaling, matching and reordering.
        Ilut = "ilut",
        /// Algebraic multigrid.
        Amg = "amg",
        /// A block factorisation of a saddle-point matrix.
        Schur = "schur",
        /// Multigrid on the pressure, and then block ILU: for cells with one elliptic unknown among others.
        Cpr = "cpr",
        /// Auxiliary spaces for curl curl on edge elements. It needs the gradient and the vertices' coordinates.
        Ams = "ams",
        /// A forward sweep of Gauss-Seidel, or of SOR.
        GaussSeidel = "gauss_seidel",
        /// A forward and a backward sweep.
        Ssor = "ssor",
        /// The direct solver's factors, without refinement.
        Direct = "direct",
        /// Additive Schwarz, with any solver on the subdomains.
        Schwarz = "schwarz",
        /// Solvers applied in turn.
        Stages = "stages",
        /// A solver for each field.
        Split = "split",
        /// A few iterations of a method.
        Solver = "solver",
        /// The caller's own, from [`SolverBuilder::preconditioner`](crate::ScopedBuilder::preconditioner).
        Custom = "custom",
    }
}

words! {
    /// How several solvers make one preconditioner.
    Combination {
        /// Each corrects the residual that those before it left.
        #[default]
        Multiplicative = "multiplicative",
        /// All get the same residual, and their corrections are added.
        Additive = "additive",
        /// Multiplicative there and back, which keeps symmetry.
        Symmetric = "symmetric",
        /// Each field of a split is eliminated from those after it.
        Schur = "schur",
    }
}

words! {
    /// Which factors of A = [F G; D C] = L diag(F, S) U a Schur preconditioner inverts.
    SchurForm {
        /// [F G; 0 S]
        #[default]
        Upper = "upper",
        /// [F 0; D S]
        Lower = "lower",
        /// All three, with two solves with F.
        Full = "full",
        /// [F 0; 0 −S], which is definite for MINRES.
        Diagonal = "diagonal",
    }
}

words! {
    /// What a Schur preconditioner takes for the complement S = C − D F⁻¹ G.
    SchurApproximation {
        /// Chosen from the blocks, unless the complement's solver is given; then `product`.
        #[default]
        Auto = "auto",
        /// C − D diag(F)⁻¹ G, which suits Darcy flow.
        Product = "product",
        /// The diagonal of that, which is like the pressure's mass matrix over the viscosity, and suits Stokes flow.
        Diagonal = "diagonal",
        /// The least-squares commutator, with two solves with the product. It suits flow with convection.
        Commutator = "commutator",
    }
}

words! {
    /// The precision of the direct method's factors.
    FactorPrecision {
        /// Single where that is faster or alone fits the memory budget, and double for many solves.
        #[default]
        Auto = "auto",
        /// Half the memory, and several substitutions for each solve. It fails if the condition number is past 10⁷ or so.
        Single = "single",
        /// One substitution for each solve, and the same bits for each from the first on.
        Double = "double",
    }
}

words! {
    /// What preconditions the normal equations of a least-squares problem.
    LeastSquaresPreconditioner {
        /// Chosen from the matrix, with fallbacks.
        #[default]
        Auto = "auto",
        /// The norms of the columns. It needs no more memory than the matrix and its adjoint.
        Jacobi = "jacobi",
        /// Algebraic multigrid, for differences on meshes and graphs.
        Amg = "amg",
        /// The direct solver's factors, for condition numbers up to 10⁷ or so.
        Cholesky = "cholesky",
        /// The triangle of a QR factorisation, for full rank and condition numbers up to 10¹³. It takes one thread.
        Qr = "qr",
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
    /// Whether the matrix and the preconditioner must be Hermitian.
    pub(crate) fn needs_symmetry(self) -> bool {
        matches!(self, Method::Cg | Method::PipeCg | Method::Minres)
    }

    /// The same, or complex symmetry.
    pub(crate) fn needs_any_symmetry(self) -> bool {
        self.needs_symmetry() || self == Method::Cocg
    }

    /// Factors that plain refinement cannot mend, as with perturbed pivots, go on with flexible GMRES.
    pub(crate) fn krylov(self, restart: usize, shadows: usize) -> Krylov {
        match self {
            Method::Cg => Krylov::Cg,
            Method::Cocg => Krylov::Cocg,
            Method::PipeCg => Krylov::PipeCg,
            Method::Minres => Krylov::Minres,
            Method::BiCgStab => Krylov::BiCgStab,
            Method::Idr => Krylov::Idr { shadows },
            Method::Gmres => Krylov::Gmres { restart, flexible: false },
            Method::Fgmres | Method::Direct | Method::Auto => Krylov::Gmres { restart, flexible: true },
        }
    }
}

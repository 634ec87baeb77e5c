//! The options of each kind of preconditioner. Some hold inner solvers, so they make a tree.

use super::shorthand;
use super::words::{Combination, Method, PreconditionerKind, SchurApproximation, SchurForm};
use crate::base::error::{Result, ensure};
use crate::methods::chebyshev::ChebyshevOptions;
use crate::methods::threshold::IlutOptions;
use serde::{Deserialize, Serialize};

/// The preconditioner, and the options of each kind. Only those of the kind that is built apply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct PreconditionerOptions {
    /// The kind. One that is named is never replaced.
    pub kind: PreconditionerKind,
    /// The layers of neighbouring rows that each subdomain also covers: one of `schwarz`, or a rank's rows for ILU, IC
    /// and SOR. Default 0.
    pub overlap: usize,
    /// For a wave equation K − k²M: builds it from the matrix plus this multiple of k²M, which the
    /// rows' sums give. The multiple is imaginary for complex scalars, unless the method needs a
    /// Hermitian matrix. `auto` sets it where it is needed. Default 0.
    pub damping: f64,
    /// Builds it from the matrix without stray zeros, in the order of its nodes, and in the signs and units that
    /// multigrid expects. `auto` sets it where it is needed. Default false.
    pub standardise: bool,
    /// Builds it from the matrix without its few dense rows and columns, and eliminates those exactly. `auto` sets it
    /// where it is needed. Default false.
    pub border: bool,
    /// For `chebyshev`.
    pub chebyshev: ChebyshevOptions,
    /// For `gauss_seidel` and `ssor`.
    pub sor: SorOptions,
    /// For `amg`.
    pub amg: AmgOptions,
    /// For `cpr`.
    pub cpr: CprOptions,
    /// For `ilu0`, `iluk`, and the second stage of `cpr`.
    pub ilu: IluOptions,
    /// For `iluk`.
    pub iluk: IlukOptions,
    /// For `ilut`.
    pub ilut: IlutOptions,
    /// For `schur`; its `form` is also that of a split by Schur complements.
    pub schur: SchurOptions,
    /// For `schwarz`.
    pub schwarz: SchwarzOptions,
    /// For `stages`.
    pub stages: CompositeOptions,
    /// For `split`.
    pub split: CompositeOptions,
    /// For `solver`.
    #[serde(deserialize_with = "shorthand::optional")]
    pub solver: Option<Box<InnerOptions>>,
}

/// A solver inside a preconditioner. In TOML, `"ilu0"` is short for `{ pc = "ilu0" }`.
///
/// ```
/// use krylith::{InnerOptions, Method, Options, PreconditionerKind};
///
/// let mut five_steps = InnerOptions::from(PreconditionerKind::Jacobi);
/// five_steps.method = Some(Method::Cg);
/// five_steps.max_iters = 5;
/// let mut options = Options::default();
/// options.pc.kind = PreconditionerKind::Amg;
/// options.pc.amg.coarse = Some(Box::new(five_steps));
/// let text = "pc = { kind = 'amg', amg.coarse = { method = 'cg', max_iters = 5, pc = 'jacobi' } }";
/// assert_eq!(options, Options::from_toml(text)?);
/// # Ok::<(), krylith::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct InnerOptions {
    /// The method; by default the preconditioner is applied once.
    pub method: Option<Method>,
    /// Where the method stops; with 0 it takes all its iterations. Default 0.01.
    pub rtol: f64,
    /// The most iterations of the method. Default 20.
    pub max_iters: usize,
    /// In `stages`, `split` and `schur`: the labels of the unknowns that it solves for.
    pub fields: Option<Vec<u32>>,
    /// Its preconditioner.
    #[serde(deserialize_with = "shorthand::one")]
    pub pc: PreconditionerOptions,
}

/// The settings of Gauss-Seidel and SSOR.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SorOptions {
    /// The relaxation factor, between 0 and 2. Default 1.
    pub omega: f64,
    /// The sweeps of each application, from 1 to 1000. Default 1.
    pub sweeps: usize,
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
    /// A level of at most this many rows is the last: up to 2000, or any number with a `coarse` solver. Default 200.
    pub coarse_rows: usize,
    /// Whether to store the hierarchy in single precision where that does no harm, and no solver is given.
    pub single_precision: bool,
    /// The smoother on each level, instead of Chebyshev's.
    #[serde(deserialize_with = "shorthand::optional")]
    pub smoother: Option<Box<InnerOptions>>,
    /// The solver on the last level, instead of a dense inverse.
    #[serde(deserialize_with = "shorthand::optional")]
    pub coarse: Option<Box<InnerOptions>>,
}

/// Options of the incomplete LU factorisations by levels of fill.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct IluOptions {
    /// Forms and applies the factors in single precision, whose range the matrix must fit. `auto` sets it where it is
    /// safe and faster. Default false.
    pub single_precision: bool,
}

/// The settings of the pressure-first preconditioner.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct CprOptions {
    /// The pressure's place within a block, from 0. By default that of the unknown that is most nearly elliptic.
    pub pressure: Option<usize>,
}

/// The settings of ILU(k).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct IlukOptions {
    /// The highest level of fill that is kept, up to 1000. Default 1.
    pub level: u32,
}

/// The settings of the saddle-point preconditioner. Each solver is chosen from its block by default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SchurOptions {
    /// The factors that are inverted.
    pub form: SchurForm,
    /// What stands for the Schur complement.
    pub approximation: SchurApproximation,
    /// For the block of the primary unknowns, such as velocities.
    #[serde(deserialize_with = "shorthand::optional")]
    pub primary: Option<Box<InnerOptions>>,
    /// For the Schur complement. Its preconditioner is built from a sparse approximation.
    #[serde(deserialize_with = "shorthand::optional")]
    pub complement: Option<Box<InnerOptions>>,
}

/// The settings of additive Schwarz.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SchwarzOptions {
    /// The runs that each rank's rows are cut into, from 1 to 4096. Default 1.
    pub subdomains: usize,
    /// The solver on each; by default ILU(0), or IC(0) under a symmetric method.
    #[serde(deserialize_with = "shorthand::optional")]
    pub solver: Option<Box<InnerOptions>>,
}

/// The solvers of `stages` or of `split`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct CompositeOptions {
    /// How they are combined.
    pub combination: Combination,
    /// In their order. One without `fields` gets the whole system in `stages`, and the lowest label that is left in `split`.
    #[serde(deserialize_with = "shorthand::list")]
    pub solvers: Vec<InnerOptions>,
}

impl PreconditionerOptions {
    /// Those of its own kind.
    pub(crate) fn inner_solvers(&self) -> impl Iterator<Item = &InnerOptions> {
        let (single, list): ([&Option<Box<InnerOptions>>; 2], &[InnerOptions]) = match self.kind {
            PreconditionerKind::Amg => ([&self.amg.smoother, &self.amg.coarse], &[]),
            PreconditionerKind::Schur => ([&self.schur.primary, &self.schur.complement], &[]),
            PreconditionerKind::Schwarz => ([&self.schwarz.solver, &None], &[]),
            PreconditionerKind::Solver => ([&self.solver, &None], &[]),
            PreconditionerKind::Stages => ([&None, &None], &self.stages.solvers),
            PreconditionerKind::Split => ([&None, &None], &self.split.solvers),
            _ => ([&None, &None], &[]),
        };
        single.into_iter().filter_map(Option::as_deref).chain(list)
    }

    /// How many nodes of the tree have one of these kinds.
    pub(crate) fn count(&self, kinds: &[PreconditionerKind]) -> usize {
        usize::from(kinds.contains(&self.kind)) + self.inner_solvers().map(|inner| inner.pc.count(kinds)).sum::<usize>()
    }

    pub(crate) fn names_fields(&self) -> bool {
        self.inner_solvers().any(|inner| inner.fields.is_some() || inner.pc.names_fields())
    }

    pub(crate) fn check_suits(&self, method: Method) -> Result<()> {
        use PreconditionerKind::{Auto, Direct, None};
        let suits = method != Method::Direct || matches!(self.kind, Auto | None | Direct);
        ensure!(suits, "the direct method takes no preconditioner, but `{}` was named", self.kind);
        Ok(())
    }
}

impl From<PreconditionerKind> for PreconditionerOptions {
    fn from(kind: PreconditionerKind) -> Self {
        PreconditionerOptions { kind, ..Self::default() }
    }
}

impl From<PreconditionerOptions> for InnerOptions {
    fn from(pc: PreconditionerOptions) -> Self {
        InnerOptions { method: None, rtol: 0.01, max_iters: 20, fields: None, pc }
    }
}

impl From<PreconditionerKind> for InnerOptions {
    fn from(kind: PreconditionerKind) -> Self {
        PreconditionerOptions::from(kind).into()
    }
}

impl Default for InnerOptions {
    fn default() -> Self {
        PreconditionerKind::Auto.into()
    }
}

impl Default for SorOptions {
    fn default() -> Self {
        SorOptions { omega: 1.0, sweeps: 1 }
    }
}

impl Default for AmgOptions {
    fn default() -> Self {
        AmgOptions {
            strength: None,
            sweeps: None,
            coarse_rows: 200,
            single_precision: true,
            smoother: None,
            coarse: None,
        }
    }
}

impl Default for IlukOptions {
    fn default() -> Self {
        IlukOptions { level: 1 }
    }
}

impl Default for SchwarzOptions {
    fn default() -> Self {
        SchwarzOptions { subdomains: 1, solver: None }
    }
}

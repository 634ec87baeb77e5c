//! A preconditioner's options, resolved into the tree of nodes that will be built.

use super::options::{
    Combination, DEFAULT_SHADOW_VECTORS, InnerOptions, Method, PreconditionerKind as Kind, PreconditionerOptions,
    SchurApproximation, SchurForm, Symmetry, check_size,
};
use super::own::Custom;
use crate::base::error::{Result, ensure, invalid};
use crate::base::scalar::Scalar;
use crate::methods::chebyshev::ChebyshevOptions;
use crate::methods::damping::Damping;
use crate::methods::direct::{self, Precision, Watcher};
use crate::methods::krylov::nested::InnerRule;
use crate::methods::schur::Triangles;
use crate::methods::schwarz::Decomposition;
use crate::methods::stages::Schedule;
use crate::methods::standard::Licence;
use crate::methods::threshold::IlutOptions;

const MOST_SWEEPS: usize = 1000;
const MOST_LEVEL: u32 = 1000;
const MOST_SUBDOMAINS: usize = 4096;

#[derive(Clone)]
pub(super) enum Spec<T: Scalar> {
    Identity,
    Custom(Custom<T>),
    Jacobi {
        definite: bool,
    },
    PointBlockJacobi,
    Chebyshev(ChebyshevOptions),
    Sor {
        omega: f64,
        symmetric: bool,
    },
    Direct(direct::Settings),
    /// On each rank's rows and their overlap.
    Incomplete(Factorisation, Decomposition),
    /// The same in single precision.
    Rounded(Factorisation, Decomposition),
    Schwarz(Decomposition, Box<Spec<T>>),
    Multigrid(Box<MultigridSpec<T>>),
    Damped(Damping, Box<Spec<T>>),
    Iteration(InnerRule, Box<Spec<T>>),
    Stages(Schedule, Vec<OnFields<T>>),
    Split(Box<SplitSpec<T>>),
    Schur(Triangles, SchurApproximation, Box<[OnFields<T>; 2]>),
    Standard(Licence, Box<Spec<T>>),
    /// The solvers for the interior and for the border's complement.
    Bordered(Box<[Spec<T>; 2]>),
    /// The pressure's place in a block, and the solvers for it and for the whole.
    PressureFirst(Option<usize>, Box<[Spec<T>; 2]>),
    /// The smoother, and the solver in each auxiliary space.
    Maxwell(Box<[Spec<T>; 2]>),
    /// An inner `auto`, which is chosen once its matrix exists.
    Open(Box<Open<T>>),
}

#[derive(Clone)]
pub(super) enum Factorisation {
    Lu { level: u32, most_bytes: usize },
    Cholesky,
    Threshold(IlutOptions),
}

#[derive(Clone)]
pub(super) struct MultigridSpec<T: Scalar> {
    pub strength: Option<f64>,
    pub sweeps: Option<usize>,
    pub coarse_rows: usize,
    pub single_precision: bool,
    /// `Auto` is found from the matrix.
    pub symmetry: Symmetry,
    pub finds_block_size: bool,
    /// Whether it looks for nodes of unlike sizes.
    pub finds_nodes: bool,
    pub smoother: Option<LevelSpec<T>>,
    pub coarse: Option<LevelSpec<T>>,
}

/// The solver on one of multigrid's levels.
#[derive(Clone)]
pub(super) struct LevelSpec<T: Scalar> {
    pub solver: Spec<T>,
    /// Replaces one that goes by the caller's labels, on the coarse levels, which have none.
    pub without_labels: Option<Spec<T>>,
}

/// A solver, and the labels of its unknowns if they are named.
#[derive(Clone)]
pub(super) struct OnFields<T: Scalar> {
    pub fields: Option<Vec<u32>>,
    pub solver: Spec<T>,
}

#[derive(Clone)]
pub(super) struct SplitSpec<T: Scalar> {
    /// `None` is by Schur complements, with the `triangles`.
    pub schedule: Option<Schedule>,
    pub triangles: Triangles,
    pub solvers: Vec<OnFields<T>>,
    /// For each field that is left over.
    pub otherwise: Spec<T>,
}

#[derive(Clone)]
pub(super) struct Open<T: Scalar> {
    options: PreconditionerOptions,
    pub site: Site<T>,
}

impl<T: Scalar> Open<T> {
    /// The `damping` applies unless the caller has set one.
    pub fn close(&self, kind: Kind, damping: f64) -> Result<Spec<T>> {
        let damping = if self.options.damping == 0.0 { damping } else { self.options.damping };
        self.site.resolve(&PreconditionerOptions { kind, damping, ..self.options.clone() })
    }
}

/// What a node inherits from those above it.
#[derive(Clone)]
pub(super) struct Site<T: Scalar> {
    /// The method that applies it.
    pub method: Method,
    /// That of its matrix, if it is known.
    pub symmetry: Symmetry,
    pub is_root: bool,
    pub may_round: bool,
    pub memory_budget: usize,
    pub watcher: Option<Watcher>,
    /// The caller's own preconditioner, if it may stand here.
    pub custom: Option<Custom<T>>,
}

impl<T: Scalar> Site<T> {
    pub fn resolve(&self, options: &PreconditionerOptions) -> Result<Spec<T>> {
        check_size("pc.damping", options.damping)?;
        if options.kind == Kind::Auto {
            return Ok(Spec::Open(Box::new(Open { options: options.clone(), site: self.clone() })));
        }
        let transformed = Site { symmetry: Symmetry::Auto, is_root: false, custom: None, ..self.clone() };
        if options.border {
            let interior = transformed.resolve(&PreconditionerOptions { border: false, ..options.clone() })?;
            let border = Site { memory_budget: usize::MAX, ..self.clone() }.direct();
            return Ok(Spec::Bordered(Box::new([interior, border])));
        }
        if options.standardise {
            let licence = match options.kind {
                _ if self.method.needs_any_symmetry() => Licence::Symmetric,
                Kind::Jacobi | Kind::PointBlockJacobi | Kind::Ilu0 | Kind::Iluk => Licence::RowOrder,
                _ => Licence::Units,
            };
            let inner = transformed.resolve(&PreconditionerOptions { standardise: false, ..options.clone() })?;
            return Ok(Spec::Standard(licence, Box::new(inner)));
        }
        if options.damping == 0.0 || matches!(options.kind, Kind::None | Kind::Custom) {
            return self.undamped(options);
        }
        let damping = Damping { strength: options.damping, imaginary: T::IS_COMPLEX && !self.method.needs_symmetry() };
        let loses_symmetry = damping.imaginary && self.symmetry == Symmetry::Hermitian;
        let site = Site { symmetry: if loses_symmetry { Symmetry::Auto } else { self.symmetry }, ..self.clone() };
        Ok(Spec::Damped(damping, Box::new(site.undamped(options)?)))
    }

    /// Factors within a preconditioner are used many times, which repays double precision.
    fn direct(&self) -> Spec<T> {
        Spec::Direct(direct::Settings {
            most_bytes: self.memory_budget as f64,
            most_flops: f64::INFINITY,
            precision: Precision::Double,
            keeps_tiny_pivots: false,
            watcher: self.watcher.clone(),
        })
    }

    fn undamped(&self, options: &PreconditionerOptions) -> Result<Spec<T>> {
        let symmetric = self.method.needs_symmetry();
        let by_rank = Decomposition { subdomains: 1, overlap: options.overlap, symmetric };
        let rounds = options.ilu.single_precision && self.may_round && !T::IS_SINGLE;
        let incomplete = if rounds { Spec::Rounded } else { Spec::Incomplete };
        let lu = |level| incomplete(Factorisation::Lu { level, most_bytes: self.memory_budget }, by_rank);
        Ok(match options.kind {
            Kind::None | Kind::Auto => Spec::Identity,
            Kind::Custom => Spec::Custom(self.custom.clone().ok_or_else(|| {
                invalid!("`custom` needs the caller's own preconditioner, and cannot stand within `amg` or `schwarz`")
            })?),
            Kind::Jacobi => Spec::Jacobi { definite: self.method == Method::Minres },
            Kind::PointBlockJacobi => Spec::PointBlockJacobi,
            Kind::Chebyshev => Spec::Chebyshev(options.chebyshev.clone()),
            Kind::Direct => self.direct(),
            Kind::Ilu0 => lu(0),
            Kind::Iluk => {
                let level = options.iluk.level;
                ensure!(level <= MOST_LEVEL, "iluk.level must be at most {MOST_LEVEL}, not {level}");
                lu(level)
            }
            Kind::Ic0 => Spec::Incomplete(Factorisation::Cholesky, by_rank),
            Kind::Ilut => Spec::Incomplete(Factorisation::Threshold(options.ilut.clone()), by_rank),
            Kind::GaussSeidel | Kind::Ssor => sor(options, by_rank)?,
            Kind::Schwarz => {
                let subdomains = options.schwarz.subdomains;
                ensure!(
                    (1..=MOST_SUBDOMAINS).contains(&subdomains),
                    "schwarz.subdomains must be from 1 to {MOST_SUBDOMAINS}, not {subdomains}"
                );
                let by_default = if symmetric { Kind::Ic0 } else { Kind::Ilu0 };
                let solver = self.for_own_matrices().whole(&given(&options.schwarz.solver), by_default)?;
                Spec::Schwarz(Decomposition { subdomains, ..by_rank }, Box::new(solver))
            }
            Kind::Amg => Spec::Multigrid(Box::new(self.multigrid(options)?)),
            Kind::Cpr => Spec::PressureFirst(
                options.cpr.pressure,
                Box::new([
                    Spec::Standard(Licence::Units, Box::new(self.scalar_multigrid(options, Symmetry::General)?)),
                    lu(0),
                ]),
            ),
            Kind::Ams => {
                let smoother = Spec::Chebyshev(ChebyshevOptions { degree: 2, ..options.chebyshev.clone() });
                Spec::Maxwell(Box::new([smoother, self.scalar_multigrid(options, self.symmetry)?]))
            }
            Kind::Solver => self.whole(&given(&options.solver), Kind::Auto)?,
            Kind::Stages => {
                ensure!(!options.stages.solvers.is_empty(), "`stages` needs at least one of stages.solvers");
                let schedule = schedule(options.stages.combination);
                let schedule =
                    schedule.ok_or_else(|| invalid!("only a split can be combined by `schur`, and stages cannot"))?;
                Spec::Stages(schedule, self.each_on_fields(&options.stages.solvers)?)
            }
            Kind::Split => {
                let schedule = schedule(options.split.combination);
                let site = if schedule.is_none() { self.for_schur() } else { self.clone() };
                Spec::Split(Box::new(SplitSpec {
                    schedule,
                    triangles: triangles(options.schur.form),
                    solvers: site.each_on_fields(&options.split.solvers)?,
                    otherwise: site.inner(&InnerOptions::default(), Kind::Auto)?,
                }))
            }
            Kind::Schur => {
                let site = self.for_schur();
                let mut complement = given(&options.schur.complement);
                // Its matrix only stands in for S, so the factors of that are refined.
                if complement.method == Some(Method::Direct) {
                    complement.pc.check_suits(Method::Direct)?;
                    complement.method = Some(Method::Fgmres);
                    complement.pc = Kind::Direct.into();
                }
                let sides = [site.on_fields(&given(&options.schur.primary))?, site.on_fields(&complement)?];
                let approximation = match options.schur.approximation {
                    SchurApproximation::Auto if options.schur.complement.is_some() => SchurApproximation::Product,
                    named => named,
                };
                Spec::Schur(triangles(options.schur.form), approximation, Box::new(sides))
            }
        })
    }

    fn multigrid(&self, options: &PreconditionerOptions) -> Result<MultigridSpec<T>> {
        let amg = &options.amg;
        let site = self.for_own_matrices();
        let level = |inner: &InnerOptions, by_default: Kind| {
            let solver = site.whole(inner, if inner.method.is_some() { Kind::PointBlockJacobi } else { by_default })?;
            let has_fields = inner.pc.count(&[Kind::Split, Kind::Schur]) > 0 || inner.pc.names_fields();
            let without_labels = has_fields.then(|| site.whole(&InnerOptions::default(), by_default)).transpose()?;
            Result::<_>::Ok(LevelSpec { solver, without_labels })
        };
        Ok(MultigridSpec {
            strength: amg.strength,
            sweeps: amg.sweeps,
            coarse_rows: amg.coarse_rows,
            single_precision: amg.single_precision && self.may_round,
            symmetry: if self.method.needs_symmetry() { Symmetry::Hermitian } else { self.symmetry },
            finds_block_size: !self.is_root,
            finds_nodes: amg.smoother.is_none(),
            smoother: amg.smoother.as_deref().map(|inner| level(inner, Kind::Chebyshev)).transpose()?,
            coarse: amg.coarse.as_deref().map(|inner| level(inner, Kind::Direct)).transpose()?,
        })
    }

    /// Multigrid for a scalar problem that a preconditioner has derived.
    fn scalar_multigrid(&self, options: &PreconditionerOptions, symmetry: Symmetry) -> Result<Spec<T>> {
        let spec = Site { symmetry, ..self.clone() }.multigrid(options)?;
        Ok(Spec::Multigrid(Box::new(MultigridSpec { finds_block_size: false, finds_nodes: false, ..spec })))
    }

    /// For levels and subdomains, of which the caller knows nothing.
    fn for_own_matrices(&self) -> Self {
        Site { custom: None, ..self.clone() }
    }

    /// The blocks of a Schur factorisation keep their signs, even under MINRES.
    fn for_schur(&self) -> Self {
        Site { method: if self.method == Method::Minres { Method::Cg } else { self.method }, ..self.clone() }
    }

    /// `by_default` is what `auto` means here; `Auto` leaves that to the matrix.
    fn inner(&self, inner: &InnerOptions, by_default: Kind) -> Result<Spec<T>> {
        let InnerOptions { method, rtol, max_iters, ref pc, .. } = *inner;
        ensure!(
            (0.0..1.0).contains(&rtol) && max_iters > 0,
            "an inner solver needs an rtol from 0 to below 1, and max_iters of at least 1"
        );
        let site =
            Site { method: method.unwrap_or(self.method), symmetry: Symmetry::Auto, is_root: false, ..self.clone() };
        if method == Some(Method::Direct) {
            pc.check_suits(Method::Direct)?;
            return Ok(site.direct());
        }
        let kind = if pc.kind == Kind::Auto { by_default } else { pc.kind };
        let preconditioner = site.resolve(&PreconditionerOptions { kind, ..pc.clone() })?;
        let Some(method) = method else { return Ok(preconditioner) };
        let rule = InnerRule { method: method.krylov(max_iters, DEFAULT_SHADOW_VECTORS), rtol, max_iters };
        Ok(Spec::Iteration(rule, Box::new(preconditioner)))
    }

    fn whole(&self, inner: &InnerOptions, by_default: Kind) -> Result<Spec<T>> {
        ensure!(inner.fields.is_none(), "only the solvers of `stages`, `split` and `schur` can have `fields`");
        self.inner(inner, by_default)
    }

    fn on_fields(&self, inner: &InnerOptions) -> Result<OnFields<T>> {
        ensure!(inner.fields.as_ref().is_none_or(|labels| !labels.is_empty()), "`fields` must name at least one label");
        Ok(OnFields { fields: inner.fields.clone(), solver: self.inner(inner, Kind::Auto)? })
    }

    fn each_on_fields(&self, solvers: &[InnerOptions]) -> Result<Vec<OnFields<T>>> {
        solvers.iter().map(|inner| self.on_fields(inner)).collect()
    }
}

fn given(inner: &Option<Box<InnerOptions>>) -> InnerOptions {
    inner.as_deref().cloned().unwrap_or_default()
}

/// Each rank sweeps over its own rows. Between sweeps the residual is that of the whole matrix.
fn sor<T: Scalar>(options: &PreconditionerOptions, by_rank: Decomposition) -> Result<Spec<T>> {
    let omega = options.sor.omega;
    let sweeps = options.sor.sweeps;
    ensure!(omega > 0.0 && omega < 2.0, "sor.omega must be between 0 and 2, not {omega}");
    ensure!((1..=MOST_SWEEPS).contains(&sweeps), "sor.sweeps must be from 1 to {MOST_SWEEPS}, not {sweeps}");
    let solver = Spec::Schwarz(by_rank, Box::new(Spec::Sor { omega, symmetric: options.kind == Kind::Ssor }));
    Ok(match sweeps {
        1 => solver,
        _ => Spec::Stages(Schedule::Multiplicative { sweeps }, vec![OnFields { fields: None, solver }]),
    })
}

fn schedule(combination: Combination) -> Option<Schedule> {
    match combination {
        Combination::Additive => Some(Schedule::Additive),
        Combination::Multiplicative => Some(Schedule::Multiplicative { sweeps: 1 }),
        Combination::Symmetric => Some(Schedule::Symmetric),
        Combination::Schur => None,
    }
}

fn triangles(form: SchurForm) -> Triangles {
    Triangles {
        lower: matches!(form, SchurForm::Lower | SchurForm::Full),
        upper: matches!(form, SchurForm::Upper | SchurForm::Full),
    }
}

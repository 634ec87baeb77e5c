//! Collects the plans that the rules propose, as far as the caller has left them open.

use super::study::{Core, Study};
use crate::auto::options::{Method, PreconditionerKind as Pc, Symmetry};
use crate::auto::plan::{Origin, Plan, Scheme, Standing, Traits, Why};
use crate::base::scalar::Scalar;

/// What the caller has settled.
#[derive(Clone, Copy)]
pub(super) struct Request {
    pub asked: Scheme,
    /// Whether the named preconditioner may be nonsymmetric or vary.
    pub is_composed: bool,
    pub memory_budget: usize,
    pub has_fields: bool,
    /// Near-null vectors, or coordinates to make them from.
    pub has_near_null: bool,
    pub has_gradient: bool,
}

pub(super) struct List<'a> {
    request: Request,
    study: &'a Study,
    symmetry: Symmetry,
    is_hermitian: bool,
    traits: Traits,
    /// What is said of the matrix where the caller has named the preconditioner.
    kind: &'static str,
    plans: Vec<Plan>,
}

/// The plan that was added last, and whether the rules may set its preconditioner's options.
pub(super) struct Added<'a>(&'a mut Plan, bool);

impl Added<'_> {
    pub fn patience(self, iterations: usize) -> Self {
        self.0.patience = Some(iterations);
        self
    }

    pub fn plateau(self, iterations: f64) {
        self.0.plateau = iterations;
    }

    pub fn standardise(self, standardises: bool) {
        self.0.scheme.standardises |= standardises && self.1;
    }

    pub fn adjust(self, change: impl FnOnce(&mut Scheme)) {
        change(&mut self.0.scheme);
    }
}

impl<'a> List<'a> {
    pub fn new<T: Scalar>(request: Request, study: &'a Study, symmetry: Symmetry, kind: &'static str) -> Self {
        let found = &study.found;
        let traits = Traits {
            symmetry: match symmetry {
                _ if study.core == Core::Interior => "bordered by dense rows or columns",
                _ if study.core == Core::Standard { changes_symmetry: true } => "a rescaled or reordered one",
                Symmetry::Hermitian if T::IS_COMPLEX => "Hermitian",
                Symmetry::Symmetric if T::IS_COMPLEX => "complex symmetric",
                Symmetry::Symmetric | Symmetry::Hermitian => "symmetric",
                _ => "nonsymmetric",
            },
            fixed_rows: (found.fixed_columns_used && symmetry != Symmetry::General).then(|| found.fixed_rows()),
            block_size: found.block_size,
        };
        List {
            request,
            study,
            symmetry,
            is_hermitian: symmetry.is_hermitian::<T>(),
            traits,
            kind,
            plans: Vec::with_capacity(8),
        }
    }

    fn scheme(&self, method: Method, pc: Pc) -> Scheme {
        let Study { found, core, .. } = self.study;
        let asked = self.request.asked;
        let mut scheme = asked;
        scheme.method = if asked.method == Method::Auto { method } else { asked.method };
        scheme.pc = match (asked.pc, pc) {
            (Pc::Auto, Pc::Ic0) if !core.keeps_symmetry() => Pc::Ilu0,
            (Pc::Auto, Pc::Ilu0 | Pc::Ilut | Pc::Cpr) if scheme.method.needs_symmetry() => Pc::Ic0,
            (Pc::Auto, Pc::Schur) if scheme.method.needs_symmetry() => Pc::None,
            // ILU(0) of a complex symmetric matrix is so too.
            (Pc::Auto, Pc::Amg | Pc::Ams | Pc::Cpr | Pc::Ilut | Pc::Schur) if asked.method == Method::Cocg => Pc::Ilu0,
            (Pc::Auto, pc) | (pc, _) => pc,
        };
        if asked.method == Method::Auto {
            scheme.method = match scheme.pc {
                _ if !core.keeps_symmetry() && matches!(method, Method::Cg | Method::Cocg) => Method::BiCgStab,
                _ if !core.keeps_symmetry() && method == Method::Minres => Method::Idr,
                pc if (pc == Pc::Schur && asked.pc == pc) || self.request.is_composed => Method::Fgmres,
                Pc::Ilut => Method::Gmres,
                Pc::None | Pc::Jacobi | Pc::PointBlockJacobi => method,
                _ if method == Method::Cocg => Method::BiCgStab,
                _ => method,
            };
        }
        scheme.rounds_factors |=
            asked.pc == Pc::Auto && matches!(scheme.pc, Pc::Ilu0 | Pc::Cpr) && self.study.may_round();
        // Threshold ILU and the direct solver see to order and units themselves.
        let transforms = !scheme.is_direct() && !matches!(scheme.pc, Pc::Ilut | Pc::None);
        scheme.has_border |= *core == Core::Interior && transforms;
        scheme.standardises |= matches!(core, Core::Standard { .. }) && transforms;
        if !core.keeps_symmetry() {
            return scheme;
        }
        scheme.decouples |= found.has_fixed_columns() && (self.is_hermitian || !scheme.is_direct());
        scheme.symmetry = if found.fixed_columns_used && !scheme.decouples { Symmetry::General } else { self.symmetry };
        // A split must not take for its fields the components of blocks that the caller never declared.
        if !matches!(asked.pc, Pc::Split | Pc::Stages) && *core == Core::Whole {
            scheme.block_size = asked.block_size.or(Some(found.block_size));
        }
        scheme
    }

    fn origin(&self, reason: &'static str) -> Origin {
        Origin::Chosen(Why { matrix: Some(self.traits), reason })
    }

    /// Adds one that should apply its preconditioner so many times. What the caller named replaces its parts.
    pub fn add(
        &mut self,
        method: Method,
        pc: Pc,
        standing: Standing,
        applications: f64,
        reason: &'static str,
    ) -> Added<'_> {
        let scheme = self.scheme(method, pc);
        let effort = self.study.costs.iterative(method, pc, applications);
        // The costs are not those of a named preconditioner, so they cannot cut its run short.
        let is_named = self.request.asked.pc != Pc::Auto;
        let standing = if is_named && standing != Standing::LastResort { Standing::Measured } else { standing };
        let reason = if is_named { self.kind } else { reason };
        let plan = Plan { effort, standing, ..Plan::new(scheme, self.origin(reason)) };
        let is_open = !is_named && !scheme.method.needs_any_symmetry();
        let place = self.plans.len();
        self.plans.push(plan);
        Added(&mut self.plans[place], is_open)
    }

    /// Unless the caller has named a method or a preconditioner.
    pub fn add_direct(&mut self) {
        if !self.request.asked.is_automatic() {
            return;
        }
        let (standing, reason) = match self.study.is_small {
            true => (Standing::First, "it is small enough to factor at once"),
            false => (Standing::Likely, "its factors cost less than iterating"),
        };
        let plan = Plan::new(self.scheme(Method::Direct, Pc::None), self.origin(reason));
        self.plans.push(Plan { effort: self.study.factoring.effort(), standing, ..plan });
    }

    /// Where the caller's choices leave several plans alike, one stands for all, with the most patience.
    pub fn sorted(self) -> Vec<Plan> {
        let mut plans = self.plans;
        plans.sort_by(|one, other| one.price().total_cmp(&other.price()));
        let is_same =
            |a: &Plan, b: &Plan| a.scheme == Scheme { restart: a.scheme.restart.max(b.scheme.restart), ..b.scheme };
        for first in 0..plans.len() {
            while let Some(later) = (first + 1..plans.len()).find(|&later| is_same(&plans[first], &plans[later])) {
                let later = plans.remove(later).patience;
                plans[first].patience = plans[first].patience.zip(later).map(|(a, b)| a.max(b));
            }
        }
        plans
    }
}

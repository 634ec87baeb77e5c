//! The rules of the automatic choice: from an inspection to a list of things to try.

use super::class::{Class, classify};
use crate::auto::inspect::Inspection;
use crate::auto::options::{DEFAULT_RESTART, Method, PreconditionerKind as Pc, Symmetry};
use crate::auto::plan::{Origin, Plan, Scheme, Traits, Why};
use crate::base::scalar::Scalar;

/// Up to so many entries, ordering a matrix to learn its fill costs next to nothing.
const MOST_ENTRIES_TO_ORDER: usize = 400_000;
/// About what a factorisation does in the time that an iterative solve takes, per matrix entry.
const FLOPS_PER_ENTRY: f64 = 1500.0;
/// A factorisation of this size takes milliseconds.
const FEW_FLOPS: f64 = 1e8;
/// The same as `FLOPS_PER_ENTRY` for the slower iterations on a saddle point, and on a wave equation.
const SADDLE_FLOPS_PER_ENTRY: f64 = 10_000.0;
const WAVE_FLOPS_PER_ENTRY: f64 = 30_000.0;
/// Factoring a three-dimensional problem takes about as long as one iteration for every so many rows.
const ROWS_PER_ITERATION: usize = 200;
/// With jumps in the viscosity, shorter cycles stall.
const SCHUR_RESTART: usize = 120;
/// What threshold ILU needs for each entry of its factors, beside two copies of its value.
const ILUT_BYTES_PER_ENTRY: usize = 24;

/// What the caller has settled.
#[derive(Clone, Copy)]
pub(super) struct Request {
    pub asked: Scheme,
    /// Whether the named preconditioner may be nonsymmetric or vary.
    pub is_composed: bool,
    pub memory_budget: usize,
    pub has_fields: bool,
}

struct Rules<'a> {
    request: Request,
    found: &'a Inspection,
    symmetry: Symmetry,
    hermitian: bool,
    traits: Traits,
    plans: Vec<Plan>,
}

impl Rules<'_> {
    /// Adds a plan, unless it goes against what the caller named.
    fn try_(&mut self, method: Method, pc: Pc, patience: Option<usize>, reason: &'static str) -> Option<&mut Plan> {
        let asked = self.request.asked;
        let direct = method == Method::Direct;
        if direct && (asked.pc != Pc::Auto || asked.method != Method::Auto) {
            return None;
        }
        let mut scheme = asked;
        scheme.method = if asked.method == Method::Auto { method } else { asked.method };
        scheme.pc = match (asked.pc, pc) {
            (Pc::Auto, Pc::Ilu0 | Pc::Ilut) if scheme.method.needs_symmetry() => Pc::Ic0,
            (Pc::Auto, Pc::Schur) if scheme.method.needs_symmetry() => Pc::None,
            (Pc::Auto, pc) | (pc, _) => pc,
        };
        if asked.method == Method::Auto && (scheme.pc == Pc::Schur || self.request.is_composed) {
            scheme.method = Method::Fgmres;
        } else if asked.method == Method::Auto && scheme.pc == Pc::Ilut {
            scheme.method = Method::Gmres;
        }
        scheme.decouples |= self.found.has_fixed_columns() && (self.hermitian || !direct);
        scheme.symmetry =
            if self.found.fixed_columns_used && !scheme.decouples { Symmetry::General } else { self.symmetry };
        // A split must not take for its fields the components of blocks that the caller never declared.
        if !matches!(asked.pc, Pc::Split | Pc::Stages) {
            scheme.block_size = asked.block_size.or(Some(self.found.block_size));
        }
        let is_same =
            |plan: &Plan| plan.scheme == scheme && plan.patience == patience && plan.most_flops == f64::INFINITY;
        if self.plans.iter().any(is_same) {
            return None;
        }
        let origin = Origin::Chosen(Why { matrix: Some(self.traits), reason });
        Some(self.plans.push_mut(Plan { patience, ..Plan::new(scheme, origin) }))
    }

    fn try_schur<T: Scalar>(&mut self, reason: &'static str) {
        let room = self.request.memory_budget / (2 * self.found.size.max(1) * size_of::<T>());
        if let Some(plan) = self.try_(Method::Fgmres, Pc::Schur, Some(150), reason)
            && plan.scheme.restart == DEFAULT_RESTART
        {
            plan.scheme.restart = room.clamp(DEFAULT_RESTART, SCHUR_RESTART);
        }
    }

    /// Adds a direct solve that is passed over if it would take more than about `flops`.
    fn try_direct(&mut self, flops: f64, reason: &'static str) {
        if let Some(plan) = self.try_(Method::Direct, Pc::None, None, reason) {
            plan.most_flops = FEW_FLOPS + flops;
        }
    }
}

fn traits<T: Scalar>(found: &Inspection, symmetry: Symmetry) -> Traits {
    Traits {
        symmetry: match symmetry {
            Symmetry::Hermitian if T::IS_COMPLEX => "Hermitian",
            Symmetry::Symmetric if T::IS_COMPLEX => "complex symmetric",
            Symmetry::Symmetric | Symmetry::Hermitian => "symmetric",
            _ => "nonsymmetric",
        },
        fixed_rows: (found.fixed_columns_used && symmetry != Symmetry::General).then(|| found.fixed_rows()),
        block_size: found.block_size,
    }
}

/// The plans for a matrix, best first. The last has no limit on its patience.
pub(super) fn plans<T: Scalar>(request: Request, found: &Inspection) -> Vec<Plan> {
    use Method::{BiCgStab, Cg, Direct, Gmres, Idr, Minres};
    let Request { asked, memory_budget, has_fields, .. } = request;
    let symmetry = if asked.symmetry == Symmetry::Auto { found.symmetry } else { asked.symmetry };
    let hermitian = symmetry.is_hermitian::<T>();
    let (class, reason) = classify(found, hermitian, has_fields);
    let traits = traits::<T>(found, symmetry);
    let mut rules = Rules { request, found, symmetry, hermitian, traits, plans: Vec::with_capacity(8) };

    // A complex product takes about three times as long as a real one.
    let entries = found.entries as f64 * if T::IS_COMPLEX { 3.0 } else { 1.0 };
    let narrow = found.rows.envelope_flops <= 100.0 * found.entries as f64 && class != Class::Dominant;
    if narrow || found.entries <= MOST_ENTRIES_TO_ORDER {
        rules.try_direct(FLOPS_PER_ENTRY * entries, "its factors have little fill");
    }
    let method = if hermitian { Cg } else { BiCgStab };
    match class {
        Class::Dominant if found.rows.positive.min(found.rows.negative) > 0.0 => {
            _ = rules.try_(BiCgStab, Pc::Jacobi, Some(50), reason)
        }
        Class::Dominant => _ = rules.try_(method, Pc::Jacobi, Some(50), reason),
        Class::Definite | Class::Transport => {
            if found.rows.constant_energy >= 0.3 * (found.rows.positive + found.rows.negative) {
                rules.try_(method, Pc::Jacobi, Some(15), "it hardly damps a constant vector, like a mass matrix");
            }
            rules.try_(method, Pc::Amg, Some(if hermitian { 100 } else { 30 }), reason);
            if !hermitian {
                rules.try_(BiCgStab, Pc::Ilu0, Some(150), reason);
            }
        }
        Class::SaddlePoint => {
            rules.try_direct(SADDLE_FLOPS_PER_ENTRY * entries, reason);
            rules.try_schur::<T>(reason);
        }
        Class::Wave => {
            rules.try_direct(WAVE_FLOPS_PER_ENTRY * entries, reason);
            let (method, damping) =
                if hermitian { (Minres, 2.0) } else { (Idr, if T::IS_COMPLEX { 0.5 } else { 2.0 }) };
            let patience = (found.size / ROWS_PER_ITERATION).max(300);
            if let Some(plan) = rules.try_(method, Pc::Amg, Some(patience), reason)
                && asked.damping == 0.0
                && asked.pc == Pc::Auto
            {
                plan.scheme.damping = damping;
            }
        }
        Class::Indefinite => {}
    }
    let last_resort = class != Class::Indefinite;
    rules.try_(Direct, Pc::None, None, if last_resort { "its factors fit in the memory budget" } else { reason });
    if has_fields && class != Class::SaddlePoint {
        rules.try_schur::<T>("it has fields");
    }
    if found.rows.zero_diagonal == 0.0 && class == Class::Definite {
        rules.try_(Cg, Pc::Ic0, Some(1000), reason);
    }
    if let Some(plan) = rules.try_(Gmres, Pc::Ilut, Some(150), reason)
        && asked.pc == Pc::Auto
    {
        let room = memory_budget / (found.entries.max(1) * (2 * size_of::<T>() + ILUT_BYTES_PER_ENTRY));
        plan.scheme.fill_limit = asked.fill_limit.min(room.max(1) as f64);
    }
    let simplest = if found.rows.zero_diagonal == 0.0 { Pc::Jacobi } else { Pc::None };
    rules.try_(if hermitian { Minres } else { Idr }, simplest, None, reason);

    // Where the caller's choices leave several plans alike, only the most patient is worth running.
    let mut plans = rules.plans;
    let same = |a: &Plan, b: &Plan| {
        a.scheme == Scheme { restart: a.scheme.restart.max(b.scheme.restart), ..b.scheme } && !a.scheme.is_direct()
    };
    for first in 0..plans.len() {
        while let Some(later) = (first + 1..plans.len()).find(|&later| same(&plans[first], &plans[later])) {
            let later = plans.remove(later).patience;
            plans[first].patience = plans[first].patience.zip(later).map(|(a, b)| a.max(b));
        }
    }
    plans.last_mut().into_iter().for_each(|plan| plan.patience = None);
    plans
}

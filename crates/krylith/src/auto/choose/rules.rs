//! The rules of the automatic choice: which solvers apply to a matrix, and how many iterations each should take.

use super::class::{Class, classify};
use super::list::{List, Request};
use super::study::Study;
use crate::auto::options::Method::{BiCgStab, Cg, Cocg, Fgmres, Gmres, Idr, Minres};
use crate::auto::options::{DEFAULT_RESTART, Method, PreconditionerKind as Pc, Symmetry};
use crate::auto::plan::Plan;
use crate::auto::plan::Standing::{self, Doubtful, LastResort, Likely};
use crate::auto::sample::LITTLE_ENERGY;
use crate::base::scalar::Scalar;

/// The applications of multigrid that a solve takes where it suits the matrix, and where it does not.
const FEW_CYCLES: f64 = 16.0;
const MANY_CYCLES: f64 = 200.0;
/// Elements of high order, and solids without their rotations, take so many times as many.
const HARDER: f64 = 2.5;
/// Those of incomplete factors that are hoped for where nothing speaks against them.
const TRIAL_APPLICATIONS: f64 = 50.0;
/// Under Jacobi a method takes so many products, over the root of the least eigenvalue.
const PRODUCTS: f64 = 13.0;
/// Under incomplete factors it takes this share of them.
const INCOMPLETE_SHARE: f64 = 0.35;
/// The least eigenvalue of a scaled Laplacian, times the square of the mesh's diameter.
const FUNDAMENTAL: f64 = 5.0;
/// A wave must cross the mesh so many times.
const CROSSINGS: f64 = 25.0;
/// Below this reciprocity transport outweighs diffusion, and incomplete factors come near the exact ones.
const CONVECTIVE: f64 = 0.8;
/// Below this one, aggregates hardly follow the flow.
const ONE_WAY: f64 = 0.3;
/// Bending makes that of a solid so many times smaller.
const BENDING: f64 = 8.0;
/// With jumps in the viscosity, shorter cycles stall.
const SCHUR_RESTART: usize = 120;
/// What threshold ILU needs for each entry of its factors, beside two copies of its value.
const ILUT_BYTES_PER_ENTRY: usize = 24;

fn likely_if(holds: bool) -> Standing {
    if holds { Likely } else { Doubtful }
}

struct Rules<'a> {
    list: List<'a>,
    request: Request,
    study: &'a Study,
    /// The one with the shortest recurrence for a diagonal preconditioner, and for any that is as symmetric as the
    /// matrix.
    diagonal_method: Method,
    method: Method,
    reason: &'static str,
    scalar_bytes: usize,
}

impl Rules<'_> {
    /// The least eigenvalue of the scaled matrix, if it is like a Laplacian with a shift. Large couplings of both
    /// signs, as in a solid or on elements of high order, make it smaller.
    fn gap(&self) -> f64 {
        let Study { sample, diameter, found, .. } = self.study;
        let softness = if self.method == Cg && found.block_size > 1 { BENDING } else { 1.0 };
        let fundamental = FUNDAMENTAL / softness / (diameter * sample.reciprocity.max(1.0).powi(2)).powi(2);
        let energy = if self.keeps_constants() || sample.diffuses { 0.0 } else { sample.energy };
        energy.max(fundamental).min(1.0)
    }

    /// Whether a Hermitian matrix with blocks maps a constant to nearly zero, as on discontinuous elements.
    fn keeps_constants(&self) -> bool {
        let found = &self.study.found;
        self.method == Cg
            && found.block_size > 1
            && found.rows.constant_energy.abs() < LITTLE_ENERGY * found.size as f64
    }

    fn jacobi(&mut self) {
        let reason = "it seems well conditioned, like a mass matrix";
        let products = PRODUCTS / self.gap().sqrt();
        self.list
            .add(self.diagonal_method, Pc::Jacobi, Doubtful, products, reason)
            .patience(products.max(30.0) as usize);
    }

    fn incomplete_lu(&mut self, most_applications: f64, reason: &'static str) {
        let reciprocity = self.study.sample.reciprocity;
        let gap = if reciprocity < CONVECTIVE && !self.study.sample.diffuses {
            self.gap().max(1.0 - reciprocity).min(1.0)
        } else {
            self.gap()
        };
        let applications = most_applications.min(INCOMPLETE_SHARE * PRODUCTS / gap.sqrt()).max(FEW_CYCLES);
        // Under pure transport little happens until the load has crossed the mesh.
        let is_carried = self.study.sample.is_dominant && reciprocity < ONE_WAY;
        let plateau = if is_carried { self.study.diameter } else { f64::INFINITY };
        self.list.add(BiCgStab, Pc::Ilu0, Doubtful, applications, reason).patience(150).plateau(plateau);
    }

    fn multigrid(&mut self) {
        let Study { sample, found, .. } = self.study;
        let is_scalar_diffusion = sample.is_dominant && found.block_size == 1;
        let suits = is_scalar_diffusion || sample.elliptic > 0 || self.keeps_constants() || self.request.has_near_null;
        let cycles = if !suits {
            MANY_CYCLES
        } else if self.method == Cg {
            FEW_CYCLES * if is_scalar_diffusion || self.request.has_near_null { 1.0 } else { HARDER }
        } else {
            FEW_CYCLES * if sample.reciprocity < ONE_WAY { 4.0 } else { 1.5 }
        };
        let patience = if self.method == Cg { 100 } else { 30 };
        let is_odd = !found.has_one_sign() || sample.is_unbalanced || (sample.is_dominant && found.rows.weak > 0.0);
        let standardises = (self.method != Cg || !self.study.core.keeps_symmetry()) && found.block_size == 1 && is_odd;
        self.list
            .add(
                self.method,
                Pc::Amg,
                likely_if(is_scalar_diffusion && sample.reciprocity >= ONE_WAY),
                cycles,
                self.reason,
            )
            .patience(patience)
            .standardise(standardises);
    }

    /// Block ILU costs little to try, and its rate cannot be foreseen, so it comes first unless there is a pressure.
    fn cells(&mut self) {
        let Study { sample, found, .. } = self.study;
        let has_pressure = sample.elliptic == 1 && sample.transported == found.block_size - 1;
        let is_elliptic = sample.elliptic == found.block_size || (sample.diffuses && !has_pressure);
        let most = if has_pressure || is_elliptic { f64::INFINITY } else { TRIAL_APPLICATIONS };
        self.incomplete_lu(most, "block ILU suits its transport and reaction");
        if (1..found.block_size).contains(&sample.elliptic) {
            let reason = "one unknown of each cell is elliptic, as a pressure is";
            let cycles = if has_pressure { 1.2 } else { 3.0 } * FEW_CYCLES;
            self.list.add(BiCgStab, Pc::Cpr, likely_if(has_pressure), cycles, reason).patience(40);
        }
        let cycles = if is_elliptic { 1.5 } else { 5.0 } * FEW_CYCLES;
        self.list.add(BiCgStab, Pc::Amg, Doubtful, cycles, self.reason).patience(30);
    }

    /// BiCGStab's steps cost far less, and GMRES with a long memory still gets on where it does not.
    fn schur(&mut self, cycles: f64, reason: &'static str) {
        self.list.add(BiCgStab, Pc::Schur, Doubtful, cycles, reason).patience(50);
        let room = self.request.memory_budget / (2 * self.study.found.size.max(1) * self.scalar_bytes);
        self.list.add(Fgmres, Pc::Schur, Doubtful, cycles + MANY_CYCLES, reason).patience(150).adjust(|scheme| {
            if scheme.restart == DEFAULT_RESTART {
                scheme.restart = room.clamp(DEFAULT_RESTART, SCHUR_RESTART);
            }
        });
    }

    /// Multigrid of the damped matrix takes some more iterations for each eigenvalue that the shift has passed.
    fn wave(&mut self, is_complex: bool) {
        let Study { sample, diameter, found, .. } = self.study;
        let (method, damping) =
            if self.method == Cg { (Minres, 2.0) } else { (Idr, if is_complex { 0.5 } else { 2.0 }) };
        let dimension = ((found.size as f64).ln() / diameter.max(2.0).ln()).clamp(1.0, 3.0);
        let passed = (sample.energy * diameter * diameter / FUNDAMENTAL).powf(0.5 * dimension);
        let cycles = FEW_CYCLES * (1.0 + passed);
        let is_named = self.request.asked.damping != 0.0 || self.request.asked.pc != Pc::Auto;
        let patience = (cycles as usize).clamp(300, 3000);
        self.list.add(method, Pc::Amg, Likely, cycles, self.reason).patience(patience).adjust(|scheme| {
            scheme.damping = if is_named { scheme.damping } else { damping };
        });
        let products = CROSSINGS * diameter;
        let method = match self.diagonal_method {
            Cg => Minres,
            Cocg => Cocg,
            _ => Idr,
        };
        self.list.add(method, Pc::Jacobi, Likely, products, self.reason).patience(2 * products as usize);
    }

    fn fallbacks(&mut self, class: Class) {
        let Request { asked, memory_budget, has_fields, .. } = self.request;
        let found = &self.study.found;
        if class != Class::SaddlePoint && (has_fields || (!found.has_one_sign() && class != Class::Dominant)) {
            self.schur(2.0 * MANY_CYCLES, if has_fields { "it has fields" } else { "its diagonal has both signs" });
        }
        if class == Class::Definite {
            let applications = (0.5 * PRODUCTS / self.gap().sqrt()).max(1000.0);
            self.list.add(Cg, Pc::Ic0, Doubtful, applications, self.reason).patience(1000);
        }
        let room = memory_budget / (found.entries.max(1) * (2 * self.scalar_bytes + ILUT_BYTES_PER_ENTRY));
        self.list.add(Gmres, Pc::Ilut, Doubtful, MANY_CYCLES, self.reason).patience(150).adjust(|scheme| {
            if asked.pc == Pc::Auto {
                scheme.fill_limit = asked.fill_limit.min(room.max(1) as f64);
            }
        });
        let simplest = if found.rows.zero_diagonal == 0.0 { Pc::Jacobi } else { Pc::None };
        self.list.add(if self.method == Cg { Minres } else { Idr }, simplest, LastResort, f64::INFINITY, self.reason);
    }
}

/// The plans for a matrix, cheapest first.
pub(super) fn plans<T: Scalar>(request: Request, study: &Study) -> Vec<Plan> {
    let Study { found, sample, .. } = study;
    let symmetry = match request.asked.symmetry {
        _ if !study.core.keeps_symmetry() => found.symmetry,
        Symmetry::Auto => found.symmetry,
        declared => declared,
    };
    let hermitian = symmetry.is_hermitian::<T>();
    let (class, reason) = classify(found, sample, hermitian, request.has_fields);
    let method = if hermitian && (found.has_one_sign() || class != Class::Dominant) { Cg } else { BiCgStab };
    let diagonal_method = if T::IS_COMPLEX && symmetry == Symmetry::Symmetric { Cocg } else { method };
    let list = List::new::<T>(request, study, symmetry, reason);
    let mut rules = Rules { list, request, study, diagonal_method, method, reason, scalar_bytes: size_of::<T>() };

    rules.list.add_direct();
    if request.has_gradient {
        rules.list.add(method, Pc::Ams, Likely, 1.5 * FEW_CYCLES, "its gradient is given").patience(60);
    }
    match class {
        Class::Dominant => {
            let products =
                PRODUCTS * found.rows.most_off_diagonal.max(0.3) / (1.0 - found.rows.most_off_diagonal).sqrt();
            rules.list.add(diagonal_method, Pc::Jacobi, Likely, products, reason).patience(50);
        }
        Class::Definite | Class::Transport => {
            if (hermitian || sample.is_dominant) && !request.has_gradient {
                rules.jacobi();
            }
            rules.multigrid();
            if !hermitian {
                rules.incomplete_lu(f64::INFINITY, "incomplete factors suit its transport");
            }
        }
        Class::Cells => rules.cells(),
        Class::SaddlePoint => {
            rules.schur(if hermitian { 3.0 } else { 5.0 } * FEW_CYCLES, reason);
            if found.block_size > 1 && sample.is_regular {
                rules.incomplete_lu(3.0 * TRIAL_APPLICATIONS, "its diagonal blocks are regular");
            }
        }
        Class::Wave => rules.wave(T::IS_COMPLEX),
        Class::Indefinite => {}
    }
    rules.fallbacks(class);
    rules.list.sorted()
}

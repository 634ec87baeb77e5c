//! Krylov methods.
//!
//! A solve is a series of legs. In each, a method starts from zero on A x = r, where r is the
//! recomputed residual scaled to unit size, and reports its progress to a monitor. Between
//! legs the residual is recomputed, so no method decides that it has succeeded.
//!
//! Each method is written for one column. It awaits its operators, so that several columns can share them.

mod bicgstab;
mod cg;
pub(crate) mod control;
pub(crate) mod equations;
mod gmres;
mod hessenberg;
mod idr;
pub(crate) mod legs;
mod minres;
mod monitor;
pub(crate) mod nested;
pub(crate) mod null_space;
mod pipecg;
mod system;

use crate::base::error::Result;
use crate::base::scalar::{Scalar, power_of_two_near};
use crate::comm::layout::Layout;
use crate::data::context::Context;
use crate::data::pool::Pool;
use crate::data::vector::Vector;
use hessenberg::Hessenberg;
use monitor::{End, Monitor};
use num_complex::Complex64;
use system::System;

const ZERO: Complex64 = Complex64::ZERO;
const ONE: Complex64 = Complex64::ONE;

/// A power of two near `norm` that the scalar type holds, as it does its reciprocal.
pub(crate) fn unit_for<T: Scalar>(norm: f64) -> f64 {
    let limit = if T::IS_SINGLE { 2f64.powi(126) } else { f64::MAX };
    power_of_two_near(norm).clamp(limit.recip(), limit)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Krylov {
    Cg,
    /// CG that goes on where a quadratic form changes its sign.
    IndefiniteCg,
    Cocg,
    PipeCg,
    Minres,
    BiCgStab,
    Gmres {
        restart: usize,
        flexible: bool,
    },
    Idr {
        shadows: usize,
    },
}

impl Krylov {
    pub fn needs_symmetry(self) -> bool {
        matches!(self, Krylov::Cg | Krylov::IndefiniteCg | Krylov::Cocg | Krylov::PipeCg | Krylov::Minres)
    }

    /// The most work vectors that it takes.
    pub fn vectors(self) -> usize {
        match self {
            Krylov::Cg | Krylov::IndefiniteCg | Krylov::Cocg => 3,
            Krylov::Minres | Krylov::BiCgStab => 6,
            Krylov::PipeCg => 8,
            Krylov::Gmres { restart, .. } => restart.saturating_mul(2).saturating_add(1),
            Krylov::Idr { shadows } => 2 + 3 * shadows,
        }
    }

    /// Whether its recurrences can wander far from the true residual, and stall there.
    fn drifts(self) -> bool {
        matches!(self, Krylov::IndefiniteCg | Krylov::Cocg | Krylov::PipeCg | Krylov::BiCgStab | Krylov::Idr { .. })
    }

    async fn run<T: Scalar>(self, leg: Leg<'_, '_, '_, '_, T>) -> Result<End> {
        match self {
            Krylov::Cg | Krylov::IndefiniteCg | Krylov::Cocg => {
                let form = match self {
                    Krylov::Cg => cg::Form::Definite,
                    Krylov::IndefiniteCg => cg::Form::Hermitian,
                    _ => cg::Form::Bilinear,
                };
                cg::run(leg, form).await
            }
            Krylov::PipeCg => pipecg::run(leg).await,
            Krylov::Minres => minres::run(leg).await,
            Krylov::BiCgStab => bicgstab::run(leg).await,
            Krylov::Gmres { restart, flexible } => gmres::run(leg, restart, flexible).await,
            Krylov::Idr { shadows } => idr::run(leg, shadows).await,
        }
    }
}

/// One run of a method.
struct Leg<'a, 's, 'm, 'c, T: Scalar> {
    system: &'a System<'s, T>,
    /// The right-hand side, which the method may overwrite.
    r: &'a mut Vector<T>,
    /// Zero at first, and the solution at the end.
    x: &'a mut Vector<T>,
    storage: &'a mut Storage<T>,
    monitor: &'a mut Monitor<'m, 'c, T>,
    /// How many legs have broken down, so that a method can start differently.
    breakdowns: u64,
}

/// What the methods work in. It is kept, so that a later leg allocates nothing.
struct Storage<T> {
    vectors: Pool<T>,
    hessenberg: Hessenberg,
    numbers: Vec<Complex64>,
}

impl<T: Scalar> Storage<T> {
    fn new(context: &Context, layout: &Layout) -> Self {
        Storage { vectors: Pool::new(context, layout), hessenberg: Hessenberg::default(), numbers: Vec::new() }
    }
}

/// Watches that a quadratic form keeps the sign that it first had: negative definite is fine too.
#[derive(Default)]
struct Definite(f64);

impl Definite {
    fn holds(&mut self, value: f64) -> bool {
        if self.0 == 0.0 {
            self.0 = value.signum();
        }
        // NaN is left for the monitor to name.
        value * self.0 > 0.0 || value.is_nan()
    }
}

//! What a solver is expected to cost, counted in bytes that pass through one rank's memory.
//!
//! The constants are ratios of measured times to that of streaming, on two cores. Only ratios of costs matter.

use super::options::{Method, PreconditionerKind as Pc};
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;

/// Dense kernels do so many real operations in the time of a byte.
const FLOPS_PER_BYTE: f64 = 5.0;
/// A GPU streams so many times as fast as its host, where factors and some set-ups stay.
const DEVICE_GAIN: f64 = 10.0;
/// Caches, and storing one triangle, save so much of an iteration's bytes.
const CACHE_GAIN: f64 = 1.6;
/// The solve that estimates the error takes this share of the iterations again.
pub(super) const PROBE_SHARE: f64 = 0.5;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Effort {
    pub setup: f64,
    pub iteration: f64,
    pub iterations: f64,
}

impl Effort {
    /// Of a first solve.
    pub fn total(self) -> f64 {
        self.setup + (1.0 + PROBE_SHARE) * self.iterations * self.iteration
    }
}

/// The steps of the direct solver.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Factoring {
    pub analysis: f64,
    pub factorisation: f64,
    /// With its verdict.
    pub solve: f64,
}

impl Factoring {
    pub fn effort(self) -> Effort {
        Effort { setup: self.analysis + self.factorisation, iteration: self.solve, iterations: 1.0 }
    }
}

/// The sizes of a system, and where it lies.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Costs {
    rows: f64,
    nonzeros: f64,
    nodes: f64,
    scalar_bytes: f64,
    is_complex: bool,
    ranks: f64,
    is_on_device: bool,
}

/// The real operations that cost as much.
pub(super) fn flops_worth(cost: f64) -> f64 {
    cost * FLOPS_PER_BYTE
}

impl Costs {
    pub fn new<T: Scalar>(a: &Matrix<T>, nonzeros: f64, block_size: usize) -> Self {
        Costs {
            rows: a.shape().0 as f64,
            nonzeros,
            nodes: (a.shape().0 / block_size) as f64,
            scalar_bytes: size_of::<T>() as f64,
            is_complex: T::IS_COMPLEX,
            ranks: a.layout().ranks() as f64,
            is_on_device: a.context().has_gpu(),
        }
    }

    /// For a method that applies its preconditioner so many times.
    pub fn iterative(&self, method: Method, pc: Pc, applications: f64) -> Effort {
        // In products and in passes over a vector.
        let (setup, application) = match pc {
            Pc::None | Pc::Jacobi => ([12.0, 50.0], [0.0, 1.0]),
            Pc::PointBlockJacobi => ([14.0, 80.0], [0.0, 6.0]),
            Pc::Ilu0 | Pc::Ic0 => ([30.0, 150.0], [1.2, 6.0]),
            Pc::Cpr => ([80.0, 700.0], [3.5, 30.0]),
            Pc::Ams => ([250.0, 1000.0], [14.0, 50.0]),

            Pc::Ilut => ([1500.0, 5000.0], [25.0, 20.0]),
            _ => ([70.0, 1000.0], [2.0, 30.0]),
        };
        let (per_iteration, passes) = match method {
            Method::BiCgStab => (2.0, 12.0),
            Method::Minres => (1.0, 22.0),
            Method::Idr => (1.0, 30.0),
            Method::Gmres | Method::Fgmres => (1.0, 40.0),
            _ => (1.0, 10.0),
        };
        let pass = self.rows * self.scalar_bytes;
        let product = self.nonzeros * (self.scalar_bytes + 3.0 * (self.nodes / self.rows).powi(2)) + 2.0 * pass;
        let bytes = |[products, passes]: [f64; 2]| (products * product + passes * pass) / self.ranks;
        let gain = if self.is_on_device { DEVICE_GAIN } else { 1.0 };
        Effort {
            setup: bytes(setup) / if matches!(pc, Pc::Ilut | Pc::Cpr | Pc::Ams) { 1.0 } else { gain },
            iteration: per_iteration * (bytes(application) + bytes([1.0, passes])) / (gain * CACHE_GAIN),
            iterations: applications / per_iteration,
        }
    }

    /// For factors with so many entries and multiply-adds. A narrow matrix needs no ordering.
    pub fn direct(&self, entries: f64, work: f64, is_narrow: bool) -> Factoring {
        let (width, flops) = if self.is_complex { (2.0, 8.0 * work) } else { (1.0, 2.0 * work) };
        // The matrix, and each load and solution, travel to one rank's host and back.
        let gathering = if self.ranks > 1.0 || self.is_on_device { 20.0 * self.scalar_bytes } else { 0.0 };
        Factoring {
            analysis: if is_narrow { 2e3 } else { 15e3 } * self.nodes + (300.0 + gathering) * self.nonzeros,
            factorisation: width * (150.0 * entries + 2e3 * self.rows) + flops / FLOPS_PER_BYTE,
            solve: width * (12.0 * entries + 30.0 * self.nonzeros + 200.0 * self.rows) + gathering * self.rows,
        }
    }
}

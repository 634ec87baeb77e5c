//! The kernels that find a scalar problem's near-null vector, and that make several orthonormal on each aggregate.

use super::aggregation::Aggregates;
use crate::backend::array::Array;
use crate::backend::block_entries::BlockEntries::{self, Device, Host};
use crate::backend::cpu::coarsening::candidates as cpu;
use crate::backend::gpu::coarsening::candidates as gpu;
use crate::base::error::Result;
use crate::base::scalar::Scalar;

/// The vectors that it takes and gives have an item for each column.
pub(crate) struct ScalarLevel<'a, T: Scalar> {
    pub a: &'a BlockEntries<'a, T>,
    pub inverses: &'a Array<T>,
}

impl<T: Scalar> ScalarLevel<'_, T> {
    /// Ones, or if `rescaled` what they are once the diagonal times that factor is one.
    pub fn start_relaxing(&self, rescaled: Option<f64>) -> Result<Array<T>> {
        match self.a {
            Host(a) => cpu::start_relaxing(a, self.inverses, rescaled),
            Device(a) => gpu::start_relaxing(a, self.inverses, rescaled),
        }
    }

    /// A Jacobi sweep on A x = 0.
    pub fn relax(&self, damping: f64, x: &Array<T>) -> Result<Array<T>> {
        match self.a {
            Host(a) => cpu::relax(a, self.inverses, damping, x.host()?),
            Device(a) => gpu::relax(a, self.inverses, damping, x),
        }
    }

    /// One at the roots, and zero elsewhere.
    pub fn start_phases(&self, aggregates: &Aggregates) -> Result<Array<T>> {
        match self.a {
            Host(a) => cpu::start_phases(a, aggregates),
            Device(a) => gpu::start_phases(a, aggregates),
        }
    }

    /// Gives each node without a phase the one that has least energy beside those in its aggregate. The last round
    /// leaves none without.
    pub fn spread_phases(&self, aggregates: &Aggregates, is_last: bool, phases: &Array<T>) -> Result<Array<T>> {
        match self.a {
            Host(a) => cpu::spread_phases(a, self.inverses, aggregates.of.host()?, is_last, phases.host()?),
            Device(a) => gpu::spread_phases(a, self.inverses, aggregates, is_last, phases),
        }
    }
}

/// For each owned or ghost aggregate, the owned nodes' part of the Gram matrix of `count` vectors.
pub(crate) fn grams<T: Scalar>(
    a: &BlockEntries<T>,
    aggregates: &Aggregates,
    count: usize,
    values: &Array<T>,
) -> Result<Array<T>> {
    match a {
        Host(a) => cpu::grams(a, aggregates, count, values),
        Device(a) => gpu::grams(a, aggregates, count, values),
    }
}

/// From the first `owned` Gram matrices Bᴴ B, the triangles R of B = Q R, and their inverses with room for the ghosts'.
/// A vector adds nothing if the earlier ones leave less than `dependent` of its square.
pub(crate) fn factor_grams<T: Scalar>(
    a: &BlockEntries<T>,
    grams: &Array<T>,
    owned: usize,
    count: usize,
    dependent: f64,
) -> Result<[Array<T>; 2]> {
    match a {
        Host(_) => cpu::factor_grams(grams, owned, count, dependent),
        Device(a) => gpu::factor_grams(a, grams, owned, count, dependent),
    }
}

//! How strongly each node depends on its neighbours.

use crate::backend::array::Array;
use crate::backend::block_entries::BlockEntries::{self, Device, Host};
use crate::backend::{cpu, gpu};
use crate::base::error::Result;
use crate::base::scalar::Scalar;

/// Stretched finite elements have entries of the diagonal's sign, and spurious ones that balance them.
/// So a strong weight is at least this share of the most negative one, or of the largest if that is less.
pub(in crate::backend) const OPPOSED: f32 = 0.55;
pub(in crate::backend) const OPPOSED_LIMIT: f32 = 0.3;

pub(crate) struct Coupling {
    /// One for each block, relative to the diagonal, and zero there. In a scalar problem it is the
    /// neighbour's share of the node's value when the error is smooth, and may be negative.
    pub weights: Array<f32>,
    /// For each owned node, the least weight that is strong; infinite if it needs no coarse level.
    pub thresholds: Array<f32>,
    /// For each column, the same as an entry of the matrix, so that nodes can be compared.
    pub absolute: Array<f64>,
    /// Whether the weights have signs.
    pub signed: bool,
}

pub(crate) struct Weighing<'a, T> {
    pub inverses: &'a Array<T>,
    /// For signed weights, the near-null vector in each column, unless it is the constant.
    pub candidate: Option<&'a Array<T>>,
    /// With these for each column, a weight is the root mean square of a scaled block's rows, and has no sign.
    pub scales: Option<&'a Array<f64>>,
    /// The share of a row's largest weight from which one is strong.
    pub strength: f64,
}

impl<T: Scalar> Weighing<'_, T> {
    /// Smoothing alone solves a row whose weights sum to less than this.
    pub(in crate::backend) fn dominant(&self) -> f32 {
        if self.scales.is_none() { 0.2 } else { 1e-3 }
    }

    pub fn couplings(&self, a: &BlockEntries<T>) -> Result<Coupling> {
        match a {
            Host(a) => cpu::coarsening::coupling::couplings(a, self),
            Device(a) => gpu::coarsening::diagonal::couplings(a, self),
        }
    }
}

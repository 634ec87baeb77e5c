//! The diagonal blocks of a level, inverted, and what relaxation makes of them.

use crate::backend::array::Array;
use crate::backend::block_entries::BlockEntries::{self, Device, Host};
use crate::backend::cpu::coarsening::diagonal as cpu;
use crate::backend::executor::Executor;
use crate::backend::gpu::coarsening::diagonal as gpu;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use std::sync::Arc;

pub(crate) struct Diagonal<T> {
    pub block_size: usize,
    /// Row by row; zero for the unknowns that the matrix does not determine.
    pub inverses: Array<T>,
    /// For scalar rows, the sum of the row's moduli over that of its diagonal entry.
    pub row_sums: Array<f32>,
    /// The least and the greatest of the entries' moduli, zeros aside.
    pub range: [f64; 2],
    pub balance: Balance,
    /// The first node that has entries, but no inverse.
    pub first_singular: Option<usize>,
}

/// Sums over scalar rows, each divided by its diagonal entry.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Balance {
    pub rows: f64,
    /// The positive and the negative parts of the row sums.
    pub surplus: f64,
    pub deficit: f64,
    /// How much nearer to zero the row sums would be if every entry opposed the diagonal.
    pub misalignment: f64,
}

impl Balance {
    pub fn plus(self, other: Balance) -> Balance {
        Balance {
            rows: self.rows + other.rows,
            surplus: self.surplus + other.surplus,
            deficit: self.deficit + other.deficit,
            misalignment: self.misalignment + other.misalignment,
        }
    }
}

/// The range that holds both.
pub(crate) fn widest(a: [f64; 2], b: [f64; 2]) -> [f64; 2] {
    [a[0].min(b[0]), a[1].max(b[1])]
}

impl<T: Scalar> Diagonal<T> {
    /// A row's pivot counts as zero below `noise` times its entry of `magnitudes`. On the finest
    /// level those are not given, and are set to the moduli of the diagonal.
    pub fn new(
        executor: &Arc<Executor>,
        a: &BlockEntries<T>,
        magnitudes: &mut Option<Array<f64>>,
        noise: f64,
    ) -> Result<Self> {
        let is_finest = magnitudes.is_none();
        let magnitudes = match magnitudes {
            Some(given) => given,
            None => magnitudes.insert(Array::zeroed(executor, a.rows() * a.tile().height)?),
        };
        match a {
            Host(a) => cpu::invert(executor, a, magnitudes.host_mut()?, is_finest, noise),
            Device(a) => gpu::invert(a, magnitudes, is_finest, noise),
        }
    }

    /// The inverses times a weight, in any scalar. If it `uses_row_sums`, a row whose moduli sum to more than twice its
    /// diagonal gets less.
    pub fn weighted<S: Scalar>(
        &self,
        a: &BlockEntries<T>,
        weight: f64,
        uses_row_sums: bool,
        conjugates: bool,
    ) -> Result<Array<S>> {
        let row_sums = uses_row_sums.then_some(&self.row_sums);
        match a {
            Host(_) => cpu::weighted(&self.inverses, row_sums, weight, conjugates),
            Device(a) => gpu::weighted(a, &self.inverses, row_sums, weight, conjugates),
        }
    }

    /// A random vector in which every row weighs alike, in the inner product of the inverses over `factor`. This rank's
    /// rows start at the global row `first`.
    pub fn random_start<S: Scalar>(&self, a: &BlockEntries<T>, first: usize, factor: f64) -> Result<Array<S>> {
        match a {
            Host(_) => cpu::random_start(&self.inverses, self.block_size, first, factor),
            Device(a) => gpu::random_start(a, &self.inverses, first, factor),
        }
    }

    /// For each row, what makes the diagonal one from either side.
    pub fn unit_scales(&self, a: &BlockEntries<T>) -> Result<Array<f64>> {
        match a {
            Host(_) => cpu::unit_scales(&self.inverses, self.block_size),
            Device(a) => gpu::unit_scales(a, &self.inverses),
        }
    }
}

//! What it pays to do for all columns together. No result depends on it.
//!
//! On one CPU, columns in step read the matrices once, but their vectors are packed and no longer stay in cache.

use crate::backend::executor::Device;
use crate::base::scalar::Scalar;
use crate::data::context::Context;
use crate::data::matrix::Matrix;
use crate::data::operator::Operator;

/// With shorter rows, packing a product's vectors costs more than reading the matrix again.
const LEAST_ENTRIES_PER_ROW: usize = 10;
/// The vectors of all lanes stay in cache up to this length.
const MOST_CACHED_ROWS: usize = 4096;
/// What an iteration in step loses, as matrix entries for each row: by packing, and for each of the method's vectors.
const PACKING_LOSS: usize = 24;
const LOSS_PER_VECTOR: usize = 4;
/// A long basis is read only in part, on average, and would leave the cache anyway.
const MOST_VECTORS_CHARGED: usize = 16;
/// The products of a multigrid cycle with each level's matrix.
const PRODUCTS_PER_LEVEL: usize = 4;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Sharing {
    /// Whether products are shared, as preconditioners are.
    pub products: bool,
    /// Whether a call waits for a device or for other ranks, as long for one column as for many.
    pub has_latency: bool,
}

impl Sharing {
    /// For an operator with these entries, if it has any.
    pub fn new<T: Scalar>(context: &Context, a: Option<&Matrix<T>>) -> Self {
        let has_latency = !context.is_one_host();
        let has_long_rows = a.is_none_or(|a| a.entry_count() >= LEAST_ENTRIES_PER_ROW * a.shape().0);
        Sharing { products: has_latency || has_long_rows, has_latency }
    }

    /// Fewer leave the CPU's kernels mostly padding.
    pub fn least_columns(self) -> usize {
        if self.has_latency { 2 } else { 4 }
    }

    /// Whether a method with so many vectors gains by running in step. `matrix` holds the operator's entries.
    pub fn pays<T: Scalar>(
        self,
        operator: &dyn Operator<T>,
        matrix: Option<&Matrix<T>>,
        preconditioner: Option<&dyn Operator<T>>,
        vectors: usize,
    ) -> bool {
        let preconditioner = preconditioner.filter(|preconditioner| preconditioner.weights().is_none());
        if !preconditioner.map_or(self.products && operator.takes_columns(), Operator::takes_columns) {
            return false;
        }
        let is_on_device = matrix.is_some_and(|a| a.context().device() != Device::Cpu);
        let Some(a) = matrix.filter(|_| !is_on_device) else { return true };
        let rows = a.shape().0;
        let in_preconditioner = preconditioner.map_or(0, |preconditioner| match preconditioner.hierarchy() {
            [] => a.entry_count(),
            levels => PRODUCTS_PER_LEVEL * levels.iter().map(|level| level.entries()).sum::<usize>(),
        });
        let loss = PACKING_LOSS + LOSS_PER_VECTOR * vectors.min(MOST_VECTORS_CHARGED);
        rows <= MOST_CACHED_ROWS * a.layout().ranks() || a.entry_count() + in_preconditioner >= loss * rows
    }
}

//! The sparse product.
//!
//! On one device, the order in which a row is summed depends on that row alone: never on the
//! storage format, its neighbours, the block size or the threads. Multigrid's own matrices are the exception. Each of
//! several columns gets the bits that it would get alone.

use super::array::Array;
use super::columns::same_columns;
use super::entries::Entries;
use super::{cpu, gpu};
use crate::base::error::{Result, ensure};
use crate::base::scalar::Scalar;

/// What becomes of a row's sum s = (A x)ᵢ. `V` is a vector, an array or a slice.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Finish<V> {
    /// yᵢ = s
    Store,
    /// yᵢ = yᵢ + s
    Add,
    /// yᵢ = bᵢ − s
    Residual { b: V },
    /// yᵢ = xᵢ + wᵢ (bᵢ − s): a Jacobi sweep. The weights have one column, which serves all.
    Relax { b: V, weights: V },
}

impl<V> Finish<V> {
    pub fn try_map<W>(self, view: impl Fn(V) -> Result<W>) -> Result<Finish<W>> {
        Ok(match self {
            Finish::Store => Finish::Store,
            Finish::Add => Finish::Add,
            Finish::Residual { b } => Finish::Residual { b: view(b)? },
            Finish::Relax { b, weights } => Finish::Relax { b: view(b)?, weights: view(weights)? },
        })
    }

    pub fn map<W>(self, view: impl Fn(V) -> W) -> Finish<W> {
        match self {
            Finish::Store => Finish::Store,
            Finish::Add => Finish::Add,
            Finish::Residual { b } => Finish::Residual { b: view(b) },
            Finish::Relax { b, weights } => Finish::Relax { b: view(b), weights: view(weights) },
        }
    }

    /// The entries read and written for each row, beside the matrix and x.
    pub fn streams(&self) -> usize {
        match self {
            Finish::Store => 1,
            Finish::Add | Finish::Residual { .. } => 2,
            Finish::Relax { .. } => 3,
        }
    }
}

impl<T: Scalar> Finish<&[T]> {
    /// The new entry of y in one of `columns` columns.
    #[inline(always)]
    pub fn entry(self, row: usize, column: usize, columns: usize, sum: T, x: &[T], old: T) -> T {
        let at = row * columns + column;
        match self {
            Finish::Store => sum,
            Finish::Add => old + sum,
            Finish::Residual { b } => b[at] - sum,
            Finish::Relax { b, weights } => x[at] + weights[row] * (b[at] - sum),
        }
    }
}

impl<T: Scalar> Finish<&Array<T>> {
    /// The number of columns, which the arrays must agree on.
    pub fn columns(&self, x: &Array<T>, y: &Array<T>) -> Result<usize> {
        let columns = same_columns(x, y)?;
        if let Finish::Residual { b } | Finish::Relax { b, .. } = self {
            let found = b.columns();
            ensure!(found == columns, "the right-hand side has {found} columns, but {columns} are needed");
        }
        if let Finish::Relax { weights, .. } = self {
            ensure!(weights.columns() == 1, "the weights must have one column, but have {}", weights.columns());
        }
        Ok(columns)
    }
}

/// A matrix in the storage format that suits it and its device. It adds its work to the tally.
pub(crate) trait Product<T>: Send + Sync {
    /// The arrays may be longer than the matrix is wide and high; the rest of `y` stays.
    fn apply(&self, x: &Array<T>, finish: Finish<&Array<T>>, y: &mut Array<T>) -> Result<()>;

    /// Two Jacobi sweeps from zero with these weights, if it can do them at the price of one product.
    fn relax_twice(&self, _b: &Array<T>, _weights: [&Array<T>; 2], _x: &mut Array<T>) -> Option<Result<()>> {
        None
    }

    /// The product for new values on the same pattern, reusing what depends on the pattern alone.
    fn with_values(&self, entries: &Entries<T>) -> Result<Box<dyn Product<T>>>;
}

/// Which part of a rank's entries a product covers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extent<'a> {
    /// The length of x. Only skipped rows have columns from here on.
    pub width: usize,
    /// Rows, rising, that count as empty.
    pub skipped: &'a [u32],
    /// The size of dense blocks, if the caller knows of any; else 1.
    pub block_size: usize,
}

/// Rows are summed in their stored order, which need not be that of rising local columns.
pub(crate) fn product<T: Scalar>(entries: &Entries<T>, extent: Extent) -> Result<Box<dyn Product<T>>> {
    if entries.executor().gpu.is_some()
        && entries.allows_any_order()
        && let Some(product) = gpu::wide_rows::build(entries, extent)?
    {
        return Ok(product);
    }
    match &entries.executor().gpu {
        Some(device) => gpu::product::build(device, entries, extent),
        None => cpu::product::build(entries.executor(), entries.host()?, extent),
    }
}

//! Products of small matrices, with a warp for each row. They need no storage format, and take one launch.

use super::bsr::DeviceBsr;
use super::indexed::finish_arguments;
use super::launch::{Kind, Source, arguments, source};
use super::{Gpu, LANES};
use crate::backend::array::Array;
use crate::backend::entries::Entries;
use crate::backend::product::{Extent, Finish, Product};
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use std::sync::Arc;

pub(super) const WIDE_ROWS: Source = source!("reals.h", "columns.h", "finish.h", "wide_rows.c");
/// With a thread for each, so few rows leave most of a GPU idle while the threads go through them.
const MOST_ROWS: usize = 1 << 15;
/// Shorter rows are quick in any case, unless there are only a few.
const LEAST_MEAN_LEN: usize = 8;
const FEW_ROWS: usize = 1 << 12;

struct WideRows(DeviceBsr);

/// `None` unless the entries are suited.
pub(crate) fn build<T: Scalar>(entries: &Entries<T>, extent: Extent) -> Result<Option<Box<dyn Product<T>>>> {
    let a = entries.on_device()?;
    let rows = a.pattern.rows;
    let is_small = rows <= FEW_ROWS || (rows <= MOST_ROWS && a.len() >= LEAST_MEAN_LEN * rows);
    let is_whole = extent.skipped.is_empty() && a.pattern.width <= extent.width;
    Ok((is_small && is_whole).then(|| Box::new(WideRows(a)) as _))
}

impl WideRows {
    fn multiply<T: Scalar>(
        &self,
        first_weights: Option<&Array<T>>,
        x: &Array<T>,
        finish: Finish<&Array<T>>,
        y: &mut Array<T>,
    ) -> Result<()> {
        let a = &self.0;
        let gpu = a.gpu();
        let rows = a.pattern.rows;
        let columns = finish.columns(x, y)?;
        let x_rows = if matches!(finish, Finish::Relax { .. }) { rows.max(a.pattern.width) } else { a.pattern.width };
        let scalars = a.len() + (x_rows + finish.streams() * rows) * columns;
        gpu.tally.kernel::<T>(a.len() * columns, scalars * size_of::<T>() + 4 * a.len() + 8 * rows);
        let y = y.device_output(gpu, if matches!(finish, Finish::Add) { 0 } else { rows * columns })?;
        let finish = finish.try_map(|array| a.input(array, rows * array.columns()))?;
        let matrix = arguments![
            rows,
            columns,
            a.pattern.starts,
            a.pattern.columns,
            a.values,
            a.optional(first_weights, x_rows)?
        ];
        let vectors = finish_arguments(finish, a.input(x, x_rows * columns)?, y.holding::<T>(rows * columns));
        // SAFETY: the vectors were checked.
        unsafe {
            gpu.launch(
                WIDE_ROWS.of(a.kind),
                "multiply_wide_rows",
                rows * columns * LANES,
                &[&matrix[..], &vectors].concat(),
            )
        }
    }
}

impl<T: Scalar> Product<T> for WideRows {
    fn apply(&self, x: &Array<T>, finish: Finish<&Array<T>>, y: &mut Array<T>) -> Result<()> {
        self.multiply(None, x, finish, y)
    }

    fn relax_twice(&self, b: &Array<T>, [first, weights]: [&Array<T>; 2], x: &mut Array<T>) -> Option<Result<()>> {
        Some(self.multiply(Some(first), b, Finish::Relax { b, weights }, x))
    }

    fn with_values(&self, entries: &Entries<T>) -> Result<Box<dyn Product<T>>> {
        Ok(Box::new(WideRows(entries.on_device()?)))
    }
}

impl Gpu {
    /// `y = A x` for a dense square matrix in double precision, by rows, and vectors in any precision.
    pub fn multiply_dense<D: Scalar, S: Scalar>(
        self: &Arc<Self>,
        a: &Array<D>,
        x: &Array<S>,
        y: &mut Array<S>,
    ) -> Result<()> {
        assert!(D::IS_COMPLEX == S::IS_COMPLEX && a.len() == x.rows() * x.rows() && x.len() == y.len());
        let len = x.len();
        self.tally.kernel::<D>(a.len() * x.columns(), size_of::<D>() * a.len() + 2 * size_of::<S>() * len);
        let arguments = arguments![
            x.rows(),
            x.columns(),
            a.device(self)?,
            S::IS_SINGLE,
            x.device(self)?,
            y.device_output(self, len)?
        ];
        // SAFETY: the lengths were just checked.
        unsafe { self.launch(WIDE_ROWS.of(Kind::of::<D>()), "multiply_dense", len * LANES, &arguments) }
    }
}

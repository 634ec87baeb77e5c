//! The coarse matrix as R (A P), on patterns that are found once.

use crate::backend::algebra::ExtendedColumns;
use crate::backend::array::Array;
use crate::backend::cpu::sparse::bsr::Bsr;
use crate::backend::gpu::bsr::DeviceBsr;
use crate::backend::gpu::csr::DevicePattern;
use crate::backend::gpu::launch::arguments;
use crate::backend::renumbering::Renumbering;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use std::sync::Arc;

/// Its coarse columns are numbered in global order.
pub(crate) struct TripleProduct {
    /// The prolongator's rows for owned and ghost nodes.
    right: DeviceBsr,
    halfway: Arc<DevicePattern>,
    coarse: Arc<DevicePattern>,
}

impl TripleProduct {
    pub fn new<T: Scalar>([r, a, p]: [&DeviceBsr; 3], ghost_rows: &Bsr<T>, columns: &ExtendedColumns) -> Result<Self> {
        let ghost_rows = DeviceBsr::upload(&p.executor, ghost_rows)?;
        let right = p.stacked(&ghost_rows)?.renumbered(&columns.to_positions())?;
        let halfway = a.pattern.product(a.gpu(), &right.pattern, 1)?;
        let coarse = r.pattern.product(a.gpu(), &halfway, 1)?;
        Ok(TripleProduct { right, halfway: halfway.into(), coarse: coarse.into() })
    }

    pub fn blocks(&self) -> usize {
        self.coarse.entries()
    }

    pub fn values(&self, r: &DeviceBsr, a: &DeviceBsr, columns: &ExtendedColumns) -> Result<DeviceBsr> {
        let halfway = a.product_on(&self.right, &self.halfway)?;
        r.product_on(&halfway, &self.coarse)?.renumbered(&Renumbering::from_positions(&columns.sorted))
    }
}

pub(crate) fn restrict_magnitudes(r: &DeviceBsr, factor: f64, fine: &Array<f64>) -> Result<Array<f64>> {
    let pattern = &r.pattern;
    let rows = pattern.rows * r.tile.height;
    let coarse = r.gpu().allocate::<f64>(rows)?;
    let matrix = arguments![rows, r.tile.height, r.tile.width, pattern.starts, pattern.columns, r.values];
    let fine = r.input(fine, pattern.width * r.tile.width)?;
    // SAFETY: there is a magnitude for each column.
    unsafe { r.coarsen("restrict_magnitudes", rows, &[&matrix, &arguments![factor, fine, coarse]]) }?;
    Ok(r.output(coarse))
}

//! The pattern of ILU(0) and IC(0), found on the device.

use super::Gpu;
use super::csr::DevicePattern;
use super::launch::{ABSENT, Kind, Source, arguments, source};
use super::memory::Buffer;
use crate::backend::factors::Factorisation;
use crate::base::error::Result;
use std::sync::Arc;

const FACTOR_PATTERN: Source = source!("factor_pattern.c");

/// L and U of L D U in one CSR by scalar rows: dense blocks, and none on the diagonal. So the triangular solve can
/// take either side as a unit triangle, and one transposition serves both.
pub(super) struct FactorPattern {
    pub triangles: Arc<DevicePattern>,
    /// The rows of a node.
    pub block: usize,
    /// For each node, how many of its blocks belong to L.
    pub lower_lens: Buffer,
}

impl FactorPattern {
    /// `a` is square, and its rows are sorted.
    pub fn new(gpu: &Gpu, a: &DevicePattern, factorisation: Factorisation) -> Result<Self> {
        let block = match factorisation {
            Factorisation::Lu { block } => block,
            Factorisation::Cholesky => 1,
        };
        let lower_only = factorisation == Factorisation::Cholesky;
        let nodes = a.rows / block;
        let cursors = gpu.allocate::<u64>(a.rows)?;
        let starts = gpu.zeroed::<u64>(a.rows + 1)?;
        let lower_lens = gpu.allocate::<u32>(nodes)?;
        let list = |columns: Option<&Buffer>| {
            let arguments =
                arguments![nodes, block, lower_only, a.starts, a.columns, cursors, starts, columns, lower_lens];
            // SAFETY: the pattern is sound, and the second call writes what the first counted.
            unsafe { gpu.launch(FACTOR_PATTERN, "list_blocks", nodes, &arguments) }
        };
        list(ABSENT)?;
        let columns = gpu.allocate::<u32>(gpu.offsets_from_counts(&starts)?)?;
        list(Some(&columns))?;
        let listed = DevicePattern::new(a.rows, starts, columns);
        let triangles = if lower_only { mirrored(gpu, &listed)? } else { listed };
        Ok(FactorPattern { triangles: Arc::new(triangles), block, lower_lens })
    }
}

/// A strictly lower triangle with its transpose.
fn mirrored(gpu: &Gpu, lower: &DevicePattern) -> Result<DevicePattern> {
    // There are no values yet, so the columns stand in for them.
    let (upper, _) = lower.transposed(gpu, Kind::of::<f32>(), &lower.columns, false)?;
    let rows = lower.rows;
    let starts = gpu.allocate::<u64>(rows + 1)?;
    let columns = gpu.allocate::<u32>(2 * lower.entries())?;
    let arguments = arguments![rows, lower.starts, lower.columns, upper.starts, upper.columns, starts, columns];
    // SAFETY: both patterns are sound, and there is room for the entries of both.
    unsafe { gpu.launch(FACTOR_PATTERN, "join_triangles", rows + 1, &arguments) }?;
    Ok(DevicePattern::new(rows, starts, columns))
}

//! Inverts and applies diagonal blocks.

use super::csr::DevicePattern;
use super::launch::{Kind, Source, arguments, first_flagged, source};
use super::memory::Buffer;
use super::{GROUP, Gpu};
use crate::backend::blocks::Blocking;
use crate::backend::cpu::memory;
use crate::base::error::Result;
use crate::base::scalar::Op;
use std::sync::Arc;

const BLOCKS: Source = source!("columns.h", "inverse.h", "blocks.c");
/// A thread inverts a block of up to this many rows, and a group a larger one.
const SMALL_BLOCK: usize = 16;

/// A [`Blocking`] on the device.
pub(crate) struct DeviceBlocking {
    pub gpu: Arc<Gpu>,
    count: usize,
    rows: usize,
    values: usize,
    size: usize,
    /// For variable sizes: each block's first row and first value, and each row's block.
    tables: [Option<Buffer>; 3],
    large_count: usize,
    /// For variable sizes: the blocks that are not small.
    large_blocks: Option<Buffer>,
}

impl DeviceBlocking {
    pub fn new(gpu: &Arc<Gpu>, blocking: &Blocking) -> Result<Self> {
        let count = blocking.count();
        let (size, tables) = match blocking {
            Blocking::Fixed { size, .. } => (*size, [None, None, None]),
            Blocking::Variable { rows, values } => {
                let mut blocks = memory::zeroed::<u32>(rows[count])?;
                (0..count).for_each(|block| blocks[rows[block]..rows[block + 1]].fill(block as u32));
                (0, [gpu.uploaded(rows)?, gpu.uploaded(values)?, gpu.uploaded(&blocks)?].map(Some))
            }
        };
        let (large_count, large_blocks) = match blocking {
            Blocking::Fixed { size, .. } => (if *size > SMALL_BLOCK { count } else { 0 }, None),
            Blocking::Variable { rows, .. } => {
                let is_large = |&block: &usize| rows[block + 1] - rows[block] > SMALL_BLOCK;
                let large: Vec<u32> = (0..count).filter(is_large).map(|block| block as u32).collect();
                (large.len(), Some(gpu.uploaded(&large)?))
            }
        };
        let (rows, values) = (blocking.rows(0..count).end, blocking.values(0..count).end);
        Ok(DeviceBlocking { gpu: gpu.clone(), count, rows, values, size, tables, large_count, large_blocks })
    }

    /// Returns the first singular block, if there is one.
    pub fn invert(
        &self,
        kind: Kind,
        pattern: &DevicePattern,
        values: &Buffer,
        inverses: &Buffer,
    ) -> Result<Option<usize>> {
        assert!(self.rows <= pattern.rows);
        let (gpu, [row_starts, value_starts, _]) = (&self.gpu, self.tables.each_ref().map(Option::as_ref));
        let (scales, pivots) = (gpu.allocate::<f64>(2 * self.rows)?, gpu.allocate::<u32>(self.rows)?);
        let (singular, inverses) = (gpu.zeroed::<u32>(1)?, inverses.holding::<u8>(self.values * kind.bytes()));
        let blocks = arguments![self.size, row_starts, value_starts];
        let matrix = arguments![pattern.starts, pattern.columns, pattern.fitting(kind, values)];
        let common = [&blocks[..], &matrix, &arguments![scales, pivots, inverses, singular]].concat();
        let small = [&arguments![self.count, SMALL_BLOCK][..], &common].concat();
        let large = [&arguments![self.large_blocks.as_ref()][..], &common].concat();
        // SAFETY: the blocks lie within the pattern's rows, the lengths were checked, and each group has a block.
        unsafe {
            gpu.launch(BLOCKS.of(kind), "invert_small_blocks", self.count, &small)?;
            gpu.launch(BLOCKS.of(kind), "invert_large_blocks", self.large_count * GROUP, &large)?;
        }
        gpu.item(&singular, 0).map(first_flagged)
    }

    pub fn apply(&self, kind: Kind, inverses: &Buffer, op: Op, columns: usize, x: &Buffer, y: &Buffer) -> Result<()> {
        let [row_starts, value_starts, blocks] = self.tables.each_ref().map(Option::as_ref);
        let inverses = inverses.holding::<u8>(self.values * kind.bytes());
        let [x, y] = [x, y].map(|vector| vector.holding::<u8>(self.rows * columns * kind.bytes()));
        let transposed = op != Op::Plain;
        let conjugated = op == Op::Adjoint;
        let arguments = [
            &arguments![self.rows, columns, self.size, row_starts, value_starts, blocks][..],
            &arguments![inverses, transposed, conjugated, x, y],
        ]
        .concat();
        // SAFETY: the lengths were just checked.
        unsafe { self.gpu.launch(BLOCKS.of(kind), "apply_blocks", self.rows * columns, &arguments) }
    }
}

//! Sums blocks into new values for a matrix's pattern.

use super::block::Block;
use super::locate::{Locator, NONE, is_long};
use crate::backend::cpu::memory;
use crate::backend::cpu::simd::prefetch;
use crate::base::csr::Pattern;
use crate::base::error::{Error, Result, invalid};
use crate::base::scalar::Scalar;
use crate::comm::numbering::{GlobalOrder, Numbering};
use crate::data::matrix::Matrix;
use std::sync::Arc;

#[cold]
pub(super) fn outside_pattern(row: usize, column: usize) -> Error {
    invalid!("the entry in row {}, column {} is outside the matrix's pattern", row + 1, column + 1).at_row(row)
}

/// The local number of a global index, or [`NONE`] if it is neither owned nor a ghost.
#[inline(always)]
pub(super) fn local_or_none(numbering: &Numbering, global: usize) -> u32 {
    let local = numbering.local(global);
    if (local as usize) < numbering.len() && numbering.global(local) == global { local } else { NONE }
}

/// A rank's rows without their values.
#[derive(Clone)]
pub(super) struct LocalPattern {
    pub pattern: Arc<Pattern>,
    pub numbering: Numbering,
}

impl LocalPattern {
    pub fn of<T: Scalar>(matrix: &Matrix<T>) -> Result<Self> {
        Ok(LocalPattern { pattern: matrix.local()?.pattern().clone(), numbering: matrix.column_numbering() })
    }
}

pub(super) struct KnownRows<T> {
    matrix: Matrix<T>,
    local: LocalPattern,
    order: GlobalOrder,
    values: Vec<T>,
    locator: Locator,
    /// The current block's local columns, and their positions in the current row.
    columns: Vec<u32>,
    positions: Vec<u32>,
}

impl<T: Scalar> KnownRows<T> {
    pub fn new(matrix: &Matrix<T>) -> Result<Self> {
        let local = LocalPattern::of(matrix)?;
        Ok(KnownRows {
            matrix: matrix.clone(),
            order: local.numbering.order(),
            values: memory::zeroed(local.pattern.entries())?,
            local,
            locator: Locator::default(),
            columns: Vec::new(),
            positions: Vec::new(),
        })
    }

    pub fn take(&mut self, block: &Block<T>) -> Result<()> {
        let LocalPattern { pattern, numbering } = &self.local;
        let first_row = self.matrix.layout().owned().start;
        self.columns.clear();
        self.columns.extend(block.columns.iter().map(|&column| local_or_none(numbering, column)));
        self.positions.resize(self.columns.len(), NONE);
        let positions = &mut self.positions[..];
        // In a badly ordered mesh each row misses the cache; this way they do so at the same time.
        for row in block.rows {
            let span = pattern.span(row - first_row);
            for at in [span.start, span.end.saturating_sub(1)] {
                prefetch(pattern.columns().as_ptr().wrapping_add(at));
                prefetch(self.values.as_ptr().wrapping_add(at));
            }
        }
        let mut next = 0;
        while let Some(&leader) = block.rows.get(next) {
            let columns = pattern.columns_of(leader - first_row);
            self.locator.search(columns, 1, self.order, &self.columns, positions);
            if let Some(absent) = positions.iter().position(|&position| position == NONE) {
                return Err(outside_pattern(leader, block.columns[absent]));
            }
            // The rows of a node have the same columns, and one search serves them all.
            let may_share = !is_long(columns.len(), positions.len());
            let mut row = leader;
            loop {
                let entries = &mut self.values[pattern.span(row - first_row)];
                block.mode.scatter(entries, positions.iter().map(|&at| at as usize), block.row_values(next));
                next += 1;
                row += 1;
                if !may_share
                    || block.rows.get(next) != Some(&row)
                    || !same(pattern.columns_of(row - first_row), columns)
                {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Sends nothing.
    pub fn into_matrix(self) -> Result<Matrix<T>> {
        self.matrix.refilled(self.values)
    }
}

/// Rows that differ nearly always do so in their first column.
#[inline(always)]
fn same(a: &[u32], b: &[u32]) -> bool {
    a.first() == b.first() && a == b
}

//! Finds where a block's columns are in a row.

use crate::backend::cpu::search::{SHORT, find_each};
use crate::comm::numbering::GlobalOrder;

/// In place of a column or a position: there is none.
pub(super) const NONE: u32 = u32::MAX;
/// With so many, few columns share a slot.
const SLOTS_PER_COLUMN: usize = 32;
const MOST_SLOTS: usize = 1 << 22;

/// Whether looking up each wanted column costs less than a scan of the row.
#[inline(always)]
pub(super) fn is_long(row_len: usize, wanted: usize) -> bool {
    row_len > 32 * wanted + 96
}

/// The workspace of the searches.
#[derive(Default)]
pub(super) struct Locator {
    table: Vec<u32>,
}

impl Locator {
    /// Finds for each wanted column a position at which the row has it, or [`NONE`]. The row may be in any order.
    ///
    /// It consists of nodes of `size` columns, of which only the first counts. The positions count nodes.
    #[inline(always)]
    pub fn scan(&mut self, row: &[u32], size: usize, wanted: &[u32], found: &mut [u32]) {
        match size {
            1 if SHORT.contains(&row.len()) => find_each(row, wanted, found),
            1 => self.hash(row, 1, wanted, found),
            _ => self.hash(row, size, wanted, found),
        }
    }

    /// Hashes the row into a small table, which stays in cache however the columns are numbered. A later column
    /// overwrites an earlier one in its slot; that one is then searched for.
    #[inline(always)]
    fn hash(&mut self, row: &[u32], size: usize, wanted: &[u32], found: &mut [u32]) {
        let needed = (SLOTS_PER_COLUMN * row.len()).clamp(1, MOST_SLOTS);
        let slots = needed.next_power_of_two();
        if self.table.len() < slots {
            self.table.resize(slots, NONE);
        }
        let table = &mut self.table[..slots];
        let slot = |column: u32| (u64::from(column).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize & (slots - 1);
        for &column in wanted {
            table[slot(column)] = NONE;
        }
        for (position, node) in row.chunks_exact(size).enumerate() {
            table[slot(node[0])] = position as u32;
        }
        for (found, &column) in found.iter_mut().zip(wanted) {
            *found = table[slot(column)];
            if *found != NONE && row[*found as usize * size] != column {
                *found = after_collision(row, size, column);
            }
        }
    }

    /// Like [`scan`](Self::scan), in a matrix's row, which is sorted.
    #[inline(always)]
    pub fn search(&mut self, row: &[u32], size: usize, order: GlobalOrder, wanted: &[u32], found: &mut [u32]) {
        if !is_long(row.len(), size * wanted.len()) {
            return self.scan(row, size, wanted, found);
        }
        for (found, &column) in found.iter_mut().zip(wanted) {
            let at = row.binary_search_by_key(&order.position(column), |&other| order.position(other));
            *found = at.map_or(NONE, |at| (at / size) as u32);
        }
    }
}

#[cold]
fn after_collision(row: &[u32], size: usize, column: u32) -> u32 {
    row.iter().step_by(size).position(|&other| other == column).map_or(NONE, |position| position as u32)
}

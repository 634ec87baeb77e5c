//! Single entries, which are gathered and grouped by rows: in a random order, each would walk a chain in cold memory.

use super::GrowingRows;
use super::chains::WIDTH;
use crate::backend::cpu::memory;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::data::assembly::block::Mode;

/// The ranges of rows by which they are grouped. Fewer entries than this stay in their order.
const BUCKETS: usize = 1024;
/// They wait until there are so many, or until they are this part of the matrix.
const LEAST_WAITING: usize = 1 << 14;
const MATRIX_PER_WAITING: usize = 8;
const INSERT: u32 = 1 << 31;

#[derive(Clone, Copy, bytemuck::Zeroable)]
struct Single<T> {
    row: u32,
    /// With [`INSERT`], if it replaces the entry.
    column: u32,
    value: T,
}

#[derive(Default)]
pub(super) struct Singles<T> {
    waiting: Vec<Single<T>>,
    spare: Vec<Single<T>>,
}

impl<T: Scalar> Singles<T> {
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// A counting sort, which keeps the order within each row.
    fn group(&mut self, rows: usize) -> Result<()> {
        let shift = rows.div_ceil(BUCKETS).next_power_of_two().ilog2();
        let bucket = |single: &Single<T>| (single.row >> shift) as usize;
        if self.waiting.len() < BUCKETS || self.waiting.is_sorted_by_key(bucket) {
            return Ok(());
        }
        let mut next = [0; BUCKETS];
        self.waiting.iter().for_each(|single| next[bucket(single)] += 1);
        let mut total = 0;
        next.iter_mut().for_each(|start| total += std::mem::replace(start, total));
        memory::reserve(&mut self.spare, total)?;
        self.spare.resize(total, bytemuck::Zeroable::zeroed());
        for single in self.waiting.drain(..) {
            self.spare[next[bucket(&single)]] = single;
            next[bucket(&single)] += 1;
        }
        std::mem::swap(&mut self.waiting, &mut self.spare);
        Ok(())
    }
}

impl<T: Scalar> GrowingRows<T> {
    #[inline(always)]
    pub(super) fn take_single(&mut self, row: u32, column: u32, value: T, mode: Mode) -> Result<()> {
        let waiting = &mut self.singles.waiting;
        memory::reserve(waiting, 1)?;
        waiting.push(Single { row, column: if mode == Mode::Insert { column | INSERT } else { column }, value });
        if waiting.len() < LEAST_WAITING.max(self.lines.len() * WIDTH / MATRIX_PER_WAITING) {
            return Ok(());
        }
        self.apply_singles()
    }

    pub(super) fn apply_singles(&mut self) -> Result<()> {
        self.singles.group(self.chains.heads.len())?;
        for at in 0..self.singles.waiting.len() {
            let Single { row, column, value } = self.singles.waiting[at];
            let place = self.place(row, column & !INSERT)?;
            let mode = if column & INSERT == 0 { Mode::Add } else { Mode::Insert };
            mode.apply(&mut self.lines.as_flattened_mut()[place], value);
        }
        self.singles.waiting.clear();
        Ok(())
    }
}

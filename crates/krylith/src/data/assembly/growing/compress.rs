//! Turns the chains into sorted CSR.

use super::GrowingRows;
use super::chains::{Chains, Chunk, END, WIDTH};
use super::columns::SettledColumns;
use crate::backend::cpu::cuts::take_front;
use crate::backend::cpu::memory;
use crate::backend::cpu::simd::prefetch;
use crate::backend::cpu::sparse::accumulator::rising;
use crate::backend::cpu::team::{Team, pieces};
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::data::context::Context;
use crate::data::matrix::Matrix;
use std::ops::Range;

const ROWS_PER_TASK: usize = 1024;
const ROWS_PER_FETCH: usize = 64;
const LINES_PER_FETCH: u32 = 4;
/// The steps in which the old values are freed.
const WAVES: usize = 8;

/// A row's entries by rising global column.
#[derive(Default)]
struct SortedRow {
    /// The positions of the columns in the global order.
    keys: Vec<u32>,
    /// The places of the values.
    places: Vec<usize>,
    /// Sorted, as indices into the two above.
    order: Vec<u32>,
}

struct Sorter<'a> {
    team: &'a Team,
    chains: &'a Chains,
    columns: &'a SettledColumns,
    starts: &'a [usize],
}

impl Sorter<'_> {
    fn sort(&self, row: u32, sorted: &mut SortedRow) {
        let len = self.chains.heads[row as usize].len as usize;
        sorted.keys.resize(len + WIDTH, 0);
        sorted.places.resize(len + WIDTH, 0);
        let mut at = 0;
        // Whole chunks are written, and their unused ends overwritten.
        for chunk in self.chains.of(row) {
            let start = chunk.start(row);
            sorted.keys[at..at + WIDTH].copy_from_slice(&chunk.columns);
            sorted.places[at..at + WIDTH].iter_mut().zip(start..).for_each(|(slot, place)| *slot = place);
            at += chunk.filled as usize;
        }
        sorted.keys.truncate(len);
        if !self.columns.numbering.ghosts.is_empty() {
            let order = self.columns.numbering.order();
            sorted.keys.iter_mut().for_each(|key| *key = order.position(self.columns.local(*key)));
        }
        rising(&sorted.keys, &mut sorted.order);
    }

    /// Writes an item for each entry of some rows. `item` gets a sorted row, an entry of it, and how many rows later the
    /// wanted one is. `foresee` gets each chunk a little earlier.
    fn gather<I: Send>(
        &self,
        rows: Range<usize>,
        items: &mut [I],
        foresee: impl Fn(&Chunk) + Sync,
        item: impl Fn(&SortedRow, usize, usize) -> I + Sync,
    ) {
        let heads = &self.chains.heads;
        let mut rest = &mut items[self.starts[rows.start]..];
        let tasks = pieces(rows.len(), ROWS_PER_TASK).map(|piece| {
            let piece = rows.start + piece.start..rows.start + piece.end;
            (take_front(&mut rest, self.starts[piece.end] - self.starts[piece.start]), piece)
        });
        self.team.map_with(tasks, SortedRow::default, |sorted, (mut out, rows)| {
            let mut leader = rows.start;
            let mut cursors = Vec::with_capacity(ROWS_PER_FETCH);
            for row in rows.clone() {
                if (row - rows.start).is_multiple_of(ROWS_PER_FETCH) {
                    self.chains.fetch(row..rows.end.min(row + ROWS_PER_FETCH), &mut cursors, &foresee);
                }
                if row == leader || heads[row].chunk != heads[leader].chunk {
                    leader = row;
                    self.sort(row as u32, sorted);
                }
                for (slot, &entry) in take_front(&mut out, sorted.order.len()).iter_mut().zip(&sorted.order) {
                    *slot = item(sorted, entry as usize, row - leader);
                }
            }
        });
    }

    /// Goes from the last rows to the first, and frees the lines that no earlier row needs.
    fn values<T: Scalar>(&self, mut lines: Vec<[T; WIDTH]>) -> Result<Vec<T>> {
        let Chains { heads, chunks } = self.chains;
        let mut values = memory::zeroed(self.starts[heads.len()])?;
        let waves = Vec::from_iter(pieces(heads.len(), heads.len().div_ceil(WAVES).max(8 * ROWS_PER_TASK)));
        let newest = Vec::from_iter(waves.iter().map(|rows| heads[rows.clone()].iter().map(|head| head.chunk).max()));
        for (wave, rows) in waves.into_iter().enumerate().rev() {
            let last = &chunks[newest[..=wave].iter().flatten().fold(END, |a, &b| a.max(b)) as usize];
            lines.truncate((last.line + last.group.len) as usize);
            lines.shrink_to_fit();
            let old = lines.as_flattened();
            let foresee = |chunk: &Chunk| {
                let own = chunk.line as usize..(chunk.line + chunk.group.len.min(LINES_PER_FETCH)) as usize;
                own.for_each(|line| prefetch(lines.as_ptr().wrapping_add(line)));
            };
            self.gather(rows, &mut values, foresee, |sorted, entry, later| old[sorted.places[entry] + later * WIDTH]);
        }
        Ok(values)
    }
}

impl<T: Scalar> GrowingRows<T> {
    /// Collective.
    pub fn into_matrix(self, context: &Context) -> Result<Matrix<T>> {
        let rows = self.rows.clone();
        let (local, columns) = context.communicator().agree(self.compress(context.team()))?;
        Matrix::from_local(context, &rows, &columns.numbering.layout, local, columns.numbering.ghosts)
    }

    fn compress(mut self, team: &Team) -> Result<(Csr<T>, SettledColumns)> {
        self.apply_singles()?;
        let GrowingRows { numbers, mut chains, mut lines, indices, singles, .. } = self;
        drop(indices);
        drop(singles);
        chains.chunks.shrink_to_fit();
        lines.shrink_to_fit();
        let columns = numbers.settle()?;
        let mut starts = memory::zeroed(chains.heads.len() + 1)?;
        for (row, head) in chains.heads.iter().enumerate() {
            starts[row + 1] = starts[row] + head.len as usize;
        }
        // Sorting twice lets the old values go before the new columns come, which lowers the peak.
        let sorter = Sorter { team, chains: &chains, columns: &columns, starts: &starts };
        let values = sorter.values(lines)?;
        let order = columns.numbering.order();
        let mut indices = memory::zeroed(values.len())?;
        sorter.gather(0..chains.heads.len(), &mut indices, |_| (), |sorted, entry, _| order.local(sorted.keys[entry]));
        Ok((Csr::new(columns.numbering.len(), starts, indices, values), columns))
    }
}

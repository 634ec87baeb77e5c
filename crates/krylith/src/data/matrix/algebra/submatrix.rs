//! Submatrices: across the ranks, or one for each rank alone.

use super::Matrix;
use crate::backend::algebra::{ColumnMap, LocalRows};
use crate::backend::cpu::memory;
use crate::base::csr::Csr;
use crate::base::error::{Result, ensure};
use crate::base::scalar::Scalar;
use crate::comm::layout::Layout;
use crate::comm::numbering::Numbering;

/// The new index of a column that is not selected.
const UNSELECTED: usize = usize::MAX;

/// Whether the indices are whole blocks, each in its order.
fn are_whole_blocks(indices: &[usize], size: usize) -> bool {
    let is_block = |run: &[usize]| run[0].is_multiple_of(size) && run.iter().copied().eq(run[0]..run[0] + size);
    size == 1 || indices.chunks(size).all(is_block)
}

impl<T: Scalar> Matrix<T> {
    /// The matrix A\[`rows`, `columns`\]. Collective.
    ///
    /// Each rank gives the global indices that become its own part of the result's rows, and of its columns. They may
    /// come in any order and be other ranks' indices, so this also permutes and redistributes a matrix. A row may be
    /// repeated, but not a column. The block size is kept if all indices come as whole blocks.
    pub fn submatrix(&self, rows: &[usize], columns: &[usize]) -> Result<Self> {
        let ranks = self.context().communicator();
        let row_numbering = self.number_indices(self.layout(), rows, "row")?;
        let row_layout = Layout::from_local_len(ranks, rows.len())?;
        let column_layout = Layout::from_local_len(ranks, columns.len())?;
        let of_owned = self.new_column_indices(columns, column_layout.owned().start)?;
        let (fetched, old) = self.fetch_rows(&row_numbering.halo(ranks)?)?;
        let of_ghosts = old.sorted.halo(ranks)?.fetch(&of_owned)?;
        let new_index = |column: u32| {
            let column = old.to_sorted(column) as usize;
            let index = *of_owned.get(column).unwrap_or_else(|| &of_ghosts[column - of_owned.len()]);
            (index != UNSELECTED).then_some(index)
        };
        let reached = if ranks.size() > 1 { 0..fetched.width() as u32 } else { 0..0 };
        let new = Numbering::new(&column_layout, reached.filter_map(new_index));
        let local = new
            .check_len()
            .and_then(|()| ColumnMap::new(self.context().team(), fetched.width(), &new, new_index))
            .and_then(|map| self.select(&fetched, rows, &row_numbering, &map));
        let submatrix = self.result(&row_layout, &column_layout, local)?;
        let cuts_blocks = !are_whole_blocks(rows, self.block_size) || !are_whole_blocks(columns, self.block_size);
        submatrix.with_block_size(if ranks.any(cuts_blocks)? { 1 } else { self.block_size })
    }

    /// A\[`indices`, `indices`\] of a square matrix, for this rank alone. Collective.
    ///
    /// The indices rise. They may be other ranks', and in other ranks' lists too. The block size is kept if they are
    /// whole blocks.
    pub(crate) fn local_submatrix(&self, indices: &[usize]) -> Result<Self> {
        let ranks = self.context().communicator();
        let numbering = self.number_subdomain(indices)?;
        if ranks.size() == 1 && indices.len() == numbering.owned {
            return Ok(self.clone());
        }
        let (fetched, old) = self.fetch_rows(&numbering.halo(ranks)?)?;
        let local = || {
            let context = self.context().local();
            let layout = Layout::even(context.communicator(), indices.len(), 1)?;
            let new = Numbering::new(&layout, []);
            let mut of_owned = memory::collected(std::iter::repeat_n(UNSELECTED, numbering.owned))?;
            for (place, index) in indices.iter().enumerate() {
                if let Some(slot) = of_owned.get_mut(index.wrapping_sub(numbering.first)) {
                    *slot = place;
                }
            }
            let map =
                ColumnMap::new(context.team(), fetched.width(), &new, |column| match of_owned.get(column as usize) {
                    Some(&place) => (place != UNSELECTED).then_some(place),
                    None => indices.binary_search(&old.global(column)).ok(),
                })?;
            let LocalRows { entries, ghosts } = self.select(&fetched, indices, &numbering, &map)?;
            let block_size = if are_whole_blocks(indices, self.block_size) { self.block_size } else { 1 };
            Self::from_entries(&context, &layout, &layout, entries, ghosts)?.with_block_size(block_size)
        };
        ranks.agree(local())
    }

    /// Checks the rising indices of a subdomain of a square matrix, and numbers them. Collective.
    pub(super) fn number_subdomain(&self, indices: &[usize]) -> Result<Numbering> {
        self.check_square()?;
        let check_order = || {
            let fall = indices.windows(2).find(|pair| pair[0] >= pair[1]);
            ensure!(fall.is_none(), "a subdomain's indices must rise, but include {:?}", fall.unwrap_or_default());
            Ok(())
        };
        self.context().communicator().agree(check_order())?;
        self.number_indices(self.layout(), indices, "row")
    }

    fn select(&self, fetched: &Csr<T>, rows: &[usize], numbering: &Numbering, map: &ColumnMap) -> Result<LocalRows<T>> {
        let mut local_rows = memory::zeroed(rows.len())?;
        self.context().team().fill(&mut local_rows, |at| numbering.local(rows[at]));
        self.entries.select(fetched, &local_rows, map)
    }

    /// What each owned column is called in the submatrix, in which this rank's `columns` start at `first`. Collective.
    fn new_column_indices(&self, columns: &[usize], first: usize) -> Result<Vec<usize>> {
        let ranks = self.context().communicator();
        let numbering = self.number_indices(self.column_layout(), columns, "column")?;
        let assign = |indices: &mut [usize], column: u32, index: usize| {
            let earlier = std::mem::replace(&mut indices[column as usize], index);
            ensure!(earlier == UNSELECTED, "column index {} is given more than once", numbering.global(column));
            Ok(())
        };
        let own_choice = || {
            let mut indices = memory::collected(std::iter::repeat_n(UNSELECTED, numbering.len()))?;
            for (&column, index) in columns.iter().zip(first..) {
                assign(&mut indices, numbering.local(column), index)?;
            }
            Ok(indices)
        };
        let mut indices = ranks.agree(own_choice())?;
        let halo = numbering.halo(ranks)?;
        let arrived = halo.begin_reverse(&indices[numbering.owned..])?.finish()?;
        indices.truncate(numbering.owned);
        ranks.agree(
            halo.shared.iter().zip(arrived).try_for_each(|(&column, index)| assign(&mut indices, column, index)),
        )?;
        Ok(indices)
    }
}

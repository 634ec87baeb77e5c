//! Grows a set of rows along the matrix's graph, as the overlap of a subdomain does.

use super::Matrix;
use crate::backend::cpu::memory;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::halo::Halo;
use std::collections::BTreeSet;
use std::ops::Range;

/// The rows that a breadth-first search has reached, by whole blocks.
struct Search {
    block_size: usize,
    owned: Range<usize>,
    has_owned: Vec<bool>,
    foreign: BTreeSet<usize>,
    /// Those whose neighbours have yet to be visited.
    frontier: Vec<usize>,
}

impl Search {
    #[inline]
    fn visit(&mut self, row: usize) {
        let is_known = match self.has_owned.get(row.wrapping_sub(self.owned.start)) {
            Some(&is_known) => is_known,
            None => self.foreign.contains(&row),
        };
        if is_known {
            return;
        }
        let first = row - row % self.block_size;
        let block = first..first + self.block_size;
        match self.owned.contains(&row) {
            true => self.has_owned[first - self.owned.start..][..self.block_size].fill(true),
            false => self.foreign.extend(block.clone()),
        }
        self.frontier.extend(block);
    }

    fn into_rising(self) -> Result<Vec<usize>> {
        let mut rows = memory::with_capacity(self.foreign.len() + self.has_owned.iter().filter(|&&has| has).count())?;
        rows.extend(self.foreign.range(..self.owned.start));
        rows.extend(self.owned.clone().zip(self.has_owned).filter_map(|(row, has)| has.then_some(row)));
        rows.extend(self.foreign.range(self.owned.end..));
        Ok(rows)
    }
}

impl<T: Scalar> Matrix<T> {
    /// These rising indices and all that are within `layers` steps of them, by whole blocks. A step goes from a row to
    /// the columns that it stores. Collective, with the same `layers` on all ranks.
    pub(crate) fn neighbourhood(&self, indices: Vec<usize>, layers: usize) -> Result<Vec<usize>> {
        let ranks = self.context().communicator();
        let owned = self.layout().owned();
        self.number_subdomain(&indices)?;
        if ranks.size() == 1 && indices.len() == owned.len() {
            return Ok(indices);
        }
        let _headroom = ranks.agree(self.headroom())?;
        let mut search = Search {
            block_size: self.block_size,
            owned: owned.clone(),
            has_owned: vec![false; owned.len()],
            foreign: BTreeSet::new(),
            frontier: Vec::new(),
        };
        indices.into_iter().for_each(|row| search.visit(row));
        for _ in 0..layers {
            if !ranks.any(!search.frontier.is_empty())? {
                break;
            }
            let (mut own, mut foreign): (Vec<_>, Vec<_>) =
                search.frontier.drain(..).partition(|row| owned.contains(row));
            if own.len() == owned.len() {
                self.halo().ghosts.iter().for_each(|&ghost| search.visit(ghost));
                own.clear();
            }
            foreign.sort_unstable();
            let halo = Halo::new(ranks, self.layout(), foreign)?;
            let read = own.iter().map(|row| row - owned.start).chain(halo.shared.iter().map(|&row| row as usize));
            let local = ranks.agree(self.entries.excerpt(read))?;
            let neighbours = |row: usize| local.columns_of(row).iter().map(|&column| self.global_column(column));
            own.iter().flat_map(|row| neighbours(row - owned.start)).for_each(|row| search.visit(row));
            let (_, reached) = halo.fetch_lists(|row, list| list.extend(neighbours(row)))?;
            reached.into_iter().for_each(|row| search.visit(row));
        }
        ranks.agree(search.into_rising())
    }
}

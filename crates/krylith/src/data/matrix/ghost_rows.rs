//! Copies of other ranks' rows, for a product or a submatrix that reaches them.

use super::bsr::DistributedBsr;
use crate::backend::cpu::sparse::bsr::Bsr;
use crate::base::csr::Pattern;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::halo::Halo;
use crate::comm::numbering::Numbering;
use std::sync::Arc;

/// The columns of a rank's own rows and of some fetched ones. The first keep their numbers, so that they need no
/// copy, and columns that only fetched rows have follow them.
pub(crate) struct ExtendedColumns {
    /// The same columns with all ghosts in order.
    pub sorted: Numbering,
    /// The number there of each ghost column.
    pub renumbered: Vec<u32>,
}

impl ExtendedColumns {
    #[inline(always)]
    pub fn to_sorted(&self, column: u32) -> u32 {
        (column as usize).checked_sub(self.sorted.owned).map_or(column, |ghost| self.renumbered[ghost])
    }

    #[inline(always)]
    pub fn global(&self, column: u32) -> usize {
        self.sorted.global(self.to_sorted(column))
    }
}

impl<T: Scalar> DistributedBsr<'_, T> {
    /// The rows of the halo's ghosts, and how their columns are numbered. Collective among neighbours.
    pub fn ghost_rows(&self, halo: &Halo) -> Result<(Bsr<'static, T>, ExtendedColumns)> {
        let known = &self.columns;
        let (starts, globals) = halo.fetch_lists(|node, out| {
            out.extend(self.local.columns_of(node).iter().map(|&column| known.global(column)))
        })?;
        let (_, values) = halo.fetch_lists(|node, out| out.extend_from_slice(self.local.row(node).values))?;
        let unknown = globals.iter().copied().filter(|node| known.ghosts.binary_search(node).is_err());
        let further = Numbering::new(&known.layout, unknown).ghosts;
        let local = |node: &usize| match further.binary_search(node) {
            Ok(at) => (known.len() + at) as u32,
            Err(_) => known.local(*node),
        };
        let pattern = Pattern::new(known.len() + further.len(), starts, globals.iter().map(local).collect());
        let rows = Bsr { pattern: Arc::new(pattern), tile: self.local.tile, values: values.into() };
        let ghosts = || known.ghosts.iter().chain(&further).copied();
        let sorted = Numbering::new(&known.layout, ghosts());
        let renumbered = ghosts().map(|ghost| sorted.local(ghost)).collect();
        Ok((rows, ExtendedColumns { sorted, renumbered }))
    }
}

//! Copies of other ranks' rows, for a product or a submatrix that reaches them.

use super::bsr::DistributedBsr;
use crate::backend::algebra::ExtendedColumns;
use crate::backend::cpu::sparse::bsr::Bsr;
use crate::backend::excerpt::Excerpt;
use crate::base::csr::Pattern;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::communicator::Communicator;
use crate::comm::halo::Halo;
use crate::comm::numbering::Numbering;
use std::sync::Arc;

impl<T: Scalar> DistributedBsr<'_, T> {
    /// The rows of the halo's ghosts, and how their columns are numbered. Collective.
    pub fn ghost_rows(&self, ranks: &Communicator, halo: &Halo) -> Result<(Bsr<'static, T>, ExtendedColumns)> {
        let known = &self.columns;
        let mut shared = Excerpt::new(self.local.borrowed());
        ranks.agree(shared.fetch(halo.shared.iter().map(|&node| node as usize)))?;
        let (starts, globals) = halo
            .fetch_lists(|node, out| out.extend(shared.columns_of(node).iter().map(|&column| known.global(column))))?;
        let (_, values) = halo.fetch_lists(|node, out| out.extend_from_slice(shared.row(node).values))?;
        let unknown = globals.iter().copied().filter(|node| known.ghosts.binary_search(node).is_err());
        let further = Numbering::new(&known.layout, unknown).ghosts;
        let local = |node: &usize| match further.binary_search(node) {
            Ok(at) => (known.len() + at) as u32,
            Err(_) => known.local(*node),
        };
        let pattern = Pattern::new(known.len() + further.len(), starts, globals.iter().map(local).collect());
        let rows = Bsr { pattern: Arc::new(pattern), tile: self.local.tile(), values: values.into() };
        let ghosts = || known.ghosts.iter().chain(&further).copied();
        let sorted = Numbering::new(&known.layout, ghosts());
        let renumbered = ghosts().map(|ghost| sorted.local(ghost)).collect();
        Ok((rows, ExtendedColumns { sorted, renumbered }))
    }
}

//! Block matrices across ranks: a matrix seen by nodes, and the way back to a scalar one.

use crate::backend::block_entries::BlockEntries;
use crate::backend::cpu::sparse::bsr::Tile;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::layout::Layout;
use crate::comm::numbering::Numbering;
use crate::data::context::Context;
use crate::data::matrix::Matrix;

/// The layout whose ranks own `count(n)` items where this one's own n.
pub(crate) fn resized(context: &Context, layout: &Layout, count: impl Fn(usize) -> usize) -> Result<Layout> {
    let counts = (0..layout.ranks()).map(|rank| count(layout.owned_by(rank).len()));
    Layout::from_counts(counts, context.communicator().rank())
}

/// The scalar indices of nodes of this size.
pub(crate) fn spelled_out(nodes: &[usize], size: usize) -> Vec<usize> {
    nodes.iter().flat_map(|node| node * size..(node + 1) * size).collect()
}

/// This rank's rows of a block matrix, each in the order of its global columns.
#[derive(Clone)]
pub(crate) struct DistributedBsr<'a, T: Scalar> {
    pub local: BlockEntries<'a, T>,
    pub rows: Layout,
    pub columns: Numbering,
}

impl<'a, T: Scalar> DistributedBsr<'a, T> {
    /// The square matrix `a` by nodes and in this scalar, on the device if there is one. Blocks are padded with zeros.
    pub fn of<U: Scalar>(a: &'a Matrix<U>) -> Result<Self> {
        let size = a.block_size();
        let ghosts = &a.halo().ghosts;
        let rows = resized(a.context(), a.layout(), |count| count / size)?;
        let columns = Numbering::new(&rows, ghosts.iter().map(|ghost| ghost / size));
        let local = a.entries().on_executor()?.by_nodes(a.context().team(), size, ghosts, &columns)?.cast()?;
        Ok(DistributedBsr { local, rows, columns })
    }

    /// A scalar matrix, times `factor`. Collective.
    pub fn matrix<S: Scalar>(&self, context: &Context, factor: f64) -> Result<Matrix<S>> {
        let Tile { height, width } = self.local.tile();
        let rows = resized(context, &self.rows, |nodes| nodes * height)?;
        let columns = resized(context, &self.columns.layout, |nodes| nodes * width)?;
        let local = context.communicator().agree(self.local.scaled_entries(context.executor(), factor))?;
        Matrix::from_entries(context, &rows, &columns, local, spelled_out(&self.columns.ghosts, width))?
            .with_block_size(self.local.tile().common_size())
    }
}

//! Block matrices across ranks: a matrix seen by nodes, and the way back to a scalar one.

use crate::backend::cpu::memory;
use crate::backend::cpu::sparse::bsr::{Bsr, Tile};
use crate::backend::cpu::sparse::builder::{Preallocation, build};
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::layout::Layout;
use crate::comm::numbering::Numbering;
use crate::data::context::Context;
use crate::data::matrix::Matrix;

/// The layout whose ranks own `count(n)` items where this one's own n.
fn resized(context: &Context, layout: &Layout, count: impl Fn(usize) -> usize) -> Result<Layout> {
    let counts = (0..layout.ranks()).map(|rank| count(layout.owned_by(rank).len()));
    Layout::from_counts(counts, context.communicator().rank())
}

/// The values times `factor`, in any precision.
pub(crate) fn scaled<T: Scalar, S: Scalar>(context: &Context, values: &[T], factor: f64) -> Result<Vec<S>> {
    let mut scaled = memory::zeroed(values.len())?;
    context.team().for_pieces(&mut scaled, 1 << 19, |range, out| {
        let pairs = out.iter_mut().zip(&values[range]);
        pairs.for_each(|(out, value)| *out = S::from_parts(value.real() * factor, value.imag() * factor));
    });
    Ok(scaled)
}

/// This rank's rows of a block matrix, each in the order of its global columns.
#[derive(Clone)]
pub(crate) struct DistributedBsr<'a, T: Scalar> {
    pub local: Bsr<'a, T>,
    pub rows: Layout,
    pub columns: Numbering,
}

impl<'a, T: Scalar> DistributedBsr<'a, T> {
    /// The square matrix `a` by nodes, given its rows in this precision. Blocks are padded with zeros.
    pub fn of<U: Scalar>(a: &Matrix<U>, scalar: &'a Csr<T>) -> Result<Self> {
        let size = a.block_size();
        let team = a.context().team();
        let rows = resized(a.context(), a.layout(), |count| count / size)?;
        let columns = Numbering::new(&rows, a.halo().ghosts.iter().map(|ghost| ghost / size));
        if columns.len() * size == scalar.width()
            && let Some(local) = Bsr::view(team, scalar, size)?
        {
            return Ok(DistributedBsr { local, rows, columns });
        }
        let expected_blocks = scalar.entries().div_ceil(size) * 2;
        let preallocation =
            Preallocation { rows: rows.local_len(), width: columns.len(), tile: Tile::square(size), expected_blocks };
        let local = build(team, preallocation, Vec::new, |nodes: &mut Vec<usize>, task, out| {
            for node in task {
                let lines = node * size..(node + 1) * size;
                let stored = &scalar.columns()[scalar.starts()[lines.start]..scalar.starts()[lines.end]];
                nodes.clear();
                nodes.extend(stored.iter().map(|&column| a.global_column(column) / size));
                nodes.dedup();
                nodes.sort_unstable();
                nodes.dedup();
                out.columns.extend(nodes.iter().map(|&node| columns.local(node)));
                for line in lines {
                    let start = out.values.len();
                    let mut at = 0;
                    out.values.resize(start + nodes.len() * size, T::ZERO);
                    for (column, value) in scalar.pairs(line).map(|(column, value)| (a.global_column(column), value)) {
                        while (nodes[at] + 1) * size <= column {
                            at += 1;
                        }
                        out.values[start + at * size + column - nodes[at] * size] = value;
                    }
                }
                out.end_row();
            }
        })?;
        Ok(DistributedBsr { local, rows, columns })
    }

    /// A scalar matrix, times `factor`. Collective.
    pub fn matrix<S: Scalar>(&self, context: &Context, factor: f64) -> Result<Matrix<S>> {
        let Tile { height, width } = self.local.tile;
        let rows = resized(context, &self.rows, |nodes| nodes * height)?;
        let columns = resized(context, &self.columns.layout, |nodes| nodes * width)?;
        let local =
            || Ok(Csr::on(self.local.scalar_pattern(context.team())?, scaled(context, &self.local.values, factor)?));
        let ghosts = self.columns.ghosts.iter().flat_map(|node| node * width..(node + 1) * width).collect();
        let common = (1..=height).rfind(|&size| height.is_multiple_of(size) && width.is_multiple_of(size));
        Matrix::from_local(context, &rows, &columns, context.communicator().agree(local())?, ghosts)?
            .with_block_size(common.unwrap_or(1))
    }
}

//! Block matrices across ranks: a matrix seen by nodes, and how its rows travel.

use crate::backend::cpu::memory;
use crate::backend::cpu::sparse::bsr::{Bsr, Row, Tile};
use crate::backend::cpu::sparse::builder::{Preallocation, build};
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::layout::Layout;
use crate::comm::numbering::Numbering;
use crate::data::context::Context;
use crate::data::matrix::Matrix;
use std::collections::BTreeMap;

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
        let (size, team) = (a.block_size(), a.context().team());
        let rows = resized(a.context(), a.layout(), |count| count / size)?;
        let columns = Numbering::new(&rows, a.halo().ghosts.iter().map(|ghost| ghost / size));
        if columns.len() * size == scalar.width()
            && let Some(local) = Bsr::view(team, scalar, size)?
        {
            return Ok(DistributedBsr { local, rows, columns });
        }
        let expected_blocks = scalar.entries().div_ceil(size) * 2;
        let plan =
            Preallocation { rows: rows.local_len(), width: columns.len(), tile: Tile::square(size), expected_blocks };
        let local = build(team, plan, Vec::new, |nodes: &mut Vec<usize>, task, piece| {
            for node in task {
                let lines = node * size..(node + 1) * size;
                let stored = &scalar.columns()[scalar.starts()[lines.start]..scalar.starts()[lines.end]];
                nodes.clear();
                nodes.extend(stored.iter().map(|&column| a.global_column(column) / size));
                nodes.dedup();
                nodes.sort_unstable();
                nodes.dedup();
                piece.columns.extend(nodes.iter().map(|&node| columns.local(node)));
                for line in lines {
                    let (start, mut at) = (piece.values.len(), 0);
                    piece.values.resize(start + nodes.len() * size, T::ZERO);
                    for (column, value) in scalar.pairs(line).map(|(column, value)| (a.global_column(column), value)) {
                        while (nodes[at] + 1) * size <= column {
                            at += 1;
                        }
                        piece.values[start + at * size + column - nodes[at] * size] = value;
                    }
                }
                piece.end_row();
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

    /// Sums the ranks' contributions to each row at its owner. `partial` has a row for each node of
    /// `rows`, sorted by local column. Collective.
    pub fn deliver(context: &Context, partial: Bsr<'a, T>, rows: &Numbering, columns: &Numbering) -> Result<Self> {
        let (ranks, tile) = (context.communicator(), partial.tile);
        if ranks.size() == 1 {
            return Ok(DistributedBsr { local: partial, rows: rows.layout.clone(), columns: columns.clone() });
        }
        let mut parcels = BTreeMap::<usize, (Vec<[usize; 2]>, Vec<T>)>::new();
        for (node, &global) in (rows.owned..).zip(&rows.ghosts) {
            let (places, values) = parcels.entry(rows.layout.owner(global).expect("a node of the layout")).or_default();
            let row = partial.row(node);
            places.extend(row.columns.iter().map(|&column| [global, columns.global(column)]));
            append_blockwise(row, tile, values);
        }
        let (places, values): (Vec<_>, Vec<_>) =
            parcels.into_iter().map(|(owner, (places, values))| ((owner, places), (owner, values))).unzip();
        let places = ranks.exchange(places)?.into_iter().flat_map(|parcel| parcel.1);
        let values: Vec<T> = ranks.exchange(values)?.into_iter().flat_map(|parcel| parcel.1).collect();
        let mut arrived: Vec<_> = places.zip(values.chunks_exact(tile.area())).collect();
        arrived.sort_by_key(|block| block.0[0]);

        let is_ghost = |column: &&u32| **column as usize >= columns.owned;
        let mut used = vec![false; columns.ghosts.len()];
        for column in (0..rows.owned).flat_map(|node| partial.columns_of(node).iter().rev().take_while(is_ghost)) {
            used[*column as usize - columns.owned] = true;
        }
        let used = columns.ghosts.iter().zip(used).filter(|ghost| ghost.1).map(|ghost| *ghost.0);
        let merged = Numbering::new(&columns.layout, used.chain(arrived.iter().map(|block| block.0[1])));
        let expected_blocks = partial.entries() + arrived.len();
        let plan = Preallocation { rows: rows.owned, width: merged.len(), tile, expected_blocks };
        let local = build(context.team(), plan, Vec::new, |terms: &mut Vec<(usize, usize)>, nodes, piece| {
            let mut later = &arrived[arrived.partition_point(|block| block.0[0] < rows.first + nodes.start)..];
            for node in nodes {
                let (row, extra);
                (row, (extra, later)) = (
                    partial.row(node),
                    later.split_at(later.iter().take_while(|block| block.0[0] == rows.first + node).count()),
                );
                if extra.is_empty() && row.columns.last().filter(is_ghost).is_none() {
                    piece.push_row(row);
                    continue;
                }
                let own = row.columns.iter().map(|&column| columns.global(column));
                terms.clear();
                terms.extend(own.chain(extra.iter().map(|block| block.0[1])).zip(0..));
                terms.sort();
                let sums = || terms.chunk_by(|a, b| a.0 == b.0);
                piece.columns.extend(sums().map(|sum| merged.local(sum[0].0)));
                for r in 0..tile.height {
                    let line = |term: usize| match term.checked_sub(row.columns.len()) {
                        Some(at) => &extra[at].1[r * tile.width..][..tile.width],
                        None => row.line(term, r, tile.width),
                    };
                    for sum in sums() {
                        let start = piece.values.len();
                        piece.values.extend_from_slice(line(sum[0].1));
                        for term in &sum[1..] {
                            piece.values[start..].iter_mut().zip(line(term.1)).for_each(|(sum, &term)| *sum += term);
                        }
                    }
                }
                piece.end_row();
            }
        });
        Ok(DistributedBsr { local: ranks.agree(local)?, rows: rows.layout.clone(), columns: merged })
    }
}

/// Appends a row's values block after block, each row by row.
fn append_blockwise<T: Scalar>(row: Row<T>, tile: Tile, out: &mut Vec<T>) {
    for at in 0..row.columns.len() {
        (0..tile.height).for_each(|r| out.extend_from_slice(row.line(at, r, tile.width)));
    }
}

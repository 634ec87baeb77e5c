//! Sends rows that a rank has computed for its ghosts to their owners, and sums them there.

use super::bsr::DistributedBsr;
use crate::backend::block_entries::{AddedRows, BlockEntries};
use crate::backend::cpu::sparse::bsr::Tile;
use crate::backend::cpu::sparse::builder::RowBuffer;
use crate::backend::excerpt::Excerpt;
use crate::backend::renumbering::Renumbering;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::communicator::Communicator;
use crate::comm::numbering::Numbering;
use crate::data::context::Context;

/// Rows on their way between ranks, laid out as in a block matrix. Their global columns rise.
#[derive(Default)]
struct Parcel<T> {
    /// The global number of each, and its number of blocks.
    rows: Vec<[usize; 2]>,
    columns: Vec<usize>,
    values: Vec<T>,
}

impl<T: Scalar> Parcel<T> {
    fn pack(partial: &Excerpt<T>, tile: Tile, ghosts: &[usize], rows: &Numbering, columns: &Numbering) -> Self {
        let mut parcel = Parcel::default();
        let mut order = Vec::new();
        for &ghost in ghosts {
            let row = partial.row(rows.local(ghost) as usize);
            order.clear();
            order.extend(row.columns.iter().enumerate().map(|(at, &column)| (columns.global(column), at)));
            order.sort();
            parcel.rows.extend((!order.is_empty()).then_some([ghost, order.len()]));
            parcel.columns.extend(order.iter().map(|block| block.0));
            for r in 0..tile.height {
                order.iter().for_each(|&(_, at)| parcel.values.extend_from_slice(row.line(at, r, tile.width)));
            }
        }
        parcel
    }

    /// Sends each parcel to its rank, and joins those that come, by rising sender. Collective.
    fn exchange(ranks: &Communicator, parcels: impl Iterator<Item = (usize, Self)>) -> Result<Self> {
        fn joined<I: bytemuck::Pod + Send>(ranks: &Communicator, parts: Vec<(usize, Vec<I>)>) -> Result<Vec<I>> {
            Ok(ranks.exchange(parts)?.into_iter().flat_map(|(_, items)| items).collect())
        }
        let split = parcels.map(|(to, parcel)| ((to, parcel.rows), ((to, parcel.columns), (to, parcel.values))));
        let (rows, (columns, values)) = split.unzip();
        Ok(Parcel { rows: joined(ranks, rows)?, columns: joined(ranks, columns)?, values: joined(ranks, values)? })
    }

    fn unpack(&self, tile: Tile, rows: &Numbering, columns: &Numbering) -> AddedRows<T> {
        let mut end = 0;
        let mut spans = Vec::with_capacity(self.rows.len());
        for &[row, len] in &self.rows {
            spans.push((rows.local(row), end..end + len));
            end += len;
        }
        spans.sort_by_key(|span| span.0);
        let order = columns.order();
        let mut out = RowBuffer::default();
        for (_, span) in &spans {
            out.columns.extend(self.columns[span.clone()].iter().map(|&column| order.position(columns.local(column))));
            out.values.extend_from_slice(&self.values[span.start * tile.area()..span.end * tile.area()]);
            out.end_row();
        }
        AddedRows { rows: out.into_bsr(columns.len(), tile), targets: spans.iter().map(|span| span.0).collect() }
    }
}

impl<'a, T: Scalar> DistributedBsr<'a, T> {
    /// Sums the contributions to each row at its owner: its own first, and then the others' in rank order. `partial`
    /// has a row for each node of `rows`, sorted by local column on the host and by global column on a device.
    /// Collective.
    pub fn deliver(
        context: &Context,
        partial: BlockEntries<'a, T>,
        rows: &Numbering,
        columns: &Numbering,
    ) -> Result<Self> {
        let ranks = context.communicator();
        let tile = partial.tile();
        if ranks.size() == 1 {
            return Ok(DistributedBsr { local: partial, rows: rows.layout.clone(), columns: columns.clone() });
        }
        let mut outgoing = Excerpt::new(partial.borrowed());
        let is_used = ranks
            .agree(outgoing.fetch(rows.owned..rows.len()).and_then(|()| partial.used_ghosts(rows.owned, columns)))?;
        let owner = |node: usize| rows.layout.owner(node).expect("a node of the layout");
        let runs = rows.ghosts.chunk_by(|&a, &b| owner(a) == owner(b));
        let parcels = runs.map(|ghosts| (owner(ghosts[0]), Parcel::pack(&outgoing, tile, ghosts, rows, columns)));
        let arrived = Parcel::exchange(ranks, parcels)?;

        let used = columns.ghosts.iter().zip(is_used).filter_map(|(&ghost, is_used)| is_used.then_some(ghost));
        let merged = Numbering::new(&columns.layout, used.chain(arrived.columns.iter().copied()));
        let positions = Renumbering::to_positions(&merged, 1, columns.ghosts.iter().copied());
        let added = arrived.unpack(tile, rows, &merged);
        let local = ranks.agree(partial.with_rows_added(context.team(), rows.owned, &positions, &added, &merged))?;
        Ok(DistributedBsr { local, rows: rows.layout.clone(), columns: merged })
    }
}

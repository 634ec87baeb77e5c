//! Sends rows that a rank has computed for its ghosts to their owners, and sums them there.

use super::bsr::DistributedBsr;
use crate::backend::cpu::sparse::bsr::{Bsr, Row, Tile};
use crate::backend::cpu::sparse::builder::{Preallocation, RowBuffer, build};
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::communicator::Communicator;
use crate::comm::numbering::Numbering;
use crate::data::context::Context;

/// A block from another rank, with its global place and its values row by row.
struct Arrival<'a, T> {
    row: usize,
    column: usize,
    values: &'a [T],
}

/// What came from all ranks, by rising sender.
struct Inbox<T> {
    places: Vec<[usize; 2]>,
    values: Vec<T>,
}

/// Sends each ghost's row of `partial` to its owner. Collective.
fn send<T: Scalar>(ranks: &Communicator, partial: &Bsr<T>, rows: &Numbering, columns: &Numbering) -> Result<Inbox<T>> {
    let Tile { height, width } = partial.tile;
    let mut places: Vec<(usize, Vec<[usize; 2]>)> = Vec::new();
    let mut values: Vec<(usize, Vec<T>)> = Vec::new();
    let owner = |node: usize| rows.layout.owner(node).expect("a node of the layout");
    for ghosts in rows.ghosts.chunk_by(|&a, &b| owner(a) == owner(b)) {
        let mut their_places = Vec::new();
        let mut their_values = Vec::new();
        for &ghost in ghosts {
            let row = partial.row(rows.local(ghost) as usize);
            for (at, &column) in row.columns.iter().enumerate() {
                their_places.push([ghost, columns.global(column)]);
                (0..height).for_each(|r| their_values.extend_from_slice(row.line(at, r, width)));
            }
        }
        places.push((owner(ghosts[0]), their_places));
        values.push((owner(ghosts[0]), their_values));
    }
    Ok(Inbox {
        places: ranks.exchange(places)?.into_iter().flat_map(|(_, places)| places).collect(),
        values: ranks.exchange(values)?.into_iter().flat_map(|(_, values)| values).collect(),
    })
}

/// A block to be summed: `number` counts a row's own blocks, and then those that arrived.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Term {
    column: usize,
    number: usize,
}

/// Appends the sums of sorted terms.
fn push_sums<T: Scalar>(terms: &[Term], own: Row<T>, arrived: &[Arrival<T>], tile: Tile, out: &mut RowBuffer<T>) {
    for r in 0..tile.height {
        let line = |term: &Term| match term.number.checked_sub(own.columns.len()) {
            Some(at) => &arrived[at].values[r * tile.width..][..tile.width],
            None => own.line(term.number, r, tile.width),
        };
        for same in terms.chunk_by(|a, b| a.column == b.column) {
            let start = out.values.len();
            out.values.extend_from_slice(line(&same[0]));
            for term in &same[1..] {
                out.values[start..].iter_mut().zip(line(term)).for_each(|(sum, &term)| *sum += term);
            }
        }
    }
}

impl<'a, T: Scalar> DistributedBsr<'a, T> {
    /// Sums the contributions to each row at its owner: its own first, and then the others' in rank order. `partial`
    /// has a row for each node of `rows`, sorted by local column. Collective.
    pub fn deliver(context: &Context, partial: Bsr<'a, T>, rows: &Numbering, columns: &Numbering) -> Result<Self> {
        let ranks = context.communicator();
        let tile = partial.tile;
        if ranks.size() == 1 {
            return Ok(DistributedBsr { local: partial, rows: rows.layout.clone(), columns: columns.clone() });
        }
        let inbox = send(ranks, &partial, rows, columns)?;
        let blocks = inbox.places.iter().zip(inbox.values.chunks_exact(tile.area()));
        let mut arrived: Vec<_> = blocks.map(|(&[row, column], values)| Arrival { row, column, values }).collect();
        arrived.sort_by_key(|block| block.row);

        let is_ghost = |column: &&u32| **column as usize >= columns.owned;
        let mut is_used = vec![false; columns.ghosts.len()];
        for column in (0..rows.owned).flat_map(|node| partial.columns_of(node).iter().rev().take_while(is_ghost)) {
            is_used[*column as usize - columns.owned] = true;
        }
        let used = columns.ghosts.iter().zip(is_used).filter_map(|(&ghost, is_used)| is_used.then_some(ghost));
        let merged = Numbering::new(&columns.layout, used.chain(arrived.iter().map(|block| block.column)));

        let expected_blocks = partial.entries() + arrived.len();
        let size = Preallocation { rows: rows.owned, width: merged.len(), tile, expected_blocks };
        let local = build(context.team(), size, Vec::new, |terms: &mut Vec<Term>, nodes, out| {
            let mut later = &arrived[arrived.partition_point(|block| block.row < rows.first + nodes.start)..];
            for node in nodes {
                let own = partial.row(node);
                let count = later.iter().take_while(|block| block.row == rows.first + node).count();
                let others = later.split_off(..count).expect("as many as were counted");
                if others.is_empty() && own.columns.last().filter(is_ghost).is_none() {
                    out.push_row(own);
                    continue;
                }
                let globals = own.columns.iter().map(|&column| columns.global(column));
                let globals = globals.chain(others.iter().map(|block| block.column));
                terms.clear();
                terms.extend(globals.enumerate().map(|(number, column)| Term { column, number }));
                terms.sort();
                out.columns
                    .extend(terms.chunk_by(|a, b| a.column == b.column).map(|same| merged.local(same[0].column)));
                push_sums(terms, own, others, tile, out);
                out.end_row();
            }
        });
        Ok(DistributedBsr { local: ranks.agree(local)?, rows: rows.layout.clone(), columns: merged })
    }
}

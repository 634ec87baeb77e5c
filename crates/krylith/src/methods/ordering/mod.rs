//! What prepares a matrix for elimination: scalings, a matching, blocks, and orders that reduce fill.
//! The same graphs serve to cut one into parts, and to order one for the cache.
//!
//! An order lists the vertices of a graph from the first eliminated to the last.

pub(crate) mod bisection;
pub(crate) mod breadth_first;
mod coarsening;
pub(crate) mod dissection;
pub(crate) mod elimination;
pub(crate) mod graph;
pub(crate) mod matching;
mod minimum_degree;
pub(crate) mod nodes;
pub(crate) mod pattern;
mod refinement;
pub(crate) mod scaling;
mod separator;
pub(crate) mod triangular;

#[cfg(test)]
mod tests;

use crate::backend::cpu::memory;
use crate::backend::cpu::team::Team;

/// Stands for no vertex, row or column.
pub(crate) const NONE: u32 = u32::MAX;

/// The rows or vertices that a thread takes at a time. Nodes of up to eight rows are not cut.
pub(crate) const PIECE: usize = 4200;

pub(crate) use crate::backend::cpu::supernodal::places as inverse;

/// `item` of each row.
pub(crate) fn by_rows<V: bytemuck::Zeroable + Send>(
    team: &Team,
    rows: usize,
    item: impl Fn(usize) -> V + Sync,
) -> Vec<V> {
    let mut items = memory::scratch(rows);
    team.for_pieces(&mut items, PIECE, |rows, out| rows.zip(out).for_each(|(row, out)| *out = item(row)));
    items
}

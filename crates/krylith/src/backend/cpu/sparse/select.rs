//! Picks rows, and moves or drops their columns: a submatrix, or a permutation.

use super::accumulator::rising;
use super::bsr::Tile;
use super::builder::{Preallocation, build};
use crate::backend::algebra::{ColumnMap, Stacked};
use crate::backend::cpu::simd::prefetch;
use crate::backend::cpu::team::Team;
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::scalar::Scalar;

/// How many rows before their use they are asked for.
const AHEAD: usize = 8;

#[derive(Default)]
struct Workspace<'a, T> {
    /// The columns and values of a task's rows.
    sources: Vec<(&'a [u32], &'a [T])>,
    /// Where their entries go, end to end.
    positions: Vec<u32>,
    kept: Vec<u32>,
}

/// Lists the entries of a row that are not dropped, by rising position.
#[inline(always)]
fn keep_in_order(positions: &[u32], kept: &mut Vec<u32>) {
    let is_kept = |at: &u32| positions[*at as usize] != ColumnMap::DROPPED;
    if positions.iter().filter(|&&position| position != ColumnMap::DROPPED).is_sorted() {
        kept.clear();
        kept.extend((0..positions.len() as u32).filter(is_kept));
    } else {
        rising(positions, kept);
        kept.pop_if(|last| !is_kept(last));
    }
}

pub fn select<T: Scalar>(team: &Team, a: &Stacked<Csr<T>, T>, rows: &[u32], columns: &ColumnMap) -> Result<Csr<T>> {
    let lengths = team.map(rows.chunks(1 << 14), |rows| rows.iter().map(|&row| a.row(row).0.len()).sum::<usize>());
    let expected_blocks = lengths.into_iter().sum();
    let size = Preallocation { rows: rows.len(), width: columns.target.len(), tile: Tile::SCALAR, expected_blocks };
    let order = columns.target.order();
    let selected = build(team, size, Workspace::default, |Workspace { sources, positions, kept }, task, out| {
        // Each step has a loop of its own, in which the cache misses of a permutation overlap.
        sources.clear();
        sources.extend(rows[task].iter().map(|&row| a.row(row)));
        positions.clear();
        for (number, (source, _)) in sources.iter().enumerate() {
            if let Some((columns, values)) = sources.get(number + AHEAD) {
                prefetch(columns.as_ptr());
                prefetch(values.as_ptr());
                prefetch(values.as_ptr_range().end);
            }
            positions.extend_from_slice(source);
        }
        positions.iter_mut().for_each(|column| *column = columns.positions[*column as usize]);
        let mut later = &positions[..];
        for (_, values) in sources.iter() {
            let row = later.split_off(..values.len()).expect("a position for each entry");
            keep_in_order(row, kept);
            out.columns.extend(kept.iter().map(|&at| order.local(row[at as usize])));
            out.values.extend(kept.iter().map(|&at| values[at as usize]));
            out.end_row();
        }
    })?;
    Ok(selected.into_csr())
}

/// It keeps those on the diagonal.
pub fn without_zeros<T: Scalar>(team: &Team, a: &Csr<T>) -> Result<Csr<T>> {
    let size = Preallocation { rows: a.rows(), width: a.width(), tile: Tile::SCALAR, expected_blocks: a.entries() };
    let no_scratch = || ();
    let kept = build(team, size, no_scratch, |(), rows, out| {
        for row in rows {
            for (column, value) in a.pairs(row).filter(|entry| entry.1 != T::ZERO || entry.0 as usize == row) {
                out.columns.push(column);
                out.values.push(value);
            }
            out.end_row();
        }
    })?;
    Ok(kept.into_csr())
}

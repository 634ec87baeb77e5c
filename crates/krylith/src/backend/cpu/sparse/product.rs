//! The product of two sparse matrices, by Gustavson's algorithm: row i of A B is Σₖ aᵢₖ (row k of B).

use super::accumulator::{Marker, ScalarSums, rising};
use super::bsr::{Bsr, Tile};
use super::builder::{Preallocation, build};
use crate::backend::algebra::{ColumnMap, Stacked};
use crate::backend::cpu::memory;
use crate::backend::cpu::team::{Team, pieces};
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const ROWS_PER_TASK: usize = 1024;

/// The symbolic phase: the number of entries, or some number above `most` if there are more than that.
pub fn count<T: Scalar>(team: &Team, a: &Csr<T>, b: &Stacked<Csr<T>, T>, most: usize) -> Result<usize> {
    // A row of the product has at least the entries of its longest term, which shows most dense products at once.
    let longest_term = |row: usize| a.columns_of(row).iter().map(|&inner| b.row(inner).0.len()).max().unwrap_or(0);
    if a.rows().saturating_mul(b.fetched.width()) > most {
        let least = team.map(pieces(a.rows(), ROWS_PER_TASK), |rows| rows.map(longest_term).sum::<usize>());
        let least = least.into_iter().sum();
        if least > most {
            return Ok(least);
        }
    }
    let _markers = memory::headroom(team.threads() * b.fetched.width() * 2 * size_of::<u32>())?;
    let total = AtomicUsize::new(0);
    let marker = || Marker::new(b.fetched.width());
    team.map_with(pieces(a.rows(), ROWS_PER_TASK), marker, |marker, rows| {
        let mut count = 0;
        for row in rows {
            if total.load(Relaxed) + count > most {
                break;
            }
            for &inner in a.columns_of(row) {
                marker.place(b.row(inner).0.iter().copied(), |_, _| ());
            }
            count += marker.columns().len();
            marker.clear();
        }
        total.fetch_add(count, Relaxed);
    });
    Ok(total.into_inner())
}

struct Workspace<T> {
    accumulator: ScalarSums<T>,
    sums: Vec<T>,
    sorted: Vec<u32>,
}

/// The numeric phase.
pub fn multiply<T: Scalar>(
    team: &Team,
    a: &Csr<T>,
    b: &Stacked<Csr<T>, T>,
    columns: &ColumnMap,
    count: usize,
) -> Result<Csr<T>> {
    let _accumulators = memory::headroom(team.threads() * b.fetched.width() * 2 * (size_of::<T>() + size_of::<u32>()))?;
    let own = Bsr::scalar(b.own);
    let fetched = Bsr::scalar(b.fetched);
    let is_fetched = |inner: &&u32| **inner as usize >= own.rows();
    let order = columns.target.order();
    let size =
        Preallocation { rows: a.rows(), width: columns.target.len(), tile: Tile::SCALAR, expected_blocks: count };
    let workspace =
        || Workspace { accumulator: ScalarSums::new(fetched.width(), false), sums: Vec::new(), sorted: Vec::new() };
    let product = build(team, size, workspace, |Workspace { accumulator, sums, sorted }, rows, out| {
        for row in rows {
            // In global order, the terms are from fetched rows, then from its own, and then from fetched ones again.
            let (inner, weights) = a.row(row);
            let below = inner.iter().take_while(is_fetched).count();
            let above = inner.len() - inner[below..].iter().rev().take_while(is_fetched).count();
            let runs =
                [(&fetched, own.rows(), 0..below), (&own, 0, below..above), (&fetched, own.rows(), above..inner.len())];
            for (matrix, first, run) in runs.into_iter().filter(|(_, _, run)| !run.is_empty()) {
                accumulator.add_rows::<8>(matrix, first, &inner[run.clone()], &weights[run]);
            }
            let found = accumulator.take(sums);
            found.iter_mut().for_each(|column| *column = columns.positions[*column as usize]);
            rising(found, sorted);
            out.columns.extend(sorted.iter().map(|&at| order.local(found[at as usize])));
            out.values.extend(sorted.iter().map(|&at| sums[at as usize]));
            out.end_row();
        }
    })?;
    Ok(product.into_csr())
}

/// The sum of the products of each row of A with the same row of B.
pub fn multiply_rows<T: Scalar>(
    team: &Team,
    a: &Csr<T>,
    a_map: &ColumnMap,
    b: &Csr<T>,
    b_map: &ColumnMap,
) -> Result<Vec<T>> {
    let mut sums = memory::zeroed(a.rows())?;
    team.fill(&mut sums, |row| {
        let mut others = b.pairs(row).map(|(column, value)| (b_map.positions[column as usize], value)).peekable();
        a.pairs(row).fold(T::ZERO, |sum, (column, value)| {
            let position = a_map.positions[column as usize];
            while others.next_if(|other| other.0 < position).is_some() {}
            others.next_if(|other| other.0 == position).map_or(sum, |other| sum + value * other.1)
        })
    });
    Ok(sums)
}

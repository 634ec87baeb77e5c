//! The sum A + αB of two sparse matrices.

use super::bsr::Tile;
use super::builder::{Preallocation, build};
use crate::backend::algebra::ColumnMap;
use crate::backend::cpu::memory;
use crate::backend::cpu::team::Team;
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use std::cmp::Ordering;

/// For equal patterns.
pub fn add_values<T: Scalar>(team: &Team, a: &[T], alpha: T, b: &[T]) -> Result<Vec<T>> {
    let mut sums = memory::zeroed(a.len())?;
    team.for_pieces(&mut sums, 1 << 16, |span, out| {
        for ((sum, &a), &b) in out.iter_mut().zip(&a[span.clone()]).zip(&b[span]) {
            *sum = a + alpha * b;
        }
    });
    Ok(sums)
}

/// For any patterns: merges each pair of sorted rows.
pub fn merge<T: Scalar>(
    team: &Team,
    a: &Csr<T>,
    a_map: &ColumnMap,
    alpha: T,
    b: &Csr<T>,
    b_map: &ColumnMap,
) -> Result<Csr<T>> {
    let order = a_map.target.order();
    let position = |map: &ColumnMap, column: Option<&u32>| column.map_or(u32::MAX, |&at| map.positions[at as usize]);
    let expected_blocks = a.entries() + b.entries();
    let size = Preallocation { rows: a.rows(), width: a_map.target.len(), tile: Tile::SCALAR, expected_blocks };
    let no_scratch = || ();
    let sum = build(team, size, no_scratch, |(), rows, out| {
        for row in rows {
            let (a_columns, a_values) = a.row(row);
            let (b_columns, b_values) = b.row(row);
            let mut i = 0;
            let mut j = 0;
            while i < a_columns.len() || j < b_columns.len() {
                let in_a = position(a_map, a_columns.get(i));
                let in_b = position(b_map, b_columns.get(j));
                out.columns.push(order.local(in_a.min(in_b)));
                out.values.push(match in_a.cmp(&in_b) {
                    Ordering::Less => a_values[i],
                    Ordering::Equal => a_values[i] + alpha * b_values[j],
                    Ordering::Greater => alpha * b_values[j],
                });
                i += usize::from(in_a <= in_b);
                j += usize::from(in_b <= in_a);
            }
            out.end_row();
        }
    })?;
    Ok(sum.into_csr())
}

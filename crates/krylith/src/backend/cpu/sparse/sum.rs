//! Sums of sparse matrices: A + αB, and a matrix plus some rows.

use super::bsr::{Bsr, Row, Tile};
use super::builder::{Preallocation, RowBuffer, build};
use crate::backend::algebra::ColumnMap;
use crate::backend::block_entries::AddedRows;
use crate::backend::cpu::memory;
use crate::backend::cpu::team::Team;
use crate::backend::renumbering::Renumbering;
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::numbering::Numbering;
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

/// A block to be summed, in the order of summing.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Term {
    position: u32,
    /// Which of the rows has it, and where.
    source: u32,
    at: u32,
}

/// Appends the sums of sorted terms.
fn push_sums<T: Scalar>(terms: &[Term], sources: &[Row<T>], tile: Tile, out: &mut RowBuffer<T>) {
    for r in 0..tile.height {
        let line = |term: &Term| sources[term.source as usize].line(term.at as usize, r, tile.width);
        for same in terms.chunk_by(|a, b| a.position == b.position) {
            let start = out.values.len();
            out.values.extend_from_slice(line(&same[0]));
            for term in &same[1..] {
                out.values[start..].iter_mut().zip(line(term)).for_each(|(sum, &term)| *sum += term);
            }
        }
    }
}

/// The rows of `a` are sorted by local column.
pub fn add_rows<T: Scalar>(
    team: &Team,
    a: &Bsr<T>,
    rows: usize,
    positions: &Renumbering,
    added: &AddedRows<T>,
    target: &Numbering,
) -> Result<Bsr<'static, T>> {
    let order = target.order();
    let expected_blocks = a.starts()[rows] + added.rows.entries();
    let size = Preallocation { rows, width: target.len(), tile: a.tile, expected_blocks };
    build(team, size, Default::default, |(terms, sources): &mut (Vec<Term>, Vec<Row<T>>), nodes, out| {
        let mut next = added.targets.partition_point(|&node| (node as usize) < nodes.start);
        for node in nodes {
            sources.clear();
            sources.push(a.row(node));
            while added.targets.get(next) == Some(&(node as u32)) {
                sources.push(added.rows.row(next));
                next += 1;
            }
            if sources.len() == 1 && sources[0].columns.last().is_none_or(|&last| (last as usize) < target.owned) {
                out.push_row(sources[0]);
                continue;
            }
            terms.clear();
            for (row, source) in sources.iter().zip(0..) {
                let position = |column: u32| if source == 0 { positions.of(column) } else { column };
                terms.extend(row.columns.iter().zip(0..).map(|(&column, at)| Term {
                    position: position(column),
                    source,
                    at,
                }));
            }
            terms.sort();
            out.columns
                .extend(terms.chunk_by(|a, b| a.position == b.position).map(|same| order.local(same[0].position)));
            push_sums(terms, sources, a.tile, out);
            out.end_row();
        }
    })
}

//! Scalar rows by square blocks.

use super::bsr::{Bsr, NODES_PER_TASK, Tile};
use super::builder::{Preallocation, build};
use crate::backend::cpu::cuts::split_by_lengths;
use crate::backend::cpu::memory;
use crate::backend::cpu::team::{Team, pieces};
use crate::backend::renumbering::Renumbering;
use crate::base::csr::Pattern;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::numbering::Numbering;

/// The pattern of nodes, if every block is dense and stored in one run.
fn dense_pattern(team: &Team, scalar: &Pattern, size: usize) -> Result<Option<Pattern>> {
    let area = size * size;
    if !scalar.entries().is_multiple_of(area) {
        return Ok(None);
    }
    let starts = memory::collected(scalar.starts().iter().step_by(size).map(|start| start / area))?;
    let mut columns = memory::zeroed(scalar.entries() / area)?;
    let tasks = || pieces(starts.len() - 1, NODES_PER_TASK / 4);
    let outs = split_by_lengths(&mut columns, tasks().map(|nodes| starts[nodes.end] - starts[nodes.start]));
    let dense = team.map(tasks().zip(outs), |(mut nodes, out)| {
        let mut out = out.iter_mut();
        nodes.all(|node| {
            let first = scalar.columns_of(node * size);
            first.len().is_multiple_of(size)
                && (1..size).all(|r| scalar.columns_of(node * size + r) == first)
                && first.chunks_exact(size).zip(&mut out).all(|(run, out)| {
                    *out = run[0] / size as u32;
                    run[0] == *out * size as u32 && run[size - 1] == run[0] + size as u32 - 1
                })
        })
    });
    Ok((!dense.contains(&false)).then(|| Pattern::new(scalar.width() / size, starts, columns)))
}

/// Dense blocks are viewed without a copy, and others padded with zeros. `positions` puts the scalar columns in global
/// order, with room for whole nodes.
pub fn by_nodes<'a, T: Scalar>(
    team: &Team,
    scalar: Bsr<'a, T>,
    size: usize,
    positions: &Renumbering,
    target: &Numbering,
) -> Result<Bsr<'a, T>> {
    let tile = Tile::square(size);
    if positions.width == scalar.width()
        && let Some(pattern) = dense_pattern(team, &scalar, size)?
    {
        return Ok(Bsr { pattern: pattern.into(), tile, values: scalar.values });
    }
    let order = target.order();
    let expected_blocks = scalar.entries().div_ceil(size) * 2;
    let preallocation = Preallocation { rows: scalar.rows() / size, width: target.len(), tile, expected_blocks };
    build(team, preallocation, Vec::new, |nodes: &mut Vec<usize>, task, out| {
        for node in task {
            let lines = node * size..(node + 1) * size;
            nodes.clear();
            nodes.extend(
                scalar.columns()[scalar.span_of(&lines)].iter().map(|&column| positions.of(column) as usize / size),
            );
            nodes.dedup();
            nodes.sort_unstable();
            nodes.dedup();
            out.columns.extend(nodes.iter().map(|&node| order.local(node as u32)));
            for line in lines.map(|line| scalar.row(line)) {
                let start = out.values.len();
                let mut at = 0;
                out.values.resize(start + nodes.len() * size, T::ZERO);
                for (column, &value) in
                    line.columns.iter().map(|&column| positions.of(column) as usize).zip(line.values)
                {
                    while (nodes[at] + 1) * size <= column {
                        at += 1;
                    }
                    out.values[start + at * size + column - nodes[at] * size] = value;
                }
            }
            out.end_row();
        }
    })
}

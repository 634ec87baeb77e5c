//! The transpose by counting sort, of a pattern, of scalar rows and of block rows. Its rows are sorted.
//!
//! Each task owns a range of columns, and reads only the runs of rows that reach into it.

use super::bsr::{Bsr, Tile};
use crate::backend::cpu::cuts::split_by_lengths;
use crate::backend::cpu::memory;
use crate::backend::cpu::team::{Team, pieces};
use crate::base::csr::{Csr, Pattern};
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use bytemuck::Zeroable;
use std::ops::Range;
use std::sync::Arc;

/// Consecutive rows, and the range that their columns lie in.
struct Run {
    rows: Range<usize>,
    columns: Range<usize>,
}

impl Run {
    fn new(a: &Pattern, rows: Range<usize>) -> Self {
        let mut least = u32::MAX;
        let mut most = 0;
        for &column in &a.columns()[a.span_of(&rows)] {
            least = least.min(column);
            most = most.max(column);
        }
        Run { rows, columns: least as usize..most as usize + 1 }
    }
}

/// One task's rows of the transpose.
struct Target<'a, V> {
    /// The column of the operand that its first row comes from.
    first: usize,
    /// Its rows' offsets in the whole transpose.
    starts: &'a [usize],
    /// Where each row's next entry goes in `columns`.
    next: Vec<usize>,
    columns: &'a mut [u32],
    values: &'a mut [V],
}

/// Counts the entries in each column, and has `scatter` place those of a run of rows. An entry has `each` values.
fn counting_sort<V: Zeroable + Send>(
    team: &Team,
    a: &Pattern,
    each: usize,
    scatter: impl Fn(Range<usize>, &mut Target<V>) + Sync,
) -> Result<(Pattern, Vec<V>)> {
    let runs = team.map(pieces(a.rows(), 1024), |rows| Run::new(a, rows));
    let reaching =
        |own: Range<usize>| runs.iter().filter(move |run| run.columns.start < own.end && own.start < run.columns.end);
    let share = a.width().div_ceil(team.threads()).max(256);
    let mut starts: Vec<usize> = memory::zeroed(a.width() + 1)?;
    team.for_pieces(&mut starts[1..], share, |own, counts| {
        for run in reaching(own.clone()) {
            for &column in &a.columns()[a.span_of(&run.rows)] {
                if let Some(count) = counts.get_mut((column as usize).wrapping_sub(own.start)) {
                    *count += 1;
                }
            }
        }
    });
    (0..a.width()).for_each(|row| starts[row + 1] += starts[row]);
    let mut columns = memory::zeroed(a.entries())?;
    let mut values = memory::zeroed(a.entries() * each)?;
    let lengths = || pieces(a.width(), share).map(|own| starts[own.end] - starts[own.start]);
    let outs =
        split_by_lengths(&mut columns, lengths()).zip(split_by_lengths(&mut values, lengths().map(|len| len * each)));
    let outcomes = team.map(pieces(a.width(), share).zip(outs), |(own, (columns, values))| {
        let starts = &starts[own.start..=own.end];
        let next = memory::collected(starts[..own.len()].iter().map(|start| start - starts[0]))?;
        let mut target = Target { first: own.start, starts, next, columns, values };
        reaching(own).for_each(|run| scatter(run.rows.clone(), &mut target));
        Ok(())
    });
    outcomes.into_iter().collect::<Result<()>>()?;
    Ok((Pattern::new(a.rows(), starts, columns), values))
}

/// Places the entries of `rows`, which have these `values`.
#[inline(never)]
fn scatter_scalars<V>(a: &Pattern, rows: Range<usize>, values: impl Iterator<Item = V>, target: &mut Target<V>) {
    let span = a.span_of(&rows);
    // One loop over all entries saves a mispredicted branch for each row.
    let mut steps = vec![0u32; span.len() + 1];
    a.starts()[rows.start + 1..=rows.end].iter().for_each(|end| steps[end - span.start] += 1);
    let first = target.first;
    let next = &mut target.next[..];
    let out_columns = &mut *target.columns;
    let out_values = &mut target.values[..out_columns.len()];
    let mut row = rows.start as u32;
    for ((&column, value), step) in a.columns()[span].iter().zip(values).zip(steps) {
        row += step;
        if let Some(next) = next.get_mut((column as usize).wrapping_sub(first)) {
            out_columns[*next] = row;
            out_values[*next] = value;
            *next += 1;
        }
    }
}

#[inline(always)]
fn conjugate_if<T: Scalar>(conjugate: bool, value: T) -> T {
    if conjugate { value.conjugate() } else { value }
}

fn scatter_blocks<T: Scalar>(a: &Bsr<T>, nodes: Range<usize>, conjugate: bool, target: &mut Target<T>) {
    let Tile { height, width } = a.tile;
    for node in nodes {
        let row = a.row(node);
        for (at, &column) in row.columns.iter().enumerate() {
            let own = (column as usize).wrapping_sub(target.first);
            let Some(next) = target.next.get_mut(own) else { continue };
            target.columns[*next] = node as u32;
            let start = target.starts[own] - target.starts[0];
            let len = target.starts[own + 1] - target.starts[own];
            let out = &mut target.values[(start * width + *next - start) * height..];
            for r in 0..height {
                for (c, &value) in row.line(at, r, width).iter().enumerate() {
                    out[c * len * height + r] = conjugate_if(conjugate, value);
                }
            }
            *next += 1;
        }
    }
}

pub(crate) fn transpose_pattern(team: &Team, a: &Pattern) -> Result<Pattern> {
    let scatter = |rows, target: &mut Target<()>| scatter_scalars(a, rows, std::iter::repeat(()), target);
    counting_sort(team, a, 1, scatter).map(|(pattern, _)| pattern)
}

/// Aᵀ, or Aᴴ if `conjugate`.
pub(crate) fn transpose<T: Scalar>(team: &Team, a: &Csr<T>, conjugate: bool) -> Result<Csr<T>> {
    Ok(Bsr::scalar(a).transposed(team, conjugate)?.into_csr())
}

impl<T: Scalar> Bsr<'_, T> {
    pub fn adjoint(&self, team: &Team) -> Result<Bsr<'static, T>> {
        self.transposed(team, true)
    }

    fn transposed(&self, team: &Team, conjugate: bool) -> Result<Bsr<'static, T>> {
        let (pattern, values) = counting_sort(team, self, self.tile.area(), |rows, target| match self.tile {
            Tile::SCALAR => {
                let values = self.values[self.span_of(&rows)].iter().map(|&value| conjugate_if(conjugate, value));
                scatter_scalars(self, rows, values, target)
            }
            _ => scatter_blocks(self, rows, conjugate, target),
        })?;
        let tile = Tile { height: self.tile.width, width: self.tile.height };
        Ok(Bsr { pattern: Arc::new(pattern), tile, values: values.into() })
    }
}

//! Factors L D U by blocks, with unit triangles. D is stored inverted, with the rows of U, so that no
//! row waits for a division.

use super::packed::Packed;
use super::row::Diagonal;
use super::schedule::{Grain, Schedule};
use super::survey::{Survey, dependencies};
use crate::backend::cpu::memory;
use crate::backend::cpu::sparse::transpose::transpose_pattern;
use crate::backend::cpu::team::{Team, pieces};
use crate::backend::executor::Executor;
use crate::backend::triangle::{Form, Side};
use crate::base::csr::Pattern;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use std::sync::Arc;

/// The blocks on one side of a pattern's diagonal.
pub(super) struct Half<T> {
    pub pattern: Arc<Pattern>,
    pub packed: Packed<T>,
}

pub(crate) struct Ldu<T> {
    pub(super) lower: Half<T>,
    pub(super) upper: Half<T>,
}

/// The blocks in which a square matrix with sorted rows has entries.
fn block_pattern(team: &Team, a: &Arc<Pattern>, block: usize) -> Result<Arc<Pattern>> {
    if block == 1 {
        return Ok(a.clone());
    }
    let nodes = a.rows() / block;
    let parts = team.map(pieces(nodes, 1024), |nodes| {
        let (mut lens, mut columns, mut found) = (Vec::new(), Vec::new(), Vec::new());
        for first in nodes.map(|node| node * block) {
            found.clear();
            for row in (first..first + block).filter(|&row| row == first || a.columns_of(row) != a.columns_of(first)) {
                let mut end = 0;
                for &column in a.columns_of(row) {
                    if column as usize >= end {
                        found.push(column / block as u32);
                        end = (column as usize / block + 1) * block;
                    }
                }
            }
            found.sort_unstable();
            found.dedup();
            lens.push(found.len());
            columns.extend_from_slice(&found);
        }
        (lens, columns)
    });
    let mut starts = memory::with_capacity(nodes + 1)?;
    let mut columns = memory::with_capacity(parts.iter().map(|part| part.1.len()).sum())?;
    starts.push(0);
    for (lens, more) in parts {
        lens.into_iter().for_each(|len| starts.push(starts[starts.len() - 1] + len));
        columns.extend(more);
    }
    Ok(Arc::new(Pattern::new(nodes, starts, columns)))
}

/// The transpose of a pattern's entries on one side of its diagonal.
fn flipped(team: &Team, pattern: &Pattern, side: Side) -> Result<Arc<Pattern>> {
    let rows = pattern.rows();
    let form = Form::local(side, true);
    let mut starts = memory::with_capacity(rows + 1)?;
    let mut columns = memory::with_capacity(pattern.entries())?;
    starts.push(0);
    for row in 0..rows {
        columns.extend(pattern.columns_of(row).iter().filter(|&&column| form.needs(rows, row, column as usize)));
        starts.push(columns.len());
    }
    transpose_pattern(team, &Pattern::new(rows, starts, columns)).map(Arc::new)
}

fn copy_transposed_block<T: Scalar>(size: usize, from: &[T], conjugate: bool, to: &mut [T]) {
    for i in 0..size {
        for j in 0..size {
            to[j * size + i] = if conjugate { from[i * size + j].conjugate() } else { from[i * size + j] };
        }
    }
}

impl<T: Scalar> Half<T> {
    /// A row's columns, rising.
    #[inline(always)]
    fn columns(&self, row: usize) -> &[u32] {
        let schedule = &self.packed.schedule;
        &self.pattern.columns()[dependencies(&self.pattern, &schedule.form, row, schedule.lens[row] as usize)]
    }

    /// The block in the `k`th of those columns.
    #[inline(always)]
    fn block(&self, row: usize, k: usize) -> &[T] {
        let schedule = &self.packed.schedule;
        let slot = schedule.places[row] + schedule.form.side.in_turn(schedule.lens[row] as usize, k);
        &self.packed.values[slot * schedule.block.pow(2)..][..schedule.block.pow(2)]
    }

    /// The inverse of a row's block of D, which only an upper half has.
    #[inline(always)]
    fn inverse(&self, row: usize) -> &[T] {
        let schedule = &self.packed.schedule;
        &self.packed.values[schedule.slots_of(row).end * schedule.block.pow(2)..][..schedule.block.pow(2)]
    }

    /// Takes the values of a half whose pattern is this one's transpose, and D from `upper` if given.
    pub fn copy_transposed(&mut self, team: &Team, from: &Self, upper: Option<&Self>, conjugate: bool) {
        let (pattern, schedule) = (&self.pattern, self.packed.schedule.clone());
        let (size, side) = (schedule.block, schedule.form.side);
        self.packed.fill(team, |row, slots| {
            let columns = pattern.columns_of(row);
            let (slots, inverse) = slots.split_at_mut(columns.len() * size * size);
            if let Some(upper) = upper {
                copy_transposed_block(size, upper.inverse(row), conjugate, inverse);
            }
            for (turn, slot) in slots.chunks_exact_mut(size * size).enumerate() {
                let column = columns[side.in_turn(columns.len(), turn)] as usize;
                let k = from.columns(column).partition_point(|&other| (other as usize) < row);
                copy_transposed_block(size, from.block(column, k), conjugate, slot);
            }
            true
        });
    }
}

impl<T: Scalar> Ldu<T> {
    /// Zeros on the patterns that `pattern` gives for each side.
    fn zeroed(
        team: &Team,
        block: usize,
        grain: Grain,
        pattern: impl Fn(Side) -> Result<Arc<Pattern>> + Sync,
    ) -> Result<Self> {
        let mut surveys = team.map([Side::Lower, Side::Upper], |side| -> Result<_> {
            let pattern = pattern(side)?;
            Ok((Survey::new(pattern.clone(), &Form::local(side, side == Side::Lower), block, grain)?, pattern))
        });
        let mut next = |diagonal| -> Result<_> {
            let (survey, pattern) = surveys.remove(0)?;
            Ok(Half { packed: Packed::zeroed(Arc::new(Schedule::new(team, survey)?), diagonal)?, pattern })
        };
        Ok(Ldu { lower: next(Diagonal::Unit)?, upper: next(Diagonal::Factor)? })
    }

    /// Room for ILU(0) of a square matrix with sorted rows.
    pub fn for_lu(team: &Team, a: &Arc<Pattern>, block: usize, grain: Grain) -> Result<Self> {
        let pattern = block_pattern(team, a, block)?;
        Self::zeroed(team, block, grain, |_| Ok(pattern.clone()))
    }

    /// Room for IC(0) of its lower triangle.
    pub fn for_cholesky(team: &Team, a: &Arc<Pattern>, grain: Grain) -> Result<Self> {
        Self::zeroed(
            team,
            1,
            grain,
            |side| if side == Side::Lower { Ok(a.clone()) } else { flipped(team, a, Side::Lower) },
        )
    }

    /// Room for the transpose.
    pub fn for_transpose(&self, team: &Team, grain: Grain) -> Result<Self> {
        Self::zeroed(team, self.block(), grain, |side| match side {
            Side::Lower => flipped(team, &self.upper.pattern, Side::Upper),
            Side::Upper => flipped(team, &self.lower.pattern, Side::Lower),
        })
    }

    /// Takes the values of the factors whose [`for_transpose`](Self::for_transpose) this is.
    pub fn copy_transposed(&mut self, team: &Team, from: &Self, conjugate: bool) {
        self.lower.copy_transposed(team, &from.upper, None, conjugate);
        self.upper.copy_transposed(team, &from.lower, Some(&from.upper), conjugate);
    }

    pub fn block(&self) -> usize {
        self.lower.packed.schedule.block
    }

    /// Solves L D U y = x in each column.
    pub fn solve(&self, executor: &Executor, columns: usize, x: &[T], y: &mut [T]) {
        self.lower.packed.solve(executor, T::ONE, columns, Some(x), y);
        self.upper.packed.solve(executor, T::ONE, columns, None, y);
    }
}

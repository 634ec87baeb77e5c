//! Builds a sparse matrix of unknown size on many threads, in one pass.
//!
//! A task writes its rows to a buffer that stays in cache. Once all earlier tasks are done, their
//! place is known, and whichever thread finds that out copies them there. No thread waits.

use super::bsr::{Bsr, Row, Tile};
use crate::backend::cpu::memory;
use crate::backend::cpu::team::Team;
use crate::base::csr::Pattern;
use crate::base::error::Result;
use crate::base::lock;
use crate::base::scalar::Scalar;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

/// Consecutive rows, laid out as in [`Bsr`].
#[derive(Default)]
pub(crate) struct RowBuffer<T> {
    ends: Vec<usize>,
    pub columns: Vec<u32>,
    pub values: Vec<T>,
}

impl<T: Scalar> RowBuffer<T> {
    #[inline(always)]
    pub fn end_row(&mut self) {
        self.ends.push(self.columns.len());
    }

    #[inline(always)]
    pub fn push_row(&mut self, row: Row<T>) {
        self.columns.extend_from_slice(row.columns);
        self.values.extend_from_slice(row.values);
        self.end_row();
    }

    pub fn into_bsr(mut self, width: usize, tile: Tile) -> Bsr<'static, T> {
        self.ends.insert(0, 0);
        Bsr { pattern: Arc::new(Pattern::new(width, self.ends, self.columns)), tile, values: self.values.into() }
    }
}

/// The size of a matrix to be built.
pub(crate) struct Preallocation {
    pub rows: usize,
    pub width: usize,
    pub tile: Tile,
    /// The room to set aside. Unused room is never touched; too little costs a serial copy.
    pub expected_blocks: usize,
}

/// Puts the tasks' buffers in order. Its slices are the part of the matrix that has not been given out.
struct Queue<'a, T> {
    next_task: usize,
    placed_blocks: usize,
    early: BTreeMap<usize, RowBuffer<T>>,
    spare: Vec<RowBuffer<T>>,
    /// Once a buffer does not fit, it and all later ones.
    overflow: Vec<RowBuffer<T>>,
    ends: &'a mut [usize],
    columns: &'a mut [u32],
    values: &'a mut [T],
}

/// A buffer's part of the matrix.
struct Destination<'a, T> {
    first_block: usize,
    ends: &'a mut [usize],
    columns: &'a mut [u32],
    values: &'a mut [T],
}

impl<'a, T> Queue<'a, T> {
    fn next_ready(&mut self) -> Option<(RowBuffer<T>, Destination<'a, T>)> {
        loop {
            let buffer = self.early.remove(&self.next_task)?;
            self.next_task += 1;
            if !self.overflow.is_empty() || buffer.columns.len() > self.columns.len() {
                self.overflow.push(buffer);
                continue;
            }
            let place = Destination {
                first_block: self.placed_blocks,
                ends: self.ends.split_off_mut(..buffer.ends.len())?,
                columns: self.columns.split_off_mut(..buffer.columns.len())?,
                values: self.values.split_off_mut(..buffer.values.len())?,
            };
            self.placed_blocks += buffer.columns.len();
            return Some((buffer, place));
        }
    }
}

/// `task` appends the given rows to a buffer.
pub(crate) fn build<T: Scalar, S>(
    team: &Team,
    size: Preallocation,
    scratch: impl Fn() -> S + Sync,
    task: impl Fn(&mut S, Range<usize>, &mut RowBuffer<T>) + Sync,
) -> Result<Bsr<'static, T>> {
    const VALUES_PER_TASK: usize = 1 << 14;
    let Preallocation { rows, width, tile, expected_blocks } = size;
    let share = (VALUES_PER_TASK * rows / (expected_blocks * tile.area()).max(1)).clamp(1, VALUES_PER_TASK);
    let mut starts: Vec<usize> = memory::zeroed(rows + 1)?;
    let mut columns = memory::zeroed(expected_blocks)?;
    let mut values = memory::zeroed(expected_blocks * tile.area())?;
    let queue = Mutex::new(Queue {
        next_task: 0,
        placed_blocks: 0,
        early: BTreeMap::new(),
        spare: Vec::new(),
        overflow: Vec::new(),
        ends: &mut starts[1..],
        columns: &mut columns,
        values: &mut values,
    });
    let failure = OnceLock::new();
    team.for_each_with(rows.div_ceil(share), scratch, |scratch, number| {
        // Buffers that wait, or that do not fit, pile up.
        if let Err(fault) = memory::check() {
            failure.get_or_init(|| fault);
        }
        if failure.get().is_some() {
            return;
        }
        let mut buffer = lock(&queue).spare.pop().unwrap_or_default();
        task(scratch, number * share..rows.min((number + 1) * share), &mut buffer);
        let mut held = lock(&queue);
        held.early.insert(number, buffer);
        while let Some((mut buffer, place)) = held.next_ready() {
            drop(held);
            place.ends.iter_mut().zip(buffer.ends.drain(..)).for_each(|(out, end)| *out = place.first_block + end);
            place.columns.copy_from_slice(&buffer.columns);
            place.values.copy_from_slice(&buffer.values);
            buffer.columns.clear();
            buffer.values.clear();
            held = lock(&queue);
            held.spare.push(buffer);
        }
    });
    failure.into_inner().map_or(Ok(()), Err)?;
    let Queue { placed_blocks, ends, overflow, .. } = queue.into_inner().unwrap_or_else(PoisonError::into_inner);
    let placed_rows = rows - ends.len();
    starts.truncate(placed_rows + 1);
    columns.truncate(placed_blocks);
    values.truncate(placed_blocks * tile.area());
    for buffer in overflow {
        memory::reserve(&mut columns, buffer.columns.len())?;
        memory::reserve(&mut values, buffer.values.len())?;
        starts.extend(buffer.ends.iter().map(|end| columns.len() + end));
        columns.extend(buffer.columns);
        values.extend(buffer.values);
    }
    columns.shrink_to_fit();
    values.shrink_to_fit();
    Ok(Bsr { pattern: Arc::new(Pattern::new(width, starts, columns)), tile, values: values.into() })
}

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
use std::sync::{Arc, Mutex, OnceLock};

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

struct Queue<'a, T> {
    next_task: usize,
    placed_blocks: usize,
    early: BTreeMap<usize, RowBuffer<T>>,
    spare: Vec<RowBuffer<T>>,
    /// Once a piece does not fit, it and all later ones.
    overflow: Vec<RowBuffer<T>>,
    ends: &'a mut [usize],
    columns: &'a mut [u32],
    values: &'a mut [T],
}

struct Place<'a, T> {
    first_block: usize,
    ends: &'a mut [usize],
    columns: &'a mut [u32],
    values: &'a mut [T],
}

impl<'a, T> Queue<'a, T> {
    fn next_ready(&mut self) -> Option<(RowBuffer<T>, Place<'a, T>)> {
        loop {
            let piece = self.early.remove(&self.next_task)?;
            self.next_task += 1;
            if !self.overflow.is_empty() || piece.columns.len() > self.columns.len() {
                self.overflow.push(piece);
                continue;
            }
            let place = Place {
                first_block: self.placed_blocks,
                ends: self.ends.split_off_mut(..piece.ends.len())?,
                columns: self.columns.split_off_mut(..piece.columns.len())?,
                values: self.values.split_off_mut(..piece.values.len())?,
            };
            self.placed_blocks += piece.columns.len();
            return Some((piece, place));
        }
    }
}

/// `task` appends the given rows to a piece.
pub(crate) fn build<T: Scalar, S>(
    team: &Team,
    plan: Preallocation,
    scratch: impl Fn() -> S + Sync,
    task: impl Fn(&mut S, Range<usize>, &mut RowBuffer<T>) + Sync,
) -> Result<Bsr<'static, T>> {
    const VALUES_PER_TASK: usize = 1 << 14;
    let Preallocation { rows, width, tile, expected_blocks } = plan;
    let share = (VALUES_PER_TASK * rows / (expected_blocks * tile.area()).max(1)).clamp(1, VALUES_PER_TASK);
    let mut starts: Vec<usize> = memory::zeroed(rows + 1)?;
    let (mut columns, mut values) = (memory::zeroed(expected_blocks)?, memory::zeroed(expected_blocks * tile.area())?);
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
        // Pieces that wait, or that do not fit, pile up.
        if let Err(fault) = memory::check() {
            failure.get_or_init(|| fault);
        }
        if failure.get().is_some() {
            return;
        }
        let mut piece = lock(&queue).spare.pop().unwrap_or_default();
        task(scratch, number * share..rows.min((number + 1) * share), &mut piece);
        let mut held = lock(&queue);
        held.early.insert(number, piece);
        while let Some((mut piece, place)) = held.next_ready() {
            drop(held);
            place.ends.iter_mut().zip(piece.ends.drain(..)).for_each(|(out, end)| *out = place.first_block + end);
            place.columns.copy_from_slice(&piece.columns);
            place.values.copy_from_slice(&piece.values);
            piece.columns.clear();
            piece.values.clear();
            held = lock(&queue);
            held.spare.push(piece);
        }
    });
    failure.into_inner().map_or(Ok(()), Err)?;
    let (placed_blocks, placed_rows, overflow) = {
        let mut held = lock(&queue);
        (held.placed_blocks, rows - held.ends.len(), std::mem::take(&mut held.overflow))
    };
    starts.truncate(placed_rows + 1);
    columns.truncate(placed_blocks);
    values.truncate(placed_blocks * tile.area());
    for piece in overflow {
        memory::reserve(&mut columns, piece.columns.len())?;
        memory::reserve(&mut values, piece.values.len())?;
        starts.extend(piece.ends.iter().map(|end| columns.len() + end));
        columns.extend(piece.columns);
        values.extend(piece.values);
    }
    columns.shrink_to_fit();
    values.shrink_to_fit();
    Ok(Bsr { pattern: Arc::new(Pattern::new(width, starts, columns)), tile, values: values.into() })
}

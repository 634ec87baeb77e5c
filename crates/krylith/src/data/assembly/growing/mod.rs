//! Sums blocks into rows whose pattern is not yet known.
//!
//! A row is a chain of chunks, in the order in which its columns came, so nothing moves when it grows and no
//! lengths need be guessed. Neighbouring rows that have always been given together, as those of a node are, share
//! their chunks: their columns are stored once and searched once.

mod chains;
mod columns;
mod compress;
mod singles;

use super::block::Block;
use super::locate::{Locator, NONE, is_long};
use crate::backend::cpu::memory;
use crate::backend::cpu::simd::prefetch;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::scalar::Scalar;
use crate::comm::layout::Layout;
use chains::{Chains, Chunk, Group, WIDTH};
use columns::{ArrivingColumns, reserve_in};
use singles::Singles;
use std::collections::HashMap;

/// The place of a column that a row lacks.
const ABSENT: usize = usize::MAX;

/// Makes room for `more` items, and if it can for many more: room that is never written takes no memory. The copy is
/// on huge pages, which a buffer that is extended in place is not.
#[cold]
fn enlarge<I: Copy>(items: &mut Vec<I>, more: usize, expected: usize) -> Result<()> {
    const MOST: usize = u32::MAX as usize;
    let needed = items.len() + more;
    if needed > MOST {
        return Err(Error::new(ErrorKind::OutOfMemory, "one rank's rows have too many entries to assemble"));
    }
    let ample = memory::with_capacity(expected.max(4 * needed).min(MOST));
    let mut larger = ample.or_else(|_| memory::with_capacity((needed + needed / 4).min(MOST)))?;
    larger.extend_from_slice(items);
    *items = larger;
    Ok(())
}

pub(super) struct GrowingRows<T> {
    rows: Layout,
    first_row: usize,
    numbers: ArrivingColumns,
    chains: Chains,
    lines: Vec<[T; WIDTH]>,
    /// For the rows that are too long to scan, the place of each column's value.
    indices: HashMap<u32, HashMap<u32, usize>>,
    singles: Singles<T>,
    locator: Locator,
    /// The current block's columns, and their places in the first row of the current group.
    columns: Vec<u32>,
    places: Vec<usize>,
    /// For each of those columns, the one that stands for all that equal it. Empty until a column is new to a row.
    twins: Vec<u32>,
    /// The current group's chunks: their columns, and where the first row's values start.
    row_columns: Vec<[u32; WIDTH]>,
    row_starts: Vec<usize>,
    /// Where in those the current block's columns are.
    positions: Vec<u32>,
}

impl<T: Scalar> GrowingRows<T> {
    pub fn new(rows: &Layout, columns: &Layout) -> Result<Self> {
        Ok(GrowingRows {
            rows: rows.clone(),
            first_row: rows.owned().start,
            numbers: ArrivingColumns::new(columns),
            chains: Chains::new(rows.local_len())?,
            lines: Vec::new(),
            indices: HashMap::new(),
            singles: Singles::default(),
            locator: Locator::default(),
            columns: Vec::new(),
            places: Vec::new(),
            twins: Vec::new(),
            row_columns: Vec::new(),
            row_starts: Vec::new(),
            positions: Vec::new(),
        })
    }

    pub fn take(&mut self, block: &Block<T>) -> Result<()> {
        if let ([row], [column]) = (block.rows, block.columns) {
            let column = self.numbers.local(*column)?;
            return self.take_single((row - self.first_row) as u32, column, block.values[0], block.mode);
        }
        if !self.singles.is_empty() {
            self.apply_singles()?;
        }
        self.columns.resize(block.columns.len(), NONE);
        self.places.resize(block.columns.len(), 0);
        self.positions.resize(block.columns.len(), NONE);
        for (local, &column) in self.columns.iter_mut().zip(block.columns) {
            *local = self.numbers.local(column)?;
        }
        self.twins.clear();
        self.prefetch(block.rows);
        let mut next = 0;
        while next < block.rows.len() {
            let group = self.find_places(&block.rows[next..])?;
            for member in 0..group.len as usize {
                let entries = self.lines[member..].as_flattened_mut();
                block.mode.scatter(entries, self.places.iter().copied(), block.row_values(next));
                next += 1;
            }
        }
        Ok(())
    }

    /// In a badly ordered mesh each row misses the cache; this way they do so at the same time.
    #[inline(always)]
    fn prefetch(&self, rows: &[usize]) {
        let Chains { heads, chunks } = &self.chains;
        for row in rows {
            let newest = &chunks[heads[row - self.first_row].chunk as usize];
            prefetch(chunks.as_ptr().wrapping_add(newest.previous as usize));
            prefetch(self.lines.as_ptr().wrapping_add(newest.line as usize));
        }
    }

    /// Finds or makes the places of the current columns, for the first of these global rows and those that share them.
    #[inline(always)]
    fn find_places(&mut self, rows: &[usize]) -> Result<Group> {
        let first = rows[0] - self.first_row;
        let heads = &self.chains.heads[first..];
        let mut group = Group { first: first as u32, len: 1 };
        if is_long(heads[0].len as usize, self.columns.len()) {
            for at in 0..self.columns.len() {
                self.places[at] = self.place(group.first, self.columns[at])?;
            }
            return Ok(group);
        }
        let shares = |&k: &usize| rows[k] == rows[0] + k && heads[k].chunk == heads[0].chunk;
        group.len += (1..rows.len()).take_while(shares).count() as u32;

        self.row_columns.clear();
        self.row_starts.clear();
        for chunk in self.chains.of(group.first) {
            self.row_columns.push(chunk.columns);
            self.row_starts.push(chunk.start(group.first));
        }
        self.locator.scan(self.row_columns.as_flattened(), 1, &self.columns, &mut self.positions);
        let mut any_absent = false;
        for (place, &position) in self.places.iter_mut().zip(&self.positions) {
            let start = self.row_starts.get(position as usize / WIDTH);
            *place = start.map_or(ABSENT, |start| start + position as usize % WIDTH);
            any_absent |= position == NONE;
        }
        if any_absent {
            self.append_absent(group)?;
        }
        Ok(group)
    }

    fn append_absent(&mut self, group: Group) -> Result<()> {
        if self.twins.is_empty() {
            self.twins.resize(self.columns.len(), NONE);
            self.locator.scan(&self.columns, 1, &self.columns, &mut self.twins);
        }
        for at in 0..self.places.len() {
            let twin = self.twins[at] as usize;
            if self.places[twin] == ABSENT {
                self.places[twin] = self.append(group, self.columns[at])?;
            }
            self.places[at] = self.places[twin];
        }
        Ok(())
    }

    /// Finds or makes the place of one entry.
    #[inline(always)]
    fn place(&mut self, row: u32, column: u32) -> Result<usize> {
        let found = if is_long(self.chains.heads[row as usize].len as usize, 1) {
            self.look_up(row, column)?
        } else {
            self.chains.of(row).find_map(|chunk| {
                let matches = (0..WIDTH).fold(0u32, |bits, k| bits | (u32::from(chunk.columns[k] == column) << k));
                (matches != 0).then(|| chunk.start(row) + matches.trailing_zeros() as usize)
            })
        };
        match found {
            Some(place) => Ok(place),
            None => self.append(Group { first: row, len: 1 }, column),
        }
    }

    /// Brings a long row's index up to date, and asks it.
    fn look_up(&mut self, row: u32, column: u32) -> Result<Option<usize>> {
        reserve_in(&mut self.indices, 1)?;
        let index = self.indices.entry(row).or_default();
        let missing = self.chains.heads[row as usize].len as usize - index.len();
        reserve_in(index, missing)?;
        index.extend(self.chains.of(row).flat_map(|chunk| chunk.entries(row).rev()).take(missing));
        Ok(index.get(&column).copied())
    }

    /// Gives a group's rows another column, and returns its place in the first.
    #[inline(always)]
    fn append(&mut self, group: Group, column: u32) -> Result<usize> {
        let mut head = self.chains.heads[group.first as usize];
        let newest = &self.chains.chunks[head.chunk as usize];
        // A chunk that other rows share must stay as it is.
        if newest.filled as usize == WIDTH || newest.group != group {
            head.chunk = self.new_chunk(group, head.chunk)?;
        }
        head.len += 1;
        self.chains.heads[group.rows()].fill(head);
        let chunk = &mut self.chains.chunks[head.chunk as usize];
        let lane = chunk.filled as usize;
        chunk.columns[lane] = column;
        chunk.filled += 1;
        Ok(chunk.start(group.first) + lane)
    }

    fn new_chunk(&mut self, group: Group, previous: u32) -> Result<u32> {
        // A row is seldom more than four times as long as the blocks that make it.
        let expected = 4 * self.columns.len().div_ceil(WIDTH).clamp(1, 4) * self.chains.heads.len();
        let chunks = &mut self.chains.chunks;
        let line = self.lines.len();
        if chunks.len() == chunks.capacity() {
            enlarge(chunks, 1, expected)?;
        }
        if line + group.len as usize > self.lines.capacity() {
            enlarge(&mut self.lines, group.len as usize, expected)?;
        }
        // Minus zero leaves every first term as it is.
        self.lines.resize(line + group.len as usize, [-T::ZERO; WIDTH]);
        chunks.push(Chunk { columns: [NONE; WIDTH], filled: 0, previous, line: line as u32, group });
        Ok(chunks.len() as u32 - 1)
    }
}

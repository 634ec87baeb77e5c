//! Sums blocks into rows whose pattern is not yet known.
//!
//! A row is a chain of chunks, in the order in which its columns came, so nothing moves when it grows and no
//! lengths need be guessed. Neighbouring rows that have always been given together, as those of a node are, share
//! their chunks: their columns are stored once and searched once.

mod columns;
mod compress;

use super::block::Block;
use super::locate::{Locator, NONE, is_long};
use crate::backend::cpu::memory;
use crate::backend::cpu::simd::prefetch;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::scalar::Scalar;
use crate::comm::layout::Layout;
use columns::{ArrivingColumns, reserve_in};
use std::collections::HashMap;

/// The columns of a chunk.
const WIDTH: usize = 8;
/// Chunk 0 holds nothing, and ends every chain.
const END: u32 = 0;
/// The place of a column that a row lacks.
const ABSENT: usize = usize::MAX;

/// Local rows that follow each other and share their chain.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Group {
    first: u32,
    len: u32,
}

impl Group {
    fn rows(self) -> std::ops::Range<usize> {
        self.first as usize..(self.first + self.len) as usize
    }
}

#[derive(Clone, Copy)]
struct Chunk {
    /// Those not yet taken are [`NONE`], and come last.
    columns: [u32; WIDTH],
    filled: u32,
    previous: u32,
    /// The line of `WIDTH` values that the first row has here. The other rows have the next lines.
    line: u32,
    group: Group,
}

impl Chunk {
    /// Where one of its rows has its values.
    #[inline(always)]
    fn start(&self, row: u32) -> usize {
        (self.line + (row - self.group.first)) as usize * WIDTH
    }

    /// Each column that is taken, with the place of a row's value in it.
    #[inline(always)]
    fn entries(&self, row: u32) -> impl DoubleEndedIterator<Item = (u32, usize)> {
        let start = self.start(row);
        self.columns.into_iter().zip(start..start + WIDTH).take(self.filled as usize)
    }
}

#[derive(Clone, Copy, bytemuck::Zeroable)]
struct Head {
    /// The newest chunk. Rows that have the same one have the same columns.
    chunk: u32,
    len: u32,
}

/// The pattern so far, and where each entry's value is.
struct Chains {
    heads: Vec<Head>,
    chunks: Vec<Chunk>,
}

impl Chains {
    /// A row's chunks, from the newest.
    #[inline(always)]
    fn of(&self, row: u32) -> impl Iterator<Item = &Chunk> {
        let mut next = self.heads[row as usize].chunk;
        std::iter::from_fn(move || {
            let chunk = (next != END).then(|| &self.chunks[next as usize])?;
            next = chunk.previous;
            Some(chunk)
        })
    }
}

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
    locator: Locator,
    /// The current block's columns, and their places in the first row of the current group.
    columns: Vec<u32>,
    places: Vec<usize>,
    /// For each of those columns, the one that stands for all that equal it. Empty until a column is new to a row.
    twins: Vec<u32>,
    /// The current group's chunks: their columns, and where the first row's values start.
    row_columns: Vec<[u32; WIDTH]>,
    row_starts: Vec<usize>,
}

impl<T: Scalar> GrowingRows<T> {
    pub fn new(rows: &Layout, columns: &Layout) -> Result<Self> {
        let chunks = vec![Chunk {
            columns: [NONE; WIDTH],
            filled: 0,
            previous: END,
            line: 0,
            group: Group { first: 0, len: 0 },
        }];
        Ok(GrowingRows {
            rows: rows.clone(),
            first_row: rows.owned().start,
            numbers: ArrivingColumns::new(columns),
            chains: Chains { heads: memory::zeroed(rows.local_len())?, chunks },
            lines: Vec::new(),
            indices: HashMap::new(),
            locator: Locator::default(),
            columns: Vec::new(),
            places: Vec::new(),
            twins: Vec::new(),
            row_columns: Vec::new(),
            row_starts: Vec::new(),
        })
    }

    pub fn take(&mut self, block: &Block<T>) -> Result<()> {
        if let ([row], [column]) = (block.rows, block.columns) {
            let column = self.numbers.local(*column)?;
            let place = self.place((row - self.first_row) as u32, column)?;
            block.mode.apply(&mut self.lines.as_flattened_mut()[place], block.values[0]);
            return Ok(());
        }
        self.columns.resize(block.columns.len(), NONE);
        self.places.resize(block.columns.len(), 0);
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
        let positions = self.locator.scan(self.row_columns.as_flattened(), 1, &self.columns);
        let mut any_absent = false;
        for (place, &position) in self.places.iter_mut().zip(positions) {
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
            self.twins.extend_from_slice(self.locator.scan(&self.columns, 1, &self.columns));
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

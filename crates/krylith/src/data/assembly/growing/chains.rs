//! Each row's columns, as a chain of chunks.

use crate::backend::cpu::memory;
use crate::backend::cpu::simd::prefetch;
use crate::base::error::Result;
use crate::data::assembly::locate::NONE;
use std::ops::Range;

/// The columns of a chunk.
pub(super) const WIDTH: usize = 8;
/// Chunk 0 holds nothing, and ends every chain.
pub(super) const END: u32 = 0;

/// Local rows that follow each other and share their chain.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Group {
    pub first: u32,
    pub len: u32,
}

impl Group {
    pub fn rows(self) -> Range<usize> {
        self.first as usize..(self.first + self.len) as usize
    }
}

#[derive(Clone, Copy)]
pub(super) struct Chunk {
    /// Those not yet taken are [`NONE`], and come last.
    pub columns: [u32; WIDTH],
    pub filled: u32,
    pub previous: u32,
    /// The line of `WIDTH` values that the first row has here. The other rows have the next lines.
    pub line: u32,
    pub group: Group,
}

impl Chunk {
    /// Where one of its rows has its values.
    #[inline(always)]
    pub fn start(&self, row: u32) -> usize {
        (self.line + (row - self.group.first)) as usize * WIDTH
    }

    /// Each column that is taken, with the place of a row's value in it.
    #[inline(always)]
    pub fn entries(&self, row: u32) -> impl DoubleEndedIterator<Item = (u32, usize)> {
        let start = self.start(row);
        self.columns.into_iter().zip(start..start + WIDTH).take(self.filled as usize)
    }
}

#[derive(Clone, Copy, bytemuck::Zeroable)]
pub(super) struct Head {
    /// The newest chunk. Rows that have the same one have the same columns.
    pub chunk: u32,
    pub len: u32,
}

/// The pattern so far, and where each entry's value is.
pub(super) struct Chains {
    pub heads: Vec<Head>,
    pub chunks: Vec<Chunk>,
}

impl Chains {
    pub fn new(rows: usize) -> Result<Self> {
        let end =
            Chunk { columns: [NONE; WIDTH], filled: 0, previous: END, line: 0, group: Group { first: 0, len: 0 } };
        Ok(Chains { heads: memory::zeroed(rows)?, chunks: vec![end] })
    }

    /// A row's chunks, from the newest.
    #[inline(always)]
    pub fn of(&self, row: u32) -> impl Iterator<Item = &Chunk> {
        let mut next = self.heads[row as usize].chunk;
        std::iter::from_fn(move || {
            let chunk = (next != END).then(|| &self.chunks[next as usize])?;
            next = chunk.previous;
            Some(chunk)
        })
    }

    /// Brings some rows' chunks into the cache. Walking the chains abreast lets their misses overlap.
    pub fn fetch(&self, rows: Range<usize>, cursors: &mut Vec<u32>, visit: impl Fn(&Chunk)) {
        cursors.clear();
        cursors.extend(self.heads[rows].iter().map(|head| head.chunk));
        cursors.dedup();
        while !cursors.is_empty() {
            for cursor in cursors.iter_mut() {
                let chunk = &self.chunks[*cursor as usize];
                prefetch(&chunk.columns);
                visit(chunk);
                *cursor = chunk.previous;
            }
            cursors.retain(|&cursor| cursor != END);
        }
    }
}

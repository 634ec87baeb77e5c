//! Some rows of a matrix on the host, for code that looks at a sample. If the matrix is there, all rows are at hand,
//! and fetching costs nothing.

use super::block_entries::BlockEntries;
use super::cpu::sparse::bsr::{Bsr, Row};
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use std::collections::HashMap;

pub(crate) struct Excerpt<'a, T: Scalar> {
    source: BlockEntries<'a, T>,
    /// What each fetch brought from a device.
    batches: Vec<Bsr<'static, T>>,
    /// The batch of each fetched row, and its number there.
    places: HashMap<u32, [u32; 2]>,
}

impl<'a, T: Scalar> Excerpt<'a, T> {
    pub fn new(source: BlockEntries<'a, T>) -> Self {
        Excerpt { source, batches: Vec::new(), places: HashMap::new() }
    }

    pub fn whole(rows: &'a Csr<T>) -> Self {
        Self::new(BlockEntries::Host(Bsr::scalar(rows)))
    }

    /// Brings these rows in one go. Numbers past the last row, such as those of ghosts, are passed over.
    pub fn fetch(&mut self, rows: impl IntoIterator<Item = usize>) -> Result<()> {
        let BlockEntries::Device(device) = &self.source else { return Ok(()) };
        let wanted = rows.into_iter().filter(|&row| row < device.pattern.rows).map(|row| row as u32);
        let mut missing: Vec<u32> = wanted.filter(|row| !self.places.contains_key(row)).collect();
        missing.sort_unstable();
        missing.dedup();
        if !missing.is_empty() {
            let batch = self.batches.len() as u32;
            self.batches.push(device.selected(Some(&missing), false)?.download()?);
            self.places.extend(missing.into_iter().zip(0..).map(|(row, number)| (row, [batch, number])));
        }
        Ok(())
    }

    /// Brings these runs of `size` rows, and the runs that they have columns in, unless the first row is longer than
    /// `longest`.
    pub fn fetch_around(&mut self, runs: impl IntoIterator<Item = usize>, size: usize, longest: usize) -> Result<()> {
        if self.is_whole() {
            return Ok(());
        }
        let rows_of = |run: usize| run * size..(run + 1) * size;
        let rows: Vec<usize> = runs.into_iter().flat_map(rows_of).filter(|&row| row < self.rows()).collect();
        self.fetch(rows.iter().copied())?;
        let short = rows.iter().filter(|&&row| self.columns_of(row - row % size).len() <= longest);
        let mut others: Vec<usize> =
            short.flat_map(|&row| self.columns_of(row)).map(|&column| column as usize / size).collect();
        others.dedup();
        self.fetch(others.into_iter().flat_map(rows_of))
    }

    pub fn is_whole(&self) -> bool {
        matches!(self.source, BlockEntries::Host(_))
    }

    /// Whether the row can be read.
    #[inline]
    pub fn has(&self, row: usize) -> bool {
        self.is_whole() || self.places.contains_key(&(row as u32))
    }

    /// Those of the whole matrix.
    #[inline]
    pub fn rows(&self) -> usize {
        self.source.rows()
    }

    /// Panics unless it has been fetched.
    #[inline]
    pub fn row(&self, row: usize) -> Row<'_, T> {
        if let BlockEntries::Host(whole) = &self.source {
            return whole.row(row);
        }
        let [batch, number] = self.places[&(row as u32)];
        self.batches[batch as usize].row(number as usize)
    }

    #[inline]
    pub fn columns_of(&self, row: usize) -> &[u32] {
        self.row(row).columns
    }

    /// A scalar row as (column, value) pairs.
    #[inline]
    pub fn pairs(&self, row: usize) -> impl DoubleEndedIterator<Item = (u32, T)> + Clone + '_ {
        let Row { columns, values } = self.row(row);
        columns.iter().copied().zip(values.iter().copied())
    }
}

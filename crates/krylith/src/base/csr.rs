//! Compressed sparse rows in host memory.

use super::scalar::Scalar;
use std::ops::Range;
use std::sync::Arc;

/// Where the entries are. The constructor's checks are what lets kernels index without their own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Pattern {
    width: usize,
    starts: Vec<usize>,
    columns: Vec<u32>,
}

impl Pattern {
    /// Panics unless `starts` rises from 0 to the number of entries and every column is below `width`.
    pub fn new(width: usize, starts: Vec<usize>, columns: Vec<u32>) -> Self {
        assert!(starts.first() == Some(&0) && starts.last() == Some(&columns.len()) && starts.is_sorted());
        assert!(columns.is_empty() || (columns.iter().fold(0, |most, &c| c.max(most)) as usize) < width);
        Pattern { width, starts, columns }
    }

    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.starts.len() - 1
    }

    /// The number of columns.
    #[inline(always)]
    pub fn width(&self) -> usize {
        self.width
    }

    #[inline(always)]
    pub fn entries(&self) -> usize {
        self.columns.len()
    }

    #[inline(always)]
    pub fn starts(&self) -> &[usize] {
        &self.starts
    }

    #[inline(always)]
    pub fn columns(&self) -> &[u32] {
        &self.columns
    }

    /// The positions of a row's entries.
    #[inline(always)]
    pub fn span(&self, row: usize) -> Range<usize> {
        self.starts[row]..self.starts[row + 1]
    }

    /// The positions of the entries of consecutive rows.
    #[inline(always)]
    pub fn span_of(&self, rows: &Range<usize>) -> Range<usize> {
        self.starts[rows.start]..self.starts[rows.end]
    }

    #[inline(always)]
    pub fn columns_of(&self, row: usize) -> &[u32] {
        &self.columns[self.span(row)]
    }
}

/// Values on a shared pattern, whose methods it also has. A row holds each column at most once, in
/// the order in which it is summed.
#[derive(Clone, Debug)]
pub(crate) struct Csr<T> {
    pattern: Arc<Pattern>,
    values: Vec<T>,
}

impl<T> std::ops::Deref for Csr<T> {
    type Target = Pattern;
    #[inline(always)]
    fn deref(&self) -> &Pattern {
        &self.pattern
    }
}

impl<T: Scalar> Csr<T> {
    pub fn new(width: usize, starts: Vec<usize>, columns: Vec<u32>, values: Vec<T>) -> Self {
        Self::on(Arc::new(Pattern::new(width, starts, columns)), values)
    }

    pub fn on(pattern: Arc<Pattern>, values: Vec<T>) -> Self {
        assert_eq!(values.len(), pattern.entries());
        Csr { pattern, values }
    }

    /// Collects rows of (column, value) one after another.
    pub fn from_rows<R: IntoIterator<Item = (u32, T)>>(width: usize, rows: impl IntoIterator<Item = R>) -> Self {
        let mut starts = vec![0];
        let mut columns = Vec::new();
        let mut values = Vec::new();
        for row in rows {
            for (column, value) in row {
                columns.push(column);
                values.push(value);
            }
            starts.push(columns.len());
        }
        Self::new(width, starts, columns, values)
    }

    #[inline(always)]
    pub fn pattern(&self) -> &Arc<Pattern> {
        &self.pattern
    }

    #[inline(always)]
    pub fn values(&self) -> &[T] {
        &self.values
    }

    #[cfg(test)]
    pub fn values_mut(&mut self) -> &mut [T] {
        &mut self.values
    }

    pub fn into_values(self) -> Vec<T> {
        self.values
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> (&[u32], &[T]) {
        let span = self.span(row);
        (&self.pattern.columns[span.clone()], &self.values[span])
    }

    /// A row as (column, value) pairs.
    #[inline(always)]
    pub fn pairs(&self, row: usize) -> impl DoubleEndedIterator<Item = (u32, T)> + ExactSizeIterator + Clone + '_ {
        let (columns, values) = self.row(row);
        columns.iter().copied().zip(values.iter().copied())
    }
}

//! A dense block of contributions.

use crate::base::scalar::Scalar;

/// What a contribution does to those before it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Add,
    Insert,
}

impl Mode {
    #[inline(always)]
    pub fn apply<T: Scalar>(self, entry: &mut T, value: T) {
        match self {
            Mode::Add => *entry += value,
            Mode::Insert => *entry = value,
        }
    }

    /// Applies each value to the entry at its place.
    #[inline(always)]
    pub fn scatter<T: Scalar>(self, entries: &mut [T], places: impl Iterator<Item = usize>, values: &[T]) {
        let pairs = places.zip(values);
        match self {
            Mode::Add => pairs.for_each(|(place, &value)| entries[place] += value),
            Mode::Insert => pairs.for_each(|(place, &value)| entries[place] = value),
        }
    }
}

/// At least one row and one column, by global indices in range. One rank owns all the rows.
pub(super) struct Block<'a, T> {
    pub rows: &'a [usize],
    pub columns: &'a [usize],
    /// Row by row.
    pub values: &'a [T],
    pub mode: Mode,
}

impl<'a, T> Block<'a, T> {
    #[inline(always)]
    pub fn row_values(&self, row: usize) -> &'a [T] {
        &self.values[row * self.columns.len()..][..self.columns.len()]
    }
}

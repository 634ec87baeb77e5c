//! How a front's values lie in memory: D's diagonal and subdiagonal, L's columns, and Uᵀ's unless they mirror L's.
//!
//! Columns come in blocks, each a dense matrix from its first column's diagonal down. What lies above the
//! diagonal within a block is padding, as is Uᵀ's diagonal.

use super::Symmetry;
use faer::{MatMut, MatRef};
use std::array::from_fn;
use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::NonNull;

pub(super) const BLOCK: usize = 128;
/// Substitution reads so many rows at a time, and so up to `SLACK` entries past a column. The last has zeros there.
pub(super) const CHUNK: usize = 4;
pub(super) const SLACK: usize = CHUNK - 1;

#[derive(Clone, Copy)]
pub(super) struct Shape {
    /// The columns, which are the candidates for pivots.
    pub width: usize,
    pub height: usize,
    /// From an entry of L to the same of Uᵀ.
    to_upper: usize,
    pub symmetry: Symmetry,
}

impl Shape {
    #[inline(always)]
    pub fn new(width: usize, height: usize, symmetry: Symmetry) -> Self {
        let mut shape = Shape { width, height, to_upper: 0, symmetry };
        shape.to_upper = (symmetry.triangles() - 1) * shape.before(width);
        shape
    }

    /// The entries of a triangle that come before a column.
    #[inline(always)]
    fn before(&self, column: usize) -> usize {
        let first = column / BLOCK * BLOCK;
        first * (2 * self.height + BLOCK - first) / 2 + (column - first) * (self.height - first)
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        2 * self.width + self.to_upper + self.before(self.width) + SLACK
    }

    /// The multiply-adds of eliminating all its columns.
    pub fn work(&self) -> f64 {
        let cube = |len: usize| (len as f64).powi(3);
        self.symmetry.triangles() as f64 * (cube(self.height) - cube(self.height - self.width)) / 6.0
    }

    /// `row` must not come before the first column of the block.
    #[inline(always)]
    pub fn index(&self, side: usize, row: usize, column: usize) -> usize {
        2 * self.width + side * self.to_upper + self.before(column) + row - column / BLOCK * BLOCK
    }

    #[inline(always)]
    pub fn stride(&self, column: usize) -> usize {
        self.height - column / BLOCK * BLOCK
    }

    /// A column from a row down.
    #[inline(always)]
    pub fn tail(&self, side: usize, row: usize, column: usize) -> Range<usize> {
        let start = self.index(side, row, column);
        start..start + self.height - row
    }

    /// The first entry of a tile, which must lie within one block.
    #[inline(always)]
    fn corner(&self, side: usize, rows: &Range<usize>, columns: &Range<usize>) -> usize {
        let first = columns.start / BLOCK * BLOCK;
        assert!(side < 2 && first <= rows.start && rows.start <= rows.end && rows.end <= self.height);
        assert!(columns.start < columns.end && columns.end <= self.width.min(first + BLOCK));
        self.index(side, rows.start, columns.start)
    }
}

/// A range of columns, cut where blocks begin.
#[inline(always)]
pub(super) fn blocks(columns: Range<usize>) -> impl DoubleEndedIterator<Item = Range<usize>> + ExactSizeIterator {
    let numbers = columns.start / BLOCK..if columns.is_empty() { 0 } else { columns.end.div_ceil(BLOCK) };
    numbers.map(move |block| columns.start.max(block * BLOCK)..columns.end.min((block + 1) * BLOCK))
}

/// A front's values, for reading.
#[derive(Clone, Copy)]
pub(super) struct Panel<'a, F> {
    start: NonNull<F>,
    pub shape: Shape,
    borrow: PhantomData<&'a [F]>,
}

// SAFETY: it only reads, as a shared slice does.
unsafe impl<F: Sync> Sync for Panel<'_, F> {}

impl<'a, F: Copy> Panel<'a, F> {
    #[inline(always)]
    pub fn new(values: &'a [F], shape: Shape) -> Self {
        Panel { start: NonNull::from(&values[..shape.len()]).cast(), shape, borrow: PhantomData }
    }

    #[inline(always)]
    pub fn diagonal(&self, pivot: usize) -> F {
        assert!(pivot < self.shape.width);
        // SAFETY: the values begin with two for each column.
        unsafe { self.start.add(pivot).read() }
    }

    #[inline(always)]
    pub fn subdiagonal(&self, pivot: usize) -> F {
        assert!(pivot < self.shape.width);
        // SAFETY: as for the diagonal.
        unsafe { self.start.add(self.shape.width + pivot).read() }
    }

    #[inline(always)]
    pub fn column(&self, side: usize, column: usize, rows: Range<usize>) -> &'a [F] {
        let corner = self.shape.corner(side, &rows, &(column..column + 1));
        // SAFETY: `corner` has checked that these entries are stored.
        unsafe { std::slice::from_raw_parts(self.start.add(corner).as_ptr(), rows.len()) }
    }

    /// So many chunks of `J` columns, from a row down.
    #[inline(always)]
    pub fn chunks<const J: usize>(&self, side: usize, first: usize, row: usize, count: usize) -> [&'a [[F; CHUNK]]; J] {
        let corner = self.shape.corner(side, &(row..row), &(first..first + J));
        let stride = self.shape.stride(first);
        assert!(count <= (self.shape.height + SLACK - row) / CHUNK);
        // SAFETY: each column is followed by at least `SLACK` more values.
        from_fn(|j| unsafe { std::slice::from_raw_parts(self.start.add(corner + j * stride).as_ptr().cast(), count) })
    }

    /// The columns of a square on the diagonal.
    #[inline(always)]
    pub fn square<const J: usize>(&self, side: usize, first: usize) -> [&'a [F; J]; J] {
        let corner = self.shape.corner(side, &(first..first + J), &(first..first + J));
        let stride = self.shape.stride(first);
        // SAFETY: as for a column.
        from_fn(|j| unsafe { self.start.add(corner + j * stride).cast().as_ref() })
    }

    #[inline(always)]
    pub fn tile(&self, side: usize, rows: Range<usize>, columns: Range<usize>) -> MatRef<'a, F> {
        let corner = self.shape.corner(side, &rows, &columns);
        let stride = self.shape.stride(columns.start) as isize;
        // SAFETY: as for a column.
        unsafe { MatRef::from_raw_parts(self.start.add(corner).as_ptr(), rows.len(), columns.len(), 1, stride) }
    }
}

/// A front's values, while threads write tiles of their own.
pub(super) struct SharedPanel<'a, F> {
    panel: Panel<'a, F>,
    borrow: PhantomData<&'a mut [F]>,
}

impl<'a, F: Copy> SharedPanel<'a, F> {
    #[inline(always)]
    pub fn new(values: &'a mut [F], shape: Shape) -> Self {
        let start = NonNull::from(&mut values[..shape.len()]).cast();
        SharedPanel { panel: Panel { start, shape, borrow: PhantomData }, borrow: PhantomData }
    }

    /// # Safety
    /// Nothing writes the entries that are read through the result.
    #[inline(always)]
    pub unsafe fn settled(&self) -> Panel<'a, F> {
        self.panel
    }

    /// # Safety
    /// Nothing else reads or writes these entries while the result lives.
    #[inline(always)]
    pub unsafe fn tile(&self, side: usize, rows: Range<usize>, columns: Range<usize>) -> MatMut<'a, F> {
        let Panel { start, shape, .. } = self.panel;
        let corner = shape.corner(side, &rows, &columns);
        let stride = shape.stride(columns.start) as isize;
        // SAFETY: `corner` has checked that the entries are stored, and the caller promises the rest.
        unsafe { MatMut::from_raw_parts_mut(start.add(corner).as_ptr(), rows.len(), columns.len(), 1, stride) }
    }
}

/// A part of one block of one triangle.
pub(super) struct Tile {
    pub side: usize,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

/// Cuts some columns, from their diagonal down, into tiles that do not overlap.
pub(super) struct Tiling {
    shape: Shape,
    columns: Range<usize>,
    /// For each block. Those of later blocks are shorter.
    pieces: usize,
}

impl Tiling {
    #[inline(always)]
    pub fn new(shape: Shape, columns: Range<usize>, most_rows: usize) -> Self {
        Tiling { shape, pieces: (shape.height - columns.start).div_ceil(most_rows), columns }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        blocks(self.columns.clone()).len() * self.pieces * self.shape.symmetry.triangles()
    }

    /// It may have no rows.
    #[inline(always)]
    pub fn tile(&self, number: usize) -> Tile {
        let shift = self.shape.symmetry.triangles() - 1;
        let side = number & shift;
        let number = number >> shift;
        let height = self.shape.height;
        let block = self.columns.start / BLOCK + if self.pieces == 1 { number } else { number / self.pieces };
        let columns = self.columns.start.max(block * BLOCK)..self.columns.end.min((block + 1) * BLOCK);
        if self.pieces == 1 {
            return Tile { side, rows: columns.start..height, columns };
        }
        // Whole vectors of rows, so that only the last tile has a ragged end.
        let most = (height - self.columns.start).div_ceil(self.pieces).next_multiple_of(48);
        let start = height.min(columns.start + number % self.pieces * most);
        Tile { side, rows: start..height.min(start + most), columns }
    }
}

//! Sparse algebra that computes values: products, sums, and maps of single entries.

use super::bsr::DeviceBsr;
use super::csr::DevicePattern;
use super::launch::{Source, arguments, first_flagged, source};
use super::memory::Buffer;
use super::symbolic::LONGEST_SEARCHED;
use crate::backend::array::Array;
use crate::backend::cpu::sparse::bsr::Tile;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use std::sync::Arc;

pub(super) const ALGEBRA: Source = source!("offsets.h", "bsr.h", "algebra.c");
/// The entries of a block's line that one thread sums; `STRIP` in the kernel.
const STRIP: usize = 6;

impl DeviceBsr {
    /// A left factor times this, whose columns rise, on the entries of `pattern`. Without values the left factor has
    /// identities.
    fn multiplied(&self, left: &DevicePattern, values: Option<&Self>, pattern: Arc<DevicePattern>) -> Result<Self> {
        let inner = self.tile.height;
        assert!(left.width <= self.pattern.rows && left.rows == pattern.rows);
        assert!(values.is_none_or(|left| left.tile.width == inner && left.kind == self.kind));
        let tile = Tile { height: values.map_or(inner, |left| left.tile.height), width: self.tile.width };
        let out = self.scalars(pattern.entries() * tile.area())?;
        let terms = left.long_rows_terms(self.gpu(), &self.pattern, &pattern)?;
        let (blocks, sources) = terms.as_ref().map(|terms| (&terms.keys, &terms.origins)).unzip();
        let longest = if terms.is_some() { LONGEST_SEARCHED } else { usize::MAX };
        let factors = [
            &arguments![pattern.entries(), pattern.rows, pattern.starts, pattern.columns][..],
            &arguments![left.starts, left.columns, values.map(|left| &*left.values)],
            &arguments![self.pattern.starts, self.pattern.columns, self.values, out],
            &arguments![longest, blocks.map_or(0, |blocks| blocks.bytes() / 4), blocks, sources],
        ]
        .concat();
        let (kernel, arguments) = match tile.area() * inner {
            1 => ("multiply_entries", factors),
            _ => ("multiply_tiles", [&arguments![tile.height, inner, tile.width][..], &factors].concat()),
        };
        let threads = pattern.entries() * tile.height * tile.width.div_ceil(STRIP);
        // SAFETY: the shapes fit, and the kernel only searches for the pattern's columns.
        unsafe { self.gpu().launch(ALGEBRA.of(self.kind), kernel, threads, &arguments) }?;
        Ok(self.like(pattern, tile, out))
    }

    /// The entries of `pattern` in its product with `right`, whose columns rise.
    pub(super) fn product_on(&self, right: &Self, pattern: &Arc<DevicePattern>) -> Result<Self> {
        right.multiplied(&self.pattern, Some(self), pattern.clone())
    }

    /// The columns of `right` rise, and so do the product's.
    pub fn product(&self, right: &Self) -> Result<Self> {
        self.product_on(right, &self.pattern.product(self.gpu(), &right.pattern, 1)?.into())
    }

    /// The blocks of that product, or some number above `most` if there are more than that.
    pub fn count_product(&self, right: &Self, most: usize) -> Result<usize> {
        let tables = self.pattern.tables(self.gpu(), &right.pattern, 1)?;
        if tables.least_entries > most {
            return Ok(tables.least_entries);
        }
        Ok(self.pattern.unsorted_product(self.gpu(), &right.pattern, 1, tables)?.entries())
    }

    /// Its first `rows`, to which each row of `added` is added at its rising target, or else at its own number. The
    /// columns of both rise.
    pub fn with_rows_added(&self, rows: usize, added: &Self, targets: Option<&[u32]>) -> Result<Self> {
        let terms = DevicePattern::terms(self.gpu(), rows, self.pattern.rows, targets)?;
        let both = self.stacked(added)?;
        both.multiplied(&terms, None, terms.product(self.gpu(), &both.pattern, 1)?.into())
    }

    /// Scalar rows, whose columns rise, by square blocks of size `n`. Blocks are padded with zeros.
    pub fn by_nodes(&self, n: usize) -> Result<Self> {
        let DevicePattern { rows, starts, columns, .. } = &*self.pattern;
        assert!(self.tile == Tile::SCALAR && rows.is_multiple_of(n));
        let nodes = DevicePattern::runs(self.gpu(), rows / n, n)?.product(self.gpu(), &self.pattern, n)?;
        let len = nodes.entries() * n * n;
        if len == self.len() {
            return Ok(self.like(nodes, Tile::square(n), self.values.clone()));
        }
        let tiles = self.gpu().zeroed::<u8>(len * self.kind.bytes())?;
        let arguments =
            arguments![self.len(), rows, n, starts, columns, self.values, nodes.starts, nodes.columns, tiles];
        // SAFETY: each entry's block is among the nodes'.
        unsafe { self.gpu().launch(ALGEBRA.of(self.kind), "fill_tiles", self.len(), &arguments) }?;
        Ok(self.like(nodes, Tile::square(n), tiles))
    }

    /// α times its values, plus those of a matrix on the same pattern if there is one.
    pub fn added_to<T: Scalar>(&self, alpha: T, other: Option<&Self>) -> Result<Self> {
        let other = other.map(|other| other.values.holding::<T>(self.len()));
        let out = self.scalars(self.len())?;
        let arguments = arguments![self.len(), other, alpha.real(), alpha.imag(), self.values, out];
        // SAFETY: all three have this length.
        unsafe { self.gpu().launch(ALGEBRA.of(self.kind), "add_entries", self.len(), &arguments) }?;
        Ok(self.like(self.pattern.clone(), self.tile, out))
    }

    /// Runs a kernel that writes an item of `bytes` for each entry of scalar rows.
    ///
    /// # Safety
    /// `inputs` are its arguments between the matrix and the output, and cover what it reads.
    unsafe fn map_entries(&self, kernel: &'static str, inputs: &[u64], bytes: usize) -> Result<Buffer> {
        assert_eq!(self.tile, Tile::SCALAR);
        let out = self.gpu().allocate::<u8>(self.len() * bytes)?;
        let matrix = arguments![self.len(), self.pattern.rows, self.pattern.starts, self.pattern.columns, self.values];
        // SAFETY: the caller's promise.
        unsafe {
            self.gpu().launch(
                ALGEBRA.of(self.kind),
                kernel,
                self.len(),
                &[&matrix[..], inputs, &arguments![out]].concat(),
            )
        }?;
        Ok(out)
    }

    /// The values times a factor for each row, and one for each column.
    pub fn scaled<T: Scalar>(&self, left: Option<&Array<T>>, right: Option<&Array<T>>) -> Result<Buffer> {
        let factors = arguments![self.optional(left, self.pattern.rows)?, self.optional(right, self.pattern.width)?];
        // SAFETY: their lengths were checked.
        unsafe { self.map_entries("scale_entries", &factors, self.kind.bytes()) }
    }

    /// The values with zeros in the marked rows and columns, but this on the marked rows' diagonal.
    pub fn zeroed<T: Scalar>(&self, rows: &[bool], columns: Option<&[bool]>, diagonal: T) -> Result<Buffer> {
        let marks = |marks: &[bool], len: usize| self.gpu().uploaded::<u8>(bytemuck::cast_slice(&marks[..len]));
        let rows = marks(rows, self.pattern.rows)?;
        let columns = columns.map(|columns| marks(columns, self.pattern.width)).transpose()?;
        let inputs = arguments![rows, columns.as_ref(), diagonal.real(), diagonal.imag()];
        // SAFETY: there is a mark for each row and column.
        unsafe { self.map_entries("zero_entries", &inputs, self.kind.bytes()) }
    }

    /// The values with zeros off the diagonal in the columns whose marks are not zero.
    pub fn with_columns_cleared<T: Scalar>(&self, marks: &Array<T>) -> Result<Buffer> {
        // SAFETY: there is a mark for each column.
        unsafe {
            self.map_entries("clear_columns", &arguments![self.input(marks, self.pattern.width)?], self.kind.bytes())
        }
    }

    /// The values with a shift for each row added to the stored diagonal.
    pub fn shifted<T: Scalar>(&self, shifts: &Array<T>) -> Result<Buffer> {
        // SAFETY: there is a shift for each row.
        unsafe {
            self.map_entries("shift_diagonal", &arguments![self.input(shifts, self.pattern.rows)?], self.kind.bytes())
        }
    }

    /// The sum of the products of each scalar row with the same row of the other. The columns of both rise.
    pub fn multiply_rows<T: Scalar>(&self, other: &Self) -> Result<Array<T>> {
        let rows = self.pattern.rows;
        assert!(other.pattern.rows == rows && [self.tile, other.tile] == [Tile::SCALAR; 2]);
        let out = self.scalars(rows)?;
        let [first, second] = [self, other].map(|a| arguments![a.pattern.starts, a.pattern.columns, a.values]);
        let arguments = [&arguments![rows][..], &first, &second, &arguments![out]].concat();
        // SAFETY: both have these rows.
        unsafe { self.gpu().launch(ALGEBRA.of(self.kind), "multiply_rows", rows, &arguments) }?;
        Ok(self.output(out))
    }

    /// For each column, the least of its rows' `tops` over the modulus of their entry; infinite if there is none.
    pub fn least_quotients<T: Scalar>(&self, tops: &Array<T>) -> Result<Vec<f64>> {
        let DevicePattern { rows, width, starts, columns, .. } = &*self.pattern;
        let complements = self.gpu().zeroed::<u64>(*width)?;
        let arguments =
            arguments![self.len(), rows, starts, columns, self.values, self.input(tops, *rows)?, complements];
        // SAFETY: there is an item for each row and each column.
        unsafe { self.gpu().launch(ALGEBRA.of(self.kind), "find_least_quotients", self.len(), &arguments) }?;
        let complements = self.gpu().downloaded::<u64>(&complements, 0..*width)?;
        Ok(complements.into_iter().map(|word| f64::from_bits(!word).min(f64::INFINITY)).collect())
    }

    /// It keeps those on the diagonal.
    pub fn without_zeros(&self) -> Result<Self> {
        // SAFETY: the kernel reads the matrix alone.
        let columns = unsafe { self.map_entries("drop_zeros", &[], size_of::<u32>()) }?;
        let marked = self.pattern.with_columns(self.pattern.width, columns.into());
        self.like(marked, self.tile, self.values.clone()).selected(None, false)
    }

    /// The first scalar row with a value that is NaN or infinite.
    pub fn first_not_finite(&self) -> Result<Option<usize>> {
        assert_eq!(self.tile, Tile::SCALAR);
        let verdict = self.gpu().zeroed::<u32>(1)?;
        let arguments = arguments![self.len(), self.pattern.rows, self.pattern.starts, self.values, verdict];
        // SAFETY: there is a value for each entry.
        unsafe { self.gpu().launch(ALGEBRA.of(self.kind), "find_not_finite", self.len(), &arguments) }?;
        Ok(first_flagged(self.gpu().item(&verdict, 0)?))
    }
}

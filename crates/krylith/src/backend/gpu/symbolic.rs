//! What a product of sparse matrices needs of their patterns alone.

use super::Gpu;
use super::csr::DevicePattern;
use super::launch::{ABSENT, Source, arguments, source};
use super::memory::Buffer;
use super::sort::Sorted;
use crate::base::error::Result;

pub(super) const SYMBOLIC: Source = source!("offsets.h", "bsr.h", "figures.h", "exchange.h", "symbolic.c");
/// Each entry of a product goes through its whole row of the left factor, if that is no longer than this.
pub(super) const LONGEST_SEARCHED: usize = 512;

/// The hash tables of a product's rows, before they are filled.
pub(super) struct Tables {
    slots: Buffer,
    /// The product has at least so many entries.
    pub least_entries: usize,
}

impl DevicePattern {
    /// The first step toward its product with `right`, whose columns count as one in runs of `divisor`.
    pub(super) fn tables(&self, gpu: &Gpu, right: &Self, divisor: usize) -> Result<Tables> {
        assert!(self.width <= right.rows);
        let slots = gpu.zeroed::<u64>(self.rows + 1)?;
        let width = right.width.div_ceil(divisor);
        let arguments = arguments![self.rows, width, self.starts, self.columns, right.starts, slots];
        // SAFETY: its columns are rows of `right`.
        let [least] = unsafe { gpu.figures(SYMBOLIC, "size_tables", self.rows, 1, &arguments) }?;
        Ok(Tables { slots, least_entries: least as usize })
    }

    /// The second step, with the same arguments. The rows are not sorted.
    pub(super) fn unsorted_product(&self, gpu: &Gpu, right: &Self, divisor: usize, sized: Tables) -> Result<Self> {
        let table_starts = sized.slots;
        let tables = gpu.zeroed::<u32>(gpu.offsets_from_counts(&table_starts)?)?;
        let starts = gpu.zeroed::<u64>(self.rows + 1)?;
        let factors =
            arguments![self.entries(), self.rows, divisor, self.starts, self.columns, right.starts, right.columns];
        let arguments = [&factors[..], &arguments![table_starts, tables, starts]].concat();
        // SAFETY: each table has a slot for every column that its row can have.
        unsafe { gpu.launch(SYMBOLIC, "insert_columns", self.entries(), &arguments) }?;
        let columns = gpu.allocate::<u32>(gpu.offsets_from_counts(&starts)?)?;
        let arguments = arguments![self.rows, table_starts, tables, starts, columns];
        // SAFETY: the filled slots were counted.
        unsafe { gpu.launch(SYMBOLIC, "collect_columns", self.rows, &arguments) }?;
        Ok(Self::new(right.width.div_ceil(divisor), starts, columns))
    }

    /// Both steps, with sorted rows.
    pub(super) fn product(&self, gpu: &Gpu, right: &Self, divisor: usize) -> Result<Self> {
        let unsorted = self.unsorted_product(gpu, right, divisor, self.tables(gpu, right, divisor)?)?;
        Ok(unsorted.sorted(gpu, None)?.0)
    }

    /// The terms of its longer rows in its `product` with `right`: the position that each adds to, rising, and the
    /// position here that it comes from. `None` if there are none, or if positions do not fit the sort's keys.
    pub(super) fn long_rows_terms(&self, gpu: &Gpu, right: &Self, product: &Self) -> Result<Option<Sorted>> {
        if self.width <= LONGEST_SEARCHED || u32::try_from(product.entries()).is_err() {
            return Ok(None);
        }
        // SAFETY: the kernel reads the offsets alone.
        let [longest] =
            unsafe { gpu.figures(SYMBOLIC, "find_longest_row", self.rows, 0, &arguments![self.rows, self.starts]) }?;
        if longest <= LONGEST_SEARCHED as f64 {
            return Ok(None);
        }
        let offsets = gpu.zeroed::<u64>(self.entries() + 1)?;
        let list = |blocks: Option<&Buffer>, sources: Option<&Buffer>| {
            let left = arguments![self.entries(), self.rows, LONGEST_SEARCHED, self.starts, self.columns];
            let others =
                arguments![right.starts, right.columns, product.starts, product.columns, offsets, blocks, sources];
            // SAFETY: the caller has checked the shapes, and the second call writes what the first counted.
            unsafe { gpu.launch(SYMBOLIC, "list_terms", self.entries(), &[&left[..], &others].concat()) }
        };
        list(ABSENT, ABSENT)?;
        let count = gpu.offsets_from_counts(&offsets)?;
        let blocks = gpu.allocate::<u32>(count)?;
        let sources = gpu.allocate::<u64>(count)?;
        list(Some(&blocks), Some(&sources))?;
        gpu.sort(&blocks, Some(&sources), product.entries()).map(Some)
    }
}

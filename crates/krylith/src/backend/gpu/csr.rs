//! CSR on the device: taken from the host or from a caller's device arrays, read by rows, transposed.

use super::Gpu;
use super::launch::{ABSENT, Kind, Source, arguments, first_flagged, source};
use super::memory::Buffer;
use crate::backend::rows::RowSummary;
use crate::base::csr::Pattern;
use crate::base::error::{Result, ensure, invalid};
use std::sync::Arc;

pub(super) const PATTERNS: Source = source!("offsets.h", "patterns.c");
const VALUES: Source = source!("offsets.h", "values.c");
pub(super) const ROWS: Source = source!("rows.c");

/// A sound pattern, as [`Pattern`] is on the host: `u64` offsets and `u32` columns.
pub(crate) struct DevicePattern {
    pub rows: usize,
    pub width: usize,
    pub(super) starts: Arc<Buffer>,
    pub(super) columns: Arc<Buffer>,
    /// How a caller's values become the stored ones, if they have to move.
    merger: Option<Merger>,
}

/// Stored entry k is the sum of the given values at `sources[runs[k]..runs[k + 1]]`.
struct Merger {
    sources: Buffer,
    runs: Buffer,
}

impl DevicePattern {
    /// The buffers are exactly as long as their items.
    pub(super) fn new(width: usize, starts: Buffer, columns: Buffer) -> Self {
        DevicePattern {
            rows: starts.bytes() / 8 - 1,
            width,
            starts: starts.into(),
            columns: columns.into(),
            merger: None,
        }
    }

    /// Other columns for the same entries.
    pub(super) fn with_columns(&self, width: usize, columns: Arc<Buffer>) -> Self {
        DevicePattern { rows: self.rows, width, starts: self.starts.clone(), columns, merger: None }
    }

    /// The same pattern, for values in the stored order.
    pub fn without_merger(&self) -> Self {
        self.with_columns(self.width, self.columns.clone())
    }

    pub fn upload(gpu: &Gpu, pattern: &Pattern) -> Result<Self> {
        Ok(Self::new(pattern.width(), gpu.uploaded(pattern.starts())?, gpu.uploaded(pattern.columns())?))
    }

    pub fn download(&self, gpu: &Gpu) -> Result<Pattern> {
        let starts = gpu.downloaded(&self.starts, 0..self.rows + 1)?;
        Ok(Pattern::new(self.width, starts, gpu.downloaded(&self.columns, 0..self.entries())?))
    }

    pub fn entries(&self) -> usize {
        self.columns.bytes() / 4
    }

    pub fn equals(&self, gpu: &Gpu, other: &Self) -> Result<bool> {
        if (self.rows, self.width, self.entries()) != (other.rows, other.width, other.entries()) {
            return Ok(false);
        }
        let differ = gpu.zeroed::<u32>(1)?;
        for (one, other) in [(&self.starts, &other.starts), (&self.columns, &other.columns)] {
            let words = one.bytes() / 4;
            // SAFETY: both have this many words.
            unsafe { gpu.launch(PATTERNS, "compare_words", words, &arguments![words, one, other, differ]) }?;
        }
        Ok(gpu.item::<u32>(&differ, 0)? == 0)
    }

    /// How many values [`adopt_values`](Self::adopt_values) takes.
    pub fn given_entries(&self) -> usize {
        self.merger.as_ref().map_or(self.entries(), |merger| merger.sources.bytes() / 8)
    }

    /// Checks and copies a caller's offsets and columns, each given with the bytes of an item: 4 or 8. They
    /// count from 0 or 1; rows may be unsorted and repeat columns. An error carries the local row.
    pub fn adopt(gpu: &Gpu, width: usize, starts: (&Buffer, usize), columns: (&Buffer, usize)) -> Result<Self> {
        let (rows, entries) = (starts.0.bytes() / starts.1 - 1, columns.0.bytes() / columns.1);
        let base = if starts.1 == 8 { gpu.item::<i64>(starts.0, 0)? } else { gpu.item::<i32>(starts.0, 0)?.into() };
        ensure!(matches!(base, 0 | 1), "the first row offset is {base}, but must be 0, or 1 if indices count from 1");
        ensure!(rows > 0 || entries == 0, "the row offsets cover 0 entries, but there are {entries}");
        let (base, verdict) = (base as usize, gpu.zeroed::<u32>(3)?);
        let copy = Self::new(width, gpu.zeroed::<u64>(rows + 1)?, gpu.allocate::<u32>(entries)?);
        let given = arguments![rows, width, entries, base, starts.0, starts.1 == 8, columns.0, columns.1 == 8];
        let arguments = [&given[..], &arguments![copy.starts, copy.columns, verdict]].concat();
        // SAFETY: the kernel checks each offset before it uses it.
        unsafe { gpu.launch(PATTERNS, "adopt_rows", rows, &arguments) }?;
        match gpu.item::<[u32; 3]>(&verdict, 0)?.map(first_flagged) {
            [Some(row), ..] => Err(invalid!("its offsets fall, or do not fit the {entries} entries").at_row(row)),
            [_, Some(row), _] => Err(invalid!("a column index is outside {:?}", base..base + width).at_row(row)),
            [_, _, Some(_)] => copy.tidied(gpu),
            _ => Ok(copy),
        }
    }

    /// The `u32` row of each entry in a list of `u64` positions.
    fn rows_at(&self, gpu: &Gpu, positions: &Buffer) -> Result<Buffer> {
        let (entries, found) = (self.entries(), gpu.allocate::<u32>(self.entries())?);
        let arguments = arguments![entries, self.rows, self.starts, positions.holding::<u64>(entries), found];
        // SAFETY: the search stays within the offsets.
        unsafe { gpu.launch(PATTERNS, "find_rows", entries, &arguments) }?;
        Ok(found)
    }

    /// The `u64` positions of the entries, with each row's columns rising.
    pub(super) fn order_by_row_and_column(&self, gpu: &Gpu) -> Result<Buffer> {
        let by_column = gpu.sort(&self.columns, None, self.width)?.origins;
        Ok(gpu.sort(&self.rows_at(gpu, &by_column)?, Some(&by_column), self.rows)?.origins)
    }

    /// With sorted rows and no repeated columns.
    fn tidied(&self, gpu: &Gpu) -> Result<Self> {
        let sources = self.order_by_row_and_column(gpu)?;
        let (rows, starts) = (self.rows, gpu.zeroed::<u64>(self.rows + 1)?);
        let merge = |columns: Option<&Buffer>, runs: Option<&Buffer>| {
            let arguments = arguments![rows, self.starts, self.columns, sources, starts, columns, runs];
            // SAFETY: `sources` permutes the entries, and the second call writes what the first counted.
            unsafe { gpu.launch(PATTERNS, "merge_repeats", rows, &arguments) }
        };
        merge(None, None)?;
        let entries = gpu.offsets_from_counts(&starts)?;
        let (columns, runs) = (gpu.allocate::<u32>(entries)?, gpu.zeroed::<u64>(entries + 1)?);
        merge(Some(&columns), Some(&runs))?;
        Ok(DevicePattern { merger: Some(Merger { sources, runs }), ..Self::new(self.width, starts, columns) })
    }

    /// Checks and copies a caller's values, which are in the order of the arrays given to `adopt`. An
    /// error carries the local row.
    pub fn adopt_values(&self, gpu: &Gpu, kind: Kind, given: &Buffer) -> Result<Buffer> {
        let (values, verdict) = (gpu.allocate::<u8>(self.entries() * kind.bytes())?, gpu.zeroed::<u32>(1)?);
        let (runs, sources) = self.merger.as_ref().map(|merger| (&merger.runs, &merger.sources)).unzip();
        let given = given.holding::<u8>(self.given_entries() * kind.bytes());
        let arguments = arguments![self.entries(), self.rows, self.starts, runs, sources, given, values, verdict];
        // SAFETY: the pattern is sound, and there are as many values as it takes.
        unsafe { gpu.launch(VALUES.of(kind), "adopt_values", self.entries(), &arguments) }?;
        match first_flagged(gpu.item(&verdict, 0)?) {
            Some(row) => Err(invalid!("an entry is not finite").at_row(row)),
            None => Ok(values),
        }
    }

    /// The pattern of the transpose, and the `u64` position that each of its entries has here.
    pub(super) fn flipped(&self, gpu: &Gpu) -> Result<(Self, Buffer)> {
        let sorted = gpu.sort(&self.columns, None, self.width)?;
        let rows = self.width;
        let starts = gpu.allocate::<u64>(rows + 1)?;
        // SAFETY: there is a key for each entry.
        unsafe {
            gpu.launch(PATTERNS, "find_starts", rows + 1, &arguments![rows, self.entries(), sorted.keys, starts])
        }?;
        Ok((Self::new(self.rows, starts, self.rows_at(gpu, &sorted.origins)?), sorted.origins))
    }

    /// The pattern and values of the transpose, or of the adjoint if `conjugate`.
    pub fn transposed(&self, gpu: &Gpu, kind: Kind, values: &Buffer, conjugate: bool) -> Result<(Self, Buffer)> {
        let (pattern, origins) = self.flipped(gpu)?;
        // SAFETY: the origins permute the entries.
        Ok((pattern, unsafe { gpu.permuted(kind, self.fitting(kind, values), &origins, conjugate) }?))
    }

    /// Panics unless there is a value for each entry.
    pub(super) fn fitting<'a>(&self, kind: Kind, values: &'a Buffer) -> &'a Buffer {
        values.holding::<u8>(self.entries() * kind.bytes())
    }

    /// `inputs` are the kernel's `what`, `x`, `owned` and `ghosts`, and cover every column that it reads.
    unsafe fn by_rows(&self, gpu: &Gpu, kind: Kind, values: &Buffer, inputs: [u64; 4], out: &Buffer) -> Result<()> {
        let matrix = arguments![self.rows, self.starts, self.columns, self.fitting(kind, values)];
        let arguments = [&matrix[..], &inputs, &arguments![out.holding::<u8>(self.rows * kind.bytes())]].concat();
        // SAFETY: the pattern is sound, and the caller vouches for the inputs.
        unsafe { gpu.launch(ROWS.of(kind), "summarise_rows", self.rows, &arguments) }
    }

    pub fn summarise(&self, gpu: &Gpu, kind: Kind, values: &Buffer, summary: RowSummary, out: &Buffer) -> Result<()> {
        let what: usize = match summary {
            RowSummary::Diagonal => 0,
            RowSummary::InverseLargest => 1,
            RowSummary::Detachment => 3,
            RowSummary::Isolation => 4,
            RowSummary::FixingInverse => 5,
            RowSummary::StrongDiagonal => 6,
            RowSummary::Length => 7,
            RowSummary::Sum => 8,
        };
        // SAFETY: a summary reads no vector.
        unsafe { self.by_rows(gpu, kind, values, arguments![what, ABSENT, 0, ABSENT], out) }
    }

    pub fn magnitude_product(
        &self,
        gpu: &Gpu,
        kind: Kind,
        values: &Buffer,
        (x, owned, ghosts): (&Buffer, usize, &Buffer),
        out: &Buffer,
    ) -> Result<()> {
        let (x, ghosts) =
            (x.holding::<u8>(owned * kind.bytes()), ghosts.holding::<u8>((self.width - owned) * kind.bytes()));
        // SAFETY: the two cover the columns.
        unsafe { self.by_rows(gpu, kind, values, arguments![2, x, owned, ghosts], out) }
    }

    /// `inputs` are as for [`magnitude_product`](Self::magnitude_product).
    pub fn compensated_residual(
        &self,
        gpu: &Gpu,
        kind: Kind,
        values: &Buffer,
        b: Option<&Buffer>,
        (x, owned, ghosts): (&Buffer, usize, &Buffer),
        out: &Buffer,
    ) -> Result<()> {
        let bytes = |len: usize| len * kind.bytes();
        let matrix = arguments![self.rows, self.starts, self.columns, self.fitting(kind, values)];
        let vectors = arguments![
            b.map(|b| b.holding::<u8>(bytes(self.rows))),
            x.holding::<u8>(bytes(owned)),
            owned,
            ghosts.holding::<u8>(bytes(self.width - owned)),
            out.holding::<u8>(bytes(self.rows)),
        ];
        // SAFETY: the pattern is sound, and the vectors were checked.
        unsafe { gpu.launch(ROWS.of(kind), "compensate_rows", self.rows, &[&matrix[..], &vectors].concat()) }
    }
}

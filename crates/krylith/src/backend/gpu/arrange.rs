//! Patterns from patterns: regular ones, and renumbered, joined, selected and sorted rows.

use super::Gpu;
use super::csr::DevicePattern;
use super::launch::{ABSENT, Kind, Source, arguments, source};
use super::memory::Buffer;
use crate::backend::algebra::ColumnMap;
use crate::backend::renumbering::Renumbering;
use crate::base::error::Result;

pub(super) const ARRANGE: Source = source!("offsets.h", "bsr.h", "arrange.c");
/// Sorting by counting takes the square of a row's length.
const LONGEST_RANKED: usize = 2048;

impl DevicePattern {
    /// Row i has the `each` columns from i × `each` on.
    pub fn runs(gpu: &Gpu, rows: usize, each: usize) -> Result<Self> {
        let starts = gpu.allocate::<u64>(rows + 1)?;
        let columns = gpu.allocate::<u32>(rows * each)?;
        // SAFETY: both have these lengths.
        unsafe { gpu.launch(ARRANGE, "runs_pattern", rows * each + 1, &arguments![rows, each, starts, columns]) }?;
        Ok(Self::new(rows * each, starts, columns))
    }

    /// Row i has column i, and `first` + j for each j whose target it is. The targets rise; by default they are all
    /// rows.
    pub(super) fn terms(gpu: &Gpu, rows: usize, first: usize, targets: Option<&[u32]>) -> Result<Self> {
        assert!(rows <= first && targets.is_none_or(|all| all.is_sorted() && all.last() < Some(&(rows as u32))));
        let count = targets.map_or(rows, <[u32]>::len);
        let targets = targets.map(|targets| gpu.uploaded(targets)).transpose()?;
        let starts = gpu.allocate::<u64>(rows + 1)?;
        let columns = gpu.allocate::<u32>(rows + count)?;
        let arguments = arguments![rows, count, first, targets.as_ref(), starts, columns];
        // SAFETY: there is a column for each row and each target.
        unsafe { gpu.launch(ARRANGE, "terms_pattern", rows + 1, &arguments) }?;
        Ok(Self::new(first + count, starts, columns))
    }

    /// The entries stay in their places.
    pub(super) fn renumbered(&self, gpu: &Gpu, map: &Renumbering) -> Result<Self> {
        assert!(self.width <= map.len());
        if map.is_identity() {
            return Ok(self.with_columns(map.width, self.columns.clone()));
        }
        let keeps_others = map.others.iter().any(|&column| column != ColumnMap::DROPPED);
        let others = keeps_others.then(|| gpu.uploaded(&map.others)).transpose()?;
        let columns = gpu.allocate::<u32>(self.entries())?;
        let arguments =
            arguments![self.entries(), map.run.start, map.run.len(), map.to, others.as_ref(), self.columns, columns];
        // SAFETY: the map covers the columns.
        unsafe { gpu.launch(ARRANGE, "renumber_columns", self.entries(), &arguments) }?;
        Ok(self.with_columns(map.width, columns.into()))
    }

    /// For each column from `first` on, whether any of the first `rows` has it.
    pub fn used_columns(&self, gpu: &Gpu, rows: usize, first: usize) -> Result<Vec<bool>> {
        assert!(rows <= self.rows);
        let count = self.width - first;
        if count == 0 {
            return Ok(Vec::new());
        }
        let marks = gpu.zeroed::<u32>(count)?;
        // SAFETY: there is a mark for each of those columns.
        unsafe {
            gpu.launch(
                ARRANGE,
                "mark_columns",
                self.entries(),
                &arguments![rows, first, self.starts, self.columns, marks],
            )
        }?;
        Ok(gpu.downloaded::<u32>(&marks, 0..count)?.into_iter().map(|mark| mark != 0).collect())
    }

    /// Its rows, and then the other's.
    pub(super) fn stacked(&self, gpu: &Gpu, other: &Self) -> Result<Self> {
        let rows = self.rows + other.rows;
        let starts = gpu.allocate::<u64>(rows + 1)?;
        let arguments = arguments![self.rows, other.rows, self.starts, other.starts, starts];
        // SAFETY: each has an offset more than it has rows.
        unsafe { gpu.launch(ARRANGE, "join_starts", rows + 1, &arguments) }?;
        Ok(Self::new(self.width.max(other.width), starts, gpu.joined(&self.columns, &other.columns)?))
    }

    /// These rows, or else all, without their dropped columns, and the `u64` position that each entry had.
    pub(super) fn selected(&self, gpu: &Gpu, picks: Option<&[u32]>) -> Result<(Self, Buffer)> {
        assert!(picks.is_none_or(|picks| picks.iter().all(|&row| (row as usize) < self.rows)));
        let rows = picks.map_or(self.rows, <[u32]>::len);
        let picks = picks.map(|picks| gpu.uploaded(picks)).transpose()?;
        let starts = gpu.zeroed::<u64>(rows + 1)?;
        let select = |columns: Option<&Buffer>, sources: Option<&Buffer>| {
            let arguments = arguments![rows, picks.as_ref(), self.starts, self.columns, starts, columns, sources];
            // SAFETY: the picks are rows, and the second call writes what the first counted.
            unsafe { gpu.launch(ARRANGE, "select_rows", rows, &arguments) }
        };
        select(ABSENT, ABSENT)?;
        let entries = gpu.offsets_from_counts(&starts)?;
        let columns = gpu.allocate::<u32>(entries)?;
        let sources = gpu.allocate::<u64>(entries)?;
        select(Some(&columns), Some(&sources))?;
        Ok((Self::new(self.width, starts, columns), sources))
    }

    /// With each row's distinct columns rising. Any `u64` origins move with their entries.
    pub(super) fn sorted(&self, gpu: &Gpu, origins: Option<&Buffer>) -> Result<(Self, Option<Buffer>)> {
        let entries = self.entries();
        let origins = origins.map(|origins| origins.holding::<u64>(entries));
        let mut columns = gpu.allocate::<u32>(entries)?;
        let mut moved = origins.map(|_| gpu.allocate::<u64>(entries)).transpose()?;
        let too_long = gpu.zeroed::<u32>(1)?;
        let given = arguments![entries, self.rows, LONGEST_RANKED, self.starts, self.columns, origins];
        let arguments = [&given[..], &arguments![columns, moved.as_ref(), too_long]].concat();
        // SAFETY: each entry stays within its row.
        unsafe { gpu.launch(ARRANGE, "rank_in_rows", entries, &arguments) }?;
        if self.width > LONGEST_RANKED && gpu.item::<u32>(&too_long, 0)? != 0 {
            let order = self.order_by_row_and_column(gpu)?;
            // SAFETY: the order permutes the entries. Indices move as any other bits do.
            unsafe {
                columns = gpu.permuted(Kind::of::<f32>(), &self.columns, &order, false)?;
                moved = origins.map(|origins| gpu.permuted(Kind::of::<f64>(), origins, &order, false)).transpose()?;
            }
        }
        Ok((self.with_columns(self.width, columns.into()), moved))
    }
}

impl Gpu {
    /// The words of one buffer, and then those of the other.
    pub fn joined(&self, first: &Buffer, second: &Buffer) -> Result<Buffer> {
        let [len, more] = [first, second].map(|buffer| buffer.bytes() / 4);
        let out = self.allocate::<u32>(len + more)?;
        // SAFETY: those are their lengths.
        unsafe { self.launch(ARRANGE, "join_words", len + more, &arguments![len, more, first, second, out]) }?;
        Ok(out)
    }

    /// Overwrites the distinct items `indices` of `out`, which have `words` words each.
    pub fn put(&self, from: &Buffer, indices: &[u32], words: usize, out: &Buffer) -> Result<()> {
        let out = out.holding::<u32>(indices.iter().max().map_or(0, |&last| (last as usize + 1) * words));
        let threads = indices.len() * words;
        let listed = self.uploaded(indices)?;
        // SAFETY: the lengths are checked.
        unsafe {
            self.launch(
                ARRANGE,
                "put_words",
                threads,
                &arguments![indices.len(), words, from.holding::<u32>(threads), listed, out],
            )
        }
    }
}

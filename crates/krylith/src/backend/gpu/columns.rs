//! Between single columns and several side by side.

use super::Gpu;
use super::launch::{Argument, Kind, Source, arguments, source};
use super::memory::Buffer;
use crate::backend::columns::GROUP;
use crate::base::error::Result;
use crate::base::lock;
use std::ops::Range;
use std::sync::Arc;

const COLUMNS: Source = source!("columns.h", "columns.c");
/// About as many as a large GPU runs at once.
const PEAK_THREADS: usize = 1 << 17;

/// Some columns of an array, at most [`GROUP`].
pub(crate) struct Strip<'a> {
    pub kind: Kind,
    pub buffer: &'a Buffer,
    pub rows: usize,
    /// Those of the whole array.
    pub columns: usize,
    pub own: Range<usize>,
}

impl Strip<'_> {
    pub(super) fn threads(&self) -> usize {
        self.rows * self.own.len()
    }

    /// The arguments `rows`, `columns`, `first`, `count` and the array.
    pub(super) fn arguments(&self) -> [u64; 5] {
        assert!(self.own.len() <= GROUP && self.own.end <= self.columns);
        let buffer = self.buffer.holding::<u8>(self.rows * self.columns * self.kind.bytes());
        arguments![self.rows, self.columns, self.own.start, self.own.len(), buffer]
    }

    fn arguments_with(&self, singles: [Option<&Buffer>; GROUP]) -> Vec<u64> {
        let single =
            |single: Option<&Buffer>| single.map(|one| one.holding::<u8>(self.rows * self.kind.bytes())).word();
        [&self.arguments()[..], &singles.map(single)].concat()
    }
}

impl Gpu {
    /// Fills the strip's columns from the sources, or with zeros for none.
    pub fn pack(&self, sources: [Option<&Buffer>; GROUP], out: Strip) -> Result<()> {
        // SAFETY: making the arguments checks the lengths.
        unsafe { self.launch(COLUMNS.of(out.kind), "pack_columns", out.threads(), &out.arguments_with(sources)) }
    }

    /// Each of the strip's columns has a target.
    pub fn unpack(&self, from: Strip, targets: [Option<&Buffer>; GROUP]) -> Result<()> {
        assert!(targets[..from.own.len()].iter().all(Option::is_some));
        // SAFETY: making the arguments checks the lengths.
        unsafe { self.launch(COLUMNS.of(from.kind), "unpack_columns", from.threads(), &from.arguments_with(targets)) }
    }

    /// The largest modulus in each of the columns, or NaN. It waits for the device.
    pub fn peaks(self: &Arc<Self>, kind: Kind, from: &Buffer, rows: usize, peaks: &mut [f64]) -> Result<()> {
        let columns = peaks.len();
        let mut room = lock(&self.peaks);
        let found = self.room_in(&mut room, size_of_val(peaks))?;
        self.clear(found)?;
        let threads = rows.min(PEAK_THREADS.div_ceil(columns)) * columns;
        let from = from.holding::<u8>(rows * columns * kind.bytes());
        let arguments = arguments![rows * columns, columns, threads, from, found];
        // SAFETY: the lengths were just checked.
        unsafe { self.launch(COLUMNS.of(kind), "column_peaks", threads, &arguments) }?;
        peaks.copy_from_slice(self.begin_fetch(found, size_of_val(peaks))?.wait()?);
        Ok(())
    }
}

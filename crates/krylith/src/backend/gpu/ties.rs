//! The parts of a rank's rows, by a union-find in which no thread waits for another.

use super::bsr::DeviceBsr;
use super::launch::{Source, arguments, source};
use super::memory::Buffer;
use crate::backend::array::Array;
use crate::base::error::Result;
use crate::comm::numbering::Numbering;

const TIES: Source = source!("figures.h", "exchange.h", "ties.c");

/// The arrays have an item for each column. The caller brings those of the ghosts.
pub(crate) struct DeviceTies {
    a: DeviceBsr,
    first: usize,
    ghosts: Buffer,
    /// The largest modulus in a row.
    pub largest: Array<f64>,
    /// Whether a row has no mutual tie at all.
    pub is_single: Array<u32>,
    /// The offsets and the entries of the ghosts' rows.
    ghost_rows: Option<[Buffer; 2]>,
}

impl DeviceTies {
    pub fn new(a: DeviceBsr, columns: &Numbering) -> Result<Self> {
        let pattern = &a.pattern;
        assert_eq!((pattern.rows, pattern.width), (columns.owned, columns.len()));
        let largest = a.gpu().zeroed::<f64>(pattern.width)?;
        let arguments = arguments![pattern.rows, pattern.starts, a.values, largest];
        // SAFETY: there is an item for each row.
        unsafe { a.gpu().launch(TIES.of(a.kind), "find_largest", pattern.rows, &arguments) }?;
        Ok(DeviceTies {
            first: columns.first,
            ghosts: a.gpu().uploaded(&columns.ghosts)?,
            largest: a.output(largest),
            is_single: Array::zeroed(&a.executor, pattern.width)?,
            ghost_rows: None,
            a,
        })
    }

    fn arguments(&self) -> Result<[u64; 9]> {
        let DeviceTies { a, first, ghosts, .. } = self;
        let pattern = &a.pattern;
        let largest = a.input(&self.largest, pattern.width)?;
        let [starts, entries] = self.ghost_rows.as_ref().expect("the ghosts' rows were given");
        Ok(arguments![pattern.rows, first, ghosts, pattern.starts, pattern.columns, a.values, largest, starts, entries])
    }

    /// Takes the entries that the ghosts' rows have in other ranks' columns, as pairs of a global column and a modulus.
    pub fn find_single(&mut self, starts: &[usize], entries: &[[f64; 2]]) -> Result<()> {
        let gpu = self.a.gpu();
        let rows = self.a.pattern.rows;
        assert!(starts.len() == self.a.pattern.width - rows + 1 && starts.last() == Some(&entries.len()));
        self.ghost_rows = Some([gpu.uploaded(starts)?, gpu.uploaded(entries)?]);
        let ties = self.arguments()?;
        let is_single = self.is_single.device_output(gpu, 0)?.holding::<u32>(rows);
        // SAFETY: each column has a row, here or among the ghosts'.
        unsafe { gpu.launch(TIES.of(self.a.kind), "find_single", rows, &[&ties[..], &arguments![is_single]].concat()) }
    }

    /// For each column, the first of its part, and the number of parts.
    pub fn roots(&self) -> Result<(Array<u32>, usize)> {
        let a = &self.a;
        let members = a.pattern.width;
        let steps = a.gpu().zeroed::<u32>(members)?;
        let roots = a.gpu().allocate::<u32>(members)?;
        let arguments = [&self.arguments()?[..], &arguments![a.input(&self.is_single, members)?, steps]].concat();
        // SAFETY: as in `find_single`, and a member's parent comes before it.
        let [count] = unsafe {
            a.gpu().launch(TIES.of(a.kind), "join_tied", a.pattern.rows, &arguments)?;
            a.gpu().figures(TIES.of(a.kind), "find_roots", members, 1, &arguments![members, steps, roots])?
        };
        Ok((a.output(roots), count as usize))
    }
}

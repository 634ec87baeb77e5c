//! Local numbers for columns, while the ghosts are not all known.

use crate::backend::cpu::memory;
use crate::base::error::{Error, ErrorKind, Result, ensure};
use crate::comm::layout::{Layout, MOST_LOCAL_ROWS};
use crate::comm::numbering::Numbering;
use std::collections::HashMap;
use std::hash::Hash;
use std::ops::Range;

pub(super) fn reserve_in<K: Eq + Hash, V>(map: &mut HashMap<K, V>, more: usize) -> Result<()> {
    if map.capacity() - map.len() >= more {
        return Ok(());
    }
    memory::fallible(|| map.try_reserve(more))?.map_err(|_| Error::new(ErrorKind::OutOfMemory, "out of memory"))
}

/// Numbers the owned columns from 0, and the ghosts after them as they arrive.
pub(super) struct ArrivingColumns {
    layout: Layout,
    owned: Range<usize>,
    ghosts: HashMap<usize, u32>,
}

/// The final numbers.
pub(super) struct SettledColumns {
    pub numbering: Numbering,
    /// That of each ghost, by its arrival.
    ghosts: Vec<u32>,
}

impl ArrivingColumns {
    pub fn new(layout: &Layout) -> Self {
        ArrivingColumns { layout: layout.clone(), owned: layout.owned(), ghosts: HashMap::new() }
    }

    #[inline(always)]
    pub fn local(&mut self, column: usize) -> Result<u32> {
        if self.owned.contains(&column) { Ok((column - self.owned.start) as u32) } else { self.ghost(column) }
    }

    fn ghost(&mut self, column: usize) -> Result<u32> {
        let next = self.owned.len() + self.ghosts.len();
        reserve_in(&mut self.ghosts, 1)?;
        let local = *self.ghosts.entry(column).or_insert(next as u32);
        ensure!((local as usize) < MOST_LOCAL_ROWS, "one rank's rows touch more than {MOST_LOCAL_ROWS} columns");
        Ok(local)
    }

    pub fn settle(self) -> Result<SettledColumns> {
        let numbering = Numbering::new(&self.layout, memory::collected(self.ghosts.keys().copied())?);
        let mut ghosts = memory::zeroed(self.ghosts.len())?;
        for (column, arrival) in self.ghosts {
            ghosts[arrival as usize - numbering.owned] = numbering.local(column);
        }
        Ok(SettledColumns { numbering, ghosts })
    }
}

impl SettledColumns {
    #[inline(always)]
    pub fn local(&self, arriving: u32) -> u32 {
        (arriving as usize).checked_sub(self.numbering.owned).map_or(arriving, |ghost| self.ghosts[ghost])
    }
}

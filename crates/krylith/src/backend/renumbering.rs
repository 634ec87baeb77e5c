//! Maps of column numbers that move one long run as a whole, so that they are small enough to send to a device.

use crate::comm::numbering::Numbering;
use std::ops::Range;

pub(crate) struct Renumbering {
    /// These columns keep their order, and start at `to`.
    pub run: Range<usize>,
    pub to: usize,
    /// The new numbers of the columns before the run, and then of those after it.
    pub others: Vec<u32>,
    /// The number of new columns.
    pub width: usize,
}

impl Renumbering {
    /// By a number for each column.
    pub fn listed(numbers: Vec<u32>, width: usize) -> Self {
        Renumbering { run: 0..0, to: 0, others: numbers, width }
    }

    /// From owned columns, and then `ghosts` with these global indices, to their positions when the columns of `target`
    /// are in global order. Each of those stands for `size` of these.
    pub fn to_positions(target: &Numbering, size: usize, ghosts: impl Iterator<Item = usize>) -> Self {
        let order = target.order();
        let position = |ghost: usize| order.position(target.local(ghost / size)) * size as u32 + (ghost % size) as u32;
        Renumbering {
            run: 0..target.owned * size,
            to: target.ghosts_below() * size,
            others: ghosts.map(position).collect(),
            width: target.len() * size,
        }
    }

    /// From those positions to the numbers of `target`.
    pub fn from_positions(target: &Numbering) -> Self {
        let below = target.ghosts_below();
        let others = (target.owned as u32..target.len() as u32).collect();
        Renumbering { run: below..below + target.owned, to: 0, others, width: target.len() }
    }

    /// The number of old columns.
    pub fn len(&self) -> usize {
        self.run.len() + self.others.len()
    }

    pub fn is_identity(&self) -> bool {
        self.run.start == 0 && self.to == 0 && self.others.iter().copied().eq(self.run.end as u32..self.len() as u32)
    }

    #[inline(always)]
    pub fn of(&self, column: u32) -> u32 {
        match column as usize {
            column if column < self.run.start => self.others[column],
            column if column < self.run.end => (column - self.run.start + self.to) as u32,
            column => self.others[column - self.run.len()],
        }
    }
}

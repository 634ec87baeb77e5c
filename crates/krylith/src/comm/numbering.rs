//! A rank's local numbers for global indices: those that it owns, and then its ghosts.

use super::communicator::Communicator;
use super::halo::Halo;
use super::layout::{Layout, MOST_LOCAL_ROWS};
use crate::base::error::{Error, ErrorKind, Result};

/// Numbers the owned indices from 0, and the ghosts after them.
#[derive(Clone)]
pub(crate) struct Numbering {
    pub layout: Layout,
    /// Global indices, rising.
    pub ghosts: Vec<usize>,
    /// The first owned index, and how many there are.
    pub first: usize,
    pub owned: usize,
}

impl Numbering {
    /// Those of `indices` that other ranks own become the ghosts. They may repeat, in any order.
    pub fn new(layout: &Layout, indices: impl IntoIterator<Item = usize>) -> Self {
        let owned = layout.owned();
        let mut ghosts: Vec<usize> = indices.into_iter().filter(|index| !owned.contains(index)).collect();
        ghosts.sort_unstable();
        ghosts.dedup();
        ghosts.shrink_to_fit();
        Numbering { layout: layout.clone(), ghosts, first: owned.start, owned: owned.len() }
    }

    /// Fails unless the local numbers fit 32 bits.
    pub fn check_len(&self) -> Result<()> {
        if self.len() > MOST_LOCAL_ROWS {
            let message = format!("one rank's rows touch more than {MOST_LOCAL_ROWS} columns");
            return Err(Error::new(ErrorKind::OutOfMemory, message));
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.owned + self.ghosts.len()
    }

    #[inline(always)]
    pub fn global(&self, local: u32) -> usize {
        (local as usize).checked_sub(self.owned).map_or(self.first + local as usize, |ghost| self.ghosts[ghost])
    }

    /// The number of an index that is owned or a ghost.
    #[inline(always)]
    pub fn local(&self, global: usize) -> u32 {
        match global.wrapping_sub(self.first) {
            local if local < self.owned => local as u32,
            _ => (self.owned + self.ghosts.partition_point(|&ghost| ghost < global)) as u32,
        }
    }

    /// How many ghosts come before the owned indices.
    pub fn ghosts_below(&self) -> usize {
        self.ghosts.partition_point(|&ghost| ghost < self.first)
    }

    pub fn order(&self) -> GlobalOrder {
        GlobalOrder { owned: self.owned as u32, below: self.ghosts_below() as u32 }
    }

    /// The plan that brings the ghosts' items. Collective.
    pub fn halo(&self, communicator: &Communicator) -> Result<Halo> {
        Halo::new(communicator, &self.layout, self.ghosts.clone())
    }
}

/// Converts between local numbers and their positions when sorted by global index.
#[derive(Clone, Copy)]
pub(crate) struct GlobalOrder {
    owned: u32,
    /// The ghosts that come before the owned indices.
    below: u32,
}

impl GlobalOrder {
    #[inline(always)]
    pub fn position(self, local: u32) -> u32 {
        match local.checked_sub(self.owned) {
            None => local + self.below,
            Some(ghost) if ghost < self.below => ghost,
            Some(_) => local,
        }
    }

    #[inline(always)]
    pub fn local(self, position: u32) -> u32 {
        let owned = position.wrapping_sub(self.below);
        let ghost = if position < self.below { position + self.owned } else { position };
        std::hint::select_unpredictable(owned < self.owned, owned, ghost)
    }
}

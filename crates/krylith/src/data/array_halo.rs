//! A halo's exchanges for the arrays of a set-up, wherever they lie. An index has `each` elements.
//!
//! A rank whose array fails still sends its messages, so that no neighbour waits for it. The caller agrees on the
//! outcome.

use crate::backend::array::Array;
use crate::base::error::Result;
use crate::comm::halo::Halo;
use bytemuck::Pod;

/// Gives `send` the items, or as many zeros.
fn sent<T: Pod>(items: Result<Vec<T>>, len: usize, send: impl FnOnce(Vec<T>) -> Result<Vec<T>>) -> Result<Vec<T>> {
    match items {
        Ok(items) => send(items),
        Err(error) => send(vec![T::zeroed(); len]).and(Err(error)),
    }
}

impl Halo {
    /// The owners' items for this rank's ghosts.
    pub fn fetch_items<T: Pod + Send + Sync>(&self, array: &Array<T>, each: usize) -> Result<Vec<T>> {
        if self.is_idle() {
            return Ok(Vec::new());
        }
        sent(array.pick(&self.shared, each), self.shared.len() * each, |packed| self.forward_rows(packed, each))
    }

    /// Appends those to an array of the owned items.
    pub fn append_ghosts<T: Pod + Send + Sync>(&self, array: &mut Array<T>, each: usize) -> Result<()> {
        let ghosts = self.fetch_items(array, each)?;
        array.append(&ghosts)
    }

    /// Writes them to the end of an array that has room for them.
    pub fn update_ghosts<T: Pod + Send + Sync>(&self, array: &mut Array<T>, each: usize) -> Result<()> {
        let ghosts = self.fetch_items(array, each)?;
        if ghosts.is_empty() { Ok(()) } else { array.write_at(array.len() - ghosts.len(), &ghosts) }
    }

    /// Merges the items at the end of such an array into their owners', by rising rank.
    pub fn merge_ghosts<T: Pod + Send + Sync>(
        &self,
        array: &mut Array<T>,
        each: usize,
        merge: impl Fn(T, T) -> T,
    ) -> Result<()> {
        if self.is_idle() {
            return Ok(());
        }
        let len = self.ghosts.len() * each;
        let mut ghosts = vec![T::zeroed(); len];
        let ghosts = array.read_into(array.len() - len, &mut ghosts).map(|()| ghosts);
        let arrived = sent(ghosts, len, |ghosts| self.reverse_rows(ghosts, each))?;
        array.merge(&self.shared, &arrived, each, merge)
    }
}

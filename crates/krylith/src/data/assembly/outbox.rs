//! Contributions that wait for the collective call.

use super::block::{Block, Mode};
use crate::backend::cpu::memory;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::communicator::Communicator;
use std::collections::BTreeMap;

/// The most rows, and the most columns, of a block: both counts share a word with the mode.
pub(super) const MOST_IN_BLOCK: usize = (1 << 31) - 1;
const INSERT: usize = 1 << 63;

fn with_mode(word: usize, mode: Mode) -> usize {
    if mode == Mode::Insert { word | INSERT } else { word }
}

fn mode_of(word: usize) -> Mode {
    if word & INSERT == 0 { Mode::Add } else { Mode::Insert }
}

/// One rank's contributions to the rows of another, or to its own: all blocks, or all vector entries.
#[derive(Default)]
pub(super) struct Parcel<T> {
    /// For a block, its mode and counts, its rows and its columns. For a vector entry, its mode and row.
    words: Vec<usize>,
    values: Vec<T>,
}

impl<T: Scalar> Parcel<T> {
    pub fn push_block(&mut self, block: &Block<T>) -> Result<()> {
        memory::reserve(&mut self.words, 1 + block.rows.len() + block.columns.len())?;
        memory::reserve(&mut self.values, block.values.len())?;
        self.words.push(with_mode((block.rows.len() << 31) | block.columns.len(), block.mode));
        self.words.extend_from_slice(block.rows);
        self.words.extend_from_slice(block.columns);
        self.values.extend_from_slice(block.values);
        Ok(())
    }

    pub fn blocks(&self) -> impl Iterator<Item = Block<'_, T>> {
        let mut words = &self.words[..];
        let mut values = &self.values[..];
        std::iter::from_fn(move || {
            let head = *words.split_off_first()?;
            let rows = words.split_off(..(head >> 31) & MOST_IN_BLOCK)?;
            let columns = words.split_off(..head & MOST_IN_BLOCK)?;
            let values = values.split_off(..rows.len() * columns.len())?;
            Some(Block { rows, columns, values, mode: mode_of(head) })
        })
    }

    pub fn push_entry(&mut self, row: usize, value: T, mode: Mode) -> Result<()> {
        memory::reserve(&mut self.words, 1)?;
        memory::reserve(&mut self.values, 1)?;
        self.words.push(with_mode(row, mode));
        self.values.push(value);
        Ok(())
    }

    /// Applies its vector entries to the rows from `first` on.
    pub fn apply_entries(&self, first: usize, local: &mut [T]) {
        for (&word, &value) in self.words.iter().zip(&self.values) {
            mode_of(word).apply(&mut local[(word & !INSERT) - first], value);
        }
    }
}

/// A parcel for each rank that owns some of the rows.
#[derive(Default)]
pub(super) struct Outbox<T>(BTreeMap<usize, Parcel<T>>);

impl<T: Scalar> Outbox<T> {
    pub fn to(&mut self, owner: usize) -> &mut Parcel<T> {
        self.0.entry(owner).or_default()
    }

    /// What came for this rank, by rising sender. Collective.
    pub fn deliver(mut self, communicator: &Communicator) -> Result<Vec<Parcel<T>>> {
        let words = self.0.iter_mut().map(|(&to, parcel)| (to, std::mem::take(&mut parcel.words)));
        let words = communicator.exchange(words)?;
        let values = communicator.exchange(self.0.into_iter().map(|(to, parcel)| (to, parcel.values)))?;
        Ok(words.into_iter().zip(values).map(|((_, words), (_, values))| Parcel { words, values }).collect())
    }
}

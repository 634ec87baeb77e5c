//! Broadcasts and gathers of plain data.

use super::collectives::{digest, widest};
use super::communicator::Communicator;
use crate::base::error::{Result, ensure};
use bytemuck::Pod;

/// The bytes of one message, well within MPI's limit.
pub(super) const PIECE_BYTES: usize = 1 << 30;

impl Communicator {
    /// The least and the greatest `len` of the ranks. It fails on every rank unless all name the same type and the same
    /// `root`, and that exists: they would wait for each other for ever, or misread what comes.
    pub(super) fn agree_on_call<T>(&self, call: &str, root: usize, len: usize) -> Result<[usize; 2]> {
        let kind = digest(std::any::type_name::<T>().bytes().map(usize::from).chain([size_of::<T>()]));
        let mut spans = [kind as usize, root, len].map(|word| [word; 2]);
        self.fold_each(&mut spans, None, widest)?;
        let [kinds, [first, last], lens] = spans;
        ensure!(kinds[0] == kinds[1], "the ranks disagree on the type of a {call}");
        ensure!(first == last, "the ranks disagree on the root of a {call}: {first} or {last}");
        ensure!(size_of::<T>() > 0, "the items of a {call} have no bytes");
        self.check_rank(root).map(|()| lens)
    }

    /// The items of `root`, on every rank. What the others pass is ignored, and may be empty. Collective.
    ///
    /// Items are numbers, bytes, arrays of them, or any other [`Pod`] type, and may be of any number.
    ///
    /// ```
    /// let world = krylith::Communicator::world()?;
    /// let sizes = if world.rank() == 0 { vec![64u32, 32] } else { Vec::new() };
    /// assert_eq!(world.broadcast(sizes, 0)?, [64, 32]);
    /// # Ok::<(), krylith::Error>(())
    /// ```
    pub fn broadcast<T: Pod>(&self, mut items: Vec<T>, root: usize) -> Result<Vec<T>> {
        let [_, len] = self.agree_on_call::<T>("broadcast", root, if self.rank() == root { items.len() } else { 0 })?;
        items.resize(len, T::zeroed());
        for piece in bytemuck::cast_slice_mut::<T, u8>(&mut items).chunks_mut(PIECE_BYTES) {
            if self.collective(piece.len()) {
                self.transport.broadcast(piece, root)?;
            }
        }
        Ok(items)
    }

    /// All ranks' items, joined in rank order, on `root`; the others get none. Each may give any number. Collective.
    pub fn gather<T: Pod + Send>(&self, items: Vec<T>, root: usize) -> Result<Vec<T>> {
        self.agree_on_call::<T>("gather", root, 0)?;
        let mut parts = self.exchange([(root, items)])?.into_iter().map(|(_, part)| part);
        let mut all = parts.next().unwrap_or_default();
        parts.for_each(|part| all.extend(part));
        Ok(all)
    }

    /// One item of each rank, in rank order, on every rank. Collective.
    pub fn all_gather<T: Pod>(&self, item: T) -> Result<Vec<T>> {
        self.agree_on_call::<T>("gather", 0, 0)?;
        self.all_gather_alike(item)
    }

    /// All ranks' items, joined in rank order, on every rank. Each may give any number. Collective.
    pub fn all_gather_slice<T: Pod + Send>(&self, items: &[T]) -> Result<Vec<T>> {
        self.broadcast(self.gather(items.to_vec(), 0)?, 0)
    }

    /// [`all_gather`](Self::all_gather) in one collective, where the ranks cannot differ in the type.
    pub(super) fn all_gather_alike<T: Pod>(&self, item: T) -> Result<Vec<T>> {
        match self.collective(size_of::<T>()) {
            true => Ok(bytemuck::pod_collect_to_vec(&self.transport.all_gather(bytemuck::bytes_of(&item))?)),
            false => Ok(vec![item; self.size()]),
        }
    }
}

//! The plan by which ranks send each other the entries that they hold as ghosts.

use super::communicator::Communicator;
use super::layout::Layout;
use super::messages::{Messages, Side};
use crate::base::error::Result;
use bytemuck::Pod;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A neighbour, and its rows of a packed buffer.
pub(crate) type Neighbour = (usize, Range<usize>);

/// Made once; afterwards a rank talks to its neighbours only.
#[derive(Debug)]
pub(crate) struct Halo {
    communicator: Communicator,
    /// The global indices that this rank needs from others, rising.
    pub ghosts: Vec<usize>,
    /// The owner of each run of `ghosts`, by rising rank.
    pub owners: Vec<Neighbour>,
    /// The local indices that other ranks need, packed by reader.
    pub shared: Vec<u32>,
    /// The reader of each run of `shared`, by rising rank.
    pub readers: Vec<Neighbour>,
}

/// The most columns for which every rank has the buffers of an exchange, if that is more than one.
#[derive(Default)]
pub(crate) struct ColumnRoom(AtomicUsize);

impl ColumnRoom {
    /// Calls `grow` if these are more, and is then collective: a rank that failed alone would leave others waiting.
    pub fn make(&self, communicator: &Communicator, columns: usize, grow: impl FnOnce() -> Result<()>) -> Result<()> {
        if columns > self.0.load(Relaxed).max(1) {
            communicator.agree_on_columns(grow().map(|()| columns), "the vector")?;
            self.0.fetch_max(columns, Relaxed);
        }
        Ok(())
    }
}

/// The memory of an exchange. Whoever keeps it for the next allocates nothing then.
pub(crate) struct Buffers<T> {
    pub outgoing: Vec<T>,
    /// What came, by rising rank.
    pub incoming: Vec<T>,
    messages: Messages,
}

impl<T> Buffers<T> {
    pub fn new(outgoing: Vec<T>) -> Self {
        Buffers { outgoing, incoming: Vec::new(), messages: Messages::default() }
    }
}

/// An exchange in flight. It owns its buffers, and leaks them unless it ends well: MPI may still use them.
pub(crate) struct Exchange<T> {
    communicator: Communicator,
    buffers: ManuallyDrop<Buffers<T>>,
}

impl<T> Exchange<T> {
    /// Waits, and gives the buffers back.
    pub fn wait(mut self) -> Result<Buffers<T>> {
        // SAFETY: an exchange is made of messages that have begun.
        unsafe { self.buffers.messages.finish(&self.communicator)? };
        Ok(ManuallyDrop::into_inner(self.buffers))
    }

    /// Waits, and returns what came.
    pub fn finish(self) -> Result<Vec<T>> {
        Ok(self.wait()?.incoming)
    }
}

/// The rows of a packed buffer.
fn rows(neighbours: &[Neighbour]) -> usize {
    neighbours.last().map_or(0, |(_, run)| run.end)
}

/// The same runs, if a row has `each` items.
fn widened(neighbours: &[Neighbour], each: usize) -> Vec<Neighbour> {
    neighbours.iter().map(|(rank, run)| (*rank, run.start * each..run.end * each)).collect()
}

impl Halo {
    /// `ghosts` rise strictly, within the layout. Collective.
    pub fn new(communicator: &Communicator, layout: &Layout, ghosts: Vec<usize>) -> Result<Self> {
        let (mut owners, mut at) = (Vec::new(), 0);
        while let Some(&first) = ghosts.get(at) {
            let owner = layout.owner(first).expect("a ghost within the layout");
            let end = ghosts.partition_point(|&ghost| ghost < layout.owned_by(owner).end);
            owners.push((owner, at..end));
            at = end;
        }
        let wishes = owners.iter().map(|(owner, run)| {
            let first = layout.owned_by(*owner).start;
            (*owner, ghosts[run.clone()].iter().map(|ghost| (ghost - first) as u32).collect())
        });
        let (mut shared, mut readers) = (Vec::new(), Vec::new());
        for (reader, indices) in communicator.exchange::<u32>(wishes)? {
            readers.push((reader, shared.len()..shared.len() + indices.len()));
            shared.extend(indices);
        }
        Ok(Halo { communicator: communicator.clone(), ghosts, owners, shared, readers })
    }

    /// Whether this rank neither sends nor receives.
    pub fn is_idle(&self) -> bool {
        self.owners.is_empty() && self.readers.is_empty()
    }

    /// Whether [`forward_at`](Self::forward_at) takes addresses on a CUDA device.
    pub fn reaches_cuda(&self) -> bool {
        self.communicator.transport.reaches_cuda()
    }

    fn begin<T: Pod>(&self, mut buffers: Buffers<T>, to: &[Neighbour], from: &[Neighbour]) -> Result<Exchange<T>> {
        let ranks = &self.communicator;
        let Buffers { outgoing, incoming, messages } = &mut buffers;
        assert!(outgoing.len() >= rows(to));
        incoming.resize(rows(from), T::zeroed());
        // A rank is its own neighbour for periodic images.
        let own = |side: &[Neighbour]| side.iter().find(|(rank, _)| *rank == ranks.rank()).map(|(_, run)| run.clone());
        if let Some((sent, received)) = own(to).zip(own(from)) {
            incoming[received].copy_from_slice(&outgoing[sent]);
        }
        let outgoing = Side { neighbours: to, address: outgoing.as_ptr() as usize };
        let incoming = Side { neighbours: from, address: incoming.as_mut_ptr() as usize };
        // SAFETY: both hold their rows, on the heap, where the exchange keeps them to itself until it has ended well.
        unsafe { messages.begin(ranks, outgoing, incoming, size_of::<T>())? };
        Ok(Exchange { communicator: ranks.clone(), buffers: ManuallyDrop::new(buffers) })
    }

    /// Sends an item for each of `shared`; one arrives for each ghost.
    pub fn begin_forward_in<T: Pod>(&self, buffers: Buffers<T>) -> Result<Exchange<T>> {
        self.begin(buffers, &self.readers, &self.owners)
    }

    /// Sends an item for each ghost; one arrives for each of `shared`.
    pub fn begin_reverse_in<T: Pod>(&self, buffers: Buffers<T>) -> Result<Exchange<T>> {
        self.begin(buffers, &self.owners, &self.readers)
    }

    /// [`begin_forward_in`](Self::begin_forward_in) for an exchange that is not repeated.
    pub fn begin_forward<T: Pod>(&self, packed: &[T]) -> Result<Exchange<T>> {
        self.begin_forward_in(Buffers::new(packed.to_vec()))
    }

    /// [`begin_reverse_in`](Self::begin_reverse_in) for an exchange that is not repeated.
    pub fn begin_reverse<T: Pod>(&self, ghost_items: &[T]) -> Result<Exchange<T>> {
        self.begin_reverse_in(Buffers::new(ghost_items.to_vec()))
    }

    /// Sends `each` items for each of `shared`, and waits for those of the ghosts.
    pub fn forward_rows<T: Pod>(&self, packed: Vec<T>, each: usize) -> Result<Vec<T>> {
        self.begin(Buffers::new(packed), &widened(&self.readers, each), &widened(&self.owners, each))?.finish()
    }

    /// The other way round.
    pub fn reverse_rows<T: Pod>(&self, ghost_items: Vec<T>, each: usize) -> Result<Vec<T>> {
        self.begin(Buffers::new(ghost_items), &widened(&self.owners, each), &widened(&self.readers, each))?.finish()
    }

    /// Sends a row of `packed` for each of `shared` and receives those of `ghosts`, in place, while `work` runs. No
    /// ghost is this rank's own.
    pub fn forward_beside<T: Pod>(
        &self,
        messages: &mut Messages,
        packed: &[T],
        ghosts: &mut [T],
        columns: usize,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        assert!(packed.len() >= self.shared.len() * columns && ghosts.len() >= self.ghosts.len() * columns);
        let row_bytes = columns * size_of::<T>();
        // SAFETY: both hold their rows, and are borrowed.
        unsafe { self.forward_at(messages, packed.as_ptr() as usize, ghosts.as_mut_ptr() as usize, row_bytes, work) }
    }

    /// The same by address.
    ///
    /// # Safety
    /// Both addresses hold their rows, in memory that the transport reaches. Until this returns, nothing else
    /// writes `packed` or touches `ghosts`.
    pub unsafe fn forward_at(
        &self,
        messages: &mut Messages,
        packed: usize,
        ghosts: usize,
        row_bytes: usize,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let outgoing = Side { neighbours: &self.readers, address: packed };
        let incoming = Side { neighbours: &self.owners, address: ghosts };
        // SAFETY: the caller's promise.
        unsafe { messages.beside(&self.communicator, outgoing, incoming, row_bytes, work) }
    }

    /// The owners' items for this rank's ghosts.
    pub fn fetch<T: Pod + Send>(&self, owned: &[T]) -> Result<Vec<T>> {
        self.fetch_with(|index| owned[index])
    }

    /// The same, where `item` gives that of an owned index.
    pub fn fetch_with<T: Pod + Send>(&self, item: impl Fn(usize) -> T) -> Result<Vec<T>> {
        let packed: Vec<T> = self.shared.iter().map(|&index| item(index as usize)).collect();
        self.begin_forward_in(Buffers::new(packed))?.finish()
    }

    /// The owners' lists for this rank's ghosts, such as matrix rows, as offsets and items. `list`
    /// appends the items of an owned index.
    pub fn fetch_lists<T: Pod + Send>(&self, mut list: impl FnMut(usize, &mut Vec<T>)) -> Result<(Vec<usize>, Vec<T>)> {
        let offsets = |lengths: &[usize]| -> Vec<usize> {
            let ends = lengths.iter().scan(0, |end, len| {
                *end += len;
                Some(*end)
            });
            std::iter::once(0).chain(ends).collect()
        };
        let items_of = |parts: &[Neighbour], starts: &[usize]| -> Vec<Neighbour> {
            parts.iter().map(|(rank, run)| (*rank, starts[run.start]..starts[run.end])).collect()
        };
        let (mut packed, mut lengths) = (Vec::new(), Vec::with_capacity(self.shared.len()));
        for &index in &self.shared {
            let before = packed.len();
            list(index as usize, &mut packed);
            lengths.push(packed.len() - before);
        }
        let starts = offsets(&self.begin_forward(&lengths)?.finish()?);
        let readers = items_of(&self.readers, &offsets(&lengths));
        let items = self.begin(Buffers::new(packed), &readers, &items_of(&self.owners, &starts))?.finish()?;
        Ok((starts, items))
    }
}

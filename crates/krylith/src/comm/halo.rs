//! The plan by which ranks send each other the entries that they hold as ghosts.

use super::communicator::{Communicator, Tag};
use super::layout::Layout;
use super::request::Request;
use crate::base::error::Result;
use bytemuck::Pod;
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

/// An exchange in flight.
pub(crate) struct Exchange<T> {
    sends: Vec<Request<T>>,
    receives: Vec<Request<T>>,
}

impl<T: Pod> Exchange<T> {
    /// Waits, and returns what came, by rising rank.
    pub fn finish(self) -> Result<Vec<T>> {
        let mut arrived = Request::wait_all(self.receives)?;
        Request::wait_all(self.sends)?;
        Ok(if arrived.len() == 1 { arrived.remove(0) } else { arrived.concat() })
    }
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

    fn begin<T: Pod + Send>(
        &self,
        packed: &[T],
        columns: usize,
        to: &[Neighbour],
        from: &[Neighbour],
    ) -> Result<Exchange<T>> {
        let ranks = &self.communicator;
        let tag = Tag::Halo as u16;
        let items = |run: &Range<usize>| run.start * columns..run.end * columns;
        let receives =
            from.iter().map(|(rank, run)| ranks.begin_receive(*rank, tag, vec![T::zeroed(); items(run).len()]));
        let receives = receives.collect::<Result<_>>()?;
        let sends = to.iter().map(|(rank, run)| ranks.begin_send(*rank, tag, packed[items(run)].to_vec()));
        Ok(Exchange { sends: sends.collect::<Result<_>>()?, receives })
    }

    /// Sends an item for each of `shared`; one arrives for each ghost.
    pub fn begin_forward<T: Pod + Send>(&self, packed: &[T]) -> Result<Exchange<T>> {
        self.begin_forward_rows(packed, 1)
    }

    /// The same for rows of several items, still in one message for each neighbour.
    pub fn begin_forward_rows<T: Pod + Send>(&self, packed: &[T], columns: usize) -> Result<Exchange<T>> {
        self.begin(packed, columns, &self.readers, &self.owners)
    }

    /// Sends an item for each ghost; one arrives for each of `shared`.
    pub fn begin_reverse<T: Pod + Send>(&self, ghost_items: &[T]) -> Result<Exchange<T>> {
        self.begin_reverse_rows(ghost_items, 1)
    }

    pub fn begin_reverse_rows<T: Pod + Send>(&self, ghost_items: &[T], columns: usize) -> Result<Exchange<T>> {
        self.begin(ghost_items, columns, &self.owners, &self.readers)
    }

    /// The owners' items for this rank's ghosts.
    pub fn fetch<T: Pod + Send>(&self, owned: &[T]) -> Result<Vec<T>> {
        self.fetch_with(|index| owned[index])
    }

    /// The same, where `item` gives that of an owned index.
    pub fn fetch_with<T: Pod + Send>(&self, item: impl Fn(usize) -> T) -> Result<Vec<T>> {
        let packed: Vec<T> = self.shared.iter().map(|&index| item(index as usize)).collect();
        self.begin_forward(&packed)?.finish()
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
        let items = self
            .begin(&packed, 1, &items_of(&self.readers, &offsets(&lengths)), &items_of(&self.owners, &starts))?
            .finish()?;
        Ok((starts, items))
    }
}

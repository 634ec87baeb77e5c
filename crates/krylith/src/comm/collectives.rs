//! The transfers and collectives that the library builds on. They keep the counters.

use super::communicator::{Communicator, Tag};
use super::movement::PIECE_BYTES;
use super::request::Request;
use super::transport::{Done, Merge};
use crate::base::error::{Result, ensure};
use crate::base::random::hash;
use bytemuck::Pod;

impl Communicator {
    /// Counts a collective, and says whether there is anything to send.
    #[inline]
    pub(super) fn collective(&self, bytes: usize) -> bool {
        let needed = self.size() > 1 && bytes > 0;
        if needed {
            self.tally.collectives.add(1);
            self.tally.collective_bytes.add(bytes);
        }
        needed
    }

    pub(super) fn count_message(&self, to: usize, bytes: usize) {
        if to != self.rank() {
            self.tally.messages.add(1);
            self.tally.message_bytes.add(bytes);
        }
    }

    pub(crate) fn begin_send<T: Pod + Send>(&self, to: usize, tag: u16, buffer: Vec<T>) -> Result<Request<T>> {
        self.count_message(to, size_of_val(&buffer[..]));
        Ok(Request::new(self.transport.send(to, tag, Box::new(buffer))?))
    }

    pub(crate) fn begin_receive<T: Pod + Send>(&self, from: usize, tag: u16, buffer: Vec<T>) -> Result<Request<T>> {
        Ok(Request::new(self.transport.receive(from, tag, Box::new(buffer))?))
    }

    /// Merges all ranks' equally long messages in rank order, for `root` or for all.
    #[inline]
    pub(crate) fn merge(&self, message: &mut [u8], root: Option<usize>, merge: &Merge) -> Result<()> {
        if self.collective(message.len()) { self.transport.merge(message, root, merge) } else { Ok(()) }
    }

    /// The same for all ranks, without waiting.
    pub(crate) fn begin_merge<T: Pod + Send>(&self, message: Vec<T>, merge: Box<Merge<'static>>) -> Result<Request<T>> {
        Ok(Request::new(match self.collective(size_of_val(&message[..])) {
            true => self.transport.begin_merge(Box::new(message), merge)?,
            false => Box::new(Done(Box::new(message))),
        }))
    }

    /// Combines the ranks' items element by element with an associative function.
    pub(crate) fn fold_each<T: Pod>(
        &self,
        items: &mut [T],
        root: Option<usize>,
        combine: impl Fn(T, T) -> T + Send + Sync,
    ) -> Result<()> {
        self.merge(bytemuck::cast_slice_mut(items), root, &|lower, higher| combine_bytes(lower, higher, &combine))
    }

    /// Combines one item of each rank with an associative function, for all ranks.
    pub(crate) fn fold<T: Pod>(&self, mut item: T, combine: impl Fn(T, T) -> T + Send + Sync) -> Result<T> {
        self.fold_each(std::slice::from_mut(&mut item), None, combine)?;
        Ok(item)
    }

    pub(crate) fn total(&self, count: usize) -> Result<usize> {
        self.fold(count, usize::saturating_add)
    }

    pub(crate) fn any(&self, holds: bool) -> Result<bool> {
        Ok(self.total(holds.into())? > 0)
    }

    /// Whether every rank gives the same word, such as a hash of what they must agree on.
    pub(crate) fn alike(&self, word: u64) -> Result<bool> {
        let [least, most] = self.fold([word; 2], widest)?;
        Ok(least == most)
    }

    /// Fails on every rank unless all have a count of columns, and the same. It sends one collective if they do.
    pub(crate) fn agree_on_columns(&self, count: Result<usize>, what: &str) -> Result<()> {
        const FAILED: usize = usize::MAX;
        let [least, most] = self.fold([*count.as_ref().unwrap_or(&FAILED); 2], widest)?;
        if most == FAILED {
            self.agree(count)?;
        }
        ensure!(least == most, "the ranks disagree on the number of columns of {what}: {least} or {most}");
        Ok(())
    }

    /// Delivers at most one parcel to each rank, this one included, and returns the non-empty
    /// parcels that came, by rising sender. Collective; parcels may have any size.
    pub(crate) fn exchange<T: Pod + Send>(
        &self,
        parcels: impl IntoIterator<Item = (usize, Vec<T>)>,
    ) -> Result<Vec<(usize, Vec<T>)>> {
        let piece = (PIECE_BYTES / size_of::<T>()).max(1);
        let mut counts = Vec::new();
        let mut own = None;
        let mut sends = Vec::new();
        for (to, items) in parcels.into_iter().filter(|(_, items)| !items.is_empty()) {
            if to == self.rank() {
                assert!(own.replace((to, items)).is_none(), "two parcels for one rank");
                continue;
            }
            counts.push([to, items.len()]);
            if items.len() <= piece {
                sends.push(self.begin_send(to, Tag::Exchange as u16, items)?);
            } else {
                for part in items.chunks(piece) {
                    sends.push(self.begin_send(to, Tag::Exchange as u16, part.to_vec())?);
                }
            }
        }
        counts.sort_unstable();
        assert!(counts.is_sorted_by(|a, b| a[0] < b[0]), "two parcels for one rank");
        if self.collective(size_of::<usize>() * counts.len().max(1)) {
            counts = self.transport.announce(&counts)?;
        }
        let mut arrived = Vec::from_iter(own);
        for [from, count] in counts {
            let mut items = Vec::new();
            while items.len() < count {
                let room = vec![T::zeroed(); piece.min(count - items.len())];
                let part = self.begin_receive(from, Tag::Exchange as u16, room)?.wait()?;
                if items.is_empty() { items = part } else { items.extend(part) }
            }
            arrived.push((from, items));
        }
        Request::wait_all(sends)?;
        arrived.sort_by_key(|parcel| parcel.0);
        Ok(arrived)
    }
}

/// Combines the items of two messages, which need not be aligned, into `higher`.
pub(super) fn combine_bytes<T: Pod>(lower: &[u8], higher: &mut [u8], combine: impl Fn(T, T) -> T) {
    for (a, b) in lower.chunks_exact(size_of::<T>()).zip(higher.chunks_exact_mut(size_of::<T>())) {
        let both = combine(bytemuck::pod_read_unaligned(a), bytemuck::pod_read_unaligned(b));
        b.copy_from_slice(bytemuck::bytes_of(&both));
    }
}

/// A hash of some numbers, for [`Communicator::alike`].
pub(crate) fn digest(numbers: impl IntoIterator<Item = usize>) -> u64 {
    numbers.into_iter().fold(0, |digest, number| hash(digest, number as u64))
}

/// Combines pairs of a least and a greatest value.
pub(crate) fn widest<T: Ord + Copy>(a: [T; 2], b: [T; 2]) -> [T; 2] {
    [a[0].min(b[0]), a[1].max(b[1])]
}

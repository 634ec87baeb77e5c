//! Carries a file's contents between rank 0 and the others, a bounded piece at a time.

use super::entry::{Entry, unusable};
use super::sink::Sink;
use crate::base::error::{Result, ensure, invalid};
use crate::comm::communicator::{Communicator, Tag};
use crate::comm::layout::Layout;
use bytemuck::Pod;
use std::ops::Range;

const ENTRIES_PER_BATCH: usize = 1 << 14;

/// An empty piece ends a stream.
fn send<T: Pod + Send>(communicator: &Communicator, to: usize, piece: Vec<T>) -> Result<()> {
    communicator.begin_send(to, Tag::File as u16, vec![piece.len()])?.wait()?;
    if !piece.is_empty() {
        communicator.begin_send(to, Tag::File as u16, piece)?.wait()?;
    }
    Ok(())
}

fn receive<T: Pod + Send>(communicator: &Communicator, from: usize) -> Result<Option<Vec<T>>> {
    match communicator.begin_receive(from, Tag::File as u16, vec![0usize])?.wait()?[..] {
        [len] if len > 0 => {
            communicator.begin_receive(from, Tag::File as u16, vec![T::zeroed(); len])?.wait().map(Some)
        }
        _ => Ok(None),
    }
}

/// Sorts entries by the rank that owns their row, keeping their order.
pub(super) fn by_owner<'a>(layout: &Layout, batches: impl IntoIterator<Item = &'a [Entry]>) -> Vec<Vec<Entry>> {
    let mut parcels = vec![Vec::new(); layout.ranks()];
    for mut rest in batches {
        while let Some(owner) = rest.first().and_then(|entry| layout.owner(entry.row)) {
            let owned = layout.owned_by(owner);
            let (run, later) = rest.split_at(rest.iter().take_while(|entry| owned.contains(&entry.row)).count());
            parcels[owner].extend_from_slice(run);
            rest = later;
        }
    }
    parcels
}

/// Where a reading's entries go.
pub(super) struct Destination<'a> {
    pub layout: &'a Layout,
    pub columns: usize,
    /// Larger numbers are refused.
    pub largest: f64,
    pub sink: &'a mut dyn Sink,
    /// Told on rank 0 how many entries have been read.
    pub progress: &'a dyn Fn(usize),
}

/// Takes a binary file's entries, checks them, and passes them to their owners.
pub(super) struct Feed<'a> {
    communicator: &'a Communicator,
    /// Whether each rank reads its own rows, instead of rank 0 all.
    is_shared: bool,
    to: Destination<'a>,
    batch: Vec<Entry>,
    passed: usize,
}

impl<'a> Feed<'a> {
    fn new(communicator: &'a Communicator, is_shared: bool, to: Destination<'a>) -> Self {
        Feed { communicator, is_shared, to, batch: Vec::with_capacity(ENTRIES_PER_BATCH), passed: 0 }
    }

    /// Those that this rank is to read.
    pub fn rows(&self) -> Range<usize> {
        if self.is_shared { self.to.layout.owned() } else { 0..self.to.layout.global_len() }
    }

    /// The sum of `count` over the ranks that read earlier rows. Collective over those that read.
    pub fn sum_of_earlier_readers(&self, count: impl FnOnce() -> Result<usize>) -> Result<usize> {
        if !self.is_shared {
            return Ok(0);
        }
        let counts = self.communicator.all_gather(self.communicator.agree(count())?)?;
        Ok(counts.into_iter().take(self.communicator.rank()).fold(0, usize::saturating_add))
    }

    /// Takes the outcome of reading a matrix or a vector, and gives the fault that comes first in the file. Collective
    /// over the ranks that read.
    pub fn end_object(&mut self, read: Result<()>) -> Result<()> {
        let outcome = self.flush().and(read);
        if self.is_shared { self.communicator.agree(outcome) } else { outcome }
    }

    #[inline]
    pub fn push(&mut self, entry: Entry) -> Result<()> {
        self.batch.push(entry);
        if self.batch.len() == ENTRIES_PER_BATCH { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let outcome = self.pass_on();
        self.passed += self.batch.len();
        self.batch.clear();
        let readers = if self.is_shared { self.communicator.size() } else { 1 };
        outcome.map(|()| (self.to.progress)(self.passed * readers))
    }

    fn pass_on(&mut self) -> Result<()> {
        let Destination { layout, columns, largest, .. } = self.to;
        let rows = layout.global_len();
        for &Entry { row, column, re, im } in &self.batch {
            ensure!(row < rows, "the row index {} is outside 0..{rows}", row as isize);
            ensure!(column < columns, "row {}: the column index {} is outside 0..{columns}", row + 1, column as isize);
            if !(re.abs() <= largest && im.abs() <= largest) {
                let part = if re.abs() <= largest { im } else { re };
                let (place, why) = (format!("row {}, column {}", row + 1, column + 1), unusable(part));
                return Err(invalid!("the entry in {place} is {part:e}, which is {why}").at_row(row));
            }
        }
        if self.is_shared || self.communicator.size() == 1 {
            self.to.sink.take(&self.batch)?;
        } else {
            for (owner, parcel) in by_owner(layout, [&self.batch[..]]).into_iter().enumerate() {
                match owner {
                    _ if parcel.is_empty() => (),
                    0 => self.to.sink.take(&parcel)?,
                    _ => send(self.communicator, owner, parcel)?,
                }
            }
        }
        Ok(())
    }
}

/// Runs `produce` on every rank, for its own rows. Collective.
pub(super) fn read_own<'a>(
    communicator: &'a Communicator,
    to: Destination<'a>,
    produce: &mut dyn FnMut(&mut Feed) -> Result<()>,
) -> Result<()> {
    let mut feed = Feed::new(communicator, true, to);
    let read = produce(&mut feed);
    feed.end_object(read)
}

/// Runs `produce` on rank 0, and delivers what it feeds in. Collective.
pub(super) fn scatter<'a>(
    communicator: &'a Communicator,
    to: Destination<'a>,
    produce: &mut dyn FnMut(&mut Feed) -> Result<()>,
) -> Result<()> {
    let mut outcome = Ok(());
    if communicator.rank() == 0 {
        let mut feed = Feed::new(communicator, false, to);
        let read = produce(&mut feed);
        outcome = feed.end_object(read);
        (1..communicator.size()).try_for_each(|rank| send::<Entry>(communicator, rank, Vec::new()))?;
    } else {
        // A rank that has failed still listens, or rank 0 would wait for ever.
        while let Some(parcel) = receive(communicator, 0)? {
            outcome = outcome.and_then(|()| to.sink.take(&parcel));
        }
    }
    communicator.agree(outcome)
}

/// Takes the next bytes of a file.
pub(super) type Emit<'a> = &'a mut dyn FnMut(Vec<u8>) -> Result<()>;

/// Runs `produce` on each rank in turn, and gives the bytes to `write` on rank 0. Collective.
pub(super) fn gather(communicator: &Communicator, produce: &dyn Fn(Emit) -> Result<()>, write: Emit) -> Result<()> {
    let mut outcome;
    if communicator.rank() == 0 {
        outcome = produce(write);
        for rank in 1..communicator.size() {
            // Ranks wait to be asked, so that their pieces do not pile up here.
            send(communicator, rank, if outcome.is_ok() { vec![1u8] } else { Vec::new() })?;
            while let Some(piece) = receive(communicator, rank)? {
                outcome = outcome.and_then(|()| write(piece));
            }
        }
    } else {
        outcome = match receive::<u8>(communicator, 0)? {
            Some(_) => produce(&mut |piece| if piece.is_empty() { Ok(()) } else { send(communicator, 0, piece) }),
            None => Ok(()),
        };
        send::<u8>(communicator, 0, Vec::new())?;
    }
    communicator.agree(outcome)
}

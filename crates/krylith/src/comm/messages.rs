//! The messages of one exchange among neighbours, straight from and into the memory that holds their rows.

use super::communicator::{Communicator, Tag};
use super::halo::Neighbour;
use super::transport::{Direction, Posting};
use crate::base::error::Result;

/// The rows of a buffer that go to, or come from, each neighbour.
pub(super) struct Side<'a> {
    pub neighbours: &'a [Neighbour],
    /// The first row, on the host or on a device that MPI reaches.
    pub address: usize,
}

/// Whoever keeps it for the next exchange allocates nothing then.
#[derive(Default)]
pub(crate) struct Messages(Vec<Posting>);

impl Messages {
    /// Begins the messages to and from other ranks. After an error, none is in flight.
    ///
    /// # Safety
    /// Each side's memory holds its rows. Until [`finish`](Self::finish) returns, on this thread or with
    /// success, it stays in place, nothing writes `outgoing`, and nothing touches `incoming`.
    pub(super) unsafe fn begin(
        &mut self,
        ranks: &Communicator,
        outgoing: Side,
        incoming: Side,
        row_bytes: usize,
    ) -> Result<()> {
        self.0.clear();
        // Receives come first, so that what arrives finds its place and needs no copy.
        for (direction, side) in [(Direction::Receive, incoming), (Direction::Send, outgoing)] {
            for (peer, rows) in side.neighbours.iter().filter(|(peer, rows)| *peer != ranks.rank() && !rows.is_empty())
            {
                let address = side.address + rows.start * row_bytes;
                let bytes = rows.len() * row_bytes;
                if direction == Direction::Send {
                    ranks.count_message(*peer, bytes);
                }
                self.0.push(Posting { direction, peer: *peer, address, bytes, ticket: 0 });
            }
        }
        // SAFETY: the caller's promise.
        unsafe { ranks.transport.post(Tag::Halo as u16, &mut self.0) }
    }

    /// Waits for all of them, even after one has failed.
    ///
    /// # Safety
    /// It follows a `begin` on the same communicator that succeeded.
    pub(super) unsafe fn finish(&mut self, ranks: &Communicator) -> Result<()> {
        // SAFETY: the caller's promise, and the list is emptied so that nothing is completed twice.
        let outcome = unsafe { ranks.transport.complete(Tag::Halo as u16, &self.0) };
        self.0.clear();
        outcome
    }

    /// Runs `work` while the messages travel, and waits for them however it ends.
    ///
    /// # Safety
    /// As for [`begin`](Self::begin), until this returns.
    pub(super) unsafe fn beside(
        &mut self,
        ranks: &Communicator,
        outgoing: Side,
        incoming: Side,
        row_bytes: usize,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        // SAFETY: the caller's promise, and no path leaves without finishing.
        unsafe {
            self.begin(ranks, outgoing, incoming, row_bytes)?;
            let worked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            let finished = self.finish(ranks);
            worked.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(finished)
        }
    }
}

//! What a communicator needs from MPI, or from its stand-in within one process.

use super::node::Node;
use crate::base::error::{Result, ensure};
use std::sync::Arc;

/// Folds the message of the lower ranks (first) into that of the higher ranks (second). It must be
/// associative, and need not commute. Neither slice is aligned.
pub(crate) type Merge<'a> = dyn Fn(&[u8], &mut [u8]) + Send + Sync + 'a;

/// Memory that a transfer owns while it is in flight, so that forgetting the transfer leaks it.
pub(crate) trait Parcel: std::any::Any + Send {
    fn bytes(&mut self) -> &mut [u8];
}

impl<T: bytemuck::Pod + Send> Parcel for Vec<T> {
    fn bytes(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(self)
    }
}

/// A send, receive or merge that has begun.
pub(crate) trait Transfer: Send {
    /// Returns the parcel, and how many of its bytes the message filled.
    fn wait(self: Box<Self>) -> Result<(Box<dyn Parcel>, usize)>;
}

/// A transfer that needed no waiting.
pub(crate) struct Done(pub Box<dyn Parcel>);

impl Transfer for Done {
    fn wait(mut self: Box<Self>) -> Result<(Box<dyn Parcel>, usize)> {
        let len = self.0.bytes().len();
        Ok((self.0, len))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Send,
    Receive,
}

/// A message from or into memory that the caller keeps.
pub(crate) struct Posting {
    pub direction: Direction,
    pub peer: usize,
    pub address: usize,
    pub bytes: usize,
    /// The transport's name for it while it is in flight.
    pub ticket: usize,
}

impl Posting {
    /// Fails unless the message that came fills the memory exactly.
    pub fn check(&self, arrived: usize) -> Result<()> {
        let Posting { peer, bytes, .. } = *self;
        ensure!(
            arrived == bytes,
            "rank {peer} sent a halo of {arrived} bytes, not {bytes}: the ranks differ in their vectors or their calls"
        );
        Ok(())
    }
}

pub(crate) trait Transport: Send + Sync {
    fn rank(&self) -> usize;
    fn size(&self) -> usize;
    fn send(&self, to: usize, tag: u16, parcel: Box<dyn Parcel>) -> Result<Box<dyn Transfer>>;
    fn receive(&self, from: usize, tag: u16, parcel: Box<dyn Parcel>) -> Result<Box<dyn Transfer>>;
    /// Begins all these messages, or after an error none.
    ///
    /// # Safety
    /// Their memory is left to the transport until `complete` returns, on this thread or with success.
    unsafe fn post(&self, tag: u16, postings: &mut [Posting]) -> Result<()>;
    /// Waits for them all, even after one has failed.
    ///
    /// # Safety
    /// They were posted with this tag, and are completed once.
    unsafe fn complete(&self, tag: u16, postings: &[Posting]) -> Result<()>;
    /// Whether a posting may have the address of a CUDA device's memory.
    fn reaches_cuda(&self) -> bool;
    /// Merges all ranks' messages in rank order, for `root` or for all.
    fn merge(&self, message: &mut [u8], root: Option<usize>, merge: &Merge) -> Result<()>;
    /// Merges the messages of the ranks before this one. The first rank is left with any bytes.
    fn merge_earlier(&self, message: &mut [u8], merge: &Merge) -> Result<()>;
    fn begin_merge(&self, message: Box<dyn Parcel>, merge: Box<Merge<'static>>) -> Result<Box<dyn Transfer>>;
    /// Every rank's equally long message, in rank order.
    fn all_gather(&self, message: &[u8]) -> Result<Vec<u8>>;
    /// Tells each listed rank a count, and returns the ranks that told this one, rising, with theirs.
    fn announce(&self, counts: &[[usize; 2]]) -> Result<Vec<[usize; 2]>>;
    fn broadcast(&self, message: &mut [u8], root: usize) -> Result<()>;
    /// The ranks that gave the same colour, in their present order.
    fn split(&self, colour: u32) -> Result<Arc<dyn Transport>>;
    fn node(&self) -> Node;
    /// Ends the whole job.
    fn abort(&self, status: i32) -> !;
}

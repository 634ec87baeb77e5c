//! A group of ranks.

use super::launcher::{self, Launch};
use super::mailbox::Mailbox;
use super::mpi::Mpi;
use super::transport::Transport;
use crate::base::counters::Tally;
use crate::base::error::{Error, ErrorKind, Result, ensure};
use std::sync::Arc;

/// Keeps the library's kinds of message apart, from each other and from the caller's.
#[derive(Clone, Copy)]
pub(crate) enum Tag {
    Exchange,
    Halo,
    Triangular,
    Grid,
    File,
    /// The caller's tag 0.
    Caller = 64,
}

/// A group of ranks: one process, or an MPI communicator.
///
/// Clones are handles to the same group. Its messages never mix with those of the MPI communicator
/// that it was made from. A collective call must be made by every rank, in the same order. While
/// a communicator of several ranks exists, a panic on any thread ends the whole job.
///
/// ```
/// use krylith::{Communicator, Reduce};
///
/// let world = Communicator::world()?;
/// let ranks = world.all_reduce(Reduce::Sum, 1u64)?;
/// assert_eq!(ranks as usize, world.size());
///
/// let (next, previous) = ((world.rank() + 1) % world.size(), (world.rank() + world.size() - 1) % world.size());
/// let incoming = world.receive(previous, 0, vec![0.0; 2])?;
/// world.send(next, 0, vec![1.0, 2.0])?.wait()?;
/// assert_eq!(incoming.wait()?, [1.0, 2.0]);
/// # Ok::<(), krylith::Error>(())
/// ```
#[derive(Clone)]
pub struct Communicator {
    pub(super) transport: Arc<dyn Transport>,
    pub(super) tally: Arc<Tally>,
    rank: usize,
    size: usize,
}

impl Communicator {
    fn over(transport: Arc<dyn Transport>) -> Self {
        Communicator { rank: transport.rank(), size: transport.size(), transport, tally: Arc::default() }
    }

    /// This process alone. It makes no MPI call.
    pub fn single() -> Self {
        Self::in_process(1).remove(0)
    }

    /// Ranks that are threads of this process.
    pub(crate) fn in_process(size: usize) -> Vec<Self> {
        Mailbox::group(size).map(|mailbox| Self::over(Arc::new(mailbox))).collect()
    }

    /// All the ranks of the job, or this process alone if no launcher started it. Collective.
    ///
    /// If a launcher started several ranks and nobody has initialised MPI, it loads the launcher's
    /// library, initialises it, and finalises it when the process exits.
    pub fn world() -> Result<Self> {
        let world = if launcher::is_ignored() { None } else { Mpi::world(Launch::find().as_ref())? };
        Ok(world.map_or_else(Self::single, |world| Self::over(Arc::new(world))))
    }

    /// A duplicate of a communicator of the `mpi` crate. Collective over it.
    #[cfg(feature = "mpi")]
    pub fn from_mpi(communicator: &impl mpi::topology::Communicator) -> Result<Self> {
        let handle = communicator.as_raw();
        // SAFETY: the `mpi` crate keeps the handle valid while it is borrowed.
        unsafe { Self::from_c_handle((&raw const handle).cast()) }
    }

    /// A duplicate of the communicator with this Fortran handle, which C gets from `MPI_Comm_c2f` or
    /// `MPI_Comm_toint`, and mpi4py from `py2f`. Collective over it.
    ///
    /// # Safety
    /// `handle` stands for a communicator that has not been freed, in the MPI library that the process
    /// has initialised.
    pub unsafe fn from_fortran_handle(handle: i32) -> Result<Self> {
        // SAFETY: the caller's promise.
        Ok(Self::over(Arc::new(unsafe { Mpi::duplicate_fortran(handle)? })))
    }

    /// A duplicate of the `MPI_Comm` of C at this address, as from `&comm`. Collective over it.
    ///
    /// # Safety
    /// `address` is null, or points to a communicator that has not been freed, in the MPI library
    /// that the process has initialised.
    pub unsafe fn from_c_handle(address: *const std::ffi::c_void) -> Result<Self> {
        ensure!(!address.is_null(), "the address of the MPI communicator is null");
        // SAFETY: the caller's promise.
        Ok(Self::over(Arc::new(unsafe { Mpi::duplicate_c(address)? })))
    }

    /// This process's place in the group, from 0.
    #[inline]
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of ranks.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// The part of the group that gave the same `colour`, in the same order. Collective.
    pub fn split(&self, colour: u16) -> Result<Self> {
        Ok(Self::over(self.transport.split(colour.into())?))
    }

    /// Returns once every rank has called it.
    pub fn barrier(&self) -> Result<()> {
        self.merge(&mut [0], None, &|_, _| ())
    }

    /// Makes a failure collective: if any rank's `outcome` is an error, every rank gets that of the
    /// lowest such rank. Collective.
    #[inline]
    pub fn agree<T>(&self, outcome: Result<T>) -> Result<T> {
        if self.size() > 1 {
            self.share_failure(outcome.as_ref().err())?;
        }
        outcome
    }

    fn share_failure(&self, own: Option<&Error>) -> Result<()> {
        let failed = self.fold(if own.is_some() { self.rank() } else { usize::MAX }, usize::min)?;
        if failed == usize::MAX {
            return Ok(());
        }
        let garbled = |cause: serde_json::Error| Error::new(ErrorKind::Communication, cause.to_string());
        let text = serde_json::to_vec(&own).map_err(garbled)?;
        Err(serde_json::from_slice(&self.broadcast(text, failed)?).map_err(garbled)?)
    }

    /// Ends every process of the job at once, with this exit status.
    pub fn abort(&self, status: i32) -> ! {
        self.transport.abort(status)
    }

    /// This rank's place among the ranks of its node, and their number.
    pub(crate) fn node(&self) -> (usize, usize) {
        self.transport.node().ranks
    }

    /// This rank's share of its node's cores, for a thread that is `bound` to so many.
    pub(crate) fn cores(&self, bound: Option<usize>) -> usize {
        self.transport.node().cores(bound)
    }

    /// Whether a collective on one can stand for the same on the other.
    pub(crate) fn same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.transport, &other.transport) || (self.size(), other.size()) == (1, 1)
    }

    #[inline]
    pub(crate) fn tally(&self) -> &Tally {
        &self.tally
    }
}

impl std::fmt::Debug for Communicator {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Communicator(rank {} of {})", self.rank(), self.size())
    }
}

//! Messages to and from memory that the caller keeps. Nothing is allocated or copied.

use super::abi::{Handle, Status};
use super::session::{byte, call, count, end_job, enter, poll, returning_errors};
use crate::base::error::Result;
use crate::comm::transport::{Direction, Posting};
use std::ffi::c_int;

/// As [`Transport::post`](crate::comm::transport::Transport::post).
///
/// # Safety
/// The same, and `ranks` is a valid communicator.
pub(super) unsafe fn post(ranks: Handle, tag: c_int, postings: &mut [Posting]) -> Result<()> {
    let _guard = enter()?;
    postings.iter().try_for_each(|posting| count(posting.bytes).map(drop))?;
    for posting in postings {
        let data = posting.address as *mut std::ffi::c_void;
        let len = posting.bytes as c_int;
        let peer = posting.peer as c_int;
        // SAFETY: the caller's promise.
        let request = unsafe {
            match posting.direction {
                Direction::Send => call!(MPI_Isend(data, len, byte(), peer, tag, ranks; out)),
                Direction::Receive => call!(MPI_Irecv(data, len, byte(), peer, tag, ranks; out)),
            }
        };
        // The earlier ones cannot be taken back.
        posting.ticket = request.unwrap_or_else(|fault| end_job(&fault)).into();
    }
    Ok(())
}

/// As [`Transport::complete`](crate::comm::transport::Transport::complete).
///
/// # Safety
/// The same.
pub(super) unsafe fn complete(postings: &[Posting]) -> Result<()> {
    let mut guard = enter()?;
    let mut outcome = Ok(());
    for posting in postings {
        let mut request = Handle::from(posting.ticket);
        let ended;
        // SAFETY: the caller's promise.
        (ended, guard) = poll(guard, || Ok(unsafe { test(posting, &mut request) }))?;
        outcome = outcome.and(ended);
    }
    outcome
}

/// How a message has ended, if it has.
///
/// # Safety
/// The caller has entered, and the request is the posting's.
unsafe fn test(posting: &Posting, request: &mut Handle) -> Option<Result<()>> {
    let mut done = 0;
    let mut status = Status::default();
    // SAFETY: the caller's promise, and the status is read only once the request has ended.
    unsafe {
        let mut test = || call!(MPI_Test(request, &mut done, &mut status));
        match if posting.direction == Direction::Receive { returning_errors(test) } else { test() } {
            Err(fault) if done == 0 => end_job(&fault),
            Err(fault) => Some(Err(fault)),
            Ok(()) if done == 0 => None,
            Ok(()) if posting.direction == Direction::Send => Some(Ok(())),
            Ok(()) => Some(call!(MPI_Get_count(&status, byte(); out)).and_then(|len| posting.check(len as usize))),
        }
    }
}

//! Tells ranks that messages are coming, at a cost that depends on the neighbours and not on the job.
//!
//! Each rank listens until a barrier ends, which it joins once its own announcements have been
//! heard (Hoefler, Siebert and Lumsdaine's non-blocking consensus).

use super::abi::Handle;
use super::search::library;
use super::session::{Entered, byte, call, poll, test};
use crate::base::error::Result;
use std::ffi::c_int;
use std::mem::ManuallyDrop;

/// The last tags that MPI promises. Rounds alternate: a rank can be one ahead of another, never two.
const TAGS: [c_int; 2] = [32_766, 32_767];
const WORD: c_int = size_of::<usize>() as c_int;

/// As [`Transport::announce`](crate::comm::transport::Transport::announce), for the `round`th time.
///
/// # Safety
/// `ranks` is a valid communicator.
pub(super) unsafe fn announce(
    ranks: Handle,
    round: usize,
    counts: &[[usize; 2]],
    guard: Entered,
) -> Result<Vec<[usize; 2]>> {
    // After a failure, sends may still be in flight.
    let counts = ManuallyDrop::new(counts.to_vec());
    let tag = TAGS[round % 2];
    let mut unheard = Vec::new();
    let mut barrier = None;
    let mut heard = Vec::new();
    // SAFETY: every buffer holds one word, and those of the sends are freed only after they end.
    unsafe {
        for [to, count] in counts.iter() {
            let count = std::ptr::from_ref(count).cast();
            unheard.push(call!(MPI_Issend(count, WORD, byte(), *to as c_int, tag, ranks; out))?);
        }
        let listen = || {
            loop {
                let mut found = 0;
                let status = call!(MPI_Iprobe(library().constants.any_source, tag, ranks, &mut found; out))?;
                if found == 0 {
                    break;
                }
                let from = library().abi.source(&status);
                let mut count = 0usize;
                call!(MPI_Recv((&raw mut count).cast(), WORD, byte(), from, tag, ranks; out))?;
                heard.push([from as usize, count]);
            }
            while let Some(send) = unheard.last_mut() {
                if test(send)?.is_none() {
                    return Ok(None);
                }
                unheard.pop();
            }
            test(match &mut barrier {
                Some(barrier) => barrier,
                none => none.insert(call!(MPI_Ibarrier(ranks; out))?),
            })
        };
        drop(poll(guard, listen)?);
    }
    drop(ManuallyDrop::into_inner(counts));
    heard.sort_unstable();
    Ok(heard)
}

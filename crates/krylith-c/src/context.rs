//! Where work runs.

use crate::arguments::{create, destroy, not_null, size, text};
use crate::status::KrylithStatus;
use krylith::{Communicator, Context, Result};
use std::ffi::{c_char, c_int, c_void};

/// A device, threads and ranks.
pub struct KrylithContext(pub Context);

/// # Safety
/// `device` is null or a string.
unsafe fn context(ranks: Communicator, device: *const c_char, threads: c_int) -> Result<KrylithContext> {
    let choices = || {
        // SAFETY: the caller's promise.
        let builder = Context::builder().device(unsafe { text(device, "device")? }.unwrap_or("cpu").parse()?);
        Ok(if threads == 0 { builder } else { builder.threads(size(threads.into(), "threads")?) })
    };
    ranks.agree(choices())?.communicator(ranks).build().map(KrylithContext)
}

/// Makes a context for this process alone. `device` is "cpu" (or null), "cuda" or "opencl". With 0 `threads` it
/// uses all cores; no result depends on their number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_context_create(
    device: *const c_char,
    threads: c_int,
    out: *mut *mut KrylithContext,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe { create(out, || context(Communicator::single(), device, threads)) }
}

/// Makes a context on a duplicate of the MPI_Comm that `comm` points to. With 0 `threads` the ranks of a node
/// share its cores. It needs MPI_Init before it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_context_create_mpi(
    comm: *const c_void,
    device: *const c_char,
    threads: c_int,
    out: *mut *mut KrylithContext,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe {
        create(out, || {
            not_null(comm, "comm")?;
            context(Communicator::from_c_handle(comm)?, device, threads)
        })
    }
}

/// The same for a Fortran communicator: the integer of `use mpi`, or `comm%MPI_VAL` of `use mpi_f08`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_context_create_mpi_fortran(
    comm: c_int,
    device: *const c_char,
    threads: c_int,
    out: *mut *mut KrylithContext,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe { create(out, || context(Communicator::from_fortran_handle(comm)?, device, threads)) }
}

/// Frees a context, or ignores null. What was made from it stays usable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_context_destroy(context: *mut KrylithContext) {
    // SAFETY: the header's contract.
    unsafe { destroy(context) }
}

//! Where work runs.

use crate::agreement::agreed;
use crate::arguments::{give, invalid, not_null, size, text};
use crate::conventions::checked_block_size;
use crate::handles::{Handle, create, destroy, with};
use crate::inner_loop;
use crate::options::{in_variable, variable};
use crate::status::KrylithStatus;
use krylith::{Communicator, Context, Device, DeviceMemory, Layout, Result};
use std::ffi::{c_char, c_int, c_void};

/// A device, threads and ranks.
pub struct KrylithContext(pub Context);

impl Handle for KrylithContext {
    fn context(&self) -> &Context {
        &self.0
    }
}

/// # Safety
/// As for [`DeviceMemory::new`], where a null `stream` is CUDA's default one, or none of OpenCL's.
pub unsafe fn device_memory<T>(
    context: &Context,
    address: *mut c_void,
    len: usize,
    stream: *mut c_void,
) -> Result<DeviceMemory<T>> {
    let stream = match context.device() {
        Device::Cpu => return Err(invalid("device memory was given, but the context is on the cpu".into())),
        Device::Cuda => Some(stream as u64),
        _ => (!stream.is_null()).then_some(stream as u64),
    };
    // SAFETY: the caller's promise.
    Ok(unsafe { DeviceMemory::new(address as u64, len, stream) })
}

fn default_device() -> Result<Device> {
    let named = |name: String| name.trim().parse().map_err(|error| in_variable("KRYLITH_DEVICE", error));
    variable("KRYLITH_DEVICE")?.map_or(Ok(Device::Cpu), named)
}

/// # Safety
/// `device` is null or a string.
unsafe fn context(ranks: Communicator, device: *const c_char, threads: c_int) -> Result<KrylithContext> {
    let choices = || {
        // SAFETY: the caller's promise.
        let device = unsafe { text(device, "device")? }.map_or_else(default_device, str::parse)?;
        let builder = Context::builder().device(device);
        Ok(if threads == 0 { builder } else { builder.threads(size(threads.into(), "threads")?) })
    };
    let shared = [(inner_loop::VARIABLE, inner_loop::is_checking().into())];
    agreed(&ranks, &shared, choices())?.communicator(ranks).build().map(KrylithContext)
}

/// Makes a context for this process alone. `device` is "cpu", "cuda" or "opencl". `device` may be null, for the one
/// that the variable KRYLITH_DEVICE names, or else "cpu". With 0 `threads` it uses all cores; no result depends on
/// their number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_context_create(
    device: *const c_char,
    threads: c_int,
    out: *mut *mut KrylithContext,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe { create(out, || context(Communicator::single(), device, threads)) }
}

/// Makes a context on all ranks of the job, or on this process if no launcher started it. It needs no MPI in your
/// program; if you use MPI, call MPI_Init first. `device` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_context_create_world(
    device: *const c_char,
    threads: c_int,
    out: *mut *mut KrylithContext,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe { create(out, || context(Communicator::world()?, device, threads)) }
}

/// Makes a context on a duplicate of the MPI_Comm that `comm` points to. With 0 `threads` the ranks of a node
/// share its cores. It needs MPI_Init before it. `device` may be null.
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

/// The same for a Fortran communicator: the integer of `use mpi`, or `comm%MPI_VAL` of `use mpi_f08`. `device` may be
/// null.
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

/// This rank's number, from 0, and the number of ranks. `rank` and `ranks` may be null. Not collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_context_ranks(
    context: *const KrylithContext,
    rank: *mut c_int,
    ranks: *mut c_int,
) -> KrylithStatus {
    with(context, "context", |context| {
        // SAFETY: the header's contract.
        unsafe {
            give(rank, context.ranks().rank() as c_int);
            give(ranks, context.ranks().size() as c_int);
        }
        Ok(())
    })
}

/// This rank's first row, counted from 0, and its number of rows, if `global_rows` are shared as evenly as whole blocks
/// allow. `first` and `rows` may be null. Not collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_context_share_rows(
    context: *const KrylithContext,
    global_rows: i64,
    block_size: c_int,
    first: *mut i64,
    rows: *mut i64,
) -> KrylithStatus {
    with(context, "context", |context| {
        let layout = Layout::even(context.ranks(), size(global_rows, "global_rows")?, checked_block_size(block_size)?)?;
        // SAFETY: the header's contract.
        unsafe {
            give(first, layout.owned().start as i64);
            give(rows, layout.local_len() as i64);
        }
        Ok(())
    })
}

/// The CUstream or cl_command_queue on which all of the context's device work runs, or null on the CPU. You may queue
/// your own work on it. Not collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_context_stream(
    context: *const KrylithContext,
    stream: *mut *mut c_void,
) -> KrylithStatus {
    with(context, "context", |context| {
        not_null(stream, "stream")?;
        // SAFETY: the header's contract.
        unsafe { give(stream, context.0.stream().unwrap_or(0) as *mut c_void) };
        Ok(())
    })
}

/// What this rank has done so far: its messages to single ranks, its collectives, and its copies between the host and
/// a GPU. `messages`, `collectives` and `transfers` may be null. Not collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_context_counters(
    context: *const KrylithContext,
    messages: *mut i64,
    collectives: *mut i64,
    transfers: *mut i64,
) -> KrylithStatus {
    with(context, "context", |context| {
        let counters = context.0.counters();
        // SAFETY: the header's contract.
        unsafe {
            give(messages, counters.messages() as i64);
            give(collectives, counters.collectives() as i64);
            give(transfers, counters.transfers() as i64);
        }
        Ok(())
    })
}

/// Waits for the device to finish all that this rank has queued. Not collective.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_context_synchronize(context: *const KrylithContext) -> KrylithStatus {
    with(context, "context", |context| context.0.synchronize())
}

/// Frees a context, or ignores null. What was made from it stays usable.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_context_destroy(context: *mut KrylithContext) {
    destroy(context)
}

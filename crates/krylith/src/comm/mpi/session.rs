//! What MPI has once per process: its start and end, and the right to call it.

use super::abi::{Abi, Handle, Status};
use super::library::Library;
use super::object::UNSUPPORTED;
use super::search::{library, running};
use crate::base::error::{Error, ErrorKind, Result, ensure};
use crate::base::lock;
use std::ffi::c_int;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, Once, OnceLock, TryLockError};
use std::time::{Duration, Instant};

/// How long a rank that exits with a failure waits for the others to exit too.
const GRACE: Duration = Duration::from_secs(5);
/// How long a wait keeps other threads out of MPI, and how long it polls before it naps between polls.
const SPIN: Duration = Duration::from_micros(50);
const VIGIL: Duration = Duration::from_millis(2);
const NAP: Duration = Duration::from_micros(10);

/// MPI is itself global to the process, and is not asked for more than one call at a time.
static CALLS: Mutex<()> = Mutex::new(());

/// The communicators of several ranks that exist.
static MEMBERSHIPS: AtomicUsize = AtomicUsize::new(0);

/// A duplicate of the world, on which the ranks meet as they exit.
static FAREWELL: OnceLock<Handle> = OnceLock::new();

pub(super) type Entered = MutexGuard<'static, ()>;

fn failure(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Communication, message)
}

/// Calls an MPI function. `out` marks a last argument to return.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        $crate::comm::mpi::search::library().$function($($argument),*)
    };
    ($function:ident($($argument:expr),*; out)) => {{
        let mut out = Default::default();
        call!($function($($argument,)* &raw mut out)).map(|()| out)
    }};
}
pub(super) use call;

/// Takes the right to call MPI from this thread.
pub(super) fn enter() -> Result<Entered> {
    let guard = lock(&CALLS);
    let library = running().ok_or_else(|| {
        let absent = "MPI is not initialised, or is no shared library with the interface of Open MPI, MPICH or MPI 5";
        failure(if cfg!(windows) { UNSUPPORTED } else { absent })
    })?;
    // SAFETY: these queries may be made at any time, or from any thread once MPI runs.
    unsafe {
        if !library.is_initialised() || call!(MPI_Finalized(; out))? != 0 {
            return Err(failure("MPI is not initialised, or is already finalised"));
        }
        let is_funnelled = call!(MPI_Query_thread(; out))? < library.constants.thread_serialized;
        if is_funnelled && call!(MPI_Is_thread_main(; out))? == 0 {
            return Err(failure("MPI was initialised for its main thread only, but another thread called Krylith"));
        }
    }
    Ok(guard)
}

pub(super) fn count(len: usize) -> Result<c_int> {
    ensure!(len <= c_int::MAX as usize, "a message of {len} bytes is past MPI's limit of 2 GiB");
    Ok(len as c_int)
}

pub(super) fn byte() -> Handle {
    library().constants.uint8_t
}

/// Repeats `attempt` until it gives a result. Other threads may call MPI in between: the other rank
/// may be waiting for what one of them has to send.
pub(super) fn poll<R>(mut guard: Entered, mut attempt: impl FnMut() -> Result<Option<R>>) -> Result<(R, Entered)> {
    let start = Instant::now();
    loop {
        if let Some(result) = attempt()? {
            return Ok((result, guard));
        }
        let waited = start.elapsed();
        if waited > SPIN {
            drop(guard);
            if waited > VIGIL {
                std::thread::sleep(NAP)
            } else {
                std::thread::yield_now()
            }
            guard = enter()?;
        }
    }
}

/// The status of a request, if it has ended.
///
/// # Safety
/// The caller has entered, the request is active, and its memory is alive.
pub(super) unsafe fn test(request: &mut Handle) -> Result<Option<Status>> {
    let mut done = 0;
    // SAFETY: the caller's promise; a status is plain integers.
    let status = unsafe { call!(MPI_Test(request, &mut done; out))? };
    Ok((done != 0).then_some(status))
}

/// Runs `test` of a receive so that a message that is too long is an error, and does not end the job. MPICH 4.0 and
/// Intel MPI raise that on the world, whose handler is the program's, instead of on the request's communicator.
///
/// # Safety
/// The caller has entered.
pub(super) unsafe fn returning_errors<R>(test: impl FnOnce() -> Result<R>) -> Result<R> {
    let Library { abi: Abi::Mpich | Abi::Standard, constants, .. } = library() else { return test() };
    // SAFETY: the caller's promise; the handler is put back before its handle is freed.
    unsafe {
        let mut theirs = call!(MPI_Comm_get_errhandler(constants.comm_world; out))?;
        call!(MPI_Comm_set_errhandler(constants.comm_world, constants.errors_return))?;
        let outcome = test();
        call!(MPI_Comm_set_errhandler(constants.comm_world, theirs))?;
        call!(MPI_Errhandler_free(&mut theirs))?;
        outcome
    }
}

/// Waits for a collective on borrowed memory.
///
/// # Safety
/// The request is active, and its memory outlives this call.
pub(super) unsafe fn complete_or_abort(mut request: Handle, guard: Entered) -> Entered {
    // SAFETY: the caller's promise.
    poll(guard, || unsafe { test(&mut request) }).unwrap_or_else(|fault| end_job(&fault)).1
}

/// For a failure after which MPI may still use borrowed memory.
pub(super) fn end_job(fault: &Error) -> ! {
    eprintln!("krylith: {fault}; ending the job");
    abort(1)
}

/// If nobody has initialised MPI, does so until the process exits.
pub(super) fn initialise(library: &Library) -> Result<()> {
    let _guard = lock(&CALLS);
    if library.is_initialised() {
        return Ok(());
    }
    // SAFETY: MPI is not initialised, and takes null for the program's arguments.
    unsafe {
        call!(MPI_Init_thread(std::ptr::null_mut(), std::ptr::null_mut(), library.constants.thread_serialized; out))?;
        let world = call!(MPI_Comm_dup(library.constants.comm_world; out))?;
        FAREWELL.get_or_init(|| world);
    }
    finalise_at_exit();
    Ok(())
}

/// Only the GNU C library tells an exit handler the status.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn finalise_at_exit() {
    unsafe extern "C" {
        safe fn on_exit(handler: extern "C" fn(c_int, usize), argument: usize) -> c_int;
    }
    extern "C" fn handler(status: c_int, process: usize) {
        // A forked child inherits the handler, but is no rank.
        if process == std::process::id() as usize {
            finalise(status);
        }
    }
    on_exit(handler, std::process::id() as usize);
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn finalise_at_exit() {
    static RANK: OnceLock<u32> = OnceLock::new();
    extern "C" fn handler() {
        // A forked child inherits the handler, but is no rank.
        if RANK.get() == Some(&std::process::id()) {
            finalise(0);
        }
    }
    RANK.get_or_init(std::process::id);
    // SAFETY: the handler is a plain function.
    unsafe { libc::atexit(handler) };
}

/// Finalising waits for every rank, so a rank that failed alone ends the job instead.
fn finalise(status: c_int) {
    let deadline = Instant::now() + GRACE;
    let wait = || {
        if status != 0 && Instant::now() > deadline {
            eprintln!("krylith: this rank has exited with status {status} while others go on; ending the job");
            abort(status);
        }
        std::thread::sleep(Duration::from_micros(200));
    };
    while matches!(CALLS.try_lock(), Err(TryLockError::WouldBlock)) {
        wait();
    }
    let (Ok(_guard), Some(world)) = (enter(), FAREWELL.get()) else { return };
    // SAFETY: MPI runs, and this library initialised it.
    unsafe {
        if let Ok(mut barrier) = call!(MPI_Ibarrier(*world; out)) {
            while let Ok(None) = test(&mut barrier) {
                wait();
            }
        }
        call!(MPI_Finalize()).ok();
    }
}

/// Ends every process of the job.
pub(super) fn abort(status: c_int) -> ! {
    // SAFETY: the process ends here. `CALLS` is not taken, as a panicking thread may hold it.
    unsafe {
        if call!(MPI_Finalized(; out)).is_ok_and(|flag| flag == 0) {
            call!(MPI_Abort(library().constants.comm_world, status)).ok();
        }
        libc::_exit(status)
    }
}

/// While one exists, a panic on any thread ends the job: other ranks would wait for this one for ever.
pub(super) struct Membership(());

impl Membership {
    pub fn new() -> Self {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                report(panic);
                if MEMBERSHIPS.load(Relaxed) > 0 {
                    abort(101);
                }
            }));
        });
        MEMBERSHIPS.fetch_add(1, Relaxed);
        Membership(())
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        MEMBERSHIPS.fetch_sub(1, Relaxed);
    }
}

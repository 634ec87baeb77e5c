//! Calls between Python and the library: the GIL and Ctrl-C.

use crate::errors::{OrRaise, invalid};
use krylith::memory::has_room_for_thread;
use krylith::{Communicator, Context, Device, Error, ErrorKind, Result};
use pyo3::prelude::*;
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

/// How long Ctrl-C may go unnoticed. Each look needs the GIL.
pub const PATIENCE: Duration = Duration::from_millis(50);
const SET_UP_STACK: usize = 8 << 20;

/// Up to this size a call keeps the GIL. Getting it back from a busy thread takes far longer than such work.
const KEEPS_GIL: usize = 1000;
/// Up to this size a set-up ends in a moment even if its factors are full, so Ctrl-C can wait for it.
const SET_UP_IN_PLACE: usize = 10_000;
/// Iterations are counted, and the clock is read once they add up to this size.
const BETWEEN_LOOKS: usize = 50_000;

thread_local! {
    /// What Python raised inside the library call that this thread is in.
    static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// How many numbers a call works on, as a hint of how long it takes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(usize);

impl Size {
    /// For a call that may wait for a device or for other ranks.
    pub const UNBOUNDED: Size = Size(usize::MAX);

    pub fn new(context: &Context, numbers: usize) -> Self {
        let may_wait = context.communicator().size() > 1 || context.device() != Device::Cpu;
        if may_wait { Size::UNBOUNDED } else { Size(numbers) }
    }

    pub fn times(self, columns: usize) -> Self {
        Size(self.0.saturating_mul(columns.max(1)))
    }
}

/// Runs Python code from inside [`call`], which raises again whatever the code raised.
pub fn attached<R>(code: impl FnOnce(Python) -> PyResult<R>) -> Result<R> {
    Python::attach(|py| {
        code(py).map_err(|raised| {
            let error = invalid(format!("a Python callback raised {raised}"));
            RAISED.set(Some(raised));
            error
        })
    })
}

/// A test for Ctrl-C after each iteration, which looks only now and then.
pub fn ctrl_c(size: Size) -> impl Fn() -> bool + Send + Sync {
    let period = BETWEEN_LOOKS / size.0.max(1);
    let unseen = AtomicUsize::new(0);
    let looked = Mutex::new(None);
    move || {
        let count = unseen.load(Relaxed) + 1;
        unseen.store(if count < period { count } else { 0 }, Relaxed);
        if count < period {
            return false;
        }
        let mut looked = lock(&looked);
        if looked.get_or_insert_with(Instant::now).elapsed() < PATIENCE {
            return false;
        }
        let outcome = attached(|py| {
            // A small solve has kept the GIL, and other threads must get their turn if it goes on for long.
            py.detach(|| ());
            py.check_signals()
        });
        *looked = Some(Instant::now());
        outcome.is_err()
    }
}

/// Calls the library, without the GIL unless the work is small. It raises only what Python raised in there.
pub fn attempt<R: Send>(py: Python, size: Size, work: impl FnOnce() -> R + Send) -> PyResult<R> {
    let outcome = if size.0 <= KEEPS_GIL { work() } else { py.detach(work) };
    RAISED.take().map_or(Ok(outcome), Err)
}

/// The same, raising the library's error too.
pub fn call<R: Send>(py: Python, size: Size, work: impl FnOnce() -> Result<R> + Send) -> PyResult<R> {
    attempt(py, size, work)?.or_raise(py)
}

/// The same for a set-up, which has no callback to stop it. A large one runs on a thread of its own, which
/// Ctrl-C leaves to finish alone. A job of several ranks is ended by its launcher instead.
pub fn interruptible<R: Send + 'static>(
    py: Python,
    ranks: &Communicator,
    size: Size,
    work: impl FnOnce() -> Result<R> + Send + 'static,
) -> PyResult<R> {
    if ranks.size() > 1 || size.0 <= SET_UP_IN_PLACE {
        return call(py, size, work);
    }
    call(py, size, || {
        let refused = |cause| Error::new(ErrorKind::OutOfMemory, format!("no new thread: {cause}"));
        if !has_room_for_thread(SET_UP_STACK) {
            return Err(refused(std::io::ErrorKind::OutOfMemory.into()));
        }
        // Nothing is sent: the channel closes when the work ends, in whatever way.
        let (running, ended) = channel::<()>();
        let worker = thread::Builder::new().name("krylith-setup".into()).stack_size(SET_UP_STACK).spawn(move || {
            let _running = running;
            work()
        });
        let worker = worker.map_err(refused)?;
        while ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
            attached(|py| py.check_signals())?;
        }
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

//! Calls between Python and the library: the GIL, Ctrl-C and exceptions.

use krylith::memory::has_room_for_thread;
use krylith::{Communicator, Error, ErrorKind, Report, Result};
use pyo3::prelude::*;
use serde_json::{Value, json};
use std::cell::Cell;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

/// How long Ctrl-C may go unnoticed. Each look needs the GIL.
const PATIENCE: Duration = Duration::from_millis(50);
const SET_UP_STACK: usize = 8 << 20;

thread_local! {
    /// What Python raised inside the library call that this thread is in.
    static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
}

pub fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

pub fn report_json(report: &Report) -> Value {
    let mut fields = json!(report);
    fields["summary"] = report.to_string().into();
    fields["warning"] = report.warning().into();
    fields
}

pub fn exception(py: Python, error: &Error) -> PyErr {
    let report = error.report().map(report_json);
    let details = json!({ "kind": error.kind(), "message": error.to_string(), "row": error.row(), "report": report });
    let made = py.import("krylith._errors").and_then(|errors| errors.call_method1("from_json", (details.to_string(),)));
    made.map_or_else(|failure| failure, PyErr::from_value)
}

/// Runs Python code from inside [`detached`], which raises again whatever the code raised.
pub fn attached<R>(code: impl FnOnce(Python) -> PyResult<R>) -> Result<R> {
    Python::attach(|py| {
        code(py).map_err(|raised| {
            let error = invalid(format!("a Python callback raised {raised}"));
            RAISED.set(Some(raised));
            error
        })
    })
}

/// A test for Ctrl-C inside [`detached`], which looks only now and then.
pub fn ctrl_c() -> impl Fn() -> bool + Send + Sync {
    let looked = Mutex::new(Instant::now());
    move || {
        let mut looked = looked.lock().unwrap_or_else(PoisonError::into_inner);
        if looked.elapsed() < PATIENCE {
            return false;
        }
        let was_raised = attached(|py| py.check_signals()).is_err();
        *looked = Instant::now();
        was_raised
    }
}

/// Calls the library without the GIL.
pub fn detached<R: Send>(py: Python, work: impl FnOnce() -> Result<R> + Send) -> PyResult<R> {
    let outcome = py.detach(work);
    RAISED.take().map_or_else(|| outcome.map_err(|error| exception(py, &error)), Err)
}

/// The same for a set-up, which has no callback to stop it. It runs on a thread of its own, which
/// Ctrl-C leaves to finish alone. A job of several ranks is ended by its launcher instead.
pub fn interruptible<R: Send + 'static>(
    py: Python,
    ranks: &Communicator,
    work: impl FnOnce() -> Result<R> + Send + 'static,
) -> PyResult<R> {
    if ranks.size() > 1 {
        return detached(py, work);
    }
    detached(py, || {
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

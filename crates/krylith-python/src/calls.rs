//! Calls between Python and the library: the GIL, and what Python raises in them.

use crate::errors::{OrRaise, invalid};
use krylith::{Context, Device, Result};
use pyo3::prelude::*;
use std::cell::Cell;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Up to this size a call keeps the GIL. Getting it back from a busy thread takes far longer than such work.
const KEEPS_GIL: usize = 1000;

thread_local! {
    /// What Python raised inside the library call that this thread is in.
    static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
    static IS_PYTHONS: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread has come into the library from Python.
pub fn is_pythons_thread() -> bool {
    IS_PYTHONS.get()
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

    pub fn numbers(self) -> usize {
        self.0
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

/// Calls the library, without the GIL unless the work is small. It raises only what Python raised in there.
pub fn attempt<R: Send>(py: Python, size: Size, work: impl FnOnce() -> R + Send) -> PyResult<R> {
    IS_PYTHONS.set(true);
    let outcome = if size.0 <= KEEPS_GIL { work() } else { py.detach(work) };
    RAISED.take().map_or(Ok(outcome), Err)
}

/// The same, raising the library's error too.
pub fn call<R: Send>(py: Python, size: Size, work: impl FnOnce() -> Result<R> + Send) -> PyResult<R> {
    attempt(py, size, work)?.or_raise(py)
}

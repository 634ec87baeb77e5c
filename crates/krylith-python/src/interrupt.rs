//! Ctrl-C during the library's work.

use crate::calls::{Size, attached, call, is_pythons_thread, lock};
use krylith::memory::has_room_for_thread;
use krylith::{Communicator, Error, ErrorKind, Result};
use pyo3::prelude::*;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

/// How long Ctrl-C may go unnoticed. Each look needs the GIL.
pub const PATIENCE: Duration = Duration::from_millis(50);
const SET_UP_STACK: usize = 8 << 20;

/// Up to this size a set-up ends in a moment even if its factors are full, so Ctrl-C can wait for it.
const SET_UP_IN_PLACE: usize = 10_000;
/// Iterations are counted, and the clock is read once they add up to this size.
const BETWEEN_LOOKS: usize = 50_000;

/// A test for Ctrl-C after each iteration and within a factorisation, which looks only now and then.
pub fn ctrl_c(size: Size) -> impl Fn() -> bool + Send + Sync {
    let period = BETWEEN_LOOKS / size.numbers().max(1);
    let unseen = AtomicUsize::new(0);
    let looked = Mutex::new(None);
    move || {
        // The library's own threads get no signals, and their caller may hold the GIL.
        if !is_pythons_thread() {
            return false;
        }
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

/// Runs one object's set-ups, one at a time. A large one gets a thread of its own, so that Ctrl-C returns at once
/// even from the parts that make no test.
#[derive(Default)]
pub struct SetUps {
    is_abandoned: Arc<AtomicBool>,
    /// Closes when the abandoned one has ended.
    abandoned: Mutex<Option<Receiver<()>>>,
}

/// Waits for a channel to close, or for Ctrl-C.
fn wait(ended: &Receiver<()>) -> Result<()> {
    while ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
        attached(|py| py.check_signals())?;
    }
    Ok(())
}

impl SetUps {
    /// A test for any thread, which is true while the set-up that runs is an abandoned one.
    pub fn abandonment(&self) -> impl Fn() -> bool + Send + Sync + use<> {
        let is_abandoned = self.is_abandoned.clone();
        move || is_abandoned.load(Relaxed)
    }

    /// Waits for an abandoned one, which must end before the object is used again.
    pub fn settle(&self, py: Python) -> PyResult<()> {
        if self.is_abandoned.load(Relaxed) {
            call(py, Size::UNBOUNDED, || lock(&self.abandoned).iter().try_for_each(wait))?;
            self.is_abandoned.store(false, Relaxed);
        }
        Ok(())
    }

    /// As [`call`]. A job of several ranks is ended by its launcher instead of by Ctrl-C.
    pub fn run<R: Send + 'static>(
        &self,
        py: Python,
        ranks: &Communicator,
        size: Size,
        work: impl FnOnce() -> Result<R> + Send + 'static,
    ) -> PyResult<R> {
        if ranks.size() > 1 || size.numbers() <= SET_UP_IN_PLACE {
            return call(py, size, work);
        }
        call(py, size, || {
            let refused = |cause| Error::new(ErrorKind::OutOfMemory, format!("no new thread: {cause}"));
            if !has_room_for_thread(SET_UP_STACK) {
                return Err(refused(std::io::ErrorKind::OutOfMemory.into()));
            }
            // Nothing is sent: the channel closes when the work ends, in whatever way.
            let (running, ended) = channel::<()>();
            let builder = thread::Builder::new().name("krylith-setup".into()).stack_size(SET_UP_STACK);
            let worker = builder.spawn(move || {
                let _running = running;
                work()
            });
            let worker = worker.map_err(refused)?;
            if let Err(interruption) = wait(&ended) {
                *lock(&self.abandoned) = Some(ended);
                self.is_abandoned.store(true, Relaxed);
                return Err(interruption);
            }
            worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

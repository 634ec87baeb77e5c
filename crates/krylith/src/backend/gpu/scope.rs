//! What a thread is in the middle of, which decides how its commands reach a device and how they fail.

use super::Gpu;
use crate::base::error::Result;
use std::cell::Cell;
use std::thread::LocalKey;

thread_local! {
    static RECORDS: Cell<bool> = const { Cell::new(false) };
    static CARRIES_ON: Cell<bool> = const { Cell::new(false) };
}

/// Whether kernels may be held back, to be started together.
pub(super) fn records() -> bool {
    RECORDS.get()
}

/// Whether the thread is within [`carrying_on`].
pub(crate) fn carries_on() -> bool {
    CARRIES_ON.get()
}

fn with_flag<R>(flag: &'static LocalKey<Cell<bool>>, value: bool, work: impl FnOnce() -> R) -> R {
    /// Restores the flag, after a panic too.
    struct Earlier(&'static LocalKey<Cell<bool>>, bool);

    impl Drop for Earlier {
        fn drop(&mut self) {
            self.0.set(self.1);
        }
    }

    let _earlier = Earlier(flag, flag.replace(value));
    work()
}

/// Runs work in which other ranks wait for this one's messages. If its device has failed, the numbers that it reads
/// from there are NaN, where they would be an error.
pub(crate) fn carrying_on<R>(work: impl FnOnce() -> R) -> R {
    with_flag(&CARRIES_ON, true, work)
}

impl Gpu {
    /// Runs work whose kernels are held back until another kind of command comes, or it ends.
    pub fn recording<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        let outcome = with_flag(&RECORDS, true, work);
        let submitted = self.queue.tolerate(self.queue.submit());
        outcome.and_then(|value| submitted.map(|_| value))
    }

    /// Runs the caller's code, which may put its own work on the stream at any moment.
    pub fn not_recording<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        self.queue.tolerate(self.queue.submit())?;
        with_flag(&RECORDS, false, work)
    }
}

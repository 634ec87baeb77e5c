//! A lock that Python's threads wait for without the GIL, and with an eye on Ctrl-C.

use crate::calls::lock;
use crate::errors::require;
use crate::interrupt::PATIENCE;
use pyo3::prelude::*;
use std::sync::{Condvar, Mutex};

#[derive(Default)]
pub struct Turns {
    queue: Mutex<Queue>,
    freed: Condvar,
}

#[derive(Default)]
struct Queue {
    /// The thread whose turn it is.
    user: Option<usize>,
    /// Counted, since a notification is a system call even if nobody waits.
    waiting: usize,
}

/// Lasts until it is dropped.
pub struct Turn<'a>(&'a Turns);

impl Turns {
    pub fn take(&self, py: Python) -> PyResult<Turn<'_>> {
        thread_local!(static MARK: u8 = const { 0 });
        let this_thread = MARK.with(|mark| std::ptr::from_ref(mark).addr());
        loop {
            let mut queue = lock(&self.queue);
            let Some(user) = queue.user else {
                queue.user = Some(this_thread);
                return Ok(Turn(self));
            };
            drop(queue);
            require!(user != this_thread, "a callback or an operator cannot use the solver that called it");
            py.detach(|| self.wait());
            py.check_signals()?;
        }
    }

    fn wait(&self) {
        let mut queue = lock(&self.queue);
        queue.waiting += 1;
        let woken = self.freed.wait_timeout_while(queue, PATIENCE, |queue| queue.user.is_some());
        woken.unwrap_or_else(|poisoned| poisoned.into_inner()).0.waiting -= 1;
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut queue = lock(&self.0.queue);
        queue.user = None;
        if queue.waiting > 0 {
            self.0.freed.notify_one();
        }
    }
}

//! What the handover needs from the machine, apart so that a model checker can stand in for it.

pub(super) use crate::base::lock;
pub(super) use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
pub(super) use std::thread::{Thread, park};
use std::time::{Duration, Instant};

const SPIN_BEFORE_SLEEP: Duration = Duration::from_micros(500);

/// Spins at first, and then gives way to threads that have no core.
#[derive(Default)]
pub(crate) struct Backoff(u32);

impl Backoff {
    #[inline]
    pub fn pause(&mut self) {
        if self.0 < 200 {
            self.0 += 1;
            std::hint::spin_loop();
        } else {
            std::thread::yield_now();
        }
    }
}

/// The time for which a helper has had no job.
pub(super) struct Idleness(Instant);

impl Idleness {
    pub fn begin() -> Self {
        Idleness(Instant::now())
    }

    pub fn is_long(&self) -> bool {
        self.0.elapsed() >= SPIN_BEFORE_SLEEP
    }
}

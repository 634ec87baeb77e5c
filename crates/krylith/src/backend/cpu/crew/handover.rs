//! How a job is handed to the helpers. `krylith-model` runs this file under a model checker.
//!
//! Kernels last from microseconds to milliseconds and follow each other closely. So the calling
//! thread works too, the others spin briefly before they sleep, and nobody waits for a thread that
//! has not joined the job.

use super::sync::{AtomicBool, AtomicPtr, AtomicUsize, Backoff, Idleness, Thread, lock, park};
use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Mutex;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

const OPEN: usize = 1 << (usize::BITS - 1);

/// It is told the thread's number, which is 0 for the caller.
type Job<'a> = &'a (dyn Fn(usize) + Sync);

/// Keeps a value off the cache lines of all others.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Padded<T>(pub T);

#[derive(Default)]
pub(super) struct Handover {
    /// Whether a caller has its turn. The helpers never read it.
    busy: Padded<AtomicBool>,
    /// The number of jobs so far.
    round: AtomicUsize,
    /// `OPEN` while helpers may join, plus the number that are in the job.
    door: AtomicUsize,
    job: AtomicPtr<Job<'static>>,
    quit: AtomicBool,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// One caller's sole use of the helpers.
pub(crate) struct Turn<'a> {
    handover: &'a Handover,
    helpers: &'a [Thread],
}

impl Handover {
    /// `None` while another caller has its turn. `helpers` are the threads that are in [`help`](Self::help).
    #[inline]
    pub fn turn<'a>(&'a self, helpers: &'a [Thread]) -> Option<Turn<'a>> {
        (!self.busy.0.swap(true, Acquire)).then(|| Turn { handover: self, helpers })
    }

    /// Joins each job that is still open when this thread gets to it, until it is dismissed.
    pub fn help(&self, number: usize) {
        let mut seen = 0;
        while let Some(round) = self.round_after(seen) {
            seen = round;
            if self.door.fetch_update(AcqRel, Acquire, |door| (door & OPEN != 0).then_some(door + 1)).is_ok() {
                // SAFETY: `Turn::run` keeps the job alive until every helper that entered has left.
                let job = unsafe { *self.job.load(Relaxed) };
                if let Err(panic) = catch_unwind(AssertUnwindSafe(|| job(number))) {
                    *lock(&self.panic) = Some(panic);
                }
                self.door.fetch_sub(1, Release);
            }
        }
    }

    /// Waits for another round. `None` if the helpers are to quit.
    fn round_after(&self, seen: usize) -> Option<usize> {
        let idleness = Idleness::begin();
        let mut backoff = Backoff::default();
        loop {
            let round = self.round.load(Acquire);
            if round != seen {
                return Some(round);
            }
            if self.quit.load(Acquire) {
                return None;
            }
            if idleness.is_long() { park() } else { backoff.pause() }
        }
    }

    /// Makes the helpers return.
    pub fn dismiss(&self, helpers: &[Thread]) {
        self.quit.store(true, Release);
        helpers.iter().for_each(Thread::unpark);
    }
}

impl Turn<'_> {
    /// Runs `job` on this thread, and on any helper that turns up before that call ends.
    pub fn run(self, job: Job) {
        let handover = self.handover;
        handover.job.store((&raw const job).cast_mut().cast(), Relaxed);
        handover.door.store(OPEN, Release);
        handover.round.fetch_add(1, Release);
        self.helpers.iter().for_each(Thread::unpark);

        let own = catch_unwind(AssertUnwindSafe(|| job(0)));

        handover.door.fetch_and(!OPEN, AcqRel);
        let mut backoff = Backoff::default();
        while handover.door.load(Acquire) != 0 {
            backoff.pause();
        }
        let others = lock(&handover.panic).take();
        drop(self);
        if let Some(panic) = own.err().or(others) {
            resume_unwind(panic);
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.handover.busy.0.store(false, Release);
    }
}

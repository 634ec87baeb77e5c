//! The threads that help a [team](super::team)'s caller, and how a job is handed to them.
//!
//! Kernels last from microseconds to milliseconds and follow each other closely. So the calling
//! thread works too, the others spin briefly before they sleep, and nobody waits for a thread that
//! has not joined the job.

use super::reserve::{has_room_for_thread, is_limited};
use crate::base::lock;
use std::any::Any;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const SPIN_BEFORE_SLEEP: Duration = Duration::from_micros(500);
const STACK: usize = 2 << 20;
const OPEN: usize = 1 << (usize::BITS - 1);

/// It is told the thread's number, which is 0 for the caller.
type Job<'a> = &'a (dyn Fn(usize) + Sync);

#[derive(Default)]
struct Shared {
    /// The helpers that are running.
    started: AtomicUsize,
    round: AtomicUsize,
    /// `OPEN` while helpers may join, plus the number that are in the job.
    door: AtomicUsize,
    job: AtomicPtr<Job<'static>>,
    quit: AtomicBool,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// A counter that shares its cache lines with no other.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Tickets(pub AtomicUsize);

pub(super) struct Crew {
    shared: Arc<Shared>,
    helpers: Vec<JoinHandle<()>>,
    process: u32,
    /// One for each thread, the caller included, for the present job's use.
    pub tickets: Vec<Tickets>,
    /// Why there are fewer helpers than were asked for.
    pub failure: Option<io::Error>,
}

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
            thread::yield_now();
        }
    }
}

impl Shared {
    fn help(&self, number: usize) {
        self.started.fetch_add(1, Release);
        let mut seen = 0;
        loop {
            let idle_since = Instant::now();
            let mut backoff = Backoff::default();
            while self.round.load(Acquire) == seen {
                if self.quit.load(Acquire) {
                    return;
                }
                if idle_since.elapsed() < SPIN_BEFORE_SLEEP { backoff.pause() } else { thread::park() }
            }
            seen = self.round.load(Acquire);
            if self.door.fetch_update(AcqRel, Acquire, |door| (door & OPEN != 0).then_some(door + 1)).is_ok() {
                // SAFETY: `Crew::run` keeps the job alive until every helper that entered has left.
                let job = unsafe { *self.job.load(Relaxed) };
                if let Err(panic) = catch_unwind(AssertUnwindSafe(|| job(number))) {
                    *lock(&self.panic) = Some(panic);
                }
                self.door.fetch_sub(1, Release);
            }
        }
    }
}

impl Crew {
    /// Starts as many of the helpers as it can.
    pub fn start(helpers: usize) -> Self {
        let mut crew = Crew {
            shared: Arc::default(),
            helpers: Vec::with_capacity(helpers),
            process: std::process::id(),
            tickets: Vec::new(),
            failure: None,
        };
        crew.failure = (0..helpers).try_for_each(|_| crew.add_helper()).err();
        crew.tickets.resize_with(crew.helpers.len() + 1, Tickets::default);
        crew.wait_until_started();
        crew
    }

    fn add_helper(&mut self) -> io::Result<()> {
        if !has_room_for_thread(STACK) {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        let number = self.helpers.len() + 1;
        let shared = self.shared.clone();
        let helper = thread::Builder::new().name(format!("krylith-{number}")).stack_size(STACK);
        self.helpers.push(helper.spawn(move || shared.help(number))?);
        // Nothing else may take the room that it needs to start.
        if is_limited() {
            self.wait_until_started();
        }
        Ok(())
    }

    fn wait_until_started(&self) {
        while self.shared.started.load(Acquire) < self.helpers.len() {
            thread::yield_now();
        }
    }

    /// Runs `job` on this thread, and on any helper that turns up before that call ends.
    ///
    /// # Safety
    /// No other call is in progress.
    pub unsafe fn run(&self, job: Job) {
        let shared = &*self.shared;
        shared.job.store((&raw const job).cast_mut().cast(), Relaxed);
        shared.door.store(OPEN, Release);
        shared.round.fetch_add(1, Release);
        self.helpers.iter().for_each(|helper| helper.thread().unpark());
        let own = catch_unwind(AssertUnwindSafe(|| job(0)));
        shared.door.fetch_and(!OPEN, AcqRel);
        let mut backoff = Backoff::default();
        while shared.door.load(Acquire) != 0 {
            backoff.pause();
        }
        let others = lock(&shared.panic).take();
        if let Some(panic) = own.err().or(others) {
            resume_unwind(panic);
        }
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.shared.quit.store(true, Release);
        for helper in self.helpers.drain(..) {
            // A forked child has none of the helpers, and works alone.
            if self.process == std::process::id() {
                helper.thread().unpark();
                helper.join().ok();
            } else {
                std::mem::forget(helper);
            }
        }
    }
}

/// How many cores this thread may run on, where the system tells cheaply.
pub(crate) fn bound_cores() -> Option<usize> {
    #[cfg(target_os = "linux")]
    // SAFETY: zeros are an empty set, and the call writes only to the set.
    unsafe {
        let mut cores: libc::cpu_set_t = std::mem::zeroed();
        (libc::sched_getaffinity(0, size_of_val(&cores), &mut cores) == 0).then(|| libc::CPU_COUNT(&cores) as usize)
    }
    #[cfg(not(target_os = "linux"))]
    None
}

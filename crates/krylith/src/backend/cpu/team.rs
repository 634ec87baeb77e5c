//! A context's threads.
//!
//! Kernels last from microseconds to milliseconds and follow each other closely. So the calling
//! thread works too, the others spin briefly before they sleep, and nobody waits for a thread that
//! has not started: tasks are claimed by ticket, by whoever is there.

use super::reserve::{has_room_for_thread, is_limited};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::lock;
use std::any::Any;
use std::ops::Range;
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
    busy: AtomicBool,
    quit: AtomicBool,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// A counter that shares its cache lines with no other.
#[derive(Default)]
#[repr(align(128))]
struct Tickets(AtomicUsize);

pub(crate) struct Team {
    shared: Arc<Shared>,
    helpers: Vec<JoinHandle<()>>,
    process: u32,
    /// Whether the last shared-out tasks ran from the last to the first.
    went_back: AtomicBool,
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
            let (idle_since, mut backoff) = (Instant::now(), Backoff::default());
            while self.round.load(Acquire) == seen {
                if self.quit.load(Acquire) {
                    return;
                }
                if idle_since.elapsed() < SPIN_BEFORE_SLEEP { backoff.pause() } else { thread::park() }
            }
            seen = self.round.load(Acquire);
            if self.door.fetch_update(AcqRel, Acquire, |door| (door & OPEN != 0).then_some(door + 1)).is_ok() {
                // SAFETY: `Team::run_numbered` keeps the job alive until every helper that entered has left.
                let job = unsafe { *self.job.load(Relaxed) };
                if let Err(panic) = catch_unwind(AssertUnwindSafe(|| job(number))) {
                    *lock(&self.panic) = Some(panic);
                }
                self.door.fetch_sub(1, Release);
            }
        }
    }
}

impl Team {
    pub fn new(threads: usize) -> Result<Self> {
        let mut team =
            Team { shared: Arc::default(), helpers: Vec::new(), process: std::process::id(), went_back: false.into() };
        let refused = |cause| Error::new(ErrorKind::OutOfMemory, format!("could not start {threads} threads: {cause}"));
        for number in 1..threads {
            if !has_room_for_thread(STACK) {
                return Err(refused(std::io::ErrorKind::OutOfMemory.into()));
            }
            let shared = team.shared.clone();
            let helper = thread::Builder::new().name(format!("krylith-{number}")).stack_size(STACK);
            team.helpers.push(helper.spawn(move || shared.help(number)).map_err(refused)?);
            // Nothing else may take the room that it needs to start.
            while is_limited() && team.shared.started.load(Acquire) < number {
                thread::yield_now();
            }
        }
        Ok(team)
    }

    /// For sharing out work only: no result may depend on it.
    pub fn threads(&self) -> usize {
        self.helpers.len() + 1
    }

    /// Runs `job` on this thread, and on any helper that turns up before that call ends. The job
    /// must claim work until none is left. A nested or concurrent call runs on its own thread alone.
    pub fn run(&self, job: &(dyn Fn() + Sync)) {
        self.run_numbered(&|_| job());
    }

    fn run_numbered(&self, job: Job) {
        let shared = &*self.shared;
        if self.helpers.is_empty() || shared.busy.swap(true, Acquire) {
            return job(0);
        }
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
        shared.busy.store(false, Release);
        if let Some(panic) = own.err().or(others) {
            resume_unwind(panic);
        }
    }

    /// Runs tasks `0..count`, which start in order, with scratch space that each thread makes once.
    pub fn for_each_with<S>(&self, count: usize, scratch: impl Fn() -> S + Sync, task: impl Fn(&mut S, usize) + Sync) {
        let tickets = AtomicUsize::new(0);
        let job = || {
            let mut own = None;
            while let Some(number) = Some(tickets.fetch_add(1, Relaxed)).filter(|&number| number < count) {
                task(own.get_or_insert_with(&scratch), number);
            }
        };
        if count > 1 { self.run(&job) } else { job() }
    }

    /// Runs a task on each item, such as disjoint slices, and returns the results in order.
    pub fn map<I: Send, R: Send>(&self, items: impl IntoIterator<Item = I>, task: impl Fn(I) -> R + Sync) -> Vec<R> {
        self.map_with(items, || (), |(), item| task(item))
    }

    /// The same with scratch space, which each thread makes once.
    pub fn map_with<I: Send, R: Send, S>(
        &self,
        items: impl IntoIterator<Item = I>,
        scratch: impl Fn() -> S + Sync,
        task: impl Fn(&mut S, I) -> R + Sync,
    ) -> Vec<R> {
        self.map_from(false, items, scratch, task)
    }

    /// The same, starting at the end where the last tasks finished, whose data is still in cache.
    pub fn map_returning<I: Send, R: Send, S>(
        &self,
        items: impl IntoIterator<Item = I>,
        scratch: impl Fn() -> S + Sync,
        task: impl Fn(&mut S, I) -> R + Sync,
    ) -> Vec<R> {
        self.map_from(!self.went_back.load(Relaxed), items, scratch, task)
    }

    fn map_from<I: Send, R: Send, S>(
        &self,
        back: bool,
        items: impl IntoIterator<Item = I>,
        scratch: impl Fn() -> S + Sync,
        task: impl Fn(&mut S, I) -> R + Sync,
    ) -> Vec<R> {
        let slots: Vec<_> = items.into_iter().map(|item| Mutex::new((Some(item), None))).collect();
        self.share_out(slots.len(), back, &|claims| {
            let mut own = None;
            for number in claims {
                let mut slot = lock(&slots[number]);
                slot.1 = slot.0.take().map(|item| task(own.get_or_insert_with(&scratch), item));
            }
        });
        slots.into_iter().filter_map(|slot| slot.into_inner().ok()?.1).collect()
    }

    /// Gives each thread a run of the tasks `0..count`; one that has finished helps with the others.
    /// Kernel after kernel, a thread thus meets the same part of each vector, in its own cache and
    /// in the memory that it touched first.
    fn share_out(&self, count: usize, back: bool, work: &(dyn Fn(&mut dyn Iterator<Item = usize>) + Sync)) {
        if count <= 1 {
            return work(&mut (0..count));
        }
        self.went_back.store(back, Relaxed);
        let runs = self.threads().min(count);
        let claimed: Vec<Tickets> = (0..runs).map(|_| Tickets::default()).collect();
        let claim = |run: usize| {
            let (mut tasks, taken) =
                (count * run / runs..count * (run + 1) / runs, claimed[run].0.fetch_add(1, Relaxed));
            if back { tasks.nth_back(taken) } else { tasks.nth(taken) }
        };
        self.run_numbered(&|thread| {
            work(&mut (thread..thread + runs).flat_map(|run| std::iter::from_fn(move || claim(run % runs))))
        });
    }

    /// Runs a task on each piece of `out`, and tells it the piece's indices.
    pub fn for_pieces<T: Send>(&self, out: &mut [T], piece: usize, task: impl Fn(Range<usize>, &mut [T]) + Sync) {
        self.map(out.chunks_mut(piece).enumerate(), |(number, part)| {
            task(number * piece..number * piece + part.len(), part)
        });
    }

    /// Sets `out[i]` to `item(i)`.
    pub fn fill<T: Send>(&self, out: &mut [T], item: impl Fn(usize) -> T + Sync) {
        self.for_pieces(out, 1 << 14, |indices, part| {
            part.iter_mut().zip(indices).for_each(|(slot, i)| *slot = item(i))
        });
    }
}

/// `0..len` in runs of at most `piece`.
pub(crate) fn pieces(len: usize, piece: usize) -> impl ExactSizeIterator<Item = Range<usize>> {
    (0..len).step_by(piece).map(move |start| start..len.min(start + piece))
}

impl Drop for Team {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_and_concurrent_calls_run_every_task_once() {
        let team = Team::new(4).unwrap();
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    for _ in 0..200 {
                        let sums = team.map(0..9, |i| team.map(0..i, |j| j).iter().sum::<usize>());
                        assert_eq!(sums, [0, 0, 1, 3, 6, 10, 15, 21, 28]);
                    }
                });
            }
        });
    }

    #[test]
    fn results_keep_their_order_in_either_direction() {
        for threads in [1, 3, 16] {
            let team = Team::new(threads).unwrap();
            for count in [0, 1, 2, 2, 5, 5, 100, 100] {
                assert_eq!(team.map_returning(0..count, || (), |(), i| i), Vec::from_iter(0..count));
            }
        }
    }

    #[test]
    fn a_panic_reaches_the_caller_and_leaves_the_team_usable() {
        let team = Team::new(3).unwrap();
        assert!(catch_unwind(AssertUnwindSafe(|| team.map(0..50, |i| assert_ne!(i, 40)))).is_err());
        assert_eq!(team.map(0..3, |i| i), [0, 1, 2]);
    }
}

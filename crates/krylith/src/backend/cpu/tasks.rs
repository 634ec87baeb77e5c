//! Tasks that give rise to further tasks, and whose loops idle threads help with.
//!
//! A tree is worked from its leaves by one thread a branch, and near its root by all threads on one node.

use super::team::{Backoff, Team};
use crate::base::lock;
use smallvec::SmallVec;
use std::ptr::NonNull;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// One step of a loop, with the scratch space of the thread that runs it.
type Step<'a, S> = &'a (dyn Fn(&mut S, usize) + Sync);

struct Loop<'a, S> {
    step: Step<'a, S>,
    count: usize,
    next: AtomicUsize,
    helpers: AtomicUsize,
}

impl<S> Loop<'_, S> {
    fn work(&self, scratch: &mut S) {
        while let Some(number) = Some(self.next.fetch_add(1, Relaxed)).filter(|&number| number < self.count) {
            (self.step)(scratch, number);
        }
    }
}

/// A [`Loop`] on its owner's stack.
#[derive(Clone, Copy, PartialEq)]
struct Posted(NonNull<()>);

// SAFETY: a loop holds only atomics and a closure that is `Sync`.
unsafe impl Send for Posted {}

struct Board<'a, J> {
    ready: Mutex<&'a mut Vec<J>>,
    /// The length of `ready`, for idle threads to watch.
    queued: AtomicUsize,
    /// Tasks that are queued or running.
    open: AtomicUsize,
    loops: Mutex<SmallVec<[Posted; 32]>>,
    /// How many loops have been posted.
    posts: AtomicUsize,
    has_panicked: AtomicBool,
    is_shared: bool,
}

/// A thread's part in running tasks `J`, with scratch space `S` for the steps of loops.
pub(crate) struct Worker<'a, 'b, J, S> {
    board: &'a Board<'b, J>,
    is_busy: bool,
    seen_posts: usize,
    scratch: std::marker::PhantomData<fn(&mut S) -> &mut S>,
}

/// Runs `work` on up to `threads` threads. Each must take tasks until there are none, or take none at all.
/// The last of `ready` is taken first. Nothing is allocated while `ready` has room.
pub(crate) fn run<J: Send, S>(team: &Team, threads: usize, ready: &mut Vec<J>, work: impl Fn(Worker<J, S>) + Sync) {
    let board = Board {
        queued: ready.len().into(),
        open: ready.len().into(),
        ready: Mutex::new(ready),
        loops: Mutex::default(),
        posts: 0.into(),
        has_panicked: false.into(),
        is_shared: threads.min(team.threads()) > 1,
    };
    let joined = AtomicUsize::new(0);
    let job = || {
        if joined.fetch_add(1, Relaxed) < threads.max(1) {
            work(Worker { board: &board, is_busy: false, seen_posts: 0, scratch: std::marker::PhantomData });
        }
    };
    if board.is_shared { team.run(&job) } else { job() }
}

/// Runs a closure when dropped, after a panic too.
struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

impl<J, S> Worker<'_, '_, J, S> {
    /// Ends the last task and takes another, helping with loops while it waits.
    pub fn next(&mut self, scratch: &mut S) -> Option<J> {
        let board = self.board;
        if std::mem::take(&mut self.is_busy) {
            board.open.fetch_sub(1, AcqRel);
        }
        let mut backoff = Backoff::default();
        while board.open.load(Acquire) > 0 && !board.has_panicked.load(Relaxed) {
            if board.queued.load(Relaxed) > 0 {
                let mut ready = lock(&board.ready);
                if let Some(task) = ready.pop() {
                    board.queued.store(ready.len(), Relaxed);
                    self.is_busy = true;
                    return Some(task);
                }
            } else if self.help(scratch) {
                backoff = Backoff::default();
            } else {
                backoff.pause();
            }
        }
        None
    }

    fn help(&mut self, scratch: &mut S) -> bool {
        let posts = self.board.posts.load(Acquire);
        if posts == self.seen_posts {
            return false;
        }
        let loops = lock(&self.board.loops);
        // SAFETY: an owner takes its loop off the board under this lock, and then waits until it has no helpers.
        // All workers of a board have the same `S`.
        let mut posted = loops.iter().map(|posted| unsafe { posted.0.cast::<Loop<S>>().as_ref() });
        let Some(found) = posted.find(|found| found.next.load(Relaxed) < found.count) else {
            self.seen_posts = posts;
            return false;
        };
        found.helpers.fetch_add(1, Relaxed);
        drop(loops);
        let _leave = Finally(|| {
            self.board.has_panicked.fetch_or(std::thread::panicking(), Relaxed);
            found.helpers.fetch_sub(1, Release);
        });
        found.work(scratch);
        true
    }

    pub fn spawn(&self, task: J) {
        self.board.open.fetch_add(1, Relaxed);
        let mut ready = lock(&self.board.ready);
        ready.push(task);
        self.board.queued.store(ready.len(), Relaxed);
    }

    /// Runs the steps `0..count`, which start in order.
    #[inline]
    pub fn for_each(&self, scratch: &mut S, count: usize, step: Step<S>) {
        let board = self.board;
        if count <= 1 || !board.is_shared {
            return (0..count).for_each(|number| step(scratch, number));
        }
        let own = Loop { step, count, next: 0.into(), helpers: 0.into() };
        let posted = Posted(NonNull::from(&own).cast());
        lock(&board.loops).push(posted);
        board.posts.fetch_add(1, Release);
        let _withdraw = Finally(|| {
            lock(&board.loops).retain(|other| *other != posted);
            let mut backoff = Backoff::default();
            while own.helpers.load(Acquire) > 0 {
                backoff.pause();
            }
        });
        own.work(scratch);
    }
}

impl<J, S> Drop for Worker<'_, '_, J, S> {
    fn drop(&mut self) {
        if self.is_busy {
            self.board.has_panicked.store(true, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::panic::{AssertUnwindSafe, catch_unwind};

    /// Each task of depth d runs a loop of 10 d steps, and spawns two of depth d − 1.
    fn steps_of_a_tree(team: &Team, failing_step: usize) -> usize {
        let steps = AtomicUsize::new(0);
        run(team, usize::MAX, &mut vec![6usize], |mut worker| {
            while let Some(depth) = worker.next(&mut ()) {
                worker.for_each(&mut (), 10 * depth, &|(), _| assert_ne!(steps.fetch_add(1, Relaxed), failing_step));
                (0..if depth > 0 { 2 } else { 0 }).for_each(|_| worker.spawn(depth - 1));
            }
        });
        steps.into_inner()
    }

    #[test]
    fn every_task_and_step_runs_once_and_a_panic_ends_all() {
        for threads in [1, 2, 5] {
            let team = Team::new(threads).unwrap();
            for failing_step in [3, 50, 700] {
                assert!(catch_unwind(AssertUnwindSafe(|| steps_of_a_tree(&team, failing_step))).is_err());
                assert_eq!(
                    steps_of_a_tree(&team, usize::MAX),
                    (0..=6).map(|depth| (10 * depth) << (6 - depth)).sum::<usize>()
                );
            }
        }
    }
}

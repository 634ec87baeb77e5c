//! A context's threads, and the ways to share work among them.
//!
//! Tasks are claimed by ticket, by whoever is there. The threads start when there are first two tasks, and
//! only the `map` calls allocate.

pub(crate) use super::crew::Backoff;
use super::crew::{Affinity, Crew, Turn};
use super::reserve::is_limited;
use super::shared::Shared;
use super::thread_limit::thread_limit;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::lock;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, OnceLock};

pub(crate) struct Team {
    threads: usize,
    /// Of the thread that made it.
    affinity: Option<Affinity>,
    crew: OnceLock<Crew>,
    /// Whether the last shared-out tasks ran from the last to the first.
    went_back: AtomicBool,
    /// See [`at_most`](Self::at_most).
    most: AtomicUsize,
    /// Whether the process's limit holds for it.
    obeys_limit: AtomicBool,
}

/// Holds some of a team's threads back, until it is dropped.
pub(crate) struct Limit<'a>(&'a Team);

impl Drop for Limit<'_> {
    fn drop(&mut self) {
        self.0.most.store(usize::MAX, Relaxed);
    }
}

impl Team {
    pub fn new(threads: usize) -> Result<Self> {
        let team = Team {
            threads,
            affinity: (threads > 1).then(Affinity::of_this_thread).flatten(),
            crew: OnceLock::new(),
            went_back: false.into(),
            most: usize::MAX.into(),
            obeys_limit: false.into(),
        };
        // Under a limit the stacks are set aside now, while a lack of room can still be reported.
        if threads > 1
            && is_limited()
            && let Some(cause) = &team.crew().failure
        {
            return Err(Error::new(ErrorKind::OutOfMemory, format!("could not start {threads} threads: {cause}")));
        }
        Ok(team)
    }

    /// For sharing out work only: no result may depend on it.
    #[inline]
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Makes it obey the process's limit.
    pub fn obey_limit(&self) {
        self.obeys_limit.store(true, Relaxed);
    }

    /// Those that the process's limit lets work at present.
    #[inline]
    pub fn allowed_threads(&self) -> usize {
        if self.obeys_limit.load(Relaxed) { self.threads.min(thread_limit()) } else { self.threads }
    }

    /// Threads from this number on take no part.
    fn taking_part(&self) -> usize {
        self.most.load(Relaxed).min(self.allowed_threads())
    }

    /// For work in which each thread needs much scratch space.
    pub fn at_most(&self, threads: usize) -> Limit<'_> {
        self.most.store(threads.max(1), Relaxed);
        Limit(self)
    }

    /// No result depends on the threads, so those that start will do.
    fn crew(&self) -> &Crew {
        self.crew.get_or_init(|| Crew::start(self.threads - 1, self.affinity))
    }

    /// A nested or concurrent call gets none, and runs on its own thread alone.
    fn turn(&self) -> Option<Turn<'_>> {
        if self.allowed_threads() > 1 { self.crew().turn() } else { None }
    }

    /// Runs `job` on this thread, and on any helper that turns up before that call ends. The job
    /// must claim work until none is left.
    pub fn run(&self, job: &(dyn Fn() + Sync)) {
        match self.turn() {
            Some(turn) => turn.run(&|thread| {
                if thread < self.taking_part() {
                    job();
                }
            }),
            None => job(),
        }
    }

    /// Runs tasks `0..count`, which start in order, with scratch space that each thread makes once.
    pub fn for_each_with<S>(&self, count: usize, scratch: impl Fn() -> S + Sync, task: impl Fn(&mut S, usize) + Sync) {
        if count <= 1 {
            return (0..count).for_each(|number| task(&mut scratch(), number));
        }
        let tickets = AtomicUsize::new(0);
        self.run(&|| {
            let mut own = None;
            while let Some(number) = Some(tickets.fetch_add(1, Relaxed)).filter(|&number| number < count) {
                task(own.get_or_insert_with(&scratch), number);
            }
        });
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
        let slots: Vec<_> = items.into_iter().map(|item| Mutex::new((Some(item), None))).collect();
        self.share_out(slots.len(), false, &|_, claims| {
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
    fn share_out(&self, count: usize, back: bool, work: &(dyn Fn(usize, &mut dyn Iterator<Item = usize>) + Sync)) {
        if count <= 1 {
            return work(0, &mut (0..count));
        }
        self.went_back.store(back, Relaxed);
        let Some(turn) = self.turn() else {
            return if back { work(0, &mut (0..count).rev()) } else { work(0, &mut (0..count)) };
        };
        let claimed = &self.crew().tickets;
        let runs = claimed.len().min(count).min(self.taking_part());
        claimed[..runs].iter().for_each(|tickets| tickets.0.store(0, Relaxed));
        let claim = |run: usize| {
            let mut tasks = count * run / runs..count * (run + 1) / runs;
            let taken = claimed[run].0.fetch_add(1, Relaxed);
            if back { tasks.nth_back(taken) } else { tasks.nth(taken) }
        };
        turn.run(&|thread| {
            if thread < runs {
                let own_first = thread..thread + runs;
                work(thread, &mut own_first.flat_map(|run| std::iter::from_fn(move || claim(run % runs))));
            }
        });
    }

    /// Runs a task for each of the numbers `0..count`.
    #[inline]
    pub fn for_each(&self, count: usize, task: impl Fn(usize) + Sync) {
        if count == 1 {
            return task(0);
        }
        self.share_out(count, false, &|_, claims| claims.for_each(&task));
    }

    /// Runs `task(thread, number)` for the numbers `0..count`, starting at the end where the last tasks
    /// finished. Tasks that run at once have different `thread`s, which are below `count` and `threads()`.
    pub fn for_each_returning(&self, count: usize, task: impl Fn(usize, usize) + Sync) {
        let back = !self.went_back.load(Relaxed);
        self.share_out(count, back, &|thread, claims| claims.for_each(|number| task(thread, number)));
    }

    /// Runs a task on each piece of `out`, and tells it the piece's indices.
    #[inline]
    pub fn for_pieces<T: Send>(&self, out: &mut [T], piece: usize, task: impl Fn(Range<usize>, &mut [T]) + Sync) {
        let len = out.len();
        if (1..=piece).contains(&len) {
            return task(0..len, out);
        }
        let out = Shared::new(out);
        self.share_out(len.div_ceil(piece), false, &|_, claims| {
            for number in claims {
                let indices = number * piece..len.min((number + 1) * piece);
                // SAFETY: each number is claimed once.
                task(indices.clone(), unsafe { out.write(indices) });
            }
        });
    }

    /// The same, with each piece's result in `results`.
    pub fn for_pieces_with_results<T: Send, R: Send>(
        &self,
        out: &mut [T],
        piece: usize,
        results: &mut [R],
        task: impl Fn(Range<usize>, &mut [T]) -> R + Sync,
    ) {
        let results = Shared::new(results);
        self.for_pieces(out, piece, |indices, part| {
            let number = indices.start / piece;
            // SAFETY: each piece has a number of its own.
            let result = unsafe { results.write(number..number + 1) };
            result[0] = task(indices, part);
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

#[cfg(test)]
mod tests {
    use super::*;
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::thread;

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
    fn every_task_runs_once_in_either_direction() {
        for threads in [1, 3, 16] {
            let team = Team::new(threads).unwrap();
            for count in [0, 1, 2, 2, 5, 5, 100, 100] {
                let runs: Vec<_> = (0..count).map(|_| AtomicUsize::new(0)).collect();
                team.for_each_returning(count, |_, task| _ = runs[task].fetch_add(1, Relaxed));
                assert!(runs.iter().all(|runs| runs.load(Relaxed) == 1));
            }
        }
    }

    #[test]
    fn a_limit_keeps_threads_out() {
        let team = Team::new(6).unwrap();
        let _few = team.at_most(2);
        let slowly = |_| {
            thread::sleep(std::time::Duration::from_millis(1));
            thread::current().id()
        };
        let helpers: std::collections::HashSet<_> = team.map(0..30, slowly).into_iter().collect();
        assert!(helpers.len() <= 2);
    }

    #[test]
    fn pieces_reach_each_item_once() {
        for threads in [1, 3] {
            let team = Team::new(threads).unwrap();
            for len in [0, 3, 4, 5, 41] {
                let mut out = vec![0; len];
                team.for_pieces(&mut out, 4, |indices, part| indices.zip(part).for_each(|(i, item)| *item += i + 1));
                assert_eq!(out, Vec::from_iter(1..=len));
            }
        }
    }

    #[test]
    fn threads_start_with_the_first_two_tasks() {
        let team = Team::new(3).unwrap();
        team.fill(&mut [0; 1000], |i| i);
        team.for_each_with(1, || (), |(), _| ());
        team.map([0], |i| i);
        assert_eq!(team.crew.get().is_some(), is_limited());
        team.map([0, 1], |i| i);
        assert_eq!(team.crew.get().unwrap().tickets.len(), 3);
    }

    #[test]
    fn a_panic_reaches_the_caller_and_leaves_the_team_usable() {
        let team = Team::new(3).unwrap();
        assert!(catch_unwind(AssertUnwindSafe(|| team.map(0..50, |i| assert_ne!(i, 40)))).is_err());
        assert_eq!(team.map(0..3, |i| i), [0, 1, 2]);
    }
}

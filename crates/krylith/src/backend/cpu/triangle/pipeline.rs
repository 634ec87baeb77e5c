//! How threads wait for each other in a triangle.
//!
//! A thread takes the next window of rows by ticket, and works through it by rising level. It
//! trails the thread in the window before, and waits for no other, because a window's progress
//! speaks for all earlier ones too. Tickets go out in order, so the awaited thread has started.
//!
//! The crate `krylith-model` compiles this file with loom's version of `sync`.

use super::sync::{AtomicU32, Patience};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Above every level.
const DONE: u32 = u32::MAX;

/// A thread that has to wait lets the one before it get at least this many stages further than it
/// must, so that they do not share cache lines.
pub(super) const LEAD: usize = 2;

/// The lowest and the highest level among a stage's rows.
#[derive(Clone, Copy, Debug)]
pub(super) struct Levels {
    pub first: u32,
    pub last: u32,
}

/// A counter with cache lines of its own.
#[derive(Default)]
#[repr(align(128))]
struct Padded(AtomicU32);

/// One pass over a triangle.
#[derive(Default)]
pub(super) struct Pipeline {
    workers: usize,
    seats: Padded,
    tickets: Padded,
    /// Set once a thread has lost its core. Every hand-over could then cost a time slice, so one
    /// thread finishes alone.
    crowded: Padded,
    /// For each window, a level below which all rows are done, in it and in those before it.
    progress: Vec<Padded>,
}

impl Pipeline {
    pub fn new(windows: usize, workers: usize) -> Self {
        let mut pipeline = Pipeline::default();
        pipeline.restart(windows, workers);
        pipeline
    }

    /// Begins another pass, in the memory of the last.
    pub fn restart(&mut self, windows: usize, workers: usize) {
        let mut progress = std::mem::take(&mut self.progress);
        progress.clear();
        progress.resize_with(windows, Padded::default);
        *self = Pipeline { workers, progress, ..Pipeline::default() };
    }

    /// Joins the pass, which is complete when every thread that joined has returned.
    ///
    /// `open` is called once for each window, and gives its stages by rising level. `run` is then
    /// called for each, after all that lies below its last level in earlier windows. Neither may panic.
    pub fn work<'a, S: AsRef<Levels> + 'a>(
        &self,
        mut open: impl FnMut(usize) -> &'a [S],
        mut run: impl FnMut(usize, &S),
    ) {
        let seat = self.seats.0.fetch_add(1, Relaxed) as usize;
        // Fewer threads can spread further apart.
        let lead = LEAD.max(8 / self.workers);
        while seat == 0 || (seat < self.workers && self.crowded.0.load(Relaxed) == 0) {
            let window = self.tickets.0.fetch_add(1, Relaxed) as usize;
            if window >= self.progress.len() {
                return;
            }
            let (stages, mut seen) = (open(window), if window == 0 { DONE } else { 0 });
            for (number, stage) in stages.iter().enumerate() {
                let ahead = stages[(number + lead).min(stages.len() - 1)].as_ref().last;
                seen = self.reach(window, seen, *stage.as_ref(), ahead);
                run(window, stage);
            }
            self.reach(window, seen, Levels { first: DONE, last: DONE }, DONE);
        }
    }

    /// Whether the pass fell to one thread.
    pub fn was_crowded(&self) -> bool {
        self.crowded.0.load(Relaxed) != 0
    }

    /// Announces that the window is done below `next`, and waits until `next` can run. Returns the
    /// progress of the window before, of which `seen` is the last reading.
    fn reach(&self, window: usize, mut seen: u32, next: Levels, ahead: u32) -> u32 {
        let (mut needed, mut patience, mut announced) = (next.last, Patience::default(), None);
        loop {
            if seen < needed {
                seen = self.progress[window - 1].0.load(Acquire);
            }
            let done = seen.min(next.first);
            if announced.replace(done) != Some(done) {
                self.progress[window].0.store(done, Release);
            }
            if seen >= needed {
                return seen;
            }
            needed = ahead;
            if patience.pause() {
                self.crowded.0.store(1, Relaxed);
            }
        }
    }
}

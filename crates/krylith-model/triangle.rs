//! Runs the library's own `pipeline.rs` under loom, which tries the interleavings and the stale reads
//! that the memory model allows. It is a crate of its own so that it builds without the library.

#[path = "../krylith/src/backend/cpu/triangle/pipeline.rs"]
mod pipeline;

use loom::cell::Cell;
use pipeline::{Levels, Pipeline};
use std::rc::Rc;

/// Stands in for the library's module of this name.
mod sync {
    use std::cell::Cell;
    use std::sync::atomic::Ordering;

    // Loom runs all the threads of a model on the test's own.
    thread_local! {
        /// Every wait finds the machine crowded.
        pub static IMPATIENT: Cell<bool> = const { Cell::new(false) };
        /// Loads do not acquire: a fault that the model must notice.
        pub static WEAKENED: Cell<bool> = const { Cell::new(false) };
    }

    #[derive(Default)]
    pub struct AtomicU32(loom::sync::atomic::AtomicU32);

    impl AtomicU32 {
        pub fn load(&self, order: Ordering) -> u32 {
            self.0.load(if WEAKENED.get() { Ordering::Relaxed } else { order })
        }

        pub fn store(&self, value: u32, order: Ordering) {
            self.0.store(value, order);
        }

        pub fn fetch_add(&self, value: u32, order: Ordering) -> u32 {
            self.0.fetch_add(value, order)
        }
    }

    #[derive(Default)]
    pub struct Patience {
        paused_before: bool,
    }

    impl Patience {
        pub fn pause(&mut self) -> bool {
            loom::thread::yield_now();
            !std::mem::replace(&mut self.paused_before, true) && IMPATIENT.get()
        }
    }
}

/// A stage of one row, which becomes 1 plus the sum of those that it needs.
struct Row {
    levels: Levels,
    number: usize,
    needs: &'static [usize],
}

impl AsRef<Levels> for Row {
    fn as_ref(&self) -> &Levels {
        &self.levels
    }
}

const fn row(number: usize, level: u32, needs: &'static [usize]) -> Row {
    Row { levels: Levels { first: level, last: level }, number, needs }
}

/// A grid of three lines of two points.
static GRID: [&[Row]; 3] = [
    &[row(0, 1, &[]), row(1, 2, &[0])],
    &[row(2, 2, &[0]), row(3, 3, &[1, 2])],
    &[row(4, 3, &[2]), row(5, 4, &[3, 4])],
];

/// The last window needs the first, through one that needs nothing and ends early.
static BYPASS: [&[Row]; 3] = [&[row(0, 1, &[]), row(1, 2, &[0])], &[row(2, 1, &[])], &[row(3, 3, &[1, 2])]];

/// Loom fails on a read or write of a row that the protocol has not ordered, and on endless waiting.
fn check(threads: usize, preemptions: usize, windows: &'static [&[Row]], expected: &'static [u32]) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(preemptions);
    model.check(move || {
        let y: Vec<_> = expected.iter().map(|_| Cell::new(0)).collect();
        let shared = Rc::new((Pipeline::new(windows.len(), threads), y));
        let work = move |(pipeline, y): &(Pipeline, Vec<Cell<u32>>)| {
            let add = |row: &Row, term: u32| y[row.number].set(y[row.number].get() + term);
            let open = |window: usize| {
                windows[window].iter().for_each(|row| add(row, 1));
                windows[window]
            };
            pipeline.work(open, |_, row| add(row, row.needs.iter().map(|&other| y[other].get()).sum()));
        };
        let others = std::iter::repeat_n(&shared, threads - 1).cloned();
        let others: Vec<_> = others.map(|shared| loom::thread::spawn(move || work(&shared))).collect();
        work(&shared);
        others.into_iter().for_each(|other| other.join().unwrap());
        assert!(sync::IMPATIENT.get() || !shared.0.was_crowded());
        assert_eq!(shared.1.iter().map(Cell::get).collect::<Vec<_>>(), expected);
    });
}

#[test]
fn a_grid_has_no_race_or_deadlock() {
    check(2, 3, &GRID, &[1, 2, 2, 5, 3, 9]);
}

#[test]
fn progress_passes_through_a_window() {
    check(2, 3, &BYPASS, &[1, 2, 1, 4]);
}

#[test]
fn progress_passes_through_a_third_thread() {
    check(3, 1, &BYPASS, &[1, 2, 1, 4]);
}

#[test]
fn no_window_is_left_when_threads_withdraw() {
    sync::IMPATIENT.set(true);
    check(2, 3, &GRID, &[1, 2, 2, 5, 3, 9]);
}

#[test]
#[should_panic(expected = "Causality violation")]
fn the_model_notices_a_missing_acquire() {
    sync::WEAKENED.set(true);
    check(2, 3, &GRID, &[1, 2, 2, 5, 3, 9]);
}

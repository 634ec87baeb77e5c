//! Books time and work to the stages of a solve.

use crate::base::counters::Counters;
use crate::base::report::{Stage, StageName};
use crate::data::context::Context;
use std::cell::RefCell;
use std::time::Instant;

/// The columns of a solve share it.
pub(crate) struct Stopwatch {
    context: Context,
    book: RefCell<Book>,
}

#[derive(Default)]
struct Book {
    stages: smallvec::SmallVec<[Stage; 4]>,
    running: Option<Running>,
}

struct Running {
    name: StageName,
    since: Instant,
    before: Counters,
}

impl Stopwatch {
    pub fn new(context: &Context) -> Self {
        Stopwatch { context: context.clone(), book: RefCell::default() }
    }

    /// Ends the running stage, and starts or resumes this one.
    pub fn enter(&self, name: StageName) {
        self.switch_to(Some(name));
    }

    pub fn pause(&self) {
        self.switch_to(None);
    }

    fn switch_to(&self, next: Option<StageName>) {
        let Book { stages, running } = &mut *self.book.borrow_mut();
        if running.as_ref().map(|running| running.name) == next {
            return;
        }
        let now = Instant::now();
        let total = self.context.counters();
        let next = next.map(|name| Running { name, since: now, before: total });
        let Some(Running { name, since, before }) = std::mem::replace(running, next) else { return };
        let seconds = (now - since).as_secs_f64();
        let counters = total.since(&before);
        match stages.iter_mut().find(|stage| stage.name == name) {
            Some(stage) => {
                stage.seconds += seconds;
                stage.counters = stage.counters.plus(&counters);
            }
            None => stages.push(Stage { name, seconds, counters }),
        }
    }

    /// Moves all that was booked since the last call into `stages`.
    pub fn take_into(&self, stages: &mut Vec<Stage>) {
        self.pause();
        stages.clear();
        stages.extend(self.book.borrow_mut().stages.drain(..));
    }
}

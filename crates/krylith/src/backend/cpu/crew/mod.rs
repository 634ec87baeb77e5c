//! The threads that help a [team](super::team)'s caller.

mod affinity;
mod handover;
mod sync;

pub(crate) use affinity::Affinity;
pub(super) use handover::Turn;
pub(crate) use sync::Backoff;

use super::reserve::{has_room_for_thread, is_limited};
use handover::{Handover, Padded};
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::thread::{self, JoinHandle, Thread};

const STACK: usize = 2 << 20;

#[derive(Default)]
struct Shared {
    /// The helpers that are running.
    started: AtomicUsize,
    handover: Handover,
}

pub(super) struct Crew {
    shared: Arc<Shared>,
    helpers: Vec<Thread>,
    handles: Vec<JoinHandle<()>>,
    process: u32,
    /// A counter for each thread, the caller included, for the use of whoever has the turn.
    pub tickets: Vec<Padded<AtomicUsize>>,
    /// Why there are fewer helpers than were asked for.
    pub failure: Option<io::Error>,
}

impl Crew {
    /// Starts as many of the helpers as it can.
    pub fn start(helpers: usize, affinity: Option<Affinity>) -> Self {
        let mut crew = Crew {
            shared: Arc::default(),
            helpers: Vec::with_capacity(helpers),
            handles: Vec::with_capacity(helpers),
            process: std::process::id(),
            tickets: Vec::new(),
            failure: None,
        };
        crew.failure = (0..helpers).try_for_each(|_| crew.add_helper(affinity)).err();
        crew.tickets.resize_with(crew.helpers.len() + 1, Padded::default);
        crew.wait_until_started();
        crew
    }

    fn add_helper(&mut self, affinity: Option<Affinity>) -> io::Result<()> {
        if !has_room_for_thread(STACK) {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        let number = self.helpers.len() + 1;
        let shared = self.shared.clone();
        let helper = thread::Builder::new().name(format!("krylith-{number}")).stack_size(STACK);
        let handle = helper.spawn(move || {
            affinity.iter().for_each(Affinity::adopt);
            shared.started.fetch_add(1, Release);
            shared.handover.help(number);
        })?;
        self.helpers.push(handle.thread().clone());
        self.handles.push(handle);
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

    /// `None` while another caller has its turn.
    #[inline]
    pub fn turn(&self) -> Option<Turn<'_>> {
        self.shared.handover.turn(&self.helpers)
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        // A forked child has none of the helpers, and works alone.
        if self.process != std::process::id() {
            self.handles.drain(..).for_each(std::mem::forget);
            return;
        }
        self.shared.handover.dismiss(&self.helpers);
        for handle in self.handles.drain(..) {
            handle.join().ok();
        }
    }
}

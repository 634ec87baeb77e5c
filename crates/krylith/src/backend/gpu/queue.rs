//! The way of every command to the driver: in order, after the kernels that were held back, and not after a failure.
//!
//! A rank that stopped at a failure would leave the others waiting for its messages. So a device that serves one of
//! several ranks notes its first failure and then skips all commands, until the ranks next compare notes.

use super::drivers::{self, Driver, fault};
use super::pool::{Block, Pool};
use super::programs::Kernel;
use super::scope;
use crate::base::counters::Tally;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::lock;
use smallvec::SmallVec;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

/// The device idles while kernels are held back, and large graphs are slow to make.
const LONGEST_RUN: usize = 256;

pub(super) struct Launch {
    pub kernel: Arc<Kernel>,
    pub groups: usize,
    pub arguments: SmallVec<[u64; 24]>,
}

struct State {
    recorded: Vec<Launch>,
    /// Memory that has been let go, but that recorded launches may use.
    retired: Vec<Block>,
    pool: Pool,
}

pub(super) struct Queue {
    driver: Arc<dyn Driver>,
    tally: Arc<Tally>,
    state: Mutex<State>,
    /// Commands have been lost since, so the device's data mean nothing.
    failure: OnceLock<Error>,
    has_partners: AtomicBool,
    #[cfg(all(test, feature = "opencl"))]
    pub faults: super::tests::Faults,
}

impl Queue {
    pub fn new(driver: &Arc<dyn Driver>, tally: &Arc<Tally>, pool: Pool) -> Self {
        Queue {
            driver: driver.clone(),
            tally: tally.clone(),
            state: Mutex::new(State { recorded: Vec::new(), retired: Vec::new(), pool }),
            failure: OnceLock::new(),
            has_partners: AtomicBool::new(false),
            #[cfg(all(test, feature = "opencl"))]
            faults: Default::default(),
        }
    }

    pub fn note_partners(&self) {
        self.has_partners.store(true, Relaxed);
    }

    pub fn check(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    fn fail(&self, cause: Error) -> Error {
        let lost = || fault(format!("the device has failed, and its context cannot be used again: {cause}"));
        self.failure.get_or_init(lost).clone()
    }

    /// Among several ranks, turns an error into the device's failure, and gives nothing.
    pub fn tolerate<R>(&self, outcome: Result<R>) -> Result<Option<R>> {
        match outcome {
            Err(cause) if self.has_partners.load(Relaxed) => {
                self.fail(cause);
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    fn call<R>(&self, command: impl FnOnce() -> Result<R>) -> Result<R> {
        self.check()?;
        #[cfg(all(test, feature = "opencl"))]
        self.faults.strike()?;
        command()
    }

    /// Any command may need memory: OpenCL allocates a buffer when it is first used.
    fn call_with_room<R>(&self, pool: &mut Pool, command: impl Fn() -> Result<R>) -> Result<R> {
        match self.call(&command) {
            Err(cause) if cause.kind() == ErrorKind::OutOfMemory && pool.release() => {
                self.driver.finish()?;
                self.call(command)
            }
            outcome => outcome,
        }
    }

    fn start(&self, launches: &[Launch], pool: &mut Pool) -> Result<()> {
        let driver = &*self.driver;
        let mut run = SmallVec::<[_; 4]>::new();
        for Launch { kernel, groups, arguments } in launches {
            let kernel = self.call_with_room(pool, || kernel.handle(driver))?;
            run.push(drivers::Launch { kernel, groups: *groups, arguments });
        }
        // SAFETY: the promise made to `launch`; the memory that they use has not been freed.
        if self.call_with_room(pool, || unsafe { driver.replay(&run) })? {
            self.tally.replays.add(1);
            return Ok(());
        }
        for launch in &run {
            // SAFETY: as above.
            self.call_with_room(pool, || unsafe { driver.launch(launch) })?;
        }
        driver.flush()
    }

    fn submit_from(&self, state: &mut State) -> Result<()> {
        let State { recorded, retired, pool } = state;
        if recorded.is_empty() {
            return self.check();
        }
        // Their callers have been told that they succeeded.
        let outcome = self.start(recorded, pool).map_err(|cause| self.fail(cause));
        recorded.clear();
        retired.drain(..).for_each(|block| pool.keep(block));
        outcome
    }

    /// Starts the kernels that were held back.
    pub fn submit(&self) -> Result<()> {
        self.submit_from(&mut lock(&self.state))
    }

    /// # Safety
    /// The arguments are those that the kernel declares, and its buffers hold all that it reads and writes.
    pub unsafe fn launch(&self, launch: Launch) -> Result<()> {
        let state = &mut *lock(&self.state);
        if scope::records() {
            state.recorded.push(launch);
            return if state.recorded.len() < LONGEST_RUN { self.check() } else { self.submit_from(state) };
        }
        self.submit_from(state)?;
        self.start(&[launch], &mut state.pool)
    }

    /// For a command that is not a kernel, and that does not wait.
    pub fn run<R>(&self, command: impl Fn(&dyn Driver) -> Result<R>) -> Result<R> {
        let state = &mut *lock(&self.state);
        self.submit_from(state)?;
        self.call_with_room(&mut state.pool, || command(&*self.driver))
    }

    /// For one that waits, or makes others wait. It runs even after a failure, since earlier commands may still be
    /// using memory that is about to be handed back.
    pub fn wait(&self, command: impl FnOnce(&dyn Driver) -> Result<()>) -> Result<()> {
        let submitted = self.submit();
        let waited = command(&*self.driver);
        submitted.and_then(|()| self.call(|| waited))
    }

    pub fn allocate(&self, bytes: usize) -> Result<Block> {
        self.check()?;
        let state = &mut *lock(&self.state);
        if !state.retired.is_empty() {
            self.submit_from(state)?;
        }
        if let Some(block) = state.pool.take(bytes) {
            return Ok(block);
        }
        self.tally.arrays.add(1);
        self.call_with_room(&mut state.pool, || Block::new(&self.driver, bytes))
    }

    pub fn free(&self, block: Block) {
        let state = &mut *lock(&self.state);
        if state.recorded.is_empty() { state.pool.keep(block) } else { state.retired.push(block) }
    }

    #[cfg(all(test, feature = "opencl"))]
    pub fn replace_pool(&self, pool: Pool) {
        lock(&self.state).pool = pool;
    }
}

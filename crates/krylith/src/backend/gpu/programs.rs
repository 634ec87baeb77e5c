//! Programs, each compiled once: by the first thread that needs it, or ahead of need by a thread of its own.

use super::cache;
use super::drivers::{Driver, Handle};
use crate::base::error::Result;
use crate::base::lock;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::JoinHandle;

/// Compilers recurse deeply, and expect the stack of a main thread.
const STACK_BYTES: usize = 16 << 20;

pub(super) struct Program {
    source: String,
    /// Locked while it is compiled.
    loaded: Mutex<Option<Handle>>,
}

impl Program {
    pub fn new(source: String) -> Arc<Self> {
        Arc::new(Program { source, loaded: Mutex::new(None) })
    }

    fn handle(&self, driver: &dyn Driver) -> Result<Handle> {
        let mut loaded = lock(&self.loaded);
        if let Some(handle) = *loaded {
            return Ok(handle);
        }
        // SAFETY: the cache checks that the binary is whole, and was made from this source for this target.
        let load = |binary: &[u8]| unsafe { driver.load(binary) };
        let handle = cache::load(cache::folder().as_deref(), &self.source, || driver.compile(&self.source), load)?;
        Ok(*loaded.insert(handle))
    }
}

/// A kernel of a program that may not be compiled yet.
pub(super) struct Kernel {
    program: Arc<Program>,
    name: &'static str,
    found: OnceLock<Handle>,
}

impl Kernel {
    pub fn new(program: Arc<Program>, name: &'static str) -> Arc<Self> {
        Arc::new(Kernel { program, name, found: OnceLock::new() })
    }

    /// Waits for its program. It is always asked with the same driver.
    pub fn handle(&self, driver: &dyn Driver) -> Result<Handle> {
        if let Some(&handle) = self.found.get() {
            return Ok(handle);
        }
        // SAFETY: the driver keeps its programs.
        let handle = unsafe { driver.kernel(self.program.handle(driver)?, self.name) }?;
        Ok(*self.found.get_or_init(|| handle))
    }
}

/// The threads that compile ahead of need.
#[derive(Default)]
pub(super) struct Compilers(Mutex<Vec<JoinHandle<()>>>);

impl Compilers {
    /// If the thread fails, or cannot be had, the program's first user compiles it and gets any error.
    pub fn start(&self, program: &Arc<Program>, driver: &Arc<dyn Driver>) {
        let program = program.clone();
        let driver = driver.clone();
        let thread = std::thread::Builder::new().name("krylith-compile".into()).stack_size(STACK_BYTES);
        lock(&self.0).extend(thread.spawn(move || _ = program.handle(&*driver)));
    }

    pub fn join(&self) {
        let threads = std::mem::take(&mut *lock(&self.0));
        threads.into_iter().for_each(|thread| _ = thread.join());
    }
}

impl Drop for Compilers {
    fn drop(&mut self) {
        self.join();
    }
}

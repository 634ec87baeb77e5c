//! One side's copy of data that the host and a device may both hold.

use crate::base::error::Result;
use crate::base::lock;
use std::sync::{Mutex, OnceLock};

/// Absent, out of date or current. A shared reference can make it current, and only an exclusive one
/// can undo that, so what it lends never changes.
pub(super) struct Replica<S> {
    current: OnceLock<S>,
    outdated: Mutex<Option<S>>,
}

impl<S> Default for Replica<S> {
    fn default() -> Self {
        Replica { current: OnceLock::new(), outdated: Mutex::new(None) }
    }
}

impl<S> From<S> for Replica<S> {
    fn from(storage: S) -> Self {
        Replica { current: storage.into(), outdated: Mutex::new(None) }
    }
}

impl<S> Replica<S> {
    pub fn current(&self) -> Option<&S> {
        self.current.get()
    }

    pub fn current_mut(&mut self) -> Option<&mut S> {
        self.current.get_mut()
    }

    pub fn into_current(self) -> Option<S> {
        self.current.into_inner()
    }

    /// Unless it is current, `fill`s its storage, which `make` gives if there is none.
    pub fn refreshed(&self, make: impl FnOnce() -> Result<S>, fill: impl FnOnce(&mut S) -> Result<()>) -> Result<&S> {
        if let Some(storage) = self.current() {
            return Ok(storage);
        }
        let mut outdated = lock(&self.outdated);
        if self.current().is_none() {
            let storage = outdated.take().map_or_else(make, Ok)?;
            fill(outdated.insert(storage))?;
        }
        Ok(self.current.get_or_init(|| outdated.take().expect("it has just been filled")))
    }

    /// For data that never changes.
    pub fn or_made(&self, make: impl FnOnce() -> Result<S>) -> Result<&S> {
        self.refreshed(make, |_| Ok(()))
    }

    /// Keeps the storage for the next refresh.
    #[inline]
    pub fn outdate(&mut self) {
        if self.current().is_some() {
            self.set_aside();
        }
    }

    #[cold]
    fn set_aside(&mut self) {
        *lock(&self.outdated) = self.current.take();
    }
}

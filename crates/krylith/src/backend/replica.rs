//! One side's copy of data that the host and a device may both hold.

use crate::base::error::Result;
use crate::base::lock;
use std::cell::UnsafeCell;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

/// Absent, out of date or current. A shared reference can make it current, and only an exclusive one
/// can undo that, so what it lends never changes.
pub(super) struct Replica<S> {
    is_current: AtomicBool,
    /// Until it is current, a shared reference reaches it only while it holds `refreshing`.
    storage: UnsafeCell<Option<S>>,
    refreshing: Mutex<()>,
}

// SAFETY: as for a `OnceLock`: any thread may write the storage under the lock, and all may read it once it is current.
unsafe impl<S: Send + Sync> Sync for Replica<S> {}
// A refresh that panics leaves it out of date.
impl<S: std::panic::RefUnwindSafe> std::panic::RefUnwindSafe for Replica<S> {}

impl<S> Default for Replica<S> {
    fn default() -> Self {
        Replica { is_current: false.into(), storage: None.into(), refreshing: Mutex::new(()) }
    }
}

impl<S> From<S> for Replica<S> {
    fn from(storage: S) -> Self {
        Replica { is_current: true.into(), storage: Some(storage).into(), refreshing: Mutex::new(()) }
    }
}

impl<S> Replica<S> {
    #[inline]
    pub fn current(&self) -> Option<&S> {
        // SAFETY: nothing writes current storage through a shared reference.
        if self.is_current.load(Acquire) { unsafe { &*self.storage.get() }.as_ref() } else { None }
    }

    #[inline]
    pub fn current_mut(&mut self) -> Option<&mut S> {
        self.storage.get_mut().as_mut().filter(|_| *self.is_current.get_mut())
    }

    pub fn into_current(self) -> Option<S> {
        self.storage.into_inner().filter(|_| self.is_current.into_inner())
    }

    /// Unless it is current, `fill`s its storage, which `make` gives if there is none.
    #[inline]
    pub fn refreshed(&self, make: impl FnOnce() -> Result<S>, fill: impl FnOnce(&mut S) -> Result<()>) -> Result<&S> {
        self.current().map_or_else(|| self.refresh(make, fill), Ok)
    }

    #[cold]
    fn refresh(&self, make: impl FnOnce() -> Result<S>, fill: impl FnOnce(&mut S) -> Result<()>) -> Result<&S> {
        let _refreshing = lock(&self.refreshing);
        if self.current().is_none() {
            // SAFETY: it is not current, so nothing has been lent, and the lock is held.
            let outdated = unsafe { &mut *self.storage.get() };
            let storage = outdated.take().map_or_else(make, Ok)?;
            fill(outdated.insert(storage))?;
            self.is_current.store(true, Release);
        }
        Ok(self.current().expect("it has just been filled"))
    }

    /// For data that never changes.
    pub fn or_made(&self, make: impl FnOnce() -> Result<S>) -> Result<&S> {
        self.refreshed(make, |_| Ok(()))
    }

    /// Keeps the storage for the next refresh.
    #[inline]
    pub fn outdate(&mut self) {
        *self.is_current.get_mut() = false;
    }
}

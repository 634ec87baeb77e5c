//! Stands in for the library's `crew/sync.rs`.

use loom::sync::{Condvar, Mutex};
use std::cell::{Cell, OnceCell};
use std::sync::Arc;
use std::sync::atomic::Ordering;

/// What the model must notice.
#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    RelaxedEntry,
    RelaxedExit,
    RelaxedTurn,
    LostWakeUp,
}

// Loom runs all the threads of a model on the test's own.
thread_local! {
    /// Helpers sleep at once, instead of never.
    pub static SLEEPY: Cell<bool> = const { Cell::new(false) };
    pub static FAULT: Cell<Option<Fault>> = const { Cell::new(None) };
}

loom::thread_local! {
    static CURRENT: OnceCell<Thread> = OnceCell::new();
}

fn unless(fault: Fault, order: Ordering) -> Ordering {
    if FAULT.get() == Some(fault) { Ordering::Relaxed } else { order }
}

#[derive(Default)]
pub struct AtomicBool(loom::sync::atomic::AtomicBool);

impl AtomicBool {
    pub fn load(&self, order: Ordering) -> bool {
        self.0.load(order)
    }

    pub fn store(&self, value: bool, order: Ordering) {
        // A turn that ends as a failed model unwinds must not call loom, which would abort the process.
        if !std::thread::panicking() {
            self.0.store(value, order);
        }
    }

    pub fn swap(&self, value: bool, order: Ordering) -> bool {
        self.0.swap(value, unless(Fault::RelaxedTurn, order))
    }
}

#[derive(Default)]
pub struct AtomicUsize(loom::sync::atomic::AtomicUsize);

impl AtomicUsize {
    pub fn load(&self, order: Ordering) -> usize {
        self.0.load(order)
    }

    pub fn store(&self, value: usize, order: Ordering) {
        self.0.store(value, order);
    }

    pub fn fetch_add(&self, value: usize, order: Ordering) -> usize {
        self.0.fetch_add(value, order)
    }

    pub fn fetch_sub(&self, value: usize, order: Ordering) -> usize {
        self.0.fetch_sub(value, unless(Fault::RelaxedExit, order))
    }

    pub fn fetch_and(&self, value: usize, order: Ordering) -> usize {
        self.0.fetch_and(value, order)
    }

    pub fn fetch_update(
        &self,
        set: Ordering,
        fetch: Ordering,
        update: impl FnMut(usize) -> Option<usize>,
    ) -> Result<usize, usize> {
        self.0.fetch_update(unless(Fault::RelaxedEntry, set), unless(Fault::RelaxedEntry, fetch), update)
    }
}

/// Plain memory, since a stale pointer would dangle: the door must order every access.
pub struct AtomicPtr<T>(loom::cell::Cell<*mut T>);

// SAFETY: loom runs all the threads of a model on the test's own.
unsafe impl<T> Sync for AtomicPtr<T> {}

impl<T> Default for AtomicPtr<T> {
    fn default() -> Self {
        AtomicPtr(loom::cell::Cell::new(std::ptr::null_mut()))
    }
}

impl<T> AtomicPtr<T> {
    pub fn load(&self, _: Ordering) -> *mut T {
        self.0.get()
    }

    pub fn store(&self, pointer: *mut T, _: Ordering) {
        self.0.set(pointer);
    }
}

/// A thread's token for parking. Loom's own `unpark` orders memory even for a thread that never parks, which
/// would hide races.
#[derive(Clone, Default)]
pub struct Thread(Arc<(Mutex<bool>, Condvar)>);

impl Thread {
    pub fn become_current(&self) {
        CURRENT.with(|current| current.set(self.clone()).ok());
    }

    pub fn unpark(&self) {
        if SLEEPY.get() && FAULT.get() != Some(Fault::LostWakeUp) {
            let (token, changed) = &*self.0;
            *token.lock().unwrap() = true;
            changed.notify_one();
        }
    }
}

pub fn park() {
    let thread = CURRENT.with(|current| current.get().expect("a helper").clone());
    let (token, changed) = &*thread.0;
    let mut token = token.lock().unwrap();
    while !*token {
        token = changed.wait(token).unwrap();
    }
    *token = false;
}

pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap()
}

#[derive(Default)]
pub struct Backoff(());

impl Backoff {
    pub fn pause(&mut self) {
        loom::thread::yield_now();
    }
}

pub struct Idleness;

impl Idleness {
    pub fn begin() -> Self {
        Idleness
    }

    pub fn is_long(&self) -> bool {
        SLEEPY.get()
    }
}

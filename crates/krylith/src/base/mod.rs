//! Scalars, errors, host CSR and the reproducible sum: what every other layer builds on.

pub(crate) mod counters;
pub(crate) mod csr;
pub(crate) mod dense;
pub(crate) mod element;
pub(crate) mod error;
pub(crate) mod exact_sum;
pub(crate) mod forms;
pub(crate) mod random;
pub(crate) mod recycled;
pub(crate) mod region;
pub(crate) mod report;
pub(crate) mod scalar;
pub(crate) mod summary;
pub(crate) mod tree_sum;

/// Locks a mutex whose contents stay usable after a panic in another thread.
pub(crate) fn lock<T: ?Sized>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
